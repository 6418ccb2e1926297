//! What a task has to send at its next commit, besides changelogs: view records, messages to other
//! tasks, and dead letters.

pub mod dead_letter;
pub mod restamp;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use typed_index_collections::{TiVec, ti_vec};

use self::dead_letter::DeadLetter;
use self::restamp::restamp;
use super::stopwatch::Stopwatch;
use super::{Failure, TaskSettings};
use crate::broker::{FetchedBatch, Partition, ProduceBatch, ProducerRecord, Record, TopicLimits};
use crate::exchange::{Counts, Outbox, Partitioner};
use crate::format::Sample;
use crate::operator::{CommitState, OperatorOutput, Reading, Rejected, RowChanges};
use crate::plan::{Keyed, Plan, Relation, RelationId, RelationRole};
use crate::row::{ChangeList, Origin};
use crate::state;
use crate::state::StateError;
use crate::topology::OnError;

/// What a record costs beyond its bytes, here and then in the producer's queue.
pub const RECORD_OVERHEAD: usize = 200;

/// `UNNEST` can make many rows of one record, and each dead letter has a copy of it. The last counts those left out.
const MAX_LETTERS_OF_A_RECORD: usize = 10;

/// What a transaction did. It is counted only once it has committed.
#[derive(Default)]
pub struct CommitStats {
    pub relations: TiVec<RelationId, RelationStats>,
    pub exchanged: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
    /// Of the first record of each batch read.
    pub sampled_timestamps: Vec<i64>,
    pub first_dead_letter: Option<String>,
}

#[derive(Clone, Default)]
pub struct RelationStats {
    pub records_in: u64,
    pub skipped: u64,
    pub records_out: u64,
    pub changelog: u64,
    pub dead_letters: u64,
    pub late: u64,
    pub busy_time: Duration,
    pub sample: Sample,
}

impl CommitStats {
    fn new(plan: &Plan) -> Self {
        Self { relations: ti_vec![RelationStats::default(); plan.relations.len()], ..Self::default() }
    }
}

/// Why there is a dead letter. Only the first is subject to `on_error`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Bad,
    Late,
    Excused,
}

/// A rejected row that is not yet a dead letter.
struct Rejection {
    row: Rejected,
    /// How many more rows of its record it stands for.
    more_rows: usize,
    cause: Cause,
}

/// A source record, as rejected by one relation.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RejectedRecord {
    relation: RelationId,
    source: u32,
    partition: i32,
    offset: i64,
}

pub struct PendingOutput {
    pub task: u32,
    pub stats: CommitStats,
    pub stopwatch: Stopwatch,
    pub reading: Reading,
    pub partitioner: Partitioner,
    pub commit: CommitState,
    /// While appends are deferred: every summary goes to the outbox, even if its key's home is this task.
    pub sends_every_key: bool,
    /// The new rows of each stream that is followed.
    pub followed: BTreeMap<RelationId, ChangeList>,
    pub outbox: Outbox,
    /// Past this, the work since the last commit is given up, and done again in smaller pieces.
    pub max_held_bytes: usize,
    keeps_to_format_1: bool,
    accept_data_loss: bool,
    plan: Arc<Plan>,
    published: TiVec<RelationId, Vec<ProducerRecord>>,
    row_changes: BTreeMap<RelationId, RowChanges>,
    output_limits: TiVec<RelationId, TopicLimits>,
    dead_letter_limits: TopicLimits,
    repartition_limits: TopicLimits,
    rejected: Vec<Rejection>,
    /// Indexes into `rejected`.
    rejected_by_record: BTreeMap<RejectedRecord, Vec<usize>>,
    dead_letters: Vec<ProducerRecord>,
    bytes: usize,
    scratch: Vec<u8>,
}

