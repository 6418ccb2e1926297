//! Whether an instance is running, and why it stopped.
//!
//! ```text
//! running --stop, fail or redeploy--> stopping --the coordinator has finished--> left
//! ```

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Clock;
use super::cluster::state::ClusterState;
use super::deploy::Agreement;
use super::monitoring::health::{Health, Subject};
use super::waker::Waker;
use crate::task::Failure;

pub struct Lifecycle {
    clock: Arc<dyn Clock>,
    waker: Arc<Waker>,
    health: Arc<Health>,
    cluster: Arc<ClusterState>,
    is_stopping: AtomicBool,
    has_left: AtomicBool,
    failure: OnceLock<Failure>,
    succession: OnceLock<Agreement>,
}

impl Lifecycle {
    pub fn new(clock: Arc<dyn Clock>, waker: Arc<Waker>, health: Arc<Health>, cluster: Arc<ClusterState>) -> Self {
        Self {
            clock,
            waker,
            health,
            cluster,
            is_stopping: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
            failure: OnceLock::new(),
            succession: OnceLock::new(),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.get()
    }

    /// If it has stopped only to change its topology: what to prepare its successor with.
    pub fn succession(&self) -> Option<Agreement> {
        self.succession.get().copied().filter(|_| self.failure().is_none())
    }

    /// Asks every actor to commit, hand over and finish.
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Ordering::Release);
        self.waker.wake_all();
        // Reads that wait for a checkpoint will get none.
        self.cluster.wake_watchers();
    }

    /// Only the first reason is kept: later ones tend to be its effects.
    pub(super) fn fail(&self, failure: Failure) {
        _ = self.failure.set(failure);
        self.stop();
    }

    /// Stops the instance, to go on in the next epoch.
    pub(super) fn redeploy(&self, agreement: Agreement) {
        if !self.is_stopping() {
            _ = self.succession.set(agreement);
            self.stop();
        }
    }

    /// Stops the instance if a failure calls for that, and otherwise notes the trouble. Says whether to try again.
    pub(super) fn take_failure(&self, subject: Subject, since: Duration, failure: &Failure) -> bool {
        match failure {
            Failure::Fatal(_) | Failure::BadData { .. } => self.fail(failure.clone()),
            Failure::Denied(_) if !self.health.has_worked() => self.fail(failure.clone()),
            Failure::Disk(_) => self.note_disk_failure(failure),
            Failure::Denied(_)
            | Failure::Retry(_)
            | Failure::Corrupt(_)
            | Failure::RecordRefused(_)
            | Failure::Overfull => {
                self.health.note(subject, since, failure.to_string());
                return true;
            }
        }
        false
    }

    pub(super) fn note_disk_failure(&self, failure: &Failure) {
        if !self.health.has(&Subject::Disk) {
            tracing::error!("{failure}. Leaving the group until it can be written");
        }
        self.health.note(Subject::Disk, self.clock.uptime(), failure.to_string());
        self.waker.wake_all();
    }

    pub(super) fn note_left(&self) {
        self.has_left.store(true, Ordering::Release);
        self.waker.wake_all();
    }

    pub(super) fn has_left(&self) -> bool {
        self.has_left.load(Ordering::Acquire)
    }
}
