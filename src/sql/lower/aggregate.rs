//! Lowers `GROUP BY` and `DISTINCT`.

use std::collections::HashMap;

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, lit};

use super::stores::Lifetime;
use super::{Computed, Lowering, Result};
use crate::plan::{Aggregate, Call, Function, Hop, Op, Sessions, Shape, SortKey};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::binding::{self, call::SORTABLE};
use crate::sql::graph::flow::{Flow, Window, without_repeats};
use crate::sql::graph::{ColumnId, Draft, column_reference, position};
use crate::sql::logical::{AggregateCall, Logical, Variable, WINDOW_COLUMNS};
use crate::state::TimeField;

/// The window, if `key` tells its rows apart by window. Either bound does, except for sessions that are already made.
fn grouped_window(input: &Flow, key: &[(ColumnId, String)]) -> Option<Window> {
    let is_grouped = |column: ColumnId| key.iter().any(|(id, _)| *id == column);
    input.window.filter(|window| match (window.longest(), window.made_by) {
        (None, None) => is_grouped(window.start) && is_grouped(window.end),
        _ => key.iter().any(|(id, _)| window.is_told_by(*id)),
    })
}

/// The store's key. A fixed window is known by its start, and a calendar one has both bounds.
/// New sessions are not known until they are made.
fn stored_key(key: &[(ColumnId, String)], window: Option<Window>) -> Vec<(ColumnId, String)> {
    let mut stored: Vec<(ColumnId, String)> = Vec::new();
    for column in key {
        let [start, end] = WINDOW_COLUMNS.map(str::to_owned);
        let columns = match window.filter(|window| window.has(column.0)) {
            Some(window) if window.size().is_some() => vec![(window.start, start)],
            Some(window) if window.longest().is_some() => vec![(window.start, start), (window.end, end)],
            Some(Window { made_by: Some(_), .. }) => continue,
            _ => vec![column.clone()],
        };
        for column in columns {
            if stored.iter().all(|(id, _)| *id != column.0) {
                stored.push(column);
            }
        }
    }
    stored
}

/// Either bound is enough to tell a key's windows apart, so each gives the rows one more key.
fn add_keys_by_either_bound(flow: &mut Flow, window: Window) {
    let best_key = flow.keys[0].clone();
    for bound in [window.start, window.end].into_iter().filter(|&bound| window.is_told_by(bound)) {
        let key: Vec<ColumnId> = best_key.iter().map(|&id| if window.has(id) { bound } else { id }).collect();
        flow.keys.push(without_repeats(&key));
    }
}

/// For a key that stands for a JSON value or an interval: the call that shows the value, and so tells groups apart too.
fn spelling_of(key: &Expr, calls: &[(Variable, AggregateCall)]) -> Option<usize> {
    let (binding::call::Call { name: SORTABLE, .. }, [value]) = binding::call::Call::of(key)? else { return None };
    let shows_it = |call: &AggregateCall| {
        call.function == Function::Min && call.filter.is_none() && call.argument.as_ref() == Some(value)
    };
    calls.iter().position(|(_, call)| shows_it(call))
}

