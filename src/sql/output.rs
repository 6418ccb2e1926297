//! The end of a view: its key, the store that it is read from, and its topic.

use std::collections::HashSet;
use std::sync::Arc;

use super::Problem;
use super::graph::{ColumnId, Draft};
use super::lower::{Flow, Lowering, Result};
use crate::change::{Column, find_name};
use crate::format::{KeyWriter, RowWriter};
use crate::plan::{Op, Publish, PublishedKey, Table};
use crate::topology::{KeyFormat, View, did_you_mean};

/// A table whose store holds its rows whole.
pub fn stored_as_is(node: usize, key: Option<Vec<usize>>, decoded: Vec<usize>) -> Table {
    Table { key, stored_by: node, columns: (0..decoded.len()).collect(), decoded, steps: Vec::new() }
}

/// Adds the view's last steps. Gives its columns and, unless it is a stream, how to read it.
pub fn complete(
    lowering: &mut Lowering,
    view: &View,
    flow: &Flow,
    topic: Option<&Arc<str>>,
) -> Result<(Vec<Column>, Option<Table>)> {
    let columns: Vec<Column> =
        flow.columns.iter().map(|(id, name)| Column::new(name, lowering.graph.columns[*id].ty.clone())).collect();
    let mut seen = HashSet::new();
    if let Some(column) = columns.iter().find(|column| !seen.insert(&column.name)) {
        return Err(Problem::new(format!("the view has two columns named `{}`", column.name), "rename one with AS"));
    }
    let mut key = declared_key(view, &columns)?;
    let (mut step, mut table) = (flow.step, None);
    if !flow.append_only {
        key = table_key(lowering, view, flow, key)?;
        let stored = store(lowering, flow, key.clone())?;
        step = step.max(stored.stored_by);
        table = Some(stored);
    }
    let Some(topic) = topic else { return Ok((columns, table)) };

    let ids = flow.ids();
    let key = match (key, flow.record) {
        (Some(key), _) => {
            let key_columns: Vec<&Column> = key.iter().map(|&column| &columns[column]).collect();
            let (format, span) =
                view.key_format.clone().unwrap_or((KeyFormat::default_for(key.len()), view.span.clone()));
            if let Some(misfit) = format.misfit(&key_columns) {
                return Err(Problem::new(misfit, "`json` holds any key").in_file(&span));
            }
            let writer = KeyWriter::new(key_columns.into_iter().cloned().collect(), format);
            PublishedKey::Columns(key.iter().map(|&column| ids[column]).collect(), writer)
        }
        (None, Some((record_key, _))) => match &view.key_format {
            None => PublishedKey::Record(record_key),
            Some((_, span)) => {
                return Err(
                    Problem::new("`key_format` has no `key` to write", "name the key's column in `key`").in_file(span)
                );
            }
        },
        (None, None) => {
            let span = view.topic.as_ref().map_or(&view.span, |(_, span)| span);
            return Err(no_key(lowering, flow, "a table's topic needs its key").in_file(span));
        }
    };
    let timestamp = flow.record.map(|(_, timestamp)| timestamp);
    let publish = Publish {
        topic: topic.clone(),
        is_table: table.is_some(),
        key,
        timestamp,
        row: ids,
        writer: RowWriter::new(&columns),
    };
    lowering.graph.add(Draft::Op(Op::Publish(publish)), vec![step], Vec::new(), lowering.owner);
    Ok((columns, table))
}

fn declared_key(view: &View, columns: &[Column]) -> Result<Option<Vec<usize>>> {
    let names = columns.iter().map(|column| column.name.as_str());
    let positions = view.key.iter().map(|name| {
        let unknown = || {
            Problem::new(
                format!("the key `{}` is not a column of the view", name.text),
                did_you_mean(&name.text, names.clone()),
            )
        };
        find_name(names.clone(), &name.text).ok_or_else(|| unknown().in_file(&name.span))
    });
    (!view.key.is_empty()).then(|| positions.collect()).transpose()
}

/// The key that the SQL implies, if it is all selected. A declared key may only reorder it.
fn table_key(
    lowering: &Lowering,
    view: &View,
    flow: &Flow,
    declared: Option<Vec<usize>>,
) -> Result<Option<Vec<usize>>> {
    let ids = flow.ids();
    let position = |id: &ColumnId| ids.iter().position(|selected| selected == id);
    let derived: Option<Vec<usize>> = flow.key.as_ref().and_then(|key| key.iter().map(position).collect());
    let Some(declared) = declared else { return Ok(derived) };
    let Some(derived) = derived else {
        return Err(no_key(lowering, flow, "`key` cannot be checked").in_file(&view.key[0].span));
    };
    let as_set = |key: &[usize]| key.iter().map(|&column| ids[column]).collect::<HashSet<_>>();
    if declared.len() == derived.len() && as_set(&declared) == as_set(&derived) {
        return Ok(Some(declared));
    }
    let names: Vec<&str> = derived.iter().map(|&column| flow.columns[column].1.as_str()).collect();
    let message = format!("the SQL keys this table by ({})", names.join(", "));
    Err(Problem::new(message, "remove `key`, or change GROUP BY").in_file(&view.key[0].span))
}

fn no_key(lowering: &Lowering, flow: &Flow, consequence: &str) -> Problem {
    let Some(key) = &flow.key else {
        return Problem::new(
            format!("{consequence}, and these rows have none"),
            "give them one with GROUP BY or DISTINCT",
        );
    };
    let missing =
        key.iter().filter(|id| !flow.ids().contains(id)).map(|&id| format!("`{}`", lowering.graph.columns[id].name));
    Problem::new(
        format!("{consequence}, and the SELECT leaves out {}", missing.collect::<Vec<_>>().join(", ")),
        "select the whole key",
    )
}

/// Reads the view from its own aggregate's store if it can, and else gives it one.
fn store(lowering: &mut Lowering, flow: &Flow, key: Option<Vec<usize>>) -> Result<Table> {
    let (ids, graph) = (flow.ids(), &lowering.graph);
    let is_own = |step: usize| graph.steps[step].owner == lowering.owner;
    let (mut step, mut steps) = (flow.step, Vec::new());
    while is_own(step) && matches!(graph.steps[step].draft, Draft::Compute(_) | Draft::Filter(_)) {
        steps.insert(0, step);
        step = graph.steps[step].inputs[0];
    }
    let is_in_group_order =
        key.as_ref().is_none_or(|key| flow.key == Some(key.iter().map(|&column| ids[column]).collect()));
    if is_own(step) && is_in_group_order && matches!(graph.steps[step].draft, Draft::Op(Op::Aggregate(_))) {
        // Which columns the steps take and give is known only once the whole graph is pruned.
        return Ok(Table { key, stored_by: step, decoded: Vec::new(), steps, columns: Vec::new() });
    }
    let key_columns = key
        .as_ref()
        .map_or_else(|| flow.columns.clone(), |key| key.iter().map(|&column| flow.columns[column].clone()).collect());
    let materialize = Op::Materialize { keyed: lowering.keyed(&key_columns)?, row: ids.clone() };
    let decoded = (0..ids.len()).collect();
    Ok(stored_as_is(lowering.graph.add(Draft::Op(materialize), vec![flow.step], ids, lowering.owner), key, decoded))
}
