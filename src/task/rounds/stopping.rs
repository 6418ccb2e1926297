//! The offsets at which a task's input stops until a whole round has ended, once all tasks have agreed to have some.

use super::state::StoppingOffsets;
use crate::broker::Partition;
use crate::task::Task;

impl Task {
    /// The other tasks learn of it from the next commit.
    pub fn propose(&mut self, proposal: u64) {
        self.lift_stopping_offsets();
        self.checkpoint.proposal = proposal;
    }

    pub fn stop_at(&mut self, offsets: StoppingOffsets) {
        self.round.stopping_offsets = Some(offsets);
    }

    /// In each partition, the next offset of the source that has read the most.
    pub fn furthest_offsets(&self) -> impl Iterator<Item = (Partition, i64)> + use<> {
        self.spans(|_| true).into_iter().map(|(partition, [_, greatest])| (partition, greatest))
    }

    pub fn lift_stopping_offsets(&mut self) {
        self.round.stopping_offsets = None;
        self.checkpoint.has_stopped = false;
    }

    pub fn has_stopping_offsets(&self) -> bool {
        self.round.stopping_offsets.is_some()
    }

    pub fn stopping_offsets(&self) -> Option<&StoppingOffsets> {
        self.round.stopping_offsets.as_ref()
    }

    /// `i64::MAX` for a partition that has none.
    pub(in crate::task) fn stopping_offset(&self, partition: &Partition) -> i64 {
        self.stopping_offsets().and_then(|offsets| offsets.get(partition)).copied().unwrap_or(i64::MAX)
    }

    /// A backfill's copies are not waited for.
    pub(super) fn has_reached_stopping_offsets(&self) -> bool {
        let Some(offsets) = self.stopping_offsets() else { return false };
        let spans = self.spans(|input| input.is_declared() && !input.is_held);
        spans.iter().all(|(partition, [least, _])| offsets.get(partition).is_none_or(|offset| least >= offset))
    }
}