impl PendingOutput {
    pub fn new(plan: Arc<Plan>, task: u32, settings: &TaskSettings) -> Self {
        let limits = &settings.topics.limits;
        let of_output = |relation: &Relation| relation.output.as_ref().map(|output| limits.of(&output.name));
        Self {
            max_held_bytes: usize::MAX,
            keeps_to_format_1: settings.keeps_to_format_1,
            accept_data_loss: settings.accept_data_loss,
            output_limits: plan.relations.iter().map(|relation| of_output(relation).unwrap_or_default()).collect(),
            dead_letter_limits: limits.of(&plan.topics.dead_letters),
            repartition_limits: limits.of(&plan.topics.repartition),
            task,
            stats: CommitStats::new(&plan),
            stopwatch: Stopwatch::new(plan.relations.len()),
            reading: Reading::default(),
            partitioner: settings.partitioner.clone(),
            commit: CommitState::default(),
            sends_every_key: false,
            row_changes: BTreeMap::new(),
            followed: BTreeMap::new(),
            outbox: Outbox::default(),
            published: ti_vec![Vec::new(); plan.relations.len()],
            rejected: Vec::new(),
            rejected_by_record: BTreeMap::new(),
            dead_letters: Vec::new(),
            bytes: 0,
            scratch: Vec::new(),
            plan,
        }
    }

    pub fn bytes(&self) -> usize {
        let followed: usize = self.followed.values().map(ChangeList::bytes).sum();
        let row_changes: usize = self.row_changes.values().map(RowChanges::bytes).sum();
        self.bytes + self.outbox.bytes() + followed + row_changes
    }

    pub fn reject_record(&mut self, origin: Origin, record: &dyn Record, reason: &str) -> Result<(), Failure> {
        let source = RelationId(origin.source as usize);
        self.dead_letter(source, Some(origin), ProducerRecord::copy_of(record), reason, Cause::Bad)
    }

    /// Even under `on_error: fail`.
    pub fn reject_regardless(&mut self, origin: Origin, record: &dyn Record, reason: &str) -> Result<(), Failure> {
        let source = RelationId(origin.source as usize);
        self.dead_letter(source, Some(origin), ProducerRecord::copy_of(record), reason, Cause::Excused)
    }

    /// Turns rejected rows into dead letters: of their own records, where those are in `batch`.
    pub fn settle_rejections(&mut self, batch: Option<&FetchedBatch>) -> Result<(), Failure> {
        self.rejected_by_record.clear();
        for Rejection { row, more_rows, cause } in std::mem::take(&mut self.rejected) {
            let Rejected { relation, origin, row_json, mut reason, .. } = row;
            if more_rows > 0 {
                reason += &format!(" (and {more_rows} more rows of this record)");
            }
            self.bytes -= row_json.len();
            let record = if let Some(origin) = origin
                && let Some(batch) = batch
                && let Ok(index) = batch.records.binary_search_by_key(&origin.offset, |record| record.offset())
            {
                ProducerRecord::copy_of(batch.records[index])
            } else {
                ProducerRecord::new(None, Some(row_json.into()))
            };
            self.dead_letter(relation, origin, record, &reason, cause)?;
        }
        Ok(())
    }

    fn dead_letter(
        &mut self,
        relation: RelationId,
        origin: Option<Origin>,
        record: ProducerRecord,
        reason: &str,
        cause: Cause,
    ) -> Result<(), Failure> {
        let letter = DeadLetter::new(&self.plan, relation, origin, reason);
        let deciding = origin.map_or(relation, |origin| RelationId(origin.source as usize));
        // Its revision may be there to mend just this.
        let is_outgoing =
            matches!(self.plan.relations[relation].role, RelationRole::Outgoing | RelationRole::FormerOf(_));
        let is_excused = is_outgoing && self.accept_data_loss;
        if cause == Cause::Bad && self.plan.relations[deciding].on_error == OnError::Fail && !is_excused {
            let hint = if is_outgoing {
                ". Its revision will replace it; until then, --accept-data-loss passes over such records"
            } else {
                ""
            };
            let reason = format!("{} (not passed over, as `on_error: fail` asks){hint}", letter.summary());
            return Err(Failure::BadData { reason, origin });
        }
        if self.stats.first_dead_letter.is_none() {
            self.stats.first_dead_letter = Some(letter.summary());
        }
        self.stats.relations[relation].dead_letters += 1;
        if cause == Cause::Late {
            self.stats.relations[relation].late += 1;
        }
        let record = letter.into_record(record, &self.dead_letter_limits);
        self.bytes += record.size() + RECORD_OVERHEAD * (1 + record.headers.len());
        self.dead_letters.push(record);
        Ok(())
    }

