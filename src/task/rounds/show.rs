//! A task's consistent states, on their way to its readers and its standbys.

use std::sync::Arc;

use super::pin::Unshown;
use crate::operator::CommitState;
use crate::task::checkpoint::Shown;
use crate::task::{Pin, Stage, Task};

/// Standbys and backups learn of a consistent state from the commit after it. If none has come by then, one is made for that.
const ANNOUNCEMENT_DELAY_MS: i64 = 500;

impl Task {
    /// Its store as it is now.
    pub fn pin(&self) -> Arc<Pin> {
        Arc::new(Pin::new(self.output.task, self.state.store(), self.committed.clone()))
    }

    /// Whether any relation is local, or there are no rounds to wait for.
    pub fn is_read_at_every_commit(&self) -> bool {
        self.plan.takes_appends() || !self.round.has_rounds
    }

    /// Notes that its committed state is consistent.
    pub fn note_consistent(&mut self, is_proven: bool) {
        self.round.is_consistent = true;
        self.round.is_isolated = !self.committed.is_partial;
        self.round.unshown = Some(Unshown { pin: self.pin(), is_proven });
        if self.round.has_rounds {
            let changelogs = self.plan.topics.changelogs.iter();
            self.round.announcement.ends =
                Some(changelogs.map(|changelog| self.changelog_ends[&changelog.namespace]).collect());
        }
    }

    /// The consistent state that readers may now be given. `has_committed` says that the commit under way has succeeded.
    pub fn take_unshown(&mut self, has_committed: bool) -> Option<Arc<Pin>> {
        self.round.unshown.take_if(|unshown| unshown.is_proven || has_committed).map(|unshown| unshown.pin)
    }

    /// Whether rows that the last round has made wait for a commit, to be read or published.
    pub fn has_work_to_show(&self) -> bool {
        self.round.unshown.as_ref().is_some_and(|unshown| !unshown.is_proven)
            || self.dataflow.can_publish(self.commit_state())
    }

    /// That of its next commit, as it begins.
    pub fn commit_state(&self) -> CommitState {
        CommitState {
            sequence: self.checkpoint.sequence + 1,
            now_ms: self.watermarks.moment.now_ms,
            clock_ms: self.committed.clock_ms,
            backfilled_epoch: self.checkpoint.backfilled_epoch,
            is_consistent: self.round.is_consistent,
            is_partial: self.committed.is_partial,
            ..CommitState::default()
        }
    }

    /// Whether standbys and backups lack its last consistent state, and no commit is coming to tell them.
    pub fn is_unannounced(&self, now_ms: i64) -> bool {
        let is_announced =
            self.committed.stage == Stage::Ended && self.committed.shown.as_ref().is_some_and(|it| it.is_current);
        self.round.has_rounds
            && !is_announced
            && now_ms >= self.round.announcement.committed_at_ms + ANNOUNCEMENT_DELAY_MS
    }

    /// Call once the commit's writes are all made.
    pub fn announce(&mut self, now_ms: i64) {
        self.round.announcement.committed_at_ms = now_ms;
        if let Some(ends) = self.round.announcement.ends.take() {
            self.checkpoint.shown = Some(Shown { ends, at_ms: now_ms, is_current: true });
        }
        if let Some(shown) = &mut self.checkpoint.shown {
            // The first changelog has the checkpoints.
            let mut others = self.plan.topics.changelogs.iter().skip(1);
            shown.is_current &= others.all(|changelog| self.state.changes(changelog.namespace).next().is_none());
        }
    }
}
