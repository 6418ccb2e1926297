//! All about one view or source. The comments on fields are also their descriptions in the OpenAPI document.

use schemars::JsonSchema;
use serde::Serialize;

use super::catalog::View;
use super::cost::{TaskCost, TaskCosts, ViewCost};
use super::graph::inputs;
use crate::plan::{RelationId, explain_relation};
use crate::read::Grant;
use crate::runtime::{Instance, SinkStatus};

#[derive(Serialize, JsonSchema)]
pub struct ViewDetails {
    #[serde(flatten)]
    view: View,
    #[schemars(extend("enum" = ["source", "view"]))]
    role: &'static str,
    /// Null for a source, and for a token that may not read all its inputs.
    sql: Option<String>,
    /// As `viewstream explain` prints it. Null for a token that may not read every view.
    plan: Option<String>,
    /// The sources and views that its SQL names.
    inputs: Vec<String>,
    #[serde(flatten)]
    cost: ViewCost,
    tasks: Vec<TaskCost>,
    /// The instances whose tasks are not counted, since they did not answer.
    pub unreachable: Vec<String>,
    pub sink: Option<SinkStatus>,
}

impl ViewDetails {
    pub fn of(instance: &Instance, index: RelationId, mut view: View, costs: &TaskCosts, grant: &Grant) -> Self {
        let plan = &instance.plan;
        let relation = &plan.relations[index];
        let may_read_inputs = relation.reads.iter().all(|&input| grant.may_read(&plan.relations[input].name));
        view.limit_to(grant, plan);
        Self {
            view,
            role: if plan.is_source(index) { "source" } else { "view" },
            sql: relation.sql.clone().filter(|_| may_read_inputs),
            plan: grant.may_read_all().then(|| explain_relation(plan, index)),
            inputs: inputs(plan, relation, grant),
            cost: costs.total(instance, index),
            tasks: costs.tasks(&relation.name).to_vec(),
            unreachable: Vec::new(),
            sink: None,
        }
    }
}
