//! Changelog records on their way into a store. Many at once go in as a sorted file, which costs a
//! fraction of what a write buffer and its flush do.

use std::num::NonZeroU32;

use super::writes::{position_key, position_value};
use super::{ChangelogPosition, Namespace, Result, Store, Writes};

/// Files smaller than this would only give compaction more to do.
const LEAST_FILE_BYTES: usize = 256 << 10;
/// RocksDB slows writes down at 20.
const MAX_UNSORTED_FILES: u64 = 16;

#[derive(Default)]
pub struct Replay {
    bytes: Vec<u8>,
    records: Vec<Record>,
}

#[derive(Clone, Copy)]
struct Record {
    start: u32,
    key_end: u32,
    /// `None` deletes.
    value_end: Option<NonZeroU32>,
}

impl Replay {
    /// Offsets into the records must fit 32 bits.
    pub const MAX_BYTES: usize = 64 << 20;

    pub fn push(&mut self, namespace: Namespace, key: &[u8], value: Option<&[u8]>) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(&namespace.0);
        self.bytes.extend_from_slice(key);
        let key_end = self.bytes.len() as u32;
        self.bytes.extend_from_slice(value.unwrap_or_default());
        // The namespace comes first, so no end is zero.
        let value_end = value.and(NonZeroU32::new(self.bytes.len() as u32));
        self.records.push(Record { start, key_end, value_end });
    }

    /// With what sorting takes.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.records.len() * 4 * size_of::<Record>()
    }

    /// Moves the records to the store, all at once with the positions that they reach.
    pub fn write_to(
        &mut self,
        store: &Store,
        positions: impl Iterator<Item = (Namespace, ChangelogPosition)>,
    ) -> Result<()> {
        let Self { bytes, mut records } = std::mem::take(self);
        let key = |record: &Record| &bytes[record.start as usize..record.key_end as usize];
        let value = |record: &Record| Some(&bytes[record.key_end as usize..record.value_end?.get() as usize]);
        // Only a plain write waits for compaction to catch up.
        if bytes.len() < LEAST_FILE_BYTES || store.unsorted_files() > MAX_UNSORTED_FILES {
            let mut writes = Writes::default();
            for record in &records {
                writes.set(key(record), value(record));
            }
            for (namespace, position) in positions {
                writes.mark(namespace, position);
            }
            return store.write(writes);
        }
        // Each store's keys are sorted apart, as they have more in common.
        let store_of = |record: &Record| super::StoreId::of(key(record));
        records.sort_by_key(store_of);
        for of_store in records.chunk_by_mut(|a, b| store_of(a) == store_of(b)) {
            super::sort_by_key(of_store, key);
        }
        // The sorts are stable, so the last of a key's records is the latest.
        let latest = records.chunk_by(|a, b| key(a) == key(b)).filter_map(<[_]>::last);
        let mut positions =
            Vec::from_iter(positions.map(|(namespace, position)| (position_key(namespace), position_value(position))));
        positions.sort();
        let positions = positions.iter().map(|(key, value)| (key.as_slice(), Some(value.as_slice())));
        store.ingest(positions.chain(latest.map(|record| (key(record), value(record)))))
    }
}
