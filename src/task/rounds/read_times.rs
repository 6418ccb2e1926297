//! The time by which a task's partitions are known to have been read to their ends. The clock goes no further, so
//! that a deadline does not pass while the record that meets it is waiting in a topic. Some lookups wait for it too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::broker::Partition;
use crate::plan::{Plan, RelationId};
use crate::task::{Checkpoint, ClusterView, End};

pub struct ReadTimes {
    sources: Vec<(RelationId, Arc<str>)>,
    partitions: BTreeMap<(RelationId, i32), ReadTime>,
}

struct ReadTime {
    as_of_ms: Option<i64>,
    /// Under load the latest end may never have been reached, so this one is not replaced until it has.
    awaited: End,
}

impl ReadTimes {
    pub fn new(plan: &Plan, sources: BTreeSet<RelationId>) -> Self {
        let sources = sources.into_iter().map(|source| (source, plan.sources[source].topic.as_str().into()));
        Self { sources: sources.collect(), partitions: BTreeMap::new() }
    }

    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Gives the time, if it has any sources and that is known.
    pub fn observe(&mut self, plan: &Plan, task: u32, cluster: &ClusterView, own: &Checkpoint) -> Option<i64> {
        if !self.has_sources() {
            return None;
        }
        let mut least = Some(cluster.moment.now_ms);
        // A clock that follows events is never ahead of the input.
        if !cluster.moment.follows_events {
            for (source, topic) in &self.sources {
                let id = &plan.relations[*source].id;
                let known = cluster.ends.range(Partition::new(topic, 0)..=Partition::new(topic, i32::MAX));
                let mut own_partitions =
                    known.map(|(partition, _)| partition.index).skip(task as usize).step_by(cluster.checkpoints.len());
                // A partition that has just been added is not being read yet.
                if own_partitions.any(|index| own.partition(id, index).is_none()) {
                    return None;
                }
                for (index, position) in own.positions_of(id) {
                    let time = cluster.ends.get(&Partition::new(topic, index)).and_then(|&latest| {
                        let first = ReadTime { as_of_ms: None, awaited: latest };
                        self.partitions.entry((*source, index)).or_insert(first).observe(position.next, latest)
                    });
                    least = least.min(time);
                }
            }
        }
        least
    }
}

impl ReadTime {
    fn observe(&mut self, next: i64, latest: End) -> Option<i64> {
        if let Some(reached) = [latest, self.awaited].into_iter().find(|end| end.offset <= next) {
            self.as_of_ms = self.as_of_ms.max(Some(reached.seen_at_ms));
            self.awaited = latest;
        }
        self.as_of_ms
    }
}
