//! JSON to packed values. A scan finds each value's text; the column's type reads it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json_scan;
use super::{Malformed, text};
use crate::change::{Column, Type, find_name, packed};
use crate::topology::TimestampUnit;

/// How many of an object's field names are remembered, and how long each may be.
const REMEMBERED: usize = 256;

/// Reads values of one type.
pub struct ValueReader {
    ty: Type,
    unit: TimestampUnit,
    inside: Inside,
}

enum Inside {
    Nothing,
    Elements(Box<ValueReader>),
    Entries(Box<ValueReader>),
    Fields(ObjectReader),
}

impl ValueReader {
    pub fn new(ty: &Type, unit: TimestampUnit) -> Self {
        let inside = match ty {
            Type::Array(element) => Inside::Elements(Box::new(Self::new(element, unit))),
            Type::Map(value) => Inside::Entries(Box::new(Self::new(value, unit))),
            Type::Struct(fields) => Inside::Fields(ObjectReader::new(fields, unit)),
            _ => Inside::Nothing,
        };
        Self { ty: ty.clone(), unit, inside }
    }

    /// Reads a value's text form: a scalar without quotes, anything else as JSON.
    #[inline]
    pub fn read_text(&mut self, text: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self.inside {
            Inside::Nothing => text::read(&self.ty, text, self.unit, out),
            _ => self.read_document(text, out),
        }
    }

    /// Reads JSON that has not been checked yet.
    pub fn read_document(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        self.read(serde_json::from_str::<&RawValue>(json).map_err(invalid)?.get(), out)
    }

    #[inline]
    fn read(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if json == "null" {
            packed::put_null(out);
            return Ok(());
        }
        match &mut self.inside {
            Inside::Nothing => match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                None => text::read(&self.ty, json, self.unit, out),
                Some(plain) if text::may_be_compact(&self.ty, plain) => Err(text::refusal(
                    &self.ty,
                    json,
                    "it could be a count, or lack its separators; write a bare number, or add them",
                )),
                Some(plain) if !plain.as_bytes().contains(&b'\\') => text::read(&self.ty, plain, self.unit, out),
                Some(_) => {
                    text::read(&self.ty, &serde_json::from_str::<String>(json).map_err(invalid)?, self.unit, out)
                }
            },
            Inside::Elements(reader) if json.starts_with('[') => packed::put_nested(out, |out| {
                let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid)?;
                elements.iter().enumerate().try_for_each(|(index, element)| {
                    reader.read(element.get(), out).map_err(|error| error.within(format_args!("element {}", index + 1)))
                })
            }),
            // Sorted by key, so that equal maps get equal bytes.
            Inside::Entries(reader) if json.starts_with('{') => packed::put_nested(out, |out| {
                let entries: BTreeMap<Name, &RawValue> = serde_json::from_str(json).map_err(invalid)?;
                entries.iter().try_for_each(|(Name(key), value)| {
                    packed::put_bytes(out, key.as_bytes());
                    reader.read(value.get(), out).map_err(|error| error.within(format_args!("entry {key:.60}")))
                })
            }),
            Inside::Fields(reader) if json.starts_with('{') => packed::put_nested(out, |out| reader.read(json, out)),
            Inside::Elements(_) => Err(text::refusal(&self.ty, json, "it is not an array")),
            _ => Err(text::refusal(&self.ty, json, "it is not an object")),
        }
    }
}

/// Reads objects into columns, matching names in any letter case.
pub struct ObjectReader {
    names: Vec<String>,
    values: Vec<ValueReader>,
    /// The last object's field names, in order: the next one usually has the same.
    layout: Vec<(String, Target)>,
    found: Vec<Found>,
}

#[derive(Clone, Copy)]
enum Target {
    Ignored,
    Exact(usize),
    OtherCase(usize),
}

/// Where a column's value lies in the object being read.
#[derive(Clone, Copy)]
enum Found {
    Missing,
    Exact(usize, usize),
    OtherCase(usize, usize),
    Ambiguous,
}

impl ObjectReader {
    pub fn new(columns: &[Column], unit: TimestampUnit) -> Self {
        Self {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            values: columns.iter().map(|column| ValueReader::new(&column.ty, unit)).collect(),
            layout: Vec::new(),
            found: vec![Found::Missing; columns.len()],
        }
    }

    /// Packs every column of one object.
    pub fn read(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        self.scan(json)?;
        (0..self.names.len()).try_for_each(|column| self.put(json, column, out))
    }

    /// Checks that `json` is one whole object, and finds the columns in it.
    #[inline]
    pub fn scan(&mut self, json: &str) -> Result<(), Malformed> {
        self.found.fill(Found::Missing);
        let mut position = 0;
        let note = |name, value| {
            self.note(position, name, value);
            position += 1;
        };
        if json_scan::fields(json, note).is_some() { Ok(()) } else { self.scan_slowly(json) }
    }

    #[cold]
    fn scan_slowly(&mut self, json: &str) -> Result<(), Malformed> {
        self.found.fill(Found::Missing);
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_map(Scan { reader: self, json }).and_then(|()| parser.end()).map_err(invalid)
    }

    /// Whether the object last scanned names this column, even as `null`.
    pub fn has(&self, column: usize) -> bool {
        !matches!(self.found[column], Found::Missing)
    }

    /// Packs one column of `json`, which must be the object last scanned.
    #[inline]
    pub fn put(&mut self, json: &str, column: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self.found[column] {
            Found::Missing => self.values[column].read("null", out),
            Found::Exact(start, end) | Found::OtherCase(start, end) => self.values[column].read(&json[start..end], out),
            Found::Ambiguous => Err(Malformed("several fields match it, in other letter cases".to_owned())),
        }
        .map_err(|error| error.within(format_args!("`{}`", self.names[column])))
    }

    #[inline]
    fn note(&mut self, position: usize, name: &str, Range { start, end }: Range<usize>) {
        match self.target(position, name) {
            Target::Ignored => {}
            Target::Exact(column) => self.found[column] = Found::Exact(start, end),
            Target::OtherCase(column) => {
                self.found[column] = match self.found[column] {
                    Found::Missing => Found::OtherCase(start, end),
                    exact @ Found::Exact(..) => exact,
                    _ => Found::Ambiguous,
                }
            }
        }
    }

    #[inline]
    fn target(&mut self, position: usize, name: &str) -> Target {
        if let Some((_, target)) = self.layout.get(position).filter(|(known, _)| known == name) {
            return *target;
        }
        let target = match find_name(self.names.iter().map(String::as_str), name) {
            None => Target::Ignored,
            Some(column) if self.names[column] == name => Target::Exact(column),
            Some(column) => Target::OtherCase(column),
        };
        if position < REMEMBERED && name.len() < REMEMBERED {
            match self.layout.get_mut(position) {
                Some(slot) => *slot = (name.to_owned(), target),
                None => self.layout.push((name.to_owned(), target)),
            }
        }
        target
    }
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

struct Scan<'a> {
    reader: &'a mut ObjectReader,
    json: &'a str,
}

impl<'de> Visitor<'de> for Scan<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut position = 0;
        while let Some((Name(name), value)) = fields.next_entry::<_, &RawValue>()? {
            let start = value.get().as_ptr().addr() - self.json.as_ptr().addr();
            self.reader.note(position, &name, start..start + value.get().len());
            position += 1;
        }
        Ok(())
    }
}

#[cold]
fn invalid(error: serde_json::Error) -> Malformed {
    Malformed(format!("invalid JSON: {:.200}", error.to_string()))
}
