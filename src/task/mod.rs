//! A task is partition `p` of the whole application. Of `N` tasks, it reads source partitions
//! `p`, `p + N`, ... and owns the keys that hash to `p`.
//!
//! ```text
//! Restore --done--> Task: process ... flush, seal -> (Kafka commits) -> committed -> process ...
//!    ^                                                      |
//!    +----------------------- any failure: drop the task ---+
//! ```

mod append;
mod backfill;
mod changelog;
mod changes;
mod checkpoint;
mod commit;
mod failure;
mod flush;
mod halt;
mod history;
mod input;
mod mover;
mod output;
mod rounds;
mod settings;
mod stopwatch;
mod suspension;
mod watermarks;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use typed_index_collections::TiVec;

pub use append::{Append, Outcome};
pub use backfill::Backfill;
pub use changelog::restore::{Pinning, Restore};
pub use checkpoint::{Checkpoint, FORMAT, Halt, HistoryMark, Position, Stage};
pub use commit::Sealed;
pub use failure::Failure;
pub use flush::{Preparation, StepBudget};
pub use halt::is_settled;
pub use history::{HistoryKey, history_name};
pub use input::SourcePartition;
pub use output::dead_letter::DeadLetter;
pub use output::{CommitStats, RECORD_OVERHEAD};
pub use rounds::ending::{Outstanding, ended_round, has_closed, is_partial, latest_round, outstanding};
pub use rounds::input::{RoundInput, stage_of};
pub use rounds::observe::{follow_rounds, is_clock_behind, moves_source_time, observe, rest};
pub use rounds::pin::Pin;
pub use rounds::propagation::PropagationWait;
pub use rounds::state::StoppingOffsets;
pub use settings::{Destination, HistorySettings, TaskSettings, TopicSettings};
pub use suspension::SuspendedProgress;
pub use watermarks::{ClusterView, End, Moment};

use self::backfill::Completion;
use self::changelog::parts::Splitter;
use self::history::HistoryRecorder;
use self::input::{Downstream, Input};
use self::mover::Mover;
use self::output::PendingOutput;
use self::rounds::deferred::Deferred;
use self::rounds::read_times::ReadTimes;
use self::rounds::state::RoundState;
use self::suspension::ParkedSummaries;
use self::watermarks::WatermarkTracker;
use crate::broker::{FetchedBatch, Partition, TopicInfo};
use crate::exchange;
use crate::exchange::Inbox;
use crate::format::{Lookup, MissingSchema};
use crate::operator::{Dataflow, Flushed};
use crate::plan::{Node, Plan, RelationId, RelationRole};
use crate::state;
use crate::state::{Namespace, Overlay, Store};

/// An idle task commits this often. Kafka forgets a group's old offsets, and old tombstones.
const REFRESH_MS: i64 = 3_600_000;

/// Those that one worker runs.
pub type Tasks = BTreeMap<u32, Task>;

pub struct Task {
    plan: Arc<Plan>,
    dataflow: Dataflow,
    state: Overlay,
    output: PendingOutput,
    inputs: TiVec<RelationId, Input>,
    inbox: Inbox,
    parked: ParkedSummaries,
    /// For each of the plan's changelogs.
    splitters: Vec<Splitter>,
    watermarks: WatermarkTracker,
    clock_read_times: ReadTimes,
    /// Of [`Plan::bounded_sources`].
    table_read_times: ReadTimes,
    completion: Completion,
    deferred: Deferred,
    history: HistoryRecorder,
    /// Whether it is to halt, once the backfills have ended.
    has_settlement: bool,
    mover: Option<Mover>,
    /// How far the last commit came with its work.
    flushed: Flushed,
    /// As it will be after the next commit.
    checkpoint: Checkpoint,
    /// As its store has it.
    committed: Arc<Checkpoint>,
    round: RoundState,
    repartition_next: i64,
    changelog_ends: BTreeMap<Namespace, i64>,
    /// Whether anything has happened that the next commit must store.
    needs_commit: bool,
    refreshed_at_ms: Option<i64>,
}

