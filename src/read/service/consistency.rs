//! How recent an answer must be, and how long its client will wait for that.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Lane;
use crate::plan::RelationId;
use crate::read::freshness::least_state;
use crate::read::{AsOf, Goal, QueryError, Scope, Wait};
use crate::runtime::Instance;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
pub const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Consistency {
    goal: Goal,
    /// What an earlier answer was as of.
    at_least: Option<AsOf>,
    allows_stale: bool,
    deadline: Instant,
    /// Whether the client has set the deadline, which then holds for the whole request, and not only for its wait.
    has_timeout: bool,
}

fn not_caught_up() -> QueryError {
    QueryError::TimedOut("the view did not catch up within `timeout`; see /v1/status")
}

pub fn stopping() -> QueryError {
    QueryError::unavailable("the instance is stopping, or changing its topology")
}

impl Default for Consistency {
    fn default() -> Self {
        Self::new(Goal::default(), None, false, None)
    }
}

impl Consistency {
    /// The time counts from now.
    pub fn new(goal: Goal, at_least: Option<AsOf>, allows_stale: bool, timeout: Option<Duration>) -> Self {
        let deadline = Instant::now() + timeout.unwrap_or(DEFAULT_TIMEOUT);
        Self { goal, at_least, allows_stale, deadline, has_timeout: timeout.is_some() }
    }

    pub fn waits(&self) -> bool {
        self.waits_for_input() || self.at_least.is_some()
    }

    fn waits_for_input(&self) -> bool {
        self.goal.fresh || !self.goal.after.is_empty()
    }

    /// For the read itself.
    pub(super) async fn in_time<T>(&self, work: impl Future<Output = Result<T, QueryError>>) -> Result<T, QueryError> {
        if !self.has_timeout {
            return work.await;
        }
        let too_slow = |_| QueryError::TimedOut("the read did not end within `timeout`");
        tokio::time::timeout_at(self.deadline, work).await.map_err(too_slow)?
    }

    /// For a part of the wait.
    pub(super) async fn wait_for<T>(&self, work: impl Future<Output = Result<T, QueryError>>) -> Result<T, QueryError> {
        tokio::time::timeout_at(self.deadline, work).await.map_err(|_| not_caught_up())?
    }

    pub(super) fn check_deadline(&self) -> Result<(), QueryError> {
        if Instant::now() > self.deadline { Err(not_caught_up()) } else { Ok(()) }
    }

    /// Whether there is no time for another try.
    pub(super) fn is_about_to_end(&self) -> bool {
        Instant::now() + 2 * RETRY_PAUSE > self.deadline
    }

    /// What may be read of these tasks, once any wait is over.
    pub async fn scope(
        &self,
        instance: &Arc<Instance>,
        relation: RelationId,
        tasks: Range<u32>,
    ) -> Result<Scope, QueryError> {
        let sequences = self.catch_up(instance, Some(relation)).await?;
        let least = match &self.at_least {
            Some(as_of) => self.wait_for(await_commits(as_of, instance, relation)).await?,
            None => AsOf::default(),
        };
        let sequence_of = |task: u32| sequences[task as usize].max(least.commits.get(&task).copied().unwrap_or(0));
        Ok(Scope {
            allow_stale: self.allows_stale && !self.waits(),
            tasks: tasks.map(|task| (task, sequence_of(task))).collect(),
            least_round: least.round,
            is_exact: false,
            needs_whole_round: false,
            epoch: Some(instance.plan.epoch),
        })
    }

    /// Gives the least checkpoint sequence at which each task may be read.
    pub(super) async fn catch_up(
        &self,
        instance: &Arc<Instance>,
        relation: Option<RelationId>,
    ) -> Result<Vec<u64>, QueryError> {
        if !self.waits_for_input() {
            return Ok(vec![0; instance.tasks() as usize]);
        }
        let wait = Wait::new(instance, relation, self.goal.clone())?;
        self.wait_for(poll_until_reached(wait, instance)).await
    }
}

async fn await_commits(as_of: &AsOf, instance: &Instance, relation: RelationId) -> Result<AsOf, QueryError> {
    let mut commits = instance.cluster.watch_checkpoints();
    loop {
        if let Some(least) = least_state(as_of, instance, relation)? {
            return Ok(least);
        }
        if instance.lifecycle.is_stopping() {
            return Err(stopping());
        }
        _ = commits.changed().await;
    }
}

async fn poll_until_reached(mut wait: Wait, instance: &Arc<Instance>) -> Result<Vec<u64>, QueryError> {
    let mut commits = instance.cluster.watch_checkpoints();
    loop {
        let outcome;
        if wait.will_block() {
            let instance = instance.clone();
            (outcome, wait) = Lane::Broker.run(move || (wait.poll(&instance), wait)).await?;
        } else {
            outcome = wait.poll(instance);
        }
        match outcome {
            Ok(Some(sequences)) => return Ok(sequences),
            Ok(None) if instance.lifecycle.is_stopping() => return Err(stopping()),
            Ok(None) if wait.will_block() => {}
            Ok(None) => _ = commits.changed().await,
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}
