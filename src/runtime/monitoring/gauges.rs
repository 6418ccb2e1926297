//! The metrics that are read from an instance when they are asked for.

use std::time::Duration;

use prometheus::{Gauge, GaugeVec, IntGaugeVec, Registry, TextEncoder};

use super::health::Health;
use super::metrics::{Metrics, options, register};
use super::sizes::Sizes;
use crate::plan::{Plan, RelationId};
use crate::runtime::cluster::state::ClusterState;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::{Cause, Clock, PartitionStatus, Role, SinkStatus};
use crate::task::{Backfill, Outstanding};

/// What the gauges are read from.
pub struct Gauges<'a> {
    pub plan: &'a Plan,
    pub clock: &'a dyn Clock,
    pub replicas: &'a Replicas,
    pub cluster: &'a ClusterState,
    pub health: &'a Health,
    pub partitions: &'a [PartitionStatus],
    pub runs_own_topology: bool,
    pub freshness: &'a [(RelationId, Option<Duration>)],
    pub sizes: &'a Sizes,
    pub sinks: &'a [SinkStatus],
}

impl Gauges<'_> {
    /// In Prometheus's text format. Gauges are read now, and cover only this instance's tasks.
    pub fn render_with(&self, metrics: &Metrics) -> String {
        let gauges = Registry::new();
        self.add_source_gauges(&gauges);
        self.add_deployment_gauges(&gauges);
        self.add_view_gauges(&gauges);
        self.add_sink_gauges(&gauges);
        self.add_round_gauges(&gauges);
        self.add_health_gauges(&gauges);
        self.add_task_gauges(&gauges);
        let families = [metrics.registry.gather(), gauges.gather()].concat();
        TextEncoder::new().encode_to_string(&families).expect("gathered families have metrics")
    }

    fn add_source_gauges(&self, registry: &Registry) {
        let gauges = |name, labels: &[&str], help| register(registry, IntGaugeVec::new(options(name, help), labels));
        let lag = gauges(
            "source_lag_records",
            &["source", "partition"],
            "Offsets in a source partition that are not yet committed.",
        );
        let by_partition = |name, help| gauges(name, &["source", "partition"], help);
        let time_lag =
            by_partition("event_time_lag_seconds", "The wall clock, less the greatest event time in a partition.");
        let idle = by_partition("partition_idle", "1 if a partition is silent, and no longer holds windows open.");
        let holding =
            by_partition("partition_holds_time_back", "1 for the partition that its source's event time waits for.");
        for status in self.partitions {
            if self.replicas.of_partition(status.partition).status().role != Role::Active {
                continue;
            }
            let labels = [&self.plan.sources[status.source].name, &status.partition.to_string()];
            lag.with_label_values(&labels).set(status.lag);
            idle.with_label_values(&labels).set(status.position.is_idle.into());
            holding.with_label_values(&labels).set(status.holds_time_back.into());
            if let Some(at) = status.position.event_time {
                time_lag.with_label_values(&labels).set((self.clock.now_ms() - at / 1000) / 1000);
            }
        }
    }

    fn add_deployment_gauges(&self, registry: &Registry) {
        let gauges = |name, labels: &[&str], help| register(registry, IntGaugeVec::new(options(name, help), labels));
        let backfilling = gauges("backfilling", &["name"], "1 while a new or rebuilt view or source is not yet whole.");
        let unread = gauges(
            "backfill_remaining_records",
            &["name"],
            "Source offsets that its backfill has yet to read, in all tasks.",
        );
        for (index, relation) in self.plan.declared() {
            let backfill = Backfill::of(self.plan, index, &self.cluster.checkpoints());
            backfilling.with_label_values(&[&relation.name]).set(backfill.is_some().into());
            unread.with_label_values(&[&relation.name]).set(backfill.map_or(0, |backfill| backfill.remaining));
        }
        gauges("topology_pending", &[], "1 while the instance runs another topology than it was started with.")
            .with_label_values::<&str>(&[])
            .set((!self.runs_own_topology).into());
    }

    fn add_view_gauges(&self, registry: &Registry) {
        let gauges = |name, labels: &[&str], help| register(registry, GaugeVec::new(options(name, help), labels));
        let rows = gauges("view_rows", &["name", "task"], "A table's rows in a task.");
        let bytes = gauges("view_bytes", &["name", "task"], "The state of a view or source in a task, uncompressed.");
        let behind =
            gauges("view_freshness_seconds", &["name"], "For how long there has been input that it does not show.");
        for &(relation, freshness) in self.freshness {
            let name = &self.plan.relations[relation].name;
            if let Some(freshness) = freshness {
                behind.with_label_values(&[name]).set(freshness.as_secs_f64());
            }
            for (task, size) in self.sizes.of(relation) {
                let Some(size) = size else { continue };
                let labels = [name, &task.to_string()];
                bytes.with_label_values(&labels).set(size.bytes as f64);
                if let Some(count) = size.rows {
                    rows.with_label_values(&labels).set(count as f64);
                }
            }
        }
    }

    fn add_sink_gauges(&self, registry: &Registry) {
        let gauges = |name, help| register(registry, GaugeVec::new(options(name, help), &["view"]));
        let lag = gauges("sink_lag_seconds", "For how long a view has had a change that its sink's table lacks.");
        let failing = gauges("sink_failing", "1 while a sink cannot write; /v1/status has the reason.");
        for sink in self.sinks {
            lag.with_label_values(&[&sink.view]).set(sink.lag_ms.unwrap_or(0) as f64 / 1000.0);
            failing.with_label_values(&[&sink.view]).set(sink.state.is_failing().into());
        }
    }

    fn add_round_gauges(&self, registry: &Registry) {
        let round = self.cluster.round_status();
        let help = "For how long input has been taken that reads and published tables do not show yet.";
        register(registry, Gauge::with_opts(options("round_age_seconds", help))).set(round.age.as_secs_f64());
        let help = "The tasks, on any instance, that the round under way waits for.";
        let awaited = register(registry, IntGaugeVec::new(options("round_awaited_tasks", help), &["reason"]));
        for reason in Outstanding::REASONS {
            let count = round.waits_for.iter().filter(|(_, what)| what.reason() == reason).count();
            awaited.with_label_values(&[reason]).set(count as i64);
        }
    }

    fn add_health_gauges(&self, registry: &Registry) {
        let gauges = |name, labels: &[&str], help| register(registry, IntGaugeVec::new(options(name, help), labels));
        let silence = gauges("kafka_silence_seconds", &[], "How long ago Kafka last said where the sources end.");
        silence.with_label_values::<&str>(&[]).set(self.health.kafka_silence(self.clock.uptime()).as_secs() as i64);
        let stalled = gauges("stalled", &["cause"], "1 while the instance cannot work; /v1/status has the reason.");
        let stalls = self.health.stalls(self.clock.uptime());
        for cause in Cause::ALL {
            // While Kafka is away, commits fail for that reason alone.
            let is_explained = cause == Cause::Commit && stalls.keys().next() != Some(&cause);
            stalled.with_label_values(&[cause.name()]).set((stalls.contains_key(&cause) && !is_explained).into());
        }
    }

    fn add_task_gauges(&self, registry: &Registry) {
        let gauges = |name, labels: &[&str], help| register(registry, IntGaugeVec::new(options(name, help), labels));
        let tasks = gauges("tasks", &["state"], "Tasks on this instance.");
        let remaining = gauges(
            "restore_remaining_records",
            &["task"],
            "Changelog offsets that a task or standby has yet to replay.",
        );
        let sizes = gauges("store_size_bytes", &["task"], "A task's store, in files and write buffers.");
        let memory = gauges(
            "memory_bytes",
            &["use"],
            "Memory in use, out of --memory. The block cache's figure includes the write buffers.",
        );

        for state in ["running", "restoring", "standby"] {
            tasks.with_label_values(&[state]);
        }
        for replica in self.replicas.iter() {
            let status = replica.status();
            let Some(state) = status.state() else { continue };
            tasks.with_label_values(&[state]).inc();
            remaining.with_label_values(&[replica.task.to_string()]).set(status.restore_remaining);
            sizes
                .with_label_values(&[replica.task.to_string()])
                .set(replica.store().map_or(0, |store| store.size_bytes() as i64));
            memory.with_label_values(&["value_cache"]).add(status.cache_bytes as i64);
        }
        memory.with_label_values(&["block_cache"]).set(self.replicas.storage().cache_bytes() as i64);
        memory.with_label_values(&["write_buffers"]).set(self.replicas.storage().write_buffer_bytes() as i64);
    }
}
