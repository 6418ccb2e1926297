//! Makes a whole round have all that was written up to one moment, if a lookup's events cannot wait for its table's topic.
//!
//! In a backlog, one partition can be read far ahead of another. Such events wait in their lookup until the round's
//! input has closed. So workers that are behind agree on a moment, and each reads to where its partitions ended then.
//! Meanwhile they close partial rounds, which leave those events waiting and show all other views.

use std::sync::Arc;
use std::time::Duration;

use crate::plan::Plan;
use crate::runtime::Clock;
use crate::runtime::tasks::Tasks;
use crate::runtime::topic_state::TopicState;
use crate::task::{Checkpoint, Failure, Halt, Stage, Task, has_closed, is_partial, stage_of};

/// A task has caught up if it is behind by no more than this, and a few commits.
const LIVE_LAG: Duration = Duration::from_secs(1);
const LIVE_COMMITS: u32 = 3;

/// What a worker does with its round's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    Usual,
    KeepOpen,
    /// It keeps the round open, but reads nothing until every task has agreed where to stop.
    Pause,
    /// Every task has reached its stopping offsets, or another takes no more input in this round.
    CloseNow,
    /// The round has been open for long enough, or another task has made it partial.
    CloseEarly,
}

/// What the checkpoints say of the round that a worker is in, or has just ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RoundKind {
    Undecided,
    Whole,
    Partial,
}

impl RoundKind {
    fn of(round: u64, tasks: &Tasks, checkpoints: &[Option<Arc<Checkpoint>>]) -> Self {
        let mut known = checkpoints.iter().flatten().map(Arc::as_ref).chain(tasks.values().map(Task::checkpoint));
        if is_partial(known.clone(), round) {
            Self::Partial
        } else if known.any(|checkpoint| has_closed(checkpoint, round)) {
            Self::Whole
        } else {
            Self::Undecided
        }
    }
}

pub struct CatchUp {
    clock: Arc<dyn Clock>,
    topics: Arc<TopicState>,
    bounded_topics: Vec<Arc<str>>,
    /// However short a stop was, all that was written during it must be read.
    began_at_ms: i64,
    /// What it has made its tasks propose, and how many they were.
    proposed: Option<(u64, usize)>,
    /// It joins no proposal up to this one, which it knows of from before a stall.
    outdated_proposal: u64,
    /// The round at its last look, and since when it has been reading for that.
    round: u64,
    reading_since: Option<Duration>,
    looked_at: Duration,
}

impl CatchUp {
    /// `None` if all of a plan's lookups can wait for their tables.
    pub fn new(plan: &Plan, clock: Arc<dyn Clock>, topics: Arc<TopicState>) -> Option<Self> {
        let bounded_topics = plan.topic_names(plan.bounded_sources());
        if bounded_topics.is_empty() {
            return None;
        }
        let began_at_ms = clock.moment().now_ms;
        let looked_at = clock.uptime();
        Some(Self {
            clock,
            topics,
            bounded_topics,
            began_at_ms,
            proposed: None,
            outdated_proposal: 0,
            round: 0,
            reading_since: None,
            looked_at,
        })
    }

    /// Also sets or lifts the tasks' stopping offsets. `commit_time` is how far apart the worker's commits are.
    pub fn intake(
        &mut self,
        tasks: &mut Tasks,
        checkpoints: &[Option<Arc<Checkpoint>>],
        commit_time: Duration,
    ) -> Result<Intake, Failure> {
        let Some(round) = tasks.values().next().map(|task| task.checkpoint().round) else { return Ok(Intake::Usual) };
        let live_lag = LIVE_LAG + LIVE_COMMITS * commit_time;
        let last_look = std::mem::replace(&mut self.looked_at, self.clock.uptime());
        let has_stalled = self.looked_at > last_look + live_lag;
        if has_stalled {
            self.outdated_proposal = latest_proposal(checkpoints);
        }
        if checkpoints.iter().flatten().any(|checkpoint| checkpoint.halt > Halt::None) {
            self.stop_where_they_are(tasks);
            return Ok(Intake::Usual);
        }
        self.note_round(round, tasks);
        if self.is_live(tasks, checkpoints, live_lag) {
            self.withdraw(tasks);
            return Ok(Intake::Usual);
        }
        let stage = stage_of(tasks);
        let kind = RoundKind::of(round, tasks, checkpoints);
        let lacks_offsets = !tasks.values().any(Task::has_stopping_offsets);
        // The others may have taken their offsets long ago.
        if lacks_offsets && (has_stalled || kind == RoundKind::Whole) {
            self.withdraw(tasks);
        }
        match (kind, stage) {
            (RoundKind::Whole, Stage::Open) => Ok(Intake::CloseNow),
            // It keeps its offsets, since another task may yet close the round early.
            (RoundKind::Whole, Stage::Closed) => Ok(Intake::KeepOpen),
            (RoundKind::Whole, Stage::Ended) => {
                self.withdraw(tasks);
                // Another task may have halted since those checkpoints, before rows that later events would look up.
                Ok(if tasks.values().all(Task::lets_others_halt) { Intake::Pause } else { Intake::KeepOpen })
            }
            (RoundKind::Partial, Stage::Open) => self.agree_on_offsets(tasks, checkpoints).map(|_| Intake::CloseEarly),
            (RoundKind::Partial | RoundKind::Undecided, _) => self.read_to_offsets(tasks, checkpoints, live_lag),
        }
    }

