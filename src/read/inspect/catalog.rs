//! What there is to read. The comments on fields are also their descriptions in the OpenAPI document.

use schemars::JsonSchema;
use serde::Serialize;

use crate::plan::{Plan, Relation, RelationId};
use crate::read::Grant;
use crate::row;
use crate::runtime::Instance;
use crate::task::Backfill;
use crate::topology::{Source, SourceKind};

#[derive(Serialize, JsonSchema)]
pub struct Views {
    views: Vec<View>,
    journals: Vec<Journal>,
}

/// A view or a table source.
#[derive(Serialize, JsonSchema)]
pub struct View {
    name: String,
    kind: ViewKind,
    columns: Vec<Column>,
    indexes: Vec<Index>,
    /// The key's columns, in key order.
    key: Option<Vec<String>>,
    /// Where its changes are published.
    topic: Option<String>,
    /// As in the topology.
    revision: u32,
    status: ViewStatus,
    /// The one that is being built beside it.
    next_revision: Option<u32>,
    /// That of `next_revision`, if there is one.
    backfill: Option<Backfill>,
    /// The topics that had lost their first records before the view was built.
    missing_history: Vec<String>,
}

/// A secondary index of a table.
#[derive(Serialize, JsonSchema)]
struct Index {
    name: String,
    /// The indexed columns, in order.
    columns: Vec<String>,
    /// Whether every task has built it. Until then, reads do without it.
    is_built: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ViewKind {
    Table,
    Stream,
    Journal,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ViewStatus {
    Running,
    Restoring,
    Backfilling,
}

#[derive(Serialize, JsonSchema)]
struct Journal {
    name: String,
    columns: Vec<Column>,
    /// The key's columns, in key order.
    key: Vec<String>,
    /// Where its events are.
    topic: String,
    /// Whether it takes appends.
    append: bool,
}

#[derive(Serialize, JsonSchema)]
struct Column {
    /// As it was declared.
    name: String,
    /// Such as `decimal(10,2)`.
    #[serde(rename = "type")]
    ty: String,
}

fn describe(columns: &[row::Column]) -> Vec<Column> {
    columns.iter().map(|column| Column { name: column.name.clone(), ty: column.ty.to_string() }).collect()
}

impl Views {
    pub fn of(instance: &Instance, are_tasks_running: bool) -> Self {
        let plan = &instance.plan;
        let listed = plan.served().filter(|(index, relation)| !plan.is_source(*index) || relation.table.is_some());
        let journals = plan.served_sources().filter(|(_, source)| source.kind == SourceKind::Journal);
        Self {
            views: listed.map(|(index, _)| View::of(instance, index, are_tasks_running)).collect(),
            journals: journals.map(|(_, source)| Journal::of(source)).collect(),
        }
    }

    /// Leaves out what `grant` may not use, and the names and topics of inputs that it may not read.
    pub fn limit_to(&mut self, grant: &Grant, plan: &Plan) {
        if grant.may_read_all() {
            return;
        }
        self.views.retain(|view| grant.may_read(&view.name));
        self.journals.retain(|journal| grant.may_read(&journal.name) || grant.may_append(&journal.name));
        for view in &mut self.views {
            view.limit_to(grant, plan);
        }
    }
}

impl View {
    /// Leaves out the names and topics of inputs that `grant` may not read.
    pub fn limit_to(&mut self, grant: &Grant, plan: &Plan) {
        let may_know =
            |topic: &String| plan.sources.iter().any(|source| source.topic == *topic && grant.may_read(&source.name));
        self.missing_history.retain(|topic| grant.may_read_all() || may_know(topic));
        if let Some(backfill) = &mut self.backfill {
            backfill.scanning.retain(|table| grant.may_read(table));
        }
    }

    pub fn of(instance: &Instance, index: RelationId, are_tasks_running: bool) -> Self {
        let relation = &instance.plan.relations[index];
        let backfill = instance.backfill(index);
        let status = match backfill {
            _ if !are_tasks_running => ViewStatus::Restoring,
            Some(_) => ViewStatus::Backfilling,
            None => ViewStatus::Running,
        };
        let successor = instance.plan.find(&relation.name).filter(|&successor| successor != index);
        let key = relation.table.as_ref().and_then(|table| table.key.as_ref());
        let key = key.map(|key| key.iter().map(|&column| relation.columns[column].name.clone()).collect());
        let (kind, key) = match instance.plan.sources.get(index) {
            Some(source) if source.kind == SourceKind::Journal => (ViewKind::Journal, Some(Journal::of(source).key)),
            _ if relation.table.is_some() => (ViewKind::Table, key),
            _ => (ViewKind::Stream, None),
        };
        Self {
            name: relation.name.clone(),
            kind,
            columns: describe(&relation.columns),
            indexes: Index::all_of(instance, relation),
            key,
            topic: relation.output.as_ref().map(|output| output.name.to_string()),
            revision: relation.revision,
            status,
            next_revision: successor.map(|successor| instance.plan.relations[successor].revision),
            backfill: successor.map_or(backfill, |successor| instance.backfill(successor)),
            missing_history: instance.monitoring.missing_history(index).into_iter().map(str::to_owned).collect(),
        }
    }
}

impl Index {
    fn all_of(instance: &Instance, relation: &Relation) -> Vec<Self> {
        let checkpoints = instance.cluster.checkpoints().clone();
        let described = relation.indexes.iter().map(|index| Self {
            name: index.name.clone(),
            columns: index.columns.iter().map(|&column| relation.columns[column].name.clone()).collect(),
            is_built: checkpoints.iter().all(|known| known.as_ref().is_some_and(|known| known.has_built(index))),
        });
        described.collect()
    }
}

impl Journal {
    fn of(source: &Source) -> Self {
        Self {
            name: source.name.clone(),
            columns: describe(&source.columns),
            key: source.key_columns().into_iter().map(|column| column.name).collect(),
            topic: source.topic.clone(),
            append: source.append,
        }
    }
}
