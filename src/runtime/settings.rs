//! What `run` was told, and how its memory is shared out.

use std::sync::Arc;
use std::time::Duration;

use crate::format::Schemas;

#[derive(Clone)]
pub struct Settings {
    pub threads: usize,
    pub memory: usize,
    pub commit_interval: Duration,
    /// How much work that input does not bound goes in one commit, or one write of a restore. By default, a task's share of the budget.
    pub step_bytes: Option<usize>,
    pub standbys: usize,
    pub accept_data_loss: bool,
    /// The URL at which other instances reach this one.
    pub address: String,
    pub schemas: Arc<Schemas>,
}

impl Settings {
    /// RocksDB's block cache, indexes and write buffers. The column cache takes a quarter as much again.
    pub fn storage_budget(&self) -> usize {
        self.memory / 4
    }

    /// All tasks' caches of committed values.
    pub fn cache_budget(&self) -> usize {
        self.memory / 8
    }

    /// A worker commits early past this, or sooner if its commits grow to more than four times as much.
    pub fn pending_budget(&self) -> usize {
        self.memory / 32 / self.threads
    }

    /// What a restore writes at once. A task that is being restored has no use yet for its share of the cache.
    pub fn restore_step_bytes(&self, tasks: usize) -> usize {
        self.step_bytes.unwrap_or(self.cache_budget() / tasks)
    }

    /// The changes that may wait for one follower. Those of a view share them.
    pub fn follower_budget(&self) -> usize {
        self.memory / 32
    }

    /// A page of rows or events ends early past this.
    pub fn page_bytes(&self) -> usize {
        (self.memory / 64).clamp(1 << 20, 16 << 20)
    }

    /// Each reader's queue. What a fetch adds to it, the program and the allocator's slack take the rest.
    pub fn fetch_budget(&self) -> usize {
        self.memory / 32 / self.threads
    }
}
