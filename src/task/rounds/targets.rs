//! How far a worker's tasks can move their clocks and watermarks.
//!
//! The clock and the sources' watermarks move once in a round, when every task has closed its input. So all tasks
//! have the same at its end. Tasks of one worker go by each other's checkpoints as they are being made, so
//! time needs no further commit to pass between them.

use std::sync::Arc;

use super::ending::{agreed_clock, has_closed};
use crate::plan::{Clock, NodeId};
use crate::row::Watermark;
use crate::task::watermarks::{global_watermark, is_due, own_target};
use crate::task::{Checkpoint, Halt, Stage, Task, Tasks};

pub struct Targets<'a> {
    /// Every task's last committed checkpoint.
    pub committed: &'a [Option<Arc<Checkpoint>>],
    /// Whether the sources' watermarks may move.
    pub is_input_final: bool,
    pub clock_ms: Option<i64>,
}

impl<'a> Targets<'a> {
    /// For a commit after which the worker's own tasks have closed their input, or have not.
    pub fn new(tasks: &Tasks, committed: &'a [Option<Arc<Checkpoint>>], is_closed: bool) -> Self {
        let Some(first) = tasks.values().next().filter(|task| task.round.has_rounds) else {
            return Self::alone(tasks, committed);
        };
        let round = first.checkpoint.round + u64::from(first.checkpoint.stage == Stage::Ended);
        let mut others = (0u32..).zip(committed).filter(|(task, _)| !tasks.contains_key(task));
        let is_input_final =
            is_closed && others.all(|(_, theirs)| theirs.as_ref().is_some_and(|it| has_closed(it, round)));
        let mut this = Self { committed, is_input_final, clock_ms: None };
        this.clock_ms = this.final_checkpoints(tasks).and_then(agreed_clock);
        this
    }

    /// As they would be if the other workers had nothing to add.
    pub fn alone(tasks: &Tasks, committed: &'a [Option<Arc<Checkpoint>>]) -> Self {
        Self { committed, is_input_final: true, clock_ms: agreed_clock(tasks.values().map(Task::checkpoint)) }
    }

    fn final_checkpoints<'b>(&'b self, tasks: &'b Tasks) -> Option<Vec<&'b Checkpoint>> {
        let all = (0u32..).zip(self.committed);
        let latest = all.map(|(task, theirs)| tasks.get(&task).map(Task::checkpoint).or(theirs.as_deref()));
        if self.is_input_final { latest.collect() } else { None }
    }

    /// The checkpoints whose messages to this task have all arrived.
    fn arrived_checkpoints<'b>(&self, tasks: &'b Tasks, receiver: u32) -> Option<Vec<&'b Checkpoint>> {
        let own = &tasks[&receiver];
        let arrived = |sender: u32| match tasks.get(&sender) {
            Some(sibling) if sender == receiver || own.has_all_from(sibling) => Some(sibling.checkpoint()),
            _ => own.watermarks.adopted(sender),
        };
        (0..self.committed.len() as u32).map(arrived).collect()
    }

    /// The watermark that a task's node can move on to.
    pub fn of(&self, tasks: &Tasks, index: u32, node: NodeId) -> Watermark {
        let Task { plan, checkpoint: own, watermarks, .. } = &tasks[&index];
        let reached = own.time(&plan.nodes[node]);
        let clock_ms = self.clock_ms.max(own.clock_ms);
        let checkpoints = match plan.nodes[node].timing.as_ref().map(|timing| &timing.clock) {
            None => return reached,
            Some(Clock::Wall) => {
                // Until the sources have been read once, it stays at the time of the first start.
                let first_ms = reached.at.is_none().then_some(watermarks.moment.now_ms);
                let at = clock_ms.or(first_ms).map(|ms| ms.saturating_mul(1000));
                return Watermark { at, ..reached }.following(reached);
            }
            Some(Clock::Local(_)) if own.halt == Halt::None => None,
            Some(Clock::Local(_)) => self.final_checkpoints(tasks),
            Some(Clock::Source) => {
                self.final_checkpoints(tasks).filter(|all| !watermarks.lacks_partitions(plan, node, all))
            }
            Some(Clock::Exchanged { .. }) => self.arrived_checkpoints(tasks, index),
        };
        let given = checkpoints.and_then(|all| global_watermark(plan, node, &all, watermarks.moment, clock_ms));
        own_target(plan, node, own, given)
    }

    /// Whether any of a task's watermarks can move on, in a way that is worth a commit.
    pub fn are_due(&self, tasks: &Tasks, index: u32) -> bool {
        let task = &tasks[&index];
        task.plan.timings().any(|(node, timing)| {
            let target = self.of(tasks, index, node);
            match timing.clock {
                Clock::Wall => task.dataflow.next_due(node).is_some_and(|due| Some(due) <= target.at),
                _ => is_due(&task.plan, node, &task.checkpoint, target),
            }
        })
    }

    pub fn move_source_time(&self, tasks: &Tasks) -> bool {
        tasks.iter().any(|(&index, task)| {
            task.plan.source_clocks().any(|node| self.of(tasks, index, node) != task.dataflow.times[node])
        })
    }
}

impl Task {
    /// Whether it has all that another task of its worker has sent it, in this commit too.
    pub fn has_all_from(&self, sibling: &Self) -> bool {
        let receiver = self.output.task;
        self.checkpoint.received.get(&sibling.output.task) == sibling.checkpoint.sent.get(&receiver)
            && !sibling.output.outbox.has_message_for(receiver)
    }
}
