//! Stops a task's input, so that its epoch can end with nothing under way.
//!
//! Each task decides for itself, once the backfills have ended and its sources of one topic have read equally far. An
//! outgoing view and its successor have then had the same input, and so have a stream and its copy. Once all have
//! halted, those come to the same event time too.

use std::sync::Arc;

use super::rounds::ending::{ended_round, latest_round};
use super::watermarks::is_unaligned;
use super::{Checkpoint, ClusterView, Failure, Halt, Moment, Position, RoundInput, Stage, Task};
use crate::broker::ProduceBatch;
use crate::plan::{Plan, Settlement};

/// Whether every task has halted, and all that follows from their input has happened.
fn is_drained(plan: &Plan, checkpoints: &[Option<Arc<Checkpoint>>], moment: Moment) -> bool {
    let has_work = |it: &Checkpoint| !it.scans.is_empty() || it.has_deferred || it.is_behind || it.is_partial;
    let is_still = |it: &Checkpoint| it.halt > Halt::None && !has_work(it);
    let still = checkpoints.iter().map(|known| known.as_deref().filter(|known| is_still(known)));
    let Some(all) = still.collect::<Option<Vec<_>>>() else { return false };
    let has_all_messages = |(task, own): (u32, &&Checkpoint)| {
        (0u32..).zip(&all).all(|(sender, theirs)| theirs.sent.get(&task) == own.received.get(&sender))
    };
    (0u32..).zip(&all).all(has_all_messages)
        && !plan.timings().any(|(node, _)| is_unaligned(plan, node, &all))
        && ended_round(plan, checkpoints, moment) == latest_round(all.iter().copied()).0
}

/// Whether the next epoch can begin.
pub fn is_settled(plan: &Plan, checkpoints: &[Option<Arc<Checkpoint>>], moment: Moment) -> bool {
    let has_moved = |known: &Option<Arc<Checkpoint>>| known.as_ref().is_some_and(|known| known.halt == Halt::Moved);
    is_drained(plan, checkpoints, moment)
        && (checkpoints.iter().all(has_moved) || !matches!(plan.settlement(), Some(Settlement::Move(_))))
}

/// A task that is still loading can need more of the others' input, for a lookup.
fn has_loaded(plan: &Plan, checkpoint: &Checkpoint) -> bool {
    checkpoint.backfilled_epoch == plan.epoch && !checkpoint.positions().any(Position::is_before_initial_end)
}

impl Task {
    /// Whether a settlement is due, and this task keeps no other from halting for it.
    pub fn lets_others_halt(&self) -> bool {
        self.has_settlement && has_loaded(&self.plan, &self.committed)
    }

    pub fn is_halted(&self) -> bool {
        self.checkpoint.halt > Halt::None
    }

    pub fn is_moving(&self) -> bool {
        self.checkpoint.halt == Halt::Moving
    }

    /// Gives this commit's share of the move.
    pub(super) fn move_state(&mut self, step_bytes: usize) -> Result<Vec<ProduceBatch>, Failure> {
        let Some(mover) = self.mover.as_mut().filter(|_| self.checkpoint.halt == Halt::Moving) else {
            return Ok(Vec::new());
        };
        // Only state that expires needs them, and only a plan that keeps time adopts them.
        let others = (0..self.output.partitioner.tasks)
            .filter(|&task| task != self.output.task && !self.checkpoint.trims.is_empty());
        let others = others.map(|task| self.watermarks.adopted(task).filter(|theirs| theirs.halt > Halt::None));
        let Some(others) = others.collect::<Option<Vec<_>>>() else { return Ok(Vec::new()) };
        Ok(mover.step(&self.plan, step_bytes, &others, &mut self.checkpoint, &mut self.state)?)
    }

    /// Halts, or begins to move, if the time has come. Says whether there is work to commit.
    pub(super) fn advance_halt(&mut self, cluster: &ClusterView, round_input: RoundInput) -> bool {
        let must_await_whole_round = self.table_read_times.has_sources() && round_input != RoundInput::Close;
        match self.checkpoint.halt {
            Halt::None if !self.lets_others_halt() => return false,
            // Waiting events would miss the rows that it has not read. So it begins a round, and halts as one closes whole.
            Halt::None if must_await_whole_round => self.round.is_isolated = false,
            Halt::None if self.can_halt(cluster) => self.checkpoint.halt = Halt::Halted,
            Halt::Halted if self.mover.is_some() && self.can_move(cluster) => self.checkpoint.halt = Halt::Moving,
            Halt::None | Halt::Halted | Halt::Moving | Halt::Moved => return false,
        }
        true
    }

    fn can_halt(&self, cluster: &ClusterView) -> bool {
        let is_appended_to =
            |topic: &str| self.plan.sources.iter().any(|source| source.append && source.topic == topic);
        // Appends reach a journal and its copy in one commit, and are read back later.
        let mut spans = self.spans(|_| true).into_iter().filter(|(partition, _)| !is_appended_to(&partition.topic));
        self.committed.epoch == self.plan.epoch
            && self.committed.scans.is_empty()
            && has_loaded(&self.plan, &self.checkpoint)
            && cluster.checkpoints.iter().all(|known| known.as_deref().is_some_and(|it| has_loaded(&self.plan, it)))
            && spans.all(|(_, [least, greatest])| least == greatest)
    }

    /// The next tasks publish the keys that they get, so all that can be published here must come before.
    fn can_move(&self, cluster: &ClusterView) -> bool {
        !self.needs_commit
            && self.checkpoint.stage == Stage::Ended
            && cluster.checkpoints[self.output.task as usize]
                .as_ref()
                .is_some_and(|own| own.sequence == self.checkpoint.sequence)
            && self.dataflow.unpublished().all(|(table, _)| self.plan.follows_clock(table))
            && is_drained(&self.plan, cluster.checkpoints, cluster.moment)
    }
}
