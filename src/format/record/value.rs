//! A record's value, in each format.

use serde_json::value::RawValue;

use super::json_text::json_text;
use super::key;
use crate::format::connect::debezium;
use crate::format::connect::debezium::Change;
use crate::format::connect::json::Unwrapper;
use crate::format::datum::Datum;
use crate::format::json::scan::check_depth;
use crate::format::{AvroWriter, KeyWriter, Malformed, RecordSchema, RowWriter, Skipped};
use crate::row::{Corrupt, MAX_VALUE_BYTES, Type, packed};
use crate::topology::{Debezium, Envelope, Format, Source};

/// Decodes a record's value into the row before and the row after, not yet matched with columns.
pub struct ValueOpener {
    format: Format,
    debezium: Option<Debezium>,
    /// The name of the one column outside the key, which takes a value that has no fields.
    sole: Option<(String, Type)>,
    unwrapper: Unwrapper,
    /// The last object that came inside a string.
    unquoted: String,
}

impl ValueOpener {
    pub fn new(source: &Source) -> Self {
        let sole = source.sole_value_column().map(|column| source.columns[column].clone());
        let envelope = match source.debezium {
            Some(_) => Some(Envelope::Connect),
            None if source.append => Some(Envelope::None),
            None => source.envelope,
        };
        let outside_key = source.columns.iter().enumerate().filter(|(place, _)| !source.key.contains(place));
        Self {
            format: source.format,
            debezium: source.debezium,
            sole: sole.map(|column| (column.name, column.ty)),
            unwrapper: Unwrapper::new(envelope, outside_key.map(|(_, column)| column.clone()).collect()),
            unquoted: String::new(),
        }
    }

    /// The text of a JSON value, if that is an object which needs no opening.
    #[inline]
    pub fn plain_object<'a>(&self, value: &'a [u8]) -> Option<&'a str> {
        if !value.starts_with(b"{") {
            return None;
        }
        simdutf8::basic::from_utf8(value).ok().filter(|json| self.unwrapper.passes_on(json))
    }

    pub fn open<'a>(&'a mut self, value: Option<&'a [u8]>, schema: RecordSchema<'a>) -> Result<Change<'a>, Skipped> {
        let Some(bytes) = value else { return Ok(Change::default()) };
        let sole = self.sole.as_ref();
        let after = match self.format {
            _ if bytes.len() > MAX_VALUE_BYTES => {
                Err(Malformed(format!("it has more than {} MiB", MAX_VALUE_BYTES >> 20)))
            }
            Format::Json => open_json(bytes, &mut self.unwrapper, sole, &mut self.unquoted),
            Format::Text => {
                let is_raw = matches!(sole, Some((_, Type::Bytes)));
                let bytes = if is_raw { Some(bytes) } else { key::unescape(bytes) };
                Ok(in_column(sole, bytes.map_or(Datum::Null, |bytes| Datum::Bytes(bytes.into()))))
            }
            Format::Avro | Format::Protobuf => schema.read(bytes, self.format).map(|datum| match datum {
                Datum::Null | Datum::Record(..) => datum,
                Datum::Map(_) if !matches!(sole, Some((_, Type::Map(_)))) => datum,
                _ => in_column(sole, datum),
            }),
        };
        let after = after.map_err(|error| error.within("the value"))?;
        match self.debezium {
            None => Ok(Change { after, ..Change::default() }),
            Some(settings) if settings.is_flattened => Ok(debezium::open_flattened(after)),
            Some(_) => debezium::open(after),
        }
    }
}

fn in_column<'a>(column: Option<&'a (String, Type)>, datum: Datum<'a>) -> Datum<'a> {
    match column {
        Some((name, _)) => Datum::Map(vec![(name.into(), datum)]),
        None => datum,
    }
}

#[inline]
fn open_json<'a>(
    bytes: &'a [u8],
    unwrapper: &'a mut Unwrapper,
    sole: Option<&'a (String, Type)>,
    unquoted: &'a mut String,
) -> Result<Datum<'a>, Malformed> {
    let value = unwrapper.open(json_text(bytes)?)?;
    match value {
        Datum::Json(json) if json.trim_ascii_start().starts_with('{') => Ok(value),
        Datum::Null | Datum::Map(_) => Ok(value),
        _ => open_bare(value, sole, unquoted),
    }
}

/// For a JSON value that is not an object.
fn open_bare<'a>(
    mut value: Datum<'a>,
    sole: Option<&'a (String, Type)>,
    unquoted: &'a mut String,
) -> Result<Datum<'a>, Malformed> {
    if let Datum::Json(json) = value {
        check_depth(json)?;
        match serde_json::from_str::<&RawValue>(json).map(RawValue::get) {
            Ok("null") => return Ok(Datum::Null),
            Ok(trimmed) => value = Datum::Json(trimmed),
            // The search for its columns says what is wrong with it.
            Err(_) => return Ok(value),
        }
    }
    let is_object = |text: &str| text.trim_start().starts_with('{') && serde_json::from_str::<&RawValue>(text).is_ok();
    if let Some(object) = value.unescaped().filter(|text| is_object(text)) {
        *unquoted = object.into_owned();
        return Ok(Datum::Json(unquoted));
    }
    let is_array = matches!(value, Datum::Array(_)) || matches!(value, Datum::Json(json) if json.starts_with('['));
    if is_array && !matches!(sole, Some((_, Type::Array(_)))) {
        return Err(Malformed("it is an array; declare an `array` as the only column outside the key".to_owned()));
    }
    Ok(in_column(sole, value))
}

/// Writes a view's rows as values.
#[derive(Clone, Debug)]
pub enum ValueWriter {
    Json(RowWriter),
    Avro(AvroWriter),
    /// The column at this place.
    Text(usize, Type),
}

impl ValueWriter {
    pub fn write(&self, mut row: &[u8], out: &mut Vec<u8>) -> Result<(), Corrupt> {
        match self {
            Self::Json(writer) => writer.write(row, out),
            Self::Avro(writer) => writer.write(row, out),
            Self::Text(place, ty) => {
                packed::take_values(&mut row, *place)?;
                KeyWriter::write_text(ty, row, out)
            }
        }
    }
}
