//! A batch of writes to a task's store, and the changelog positions that go with them.

use rocksdb::WriteBatch;

use super::{Namespace, StoreId};
use crate::row::packed;

/// How much of a changelog a store holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangelogPosition {
    pub next_offset: i64,
    /// No delete that the store has missed is older than this. Kafka drops old ones.
    pub synced_at_ms: i64,
}

/// Applied all at once, or not at all.
#[derive(Default)]
pub struct Writes {
    pub(super) batch: WriteBatch,
    /// Those whose keys it sets.
    pub(super) stores: Vec<StoreId>,
    /// Whether it also deletes a range of keys.
    pub(super) has_range: bool,
}

impl Writes {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { batch: WriteBatch::with_capacity_bytes(bytes), stores: Vec::new(), has_range: false }
    }

    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        // Keys mostly come one store after another.
        let store = StoreId::of(key);
        if !self.stores.iter().rev().any(|known| *known == store) {
            self.stores.push(store);
        }
        match value {
            Some(value) => self.batch.put(key, value),
            None => self.batch.delete(key),
        }
    }

    pub fn mark(&mut self, namespace: Namespace, position: ChangelogPosition) {
        self.batch.put(position_key(namespace), position_value(position));
    }

    /// Forgets all that came from one changelog.
    pub fn clear(&mut self, namespace: Namespace) {
        self.has_range = true;
        self.batch.delete_range(namespace.0, namespace.end());
        self.batch.delete(position_key(namespace));
    }
}

pub(super) fn position_value(position: ChangelogPosition) -> Vec<u8> {
    [position.next_offset, position.synced_at_ms].map(packed::integer).concat()
}

pub(super) fn position_key(namespace: Namespace) -> Vec<u8> {
    [Namespace::POSITIONS.0, namespace.0].concat()
}
