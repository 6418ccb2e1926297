//! This instance's copy of one task's state, and whether it may be read.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::followers::{Followers, PendingNews};
use super::pins::Pins;
use crate::plan::Plan;
use crate::runtime::append::queue::AppendQueue;
use crate::state::{Storage, Store};
use crate::task::{Failure, Pin};

/// A store that is corrupt again after this many rebuilds got it from its changelog.
const MAX_REBUILDS: u32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    None,
    Active,
    Standby,
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub role: Role,
    /// Whether it is this instance's task, restored, and between two commits.
    pub is_current: bool,
    /// The checkpoint that a current store is at.
    pub sequence: u64,
    /// Whether a journal's earlier events are still being read.
    pub is_indexing: bool,
    /// The checkpoint at which this instance last took over. An earlier pin may lack what another owner has shown.
    pub owned_since: u64,
    /// When its last commit began, by the uptime.
    pub confirmed_at: Duration,
    /// When the lease of any earlier owner is over.
    pub alone_from: Duration,
    /// When the store last held all that was committed. `None` while it has never done so.
    pub complete_as_of_ms: Option<i64>,
    /// For a standby: when it first read something that its last pin lacks.
    pub unpinned_since_ms: Option<i64>,
    /// Changelog offsets still to replay, and how many there were at first.
    pub restore_remaining: i64,
    pub restore_total: i64,
    pub cache_bytes: usize,
    /// Why the store must be rebuilt.
    pub corruption: Option<String>,
    pub rebuilds: u32,
    /// Counts the times that the store has stopped being current, or complete.
    pub invalidations: u64,
}

impl Status {
    /// As `/v1/status` and the metrics name it.
    pub fn state(&self) -> Option<&'static str> {
        match self.role {
            Role::None => None,
            Role::Active => Some(if self.is_current { "running" } else { "restoring" }),
            Role::Standby => Some("standby"),
        }
    }

    /// Call before a write that may leave the store partway through a commit.
    pub fn note_change(&mut self) {
        if self.is_current {
            self.invalidations += 1;
        }
        self.is_current = false;
    }
}

pub struct TaskReplica {
    pub task: u32,
    pub followers: Mutex<Followers>,
    /// Locked after the followers, if both are.
    pub pins: Mutex<Pins>,
    pub append_queue: Mutex<AppendQueue>,
    store: Mutex<Option<Arc<Store>>>,
    status: Mutex<Status>,
}

impl TaskReplica {
    pub fn new(task: u32) -> Self {
        Self {
            task,
            followers: Mutex::default(),
            pins: Mutex::default(),
            append_queue: Mutex::default(),
            store: Mutex::default(),
            status: Mutex::default(),
        }
    }

    /// Takes the store along, and the followers of streams.
    pub fn successor(&self, plan: &Plan, next_plan: &Plan) -> Self {
        let status = Status { corruption: self.status().corruption, ..Status::default() };
        let followers = Mutex::new(self.followers.lock().take_streams(plan, next_plan));
        Self {
            store: Mutex::new(self.store.lock().take()),
            status: Mutex::new(status),
            followers,
            ..Self::new(self.task)
        }
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut self.status.lock())
    }

    pub fn store(&self) -> Option<Arc<Store>> {
        self.store.lock().clone()
    }

    /// Lets reads see a consistent state.
    pub fn show(&self, pin: Arc<Pin>, now: Duration) {
        self.pins.lock().show(pin, now);
    }

    /// Lets reads and followers see the local relations as the last commit has left them.
    pub fn show_latest(&self, pin: Arc<Pin>) {
        let mut followers = self.followers.lock();
        let mut news = PendingNews::default();
        followers.tell_tables(self.task, &pin, true, &mut news);
        news.send();
        self.pins.lock().set_latest(pin);
    }

    /// Call before the store loses data.
    pub fn invalidate(&self) {
        self.update(|status| {
            status.is_current = false;
            status.complete_as_of_ms = None;
            status.invalidations += 1;
        });
        *self.pins.lock() = Pins::default();
    }

    pub fn mark_corrupt(&self, reason: String) {
        self.update(|status| status.corruption = Some(reason));
        self.invalidate();
    }

    /// Opens the store, or makes an empty one in place of one that is missing or corrupt.
    pub fn open(&self, storage: &Storage) -> Result<Arc<Store>, Failure> {
        if let Some(reason) = self.status().corruption {
            if self.status().rebuilds == MAX_REBUILDS {
                return Err(Failure::Fatal(format!(
                    "the state of task {} is still corrupt after rebuilding it: {reason}",
                    self.task
                )));
            }
            self.discard(storage)?;
            tracing::warn!(
                "the local state of task {} is corrupt ({reason}); rebuilding it from the changelogs",
                self.task
            );
            self.update(|status| {
                status.corruption = None;
                status.rebuilds += 1;
            });
        }
        let mut store = self.store.lock();
        if let Some(open) = &*store {
            return Ok(open.clone());
        }
        let opened = Arc::new(storage.open(self.task).map_err(|error| self.record_failure(error.into()))?);
        *store = Some(opened.clone());
        Ok(opened)
    }

    /// Notes a corruption as this task's, and passes the failure on.
    pub fn record_failure(&self, failure: Failure) -> Failure {
        if let Failure::Corrupt(reason) = &failure {
            self.mark_corrupt(reason.clone());
        }
        failure
    }

    /// What the store has not flushed is lost.
    pub fn close(&self) -> Result<MutexGuard<'_, Option<Arc<Store>>>, Failure> {
        self.invalidate();
        let mut store = self.store.lock();
        if store.as_ref().is_some_and(|store| Arc::strong_count(store) > 1) {
            return Err(Failure::Retry(format!("the store of task {} is still being read", self.task)));
        }
        *store = None;
        Ok(store)
    }

    /// Deletes the local copy.
    pub fn discard(&self, storage: &Storage) -> Result<(), Failure> {
        let _kept_closed = self.close()?;
        if storage.has(self.task) {
            storage.remove(self.task)?;
        }
        Ok(())
    }

    /// The sum of the changelog offsets that the local copy has reached: more is fresher.
    pub fn progress(&self, plan: &Plan, storage: &Storage) -> Result<i64, Failure> {
        if !storage.has(self.task) {
            return Ok(0);
        }
        let store = self.open(storage)?;
        let mut sum = 0;
        for changelog in &plan.topics.changelogs {
            let position = store.mark(changelog.namespace).map_err(|error| self.record_failure(error.into()))?;
            sum += position.map_or(0, |position| position.next_offset);
        }
        Ok(sum)
    }
}
