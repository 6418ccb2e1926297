//! Prometheus metrics. Every label's values come from the topology, so there is a bounded number.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::{
    CounterVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
};
use typed_index_collections::TiVec;

use crate::plan::{Plan, Relation, RelationId, RelationRole};
use crate::task::{CommitStats, Outcome};

const SECONDS: [f64; 15] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0, 600.0];

#[derive(Clone)]
pub struct Metrics {
    pub rebalances: IntCounter,
    pub recoveries: IntCounter,
    pub registry_failures: IntCounter,
    pub restored: IntCounter,
    pub followers: IntGauge,
    pub slow_followers: IntCounter,
    pub index_reads: IntCounterVec,
    pub commit_duration: Histogram,
    pub http_duration: HistogramVec,
    pub registry: Registry,
    /// The names of the sources, and then of the views.
    names: TiVec<RelationId, String>,
    /// The relations that are counted. A copy has its original's name, and would count a record twice.
    declared: Vec<RelationId>,
    /// Of these, only the dead letters count.
    former_streams: Vec<RelationId>,
    records_in: IntCounterVec,
    skipped: IntCounterVec,
    records_out: IntCounterVec,
    changelog: IntCounterVec,
    dead_letters: IntCounterVec,
    late: IntCounterVec,
    cpu: CounterVec,
    exchanged: IntCounter,
    cache_reads: IntCounterVec,
    latency: Histogram,
    appends: IntCounterVec,
}

pub fn register<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> T {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("metric names are fixed, valid and distinct")
}

pub fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("viewstream")
}

