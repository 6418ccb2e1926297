//! In a backlog, gives the tasks input for their next commit while the one under way waits for the broker.
//!
//! Input only changes what the operators hold, so the outcome is as if it had come just after the commit. If that fails,
//! both are dropped.

use std::sync::Arc;

use super::input::InputReaders;
use super::pacing::Pacing;
use crate::broker::OtherWork;
use crate::plan::Plan;
use crate::runtime::tasks::Tasks;
use crate::task::{Checkpoint, Failure, Stage, Task, stage_of};

pub struct ReadAhead {
    is_possible: bool,
    /// Whether it has read anything during the last commit.
    pub has_read: bool,
    /// It waits until the commit has been applied, since that is not at fault.
    pub failure: Option<Failure>,
}

/// What is read from, and into.
pub struct Reading<'a> {
    pub tasks: &'a mut Tasks,
    pub readers: &'a mut InputReaders,
    pub checkpoints: &'a [Option<Arc<Checkpoint>>],
    pub pacing: &'a Pacing,
    /// What one commit may take. 0 if the session is ending.
    pub commit_bytes: usize,
}

impl ReadAhead {
    pub fn new(plan: &Plan) -> Self {
        // Stopping offsets are agreed between commits.
        let is_possible = !plan.nodes.iter().any(|node| node.op.writes_on_input()) && plan.bounded_sources().is_empty();
        Self { is_possible, has_read: false, failure: None }
    }

    /// Gives a step of a commit the work to do while it waits, if there is any. The tasks must be sealed.
    pub fn during<T>(&mut self, reading: Reading, step: impl FnOnce(Option<&mut OtherWork>) -> T) -> T {
        if !self.is_possible || !reading.is_wanted() {
            return step(None);
        }
        let Reading { tasks, readers, checkpoints, pacing, commit_bytes } = reading;
        // Messages and changelogs are read beside the other half.
        let room = commit_bytes.min(pacing.allowed_bytes()) / 2;
        // A slow answer would make the transaction time out.
        let may_ask = false;
        step(Some(&mut || {
            if self.failure.is_some() || tasks.values().map(Task::unsealed_bytes).sum::<usize>() >= room {
                return false;
            }
            let read = readers.read_sources(tasks, checkpoints, pacing.poll_bytes(), may_ask);
            let has_read = read.map_err(|failure| self.failure = Some(failure)).unwrap_or(false);
            self.has_read |= has_read;
            has_read
        }))
    }
}

impl Reading<'_> {
    /// Whether the tasks would be given input as soon as their commit has ended, and have the memory for it now.
    fn is_wanted(&self) -> bool {
        let is_ready = |task: &Task| {
            !task.is_behind() && !task.is_halted() && task.pending_bytes() < self.pacing.max_held_bytes() / 2
        };
        self.commit_bytes > 0
            && stage_of(self.tasks) != Stage::Closed
            && self.tasks.values().all(is_ready)
            && self.readers.has_backlog()
    }
}
