//! A task's progress. It is written in each of the task's transactions, and is the only authority
//! on where to go on: the group's offsets serve fencing and lag tools.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Failure;
use super::changelog::trim::Trim;
use crate::exchange::Counts;
use crate::plan::PRUNING_SUFFIX;
use crate::plan::{Index, LookupTurn, Node, Plan};
use crate::row::Watermark;
use crate::state::{Expiry, Namespace, Overlay, Snapshot};

/// The version of everything stored: keys, rows, changelogs, checkpoints and the control topic.
pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Counts the task's commits, across all its owners.
    pub sequence: u64,
    /// The last of them that left no work for the next.
    pub drained: u64,
    /// The last that left only events in [lagging](Plan::is_lagging) lookups, if that is later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partly_drained: Option<u64>,
    /// That of the topology which made the last of them.
    pub epoch: u32,
    /// The last epoch whose views are known to be backfilled, at every task.
    #[serde(rename = "whole")]
    pub backfilled_epoch: u32,
    /// The ids of the relations whose scans, or whose indexes' backfills, have more to do.
    pub scans: BTreeSet<String>,
    /// The ids of the indexes whose backfills have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backfilled_indexes: BTreeSet<String>,
    /// By the id of each source.
    pub sources: BTreeMap<String, SourceProgress>,
    /// Where to go on in the task's partition of the repartition topic.
    pub repartition: i64,
    pub sent: Counts,
    pub received: Counts,
    /// By the name of each node that keeps time.
    pub times: BTreeMap<String, Watermark>,
    /// By the topic of each expiring changelog.
    pub trims: BTreeMap<String, Trim>,
    /// The last round that it has joined. Each epoch counts its rounds from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: Stage,
    /// Whether the round that it closed last leaves the [lagging](Plan::is_lagging) relations out. All tasks agree on that by its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_partial: bool,
    /// Whether the commit left work that the next can do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_behind: bool,
    /// The first lookup whose events wait for its table's changes in this round.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaited_lookup: Option<LookupTurn>,
    /// Whether it holds changes from appends for a later round.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_deferred: bool,
    /// The first commit whose changes to a backfilled table are still to be published.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unpublished_since: Option<u64>,
    /// All that its partitions of the clock's sources held at this time has been read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_as_of_ms: Option<i64>,
    /// The least of those times among all tasks. It is what `now()` gives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clock_ms: Option<i64>,
    /// As `read_as_of_ms`, for [`Plan::bounded_sources`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub tables_read_as_of_ms: Option<i64>,
    /// The number of the last proposal that it has made or joined: that all tasks stop their input where their
    /// partitions end once they have all agreed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proposal: u64,
    /// Whether it has read to the stopping offsets that it took for that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_stopped: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shown: Option<Shown>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub halt: Halt,
    /// Of the views whose changes it records, by [`history_name`](super::history_name).
    #[serde(default, skip_serializing_if = "is_default")]
    pub histories: BTreeMap<String, HistoryMark>,
}

/// How far one view's history has come in one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryMark {
    /// The first position, and the last.
    pub since: i64,
    pub position: i64,
    /// When it was last noted that someone follows the view.
    pub followed_at_ms: i64,
}

/// How far a task has come with its epoch's [`Settlement`](crate::plan::Settlement). It never goes back within an epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Halt {
    #[default]
    None,
    /// It takes no more input.
    Halted,
    /// It is writing its state to the changelogs of the next tasks.
    Moving,
    Moved,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Where a task is in its round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// It knows that the round has ended, so its state is consistent.
    #[default]
    Ended,
    /// It may take more input in this round.
    Open,
    /// It only does what follows from the round's input.
    Closed,
}

/// What standbys are to be told.
#[derive(Default)]
pub struct Announcement {
    /// The ends of the changelogs in the last consistent state, until a checkpoint has them.
    pub ends: Option<Vec<i64>>,
    pub committed_at_ms: i64,
}

