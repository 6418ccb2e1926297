//! What a task is told when it starts, besides the plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::broker::WriteLimits;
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
}
