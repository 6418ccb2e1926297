//! JSON to packed values. A scan finds each value's text; the column's type reads it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::scan::{Name, invalid};
use crate::format::calendar::DAY_MICROS;
use crate::format::connect::schemaless::{self, Connector};
use crate::format::{Malformed, ObjectReader, calendar, noise, text};
use crate::row::{Column, Type, packed};
use crate::topology::{Debezium, Source, TimestampUnit};

/// So many digits are always in range, so they need no check.
const SAFE_INT_DIGITS: usize = 9;
const SAFE_BIGINT_DIGITS: usize = 18;
const SAFE_MILLIS_DIGITS: usize = 13;

/// A source's settings for values that are ambiguous without a schema, such as a number that stands for a time.
#[derive(Clone, Copy)]
pub struct Conventions {
    /// `None` if the topology gives none.
    unit: Option<TimestampUnit>,
    pub(super) debezium: Option<Debezium>,
    /// The one that wrote the last change event.
    connector: Connector,
    /// Whether the values are a journal's stored events, which may be from the year 0.
    is_stored: bool,
}

impl Conventions {
    /// For a column of the records in a source's topic.
    pub fn of_records(source: &Source, column: &Column) -> Self {
        Self { debezium: source.debezium, is_stored: source.append, ..Self::of_appends(source, column) }
    }

    /// For a column of the events that a client appends.
    pub fn of_appends(source: &Source, column: &Column) -> Self {
        Self { unit: source.unit_of(&column.name), ..Self::from(TimestampUnit::Millis) }
    }
}

impl From<TimestampUnit> for Conventions {
    fn from(unit: TimestampUnit) -> Self {
        Self { unit: Some(unit), debezium: None, connector: Connector::Unknown, is_stored: false }
    }
}

/// Reads values of one type.
pub struct ValueReader {
    pub ty: Type,
    pub(super) conventions: Conventions,
    pub inside: Inside,
    /// For a nested type from Debezium: reads JSON in a string, which the application wrote and Debezium did not.
    embedded: Option<Box<Self>>,
}

/// The readers of what a nested type contains.
pub enum Inside {
    Nothing,
    Elements(Box<ValueReader>),
    Entries(Box<ValueReader>),
    Fields(ObjectReader),
}

impl ValueReader {
    pub fn new(ty: &Type, conventions: impl Into<Conventions>) -> Self {
        let conventions = conventions.into();
        let inside = match ty {
            Type::Array(element) => Inside::Elements(Box::new(Self::new(element, conventions))),
            Type::Map(value) => Inside::Entries(Box::new(Self::new(value, conventions))),
            Type::Struct(fields) => Inside::Fields(ObjectReader::new(fields, conventions)),
            _ => Inside::Nothing,
        };
        Self { ty: ty.clone(), conventions, inside, embedded: None }
    }

    pub(in crate::format) fn set_connector(&mut self, connector: Connector) {
        self.conventions.connector = connector;
        match &mut self.inside {
            Inside::Nothing => {}
            Inside::Elements(reader) | Inside::Entries(reader) => reader.set_connector(connector),
            Inside::Fields(reader) => reader.set_connector(connector),
        }
    }

    /// Reads a value's text form: a scalar without quotes, anything else as JSON.
    #[inline]
    pub fn read_text(&mut self, text: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self.inside {
            Inside::Nothing => text::read_in(&self.ty, text, self.conventions.unit, out)
                .or_else(|error| self.read_year_zero(text, out).ok_or(error)),
            _ if self.conventions.debezium.is_none() => self.read_document(text, out),
            _ => {
                let plain = Conventions { debezium: None, ..self.conventions };
                self.embedded.get_or_insert_with(|| Box::new(Self::new(&self.ty, plain))).read_document(text, out)
            }
        }
    }

    #[cold]
    fn read_year_zero(&self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        if !self.conventions.is_stored || !text.starts_with("0000-") {
            return None;
        }
        let micros = calendar::timestamp(text).ok()?;
        match self.ty {
            Type::Timestamp => packed::put_integer(out, micros),
            Type::Date => packed::put_integer(out, micros.div_euclid(DAY_MICROS)),
            _ => return None,
        }
        Some(())
    }

    /// As [`Self::read_text`], for a field of a record, whose producer may have been careless.
    #[inline]
    pub(super) fn read_field(&mut self, text: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        self.read_text(text, out).or_else(|error| self.read_careless(text, error, out))
    }

    /// Nothing has been written for the texts that it takes.
    #[cold]
    fn read_careless(&mut self, text: &str, error: Malformed, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if text.trim().is_empty() {
            packed::put_null(out);
            return Ok(());
        }
        match noise::rounded(&self.ty, text) {
            Some(rounded) => self.read_text(&rounded, out),
            None if self.ty.is_number() && text.ends_with('=') && self.conventions.debezium.is_none() => {
                Err(Malformed(format!("{error}; if it is Debezium's base64, {}", schemaless::FLATTENED_HINT)))
            }
            None => Err(error),
        }
    }

