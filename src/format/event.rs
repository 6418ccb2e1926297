//! A journal's events, as records.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Malformed, ObjectReader, RowWriter};
use crate::broker::{Headers, Record};
use crate::change::{find_name, packed};
use crate::topology::{Source, did_you_mean};

const VERSION: &str = "viewstream-version";
const ID: &str = "viewstream-id";

/// What a record's headers say of its event. Both are text, for consumers in any language.
#[derive(Default)]
pub struct EventHeaders {
    pub version: Option<i64>,
    pub id: Option<String>,
}

impl EventHeaders {
    pub fn of(record: &dyn Record) -> Self {
        let mut this = Self::default();
        for (name, value) in record.headers() {
            let text = value.and_then(|bytes| String::from_utf8(bytes).ok());
            match name.as_str() {
                VERSION => this.version = text.and_then(|text| text.parse().ok()),
                ID => this.id = text,
                _ => {}
            }
        }
        this
    }

    pub fn into_headers(self) -> Headers {
        let both = [(VERSION, self.version.map(|version| version.to_string())), (ID, self.id)];
        both.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Some(text?.into_bytes())))).collect()
    }
}

/// Checks the events that a client gives for one entity.
pub struct EventChecker<'a> {
    source: &'a Source,
    /// Packed, one for each key column.
    key: Vec<&'a [u8]>,
    reader: ObjectReader,
    writer: RowWriter,
}

impl<'a> EventChecker<'a> {
    pub fn new(source: &'a Source, mut key: &'a [u8]) -> Self {
        Self {
            source,
            key: std::iter::from_fn(|| packed::take_packed(&mut key).ok()).collect(),
            reader: ObjectReader::new(&source.columns, source.timestamp_unit),
            writer: RowWriter::new(&source.columns),
        }
    }

    /// Gives the record's value: every column, in its usual spelling.
    pub fn check(&mut self, json: &str) -> Result<Vec<u8>, Malformed> {
        self.reader.scan(json)?;
        self.refuse_other_fields(json)?;
        let mut row = Vec::new();
        for (index, column) in self.source.columns.iter().enumerate() {
            let start = row.len();
            self.reader.put(json, index, &mut row)?;
            let is_null = row[start] == packed::NULL;
            match self.source.key.iter().position(|&key| key == index).map(|place| self.key[place]) {
                Some(key) if is_null => _ = row.splice(start.., key.iter().copied()),
                Some(key) if row[start..] != *key => {
                    return Err(Malformed(format!("`{}` differs from the key in the path", column.name)));
                }
                None if is_null && self.source.required[index] => {
                    return Err(Malformed(format!("`{}` is `not null`, and has no value", column.name)));
                }
                _ => {}
            }
        }
        let mut value = Vec::new();
        self.writer.write(&row, &mut value).map_err(|error| Malformed(error.to_string()))?;
        Ok(value)
    }

    /// The journal is an event's only copy, so a field that it would not keep is an error.
    fn refuse_other_fields(&self, json: &str) -> Result<(), Malformed> {
        let names = self.source.columns.iter().map(|column| column.name.as_str());
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(json).map_err(|error| Malformed(error.to_string()))?;
        match fields.keys().find(|field| find_name(names.clone(), field).is_none()) {
            Some(field) => Err(Malformed(format!("`{field:.60}` is not a column; {}", did_you_mean(field, names)))),
            None => Ok(()),
        }
    }
}
