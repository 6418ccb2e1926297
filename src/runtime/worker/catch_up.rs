//! Makes a round take all that was written up to one moment, if a lookup's events cannot wait for its table's topic.
//!
//! In a backlog, one partition can be read far ahead of another. Such events wait in their lookup until the round's
//! input has closed. So workers that are behind agree on a moment, and each reads to where its partitions ended then.

use std::sync::Arc;
use std::time::Duration;

use crate::plan::Plan;
use crate::runtime::Clock;
use crate::runtime::tasks::Tasks;
use crate::runtime::topic_state::TopicState;
use crate::task::{Checkpoint, Failure, Halt, Proposal, Stage, Task, has_closed, stage_of};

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
}

pub struct CatchUp {
    clock: Arc<dyn Clock>,
    topics: Arc<TopicState>,
    bounded_topics: Vec<Arc<str>>,
    /// However short a stop was, all that was written during it must be read.
    began_at_ms: i64,
    /// What it has made its tasks propose, and how many they were.
    proposed: Option<(Proposal, usize)>,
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
        Some(Self { looked_at: clock.uptime(), clock, topics, bounded_topics, began_at_ms, proposed: None })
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

        if self.is_live(tasks, checkpoints, live_lag) {
            self.withdraw(tasks);
            return Ok(Intake::Usual);
        }
        if stage_of(tasks) != Stage::Open {
            self.withdraw(tasks);
            return Ok(Intake::KeepOpen);
        }
        if checkpoints.iter().flatten().any(|checkpoint| has_closed(checkpoint, round)) {
            return Ok(Intake::CloseNow);
        }
        // The others may have taken their offsets long ago.
        if has_stalled && !tasks.values().any(Task::has_stopping_offsets) {
            self.withdraw(tasks);
        }
        let proposal = self.propose(round, tasks, checkpoints);
        if !holds_for_all(checkpoints, |checkpoint| checkpoint.proposal == Some(proposal)) {
            return Ok(Intake::Pause);
        }
        if !tasks.values().any(Task::has_stopping_offsets) {
            let ends = Arc::new(self.topics.refresh_stable_ends(&self.bounded_topics)?.into_iter().collect());
            tasks.values_mut().for_each(|task| task.stop_at(Arc::clone(&ends)));
        }
        let have_all_stopped = holds_for_all(checkpoints, |checkpoint| checkpoint.has_stopped);
        Ok(if have_all_stopped { Intake::CloseNow } else { Intake::KeepOpen })
    }

    /// Whether every task is so near the present that the round can close at any time.
    fn is_live(&self, tasks: &Tasks, checkpoints: &[Option<Arc<Checkpoint>>], live_lag: Duration) -> bool {
        let least_ms = self.began_at_ms.max(self.clock.moment().now_ms - live_lag.as_millis() as i64);
        (0u32..).zip(checkpoints).all(|(task, committed)| {
            let latest = tasks.get(&task).map(Task::checkpoint).or(committed.as_deref());
            latest.is_some_and(|latest| latest.halt > Halt::None || latest.tables_read_as_of_ms >= Some(least_ms))
        })
    }

    fn withdraw(&mut self, tasks: &mut Tasks) {
        self.proposed = None;
        tasks.values_mut().for_each(Task::lift_stopping_offsets);
    }

    /// Joins the latest proposal. If its tasks have made that one and it cannot keep to it, it makes the next.
    fn propose(&mut self, round: u64, tasks: &mut Tasks, checkpoints: &[Option<Arc<Checkpoint>>]) -> Proposal {
        let attempt_of = |checkpoint: &Checkpoint| match checkpoint.proposal {
            Some(proposal) if proposal.round == round => proposal.attempt,
            _ => 0,
        };
        let latest = checkpoints.iter().flatten().map(|checkpoint| attempt_of(checkpoint)).max().unwrap_or(0);
        if let Some((own, task_count)) = self.proposed
            && own.round == round
            && own.attempt >= latest
            && task_count == tasks.len()
        {
            return own;
        }
        let spent = tasks.values().map(|task| attempt_of(task.checkpoint())).max().unwrap_or(0);
        let proposal = Proposal { round, attempt: latest.max(spent + 1) };
        self.proposed = Some((proposal, tasks.len()));
        tasks.values_mut().for_each(|task| task.propose(proposal));
        proposal
    }
}

/// A halted task reads nothing more, so it does not count.
fn holds_for_all(checkpoints: &[Option<Arc<Checkpoint>>], holds: impl Fn(&Checkpoint) -> bool) -> bool {
    checkpoints.iter().all(|known| known.as_deref().is_some_and(|known| known.halt > Halt::None || holds(known)))
}
