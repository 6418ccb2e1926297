//! A view's key: the one that it declares, and the one that its SQL implies.

use std::collections::HashSet;

use super::{Lowering, Result};
use crate::row::{Column, find_name};
use crate::sql::Problem;
use crate::sql::logical::GROUPING_SET;

use crate::sql::graph::flow::Flow;
use crate::topology::{View, did_you_mean};

pub fn declared_key(view: &View, columns: &[Column]) -> Result<Option<Vec<usize>>> {
    if view.key.is_empty() {
        return Ok(None);
    }
    let names = columns.iter().map(|column| column.name.as_str());
    let mut positions = Vec::new();
    for name in &view.key {
        let Some(position) = find_name(names.clone(), &name.text) else {
            let message = format!("the key `{}` is not a column of the view", name.text);
            return Err(Problem::new(message, did_you_mean(&name.text, names)).in_file(&name.span));
        };
        positions.push(position);
    }
    Ok(Some(positions))
}

/// The key that the SQL implies, if it is all selected. A declared key may only reorder it.
pub fn table_key(
    lowering: &Lowering,
    view: &View,
    flow: &Flow,
    declared: Option<Vec<usize>>,
) -> Result<Option<Vec<usize>>> {
    let ids = flow.ids();
    let selected = flow.selected_keys();
    let Some(declared) = declared else { return Ok(selected.into_iter().next()) };
    let Some(derived) = selected.first() else {
        return Err(no_key(lowering, flow, "`key` cannot be checked").in_file(&view.key[0].span));
    };
    let as_set = |key: &[usize]| key.iter().map(|&column| ids[column]).collect::<HashSet<_>>();
    let is_key = |given: &HashSet<_>| selected.iter().any(|key| as_set(key) == *given);
    let mut given = as_set(&declared);
    let has_repeats = given.len() != declared.len();
    let mut is_valid = is_key(&given);
    // Both bounds of a window say no more than one.
    if !is_valid
        && let Some(window) = flow.window
        && given.contains(&window.start)
    {
        given.remove(&window.end);
        is_valid = is_key(&given);
    }
    if is_valid && !has_repeats {
        return Ok(Some(declared));
    }
    let names: Vec<&str> = derived.iter().map(|&column| flow.columns[column].1.as_str()).collect();
    let message = format!("the SQL keys this table by ({})", names.join(", "));
    Err(Problem::new(message, "remove `key`, or change GROUP BY").in_file(&view.key[0].span))
}

pub fn no_key(lowering: &Lowering, flow: &Flow, consequence: &str) -> Problem {
    let Some(key) = flow.keys.first() else {
        return Problem::new(
            format!("{consequence}, and these rows have none"),
            "give them one with GROUP BY or DISTINCT",
        );
    };
    let missing = key.iter().filter(|id| !flow.ids().contains(id)).map(|&id| &lowering.graph.columns[id].name);
    let lacks_set = missing.clone().any(|name| name == GROUPING_SET);
    let hint = if lacks_set { "select `grouping(...)` of its keys" } else { "select the whole key" };
    let missing = Vec::from_iter(missing.map(|name| format!("`{name}`"))).join(", ");
    Problem::new(format!("{consequence}, and the SELECT leaves out {missing}"), hint)
}
