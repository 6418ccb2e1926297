//! What each view and source costs. The comments on fields are also their descriptions in the OpenAPI document.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::RelationId;
use crate::runtime::Instance;

#[derive(Serialize, JsonSchema)]
pub struct ViewCost {
    /// Null for a stream, and while a task has not been counted. It is an estimate where a task has many.
    rows: Option<u64>,
    /// The keys and values of its state and its indexes, before compression. Standbys are left out.
    bytes: u64,
    /// Since the instances started.
    cpu_seconds: f64,
    /// For how long there has been input that it does not show. Null during a backfill, and at the start.
    freshness_ms: Option<u64>,
    /// The size in its largest task, divided by the mean. Null if it is empty.
    skew: Option<f64>,
    /// The same for CPU time.
    cpu_skew: Option<f64>,
}

/// One task's part of a cost.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskCost {
    task: u32,
    instance: String,
    rows: Option<u64>,
    bytes: u64,
    /// Since the instance started.
    cpu_seconds: f64,
}

/// By the name of each view and source.
#[derive(Default, Serialize, Deserialize)]
pub struct TaskCosts(BTreeMap<String, OfView>);

#[derive(Default, Serialize, Deserialize)]
struct OfView {
    tasks: Vec<TaskCost>,
    /// With that of the tasks which have moved away.
    cpu_seconds: f64,
}

fn skew(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let mean = values.clone().sum::<f64>() / values.clone().count() as f64;
    (mean > 0.0).then(|| values.fold(0.0, f64::max) / mean)
}

impl TaskCosts {
    /// Of the tasks that run on this instance.
    pub fn of(instance: &Instance, relations: &[RelationId]) -> Self {
        let mut cpu_seconds = instance.monitoring.metrics.cpu_seconds();
        let mut costs = BTreeMap::new();
        for &relation in relations {
            let name = &instance.plan.relations[relation].name;
            let by_task = cpu_seconds.remove(name).unwrap_or_default();
            let tasks = instance.monitoring.sizes.of(relation).into_iter().map(|(task, size)| TaskCost {
                task,
                instance: instance.id().to_owned(),
                rows: size.and_then(|size| size.rows),
                bytes: size.map_or(0, |size| size.bytes),
                cpu_seconds: by_task.get(&task).copied().unwrap_or(0.0),
            });
            let cpu_seconds = by_task.values().fold(0.0, |sum, seconds| sum + seconds);
            costs.insert(name.clone(), OfView { tasks: tasks.collect(), cpu_seconds });
        }
        Self(costs)
    }

    /// Adds another instance's.
    pub fn add(&mut self, other: Self) {
        for (name, theirs) in other.0 {
            let own = self.0.entry(name).or_default();
            own.cpu_seconds += theirs.cpu_seconds;
            own.tasks.extend(theirs.tasks);
            own.tasks.sort_by_key(|cost| cost.task);
            // A task that is moving can be reported twice.
            own.tasks.dedup_by_key(|cost| cost.task);
        }
    }

    pub fn tasks(&self, name: &str) -> &[TaskCost] {
        self.0.get(name).map_or(&[], |view| &view.tasks)
    }

    pub fn total(&self, instance: &Instance, relation: RelationId) -> ViewCost {
        let name = &instance.plan.relations[relation].name;
        let tasks = self.tasks(name);
        let has_all_tasks = tasks.len() == instance.tasks() as usize;
        let rows = tasks.iter().try_fold(0u64, |sum, task| Some(sum.saturating_add(task.rows?)));
        // A view that is read from another's store has rows, and no bytes of its own.
        let by_rows = || skew(tasks.iter().map(|task| task.rows.unwrap_or(0) as f64));
        ViewCost {
            rows: rows.filter(|_| has_all_tasks),
            bytes: tasks.iter().map(|task| task.bytes).sum(),
            cpu_seconds: self.0.get(name).map_or(0.0, |view| view.cpu_seconds),
            freshness_ms: instance.monitoring.freshness(relation).map(|freshness| freshness.as_millis() as u64),
            skew: skew(tasks.iter().map(|task| task.bytes as f64)).or_else(by_rows),
            cpu_skew: skew(tasks.iter().map(|task| task.cpu_seconds)),
        }
    }
}
