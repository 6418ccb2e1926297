//! A source's record as a packed row: its declared columns, then the ones in [`slot`].

use super::{EventHeaders, KeyReader, Malformed, ObjectReader};
use crate::broker::Record;
use crate::change::{Column, Type, packed};
use crate::topology::{META_COLUMNS, Source, SourceKind, VERSION_COLUMN};

/// The columns that follow a source's declared ones, counted from the first of them.
pub mod slot {
    pub const TIMESTAMP: usize = 0;
    pub const PARTITION: usize = 1;
    pub const OFFSET: usize = 2;
    pub const KEY: usize = 3;
    pub const HEADERS: usize = 4;
    /// The greatest record timestamp so far in the partition, which leads log order.
    pub const LOG_TIME: usize = 5;
    /// Whether the record is a table's tombstone.
    pub const DELETED: usize = 6;
    /// From the headers of a journal's record.
    pub const EVENT_ID: usize = 7;
    pub const VERSION: usize = 8;
    pub const LOG_ORDER: [usize; 3] = [LOG_TIME, PARTITION, OFFSET];
}

pub fn record_columns(source: &Source) -> Vec<Column> {
    let names = META_COLUMNS.into_iter().chain(["_log_time", "_deleted", "_id", VERSION_COLUMN]);
    let headers = Type::Map(Box::new(Type::Bytes));
    let types = [Type::Timestamp, Type::Int, Type::BigInt, Type::Bytes, headers, Type::BigInt, Type::Boolean];
    let types = types.into_iter().chain([Type::Text, Type::BigInt]);
    source.columns.iter().cloned().chain(names.zip(types).map(|(name, ty)| Column::new(name, ty))).collect()
}

/// Why a record gave no row.
pub enum Skipped {
    /// A null value on a stream, which is not an error.
    NullValue,
    Malformed(Malformed),
}

impl From<Malformed> for Skipped {
    fn from(error: Malformed) -> Self {
        Self::Malformed(error)
    }
}

pub struct RecordDecoder {
    source: Source,
    value: ObjectReader,
    key: KeyReader,
    /// For each declared column, its place in the key.
    key_places: Vec<Option<usize>>,
    packed_key: Vec<u8>,
    /// The slots are written up to the last one that something reads.
    slots: usize,
    wants_headers: bool,
}

impl RecordDecoder {
    /// `wanted` lists the record columns that will be read. Declared ones are checked regardless.
    pub fn new(source: &Source, wanted: &[usize]) -> Self {
        let declared = source.columns.len();
        Self {
            value: ObjectReader::new(&source.columns, source.timestamp_unit),
            key: KeyReader::new(&source.key_columns(), source.key_format, source.timestamp_unit),
            key_places: (0..declared).map(|column| source.key.iter().position(|&key| key == column)).collect(),
            packed_key: Vec::new(),
            slots: wanted.iter().max().map_or(0, |last| (last + 1).saturating_sub(declared)),
            wants_headers: wanted.contains(&(declared + slot::HEADERS)),
            source: source.clone(),
        }
    }

    #[inline]
    pub fn decode(
        &mut self,
        record: &dyn Record,
        partition: i32,
        log_time: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), Skipped> {
        let json = match record.value() {
            None => None,
            Some(bytes) => {
                let text = simdutf8::compat::from_utf8(bytes)
                    .map_err(|error| Malformed(format!("the value is not UTF-8: {error}")))?;
                Some(text.strip_prefix('\u{feff}').unwrap_or(text)).filter(|text| text.trim_ascii() != "null")
            }
        };
        match json {
            Some(json) => self.value.scan(json)?,
            None if self.source.kind != SourceKind::Table => return Err(Skipped::NullValue),
            None => {}
        }
        self.put_declared(record.key().filter(|_| !self.source.key.is_empty()), json, out)?;
        for slot in 0..self.slots.min(slot::EVENT_ID) {
            match slot {
                slot::TIMESTAMP if let Some(millis) = record.timestamp() => {
                    packed::put_integer(out, millis.saturating_mul(1000));
                }
                slot::PARTITION => packed::put_integer(out, partition),
                slot::OFFSET => packed::put_integer(out, record.offset()),
                slot::KEY if let Some(key) = record.key() => packed::put_bytes(out, key),
                slot::HEADERS if self.wants_headers => put_headers(record, out),
                slot::LOG_TIME => packed::put_integer(out, log_time),
                slot::DELETED => packed::put_integer(out, json.is_none()),
                _ => packed::put_null(out),
            }
        }
        if self.slots > slot::EVENT_ID {
            put_event_headers(record, out);
        }
        Ok(())
    }

    #[inline]
    fn put_declared(&mut self, key: Option<&[u8]>, json: Option<&str>, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let mut keyless = self.source.kind != SourceKind::Stream && key.is_none();
        if let Some(key) = key {
            self.packed_key.clear();
            self.key.read(key, &mut self.packed_key)?;
        }
        for (column, place) in self.key_places.iter().enumerate() {
            let start = out.len();
            match (place, key, json) {
                (Some(place), Some(_), _) => out.extend_from_slice(nth_value(&self.packed_key, *place)),
                (_, _, Some(json)) => self.value.put(json, column, out)?,
                (_, _, None) => packed::put_null(out),
            }
            let is_null = out[start] == packed::NULL;
            if is_null && self.source.required[column] && json.is_some() {
                return Err(Malformed(format!(
                    "`{}` is `not null`, and has no value",
                    self.source.columns[column].name
                )));
            }
            keyless &= place.is_none() || is_null;
        }
        if keyless {
            let kind = self.source.kind.name();
            return Err(Malformed(format!("a {kind}'s record needs a key, and neither its key nor its value has one")));
        }
        Ok(())
    }
}

#[inline]
fn nth_value(mut values: &[u8], index: usize) -> &[u8] {
    let mut next = || packed::take_packed(&mut values).expect("the key was packed just now");
    (0..index).for_each(|_| _ = next());
    next()
}

fn put_event_headers(record: &dyn Record, out: &mut Vec<u8>) {
    let EventHeaders { id, version } = EventHeaders::of(record);
    match id {
        Some(id) => packed::put_bytes(out, id.as_bytes()),
        None => packed::put_null(out),
    }
    match version {
        Some(version) => packed::put_integer(out, version),
        None => packed::put_null(out),
    }
}

/// A name that repeats keeps its last value, as Kafka's `lastHeader` does.
fn put_headers(record: &dyn Record, out: &mut Vec<u8>) {
    let headers: std::collections::BTreeMap<_, _> = record.headers().into_iter().collect();
    packed::put_nested(out, |out| {
        for (name, value) in headers {
            packed::put_bytes(out, name.as_bytes());
            match value {
                Some(value) => packed::put_bytes(out, &value),
                None => packed::put_null(out),
            }
        }
    });
}