/// Tells standbys where the task's last consistent state lies in its changelogs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shown {
    /// For each of the plan's changelogs.
    pub ends: Vec<i64>,
    /// When the first commit after that state was made.
    pub at_ms: i64,
    /// Whether no commit since has changed more than the checkpoint.
    pub is_current: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceProgress {
    pub topic_id: String,
    /// Whether the topic's retention has overtaken a backfill.
    pub has_gap: bool,
    pub partitions: BTreeMap<i32, Position>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub next: i64,
    /// Where the partition ended when it was first read, or when its journal was restored.
    #[serde(rename = "first_end")]
    pub initial_end_offset: i64,
    /// The greatest record timestamp so far, in milliseconds.
    pub log_time: i64,
    /// The greatest event time so far, in microseconds.
    pub event_time: Option<i64>,
    /// When a record last came, or the partition was first read. `None` until the next commit notes it.
    pub heard_at_ms: Option<i64>,
    pub is_idle: bool,
    /// For a table on a compacted topic: all that was written before this has been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_as_of_ms: Option<i64>,
    /// See [`Reading::ahead_count`](crate::operator::Reading::ahead_count).
    #[serde(default, skip_serializing_if = "is_default")]
    pub ahead_count: u32,
}

fn key() -> Vec<u8> {
    Namespace::CHECKPOINT.store(0).key(&[])
}

impl Checkpoint {
    /// The key of its record. The topic also holds the cursors of timers and scans.
    pub const RECORD_KEY: &[u8] = &[0];

    pub fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        serde_json::from_slice(bytes).map_err(|error| Failure::Corrupt(format!("a checkpoint is unreadable: {error}")))
    }

    pub fn load(store: &Snapshot) -> Result<Self, Failure> {
        match store.get(&key())? {
            Some(bytes) => Self::parse(&bytes),
            None => Ok(Self::default()),
        }
    }

    pub(super) fn save(&self, state: &mut Overlay) {
        state.put(&key(), &self.to_bytes());
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a checkpoint is plain data")
    }

    /// For a restore: what it says of the changelogs' offsets, and of the keys on the tables' topics, no longer holds.
    pub fn forget_own_offsets(&mut self) {
        self.shown = None;
        self.histories.clear();
        self.trims.values_mut().for_each(Trim::forget_offsets);
        self.sources.retain(|id, _| !id.ends_with(PRUNING_SUFFIX));
    }

    /// A source's positions, by its id.
    pub fn positions_of(&self, source: &str) -> impl Iterator<Item = (i32, &Position)> + Clone + use<'_> {
        let partitions = self.sources.get(source).into_iter().flat_map(|progress| &progress.partitions);
        partitions.map(|(&index, position)| (index, position))
    }

    pub fn partition(&self, source: &str, partition: i32) -> Option<&Position> {
        self.sources.get(source)?.partitions.get(&partition)
    }

    pub fn position(&self, source: &str, partition: i32) -> Option<i64> {
        self.partition(source, partition).map(|position| position.next)
    }

    pub fn positions(&self) -> impl Iterator<Item = &Position> {
        self.sources.values().flat_map(|source| source.partitions.values())
    }

    pub fn time(&self, node: &Node) -> Watermark {
        node.timing.as_ref().and_then(|timing| self.times.get(&timing.name)).copied().unwrap_or_default()
    }

    /// Whether a snapshot at this checkpoint has an entry in the index for every row.
    pub fn has_built(&self, index: &Index) -> bool {
        !index.needs_backfill || self.backfilled_indexes.contains(&index.id)
    }

    /// The last commit that left no work, or without `counts_lagging`, none but for the lagging relations.
    pub fn last_drained(&self, counts_lagging: bool) -> u64 {
        self.partly_drained.filter(|_| !counts_lagging).unwrap_or(self.drained)
    }

    /// The last round that the task knows to have ended.
    pub fn ended_round(&self) -> u64 {
        if self.stage == Stage::Ended { self.round } else { self.round.saturating_sub(1) }
    }

    /// Each expiring store, and the time up to which its entries have expired.
    pub fn horizons(&self, plan: &Plan) -> Vec<(Expiry, i64)> {
        let mut horizons = Vec::new();
        for node in plan.nodes.iter().filter(|node| !node.expiries.is_empty()) {
            let horizon = self.time(node).at.unwrap_or(i64::MIN);
            horizons.extend(node.expiries.iter().map(|&expiry| (expiry, horizon)));
        }
        horizons
    }
}

impl Position {
    /// Whether records that the partition held when it was first read are still to come.
    pub fn is_before_initial_end(&self) -> bool {
        self.next < self.initial_end_offset
    }
}
