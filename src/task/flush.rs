//! Finishes the pending work of a worker's tasks, for one transaction.
//!
//! They go through the plan together, node by node. So what one sends to another of them is handed
//! over in memory, and merged in the same commit, unless an earlier message is still on its way. It is
//! counted as a message like any other, since checkpoints are read one at a time.
//!
//! A commit that begins in a consistent state and leaves nothing for anyone to do ends in one too. Any other
//! begins a round, or belongs to one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::commit::Sealed;
use super::rounds::input::{RoundInput, stage_of};
use super::rounds::targets::Targets;
use super::{Checkpoint, Failure, Halt, Stage, Task, Tasks};
use crate::broker::ProduceBatch;
use crate::exchange::Outbox;
use crate::operator::Flushed;
use crate::plan::{NodeId, Op};
use crate::row::Watermark;

const LEAST_STEP_BYTES: usize = 64 << 10;

/// A failure, and the task that had it.
pub(super) type Result<T> = std::result::Result<T, (u32, Failure)>;

type SealedWithBatches = (Vec<ProduceBatch>, Sealed);

/// How much work that input does not bound a node may do.
#[derive(Clone, Copy)]
pub enum StepBudget {
    /// In each task.
    Fixed(usize),
    /// In all tasks together.
    Shared(usize),
}

/// A transaction whose tasks have been flushed, and not yet sealed.
pub struct Preparation {
    /// The tasks that are in the transaction, each with its step.
    members: BTreeMap<u32, usize>,
    steps: StepBudget,
    round_input: RoundInput,
    has_all_tasks: bool,
    /// Whether no row has come to the worker or left it since the last round, and no work has been left over.
    is_isolated: bool,
    /// Whether a round is under way, or the other workers must move their time too.
    needs_round: bool,
}

fn task_mut(tasks: &mut Tasks, index: u32) -> &mut Task {
    tasks.get_mut(&index).expect("only this worker's tasks are named")
}

fn count_handover(tasks: &mut Tasks, sender: u32, receiver: u32) {
    *task_mut(tasks, sender).checkpoint.sent.entry(receiver).or_default() += 1;
    *task_mut(tasks, receiver).checkpoint.received.entry(sender).or_default() += 1;
}

impl Preparation {
    /// `committed` are the checkpoints that the tasks last observed.
    pub fn flush(
        tasks: &mut Tasks,
        committed: &[Option<Arc<Checkpoint>>],
        now_ms: i64,
        steps: StepBudget,
        round_input: RoundInput,
    ) -> Result<Self> {
        let stage = stage_of(tasks);
        let is_isolated = tasks.values().all(|task| task.round.is_isolated);
        let has_all_tasks = tasks.len() == committed.len();
        let needs_round = stage != Stage::Ended;
        let mut this = Self { members: BTreeMap::new(), steps, round_input, has_all_tasks, is_isolated, needs_round };
        let Some(plan) = tasks.values().next().map(|task| task.plan.clone()) else { return Ok(this) };
        // One task's input can move every task's time.
        let moves_together =
            plan.timings().next().is_some() && tasks.values().any(|task| task.has_work_to_commit(now_ms));
        let is_busy =
            |task: &Task| moves_together || task.has_work_to_commit(now_ms) || task.checkpoint.stage == Stage::Open;
        for index in Vec::from_iter(tasks.keys().copied().filter(|index| is_busy(&tasks[index]))) {
            this.admit(tasks, index);
        }
        this.share_steps(tasks);
        if round_input != RoundInput::None {
            this.release_deferred(tasks)?;
        }
        let targets = Targets::new(tasks, committed, round_input.closes(tasks));
        for node in plan.nodes.keys() {
            let outboxes = this.for_members(tasks, |task, _| task.dispatch(node))?;
            this.deliver(tasks, outboxes)?;
            this.flush_node(tasks, node, &targets)?;
        }
        this.for_members(tasks, |task, _| {
            task.checkpoint.clock_ms = task.checkpoint.clock_ms.max(targets.clock_ms);
            Ok(())
        })?;
        if this.members.keys().any(|index| tasks[index].has_moved_time()) {
            this.needs_round |= !has_all_tasks;
            if this.is_isolated && !this.needs_round {
                this.count_time_as_message(tasks);
            }
        }
        Ok(this)
    }

