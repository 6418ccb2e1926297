//! A task's steps on either side of Kafka's commit: making the transaction's records, and then applying its writes.
//!
//! The local store gets nothing until the transaction has committed, so it is never ahead of its changelogs. In between,
//! the task may be given input for its next commit, so all that this one needs is set aside when it is sealed.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Checkpoint, CommitStats, Failure, Stage, Task};
use crate::broker::{Partition, ProduceBatch};
use crate::operator::{CommitState, Flushed};
use crate::plan::RelationId;
use crate::row::ChangeList;
use crate::state::{ChangelogPosition, Namespace};

/// A task's part in a transaction, besides its records and the writes in its overlay.
pub struct Sealed {
    checkpoint: Arc<Checkpoint>,
    /// The changelog of each of its batches, for those that have one.
    changelogs: Vec<Option<Namespace>>,
    written_bytes: usize,
    /// For the group.
    pub offsets: Vec<(Partition, i64)>,
    pub stats: CommitStats,
    /// The new rows of the streams that are followed.
    pub rows: BTreeMap<RelationId, ChangeList>,
}

impl Task {
    /// Once every node is flushed, gives the records of its transaction.
    pub(super) fn seal(&mut self, now_ms: i64, step_bytes: usize) -> Result<(Vec<ProduceBatch>, Sealed), Failure> {
        let is_consistent = self.checkpoint.stage == Stage::Ended;
        self.output.commit = CommitState {
            is_consistent,
            is_isolated: self.round.is_isolated,
            clock_ms: self.checkpoint.clock_ms,
            ..self.output.commit
        };
        self.dataflow.finish(&mut self.state, &mut self.output)?;
        let is_backfilled = |table: RelationId| self.plan.relations[table].epoch <= self.checkpoint.backfilled_epoch;
        let awaited = self.dataflow.unpublished().filter(|&(table, _)| is_backfilled(table));
        self.checkpoint.unpublished_since = awaited.map(|(_, since)| since).min();
        self.update_trims()?;
        self.announce(now_ms);
        self.output.settle_rejections(None)?;
        let mut batches = self.output.take_batches(&mut self.checkpoint.sent, now_ms);
        batches.extend(self.move_state(step_bytes)?);
        self.state.sort();
        batches.extend(self.history.record(&self.state, &mut self.output.followed, &mut self.checkpoint, now_ms)?);
        self.save_checkpoint();
        self.state.sort();
        let changelogs = self.add_changelog_batches(&mut batches);
        self.needs_commit = false;
        self.round.has_input = false;
        let mut stats = self.output.take_stats();
        (stats.cache_hits, stats.cache_misses) = self.state.take_cache_counts();
        let sealed = Sealed {
            checkpoint: Arc::new(self.checkpoint.clone()),
            changelogs,
            written_bytes: self.state.written_bytes(),
            offsets: self.positions(),
            stats,
            rows: self.take_rows(),
        };
        Ok((batches, sealed))
    }

    fn update_trims(&mut self) -> Result<(), Failure> {
        let horizons = self.checkpoint.horizons(&self.plan);
        let event_limit = self.watermarks.moment.event_limit;
        for changelog in self.plan.topics.changelogs.iter().filter(|changelog| changelog.is_expiring) {
            let trim = self.checkpoint.trims.entry(changelog.topic.to_string()).or_default();
            // Unpublished changes are stored beside their table, and must not be trimmed away.
            let has_unpublished = self.dataflow.unpublished().any(|(table, _)| changelog.relation == Some(table));
            let end = (!has_unpublished).then(|| self.changelog_ends[&changelog.namespace]);
            trim.update(changelog.namespace, end, &horizons, event_limit, &mut self.state)?;
        }
        Ok(())
    }

    fn save_checkpoint(&mut self) {
        self.checkpoint.repartition = self.inbox.resume_offset(self.repartition_next);
        self.checkpoint.sequence += 1;
        let drained = self.deferred.since().map_or(self.checkpoint.sequence, |since| since - 1);
        match self.flushed {
            Flushed::Done | Flushed::Ongoing => {
                self.checkpoint.drained = drained;
                self.checkpoint.partly_drained = None;
            }
            Flushed::Lagging => self.checkpoint.partly_drained = Some(drained),
            Flushed::Waiting | Flushed::More => {}
        }
        self.checkpoint.is_behind = self.is_behind();
        self.checkpoint.has_deferred = self.has_deferred();
        self.checkpoint.save(&mut self.state);
    }

    /// Gives the changelog of each of the batches.
    fn add_changelog_batches(&mut self, batches: &mut Vec<ProduceBatch>) -> Vec<Option<Namespace>> {
        let mut changelogs = vec![None; batches.len()];
        for (changelog, splitter) in self.plan.topics.changelogs.iter().zip(&mut self.splitters) {
            let records = splitter.records(&mut self.state);
            if records.is_empty() {
                continue;
            }
            if let Some(relation) = changelog.relation {
                self.output.stats.relations[relation].changelog += records.len() as u64;
            }
            batches.push(ProduceBatch::to(Partition::new(&changelog.topic, self.output.task), records));
            changelogs.push(Some(changelog.namespace));
        }
        changelogs
    }

    /// The transaction has committed, and each of its batches ends at `ends`.
    pub fn committed(
        &mut self,
        sealed: &Sealed,
        ends: &[i64],
        now_ms: i64,
        cache_budget: usize,
    ) -> Result<(), Failure> {
        assert_eq!(self.state.written_bytes(), sealed.written_bytes, "the store would get what its changelog lacks");
        for (&namespace, &end) in sealed.changelogs.iter().zip(ends) {
            let Some(namespace) = namespace else { continue };
            let previous_end = self.changelog_ends.insert(namespace, end);
            if previous_end.is_some_and(|previous_end| end <= previous_end) {
                return Err(Failure::Retry("a changelog is shorter than it was".to_owned()));
            }
        }
        let is_refresh = self.needs_refresh(now_ms);
        let positions = self
            .changelog_ends
            .iter()
            .filter(|(namespace, _)| is_refresh || sealed.changelogs.contains(&Some(**namespace)))
            .map(|(&namespace, &next_offset)| (namespace, ChangelogPosition { next_offset, synced_at_ms: now_ms }));
        self.state.apply(positions, cache_budget)?;
        if is_refresh {
            self.refreshed_at_ms = Some(now_ms);
        }
        self.committed = sealed.checkpoint.clone();
        self.round.is_consistent = false;
        if self.checkpoint.stage == Stage::Ended {
            self.note_consistent(true);
        }
        if self.inputs.iter().any(|input| input.is_held) {
            self.hold_streams();
        }
        Ok(())
    }
}
