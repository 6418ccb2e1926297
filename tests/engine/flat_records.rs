//! A decoder takes a quick way through a flat record once it has seen one of that schema. The outcome must be the same.

use fastrand::Rng;

use super::formats::{Specimen, decode};
use super::fuzz::damage;
use crate::broker::ProducerRecord;
use crate::topology;
use crate::topology::Diagnostics;

const COLUMNS: &str = "{k: text, ID: int not null, note: text, ok: boolean, share: double, at: timestamp, price: 'decimal(9,2)', kind: text, absent: int}";

fn assert_agrees(format: &str, kind: &'static str, schema: &str, body: &[&[u8]]) {
    let text =
        format!("{{application: a, sources: {{s: {{kind: table, key: k, format: {format}, columns: {COLUMNS}}}}}}}");
    let source = topology::read(&text, &|_| None, &mut Diagnostics::default()).sources.remove(0);
    let record = ProducerRecord::new(Some(b"key".to_vec()), Some([&[0, 0, 0, 0, 1], &body.concat()[..]].concat()));
    let specimen = Specimen { source, record, schemas: vec![(kind, schema.to_owned())], row: Vec::new() };
    let mut seasoned = specimen.decoder();
    decode(&mut seasoned, &specimen.record).unwrap();
    let mut dice = Rng::with_seed(1);
    let mut read = 0;
    for _ in 0..1500 {
        let mut record = specimen.record.clone();
        damage(record.value.as_mut().unwrap(), &mut dice);
        record.key.take_if(|_| dice.u8(..8) == 0);
        let [first, later] = [&mut specimen.decoder(), &mut seasoned].map(|decoder| decode(decoder, &record));
        read += usize::from(first.is_ok());
        assert_eq!(format!("{first:?}"), format!("{later:?}"), "{record:?}");
    }
    assert!(read > 100, "only {read} were read");
}

#[test]
fn avro() {
    let schema = r#"{"type": "record", "name": "R", "fields": [
        {"name": "k", "type": "string"}, {"name": "id", "type": ["null", "long"]}, {"name": "note", "type": ["null", "string"]},
        {"name": "ok", "type": "boolean"}, {"name": "share", "type": "double"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "kind", "type": {"type": "enum", "name": "K", "symbols": ["A", "B"]}}, {"name": "other", "type": "string"}]}"#;
    let at = [0x80, 0xA0, 0xAB, 0xFE, 0xF9, 0x62];
    let body: [&[u8]; 9] = [
        b"\x02k",
        &[2, 0xAC, 2],
        b"\x02\x08n\xC3\xA9!",
        &[1],
        &2.5_f64.to_le_bytes(),
        &at,
        &[4, 1, 7],
        &[2],
        b"\x04xy",
    ];
    assert_agrees("avro", "AVRO", schema, &body);
}

#[test]
fn protobuf() {
    let schema = r#"syntax = "proto3"; message R {
        string k = 1; optional int64 id = 2; string note = 3; bool ok = 4; double share = 5; int32 price = 6; string other = 9; }"#;
    let body: [&[u8]; 9] = [
        &[0],
        b"\x0A\x01k",
        &[0x10, 0xAC, 2],
        b"\x1A\x04n\xC3\xA9!",
        &[0x20, 1],
        &[0x29],
        &2.5_f64.to_le_bytes(),
        &[0x30, 7],
        b"\x4A\x02xy",
    ];
    assert_agrees("protobuf", "PROTOBUF", schema, &body);
}
