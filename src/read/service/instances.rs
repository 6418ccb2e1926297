//! Which instance answers a read, and for how long a read waits while tasks are handed over.
//!
//! A process has a new instance in each epoch.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::consistency::RETRY_PAUSE;
use super::{Consistency, Current, ReadService};
use crate::read::QueryError;
use crate::runtime::{Instance, MemberAssignment};

/// How long it takes to hear that another instance has left.
const NOTICE_TIME: Duration = Duration::from_secs(2);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn peers_of(instance: &Instance) -> Vec<MemberAssignment> {
    let mut members = instance.cluster.members();
    members.retain(|member| member.instance != instance.id());
    members
}

impl ReadService {
    pub fn set_instance(&self, instance: Arc<Instance>) {
        *self.instance.write() = Current::Running(instance);
    }

    /// Until its successor is set, it only finishes the reads that have begun.
    pub fn end_instance(&self, instance: Arc<Instance>) {
        *self.instance.write() = Current::Changing(instance, Instant::now());
    }

    /// Whether or not it can answer yet.
    pub fn any_instance(&self) -> Option<Arc<Instance>> {
        if let Current::Running(instance) = &*self.instance.read() { Some(instance.clone()) } else { None }
    }

    pub fn instance(&self) -> Result<Arc<Instance>, QueryError> {
        // Until it has joined, it cannot tell whether a view of its own topology is about to exist.
        let can_answer =
            |instance: &Arc<Instance>| instance.cluster.assignment().is_some() || instance.runs_own_topology();
        let instance = self.any_instance().filter(can_answer);
        instance.ok_or_else(|| {
            QueryError::unavailable("the instance is still connecting to Kafka, or changing its topology")
        })
    }

    /// Waits for it, if the topology is changing.
    pub async fn next_instance(&self) -> Result<Arc<Instance>, QueryError> {
        self.with_retries(&Consistency::default(), || async { self.instance() }).await
    }

    /// The one that has the newest state to show. A read that `waits` needs the one that takes input.
    pub(in crate::read) fn reading_instance(&self, waits: bool) -> Result<Arc<Instance>, QueryError> {
        self.any_instance()
            .filter(|_| !waits)
            .and_then(|instance| instance.stand_in())
            .map_or_else(|| self.instance(), Ok)
    }

    /// For a peer's share of a read. An instance of the first release names no epoch.
    pub(in crate::read) fn instance_at(&self, epoch: Option<u32>) -> Result<Arc<Instance>, QueryError> {
        let Some(epoch) = epoch else { return self.instance() };
        let predecessor = match &*self.instance.read() {
            Current::Running(instance) => instance.epochs.predecessor.lock().clone(),
            Current::Changing(ended, _) => Some(ended.clone()),
            Current::Starting => None,
        };
        let found =
            [self.instance().ok(), predecessor].into_iter().flatten().find(|instance| instance.plan.epoch == epoch);
        found.ok_or_else(|| QueryError::unavailable("the instances have different topologies; it is changing"))
    }

    /// Once it has been, a task that restores does not change that: any instance answers for every task.
    pub fn is_ready(&self) -> bool {
        if matches!(&*self.instance.read(), Current::Changing(_, since) if since.elapsed() > HANDOVER_TIMEOUT) {
            return false;
        }
        let instance = self.any_instance();
        let is_running = instance.as_ref().is_some_and(|instance| instance.is_ready());
        let has_been_ready = self.has_been_ready.fetch_or(is_running, Ordering::Relaxed);
        is_running || (has_been_ready && !instance.is_some_and(|instance| instance.has_withdrawn()))
    }

    /// A client that waits for input is willing to wait for a restore too. Any other waits for a handover.
    pub(in crate::read) async fn with_retries<T, F: Future<Output = Result<T, QueryError>>>(
        &self,
        consistency: &Consistency,
        attempt: impl Fn() -> F,
    ) -> Result<T, QueryError> {
        let began = Instant::now();
        loop {
            let error = match attempt().await {
                Err(error) if error.is_transient() && self.is_going_on() => error,
                outcome => return outcome,
            };
            if consistency.waits() {
                consistency.check_deadline()?;
            } else if matches!(error, QueryError::Backfilling(_))
                || !self.may_be_handing_over(began.elapsed())
                || consistency.is_about_to_end()
            {
                return Err(error);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn is_going_on(&self) -> bool {
        match &*self.instance.read() {
            Current::Starting => false,
            Current::Running(instance) => !instance.is_leaving(),
            Current::Changing(..) => true,
        }
    }

    fn may_be_handing_over(&self, waited: Duration) -> bool {
        let is_changing =
            |instance: Arc<Instance>| instance.is_rebalancing() || instance.cluster.assignment_age() < HANDOVER_TIMEOUT;
        waited < NOTICE_TIME || (waited < HANDOVER_TIMEOUT && self.any_instance().is_none_or(is_changing))
    }
}
