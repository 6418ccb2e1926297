//! A source's record as a packed row: its declared columns, then the ones in [`slot`].

use super::declared::DeclaredColumns;
use super::value::ValueOpener;
use crate::broker::Record;
use crate::format::connect::debezium::Change;
use crate::format::datum::Datum;
use crate::format::flat::FlatFields;
use crate::format::{EventHeaders, KeyReader, LocalSchemas, Lookup, Malformed, MissingSchema, Part, Skipped};
use crate::row::{Column, MAX_VALUE_BYTES, Type, packed};
use crate::topology::{Format, META_COLUMNS, Source, SourceKind, VERSION_COLUMN};

/// The columns that follow a source's declared ones, counted from the first of them.
pub mod slot {
    pub use crate::format::record::declared::{IS_UNCHANGED, NULL_OR_UNCHANGED};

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
    /// A byte for each declared column: [`IS_UNCHANGED`], [`NULL_OR_UNCHANGED`], or 0 if the record gives its value.
    pub const UNCHANGED: usize = 9;
    pub const LOG_ORDER: [usize; 3] = [LOG_TIME, PARTITION, OFFSET];
}

pub fn record_columns(source: &Source) -> Vec<Column> {
    let [timestamp, partition, offset, key, headers] = META_COLUMNS;
    let mut columns = source.columns.clone();
    columns.extend([
        Column::new(timestamp, Type::Timestamp),
        Column::new(partition, Type::Int),
        Column::new(offset, Type::BigInt),
        Column::new(key, Type::Bytes),
        Column::new(headers, Type::Map(Box::new(Type::Bytes))),
        Column::new("_log_time", Type::BigInt),
        Column::new("_deleted", Type::Boolean),
        Column::new("_id", Type::Text),
        Column::new(VERSION_COLUMN, Type::BigInt),
        Column::new("_unchanged", Type::Bytes),
    ]);
    columns
}

pub struct RecordDecoder {
    schemas: LocalSchemas,
    pub columns: DeclaredColumns,
    /// After a record that changed its row's key: the tombstone of the old one.
    pub displaced: Vec<u8>,
    opener: ValueOpener,
    key: KeyReader,
    packed_key: Vec<u8>,
    source: Source,
    /// Whether something reads each slot, up to the last that is read. The others before that are NULL.
    wanted_slots: Vec<bool>,
}

impl RecordDecoder {
    /// `wanted` lists the record columns that will be read. Declared ones are checked regardless.
    /// Unless [`slot::UNCHANGED`] is wanted, a record that lacks an unchanged value is bad.
    pub fn new(source: &Source, wanted: &[usize]) -> Self {
        let declared = source.columns.len();
        let width = wanted.iter().max().map_or(0, |last| last + 1);
        Self {
            schemas: LocalSchemas::default(),
            columns: DeclaredColumns::new(source, wanted.contains(&(declared + slot::UNCHANGED))),
            displaced: Vec::new(),
            opener: ValueOpener::new(source),
            key: KeyReader::new(source),
            packed_key: Vec::new(),
            wanted_slots: (declared..width).map(|column| wanted.contains(&column)).collect(),
            source: source.clone(),
        }
    }

    /// Call before decoding these records. Gives the first that cannot be decoded yet.
    pub fn get_schemas(&mut self, records: &[&dyn Record], lookup: &Lookup) -> Option<MissingSchema> {
        let Self { source, schemas, .. } = self;
        if !source.needs_registry() {
            return None;
        }
        schemas.forget_failures();
        let mut missing = Vec::new();
        if !source.key.is_empty() && source.key_format.in_registry().is_some() {
            missing.extend(schemas.fetch_all(&source.topic, Part::Key, records, lookup));
        }
        if source.format.needs_registry() {
            missing.extend(schemas.fetch_all(&source.topic, Part::Value, records, lookup));
        }
        missing.into_iter().min_by_key(|missing| missing.offset)
    }

    pub fn read_key(&mut self, key: &[u8], record: &dyn Record) -> Result<&[u8], Malformed> {
        self.packed_key.clear();
        self.key.read(key, self.schemas.of(Part::Key, record), &mut self.packed_key)?;
        Ok(self.packed_key.as_slice())
    }

    #[inline]
    pub fn decode(
        &mut self,
        record: &dyn Record,
        partition: i32,
        log_time: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), Skipped> {
        let start = out.len();
        if !self.put_usual_row(record, out)? {
            out.truncate(start);
            return self.decode_any(record, partition, log_time, out);
        }
        if !self.wanted_slots.is_empty() {
            SlotWriter::new(record, partition, log_time, &self.wanted_slots, &self.source).put(false, &[], out);
        }
        Ok(())
    }

