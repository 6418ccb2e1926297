//! Record keys.
//!
//! A compacted topic takes no record without a key, so where a format has no spelling for NULL, it
//! is the single byte 0. A text made only of zero bytes gets one more, to stay apart from it.

use serde_json::value::RawValue;

use super::json_text::json_text;
use crate::format::connect::json::Unwrapper;
use crate::format::connect::mongodb;
use crate::format::connect::schemaless::{Connector, FLATTENED_HINT};
use crate::format::datum::Datum;
use crate::format::{
    AvroWriter, Conventions, Malformed, ObjectReader, RecordSchema, RowWriter, ValueReader, text, write_json,
};
use crate::row::packed;
use crate::row::packed::Value;
use crate::row::{Column, Corrupt, Type};
use crate::topology::{Envelope, KeyFormat, Source};

const MAX_KEY_BYTES: usize = 1 << 20;
const NULL_KEY: &[u8] = &[0];

fn is_all_zero(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(|&byte| byte == 0)
}

/// The usual text key: printable ASCII, with no JSON around it. Knowing that saves 3% of counting by such keys.
#[inline]
fn is_plain_word(key: &[u8]) -> bool {
    let is_printable = key.iter().fold(true, |is_printable, byte| is_printable & (b' '..=b'~').contains(byte));
    is_printable && key.len() <= MAX_KEY_BYTES && !matches!(key.last(), Some(b'"' | b'}'))
}

/// Undoes [`KeyWriter::write_text`].
pub fn unescape(bytes: &[u8]) -> Option<&[u8]> {
    if bytes == NULL_KEY {
        return None;
    }
    Some(if is_all_zero(bytes) { &bytes[1..] } else { bytes })
}

pub struct KeyReader {
    format: KeyFormat,
    columns: Vec<Column>,
    object: ObjectReader,
    /// For a key of one column.
    single: Option<ValueReader>,
    /// Whether that is text, and so is its format.
    is_text: bool,
    /// Whether `text` is only the default, so that a key with JSON around it is a mistake.
    refuses_json: bool,
    /// Whether the keys may be MongoDB's. A tombstone does not say, so it goes by the event before it.
    may_be_mongodb: bool,
    unwrapper: Unwrapper,
}

impl KeyReader {
    pub fn new(source: &Source) -> Self {
        let columns = source.key_columns();
        let conventions = |column: &Column| Conventions::of_records(source, column);
        let single = if let [column] = &*columns { Some(column) } else { None };
        let envelope = match source.debezium {
            Some(_) => Some(Envelope::Connect),
            None => source.append.then_some(Envelope::None),
        };
        Self {
            format: source.key_format,
            object: ObjectReader::by_column(&columns, conventions),
            single: single.map(|column| ValueReader::new(&column.ty, conventions(column))),
            is_text: source.key_format == KeyFormat::Text && single.is_some_and(|column| column.ty == Type::Text),
            refuses_json: !source.has_key_format
                && !source.append
                && single.is_some_and(|column| !column.ty.is_nested()),
            may_be_mongodb: source.debezium.is_some_and(|settings| !settings.is_flattened),
            unwrapper: Unwrapper::new(envelope, columns.clone()),
            columns,
        }
    }

    pub(super) fn set_connector(&mut self, connector: Connector) {
        self.may_be_mongodb = connector == Connector::MongoDb;
        self.object.set_connector(connector);
        if let Some(single) = &mut self.single {
            single.set_connector(connector);
        }
    }

    /// Packs the key's columns, in key order.
    #[inline]
    pub fn read(&mut self, key: &[u8], schema: RecordSchema, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if self.is_text && is_plain_word(key) {
            packed::put_plain(out, key);
            return Ok(());
        }
        self.read_any(key, schema, out)
    }

    fn read_any(&mut self, key: &[u8], schema: RecordSchema, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self.format.in_registry() {
            _ if key.len() > MAX_KEY_BYTES => Err(Malformed(format!("it has more than {} MiB", MAX_KEY_BYTES >> 20))),
            Some(format) => schema.read(key, format).and_then(|datum| self.read_datum(&datum, out)),
            None if self.format == KeyFormat::Json => json_text(key).and_then(|json| self.read_json(json, out)),
            None => self.read_plain(key, out),
        }
        .map_err(|error| error.within("the key"))
    }

    fn read_json(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let mut unwrapper = std::mem::take(&mut self.unwrapper);
        let read = unwrapper.open(json).and_then(|key| match key {
            Datum::Json(json) => self.read_unwrapped(json, out),
            _ => self.read_datum(&key, out),
        });
        self.unwrapper = unwrapper;
        read
    }

    fn read_unwrapped(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let is_object = json.trim_ascii_start().starts_with('{');
        if !is_object && let Some(single) = &mut self.single {
            return single.read_document(json, out);
        }
        self.object.scan(json)?;
        let key = Datum::Json(json);
        match (self.first_missing(), &mut self.single) {
            (Some(_), Some(single)) if single.ty.is_nested() => single.read_document(json, out),
            // A serializer may leave out a NULL. With another field in its place, different keys would become one.
            (Some(column), single) if single.is_some() || self.object.has_ignored() => {
                Err(lacks_field(&key, &self.columns[column]))
            }
            _ => (0..self.columns.len()).try_for_each(|column| self.object.put(&key, column, out)),
        }
    }

