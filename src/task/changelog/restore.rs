//! Brings a store up to the end of its changelogs. A standby is a restore that never stops.
//!
//! The end is a position, not a last record: a changelog can end in a marker, an aborted batch or a
//! compacted gap. And it is the high watermark, since committed records can lie behind a dead
//! owner's open transaction.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::holdback::{Cut, HeldRecords};
use super::parts::Joiner;
use crate::broker::{FetchedBatch, Partition, Record};
use crate::plan::Plan;
use crate::state::{ChangelogPosition, Namespace, Replay, Store, Writes};
use crate::task::{Checkpoint, Failure, Pin};

/// A standby may hold this much back, however small its steps are.
const LEAST_HELD_BYTES: usize = 1 << 20;
/// A standby that is catching up has no use for older states.
const MAX_CUTS: usize = 64;

pub struct Restore {
    pub store: Arc<Store>,
    changelogs: Vec<Progress>,
    /// What has been read, and is not yet in the store.
    replay: Replay,
    targets_read_at_ms: i64,
    /// For a standby.
    following: Option<Following>,
}

/// Which states a standby lets reads see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pinning {
    /// Those at the ends of rounds.
    Consistent,
    /// Format 1 has no rounds, so any state will do once it has caught up.
    Latest,
    /// Compaction may have removed a part of any state.
    Never,
}

struct Following {
    task: u32,
    epoch: u32,
    /// Where the checkpoints ended when it began. What the store had then may be ahead of a state before that.
    first_end: i64,
    has_caught_up: bool,
    /// The consistent states that it has been told of, and has not passed.
    cuts: VecDeque<Cut>,
    pinning: Pinning,
    /// Whether it has read no record since its last pin.
    is_pinned: bool,
}

struct Progress {
    partition: Partition,
    namespace: Namespace,
    position: ChangelogPosition,
    target: i64,
    /// Whether the store's position is behind this one.
    has_moved: bool,
    joiner: Joiner,
    held: HeldRecords,
    /// The offsets after what has been read, and after the last record that has been replayed.
    read_to: i64,
    replayed_to: i64,
}

impl Progress {
    fn replay(&mut self, record: &dyn Record, replay: &mut Replay, store: &Store) -> Result<(), Failure> {
        self.replayed_to = record.offset() + 1;
        Ok(self.joiner.read(self.namespace, record, replay, store)?)
    }

    /// Replays the held records before `end`, and moves the position up to the rest.
    fn release(
        &mut self,
        end: i64,
        replay: &mut Replay,
        store: &Store,
        targets_read_at_ms: i64,
    ) -> Result<(), Failure> {
        while let Some(record) = self.held.pop_before(end) {
            self.replay(&record, replay, store)?;
        }
        let next_offset = self.joiner.resume_offset(self.held.first_offset().unwrap_or(self.read_to));
        self.has_moved |= next_offset != self.position.next_offset;
        self.position.next_offset = next_offset;
        if next_offset >= self.target {
            self.position.synced_at_ms = targets_read_at_ms;
        }
        Ok(())
    }
}

impl Following {
    fn note_checkpoints(&mut self, batch: &FetchedBatch) {
        let records = batch.records.iter().filter(|record| record.key() == Some(Checkpoint::RECORD_KEY));
        for record in Vec::from_iter(records.rev().take(MAX_CUTS)).into_iter().rev() {
            self.cuts.retain(|cut| !cut.is_latest());
            let checkpoint = record.value().and_then(|value| Checkpoint::parse(value).ok());
            let cut = checkpoint.filter(|it| it.epoch == self.epoch).and_then(|it| Cut::of(it, record.offset() + 1));
            self.cuts.extend(cut.filter(|cut| self.cuts.back().is_none_or(|last| last.ends != cut.ends)));
        }
        self.cuts.drain(..self.cuts.len().saturating_sub(MAX_CUTS));
    }

    /// The latest state that has been read whole, and that the store has not passed.
    fn take_reached(&mut self, changelogs: &[Progress], complete_as_of_ms: Option<i64>, now_ms: i64) -> Option<Cut> {
        let is_read = |cut: &Cut| {
            changelogs.iter().zip(&cut.ends).all(|(changelog, &end)| changelog.read_to >= end)
                && (complete_as_of_ms.is_some() || !cut.is_latest())
        };
        let index = self.cuts.iter().rposition(is_read)?;
        let cut = self.cuts.drain(..=index).next_back()?;
        let is_passed = changelogs.iter().zip(&cut.ends).any(|(changelog, &end)| changelog.replayed_to > end)
            || (cut.ends[0] < self.first_end && !cut.is_latest());
        (!is_passed && cut.is_intact(complete_as_of_ms, now_ms)).then_some(cut)
    }
}

