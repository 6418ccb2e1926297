//! Random rows as Protobuf's and Debezium's producers would write them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{Datelike, NaiveDate};
use num_bigint::BigInt;
use protox::prost_reflect::prost::encoding::{WireType, encode_key, encode_varint};
use serde_json::{Value as Json, json};

use crate::format::write_json;
use crate::row::packed;
use crate::row::packed::Value;
use crate::row::{Column, Type, unpack_interval};

fn parts(mut values: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || packed::take_packed(&mut values).ok())
}

/// Every value is a message with one optional field, so that any can be NULL. Gives the message's name.
pub fn proto_message(ty: &Type, messages: &mut Vec<String>) -> String {
    let body = match ty {
        Type::Boolean => return "google.protobuf.BoolValue".to_owned(),
        Type::Int => return "google.protobuf.Int32Value".to_owned(),
        Type::BigInt => return "google.protobuf.Int64Value".to_owned(),
        Type::Double => return "google.protobuf.DoubleValue".to_owned(),
        Type::Text | Type::Json | Type::Interval => return "google.protobuf.StringValue".to_owned(),
        Type::Bytes => return "google.protobuf.BytesValue".to_owned(),
        Type::Decimal { .. } => return "confluent.type.Decimal".to_owned(),
        Type::Date => return "google.type.Date".to_owned(),
        Type::Time => return "google.type.TimeOfDay".to_owned(),
        Type::Timestamp => return "google.protobuf.Timestamp".to_owned(),
        Type::Array(_) | Type::Map(_) => unreachable!("only a field can repeat"),
        Type::Struct(fields) => (1..).zip(fields).map(|(number, Column { name, ty }): (u32, _)| match ty {
            Type::Array(element) => format!("repeated {} {name} = {number};", proto_message(element, messages)),
            Type::Map(value) => format!("map<string, {}> {name} = {number};", proto_message(value, messages)),
            _ => format!("{} {name} = {number};", proto_message(ty, messages)),
        }),
    };
    let body = body.collect::<String>();
    let name = format!("M{}", messages.len());
    messages.push(format!("message {name} {{ {body} }}"));
    name
}

/// Whether Protobuf has the type: it has no list of lists.
pub fn fits_protobuf(ty: &Type) -> bool {
    match ty {
        Type::Array(inner) | Type::Map(inner) => {
            !matches!(**inner, Type::Array(_) | Type::Map(_)) && fits_protobuf(inner)
        }
        Type::Struct(fields) => fields.iter().all(|field| fits_protobuf(&field.ty)),
        _ => true,
    }
}

fn delimited(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend(bytes);
}

fn varints(first: u32, numbers: &[i128], out: &mut Vec<u8>) {
    for (field, &number) in (first..).zip(numbers) {
        encode_key(field, WireType::Varint, out);
        encode_varint(number as u64, out);
    }
}

