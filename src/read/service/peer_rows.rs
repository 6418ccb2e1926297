//! A peer's JSON back to packed rows: the exact inverse of what `RowWriter` writes.
//!
//! The reader of records will not do. It refuses values that only arithmetic makes, such as the year 10000, and it
//! takes a missing field for NULL, which would be a wrong answer from a peer that has other columns.

use std::borrow::Cow;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::format::text;
use crate::row::{Column, Type, packed};
use crate::topology::TimestampUnit;

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's fields in their order, with any that repeat a name.
fn fields(json: &str) -> Option<Vec<(Text<'_>, &RawValue)>> {
    struct InOrder;

    impl<'a> Visitor<'a> for InOrder {
        type Value = Vec<(Text<'a>, &'a RawValue)>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
            let mut fields = Vec::new();
            while let Some(field) = object.next_entry()? {
                fields.push(field);
            }
            Ok(fields)
        }
    }

    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(InOrder).ok()
}

/// `None` unless the object has these very columns, in their order.
pub fn read_row(columns: &[Column], json: &str, out: &mut Vec<u8>) -> Option<()> {
    let fields = fields(json)?;
    if fields.len() != columns.len() {
        return None;
    }
    for (column, (Text(name), value)) in columns.iter().zip(fields) {
        if name != column.name {
            return None;
        }
        read_value(&column.ty, value.get(), out)?;
    }
    Some(())
}

fn read_value(ty: &Type, json: &str, out: &mut Vec<u8>) -> Option<()> {
    let string = || serde_json::from_str::<Text>(json).ok().map(|text| text.0);
    match ty {
        _ if json == "null" => packed::put_null(out),
        Type::Array(element) => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            packed::put_nested(out, |out| elements.iter().try_for_each(|value| read_value(element, value.get(), out)))?;
        }
        Type::Map(value) => packed::put_nested(out, |out| read_entries(value, json, out))?,
        Type::Struct(columns) => packed::put_nested(out, |out| read_row(columns, json, out))?,
        Type::Decimal { scale, .. } => packed::put_integer(out, unscaled(json, *scale)?),
        Type::Date | Type::Time | Type::Timestamp => packed::put_integer(out, read_count(ty, &string()?)?),
        Type::Text | Type::Bytes | Type::Interval => text::read(ty, &string()?, TimestampUnit::Micros, out).ok()?,
        // NaN and the infinities are in quotes.
        Type::Double => packed::put_double(out, json.trim_matches('"').parse().ok()?),
        Type::Boolean | Type::Int | Type::BigInt | Type::Json => {
            text::read(ty, json, TimestampUnit::Micros, out).ok()?
        }
    }
    Some(())
}

fn read_entries(ty: &Type, json: &str, out: &mut Vec<u8>) -> Option<()> {
    for (Text(key), value) in fields(json)? {
        packed::put_bytes(out, key.as_bytes());
        read_value(ty, value.get(), out)?;
    }
    Some(())
}

fn unscaled(json: &str, scale: u8) -> Option<i128> {
    let (whole, fraction) = json.split_once('.').unwrap_or((json, ""));
    if fraction.len() != usize::from(scale) {
        return None;
    }
    [whole, fraction].concat().parse().ok()
}

/// A date's days, or the microseconds of a time or timestamp.
pub fn read_count(ty: &Type, text: &str) -> Option<i64> {
    // What is outside the calendar is written as its count.
    if let Ok(count) = text.parse::<i64>() {
        return Some(count);
    }
    match ty {
        Type::Date => Some(text.parse::<NaiveDate>().ok()?.to_epoch_days().into()),
        Type::Time => text.parse::<NaiveTime>().ok()?.signed_duration_since(NaiveTime::MIN).num_microseconds(),
        _ => Some(text.strip_suffix('Z')?.parse::<NaiveDateTime>().ok()?.and_utc().timestamp_micros()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::RowWriter;

    #[test]
    fn every_count_reads_back() {
        let year_micros = 366 * 86_400_000_000_i64;
        let days = [i32::MIN, -800_000, -719_528, -1, 0, 2026, 3_000_000, i32::MAX].map(i64::from);
        let micros = [i64::MIN, -3000 * year_micros, -1, 0, 1, 1000, 86_400_000_000, 9000 * year_micros, i64::MAX];
        let decimal = Type::Decimal { precision: 4, scale: 2 };
        for ty in [Type::Date, Type::Time, Type::Timestamp, Type::BigInt, decimal] {
            let counts: &[i64] = if ty == Type::Date { &days } else { &micros };
            let columns = [Column::new("a", ty)];
            for &count in counts {
                let json = RowWriter::new(&columns).text(&packed::integer(count)).unwrap();
                let mut row = Vec::new();
                assert_eq!(read_row(&columns, &json, &mut row), Some(()), "{json}");
                assert_eq!(row, packed::integer(count), "{json}");
            }
        }
    }

    #[test]
    fn any_names_and_nested_values_read_back() {
        let columns = [
            Column::new("schema", Type::Array(Box::new(Type::Double))),
            Column::new("payload", Type::Map(Box::new(Type::Bytes))),
            Column::new("a", Type::Struct(vec![Column::new("\"", Type::Text), Column::new("b", Type::Boolean)])),
            Column::new("A", Type::Text),
        ];
        let json = concat!(
            r#"{"schema":["NaN","-Infinity",1e300,0.1,null],"payload":{"":"","k":"AAE=","k":null},"#,
            r#""a":{"\"":" \u0000é\n","b":true},"A":"null"}"#
        );
        let mut row = Vec::new();
        read_row(&columns, json, &mut row).unwrap();
        assert_eq!(RowWriter::new(&columns).text(&row).unwrap(), json);
    }

    #[test]
    fn a_row_with_other_columns_is_refused() {
        let columns = [Column::new("a", Type::Int), Column::new("b", Type::Text)];
        for json in [r#"{"a":1}"#, r#"{"a":1,"B":""}"#, r#"{"a":1,"b":"","c":1}"#, r#"{"a":1,"b":2}"#, "[]"] {
            assert_eq!(read_row(&columns, json, &mut Vec::new()), None, "{json}");
        }
    }
}
