//! One partition. As in Kafka, markers take offsets, and an open transaction hides all that follows it.

use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use crate::broker::{Placed, ProducerRecord};

/// Empty while open; then whether it committed.
pub type Transaction = Arc<OnceLock<bool>>;

pub struct Stored {
    pub placed: Placed<ProducerRecord>,
    transaction: Option<Transaction>,
}

impl Stored {
    fn is_committed(&self) -> Option<bool> {
        self.transaction.as_ref().map_or(Some(true), |transaction| transaction.get().copied())
    }
}

impl Deref for Stored {
    type Target = Placed<ProducerRecord>;

    fn deref(&self) -> &Self::Target {
        &self.placed
    }
}

#[derive(Default)]
pub struct Log {
    start: i64,
    end: i64,
    records: VecDeque<Arc<Stored>>,
}

impl Log {
    pub fn bounds(&self) -> Range<i64> {
        self.start..self.end
    }

    pub fn stable_end(&self) -> i64 {
        self.records.iter().find(|stored| stored.is_committed().is_none()).map_or(self.end, |stored| stored.offset)
    }

    pub fn append(&mut self, record: ProducerRecord, transaction: Option<&Transaction>) -> i64 {
        self.records.push_back(Arc::new(Stored {
            placed: Placed { offset: self.end, record },
            transaction: transaction.cloned(),
        }));
        self.end += 1;
        self.end
    }

    pub fn offset_at(&self, millis: i64) -> Option<i64> {
        self.records.iter().find(|stored| stored.record.timestamp >= Some(millis)).map(|stored| stored.offset)
    }

    pub fn append_marker(&mut self) {
        self.end += 1;
    }

    /// Up to `limit` committed records from an offset, and where to go on.
    pub fn read(&self, from: i64, limit: usize) -> (Vec<Arc<Stored>>, i64) {
        let mut found = Vec::new();
        let first = self.records.partition_point(|stored| stored.offset < from);
        for stored in self.records.range(first..) {
            match stored.is_committed() {
                Some(true) if found.len() < limit => found.push(stored.clone()),
                Some(false) => {}
                _ => return (found, stored.offset),
            }
        }
        (found, self.end)
    }

    pub fn trim(&mut self, before: i64) {
        self.start = before.clamp(self.start, self.end);
        let count = self.records.partition_point(|stored| stored.offset < before);
        self.records.drain(..count);
    }
}

#[cfg(test)]
impl Log {
    pub fn ever_committed(&self) -> impl Iterator<Item = Arc<Stored>> {
        self.records.iter().filter(|stored| stored.is_committed() == Some(true)).cloned()
    }

    pub fn load(&mut self, offset: i64, record: ProducerRecord) {
        self.start = self.start.min(offset);
        self.end = offset;
        self.append(record, None);
        self.append_marker();
    }

    pub fn compact(&mut self, drop_tombstones: bool) {
        let (committed, stable) = self.read(self.start, usize::MAX);
        let last: std::collections::HashMap<_, _> =
            committed.iter().map(|stored| (stored.record.key.as_deref(), stored.offset)).collect();
        self.records.retain(|stored| {
            let is_last = last.get(&stored.record.key.as_deref()) == Some(&stored.offset);
            let is_dropped_tombstone = drop_tombstones && stored.record.value.is_none();
            stored.offset >= stable || (is_last && !is_dropped_tombstone)
        });
    }
}
