//! Packed values to JSON.

use crate::format::text;
use crate::row::packed;
use crate::row::packed::{Value, WRONG_TYPE};
use crate::row::{Column, Corrupt, Type};

/// Writes rows as objects.
#[derive(Clone, Debug)]
pub struct RowWriter {
    /// Each column's name, quoted and with its punctuation, and its type.
    fields: Vec<(Vec<u8>, Type)>,
}

impl RowWriter {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        let field = |(index, column): (usize, &Column)| {
            let mut label = Vec::new();
            write_label(index, &column.name, &mut label);
            (label, column.ty.clone())
        };
        Self { fields: columns.into_iter().enumerate().map(field).collect() }
    }

    pub fn write(&self, mut row: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
        out.push(b'{');
        for (label, ty) in &self.fields {
            out.extend_from_slice(label);
            write_json(ty, &mut row, out)?;
        }
        out.push(b'}');
        Ok(())
    }

    pub fn text(&self, row: &[u8]) -> Result<String, Corrupt> {
        let mut out = Vec::new();
        self.write(row, &mut out)?;
        String::from_utf8(out).map_err(|_| WRONG_TYPE)
    }
}

/// Writes the next value of `input`.
pub fn write_json(ty: &Type, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
    match ty {
        Type::Int | Type::BigInt if let Some(value) = packed::take_small(input) => {
            out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
        }
        Type::Text if let Some(text) = packed::take_plain(input) => write_text(text, out)?,
        _ => write_any(ty, input, out)?,
    }
    Ok(())
}

fn write_text(text: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
    // `&` has no branch, so the compiler can check many bytes at a time.
    let is_plain_byte = |byte: u8| matches!(byte, b' '..=b'~') & !matches!(byte, b'"' | b'\\');
    let is_plain = text.iter().fold(true, |is_plain, &byte| is_plain & is_plain_byte(byte));
    if !is_plain {
        write_string(as_text(text)?, out);
        return Ok(());
    }
    out.push(b'"');
    out.extend_from_slice(text);
    out.push(b'"');
    Ok(())
}

fn write_any(ty: &Type, input: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
    match (ty, packed::take(input)?) {
        (_, Value::Null) => out.extend_from_slice(b"null"),
        (Type::Text, Value::Bytes(text)) => write_text(&text, out)?,
        (Type::Array(element), Value::Nested(mut elements)) => {
            out.push(b'[');
            while !elements.is_empty() {
                write_json(element, &mut elements, out)?;
                if !elements.is_empty() {
                    out.push(b',');
                }
            }
            out.push(b']');
        }
        (Type::Map(value), Value::Nested(mut entries)) => {
            out.push(b'{');
            while !entries.is_empty() {
                write_json(&Type::Text, &mut entries, out)?;
                out.push(b':');
                write_json(value, &mut entries, out)?;
                if !entries.is_empty() {
                    out.push(b',');
                }
            }
            out.push(b'}');
        }
        (Type::Struct(fields), Value::Nested(mut values)) => {
            out.push(b'{');
            for (index, field) in fields.iter().enumerate() {
                write_label(index, &field.name, out);
                write_json(&field.ty, &mut values, out)?;
            }
            out.push(b'}');
        }
        (_, value) => {
            // JSON has no NaN and no infinity, so those go as strings.
            let is_bare = match value {
                Value::Double(value) => value.is_finite(),
                _ => ty.is_number() || matches!(ty, Type::Boolean | Type::Json),
            };
            if is_bare {
                text::write(ty, &value, out)?;
            } else {
                out.push(b'"');
                text::write(ty, &value, out)?;
                out.push(b'"');
            }
        }
    }
    Ok(())
}

fn as_text(bytes: &[u8]) -> Result<&str, Corrupt> {
    str::from_utf8(bytes).map_err(|_| WRONG_TYPE)
}

pub fn write_label(index: usize, name: &str, out: &mut Vec<u8>) {
    if index > 0 {
        out.push(b',');
    }
    write_string(name, out);
    out.push(b':');
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a Vec takes every write");
}
