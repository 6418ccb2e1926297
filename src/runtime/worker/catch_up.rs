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
/// After so many passes in a row that gain nothing on the present, a live run would be no nearer to it.
const MAX_LEVEL_PASSES: u32 = 2;

/// What a worker does with its round's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    Usual,
    KeepOpen,
    /// It keeps the round open, but reads nothing. A task is down, and events would pile up until it is back.
    Pause,
    /// Another task takes no more input in this round, so it could lack the rows for further events.
    /// Or the tasks come no nearer to the present.
    CloseNow,
}

pub struct CatchUp {
    clock: Arc<dyn Clock>,
    /// However short a stop was, all that was written during it must be read.
    began_at_ms: i64,
    /// By each task of another worker: its last commit, and when that was first seen.
    commits: BTreeMap<u32, (Option<u64>, Duration)>,
    /// While the round is kept open.
    pass: Option<Pass>,
}

/// In one pass, the tasks read what had been written when it began.
struct Pass {
    round: u64,
    began_at_ms: i64,
    /// How long the one before took.
    last_ms: Option<i64>,
    /// How many before it were, in a row, hardly shorter than their last.
    level_count: u32,
}

impl Pass {
    fn first(round: u64, now_ms: i64) -> Self {
        Self { round, began_at_ms: now_ms, last_ms: None, level_count: 0 }
    }

    fn begin_next(&mut self, now_ms: i64) {
        let took_ms = now_ms - self.began_at_ms;
        let is_level = self.last_ms.is_some_and(|last_ms| took_ms >= last_ms - last_ms / 10);
        self.level_count = if is_level { self.level_count + 1 } else { 0 };
        self.last_ms = Some(took_ms);
        self.began_at_ms = now_ms;
    }
}

impl CatchUp {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { began_at_ms: clock.moment().now_ms, clock, commits: BTreeMap::new(), pass: None }
    }

    /// `commit_time` is how far apart the worker's commits are.
    pub fn intake(&mut self, tasks: &Tasks, checkpoints: &[Option<Arc<Checkpoint>>], commit_time: Duration) -> Intake {
        let Some(own) = tasks.values().next().map(Task::checkpoint) else { return Intake::Usual };
        let live_lag = LIVE_LAG + LIVE_COMMITS * commit_time;
        let others = (0u32..).zip(checkpoints).filter(|(task, _)| !tasks.contains_key(task));
        let others = Vec::from_iter(others.map(|(task, theirs)| (task, theirs.as_deref())));
        let longest_silence = others.iter().map(|&(task, theirs)| self.silence_of(task, theirs)).max();

        let now_ms = self.clock.moment().now_ms;
        // The wall clock can step back.
        self.began_at_ms = self.began_at_ms.min(now_ms);
        // A halted task reads nothing more.
        let time_of = |it: &Checkpoint| if it.halt > Halt::None { Some(i64::MAX) } else { it.tables_read_as_of_ms };
        let all = tasks.values().map(|task| Some(task.checkpoint())).chain(others.iter().map(|(_, theirs)| *theirs));
        let read_as_of_ms = all.map(|checkpoint| checkpoint.and_then(time_of)).min().flatten();

        let pass = self.pass.take().filter(|pass| pass.round == own.round);
        if read_as_of_ms >= Some(self.began_at_ms.max(now_ms - live_lag.as_millis() as i64)) {
            return Intake::Usual;
        }
        if stage_of(tasks) != Stage::Open {
            return Intake::KeepOpen;
        }
        if others.iter().filter_map(|(_, theirs)| *theirs).any(|it| has_closed(it, own.round)) {
            return Intake::CloseNow;
        }
        if longest_silence > Some(live_lag) {
            return Intake::Pause;
        }
        let pass = self.pass.insert(pass.unwrap_or(Pass::first(own.round, now_ms)));
        if read_as_of_ms >= Some(pass.began_at_ms) && pass.level_count < MAX_LEVEL_PASSES {
            pass.begin_next(now_ms);
        }
        if pass.level_count < MAX_LEVEL_PASSES { Intake::KeepOpen } else { Intake::CloseNow }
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