    /// Reads what a string holds.
    #[inline]
    pub(super) fn read_string(&mut self, text: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if self.ty == Type::Json {
            return self.read_string_as_json(text, out);
        }
        text::refuse_compact(&self.ty, text)?;
        if !matches!(self.inside, Inside::Nothing) && !text.trim().is_empty() {
            let is_json = text.trim_start().starts_with(['{', '[']) || text.trim() == "null";
            if !is_json {
                return Err(self.wrong_shape(text));
            }
        }
        self.read_field(text, out)
    }

    /// Producers often put a document in a string, and Debezium always does.
    fn read_string_as_json(&mut self, text: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let may_be_document = self.conventions.debezium.is_some() || text.trim_start().starts_with(['{', '[']);
        if may_be_document && serde_json::from_str::<&RawValue>(text).is_ok() {
            return self.read_text(text, out);
        }
        self.read_text(&serde_json::to_string(text).map_err(invalid)?, out)
    }

    #[cold]
    fn wrong_shape(&self, text: &str) -> Malformed {
        let why = if matches!(self.ty, Type::Array(_)) { "it is not an array" } else { "it is not an object" };
        text::refusal(&self.ty, text, why)
    }

    /// Reads JSON that has not been checked yet.
    pub fn read_document(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        self.read(serde_json::from_str::<&RawValue>(json).map_err(invalid)?.get(), out)
    }

    /// The quick way for a string that has no escapes, or a plain count. For anything else, it writes nothing.
    #[inline]
    pub fn read_usual(&self, json: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match (&self.ty, json) {
            _ if self.conventions.debezium.is_some() => return None,
            (Type::Text, [b'"', text @ .., b'"']) => packed::put_plain(out, text),
            (Type::Int, _) => packed::put_integer(out, plain_count(json, SAFE_INT_DIGITS)?),
            (Type::BigInt, _) => packed::put_integer(out, plain_count(json, SAFE_BIGINT_DIGITS)?),
            (Type::Timestamp, _) if self.conventions.unit.unwrap_or_default() == TimestampUnit::Millis => {
                let millis = plain_count(json, SAFE_MILLIS_DIGITS)?;
                if text::DOUBTFUL_MILLIS.contains(&millis) {
                    return None;
                }
                packed::put_integer(out, 1000 * millis);
            }
            _ => return None,
        }
        Some(())
    }

    #[inline]
    pub fn read(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if json == "null" {
            packed::put_null(out);
            return Ok(());
        }
        let Conventions { unit, debezium, connector, .. } = self.conventions;
        if let Some(settings) = debezium
            && let Some(datum) = schemaless::decode(&self.ty, json, settings, unit.is_some(), connector)?
        {
            return self.fit(&datum, out);
        }
        if let Some(quoted) = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            if !quoted.as_bytes().contains(&b'\\') {
                return self.read_string(quoted, out);
            }
            let unescaped: String = serde_json::from_str(json).map_err(invalid)?;
            return self.read_string(&unescaped, out);
        }
        match &mut self.inside {
            Inside::Nothing => self.read_field(json, out),
            Inside::Elements(reader) if json.starts_with('[') => {
                packed::put_nested(out, |out| reader.read_elements(json, out))
            }
            Inside::Entries(reader) if json.starts_with('{') => {
                packed::put_nested(out, |out| reader.read_entries(json, out))
            }
            Inside::Fields(reader) if json.starts_with('{') => packed::put_nested(out, |out| reader.read(json, out)),
            // PHP and Lua have one type for both, so an empty one comes as either.
            Inside::Elements(_) if is_empty(json) => self.read("[]", out),
            _ if is_empty(json) => self.read("{}", out),
            _ => Err(self.wrong_shape(json)),
        }
    }

    fn read_elements(&mut self, array: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let elements: Vec<&RawValue> = serde_json::from_str(array).map_err(invalid)?;
        for (index, element) in elements.iter().enumerate() {
            self.read(element.get(), out).map_err(|error| error.within(format_args!("element {}", index + 1)))?;
        }
        Ok(())
    }

    /// Sorted by key, so that equal maps get equal bytes.
    fn read_entries(&mut self, object: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let entries: BTreeMap<Name, &RawValue> = serde_json::from_str(object).map_err(invalid)?;
        for (Name(key), value) in &entries {
            packed::put_bytes(out, key.as_bytes());
            self.read(value.get(), out).map_err(|error| error.within(format_args!("entry {key:.60}")))?;
        }
        Ok(())
    }
}

/// Whether valid JSON is an array or an object with nothing in it.
fn is_empty(json: &str) -> bool {
    json.strip_prefix(['[', '{']).is_some_and(|rest| rest.trim_ascii_start().starts_with([']', '}']))
}

/// The value of `json`, if it is only digits, and no more than `max_digits` of them.
#[inline]
fn plain_count(json: &[u8], max_digits: usize) -> Option<i64> {
    if json.len() > max_digits {
        return None;
    }
    let mut count = 0_i64;
    for &byte in json {
        if !byte.is_ascii_digit() {
            return None;
        }
        count = 10 * count + i64::from(byte - b'0');
    }
    Some(count)
}