/// `None` if Protobuf has no such value: a list is never NULL, and holds no NULL.
pub fn proto_bytes(ty: &Type, mut value: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    match (ty, packed::take(&mut value).unwrap()) {
        (_, Value::Null) => return None,
        (Type::Decimal { scale, .. }, Value::Integer(digits)) => {
            delimited(1, &BigInt::from(digits).to_signed_bytes_be(), &mut out);
            varints(3, &[(*scale).into()], &mut out);
        }
        (Type::Date, Value::Integer(days)) => {
            let date = NaiveDate::from_epoch_days(days as i32).unwrap();
            varints(1, &[date.year().into(), date.month().into(), date.day().into()], &mut out);
        }
        (Type::Time, Value::Integer(at)) => {
            varints(
                1,
                &[at / 3_600_000_000, at / 60_000_000 % 60, at / 1_000_000 % 60, at % 1_000_000 * 1000],
                &mut out,
            );
        }
        (Type::Timestamp, Value::Integer(at)) => {
            varints(1, &[at.div_euclid(1_000_000), at.rem_euclid(1_000_000) * 1000], &mut out)
        }
        (_, Value::Integer(number)) => varints(1, &[number], &mut out),
        (_, Value::Double(number)) => out.extend([9].into_iter().chain(number.to_le_bytes())),
        (_, Value::Bytes(bytes)) => delimited(1, &bytes, &mut out),
        (Type::Interval, Value::Nested(parts)) => {
            delimited(1, unpack_interval(parts).unwrap().to_string().as_bytes(), &mut out)
        }
        (Type::Struct(fields), Value::Nested(values)) => {
            for ((number, field), value) in (1..).zip(fields).zip(parts(values)) {
                match (&field.ty, packed::take(&mut { value }).unwrap()) {
                    (Type::Array(element), Value::Nested(items)) => {
                        parts(items).try_for_each(|item| {
                            proto_bytes(element, item).map(|item| delimited(number, &item, &mut out))
                        })?;
                    }
                    (Type::Map(ty), Value::Nested(entries)) => {
                        for pair in parts(entries).collect::<Vec<_>>().chunks(2) {
                            let mut entry = proto_bytes(&Type::Text, pair[0])?;
                            delimited(2, &proto_bytes(ty, pair[1])?, &mut entry);
                            delimited(number, &entry, &mut out);
                        }
                    }
                    (Type::Array(_) | Type::Map(_), _) => return None,
                    (_, Value::Null) => {}
                    (ty, _) => delimited(number, &proto_bytes(ty, value)?, &mut out),
                }
            }
        }
        _ => unreachable!("only a field can repeat"),
    }
    Some(out)
}

pub fn connect_schema(ty: &Type) -> Json {
    match ty {
        Type::Boolean | Type::Double | Type::Bytes => json!({"type": ty.to_string()}),
        Type::Int => json!({"type": "int32"}),
        Type::BigInt => json!({"type": "int64"}),
        Type::Text | Type::Interval => json!({"type": "string"}),
        Type::Json => json!({"type": "string", "name": "io.debezium.data.Json"}),
        Type::Decimal { scale, .. } => {
            json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale.to_string()}})
        }
        Type::Date => json!({"type": "int32", "name": "io.debezium.time.Date"}),
        Type::Time => json!({"type": "int64", "name": "io.debezium.time.MicroTime"}),
        Type::Timestamp => json!({"type": "int64", "name": "io.debezium.time.MicroTimestamp"}),
        Type::Array(element) => json!({"type": "array", "items": connect_schema(element)}),
        Type::Map(value) => json!({"type": "map", "keys": {"type": "string"}, "values": connect_schema(value)}),
        Type::Struct(fields) => {
            let named = |field: &Column| {
                let mut schema = connect_schema(&field.ty);
                schema["field"] = json!(field.name);
                schema
            };
            json!({"type": "struct", "fields": fields.iter().map(named).collect::<Json>()})
        }
    }
}

pub fn connect_value(ty: &Type, mut value: &[u8]) -> Json {
    match (ty, packed::take(&mut { value }).unwrap()) {
        (Type::Decimal { .. }, Value::Integer(digits)) => {
            json!(STANDARD.encode(BigInt::from(digits).to_signed_bytes_be()))
        }
        (Type::Date | Type::Time | Type::Timestamp, Value::Integer(count)) => json!(count as i64),
        (Type::Json, Value::Bytes(document)) => json!(String::from_utf8_lossy(&document)),
        (Type::Array(element), Value::Nested(items)) => parts(items).map(|item| connect_value(element, item)).collect(),
        (Type::Map(ty), Value::Nested(entries)) => {
            let entry = |pair: &[&[u8]]| {
                (connect_value(&Type::Text, pair[0]).as_str().unwrap().to_owned(), connect_value(ty, pair[1]))
            };
            parts(entries).collect::<Vec<_>>().chunks(2).map(entry).collect()
        }
        (Type::Struct(fields), Value::Nested(values)) => fields
            .iter()
            .zip(parts(values))
            .map(|(field, value)| (field.name.clone(), connect_value(&field.ty, value)))
            .collect(),
        _ => {
            let mut json = Vec::new();
            write_json(ty, &mut value, &mut json).unwrap();
            serde_json::from_slice(&json).unwrap()
        }
    }
}