impl Metrics {
    pub fn new(plan: &Plan) -> Self {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        let _ = registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()));
        let counter = |name, help| register(&registry, IntCounter::with_opts(options(name, help)));
        let counters = |name, label, help| register(&registry, IntCounterVec::new(options(name, help), &[label]));
        let seconds = |name, help| HistogramOpts::from(options(name, help)).buckets(SECONDS.to_vec());
        let histogram = |name, help| register(&registry, Histogram::with_opts(seconds(name, help)));
        let http = HistogramVec::new(
            seconds("http_request_duration_seconds", "Time to answer a request."),
            &["route", "status"],
        );
        let is_former = |&index: &RelationId| matches!(plan.relations[index].role, RelationRole::FormerOf(_));
        let metrics = Self {
            rebalances: counter("rebalances_total", "Assignments taken."),
            recoveries: counter("recoveries_total", "Times that a worker went back to its last commit."),
            registry_failures: counter("registry_failures_total", "Times that the schema registry gave no answer."),
            restored: counter("restored_records_total", "Changelog records replayed, for standbys too."),
            commit_duration: histogram(
                "commit_duration_seconds",
                "Time from the start of a commit until it is in the local store.",
            ),
            http_duration: register(&registry, http),
            followers: register(
                &registry,
                IntGauge::with_opts(options("followers", "Subscriptions to this instance's tasks.")),
            ),
            slow_followers: counter("slow_followers_total", "Subscriptions that were ended for falling behind."),
            index_reads: counters("index_reads_total", "index", "Reads that found their rows through an index."),
            appends: register(
                &registry,
                IntCounterVec::new(options("appends_total", "Appends answered, retries too."), &["source", "result"]),
            ),
            names: plan.relations.iter().map(|relation| relation.name.clone()).collect(),
            declared: plan.relations.keys().filter(|&index| plan.relations[index].is_named()).collect(),
            former_streams: plan.relations.keys().filter(is_former).collect(),
            records_in: counters("records_in_total", "source", "Source records read and committed."),
            skipped: counters("records_skipped_total", "source", "Records of a stream that had a null value."),
            records_out: counters("records_out_total", "view", "Records committed to a view's topic."),
            changelog: counters(
                "changelog_records_total",
                "name",
                "Records committed to the changelog of a view or table.",
            ),
            dead_letters: counters(
                "dead_letters_total",
                "name",
                "Dead letters, by the source or view that rejected them.",
            ),
            late: counters("late_records_total", "view", "Records that came after their window or their `grace`."),
            cpu: register(
                &registry,
                CounterVec::new(
                    options("view_cpu_seconds_total", "CPU time that a task has spent on a view or source."),
                    &["name", "task"],
                ),
            ),
            exchanged: counter("exchanged_keys_total", "Per-key summaries sent to another task."),
            cache_reads: counters(
                "cache_reads_total",
                "result",
                "State reads, by whether the cache of committed values had them.",
            ),
            latency: histogram(
                "end_to_end_latency_seconds",
                "Time from a record's timestamp to its commit, for one record of each batch.",
            ),
            registry,
        };
        metrics.create_series(plan);
        metrics
    }

    /// The same counters, for the instance's next topology.
    pub fn continued(&self, plan: &Plan) -> Self {
        let Self { names, declared, former_streams, .. } = Self::new(plan);
        let metrics = Self { names, declared, former_streams, ..self.clone() };
        metrics.create_series(plan);
        metrics
    }

    /// So that every series is there from the start, at zero.
    fn create_series(&self, plan: &Plan) {
        for (index, relation @ Relation { name, .. }) in plan.declared() {
            let is_source = plan.is_source(index);
            let is_stored = plan.topics.changelogs_of(index).next().is_some();
            let series = [
                (&self.records_in, is_source),
                (&self.skipped, is_source),
                (&self.records_out, relation.output.is_some()),
                (&self.changelog, is_stored),
                (&self.dead_letters, true),
                (&self.late, !is_source),
            ];
            for (counters, applies) in series {
                if applies {
                    counters.with_label_values(&[name]);
                }
            }
            for index in &relation.indexes {
                self.index_reads.with_label_values(&[&index.name]);
            }
        }
        for source in plan.declared_sources().iter().filter(|source| source.append) {
            for result in ["stored", "conflict"] {
                self.appends.with_label_values(&[&source.name, result]);
            }
        }
    }

    pub fn count_append(&self, source: RelationId, outcome: &Outcome) {
        let result = match outcome {
            Outcome::Stored { .. } => "stored",
            Outcome::Conflict { .. } | Outcome::IdTaken { .. } => "conflict",
            Outcome::Unfit { .. } | Outcome::NotReady => return,
        };
        self.appends.with_label_values(&[&self.names[source], result]).inc();
    }

    pub fn count_dead_letters(&self, view: RelationId, count: u64) {
        self.dead_letters.with_label_values(&[&self.names[view]]).inc_by(count);
    }

    /// A backfill's copy has its original's name, and counts for that.
    pub fn count_cpu(&self, task: u32, stats: &CommitStats, cpu_share: f64) {
        let task = task.to_string();
        for (relation, name) in stats.relations.iter().zip(&self.names) {
            if !relation.busy_time.is_zero() {
                self.cpu.with_label_values(&[name, &task]).inc_by(relation.busy_time.as_secs_f64() * cpu_share);
            }
        }
    }

    /// By name, and then by task.
    pub fn cpu_seconds(&self) -> BTreeMap<String, BTreeMap<u32, f64>> {
        let mut seconds: BTreeMap<String, BTreeMap<u32, f64>> = BTreeMap::new();
        for series in self.cpu.collect().iter().flat_map(|family| family.get_metric()) {
            if let [name, task] = series.get_label()
                && let Ok(task) = task.value().parse()
            {
                seconds.entry(name.value().to_owned()).or_default().insert(task, series.get_counter().get_value());
            }
        }
        seconds
    }

    pub fn count(&self, stats: &CommitStats, now_ms: i64) {
        for (relation, name) in self.declared.iter().map(|&index| (&stats.relations[index], &self.names[index])) {
            let counts = [
                (&self.records_in, relation.records_in),
                (&self.skipped, relation.skipped),
                (&self.records_out, relation.records_out),
                (&self.changelog, relation.changelog),
                (&self.dead_letters, relation.dead_letters),
                (&self.late, relation.late),
            ];
            for (counters, count) in counts {
                if count > 0 {
                    counters.with_label_values(&[name]).inc_by(count);
                }
            }
        }
        for &former in &self.former_streams {
            self.count_dead_letters(former, stats.relations[former].dead_letters);
        }
        self.exchanged.inc_by(stats.exchanged);
        self.cache_reads.with_label_values(&["hit"]).inc_by(stats.cache_hits);
        self.cache_reads.with_label_values(&["miss"]).inc_by(stats.cache_misses);
        for &timestamp_ms in &stats.sampled_timestamps {
            let latency_ms = now_ms.saturating_sub(timestamp_ms).max(0);
            self.latency.observe(latency_ms as f64 / 1000.0);
        }
    }
}