fn clear_unplanned_namespaces(plan: &Plan, store: &Store) -> Result<(), Failure> {
    let mut unplanned = store.namespaces()?;
    unplanned.retain(|namespace| plan.topics.changelogs.iter().all(|changelog| changelog.namespace != *namespace));
    if !unplanned.is_empty() {
        let mut writes = Writes::default();
        for namespace in unplanned {
            writes.clear(namespace);
        }
        store.write(writes)?;
    }
    Ok(())
}

impl Restore {
    pub fn partitions(plan: &Plan, task: u32) -> impl Iterator<Item = Partition> {
        plan.topics.changelogs.iter().map(move |changelog| Partition::new(&changelog.topic, task))
    }

    /// `bounds` are those of [`Self::partitions`]. Kafka keeps a tombstone for `tombstone_life_ms`.
    pub fn new(
        plan: &Plan,
        task: u32,
        store: Arc<Store>,
        bounds: &[Range<i64>],
        now_ms: i64,
        tombstone_life_ms: i64,
        before_clearing: impl Fn(),
    ) -> Result<Self, Failure> {
        clear_unplanned_namespaces(plan, &store)?;
        // It may have another plan now, or be a standby that nothing scans.
        store.columns.clear();
        let mut changelogs = Vec::new();
        for ((partition, changelog), bounds) in Self::partitions(plan, task).zip(&plan.topics.changelogs).zip(bounds) {
            let namespace = changelog.namespace;
            let mut stored = store.mark(namespace)?;
            if let Some(ChangelogPosition { next_offset, synced_at_ms }) = stored {
                if next_offset > bounds.end {
                    return Err(Failure::Fatal(format!(
                        "{partition} ends at offset {}, but local state has it up to {next_offset}, and may be the last copy. \
                         Recover the topic, or delete the state directory to go on with what Kafka has",
                        bounds.end
                    )));
                }
                let tombstones_may_be_gone = now_ms - synced_at_ms > tombstone_life_ms / 4 * 3;
                let may_miss_deletes = tombstones_may_be_gone && next_offset < bounds.end;
                if next_offset < bounds.start || may_miss_deletes {
                    tracing::warn!("local state is older than what {partition} still holds; rebuilding it");
                    before_clearing();
                    let mut writes = Writes::default();
                    writes.clear(namespace);
                    store.write(writes)?;
                    stored = None;
                }
            }
            changelogs.push(Progress {
                partition,
                namespace,
                position: stored.unwrap_or(ChangelogPosition { next_offset: bounds.start, synced_at_ms: now_ms }),
                target: bounds.end,
                has_moved: false,
                joiner: Joiner::default(),
                held: HeldRecords::default(),
                read_to: stored.map_or(bounds.start, |stored| stored.next_offset),
                replayed_to: 0,
            });
        }
        Ok(Self { store, changelogs, replay: Replay::default(), targets_read_at_ms: now_ms, following: None })
    }

    /// Makes it a standby's, which stops at consistent states once it has caught up.
    pub fn follow(&mut self, task: u32, epoch: u32, pinning: Pinning) -> Result<(), Failure> {
        let checkpoints = &self.changelogs[0];
        let stored = Checkpoint::load(&self.store.snapshot())?;
        let cut = (stored.epoch == epoch).then(|| Cut::of(stored, checkpoints.read_to)).flatten();
        let first_end = checkpoints.target;
        self.following = Some(Following {
            task,
            epoch,
            first_end,
            has_caught_up: false,
            cuts: cut.into_iter().collect(),
            pinning,
            is_pinned: false,
        });
        Ok(())
    }

    pub fn positions(&self) -> impl Iterator<Item = (Partition, i64)> {
        self.changelogs.iter().map(|changelog| (changelog.partition.clone(), changelog.position.next_offset))
    }

    /// Moves the targets to newer `bounds`.
    pub fn aim(&mut self, bounds: &[Range<i64>], now_ms: i64) {
        for (changelog, bounds) in self.changelogs.iter_mut().zip(bounds) {
            changelog.target = bounds.end;
        }
        self.targets_read_at_ms = now_ms;
    }

