//! Which of a plan's columns are decided by others, so that a query that groups by those can select them.

use super::plan::{Logical, Scalar};
use super::variables::{Variable, VariableSet};
use crate::plan::FrameFunction;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TableKeys {
    Known,
    Ignored,
}

struct Dependency {
    deciding: VariableSet,
    /// `None` for all the columns.
    decided: Option<VariableSet>,
}

/// Those that the columns of `key` decide, in the plan's order.
pub fn dependent_columns(plan: &Logical, key: &VariableSet, tables: TableKeys) -> Vec<Variable> {
    let mut found = dependencies(plan, tables);
    found.retain(|dependency| dependency.deciding.is_subset(key));
    let is_decided = |column: &Variable| {
        found.iter().any(|dependency| dependency.decided.as_ref().is_none_or(|decided| decided.contains(column)))
    };
    plan.columns().into_iter().filter(|column| !key.contains(column) && is_decided(column)).collect()
}

fn key(columns: impl IntoIterator<Item = Variable>) -> Option<Dependency> {
    let deciding = VariableSet::from_iter(columns);
    (!deciding.is_empty()).then_some(Dependency { deciding, decided: None })
}

fn dependencies(plan: &Logical, tables: TableKeys) -> Vec<Dependency> {
    // Its rows are repeated, so its keys decide only its own columns.
    let repeated = |input: &Logical| {
        let mut found = dependencies(input, tables);
        for dependency in &mut found {
            dependency.decided.get_or_insert_with(|| input.columns().into_iter().collect());
        }
        found
    };
    match plan {
        Logical::Scan { key: columns, .. } if tables == TableKeys::Known => Vec::from_iter(key(columns.clone())),
        Logical::Project(input, items) => {
            dependencies(input, tables).into_iter().filter_map(|dependency| projected(&dependency, items)).collect()
        }
        Logical::Filter(input, _) | Logical::Distinct(input) | Logical::Sort(input, _) => dependencies(input, tables),
        Logical::Limit(limit) => dependencies(&limit.input, tables),
        Logical::TimeWindow(window) if tables == TableKeys::Known => repeated(&window.input),
        Logical::TimeWindow(window) => dependencies(&window.input, tables),
        Logical::Unnest(unnest) => repeated(&unnest.input),
        Logical::Join(join) => {
            let sides = [&join.left, &join.right].into_iter().zip(join.is_preserved.into_iter().rev());
            let sides = sides.filter(|(_, is_padded)| !is_padded || tables == TableKeys::Known);
            sides.flat_map(|(side, _)| repeated(side)).collect()
        }
        Logical::Aggregate { input, key: grouping, .. } => {
            let items = Vec::from_iter(grouping.iter().map(|(variable, expr)| (*variable, expr.clone().into())));
            let inherited = dependencies(input, tables).into_iter().filter_map(|found| projected(&found, &items));
            let grouped = VariableSet::from_iter(grouping.iter().map(|(variable, _)| *variable));
            // A part of the key is a key too, if it decides the rest.
            let is_key = |found: &Dependency| {
                tables == TableKeys::Ignored || found.decided.as_ref().is_none_or(|all| grouped.is_subset(all))
            };
            inherited.filter(is_key).filter_map(|found| key(found.deciding)).chain(key(grouped.clone())).collect()
        }
        Logical::Window(window) => {
            let numbers = window.calls.iter().filter(|(_, call)| call.function == FrameFunction::RowNumber);
            let keys = numbers.filter(|_| window.partition.is_empty()).filter_map(|(number, _)| key([*number]));
            dependencies(&window.input, tables).into_iter().chain(keys).collect()
        }
        _ => Vec::new(),
    }
}

fn projected(dependency: &Dependency, items: &[(Variable, Scalar)]) -> Option<Dependency> {
    let copy_of = |&source: &Variable| {
        items.iter().find(|(_, value)| Variable::of(&value.expr) == Some(source)).map(|(copy, _)| *copy)
    };
    Some(Dependency {
        deciding: dependency.deciding.iter().map(copy_of).collect::<Option<_>>()?,
        decided: dependency.decided.as_ref().map(|decided| decided.iter().filter_map(copy_of).collect()),
    })
}