impl Task {
    /// The store must be restored to the end of its changelogs.
    pub fn new(
        plan: Arc<Plan>,
        index: u32,
        settings: &TaskSettings,
        store: Arc<Store>,
        now_ms: i64,
    ) -> Result<Self, Failure> {
        let mut checkpoint = Checkpoint::load(&store.snapshot())?;
        let committed = Arc::new(checkpoint.clone());
        let mut state = Overlay::new(store);
        let mut changelog_ends = BTreeMap::new();
        let mut splitters = Vec::new();
        for changelog in &plan.topics.changelogs {
            let position = state.store().mark(changelog.namespace)?;
            changelog_ends.insert(changelog.namespace, position.map_or(0, |position| position.next_offset));
            let limits = settings.topics.limits.of(&changelog.topic);
            let max_record_bytes = if settings.keeps_to_format_1 { usize::MAX } else { limits.part_bytes() };
            splitters.push(Splitter::new(changelog.namespace, max_record_bytes, &state)?);
        }
        let stored = SuspendedProgress::load(&state)?;
        let mut suspended = stored.clone();
        suspended.advance(&mut checkpoint, &plan)?;
        suspended.save(&stored, &plan, &mut state);
        let has_rounds = !settings.keeps_to_format_1;
        if has_rounds && (committed.sequence == 0 || committed.epoch < plan.epoch) {
            // New operators have work to do with no input, and what the last epoch left undone is done with that.
            checkpoint.round = 1;
            checkpoint.stage = Stage::Open;
            checkpoint.shown = None;
        }
        let watermarks = plan.nodes.iter().map(|node| checkpoint.time(node)).collect();
        let mut dataflow = Dataflow::new(plan.clone(), watermarks);
        let mut task = Self {
            parked: ParkedSummaries::open(&plan, &mut dataflow, &mut state)?,
            deferred: Deferred::load(&state)?,
            history: HistoryRecorder::new(plan.clone(), index, settings, &checkpoint),
            clock_read_times: ReadTimes::new(&plan, plan.clock_sources()),
            table_read_times: ReadTimes::new(&plan, plan.bounded_sources()),
            has_settlement: has_rounds && plan.settlement().is_some(),
            mover: settings
                .destination
                .clone()
                .map(|to| Mover::new(to, index, settings.partitioner.tasks, &settings.topics.limits)),
            committed,
            round: RoundState { has_rounds, ..RoundState::default() },
            splitters,
            dataflow,
            state,
            output: PendingOutput::new(plan.clone(), index, settings),
            inputs: Input::for_each_source(&plan, settings, now_ms),
            inbox: Inbox::default(),
            watermarks: WatermarkTracker::new(index, settings.partitioner.tasks),
            completion: Completion::default(),
            flushed: Flushed::Done,
            repartition_next: checkpoint.repartition,
            checkpoint,
            changelog_ends,
            needs_commit: false,
            refreshed_at_ms: None,
            plan,
        };
        task.hold_streams();
        task.keep_rows_of(&[]);
        if has_rounds && task.checkpoint.stage == Stage::Ended {
            task.note_consistent(false);
        }
        Ok(task)
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    pub fn committed_checkpoint(&self) -> &Arc<Checkpoint> {
        &self.committed
    }

    /// The offset after the checkpoint in its topic.
    pub fn checkpoint_end(&self) -> i64 {
        self.changelog_ends[&Namespace::CHECKPOINT]
    }

    /// Checks that a source's topic is the one that was read before.
    pub fn attach_topic(&mut self, source: RelationId, topic_id: &str) -> Result<(), Failure> {
        self.inputs[source].attach_topic(topic_id, &mut self.checkpoint)
    }

    /// Takes on a source partition, checking that the log still has the stored position.
    pub fn attach(&mut self, partition: &SourcePartition) -> Result<(), Failure> {
        self.inputs[partition.source].attach(partition, &mut self.checkpoint)
    }

    /// The offsets to commit for the group. Several sources can share a topic, and the one furthest behind counts.
    pub fn positions(&self) -> Vec<(Partition, i64)> {
        let mut spans = self.spans(|_| true);
        spans.insert(self.repartition(), [self.checkpoint.repartition; 2]);
        spans.into_iter().map(|(partition, [least, _])| (partition, least)).collect()
    }

    /// The source partitions to read now, each with the least and the greatest offset that is wanted next.
    pub fn wanted(&self) -> BTreeMap<Partition, [i64; 2]> {
        if self.is_halted() {
            return BTreeMap::new();
        }
        let mut spans = self.spans(|input| !input.is_held);
        spans.retain(|partition, [least, _]| *least < self.stopping_offset(partition));
        spans
    }

    /// Where to go on in the repartition topic.
    pub fn wanted_messages(&self) -> (Partition, i64) {
        (self.repartition(), self.repartition_next)
    }

    /// Whether it has messages that it cannot take yet.
    pub fn has_waiting_messages(&self) -> bool {
        self.inbox.has_waiting()
    }

    pub fn has_input(&self) -> bool {
        self.round.has_input
    }

    pub fn can_defer_more(&self) -> bool {
        !self.deferred.is_full()
    }

    pub fn has_deferred(&self) -> bool {
        self.deferred.since().is_some()
    }

    /// For each partition, the least and the greatest next offset among these inputs.
    fn spans(&self, is_included: fn(&Input) -> bool) -> BTreeMap<Partition, [i64; 2]> {
        let mut spans = BTreeMap::new();
        let inputs = self.inputs.iter().filter(|input| is_included(input));
        for (partition, next) in inputs.flat_map(|input| input.positions(&self.checkpoint)) {
            let [least, greatest] = spans.entry(partition).or_insert([next; 2]);
            *least = next.min(*least);
            *greatest = next.max(*greatest);
        }
        spans
    }

    fn repartition(&self) -> Partition {
        Partition::new(&self.plan.topics.repartition, self.output.task)
    }

    /// The lookups whose tables are still being loaded.
    fn loading(&self) -> impl Iterator<Item = &Node> {
        self.plan.lookups().filter(|lookup| !self.checkpoint.time(lookup).has_table)
    }

    fn hold_streams(&mut self) {
        let held = self.plan.held_sources(self.loading());
        for (source, input) in self.inputs.iter_mut_enumerated() {
            input.is_held = held.contains(&source);
        }
    }

    /// Whether it should commit again before it is given more input.
    pub fn is_behind(&self) -> bool {
        self.flushed == Flushed::More
    }

    /// Whether the last commit left any work undone, a scan's included.
    pub fn has_work_left(&self) -> bool {
        self.is_behind() || !self.checkpoint.scans.is_empty() || self.has_deferred() || self.is_moving()
    }

    /// Call before a commit that [moves a source's time](moves_source_time), with what the broker says then.
    pub fn note_partitions(&mut self, topics: &BTreeMap<Arc<str>, TopicInfo>) {
        self.watermarks.note_partitions(&self.plan, topics);
    }

    /// Past this, work fails with [`Failure::Overfull`].
    pub fn limit_held_bytes(&mut self, bytes: usize) {
        self.output.max_held_bytes = bytes;
    }

    /// Call before `process`. Gives the first record that cannot be read yet, for want of its schema.
    pub fn get_schemas(&mut self, batch: &FetchedBatch, lookup: &Lookup) -> Option<MissingSchema> {
        let inputs = self.inputs.iter_mut().filter(|input| input.topic == batch.partition.topic);
        inputs
            .filter_map(|input| input.decoder.get_schemas(&batch.records, lookup))
            .min_by_key(|missing| missing.offset)
    }

    /// `batch` is for the sources whose next offset is in `offsets`, which starts where its reader was.
    pub fn process(
        &mut self,
        batch: &FetchedBatch,
        offsets: Range<i64>,
        now_ms: i64,
        moment: Moment,
    ) -> Result<(), Failure> {
        if batch.partition.topic == self.plan.topics.repartition {
            for record in &batch.records {
                self.inbox.push(record.offset(), record.value().unwrap_or_default());
            }
            self.repartition_next = batch.next;
            return Ok(());
        }
        if self.is_halted() {
            return Ok(());
        }
        let offsets = offsets.start..offsets.end.min(self.stopping_offset(batch.partition));
        self.needs_commit = true;
        self.round.has_input = true;
        self.output.reading.limit = moment.event_limit;
        self.output.reading.has_timestamps = !moment.follows_events;
        let mut downstream =
            Downstream { dataflow: &mut self.dataflow, state: &mut self.state, output: &mut self.output };
        let mut readmitted = BTreeMap::new();
        for input in self.inputs.iter_mut().filter(|input| input.topic == batch.partition.topic && !input.is_held) {
            downstream.output.stopwatch.switch_to(Some(input.source));
            input.process(batch, &offsets, now_ms, &mut self.checkpoint, &mut downstream)?;
            downstream.output.stopwatch.switch_to(None);
            let found = input.take_readmitted();
            if !found.is_empty() {
                readmitted.insert(input.source, found);
            }
        }
        for input in &mut self.inputs {
            if let RelationRole::CopyOf(original) = self.plan.relations[input.source].role
                && let Some(found) = readmitted.get(&original)
            {
                input.take_found(batch, found, &mut self.checkpoint, &mut downstream)?;
            }
        }
        Ok(())
    }

    /// Call before `process` is given a batch that passes over these offsets.
    pub fn reject_batch(&mut self, partition: &Partition, offsets: &Range<i64>, reason: &str) -> Result<(), Failure> {
        if partition.topic == self.plan.topics.repartition {
            return Err(Failure::Fatal(reason.to_owned()));
        }
        if self.is_halted() || offsets.start >= self.stopping_offset(partition) {
            return Ok(());
        }
        for input in self.inputs.iter().filter(|input| input.topic == partition.topic && !input.is_held) {
            input.reject_batch(partition.index, offsets, reason, &mut self.checkpoint, &mut self.output)?;
        }
        Ok(())
    }

    fn take_message(&mut self, message: &[u8]) -> state::Result<()> {
        for entry in exchange::entries(message) {
            let (store, key, summary) = entry?;
            let is_taken = self.dataflow.receive(store, key, summary)?;
            if !is_taken {
                self.parked.park(store, key, summary, &mut self.state);
            }
        }
        Ok(())
    }

    /// Even with nothing new, a commit shows that the task is still this owner's.
    pub fn insist_on_commit(&mut self) {
        self.needs_commit = true;
    }

    pub fn has_work_to_commit(&self, now_ms: i64) -> bool {
        self.needs_commit || self.needs_refresh(now_ms)
    }

    fn needs_refresh(&self, now_ms: i64) -> bool {
        self.refreshed_at_ms.is_none_or(|at| now_ms - at > REFRESH_MS)
    }

    /// An estimate of what is held until the next commit.
    pub fn pending_bytes(&self) -> usize {
        self.unsealed_bytes() + self.state.written_bytes()
    }

    /// The same without its writes, which belong to the commit under way if there is one.
    pub fn unsealed_bytes(&self) -> usize {
        self.dataflow.pending_bytes() + self.output.bytes()
    }

    pub fn cache_bytes(&self) -> usize {
        self.state.cache_bytes()
    }
}