    /// A halted task reads no more rows, so no other may read later events.
    fn stop_where_they_are(&self, tasks: &mut Tasks) {
        let furthest = tasks.values().flat_map(Task::furthest_offsets);
        let offsets =
            Arc::new(furthest.filter(|(partition, _)| self.bounded_topics.contains(&partition.topic)).collect());
        tasks.values_mut().for_each(|task| task.stop_at(Arc::clone(&offsets)));
    }

    /// A worker can pass from one round to the next without seeing it end.
    fn note_round(&mut self, round: u64, tasks: &mut Tasks) {
        if std::mem::replace(&mut self.round, round) != round {
            self.reading_since = None;
            let has_closed_whole = !tasks.values().any(|task| task.checkpoint().is_partial);
            if has_closed_whole {
                self.withdraw(tasks);
            }
        }
    }

    /// A round that is open reads for `input_time` at most.
    fn read_to_offsets(
        &mut self,
        tasks: &mut Tasks,
        checkpoints: &[Option<Arc<Checkpoint>>],
        input_time: Duration,
    ) -> Result<Intake, Failure> {
        if !self.agree_on_offsets(tasks, checkpoints)? {
            return Ok(Intake::Pause);
        }
        if holds_for_all(checkpoints, |checkpoint| checkpoint.has_stopped) {
            return Ok(Intake::CloseNow);
        }
        let now = self.looked_at;
        let is_time_over = stage_of(tasks) == Stage::Open && now >= *self.reading_since.get_or_insert(now) + input_time;
        Ok(if is_time_over { Intake::CloseEarly } else { Intake::KeepOpen })
    }

    /// Says whether the tasks have their stopping offsets.
    fn agree_on_offsets(
        &mut self,
        tasks: &mut Tasks,
        checkpoints: &[Option<Arc<Checkpoint>>],
    ) -> Result<bool, Failure> {
        let proposal = self.propose(tasks, checkpoints);
        let has_agreed = holds_for_all(checkpoints, |checkpoint| checkpoint.proposal == proposal);
        if has_agreed && !tasks.values().any(Task::has_stopping_offsets) {
            let ends = Arc::new(self.topics.refresh_stable_ends(&self.bounded_topics)?.into_iter().collect());
            tasks.values_mut().for_each(|task| task.stop_at(Arc::clone(&ends)));
        }
        Ok(has_agreed)
    }

    /// Whether every task is so near the present that the round can close at any time.
    fn is_live(&self, tasks: &Tasks, checkpoints: &[Option<Arc<Checkpoint>>], live_lag: Duration) -> bool {
        let least_ms = self.began_at_ms.max(self.clock.moment().now_ms - live_lag.as_millis() as i64);
        (0u32..).zip(checkpoints).all(|(task, committed)| {
            let latest = tasks.get(&task).map(Task::checkpoint).or(committed.as_deref());
            latest.is_some_and(|latest| latest.tables_read_as_of_ms >= Some(least_ms))
        })
    }

    fn withdraw(&mut self, tasks: &mut Tasks) {
        self.proposed = None;
        tasks.values_mut().for_each(Task::lift_stopping_offsets);
    }

    /// Joins the latest proposal. If its tasks have made that one and it cannot keep to it, it makes the next.
    fn propose(&mut self, tasks: &mut Tasks, checkpoints: &[Option<Arc<Checkpoint>>]) -> u64 {
        let latest = latest_proposal(checkpoints);
        if let Some((own, task_count)) = self.proposed
            && own >= latest
            && task_count == tasks.len()
        {
            return own;
        }
        let spent = tasks.values().map(|task| task.checkpoint().proposal).max().unwrap_or(0);
        let proposal = latest.max(spent.max(self.outdated_proposal) + 1);
        self.proposed = Some((proposal, tasks.len()));
        tasks.values_mut().for_each(|task| task.propose(proposal));
        proposal
    }
}

fn latest_proposal(checkpoints: &[Option<Arc<Checkpoint>>]) -> u64 {
    checkpoints.iter().flatten().map(|checkpoint| checkpoint.proposal).max().unwrap_or(0)
}

fn holds_for_all(checkpoints: &[Option<Arc<Checkpoint>>], holds: impl Fn(&Checkpoint) -> bool) -> bool {
    checkpoints.iter().all(|known| known.as_deref().is_some_and(&holds))
}