impl Lowering<'_> {
    pub fn aggregate(
        &mut self,
        input: &Logical,
        key: &[(Variable, Expr)],
        written: &[(Variable, AggregateCall)],
    ) -> Result<Flow> {
        let mut flow = self.lower(input)?;
        let scope = input.columns();
        let resolved = key.iter().map(|(_, expr)| self.resolve(expr, &flow, &scope)).collect();
        self.window_by_truncation(&mut flow, resolved)?;
        let spellings = Vec::from_iter(key.iter().map(|(_, expr)| spelling_of(expr, written)));
        let mut computed = Computed::default();
        let key = key.iter().map(|(variable, expr)| self.value_of(*variable, expr, &flow, &scope, &mut computed));
        let key: Vec<(ColumnId, String)> = key.collect::<Result<_>>()?;
        let is_key =
            |own: &Vec<ColumnId>| !key.is_empty() && own.iter().all(|id| key.iter().any(|(grouped, _)| grouped == id));
        let has_single_rows = flow.keys.iter().any(is_key) && !flow.may_collide;
        if has_single_rows && !written.is_empty() && written.iter().all(|(_, call)| call.expects_one_row) {
            // Of one row, `min` is the value, and the count is 1.
            let values = written.iter().map(|(result, call)| {
                self.value_of(*result, call.argument.as_ref().unwrap_or(&lit(1_i64)), &flow, &scope, &mut computed)
            });
            flow.columns = [key, values.collect::<Result<_>>()?].concat();
            self.compute(&mut flow, computed);
            return Ok(flow);
        }
        let calls = written
            .iter()
            .map(|(result, call)| self.call(*result, call, &flow, &scope, &mut computed))
            .collect::<Result<_>>()?;
        self.compute(&mut flow, computed);
        let mut groups = self.group(&flow, key, calls)?;
        let shown = |id: &ColumnId| {
            let place = groups.columns[..spellings.len()].iter().position(|(own, _)| own == id);
            place.and_then(|place| spellings[place]).map_or(*id, |call| groups.columns[spellings.len() + call].0)
        };
        let spelled = Vec::from_iter(
            groups.keys.iter().map(|key| key.iter().map(shown).collect()).filter(|key| !groups.keys.contains(key)),
        );
        groups.keys.extend(spelled);
        Ok(groups)
    }

    pub fn group(&mut self, input: &Flow, key: Vec<(ColumnId, String)>, calls: Vec<Call>) -> Result<Flow> {
        let window = grouped_window(input, &key);
        let stored = stored_key(&key, window);
        let mut output_key: Vec<ColumnId> = Vec::new();
        // For each input column that is grouped by: the output column that holds it.
        let mut renamed: HashMap<ColumnId, ColumnId> = HashMap::new();
        for (id, name) in &stored {
            let ty = self.graph.columns[*id].ty.clone();
            let output = self.graph.column(Column::new(name, ty));
            let original = self.graph.original(*id);
            self.graph.originals.insert(output, original);
            output_key.push(output);
            renamed.insert(*id, output);
        }
        let results: Vec<_> =
            calls.iter().map(|call| (self.graph.column(call.result.clone()), call.result.name.clone())).collect();
        let op = match window {
            Some(window @ Window { shape: Shape::Session { gap }, made_by: Some(_), .. }) => {
                for (bound, name) in [window.start, window.end].into_iter().zip(WINDOW_COLUMNS) {
                    let output = self.graph.column(Column::new(name, Type::Timestamp));
                    output_key.push(output);
                    renamed.insert(bound, output);
                }
                self.session_op(input, &stored, calls, window, gap)?
            }
            _ => self.aggregate_op(input, &stored, calls, window)?,
        };
        let makes = output_key.iter().copied().chain(results.iter().map(|(id, _)| *id)).collect();
        let step = self.add_keyed(op, input, makes);
        let mut flow = Flow { step, clock: step, keys: vec![output_key], ..Flow::default() };
        if let Some(window) = window {
            let start = renamed[&window.start];
            if let Some(size) = window.size() {
                let end = self.compute_window_end(&mut flow, start, size);
                renamed.insert(window.end, end);
            } else if window.longest().is_none() {
                flow.keys.insert(0, key.iter().map(|(id, _)| renamed[id]).collect());
            }
            let window = Window { start, end: renamed[&window.end], made_by: None, ..window };
            add_keys_by_either_bound(&mut flow, window);
            flow.window = Some(window);
        }
        flow.columns = key.into_iter().map(|(id, name)| (renamed[&id], name)).chain(results).collect();
        Ok(flow)
    }

    /// A fixed window's end is not stored.
    fn compute_window_end(&mut self, flow: &mut Flow, start: ColumnId, size: i64) -> ColumnId {
        let length = ScalarValue::DurationMicrosecond(Some(size));
        let formula = (column_reference(start) + lit(length), "the window's end".to_owned());
        let mut computed = Computed::default();
        let end = self.add_formula(formula, Column::new(WINDOW_COLUMNS[1], Type::Timestamp), &mut computed);
        self.compute(flow, computed);
        end
    }

    fn aggregate_op(
        &mut self,
        input: &Flow,
        key: &[(ColumnId, String)],
        calls: Vec<Call>,
        window: Option<Window>,
    ) -> Result<Op> {
        let ids: Vec<ColumnId> = key.iter().map(|(id, _)| *id).collect();
        let lifetime = self.window_lifetime(&ids, window);
        if lifetime.is_none() && window.is_some_and(|window| window.made_by.is_some()) && input.append_only {
            self.warn_of_windows();
        }
        // If nothing needs a row's own window, the aggregate finds a HOP's windows, and rows are not copied to each.
        let mut unspread = None;
        if let Some(window @ Window { shape: Shape::Fixed { size, slide, .. }, made_by: Some(step), .. }) = window
            && size > slide
            && !self.graph.reads_window(input.step, window, &calls)
            && let Draft::Op(Op::Window(windowing)) = &mut self.graph.steps[step].draft
        {
            windowing.shape = Shape::Fixed { size, slide, is_spread: false };
            unspread = Some((window, size, slide));
        }
        let keyed = self.keyed(key, window, lifetime)?;
        let elements = self.store(lifetime)?;
        let mut hop = None;
        if let Some((window, size, slide)) = unspread {
            let start = position(&ids, window.start);
            hop = Some(Hop { start, end: window.end.0, size, slide, backlog: self.store(None)? });
        }
        Ok(Op::Aggregate(Aggregate { keyed, elements, calls, append_only: input.append_only, hop }))
    }

    fn session_op(
        &mut self,
        input: &Flow,
        key: &[(ColumnId, String)],
        calls: Vec<Call>,
        window: Window,
        gap: i64,
    ) -> Result<Op> {
        if self.graph.reads_window(input.step, window, &calls) {
            let hint = "use `window_start` and `window_end` only in GROUP BY, SELECT and HAVING; \
                        put joins, subqueries and now() in a subquery that SESSION reads";
            return Err(Problem::new("`SESSION` has no bounds until its rows are grouped", hint).at_words("SESSION"));
        }
        self.open_sessions -= 1;
        if (self.retention.is_none() || window.closes_after.is_none()) && input.append_only {
            self.warn_of_windows();
        }
        // The rows that can be read are in a later store, so a closed session is of no more use here.
        let lifetime = window.closes_after.map(|after| Lifetime::of_records(TimeField::Value, after));
        let keyed = self.keyed(key, None, lifetime)?;
        let elements = self.store(None)?;
        let points = self.store(None)?;
        let closing = match window.closes_after {
            Some(after) => Some((after, self.store(Some(Lifetime::of_timers(after)))?)),
            None => None,
        };
        let sessions = Sessions { time: window.start.0, gap, points, closing };
        Ok(Op::Session(Aggregate { keyed, elements, calls, append_only: input.append_only, hop: None }, sessions))
    }

    fn warn_of_windows(&mut self) {
        let hint =
            if self.grace.is_some() { "add `retention`" } else { "add `grace`, so that they close, and `retention`" };
        self.warnings.push(Problem::new("this view keeps every window, for ever", hint));
    }

    pub fn call(
        &mut self,
        result: Variable,
        written: &AggregateCall,
        flow: &Flow,
        scope: &[Variable],
        computed: &mut Computed,
    ) -> Result<Call> {
        let argument =
            written.argument.as_ref().map(|argument| self.value(argument, flow, scope, computed)).transpose()?;
        let mut order = self.sort_keys(&written.order, flow, scope, computed)?;
        let argument_id = argument.as_ref().map(|(id, _)| *id);
        let ordered_by_argument = order.first().is_some_and(|key| Some(ColumnId(key.column)) == argument_id);
        if ordered_by_argument {
            // Rows that tie have the same value, so nothing else need be kept.
            order.truncate(1);
        } else if written.function.is_ordered() {
            order.extend(flow.order.iter().map(|&column| SortKey {
                column: column.0,
                descending: false,
                nulls_first: false,
            }));
        }
        let filter =
            written.filter.as_ref().map(|condition| self.value(condition, flow, scope, computed)).transpose()?;
        let name = format!(
            "{}({}{}){}",
            written.name,
            if written.distinct { "DISTINCT " } else { "" },
            argument.as_ref().map_or("*", |(_, name)| name),
            filter.as_ref().map(|(_, text)| format!(" FILTER ({text})")).unwrap_or_default(),
        );
        Ok(Call {
            function: written.function,
            argument: argument_id.map(|id| id.0),
            argument_type: argument_id.map_or(Type::BigInt, |id| self.graph.columns[id].ty.clone()),
            distinct: written.distinct,
            filter: filter.map(|(id, _)| id.0),
            order,
            ordered_by_argument,
            result: Column::new(&name, self.query.variables.column_type(result)),
        })
    }
}
