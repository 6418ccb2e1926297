//! The end of a view: its outputs, and the store that it is read from.

use std::collections::HashSet;
use std::sync::Arc;

use super::key::{declared_key, table_key};
use super::publishing::publishing;
use super::{Lowering, Result};
use crate::plan::{Keyed, NodeId, Op, Table};
use crate::row::Column;
use crate::sql::Problem;
use crate::sql::graph::flow::Flow;
use crate::sql::graph::{ColumnId, Draft, op_columns};
use crate::topology::View;

/// A table whose store holds its rows whole.
pub fn stored_as_is(node: NodeId, key: Option<Vec<usize>>, decoded: Vec<usize>) -> Table {
    Table {
        key,
        may_collide: false,
        may_share_any_key: false,
        stored_by: node,
        columns: (0..decoded.len()).collect(),
        decoded,
        steps: Vec::new(),
    }
}

/// Adds the view's last steps. Gives its columns and, unless it is a stream, how to read it.
/// A copy is neither served nor published.
pub fn complete(
    lowering: &mut Lowering,
    view: &View,
    flow: &mut Flow,
    topic: Option<&Arc<str>>,
    is_copy: bool,
) -> Result<(Vec<Column>, Option<Table>)> {
    if lowering.open_sessions > 0 {
        return Err(Problem::new(
            "`SESSION` makes sessions only of rows that are grouped",
            "add `GROUP BY ..., window_start, window_end`",
        )
        .at_words("SESSION"));
    }
    if let Some(span) = &view.emits_final {
        *flow = lowering.when_closed(flow)?.ok_or_else(|| needs_window(view, "emit: final").in_file(span))?;
        lowering.retention = view.retention.as_ref().map(|length| length.micros);
        lowering.used.retention = false;
    }
    let columns = flow.columns.iter().map(|(id, name)| Column::new(name, lowering.graph.columns[*id].ty.clone()));
    let columns = Vec::from_iter(columns);
    let mut table = None;
    if !is_copy {
        table = add_outputs(lowering, view, flow, &columns, topic)?;
        check_settings(lowering, view)?;
        if let Some(table) = &table {
            warn_of_lasting_rows(lowering, view, table);
        }
    }
    let ids = flow.ids();
    flow.keys.retain(|key| key.iter().all(|id| ids.contains(id)));
    if let Some(window) = &mut flow.window {
        window.made_by = None;
    }
    // Every expression is evaluated even if nothing reads it: a row for which one fails is not in the view.
    // And what a view stores must not depend on what other views read of it.
    let stores_rows = lowering.graph.steps.iter().any(|step| step.owner == lowering.owner && step.carries_rows());
    let pinned = if stores_rows {
        flow.known.retain(|(_, id)| ids.contains(id));
        flow.carried()
    } else {
        ids
    };
    lowering.graph.steps[flow.step].pinned.extend(pinned);
    Ok((columns, table))
}

fn needs_window(view: &View, setting: &str) -> Problem {
    let hint = match view.grace {
        None => {
            "add `grace`, which says when a window closes; a join of windows must be inner or left, and select the left side's"
        }
        Some(_) => {
            "group by `window_start` of a TUMBLE or HOP, both bounds of a CUMULATE or SESSION, or `date_trunc` of the event time, \
 and select them; partition or join calendar windows by `window_end`; \
             join tables with PROCTIME() or in another view"
        }
    };
    Problem::new(format!("`{setting}` needs rows of windows that close"), hint)
}

fn warn_of_lasting_rows(lowering: &mut Lowering, view: &View, table: &Table) {
    if !lowering.graph.steps[table.stored_by].expiries.is_empty() {
        return;
    }
    if view.retention.is_some() {
        let hint = "they no longer belong to a window that closes; keep the join, UNION or ranking within each window, or join with PROCTIME()";
        lowering.warnings.push(Problem::new(
            "`retention` frees this view's windows, but the rows made from them stay for ever",
            hint,
        ));
    } else if view.emits_final.is_some() {
        lowering.warnings.push(Problem::new("this view keeps every window, for ever", "add `retention`"));
    }
}

fn check_settings(lowering: &Lowering, view: &View) -> Result<()> {
    let no_grace = "it applies to windows, to `OVER` in order of event time with no frame that looks ahead, to `AS OF` an event time, \
 and to a JOIN of streams with both bounds in time; \
                    write `NOT EXISTS` as a LEFT JOIN with `IS NULL`";
    let no_ttl = "it applies to `row_number() OVER (PARTITION BY ...) = 1`, with no ORDER BY, on a stream, \
 and to `OVER` with `grace`; a table source has its own";
    let settings = [
        (&view.grace, lowering.used.grace, Problem::new("`grace` has nothing to act on in this view", no_grace)),
        (&view.retention, lowering.used.retention, needs_window(view, "retention")),
        (&view.ttl, lowering.used.ttl, Problem::new("`ttl` has nothing to act on in this view", no_ttl)),
    ];
    for (setting, is_used, problem) in settings {
        if !is_used && let Some(length) = setting {
            return Err(problem.in_file(&length.span));
        }
    }
    Ok(())
}

