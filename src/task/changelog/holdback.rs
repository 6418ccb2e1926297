//! Lets a standby pass through its task's consistent states, though it reads each changelog on its own.
//!
//! A checkpoint says where the last such state lies in each changelog. So a standby that has caught up holds records
//! back until it knows on which side of that they are.

use std::collections::VecDeque;

use crate::broker::{Placed, ProducerRecord, Record};
use crate::task::output::RECORD_OVERHEAD;
use crate::task::{Checkpoint, Stage};

/// Compaction may remove a record once a later one of its key is older than `min.compaction.lag.ms`. A state that was
/// replaced less than this long ago is taken to be whole.
const LONGEST_DELAY_MS: i64 = 10_000;

/// A consistent state.
pub struct Cut {
    /// For each changelog.
    pub ends: Vec<i64>,
    /// When it was replaced. `None` if it is the state of the last checkpoint that has been read.
    replaced_at_ms: Option<i64>,
}

impl Cut {
    /// The one that a checkpoint tells of. `end` is the offset after its record.
    pub fn of(checkpoint: Checkpoint, end: i64) -> Option<Self> {
        let shown = checkpoint.shown?;
        let mut ends = shown.ends;
        if shown.is_current && checkpoint.stage == Stage::Ended {
            *ends.first_mut()? = end;
            return Some(Self { ends, replaced_at_ms: None });
        }
        Some(Self { ends, replaced_at_ms: Some(shown.at_ms) })
    }

    pub fn is_latest(&self) -> bool {
        self.replaced_at_ms.is_none()
    }

    /// Whether compaction cannot have removed any of it. The standby had read everything at `complete_as_of_ms`.
    pub fn is_intact(&self, complete_as_of_ms: Option<i64>, now_ms: i64) -> bool {
        self.replaced_at_ms.or(complete_as_of_ms).is_some_and(|at| now_ms - at < LONGEST_DELAY_MS)
    }
}

/// One changelog's records that have been read, and not yet replayed.
#[derive(Default)]
pub struct HeldRecords {
    records: VecDeque<Placed<ProducerRecord>>,
    pub bytes: usize,
}

impl HeldRecords {
    pub fn push(&mut self, record: &dyn Record) {
        let copy = ProducerRecord::new(record.key().map(<[u8]>::to_vec), record.value().map(<[u8]>::to_vec));
        self.bytes += copy.size() + RECORD_OVERHEAD;
        self.records.push_back(Placed { offset: record.offset(), record: copy });
    }

    pub fn first_offset(&self) -> Option<i64> {
        self.records.front().map(|placed| placed.offset)
    }

    /// The offset before which the older half lies.
    pub fn middle_offset(&self) -> i64 {
        self.records.get(self.records.len().div_ceil(2)).map_or(i64::MAX, |placed| placed.offset)
    }

    pub fn pop_before(&mut self, end: i64) -> Option<Placed<ProducerRecord>> {
        let placed = self.records.pop_front_if(|placed| placed.offset < end)?;
        self.bytes -= placed.record.size() + RECORD_OVERHEAD;
        Some(placed)
    }
}