    /// Time has passed between the tasks with no round. Counting that as a message from each to the next keeps a
    /// reader from joining one task's state before this commit with another's after it.
    fn count_time_as_message(&self, tasks: &mut Tasks) {
        let members = Vec::from_iter(self.members.keys().copied().filter(|index| tasks[index].round.has_rounds));
        for pair in members.windows(2) {
            count_handover(tasks, pair[0], pair[1]);
        }
    }

    fn flush_node(&mut self, tasks: &mut Tasks, node: NodeId, targets: &Targets) -> Result<()> {
        let watermarks = Vec::from_iter(self.members.keys().map(|&index| targets.of(tasks, index, node)));
        // A lookup sends its table's changes as it flushes, so they reach the other tasks only in a later commit.
        let has_peers = !self.has_all_tasks || tasks.len() > 1;
        let will_send = has_peers && tasks.values().any(|task| task.dataflow.has_table_changes(node));
        let is_alone = self.is_isolated && !self.needs_round && !will_send;
        let mut is_isolated = self.is_isolated;
        for ((&index, &step_bytes), target) in self.members.iter().zip(watermarks) {
            let task = task_mut(tasks, index);
            task.output.commit.is_table_settled = self.is_table_settled(task, node, is_alone);
            let flushed = task.flush(node, target, step_bytes).map_err(|failure| (index, failure))?;
            // What a table has still to publish is no change to any state.
            let is_publishing = matches!(&task.plan.nodes[node].op, Op::Publish(publish) if publish.is_table());
            let has_work_left =
                (flushed == Flushed::More && !is_publishing) || task.checkpoint.awaited_lookup.is_some();
            is_isolated &= !has_work_left && task.output.outbox.is_empty();
        }
        self.is_isolated = is_isolated;
        Ok(())
    }

    /// Whether the node is a lookup whose events may meet its table now. A row that the table has only in passing, or
    /// does not have yet, must not decide a result that is never revised.
    fn is_table_settled(&self, task: &Task, id: NodeId, is_alone: bool) -> bool {
        let node = &task.plan.nodes[id];
        if !node.is_lookup() {
            false
        } else if !task.round.has_rounds || Some(task.plan.lookup_turn(id)) <= task.round.settled_lookup {
            true
        } else if task.table_read_times.has_sources() {
            // Rows that were written before these events can be in any input of the round.
            is_alone && self.has_all_tasks && self.round_input == RoundInput::Close
        } else {
            is_alone || !task.plan.has_derived_table(node)
        }
    }

    /// Does the work of the appends that the tasks have been given since the flush: in the local nodes at once, and in the
    /// others with a later round.
    pub fn defer_appends(&mut self, tasks: &mut Tasks, now_ms: i64) -> Result<()> {
        for (&index, task) in tasks.iter_mut().filter(|(_, task)| task.has_work_to_commit(now_ms)) {
            self.members.entry(index).or_insert_with(|| {
                task.enter();
                LEAST_STEP_BYTES
            });
            task.defer_appends().map_err(|failure| (index, failure))?;
        }
        Ok(())
    }