    fn first_missing(&self) -> Option<usize> {
        (0..self.columns.len()).find(|&column| !self.object.has(column))
    }

    fn read_datum(&mut self, key: &Datum, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if self.may_be_mongodb
            && let Some(single) = &mut self.single
            && let Some(id) = mongodb::id(key, &self.columns[0].name)
        {
            return single.fit(&id, out);
        }
        // MongoDB's connector renames `_id` in the key, and flattening does not undo that.
        if let Some(single) = &mut self.single
            && self.columns[0].name == mongodb::ID_FIELD
            && key.fields().count() == 1
            && let Some(id) = key.field("id")
        {
            return single.fit(id, out);
        }
        let scanned = self.object.find_columns(key);
        let missing = scanned.map(|()| self.first_missing());
        match (missing, &mut self.single) {
            (Ok(None), _) => (0..self.columns.len()).try_for_each(|column| self.object.put(key, column, out)),
            (_, Some(single)) if !key.has_fields() || self.columns[0].ty.is_nested() => single.fit(key, out),
            (Ok(Some(column)), _) => Err(lacks_field(key, &self.columns[column])),
            (Err(error), _) => Err(error),
        }
    }

    #[inline]
    fn read_plain(&mut self, key: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
        let Some(single) = &mut self.single else {
            return Err(Malformed("its format holds only one column".to_owned()));
        };
        let wrong_size =
            |size| Malformed(format!("it has {} bytes, and {} takes {size}", key.len(), self.format.name()));
        let number = match (self.format, unescape(key)) {
            (_, None) => return single.read_document("null", out),
            (KeyFormat::Int32, _) => i32::from_be_bytes(key.try_into().map_err(|_| wrong_size(4))?).into(),
            (KeyFormat::Int64, _) => i64::from_be_bytes(key.try_into().map_err(|_| wrong_size(8))?),
            // Some framed and some binary keys are valid UTF-8, and would be read as other keys than they are.
            (_, Some([0, 0, ..])) if !is_all_zero(key) => {
                return Err(Malformed(
                    "it starts with zero bytes, as a number or a schema's id does; check `key_format`".to_owned(),
                ));
            }
            (_, Some(text)) => {
                let text = str::from_utf8(text)
                    .map_err(|_| Malformed("it is not UTF-8 text; check `key_format`".to_owned()))?;
                if self.refuses_json && matches!(text.as_bytes().last(), Some(b'"' | b'}')) {
                    refuse_wrapped(text)?;
                }
                return single.read_text(text, out);
            }
        };
        single.read_text(itoa::Buffer::new().format(number), out)
    }
}

#[cold]
fn lacks_field(key: &Datum, column: &Column) -> Malformed {
    Malformed(format!("it has no field `{}`, only: {:.200}", column.name, key.field_names().join(", ")))
}

/// Refuses a text key that a serializer has put something around.
#[cold]
fn refuse_wrapped(key: &str) -> Result<(), Malformed> {
    let advice = match key.as_bytes() {
        [b'"', ..] if serde_json::from_str::<&RawValue>(key).is_ok() => "is JSON; set `key_format: json`".to_owned(),
        [b'{', ..] if serde_json::from_str::<&RawValue>(key).is_ok() => {
            format!("is JSON; set `key_format: json`. For Debezium's flattened events, {FLATTENED_HINT}")
        }
        _ if key.starts_with("Struct{") => "is a struct of Kafka Connect; have it write keys as JSON".to_owned(),
        _ => return Ok(()),
    };
    Err(Malformed(format!("`{key:.60}` {advice}. To keep the key as it is, set `key_format: text`")))
}

#[derive(Clone, Debug)]
pub struct KeyWriter {
    pub format: KeyFormat,
    pub columns: Vec<Column>,
    /// Must be given for `avro`.
    pub avro: Option<AvroWriter>,
    object: RowWriter,
}

impl KeyWriter {
    /// The format must fit the columns: see [`KeyFormat::misfit`].
    pub fn new(columns: Vec<Column>, format: KeyFormat) -> Self {
        Self { format, avro: None, object: RowWriter::new(&columns), columns }
    }

    /// Writes a packed key as a record key.
    pub fn write(&self, mut key: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
        match self.format {
            KeyFormat::Json => self.object.write(key, out)?,
            KeyFormat::Avro | KeyFormat::Protobuf => self.avro.as_ref().ok_or(packed::WRONG_TYPE)?.write(key, out)?,
            _ if key == [packed::NULL] => out.extend_from_slice(NULL_KEY),
            KeyFormat::Text => Self::write_text(&self.columns[0].ty, key, out)?,
            KeyFormat::Int32 => out.extend_from_slice(&packed::take_integer::<i32>(&mut key)?.to_be_bytes()),
            KeyFormat::Int64 => out.extend_from_slice(&packed::take_integer::<i64>(&mut key)?.to_be_bytes()),
        }
        Ok(())
    }

    /// The text form of one packed value.
    pub fn write_text(ty: &Type, mut packed: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
        let mut peeked = packed;
        match packed::take(&mut peeked)? {
            Value::Null => out.extend_from_slice(NULL_KEY),
            Value::Nested(_) if *ty != Type::Interval => write_json(ty, &mut packed, out)?,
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
