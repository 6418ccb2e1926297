//! How far the sources have been read, and what they had lost by then.

use std::collections::BTreeSet;

use crate::exchange::Partitioner;
use crate::plan::{Plan, RelationId};
use crate::runtime::cluster::state::ClusterState;
use crate::runtime::deploy::manifest::Manifest;
use crate::runtime::topic_state::TopicState;
use crate::task::Position;
use crate::topology::Source;

/// A source's partition, as of its task's last commit.
pub struct PartitionStatus {
    pub source: RelationId,
    pub partition: i32,
    /// Offsets not yet committed.
    pub lag: i64,
    pub position: Position,
    /// Whether the source's event time is waiting for this partition.
    pub holds_time_back: bool,
}

pub fn partition_statuses(
    plan: &Plan,
    partitioner: &Partitioner,
    topics: &TopicState,
    cluster: &ClusterState,
) -> Vec<PartitionStatus> {
    let ends = topics.source_ends.lock().clone();
    let checkpoints = cluster.checkpoints().clone();
    let mut all = Vec::new();
    for (source, Source { topic, .. }) in plan.declared_sources().iter_enumerated() {
        let id = &plan.relations[source].id;
        let mut statuses = Vec::new();
        for (partition, end) in ends.iter().filter(|(partition, _)| *partition.topic == **topic) {
            let checkpoint = checkpoints[partitioner.reader_of(partition.index) as usize].as_ref();
            let position = checkpoint.and_then(|checkpoint| checkpoint.partition(id, partition.index));
            let position = position.copied().unwrap_or_default();
            let lag = (end.offset - position.next).max(0);
            statuses.push(PartitionStatus {
                source,
                partition: partition.index,
                lag,
                position,
                holds_time_back: false,
            });
        }
        let has_watermark = plan.source_clocks().any(|node| plan.nodes[node].owner == source);
        if has_watermark {
            let active = statuses.iter_mut().filter(|status| !status.position.is_idle);
            if let Some(slowest) = active.min_by_key(|status| status.position.event_time) {
                slowest.holds_time_back = true;
            }
        }
        all.extend(statuses);
    }
    all
}

/// When the oldest record that a relation's sources have yet to commit was first seen. `None` if there is none.
pub fn unread_since_ms(
    plan: &Plan,
    partitioner: &Partitioner,
    topics: &TopicState,
    cluster: &ClusterState,
    relation: RelationId,
) -> Option<i64> {
    let checkpoints = cluster.checkpoints().clone();
    let arrivals = topics.arrivals.lock();
    let mut times = Vec::new();
    for source in plan.sources_of(relation) {
        let own = arrivals.iter().filter(|(partition, _)| *partition.topic == *plan.sources[source].topic);
        for (partition, arrivals) in own {
            let checkpoint = checkpoints[partitioner.reader_of(partition.index) as usize].as_ref();
            let next = checkpoint.and_then(|it| it.position(&plan.relations[source].id, partition.index));
            times.extend(arrivals.seen_at_ms(next.unwrap_or(0)));
        }
    }
    times.into_iter().min()
}

/// The topics that had lost their oldest records when a relation read them.
pub fn missing_history<'a>(
    plan: &'a Plan,
    manifest: &'a Manifest,
    cluster: &ClusterState,
    relation: RelationId,
) -> BTreeSet<&'a str> {
    let checkpoints = cluster.checkpoints();
    let has_gap = |&source: &RelationId| {
        // A copy that has been dropped was of its reader's epoch.
        let epochs = plan.upstream_of(relation).map(|input| plan.relations[input].epoch);
        let ids = epochs.map(|epoch| plan.lineage.state_id(&plan.relations[source].name, epoch));
        let has_gap_in =
            |id: String| checkpoints.iter().flatten().any(|at| at.sources.get(&id).is_some_and(|it| it.has_gap));
        ids.collect::<BTreeSet<_>>().into_iter().any(has_gap_in)
    };
    let with_gaps = plan.sources_of(relation).into_iter().filter(has_gap).map(|source| &plan.sources[source].topic);
    let build = manifest.lineage.builds.get(&plan.relations[relation].name.to_lowercase());
    let missing_at_build = build.into_iter().flat_map(|build| &build.missing_history);
    missing_at_build.chain(with_gaps).map(String::as_str).collect()
}
