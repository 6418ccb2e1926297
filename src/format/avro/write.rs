//! Rows as Avro records, in the registry's wire format. Every value may be NULL.

use std::sync::{Arc, OnceLock};

use num_bigint::BigInt;
use serde_json::json;

use crate::row::packed;
use crate::row::packed::{Value, WRONG_TYPE};
use crate::row::{Column, Corrupt, Type, unpack_interval};

/// Starts the registry's header, before the schema's id.
const MAGIC_BYTE: u8 = 0;

#[derive(Clone, Debug)]
pub struct AvroWriter {
    columns: Vec<Column>,
    pub schema: String,
    /// The registry's id for the schema. It is set before anything is written.
    pub id: Arc<OnceLock<u32>>,
}

impl AvroWriter {
    /// The error is a name that Avro does not allow.
    pub fn new(record_name: &str, columns: &[Column]) -> Result<Self, String> {
        let name = format!("viewstream.{record_name}");
        Ok(Self { columns: columns.to_vec(), schema: record(&name, columns)?.to_string(), id: Arc::default() })
    }

    pub fn write(&self, mut row: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
        out.push(MAGIC_BYTE);
        out.extend(self.id.get().expect("schemas are registered at the start").to_be_bytes());
        self.columns.iter().try_for_each(|column| write(&column.ty, &mut row, out))
    }
}

/// Avro's rule, which also makes a name safe without quotes in YAML and in a type.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A record within another is named by its path, so that no two clash.
fn record(path: &str, columns: &[Column]) -> Result<serde_json::Value, String> {
    let mut fields = Vec::new();
    for Column { name, ty } in columns {
        if !is_name(name) {
            return Err(name.clone());
        }
        let field_schema = schema(&format!("{path}_.{name}_record"), ty)?;
        fields.push(json!({"name": name, "type": field_schema, "default": null}));
    }
    let (namespace, name) = path.rsplit_once('.').unwrap_or_default();
    Ok(json!({"type": "record", "name": name, "namespace": namespace, "fields": fields}))
}

fn schema(path: &str, ty: &Type) -> Result<serde_json::Value, String> {
    let present = match ty {
        Type::Boolean => json!("boolean"),
        Type::Int => json!("int"),
        Type::BigInt => json!("long"),
        Type::Double => json!("double"),
        Type::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Text | Type::Json | Type::Interval => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp => json!({"type": "long", "logicalType": "timestamp-micros"}),
        Type::Array(element) => json!({"type": "array", "items": schema(path, element)?}),
        Type::Map(value) => json!({"type": "map", "values": schema(path, value)?}),
        Type::Struct(fields) => record(path, fields)?,
    };
    Ok(json!(["null", present]))
}

fn put_long(value: i64, out: &mut Vec<u8>) {
    let zigzag = (value << 1) ^ (value >> 63);
    protox::prost_reflect::prost::encoding::encode_varint(zigzag as u64, out);
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn put_block(
    mut items: &[u8],
    out: &mut Vec<u8>,
    put_item: impl Fn(&mut &[u8], &mut Vec<u8>) -> Result<(), Corrupt>,
) -> Result<(), Corrupt> {
    let mut count = 0;
    let mut block = Vec::new();
    while !items.is_empty() {
        put_item(&mut items, &mut block)?;
        count += 1;
    }
    put_long(count, out);
    out.extend_from_slice(&block);
    if count > 0 {
        // An empty block ends the array or map.
        put_long(0, out);
    }
    Ok(())
}

fn write(ty: &Type, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
    let value = packed::take(input)?;
    let union_branch = i64::from(value != Value::Null);
    put_long(union_branch, out);
    match (ty, value) {
        (_, Value::Null) => {}
        (Type::Boolean, Value::Integer(value)) => out.push((value != 0).into()),
        (Type::Decimal { .. }, Value::Integer(value)) => put_bytes(&BigInt::from(value).to_signed_bytes_be(), out),
        (_, Value::Integer(value)) => put_long(value.try_into().map_err(|_| WRONG_TYPE)?, out),
        (_, Value::Double(value)) => out.extend(value.to_le_bytes()),
        (_, Value::Bytes(bytes)) => put_bytes(&bytes, out),
        (Type::Interval, Value::Nested(parts)) => put_bytes(unpack_interval(parts)?.to_string().as_bytes(), out),
        (Type::Array(element), Value::Nested(elements)) => {
            put_block(elements, out, |item, out| write(element, item, out))?
        }
        (Type::Map(value), Value::Nested(entries)) => put_block(entries, out, |entry, out| {
            let Value::Bytes(key) = packed::take(entry)? else { return Err(WRONG_TYPE) };
            put_bytes(&key, out);
            write(value, entry, out)
        })?,
        (Type::Struct(fields), Value::Nested(mut values)) => {
            for field in fields {
                write(&field.ty, &mut values, out)?;
            }
        }
        _ => return Err(WRONG_TYPE),
    }
    Ok(())
}