    /// Gives the records of each task that is in the transaction.
    pub fn seal(mut self, tasks: &mut Tasks, now_ms: i64) -> Result<Vec<(u32, SealedWithBatches)>> {
        let closes = self.round_input.closes(tasks);
        let is_self_contained = self.is_isolated && !self.needs_round;
        for (&index, task) in tasks.iter_mut().filter(|(_, task)| task.round.has_rounds && !is_self_contained) {
            task.round.is_isolated = self.is_isolated;
            if task.checkpoint.stage == Stage::Ended {
                task.checkpoint.round += 1;
                task.checkpoint.stage = Stage::Open;
            }
            if task.checkpoint.stage == Stage::Open {
                self.members.entry(index).or_insert_with(|| {
                    task.enter();
                    0
                });
                if closes {
                    task.checkpoint.stage = Stage::Closed;
                    task.checkpoint.is_partial = self.round_input == RoundInput::CloseEarly;
                }
            }
        }
        self.for_members(tasks, |task, step_bytes| task.seal(now_ms, step_bytes))
    }

    fn for_members<T>(
        &self,
        tasks: &mut Tasks,
        mut each: impl FnMut(&mut Task, usize) -> std::result::Result<T, Failure>,
    ) -> Result<Vec<(u32, T)>> {
        let mut results = Vec::new();
        for (&index, &step_bytes) in &self.members {
            let result = each(task_mut(tasks, index), step_bytes).map_err(|failure| (index, failure))?;
            results.push((index, result));
        }
        Ok(results)
    }

    fn admit(&mut self, tasks: &mut Tasks, index: u32) {
        let is_new = self.members.insert(index, 0).is_none();
        if is_new {
            task_mut(tasks, index).begin(self.round_input);
        }
    }

    /// Input comes in long batches of one partition, and a busy key has one task, so equal steps would
    /// leave most of the work in a backlog.
    fn share_steps(&mut self, tasks: &Tasks) {
        let need = |index: &u32| (tasks[index].dataflow.pending_bytes() + LEAST_STEP_BYTES) as f64;
        let total_need: f64 = self.members.keys().map(need).sum();
        for (index, step) in &mut self.members {
            *step = match self.steps {
                StepBudget::Fixed(bytes) => bytes,
                StepBudget::Shared(bytes) => {
                    let share = (bytes as f64 * need(index) / total_need) as usize;
                    share.max(LEAST_STEP_BYTES.min(bytes))
                }
            };
        }
    }

    fn release_deferred(&mut self, tasks: &mut Tasks) -> Result<()> {
        // One task can have all the appends, so each may take the whole allowance.
        let (StepBudget::Fixed(bytes) | StepBudget::Shared(bytes)) = self.steps;
        let bytes = bytes.max(LEAST_STEP_BYTES);
        let mut outboxes = self.for_members(tasks, |task, _| Ok(task.deferred.release(bytes, &mut task.state)?))?;
        outboxes.retain(|(_, outbox)| !outbox.is_empty());
        // A reader that has seen these appends waits for the round that has them.
        self.is_isolated &= outboxes.is_empty();
        self.deliver(tasks, outboxes)
    }

    /// An idle task passes over the nodes before this one, so it must have nothing left to do in them.
    fn can_hand_over(&self, tasks: &Tasks, sender: u32, receiver: u32) -> bool {
        let Some(task) = tasks.get(&receiver) else { return false };
        let has_received_all = task.checkpoint.received.get(&sender) == tasks[&sender].checkpoint.sent.get(&receiver);
        has_received_all && (self.members.contains_key(&receiver) || task.flushed == Flushed::Done)
    }

    fn deliver(&mut self, tasks: &mut Tasks, outboxes: Vec<(u32, Outbox)>) -> Result<()> {
        let mut has_handed_over = false;
        for (sender, outbox) in outboxes {
            for (receiver, message) in outbox.into_messages() {
                if receiver != sender {
                    if !self.can_hand_over(tasks, sender, receiver) {
                        task_mut(tasks, sender).output.outbox.append(receiver, message);
                        self.is_isolated = false;
                        continue;
                    }
                    self.admit(tasks, receiver);
                    count_handover(tasks, sender, receiver);
                }
                task_mut(tasks, receiver).take_message(&message).map_err(|error| (receiver, error.into()))?;
                has_handed_over = true;
            }
        }
        if has_handed_over {
            self.share_steps(tasks);
        }
        Ok(())
    }
}

