//! A task's progress. It is written in each of the task's transactions, and is the only authority
//! on where to go on: the group's offsets serve fencing and lag tools.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Failure;
use crate::exchange::Counts;
use crate::state::{Namespace, Overlay, Store};

/// The version of everything stored: keys, rows, changelogs, checkpoints and the control topic.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Counts the task's commits, across all its owners.
    pub sequence: u64,
    /// By source name, in lower case.
    pub sources: BTreeMap<String, SourceProgress>,
    /// Where to go on in the task's partition of the repartition topic.
    pub repartition: i64,
    pub sent: Counts,
    pub received: Counts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceProgress {
    pub topic_id: String,
    pub partitions: BTreeMap<i32, Position>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub next: i64,
    /// The greatest record timestamp so far, in milliseconds.
    pub log_time: i64,
}

fn key() -> Vec<u8> {
    Namespace::CHECKPOINT.store(0).key(&[])
}

impl Checkpoint {
    pub fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        serde_json::from_slice(bytes).map_err(|error| Failure::Corrupt(format!("a checkpoint is unreadable: {error}")))
    }

    pub fn position(&self, source: &str, partition: i32) -> Option<i64> {
        Some(self.sources.get(&source.to_lowercase())?.partitions.get(&partition)?.next)
    }

    pub(super) fn load(store: &Store) -> Result<Self, Failure> {
        store.get(&key())?.map_or_else(|| Ok(Self::default()), |bytes| Self::parse(&bytes))
    }

    pub(super) fn save(&self, state: &mut Overlay) {
        state.set(key(), Some(serde_json::to_vec(self).expect("a checkpoint is plain data")));
    }
}
