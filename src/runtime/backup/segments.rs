//! The files that hold a backup's records. Each is a zstd frame of batches.
//!
//! ```text
//! batch:   topic, as a blob | partition | count | record, record, ...
//! record:  offset | timestamp, or -1 | key | value | number of headers | each one's name as a blob, and its value
//! ```
//!
//! A key or a value is 0 if it is absent, or else 1 and a blob.

use super::index::{checksum, damaged};
use super::services::{Archive, Result};
use crate::broker::{Partition, Placed, ProducerRecord, Record};
use crate::row::{Corrupt, packed};
use crate::task::Failure;

/// Before compression. One is in memory at a time.
const SEGMENT_BYTES: usize = 8 << 20;
const COMPRESSION_LEVEL: i32 = 1;
const NO_TIMESTAMP: i64 = -1;

pub type Batch = (Partition, Vec<Placed<ProducerRecord>>);

fn name_of(number: usize) -> String {
    format!("{number:06}.zst")
}

pub struct SegmentWriter<'a> {
    archive: &'a dyn Archive,
    unwritten: Vec<u8>,
    checksums: Vec<String>,
}

impl<'a> SegmentWriter<'a> {
    pub fn new(archive: &'a dyn Archive) -> Self {
        Self { archive, unwritten: Vec::new(), checksums: Vec::new() }
    }

    pub fn add(&mut self, partition: &Partition, records: &[&dyn Record]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let out = &mut self.unwritten;
        packed::put_blob(out, partition.topic.as_bytes());
        packed::put_integer(out, partition.index);
        packed::put_integer(out, records.len() as u64);
        records.iter().for_each(|&record| put_record(out, record));
        if out.len() >= SEGMENT_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<()> {
        let segment = zstd::bulk::compress(&self.unwritten, COMPRESSION_LEVEL);
        let segment = segment.map_err(|error| Failure::Fatal(format!("cannot compress: {error}")))?;
        let name = name_of(self.checksums.len());
        self.checksums.push(checksum(&segment));
        self.unwritten.clear();
        self.archive.put(&name, segment)
    }

    /// Gives their checksums.
    pub fn finish(mut self) -> Result<Vec<String>> {
        self.write()?;
        Ok(self.checksums)
    }
}

fn put_optional(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    packed::put_integer(out, bytes.is_some());
    if let Some(bytes) = bytes {
        packed::put_blob(out, bytes);
    }
}

fn put_record(out: &mut Vec<u8>, record: &dyn Record) {
    packed::put_integer(out, record.offset());
    packed::put_integer(out, record.timestamp().unwrap_or(NO_TIMESTAMP));
    put_optional(out, record.key());
    put_optional(out, record.value());
    let headers = record.headers();
    packed::put_integer(out, headers.len() as u64);
    for (name, value) in &headers {
        packed::put_blob(out, name.as_bytes());
        put_optional(out, value.as_deref());
    }
}

/// A segment's bytes, if they are those that were written.
pub fn verified(archive: &dyn Archive, number: usize, expected: &str) -> Result<Vec<u8>> {
    let name = name_of(number);
    let bytes = archive.get(&name)?.ok_or_else(|| damaged(format!("{name} is missing")))?;
    if checksum(&bytes) == expected { Ok(bytes) } else { Err(damaged(format!("{name} does not match its checksum"))) }
}

pub fn for_each_batch(
    archive: &dyn Archive,
    checksums: &[String],
    mut each: impl FnMut(Batch) -> Result<()>,
) -> Result<()> {
    for (number, expected) in checksums.iter().enumerate() {
        let bytes = zstd::decode_all(verified(archive, number, expected)?.as_slice()).map_err(damaged)?;
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            each(take_batch(&mut rest).map_err(damaged)?)?;
        }
    }
    Ok(())
}

fn take_optional(input: &mut &[u8]) -> std::result::Result<Option<Vec<u8>>, Corrupt> {
    let is_present = packed::take_integer::<u8>(input)? > 0;
    is_present.then(|| Ok(packed::take_blob(input)?.to_vec())).transpose()
}

fn take_batch(input: &mut &[u8]) -> std::result::Result<Batch, Corrupt> {
    let topic = String::from_utf8_lossy(packed::take_blob(input)?).into();
    let partition = Partition { topic, index: packed::take_integer(input)? };
    let mut records = Vec::new();
    for _ in 0..packed::take_integer::<u64>(input)? {
        let offset = packed::take_integer(input)?;
        let timestamp = Some(packed::take_integer(input)?).filter(|timestamp| *timestamp != NO_TIMESTAMP);
        let mut record =
            ProducerRecord { timestamp, ..ProducerRecord::new(take_optional(input)?, take_optional(input)?) };
        for _ in 0..packed::take_integer::<u64>(input)? {
            record.headers.push((String::from_utf8_lossy(packed::take_blob(input)?).into(), take_optional(input)?));
        }
        records.push(Placed { offset, record });
    }
    Ok((partition, records))
}