    /// Packs the declared columns of a plain JSON object or a flat record, and says whether it was one. This spares
    /// counting and summing 3% of its CPU time for JSON, and over a fifth for Avro and Protobuf.
    #[inline]
    fn put_usual_row(&mut self, record: &dyn Record, out: &mut Vec<u8>) -> Result<bool, Malformed> {
        let Self { source, columns, schemas, .. } = self;
        let value = record.value().filter(|value| source.debezium.is_none() && value.len() <= MAX_VALUE_BYTES);
        let Some(value) = value else { return Ok(false) };
        match source.format {
            Format::Json => {
                let Some(json) = self.opener.plain_object(value) else { return Ok(false) };
                let key = pack_key(&mut self.key, source, schemas, record, &mut self.packed_key)?;
                columns.put_row(key, &Datum::Json(json), false, out).map(|()| true)
            }
            Format::Avro | Format::Protobuf => {
                let mut fields = FlatFields::new();
                let names = schemas.of(Part::Value, record).read_flat(value, source.format, &mut fields);
                let Some(names) = names else { return Ok(false) };
                let key = pack_key(&mut self.key, source, schemas, record, &mut self.packed_key)?;
                Ok(columns.put_flat_row(key, names, &fields, out).is_some())
            }
            Format::Text => Ok(false),
        }
    }

    #[inline(never)]
    fn decode_any(
        &mut self,
        record: &dyn Record,
        partition: i32,
        log_time: i64,
        out: &mut Vec<u8>,
    ) -> Result<(), Skipped> {
        let Self { source, columns, .. } = self;
        let Change { before, after, connector, may_omit_arrays } =
            self.opener.open(record.value(), self.schemas.of(Part::Value, record))?;
        if let Some(connector) = connector {
            columns.set_connector(connector);
            self.key.set_connector(connector);
        }
        let is_deleted = matches!(after, Datum::Null);
        // Debezium's tombstone only repeats the delete before it, and in `replay` it has lost its key.
        let is_redundant_tombstone = || {
            source.debezium.is_some() && record.key().is_none() && record.value().is_none_or(|value| value == b"null")
        };
        if is_deleted && (source.kind != SourceKind::Table || is_redundant_tombstone()) {
            return Err(Skipped::NoRow);
        }
        let key = pack_key(&mut self.key, source, &self.schemas, record, &mut self.packed_key)?;
        if is_deleted {
            columns.put_tombstone(key, &before, out)?
        } else {
            columns.put_row(key, &after, may_omit_arrays, out)?
        }
        let slots = SlotWriter::new(record, partition, log_time, &self.wanted_slots, source);
        // Debezium splits a change of the primary key into two events, but the source's key may be another.
        if !is_deleted
            && source.kind == SourceKind::Table
            && !matches!(before, Datum::Null)
            && let Some(old) = columns.tombstone_if_moved(&before, &after)
        {
            self.displaced = old;
            slots.put(true, &[], &mut self.displaced);
        }
        slots.put(is_deleted, if is_deleted { &[] } else { &columns.unchanged }, out);
        Ok(())
    }
}

/// `None` if the record or its source has no key.
#[inline]
fn pack_key<'b>(
    reader: &mut KeyReader,
    source: &Source,
    schemas: &LocalSchemas,
    record: &dyn Record,
    buffer: &'b mut Vec<u8>,
) -> Result<Option<&'b [u8]>, Malformed> {
    let Some(key) = record.key().filter(|_| !source.key.is_empty()) else { return Ok(None) };
    buffer.clear();
    reader.read(key, schemas.of(Part::Key, record), buffer)?;
    Ok(Some(buffer))
}

/// Writes the columns in [`slot`] for one record.
struct SlotWriter<'a> {
    record: &'a dyn Record,
    partition: i32,
    log_time: i64,
    wanted: &'a [bool],
    is_journal: bool,
}

impl<'a> SlotWriter<'a> {
    fn new(record: &'a dyn Record, partition: i32, log_time: i64, wanted: &'a [bool], source: &Source) -> Self {
        Self { record, partition, log_time, wanted, is_journal: source.kind == SourceKind::Journal }
    }

    #[inline]
    fn put(&self, is_deleted: bool, unchanged: &[u8], out: &mut Vec<u8>) {
        let Self { record, partition, log_time, wanted, is_journal } = *self;
        for (slot, &is_wanted) in wanted.iter().enumerate() {
            match slot {
                // This writes the version too, which is a journal's last slot.
                slot::EVENT_ID if is_journal => return put_event_headers(record, out),
                _ if !is_wanted => packed::put_null(out),
                slot::TIMESTAMP if let Some(millis) = record.timestamp() => {
                    packed::put_integer(out, millis.saturating_mul(1000));
                }
                slot::PARTITION => packed::put_integer(out, partition),
                slot::OFFSET => packed::put_integer(out, record.offset()),
                slot::KEY if let Some(key) = record.key() => packed::put_bytes(out, key),
                slot::HEADERS => put_headers(record, out),
                slot::LOG_TIME => packed::put_integer(out, log_time),
                slot::DELETED => packed::put_integer(out, is_deleted),
                slot::UNCHANGED if !unchanged.is_empty() => packed::put_bytes(out, unchanged),
                _ => packed::put_null(out),
            }
        }
    }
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
