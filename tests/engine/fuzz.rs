//! Damages good records, and their schemas, at random. A decoder may refuse one, but must not panic, nor give a row
//! that its columns cannot hold. `VIEWSTREAM_FUZZ_SECONDS=600` goes on for that long.

use fastrand::Rng;

use super::formats::{Specimen, decode};
use crate::format::infer::infer;
use crate::format::{RowWriter, Schemas};
use crate::row::PackedRows;
use crate::runtime::{Clock, SystemClock};

const WORDS: &str = "null true [] {} [ ] { } \" \\ \\ud800 , : - . 0 1e999 -1e-999 99999999999999999999999999999999999999999 2147483647 \
    -2147483648 é \"__debezium_unavailable_value\" {\"scale\":-2147483648,\"value\":\"AQ==\"} \"2026-02-30T25:61:00+99:99\" \"t\" \"d\" \"u\" \
    \"2026-W53-7T24:00,5+01[é]\" \"{\\\"$date\\\":1e99}\" \"\" 3.3000000000000003 \
    \"before\" \"R\" \"bytes\" \"long\" \"string\" \"fixed\" \"enum\" \"uuid\" \"date\" \"time-millis\" \"timestamp-nanos\" \"decimal\" repeated optional";

pub fn damage(bytes: &mut Vec<u8>, dice: &mut Rng) {
    for _ in 0..dice.choice([1, 1, 1, 2, 4]).unwrap() {
        let start = dice.usize(..=bytes.len());
        let word_end =
            bytes[start..].iter().position(|byte| b",:]} ".contains(byte)).map_or(bytes.len(), |length| start + length);
        let (end, new): (usize, Vec<u8>) = match dice.u8(..7) {
            0 => (bytes.len(), Vec::new()),
            1 => (start + 1, vec![dice.u8(..)]),
            2 => (start + 1, vec![dice.u8(..8)]),
            3 => (start + 1, [vec![0xFF; dice.usize(..11)], vec![dice.u8(..2)]].concat()),
            4 => (start, bytes[start..dice.usize(start..=bytes.len())].to_vec()),
            5 => (word_end, dice.choice(WORDS.split(' ').collect::<Vec<_>>()).unwrap().into()),
            _ => (start + dice.usize(..4), Vec::new()),
        };
        bytes.splice(start..end.min(bytes.len()), new);
    }
}

fn fuzz(formats: &[&str]) {
    let seconds = std::env::var("VIEWSTREAM_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let clock = SystemClock::default();
    let mut dice = Rng::with_seed(1);
    let [mut read, mut refused] = [0_u64; 2];
    while read + refused < 20_000 || clock.uptime().as_secs() < seconds {
        let format = dice.choice(formats).unwrap();
        let mut specimen = Specimen::random(format, &mut dice);
        // The columns need not be those that were written.
        if dice.u8(..3) == 0 {
            specimen.source = Specimen::random(format, &mut dice).source;
        }
        if let Some((_, schema)) = specimen.schemas.last_mut().filter(|_| dice.u8(..4) == 0) {
            let mut bytes = std::mem::take(schema).into_bytes();
            damage(&mut bytes, &mut dice);
            *schema = String::from_utf8_lossy(&bytes).into_owned();
        }
        let mut decoder = specimen.decoder();
        let columns = &specimen.source.columns;
        let mut rows = PackedRows::default();
        for round in 0..200 {
            let mut record = specimen.record.clone();
            damage(if dice.u8(..4) == 0 { &mut record.key } else { &mut record.value }.as_mut().unwrap(), &mut dice);
            record.key.take_if(|_| dice.u8(..8) == 0);
            match decode(&mut decoder, &record) {
                Ok(row) => {
                    RowWriter::new(columns).text(&row).unwrap();
                    rows.push(1, None, &[&row]);
                    read += 1;
                }
                Err(_) => refused += 1,
            }
            if round == 0 {
                _ = infer("t", &[record, specimen.record.clone()], true, &Schemas::default());
            }
        }
        rows.finish(columns, &[0, 1]).unwrap();
    }
    println!("{formats:?}: {read} records read, {refused} refused");
    assert!(read > refused / 100 && refused > read / 100, "{read} read and {refused} refused: the damage tests little");
}

#[test]
fn json_and_text() {
    fuzz(&["json", "text"]);
}

#[test]
fn avro() {
    fuzz(&["avro", "debezium-avro"]);
}

#[test]
fn protobuf() {
    fuzz(&["protobuf"]);
}

#[test]
fn debezium_json() {
    fuzz(&["debezium-json", "debezium-json with schema"]);
}
