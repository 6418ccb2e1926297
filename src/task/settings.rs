//! What a task is told when it starts, besides the plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::broker::{Partition, WriteLimits};
use crate::exchange::Partitioner;
use crate::plan::Plan;

pub struct TaskSettings {
    pub partitioner: Partitioner,
    pub topics: Arc<TopicSettings>,
    pub accept_data_loss: bool,
    /// If the state is to move to more tasks in this epoch.
    pub destination: Option<Arc<Destination>>,
    /// Instances that read only format 1 may still be in the group, so nothing may be stored that they would misread.
    pub keeps_to_format_1: bool,
}

/// The application as it will be after a move.
pub struct Destination {
    pub plan: Plan,
    pub partitioner: Partitioner,
}

/// What follows from the topics' settings in Kafka.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicSettings {
    pub limits: WriteLimits,
    /// For each source's topic that is compacted: its `delete.retention.ms`.
    pub tombstone_lives: BTreeMap<Arc<str>, i64>,
    /// `None` while the topic does not exist.
    pub history: Option<HistorySettings>,
    /// Whether compaction leaves the newest records of every changelog alone.
    pub has_compaction_lag: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistorySettings {
    pub partitions: u32,
    pub retention_ms: i64,
}

impl HistorySettings {
    /// An hour for a follower to come back in, the ten minutes that its position can be old, and a margin.
    pub const USUAL_RETENTION_MS: i64 = 90 * 60_000;

    /// Tasks share partitions once there are more of them than the topic began with.
    pub fn partition_of(&self, plan: &Plan, task: u32) -> Partition {
        Partition::new(&plan.topics.history, task % self.partitions)
    }
}