impl Task {
    /// Joins a transaction in which its nodes are flushed.
    fn begin(&mut self, round_input: RoundInput) {
        self.enter();
        self.output.commit.takes_input = round_input != RoundInput::None;
        self.flushed = Flushed::Done;
        self.checkpoint.scans.clear();
        self.checkpoint.awaited_lookup = None;
    }

    /// Joins a transaction, with whatever work it has left as it is.
    fn enter(&mut self) {
        self.needs_commit = true;
        self.output.commit = self.commit_state();
        // It may be handed rows without having read any.
        self.output.reading.limit = self.watermarks.moment.event_limit;
    }

    /// Gives what a node has for other tasks.
    fn dispatch(&mut self, node: NodeId) -> std::result::Result<Outbox, Failure> {
        let earlier = std::mem::take(&mut self.output.outbox);
        self.dataflow.dispatch(node, &mut self.state, &mut self.output)?;
        Ok(std::mem::replace(&mut self.output.outbox, earlier))
    }

    /// Work that input does not bound is cut off at about `step_bytes`.
    fn flush(&mut self, id: NodeId, target: Watermark, step_bytes: usize) -> std::result::Result<Flushed, Failure> {
        let node = &self.plan.nodes[id];
        let mut flushed = self.dataflow.flush(id, target, step_bytes, &mut self.state, &mut self.output)?;
        if flushed == Flushed::Waiting {
            let turn = self.plan.lookup_turn(id);
            let is_first = self.checkpoint.awaited_lookup.is_none_or(|first| turn < first);
            if target.has_table && is_first {
                self.checkpoint.awaited_lookup = Some(turn);
            }
            if turn.is_lagging {
                flushed = Flushed::Lagging;
            }
        }
        self.flushed = self.flushed.max(flushed);
        if flushed == Flushed::Ongoing {
            self.checkpoint.scans.insert(self.plan.relations[node.owner].id.clone());
        }
        if let Op::Index(indexing) = &node.op
            && flushed == Flushed::Done
            && !self.checkpoint.has_built(&indexing.index)
        {
            self.checkpoint.backfilled_indexes.insert(indexing.index.id.clone());
        }
        if let Some(timing) = &node.timing {
            self.checkpoint.times.insert(timing.name.clone(), self.dataflow.times[id]);
        }
        Ok(flushed)
    }

    fn defer_appends(&mut self) -> std::result::Result<(), Failure> {
        let plan = self.plan.clone();
        let mut deferred = Outbox::default();
        for (id, &is_local) in plan.local_nodes().iter_enumerated() {
            if plan.nodes[id].op.keyed().is_none() {
                continue;
            }
            self.output.sends_every_key = !is_local;
            let dispatched = self.dispatch(id);
            self.output.sends_every_key = false;
            for (receiver, message) in dispatched?.into_messages() {
                deferred.append(receiver, message);
            }
            if is_local {
                self.flush(id, self.dataflow.times[id], LEAST_STEP_BYTES)?;
            }
        }
        self.deferred.push(self.checkpoint.sequence + 1, deferred, &mut self.state);
        Ok(())
    }

    /// Whether anything has changed since its last commit that other tasks' time depends on.
    fn has_moved_time(&self) -> bool {
        let [now, before] = [&self.checkpoint, &*self.committed];
        let mut timed =
            self.plan.timings().map(|(node, _)| &self.plan.nodes[node]).filter(|node| self.plan.is_source(node.owner));
        // Sources follow their copies once all have halted.
        let has_halted = before.halt == Halt::None && now.halt > Halt::None;
        now.times != before.times
            || now.read_as_of_ms != before.read_as_of_ms
            || timed.any(|node| {
                let id = &self.plan.relations[node.owner].id;
                let [now, before] = [now, before].map(|checkpoint| {
                    checkpoint.positions_of(id).map(|(_, it)| (it.event_time, it.is_idle, it.is_before_initial_end()))
                });
                has_halted || !now.eq(before)
            })
    }
}
