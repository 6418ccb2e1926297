//! A task's keyed state. Only committed data reaches RocksDB.
//!
//! Writes gather in an [`Overlay`]. After the Kafka transaction commits, they go to the [`Store`]
//! in one batch with the changelog offsets. So a store is always some prefix of its changelogs,
//! and a crash loses only a tail that they replay.
//!
//! A key is a [`Namespace`] (4 bytes), a store index (1 byte) and packed values. Without its
//! namespace, it is the changelog record's key; the value is the same in both.

mod cache;
mod column_cache;
mod directory;
mod expiry;
mod kept_cursor;
mod order;
mod overlay;
mod replay;
#[cfg(test)]
mod simulated;
mod store;
mod writes;

pub use cache::WARMED_KEYS;
pub use column_cache::{Cached, Projection, Segment, Version};
pub use directory::StateDirectory;
pub use expiry::{Expiry, TimeField};
pub use order::sort_by_key;
pub use overlay::Overlay;
pub use replay::Replay;
pub use store::{Cursor, OwnedSnapshot, Snapshot, Storage, Store};
pub use writes::{ChangelogPosition, Writes};

use crate::broker::murmur2;
use crate::row::Corrupt;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StateError {
    /// The store must be rebuilt from its changelogs.
    #[error("{0}")]
    Corrupt(String),
    /// The disk is full, or failing. Rebuilding would not help.
    #[error("{0}")]
    Disk(String),
    /// The work since the last commit has outgrown its memory, and must be done again in smaller pieces.
    #[error("the work of one commit has outgrown its memory")]
    Overfull,
}

impl From<Corrupt> for StateError {
    fn from(corrupt: Corrupt) -> Self {
        Self::Corrupt(corrupt.to_string())
    }
}

pub type Result<T> = std::result::Result<T, StateError>;

/// The part of a task's state that one changelog holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Namespace(pub [u8; 4]);

impl Namespace {
    /// Holds each changelog's [`ChangelogPosition`], and has no changelog itself.
    const POSITIONS: Self = Self([0; 4]);
    pub const CHECKPOINT: Self = Self([0, 0, 0, 1]);

    /// By a relation's id. The hash is kept clear of the two above, and of the last, which would have no [`Self::end`].
    pub fn of(id: &str) -> Self {
        Self(murmur2(id.as_bytes()).clamp(2, u32::MAX - 1).to_be_bytes())
    }

    /// Where a relation keeps the stores that expire. No name has a dot, so it is no other's.
    pub fn expiring(id: &str) -> Self {
        Self::of(&format!("{id}.expiring"))
    }

    /// What sorts after all its keys.
    pub fn end(self) -> [u8; 4] {
        (u32::from_be_bytes(self.0) + 1).to_be_bytes()
    }

    pub fn store(self, index: u8) -> StoreId {
        let [a, b, c, d] = self.0;
        StoreId([a, b, c, d, index])
    }
}

/// The prefix of one operator's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StoreId(pub [u8; 5]);

impl StoreId {
    /// The store that a whole key is in.
    #[inline]
    fn of(key: &[u8]) -> Self {
        match key.first_chunk() {
            Some(id) => Self(*id),
            None => Self(std::array::from_fn(|at| key.get(at).copied().unwrap_or(0))),
        }
    }

    pub fn namespace(self) -> Namespace {
        let [a, b, c, d, _] = self.0;
        Namespace([a, b, c, d])
    }

    /// What sorts after all its keys.
    fn end(self) -> Vec<u8> {
        match self.index().checked_add(1) {
            Some(next) => self.namespace().store(next).0.to_vec(),
            None => self.namespace().end().to_vec(),
        }
    }

    pub fn index(self) -> u8 {
        self.0[4]
    }

    /// A key of several packed parts.
    pub fn key_of(self, parts: &[&[u8]]) -> Vec<u8> {
        let mut key = Vec::with_capacity(self.0.len() + parts.iter().map(|part| part.len()).sum::<usize>());
        key.extend_from_slice(&self.0);
        for part in parts {
            key.extend_from_slice(part);
        }
        key
    }

    pub fn key(self, packed: &[u8]) -> Vec<u8> {
        [&self.0, packed].concat()
    }

    /// As [`Self::key`], into `buffer`, in place of what it held.
    #[inline]
    pub fn write_key<'b>(self, packed: &[u8], buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.clear();
        buffer.extend_from_slice(&self.0);
        buffer.extend_from_slice(packed);
        buffer
    }
}

/// Returns whether the scan should go on.
pub type Visit<'a> = dyn FnMut(&[u8], &[u8]) -> Result<bool> + 'a;

/// An ordered read, of committed state or of state with a task's own writes over it.
pub trait Scan {
    /// Visits the keys in `from..to`, which lie in one store.
    fn scan(&self, from: &[u8], to: &[u8], visit: &mut Visit) -> Result<()>;
}
