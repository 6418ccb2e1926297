//! An instance's replicas, and the storage that they share.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::RwLock;

use super::replica::TaskReplica;
use crate::exchange::Partitioner;
use crate::state::Storage;
use crate::task::Failure;

/// One for every task, whether or not it is assigned here. As a slice, it is indexed by task.
pub struct Replicas {
    by_task: Vec<TaskReplica>,
    partitioner: Partitioner,
    storage: Arc<Storage>,
    /// A worker holds it while it replaces its tasks' pins, so that a read finds all of them replaced or none.
    pub showing: RwLock<()>,
}

impl Deref for Replicas {
    type Target = [TaskReplica];

    fn deref(&self) -> &[TaskReplica] {
        &self.by_task
    }
}

impl Replicas {
    pub fn new(by_task: Vec<TaskReplica>, partitioner: Partitioner, storage: Arc<Storage>) -> Self {
        Self { by_task, partitioner, storage, showing: RwLock::default() }
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    /// The task that reads the partitions with this index.
    pub fn task_of(&self, partition: i32) -> u32 {
        self.partitioner.reader_of(partition)
    }

    pub fn of_partition(&self, partition: i32) -> &TaskReplica {
        &self.by_task[self.task_of(partition) as usize]
    }

    /// Notes a corruption as that of the task that failed, and passes the failure on.
    pub fn record_failure(&self, (task, failure): (u32, Failure)) -> Failure {
        self.by_task[task as usize].record_failure(failure)
    }

    /// So that the next start need not replay what they hold.
    pub fn flush_stores(&self) {
        for store in self.by_task.iter().filter_map(TaskReplica::store) {
            if let Err(error) = store.flush() {
                tracing::warn!("a store was not flushed, so the next start replays more: {error}");
            }
        }
    }
}