fn add_outputs(
    lowering: &mut Lowering,
    view: &View,
    flow: &Flow,
    columns: &[Column],
    topic: Option<&Arc<str>>,
) -> Result<Option<Table>> {
    if columns.is_empty() {
        return Err(Problem::new("the view has no columns", "select at least one"));
    }
    let mut seen = HashSet::new();
    if let Some(column) = columns.iter().find(|column| !seen.insert(&column.name)) {
        return Err(Problem::new(format!("the view has two columns named `{}`", column.name), "rename one with AS"));
    }
    let mut key = declared_key(view, columns)?;
    let mut step = flow.step;
    let mut table = None;
    if !flow.is_stream() {
        key = table_key(lowering, view, flow, key)?;
        let stored = store(lowering, flow, key.clone())?;
        step = step.max(stored.stored_by);
        table = Some(stored);
    } else {
        lowering.graph.add(Draft::Op(Op::Notify(op_columns(&flow.ids()))), vec![step], Vec::new(), lowering.owner);
    }
    if let Some(topic) = topic {
        let publish = publishing(lowering, view, flow, columns, key, topic)?;
        lowering.graph.add(Draft::Op(Op::Publish(publish)), vec![step], Vec::new(), lowering.owner);
    }
    Ok(table)
}

/// Reads the view from its own aggregate's or ranking's store if it can, and else gives it one.
fn store(lowering: &mut Lowering, flow: &Flow, key: Option<Vec<usize>>) -> Result<Table> {
    let ids = flow.ids();
    let graph = &lowering.graph;
    let is_own = |step: NodeId| graph.steps[step].owner == lowering.owner;
    let mut step = flow.step;
    let mut steps = Vec::new();
    while is_own(step) && matches!(graph.steps[step].draft, Draft::Compute(_) | Draft::Filter(_)) {
        steps.insert(0, step);
        step = graph.steps[step].inputs[0];
    }
    let key_ids: Option<Vec<ColumnId>> = key.as_ref().map(|key| key.iter().map(|&column| ids[column]).collect());
    let mut holds_rows = false;
    let mut ranked_by = None;
    if is_own(step) {
        if let Draft::Op(Op::Aggregate(aggregate)) = &graph.steps[step].draft {
            holds_rows =
                key_ids.as_ref().is_none_or(|key| *key == graph.steps[step].makes[..aggregate.keyed.key.len()]);
        } else if let Draft::Op(Op::TopN(top)) = &graph.steps[step].draft {
            holds_rows = top.keeps_one() && key_ids.as_ref().is_some_and(|key| op_columns(key) == top.keyed.key);
            ranked_by = Some(top.keyed.clone());
        }
    }
    if holds_rows {
        // Which columns the steps take and give is known only once the whole graph is pruned.
        return Ok(Table {
            key,
            may_collide: false,
            may_share_any_key: false,
            stored_by: step,
            decoded: Vec::new(),
            steps,
            columns: Vec::new(),
        });
    }
    let key_columns: Vec<(ColumnId, String)> = match &key {
        Some(key) => key.iter().map(|&column| flow.columns[column].clone()).collect(),
        None => flow.columns.clone(),
    };
    let lifetime = lowering.window_lifetime(key_ids.as_ref().unwrap_or(&ids), flow.window);
    let mut keyed = lowering.keyed(&key_columns, flow.window, lifetime)?;
    if let Some(ranked_by) = &ranked_by {
        copartition(&mut keyed, ranked_by);
    }
    let materialize = Op::Materialize { keyed, row: op_columns(&ids) };
    let decoded = (0..ids.len()).collect();
    let stored_by = lowering.add_keyed(materialize, flow, ids);
    Ok(Table {
        may_collide: flow.may_collide,
        may_share_any_key: flow.may_share_any_key,
        ..stored_as_is(stored_by, key, decoded)
    })
}

/// If its key has all the columns that `upstream` is partitioned by, in their order, it is partitioned by those
/// alone. A row then stays at the task that made it.
fn copartition(keyed: &mut Keyed, upstream: &Keyed) {
    let hashed_places = (0..upstream.key.len()).filter(|place| !upstream.unhashed.contains(place));
    let hashed: Vec<usize> = hashed_places.map(|place| upstream.key[place]).collect();
    let shared: Vec<usize> = keyed.key.iter().copied().filter(|id| hashed.contains(id)).collect();
    if shared == hashed {
        keyed.unhashed = (0..keyed.key.len()).filter(|&place| !hashed.contains(&keyed.key[place])).collect();
    }
}
