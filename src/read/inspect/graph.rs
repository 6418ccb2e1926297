//! The topology as a graph of names, and what this instance has counted at each.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cost::ViewCost;
use crate::plan::{Plan, Relation};
use crate::read::Grant;
use crate::runtime::Instance;

/// Each is the metric `viewstream_<name>_total`, whose one label is a source or a view.
const COUNTERS: [&str; 5] = ["records_in", "records_out", "changelog_records", "dead_letters", "late_records"];

#[derive(Serialize, JsonSchema)]
pub struct Graph {
    pub relations: Vec<Vertex>,
    pub counters: Vec<Counters>,
    /// By the name of each source and view.
    pub costs: BTreeMap<String, ViewCost>,
    /// The instances whose counters or costs are missing.
    pub unreachable: Vec<String>,
}

/// A source or a view.
#[derive(Serialize, JsonSchema)]
pub struct Vertex {
    name: String,
    #[schemars(extend("enum" = ["source", "view"]))]
    role: &'static str,
    #[schemars(extend("enum" = ["stream", "table", "journal"]))]
    kind: &'static str,
    /// What a source reads, or a view publishes to.
    topic: Option<String>,
    /// The sources and views that its SQL names.
    reads: Vec<String>,
}

/// Those that `grant` may read, each after those that it reads. A scan or a copy has the name of its original.
pub fn vertices(plan: &Plan, grant: &Grant) -> Vec<Vertex> {
    let mut vertices = Vec::new();
    for (index, relation) in plan.declared().filter(|(_, relation)| grant.may_read(&relation.name)) {
        let (role, kind, topic) = match plan.sources.get(index) {
            Some(source) => ("source", source.kind.name(), Some(source.topic.as_str())),
            None => {
                let kind = if relation.table.is_some() { "table" } else { "stream" };
                ("view", kind, relation.output.as_ref().map(|output| &*output.name))
            }
        };
        let reads = inputs(plan, relation, grant);
        vertices.push(Vertex { name: relation.name.clone(), role, kind, topic: topic.map(str::to_owned), reads });
    }
    vertices
}

/// The names in a view's SQL that `grant` may read, each once.
pub fn inputs(plan: &Plan, relation: &Relation, grant: &Grant) -> Vec<String> {
    let names: IndexSet<&str> = relation.reads.iter().map(|&read| plan.relations[read].name.as_str()).collect();
    names.into_iter().filter(|name| grant.may_read(name)).map(str::to_owned).collect()
}

/// Instances' counters are given apart: a sum would leap whenever one of them left or started again.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Counters {
    instance: String,
    /// When it counted, by its own clock.
    uptime_ms: u64,
    /// By source or view, and then by `records_in`, `records_out`, `changelog_records`, `dead_letters`, `late_records`
    /// or `cpu_microseconds`.
    counts: BTreeMap<String, BTreeMap<String, u64>>,
}

impl Counters {
    pub fn of(instance: &Instance) -> Self {
        let mut counts: BTreeMap<String, BTreeMap<String, u64>> = BTreeMap::new();
        for family in instance.monitoring.metrics.registry.gather() {
            let name = family.name().trim_start_matches("viewstream_").trim_end_matches("_total");
            if !COUNTERS.contains(&name) {
                continue;
            }
            for series in family.get_metric() {
                let [relation] = series.get_label() else { continue };
                let count = series.get_counter().get_value() as u64;
                counts.entry(relation.value().to_owned()).or_default().insert(name.to_owned(), count);
            }
        }
        for (name, by_task) in instance.monitoring.metrics.cpu_seconds() {
            let micros = by_task.values().sum::<f64>() * 1e6;
            counts.entry(name).or_default().insert("cpu_microseconds".to_owned(), micros as u64);
        }
        Self { instance: instance.id().to_owned(), uptime_ms: instance.clock.uptime().as_millis() as u64, counts }
    }

    pub fn limit_to(&mut self, grant: &Grant) {
        self.counts.retain(|relation, _| grant.may_read(relation));
    }
}
