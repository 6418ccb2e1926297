//! Keeps a round open until every task has caught up, if a lookup's events cannot wait for its table's topic.
//!
//! In a backlog, one partition can be read far ahead of another. Such events wait in their lookup until the round's
//! input has closed, so they then meet every row that a live run would have given them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::runtime::Clock;
use crate::runtime::tasks::Tasks;
use crate::task::{Checkpoint, Halt, Stage, Task, has_closed, stage_of};

/// A task has caught up if it is behind by no more than this, and a few commits.
const LIVE_LAG: Duration = Duration::from_secs(1);
const LIVE_COMMITS: u32 = 3;

/// What a worker does with its round's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    Usual,
    KeepOpen,
    /// It keeps the round open, but reads nothing. A task is down, and events would pile up until it is back.
    Pause,
    /// Another task takes no more input in this round, so it could lack the rows for further events.
    CloseNow,
}

pub struct CatchUp {
    clock: Arc<dyn Clock>,
    /// However short a stop was, all that was written during it must be read.
    began_at_ms: i64,
    /// By each task of another worker: its last commit, and when that was first seen.
    commits: BTreeMap<u32, (Option<u64>, Duration)>,
}

impl CatchUp {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { began_at_ms: clock.moment().now_ms, clock, commits: BTreeMap::new() }
    }

    /// `commit_time` is how far apart the worker's commits are.
    pub fn intake(&mut self, tasks: &Tasks, checkpoints: &[Option<Arc<Checkpoint>>], commit_time: Duration) -> Intake {
        let Some(own) = tasks.values().next().map(Task::checkpoint) else { return Intake::Usual };
        let live_lag = LIVE_LAG + LIVE_COMMITS * commit_time;
        let others = (0u32..).zip(checkpoints).filter(|(task, _)| !tasks.contains_key(task));
        let others = Vec::from_iter(others.map(|(task, theirs)| (task, theirs.as_deref())));
        let longest_silence = others.iter().map(|&(task, theirs)| self.silence_of(task, theirs)).max();

        let least_ms = self.began_at_ms.max(self.clock.moment().now_ms - live_lag.as_millis() as i64);
        // A halted task reads nothing more.
        let has_caught_up = |it: &Checkpoint| it.halt > Halt::None || it.tables_read_as_of_ms >= Some(least_ms);
        let have_all_caught_up = tasks.values().map(Task::checkpoint).all(has_caught_up)
            && others.iter().all(|(_, theirs)| theirs.is_some_and(has_caught_up));
        let is_open = stage_of(tasks) == Stage::Open;
        if have_all_caught_up {
            Intake::Usual
        } else if is_open && others.iter().filter_map(|(_, theirs)| *theirs).any(|it| has_closed(it, own.round)) {
            Intake::CloseNow
        } else if is_open && longest_silence > Some(live_lag) {
            Intake::Pause
        } else {
            Intake::KeepOpen
        }
    }

    /// While a round is open, every task that is at work commits in each interval.
    fn silence_of(&mut self, task: u32, checkpoint: Option<&Checkpoint>) -> Duration {
        let now = self.clock.uptime();
        let sequence = checkpoint.map(|checkpoint| checkpoint.sequence);
        let last = self.commits.entry(task).or_insert((sequence, now));
        if last.0 != sequence {
            *last = (sequence, now);
        }
        now.saturating_sub(last.1)
    }
}
