//! Holds what an instance counts, and answers how it is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use typed_index_collections::TiVec;

use super::gauges::Gauges;
use super::health::Health;
use super::metrics::Metrics;
use super::sink_status::SinkStatus;
use super::sizes::Sizes;
use super::source_warnings::SourceWarnings;
use super::sources::{self, PartitionStatus};
use crate::exchange::Partitioner;
use crate::plan::{Plan, RelationId};
use crate::runtime::Clock;
use crate::runtime::cluster::state::ClusterState;
use crate::runtime::deploy::manifest::Manifest;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::topic_state::TopicState;
use crate::task::Backfill;

/// Kafka is asked every two seconds.
const USUAL_SILENCE: Duration = Duration::from_secs(5);

/// The parts that it reports on.
pub struct Monitored {
    pub plan: Arc<Plan>,
    pub manifest: Arc<Manifest>,
    pub partitioner: Partitioner,
    pub clock: Arc<dyn Clock>,
    pub replicas: Arc<Replicas>,
    pub cluster: Arc<ClusterState>,
    pub topics: Arc<TopicState>,
    pub runs_own_topology: bool,
}

pub struct Monitoring {
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
    pub sizes: Sizes,
    /// Those that run here.
    pub sinks: Mutex<BTreeMap<RelationId, SinkStatus>>,
    /// By source.
    pub source_warnings: Arc<TiVec<RelationId, SourceWarnings>>,
    parts: Monitored,
}

impl Monitoring {
    pub fn new(parts: Monitored, metrics: Metrics, health: Arc<Health>) -> Self {
        let Monitored { plan, clock, replicas, .. } = &parts;
        let source_warnings = plan.declared_sources().iter().zip(&plan.relations).map(SourceWarnings::new).collect();
        Self {
            metrics: Arc::new(metrics),
            health,
            sizes: Sizes::new(plan.clone(), clock.clone(), replicas.clone()),
            sinks: Mutex::default(),
            source_warnings: Arc::new(source_warnings),
            parts,
        }
    }

    /// Why the instance cannot work, if it is stalled.
    pub fn stall(&self) -> Option<String> {
        self.health.stalls(self.parts.clock.uptime()).into_values().next()
    }

    /// For how long there has been input that a relation does not show. `None` while it shows nothing at all.
    pub fn freshness(&self, relation: RelationId) -> Option<Duration> {
        let Monitored { plan, partitioner, clock, cluster, topics, .. } = &self.parts;
        if !cluster.have_all_started() || Backfill::of(plan, relation, &cluster.checkpoints()).is_some() {
            return None;
        }
        let since_ms = sources::unread_since_ms(plan, partitioner, topics, cluster, relation);
        let unread_ms = since_ms.map_or(0, |since_ms| (clock.now_ms() - since_ms).max(0));
        // Nothing is known of what has arrived while Kafka is silent.
        let silence = Some(self.health.kafka_silence(clock.uptime())).filter(|&silence| silence > USUAL_SILENCE);
        let round = cluster.round_status();
        let unshown = if plan.is_lagging(relation) { round.lagging_age } else { round.age };
        Some(Duration::from_millis(unread_ms as u64).max(unshown).max(silence.unwrap_or_default()))
    }

    pub fn missing_history(&self, relation: RelationId) -> BTreeSet<&str> {
        let Monitored { plan, manifest, cluster, .. } = &self.parts;
        sources::missing_history(plan, manifest, cluster, relation)
    }

    pub fn partitions(&self) -> Vec<PartitionStatus> {
        let Monitored { plan, partitioner, cluster, topics, .. } = &self.parts;
        sources::partition_statuses(plan, partitioner, topics, cluster)
    }

    pub fn render_metrics(&self) -> String {
        let Monitored { plan, clock, replicas, cluster, runs_own_topology, .. } = &self.parts;
        let partitions = self.partitions();
        let freshness = Vec::from_iter(plan.served().map(|(relation, _)| (relation, self.freshness(relation))));
        let sinks = Vec::from_iter(self.sinks.lock().values().cloned());
        let gauges = Gauges {
            freshness: &freshness,
            sizes: &self.sizes,
            sinks: &sinks,
            plan,
            clock: &**clock,
            replicas,
            cluster,
            health: &self.health,
            partitions: &partitions,
            runs_own_topology: *runs_own_topology,
        };
        gauges.render_with(&self.metrics)
    }
}
