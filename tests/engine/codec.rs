//! Values through their text, packed and Arrow forms.

use fastrand::Rng;

use crate::format::{Conventions, ValueReader, write_json};
use crate::row::{Column, PackedRows, RowPacker, Type, packed, put_interval};
use crate::topology::{self, Diagnostics, TimestampUnit};
use crate::values::datetime::Interval;

const DOCUMENTS: [&str; 3] = ["[]", r#"[1.5, null, "é\""]"#, r#"{"b": true, "aa": {"c": [2]}}"#];

pub fn random_type(dice: &mut Rng, depth: u8) -> Type {
    use Type::*;
    match dice.u8(..if depth == 0 { 12 } else { 15 }) {
        12 => Array(Box::new(random_type(dice, depth - 1))),
        13 => Map(Box::new(random_type(dice, depth - 1))),
        14 => Struct(["a", "B"].map(|name| Column::new(name, random_type(dice, depth - 1))).into()),
        n => [
            Boolean,
            Int,
            BigInt,
            Double,
            Decimal { precision: 38, scale: 9 },
            Text,
            Bytes,
            Date,
            Time,
            Timestamp,
            Interval,
            Json,
        ][usize::from(n)]
        .clone(),
    }
}

pub fn put_random(dice: &mut Rng, ty: &Type, out: &mut Vec<u8>) {
    match ty {
        _ if dice.u8(..6) == 0 => packed::put_null(out),
        Type::Boolean => packed::put_integer(out, dice.bool()),
        Type::Int => packed::put_integer(out, dice.i32(..) >> dice.u8(..32)),
        Type::BigInt => packed::put_integer(out, dice.i64(..) >> dice.u8(..64)),
        Type::Decimal { .. } => packed::put_integer(out, dice.i128(..) >> dice.u8(2..128)),
        Type::Double => {
            let any = f64::from_bits(dice.u64(..));
            packed::put_double(out, dice.choice([any, any, f64::NAN, f64::NEG_INFINITY]).unwrap());
        }
        Type::Text | Type::Bytes => packed::put_bytes(
            out,
            (0..dice.u8(..5) * dice.u8(1..6))
                .map(|_| dice.choice("\0\u{1}\u{2}\"\\é~ abcdef".chars().collect::<Vec<_>>()).unwrap())
                .collect::<String>()
                .as_bytes(),
        ),
        Type::Date => packed::put_integer(out, dice.i32(-700_000..2_900_000)),
        Type::Time => packed::put_integer(out, dice.i64(0..86_400_000_000)),
        Type::Timestamp => packed::put_integer(out, dice.i64(-60_000_000_000_000_000..250_000_000_000_000_000)),
        Type::Interval => {
            let micros = dice.i64(-1 << 52..1 << 52) >> dice.u8(..52);
            put_interval(out, Interval { months: dice.i32(-99..99), days: dice.i32(-99..99), micros });
        }
        Type::Json => packed::put_bytes(out, dice.choice(DOCUMENTS).unwrap().as_bytes()),
        Type::Array(element) => {
            packed::put_nested(out, |out| (0..dice.u8(..3)).for_each(|_| put_random(dice, element, out)))
        }
        Type::Struct(fields) => {
            packed::put_nested(out, |out| fields.iter().for_each(|field| put_random(dice, &field.ty, out)))
        }
        Type::Map(value) => packed::put_nested(out, |out| {
            for key in b'a'..dice.u8(b'a'..b'd') {
                packed::put_bytes(out, &[key]);
                put_random(dice, value, out);
            }
        }),
    }
}

#[test]
fn every_type_survives_json_and_arrow() {
    let mut dice = Rng::with_seed(1);
    for _ in 0..3000 {
        let ty = random_type(&mut dice, 3);
        let mut value = Vec::new();
        let mut json = Vec::new();
        let mut read = Vec::new();
        put_random(&mut dice, &ty, &mut value);
        write_json(&ty, &mut value.as_slice(), &mut json).unwrap();
        let json = String::from_utf8(json).unwrap();
        ValueReader::new(&ty, TimestampUnit::Millis).read_document(&json, &mut read).unwrap();
        assert_eq!(read, value, "{json} as {ty}");

        let mut rows = PackedRows::default();
        let columns = [Column::new("c", ty)];
        rows.push(1, None, &[&value]);
        assert_eq!(RowPacker::new(&rows.finish(&columns, &[0]).unwrap().columns).pack(0, &mut read), value, "{json}");
        rows.push(1, None, &[&value[..dice.usize(..value.len())]]);
        assert!(rows.finish(&columns, &[0]).is_err(), "{json}, cut short");
    }
}

#[test]
fn a_journal_reads_a_stored_time_that_it_would_not_take() {
    let text = "{application: a, sources: {s: {kind: journal, append: true, key: at, columns: {at: timestamp}}}}";
    let source = topology::read(text, &|_| None, &mut Diagnostics::default()).sources.remove(0);
    let column = &source.columns[0];
    let read = |conventions: Conventions| {
        let mut out = Vec::new();
        ValueReader::new(&column.ty, conventions).read_document("\"0000-01-01T00:00:00Z\"", &mut out).ok().map(|()| out)
    };
    let mut expected = Vec::new();
    packed::put_integer(&mut expected, -62_167_219_200_000_000_i64);
    assert_eq!(read(Conventions::of_records(&source, column)), Some(expected));
    assert_eq!(read(Conventions::of_appends(&source, column)), None);
}

#[test]
fn byte_order_is_value_order() {
    fn check<T: PartialOrd + Clone + std::fmt::Debug>(mut random: impl FnMut() -> T, put: impl Fn(&mut Vec<u8>, T)) {
        for _ in 0..5000 {
            let a = random();
            let b = random();
            let mut left = Vec::new();
            let mut right = Vec::new();
            put(&mut left, a.clone());
            put(&mut right, b.clone());
            assert_eq!(Some(left.cmp(&right)), a.partial_cmp(&b), "{a:?} and {b:?}");
        }
    }
    let mut dice = Rng::with_seed(2);
    check(|| dice.i128(..) >> dice.u8(..128), packed::put_integer);
    check(|| f64::from(dice.i8(-3..3)) * 10_f64.powi(dice.i32(-330..300)), packed::put_double);
    check(|| (0..dice.u8(..4)).map(|_| dice.u8(..4)).collect::<Vec<u8>>(), |out, bytes| packed::put_bytes(out, &bytes));
}

#[test]
fn keys_go_where_java_puts_them() {
    assert_eq!(crate::broker::partition_for(b"fd7af248-ce5c-46a5-93d7-1c0c9005b99d", 32), 26);
}
