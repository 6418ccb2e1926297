//! Flushes the stores, deletes those that are no longer assigned here, and purges the repartition topic.

use std::sync::Arc;
use std::time::Duration;

use super::leftovers::Leftovers;
use crate::broker::{Broker, Partition};
use crate::plan::Plan;
use crate::runtime::clock::Every;
use crate::runtime::cluster::state::ClusterState;
use crate::runtime::lifecycle::Lifecycle;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::{Activity, Actor, Clock, Role};
use crate::task::Failure;

/// A copy that is no longer assigned is kept this long, in case its task comes back.
const UNASSIGNED_LIFETIME: Duration = Duration::from_secs(30 * 60);
/// While a task is down, its standby may have only the round before the last.
const REPLACED_PIN_LIFETIME: Duration = Duration::from_secs(10 * 60);

pub struct StoreMaintainer {
    plan: Arc<Plan>,
    broker: Arc<dyn Broker>,
    clock: Arc<dyn Clock>,
    replicas: Arc<Replicas>,
    cluster: Arc<ClusterState>,
    lifecycle: Arc<Lifecycle>,
    leftovers: Leftovers,
    tidying: Every,
    /// When each task was last seen to be assigned here.
    assigned_at: Vec<Duration>,
}

impl StoreMaintainer {
    pub fn new(
        plan: Arc<Plan>,
        broker: Arc<dyn Broker>,
        clock: Arc<dyn Clock>,
        replicas: Arc<Replicas>,
        cluster: Arc<ClusterState>,
        lifecycle: Arc<Lifecycle>,
        leftovers: Leftovers,
    ) -> Self {
        let assigned_at = vec![clock.uptime(); replicas.len()];
        Self { plan, broker, clock, replicas, cluster, lifecycle, leftovers, tidying: Every::seconds(30), assigned_at }
    }

    /// Flushes the stores, which bounds both what a crash replays and what an idle one holds in memory.
    fn tidy_stores(&mut self) -> Result<(), Failure> {
        let has_joined = self.cluster.assignment().is_some();
        for (replica, assigned_at) in self.replicas.iter().zip(&mut self.assigned_at) {
            replica.pins.lock().forget_replaced(self.clock.uptime().saturating_sub(REPLACED_PIN_LIFETIME));
            if let Some(store) = replica.store() {
                store.flush().map_err(|error| replica.record_failure(error.into()))?;
            }
            if replica.status().role != Role::None || !has_joined {
                *assigned_at = self.clock.uptime();
            } else if self.clock.uptime() > *assigned_at + UNASSIGNED_LIFETIME {
                replica.discard(self.replicas.storage())?;
            }
        }
        Ok(())
    }

    fn purge_repartition_topic(&self) -> Result<(), Failure> {
        let Self { replicas, cluster, plan, broker, .. } = self;
        let checkpoints = cluster.checkpoints().clone();
        let mut trims = Vec::new();
        for (replica, checkpoint) in replicas.iter().zip(checkpoints) {
            if replica.status().role == Role::Active
                && let Some(checkpoint) = checkpoint
                && checkpoint.repartition > 0
            {
                trims.push((Partition::new(&plan.topics.repartition, replica.task), checkpoint.repartition));
            }
        }
        // A failed purge only costs disk, even if it is an ACL that is missing.
        broker.trim(&trims).map_err(|error| Failure::Retry(error.to_string()))
    }
}

impl Actor for StoreMaintainer {
    fn step(&mut self) -> Activity {
        if self.lifecycle.is_stopping() {
            return Activity::Finished;
        }
        self.leftovers.release_predecessor();
        if self.tidying.is_due(&*self.clock) {
            match self
                .tidy_stores()
                .and_then(|()| self.purge_repartition_topic())
                .and_then(|()| self.leftovers.delete())
            {
                Ok(()) => {}
                Err(failure @ Failure::Disk(_)) => self.lifecycle.note_disk_failure(&failure),
                Err(failure) => tracing::warn!("housekeeping will try again later: {failure}"),
            }
        }
        Activity::Idle(Duration::from_millis(500))
    }
}
