//! Puts an assignment into effect on this instance: gives each replica its role, and each worker its share of the tasks.

use std::sync::Arc;

use prometheus::IntCounter;

use super::assignment::{Assignment, MemberAssignment};
use super::state::ClusterState;
use super::worker_assignments::WorkerAssignments;
use crate::broker::Membership;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::{Clock, Role};

pub struct LocalTasks {
    pub clock: Arc<dyn Clock>,
    pub replicas: Arc<Replicas>,
    pub workers: Arc<WorkerAssignments>,
    pub cluster: Arc<ClusterState>,
    pub rebalances: IntCounter,
}

impl LocalTasks {
    /// `assigned` is this instance's part of `assignment`. The workers must have let go of their tasks.
    pub fn apply(&self, assignment: &Arc<Assignment>, assigned: &MemberAssignment, membership: &Membership) {
        tracing::info!(
            "generation {} has {} instances; this one runs tasks {:?} and keeps standbys of {:?}",
            assignment.generation,
            assignment.members.len(),
            assigned.active,
            assigned.standby
        );
        self.set_roles(assigned);
        self.cluster.set_assignment(Some(assignment.clone()));
        self.workers.assign(assigned, membership);
        self.rebalances.inc();
        self.workers.notify();
    }

    fn set_roles(&self, assigned: &MemberAssignment) {
        for replica in self.replicas.iter() {
            let role = role_of(assigned, replica.task);
            if role == Role::None {
                replica.invalidate();
            }
            replica.update(|status| {
                status.role = role;
                match status.role {
                    Role::Active => return,
                    Role::Standby if status.is_current => status.complete_as_of_ms = Some(self.clock.now_ms()),
                    Role::Standby | Role::None => {}
                }
                status.note_change();
                status.restore_remaining = 0;
                status.restore_total = 0;
                status.cache_bytes = 0;
            });
            if !assigned.active.contains(&replica.task) {
                replica.append_queue.lock().take_appends();
            }
        }
    }

    /// Says whether the workers have all let go of their tasks.
    pub fn pause(&self) -> bool {
        self.workers.revoke()
    }

    /// Makes every replica unfit to read.
    pub fn invalidate(&self) {
        for replica in self.replicas.iter() {
            replica.invalidate();
        }
    }
}

fn role_of(assigned: &MemberAssignment, task: u32) -> Role {
    if assigned.active.contains(&task) {
        Role::Active
    } else if assigned.standby.contains(&task) {
        Role::Standby
    } else {
        Role::None
    }
}