    /// Counts the messages to other tasks in `sent`.
    pub fn take_batches(&mut self, sent: &mut Counts, now_ms: i64) -> Vec<ProduceBatch> {
        let topics = &self.plan.topics;
        let mut batches = Vec::new();
        for (task, records) in self.outbox.seal(self.task, sent, self.repartition_limits.part_bytes()) {
            batches.push(ProduceBatch::to(Partition::new(&topics.repartition, task), records));
        }
        let mut add = |topic: &Arc<str>, records: &mut Vec<ProducerRecord>| {
            if !records.is_empty() {
                batches.push(ProduceBatch { topic: topic.clone(), partition: None, records: std::mem::take(records) });
            }
        };
        for (index, relation) in self.plan.relations.iter_enumerated() {
            if let Some(output) = &relation.output {
                restamp(&mut self.published[index], &self.output_limits[index], now_ms);
                add(&output.name, &mut self.published[index]);
            }
        }
        add(&topics.dead_letters, &mut self.dead_letters);
        self.bytes = 0;
        batches
    }

    pub fn take_stats(&mut self) -> CommitStats {
        for (relation, stats) in self.stats.relations.iter_mut_enumerated() {
            stats.busy_time = self.stopwatch.take(relation);
        }
        std::mem::replace(&mut self.stats, CommitStats::new(&self.plan))
    }
}

impl OperatorOutput for PendingOutput {
    fn home_elsewhere(&mut self, keyed: &Keyed, key: &[u8]) -> state::Result<Option<u32>> {
        let home = self.partitioner.of(keyed, key, &mut self.scratch)?;
        Ok((home != self.task || self.sends_every_key).then_some(home))
    }

    fn other_tasks(&self) -> Vec<u32> {
        (0..self.partitioner.tasks).filter(|&task| task != self.task).collect()
    }

    fn reader_of(&self, partition: i32) -> u32 {
        self.partitioner.reader_of(partition)
    }

    fn reading(&mut self) -> &mut Reading {
        &mut self.reading
    }

    fn commit(&self) -> CommitState {
        self.commit
    }

    fn work_for(&mut self, relation: Option<RelationId>) -> Option<RelationId> {
        self.stopwatch.switch_to(relation)
    }

    fn keeps_to_format_1(&self) -> bool {
        self.keeps_to_format_1
    }

    fn send(&mut self, task: u32, keyed: &Keyed, key: &[u8], summary: &[u8]) {
        self.stats.exchanged += 1;
        self.outbox.add(task, keyed.store, key, summary);
    }

    fn check_room(&self, other_bytes: usize) -> state::Result<()> {
        if self.bytes() + other_bytes > self.max_held_bytes { Err(StateError::Overfull) } else { Ok(()) }
    }

    fn check_record(&self, relation: RelationId, record: &ProducerRecord) -> Result<(), String> {
        self.output_limits[relation].check(record).map_err(|reason| {
            let topic = self.plan.relations[relation].output.as_ref().map_or("", |output| &output.name);
            format!("the row is not published to {topic}: {reason}")
        })
    }

    fn publish(&mut self, relation: RelationId, record: ProducerRecord) {
        self.stats.relations[relation].records_out += 1;
        self.bytes += record.size() + RECORD_OVERHEAD;
        self.published[relation].push(record);
    }

    fn row_changes(&mut self, relation: RelationId) -> &mut RowChanges {
        self.row_changes.entry(relation).or_default()
    }

    fn followed(&mut self, relation: RelationId) -> Option<&mut ChangeList> {
        self.followed.get_mut(&relation)
    }

    fn reject(&mut self, rejected: Rejected) {
        // A copy only repeats what its original has reported.
        if !self.plan.relations[rejected.relation].is_named() {
            return;
        }
        if let Some(Origin { source, partition, offset }) = rejected.origin {
            let record = RejectedRecord { relation: rejected.relation, source, partition, offset };
            let indexes = self.rejected_by_record.entry(record).or_default();
            if let Some(&last) = indexes.get(MAX_LETTERS_OF_A_RECORD - 1) {
                self.rejected[last].more_rows += 1;
                return;
            }
            indexes.push(self.rejected.len());
        }
        self.bytes += rejected.row_json.len();
        let cause = if rejected.is_late { Cause::Late } else { Cause::Bad };
        self.rejected.push(Rejection { row: rejected, more_rows: 0, cause });
    }

    fn report(&mut self, row: Rejected) {
        self.bytes += row.row_json.len();
        self.rejected.push(Rejection { row, more_rows: 0, cause: Cause::Excused });
    }
}