    /// While it is short of its targets, it holds up to about `budget` bytes back, to write them together.
    pub fn apply(&mut self, batch: &FetchedBatch, budget: usize) -> Result<(), Failure> {
        let Some(changelog) = self.changelogs.iter_mut().find(|changelog| changelog.partition == *batch.partition)
        else {
            return Ok(());
        };
        let is_holding = self.following.as_ref().is_some_and(|following| following.has_caught_up);
        for &record in &batch.records {
            if is_holding {
                changelog.held.push(record);
            } else {
                changelog.replay(record, &mut self.replay, &self.store)?;
            }
        }
        changelog.read_to = batch.next;
        changelog.release(i64::MIN, &mut self.replay, &self.store, self.targets_read_at_ms)?;
        if let Some(following) = &mut self.following {
            following.is_pinned &= batch.records.is_empty();
            if changelog.namespace == Namespace::CHECKPOINT {
                following.note_checkpoints(batch);
            }
        }
        if self.remaining() > 0 && self.replay.bytes() < budget.min(Replay::MAX_BYTES) {
            return Ok(());
        }
        self.write_replayed()
    }

    /// For a standby: moves its store on to the latest consistent state that it has read, and pins that. Past `budget`
    /// bytes, it writes older records without waiting for one.
    pub fn advance(&mut self, budget: usize, now_ms: i64) -> Result<Option<Pin>, Failure> {
        let complete_as_of_ms = self.complete_as_of_ms();
        let Some(following) = &mut self.following else { return Ok(None) };
        if following.pinning == Pinning::Never {
            following.cuts.clear();
        }
        following.has_caught_up |= following.pinning == Pinning::Consistent && complete_as_of_ms.is_some();
        let task = following.task;
        let ends = match following.take_reached(&self.changelogs, complete_as_of_ms, now_ms) {
            Some(cut) => Some(cut.ends),
            None if following.pinning == Pinning::Latest && !following.is_pinned && complete_as_of_ms.is_some() => {
                Some(Vec::new())
            }
            None => None,
        };
        if let Some(ends) = ends {
            following.is_pinned = true;
            self.release(&ends)?;
            return Ok(Some(Pin::new(task, &self.store, Arc::new(Checkpoint::load(&self.store.snapshot())?))));
        }
        if self.changelogs.iter().map(|changelog| changelog.held.bytes).sum::<usize>() > budget.max(LEAST_HELD_BYTES) {
            self.release(&Vec::from_iter(self.changelogs.iter().map(|changelog| changelog.held.middle_offset())))?;
        }
        Ok(None)
    }

    /// For a standby: whether its last pin has all that it has read.
    pub fn is_all_pinned(&self) -> bool {
        self.following.as_ref().is_some_and(|following| following.is_pinned)
            && self.changelogs.iter().all(|changelog| changelog.held.first_offset().is_none())
    }

    fn release(&mut self, ends: &[i64]) -> Result<(), Failure> {
        for (changelog, &end) in self.changelogs.iter_mut().zip(ends) {
            changelog.release(end, &mut self.replay, &self.store, self.targets_read_at_ms)?;
        }
        self.write_replayed()
    }

    pub fn holds_back(&self) -> bool {
        self.changelogs.iter().any(|changelog| changelog.has_moved || changelog.held.first_offset().is_some())
    }

    pub fn write_held(&mut self) -> Result<(), Failure> {
        self.release(&vec![i64::MAX; self.changelogs.len()])
    }

    fn write_replayed(&mut self) -> Result<(), Failure> {
        let mut positions = Vec::new();
        for changelog in self.changelogs.iter_mut().filter(|changelog| changelog.has_moved) {
            changelog.has_moved = false;
            positions.push((changelog.namespace, changelog.position));
        }
        Ok(self.replay.write_to(&self.store, positions.into_iter())?)
    }

    /// Offsets still to go.
    pub fn remaining(&self) -> i64 {
        self.changelogs
            .iter()
            .map(|changelog| (changelog.target - changelog.joiner.resume_offset(changelog.read_to)).max(0))
            .sum()
    }

    /// The time as of which the store holds everything, if it has reached its targets.
    pub fn complete_as_of_ms(&self) -> Option<i64> {
        (self.remaining() == 0).then_some(self.targets_read_at_ms)
    }
}
