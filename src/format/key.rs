//! Record keys.
//!
//! A compacted topic takes no record without a key, so where a format has no spelling for NULL, it
//! is the single byte 0. A text made only of zero bytes gets one more, to stay apart from it.

use super::{Malformed, ObjectReader, RowWriter, ValueReader, text, write_json};
use crate::change::packed::{self, Value};
use crate::change::{Column, Corrupt, Type};
use crate::topology::{KeyFormat, TimestampUnit};

const NULL_KEY: &[u8] = &[0];

fn is_all_zero(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(|&byte| byte == 0)
}

pub struct KeyReader {
    format: KeyFormat,
    object: ObjectReader,
    /// For a key of one column.
    single: Option<ValueReader>,
}

impl KeyReader {
    pub fn new(columns: &[Column], format: KeyFormat, unit: TimestampUnit) -> Self {
        let single = if let [column] = columns { Some(ValueReader::new(&column.ty, unit)) } else { None };
        Self { format, object: ObjectReader::new(columns, unit), single }
    }

    /// Packs the key's columns, in key order.
    #[inline]
    pub fn read(&mut self, key: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
        self.read_columns(key, out).map_err(|error| error.within("the key"))
    }

    #[inline]
    fn read_columns(&mut self, key: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
        let as_text =
            |bytes| str::from_utf8(bytes).map_err(|_| Malformed("it is not UTF-8 text; check `key_format`".to_owned()));
        let Some(single) = &mut self.single else { return self.object.read(as_text(key)?, out) };
        let wrong_size =
            |size| Malformed(format!("it has {} bytes, and {} takes {size}", key.len(), self.format.name()));
        match self.format {
            KeyFormat::Json => {
                let json = as_text(key)?;
                let is_wrapped = self.object.scan(json).is_ok() && self.object.has(0);
                if is_wrapped { self.object.put(json, 0, out) } else { single.read_document(json, out) }
            }
            _ if key == NULL_KEY => single.read_document("null", out),
            KeyFormat::Text => single.read_text(as_text(if is_all_zero(key) { &key[1..] } else { key })?, out),
            KeyFormat::Int32 => {
                let number = i32::from_be_bytes(key.try_into().map_err(|_| wrong_size(4))?);
                single.read_text(itoa::Buffer::new().format(number), out)
            }
            KeyFormat::Int64 => {
                let number = i64::from_be_bytes(key.try_into().map_err(|_| wrong_size(8))?);
                single.read_text(itoa::Buffer::new().format(number), out)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct KeyWriter {
    pub format: KeyFormat,
    pub columns: Vec<Column>,
    object: RowWriter,
}

impl KeyWriter {
    /// The format must fit the columns: see [`KeyFormat::misfit`].
    pub fn new(columns: Vec<Column>, format: KeyFormat) -> Self {
        Self { format, object: RowWriter::new(&columns), columns }
    }

    /// Writes a packed key as a record key.
    pub fn write(&self, mut key: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
        match self.format {
            KeyFormat::Json => self.object.write(key, out)?,
            _ if key == [packed::NULL] => out.extend_from_slice(NULL_KEY),
            KeyFormat::Text => Self::write_text(&self.columns[0].ty, key, out)?,
            KeyFormat::Int32 => out.extend_from_slice(&packed::take_integer::<i32>(&mut key)?.to_be_bytes()),
            KeyFormat::Int64 => out.extend_from_slice(&packed::take_integer::<i64>(&mut key)?.to_be_bytes()),
        }
        Ok(())
    }

    /// The text form of one packed value.
    pub fn write_text(ty: &Type, mut packed: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
        match packed::take(&mut { packed })? {
            Value::Null => out.extend_from_slice(NULL_KEY),
            Value::Nested(_) => write_json(ty, &mut packed, out)?,
            value => {
                let start = out.len();
                text::write(ty, &value, out)?;
                if is_all_zero(&out[start..]) {
                    out.push(0);
                }
            }
        }
        Ok(())
    }
}
