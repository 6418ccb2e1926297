//! Lowers window functions.

use datafusion_expr::{Operator, binary_expr};

use super::join::Kind;
use super::rank::{MAX_RANK, Sorted};
use super::stores::Lifetime;
use super::{Computed, Lowering, Result};
use crate::plan::{Call, Edge, Frame, FrameCall, FrameFunction, Function, Op, Over, OverMode, Shape};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::graph::flow::Flow;
use crate::sql::graph::{ColumnId, column_reference, op_columns};
use crate::sql::logical::{AggregateCall, Window, WindowCall};

/// Whether every row of a partition has the same result, which an aggregate can keep.
fn is_of_whole_partition(call: &WindowCall) -> bool {
    call.function == FrameFunction::Aggregate && call.frame == Frame::PARTITION
}

impl Lowering<'_> {
    pub fn over(&mut self, window: &Window) -> Result<Flow> {
        let bounds = Vec::from_iter(window.calls.iter().map(|(result, _)| self.ranks.remove(result)));
        let mut sorted = self.sorted(&window.input, &window.partition, &window.order)?;
        if let ([(_, only)], [Some(last @ ..=MAX_RANK)]) = (&window.calls[..], &bounds[..])
            && matches!(only.function, FrameFunction::RowNumber | FrameFunction::Rank)
        {
            let (mut flow, rank) = self.top(sorted, *last, only.function == FrameFunction::Rank)?;
            flow.columns.push((rank, only.call.name.clone()));
            return Ok(flow);
        }
        let scope = window.input.columns();
        let mut computed = Computed::default();
        let mut framed = Vec::new();
        let mut totals = Vec::new();
        for (result, written) in &window.calls {
            if is_of_whole_partition(written) {
                let order = if written.call.function.is_ordered() { window.order.clone() } else { Vec::new() };
                totals.push(self.call(
                    *result,
                    &AggregateCall { order, ..written.call.clone() },
                    &sorted.flow,
                    &scope,
                    &mut computed,
                )?);
            } else {
                let call = Call {
                    order: Vec::new(),
                    ..self.call(*result, &written.call, &sorted.flow, &scope, &mut computed)?
                };
                let frame = written
                    .frame
                    .try_map(|edge| self.value(edge, &sorted.flow, &scope, &mut computed).map(|(id, _)| id.0))?;
                framed.push(FrameCall { function: written.function, call, frame });
            }
        }
        self.compute(&mut sorted.flow, computed);
        let flow = self.with_results(sorted, framed, totals)?;
        let (own, results) = flow.columns.split_at(scope.len());
        let (framed, totals) =
            results.split_at(window.calls.iter().filter(|(_, call)| !is_of_whole_partition(call)).count());
        let mut results = [framed.iter(), totals.iter()];
        let results =
            window.calls.iter().filter_map(|(_, call)| results[usize::from(is_of_whole_partition(call))].next());
        Ok(Flow { columns: own.iter().chain(results).cloned().collect(), ..flow.clone() })
    }

    /// Adds a column for each of `framed`, and then for each of `totals`.
    fn with_results(&mut self, sorted: Sorted, framed: Vec<FrameCall>, totals: Vec<Call>) -> Result<Flow> {
        let input = sorted.flow.clone();
        let key = sorted.key.clone();
        let flow = if framed.is_empty() { sorted.flow } else { self.swept(sorted, framed)? };
        if totals.is_empty() {
            return Ok(flow);
        }
        let groups = self.group(&input, key.clone(), totals)?;
        let (group_key, results) = groups.columns.split_at(key.len());
        let equal = |((own, _), (other, _)): (&(ColumnId, String), &(ColumnId, String))| {
            binary_expr(column_reference(*own), Operator::IsNotDistinctFrom, column_reference(*other))
        };
        let on = key.iter().zip(group_key).map(equal).collect();
        let columns = [&flow.columns[..], results].concat();
        let earlier_warnings = self.warnings.len();
        let (joined, _) = self.connect([flow, groups], [false; 2], &Kind::Plain, on)?;
        if self.warnings.drain(earlier_warnings..).count() > 0 {
            self.warn_of_kept_records();
        }
        Ok(Flow { columns, ..joined })
    }

    /// Gives the rows, and the column of their `row_number`.
    pub fn numbered(&mut self, sorted: Sorted) -> Result<(Flow, ColumnId)> {
        let call = Call {
            function: Function::Count,
            argument: None,
            argument_type: Type::BigInt,
            distinct: false,
            filter: None,
            order: Vec::new(),
            ordered_by_argument: false,
            result: Column::new("rank", Type::BigInt),
        };
        let mut flow = self.swept(
            sorted,
            vec![FrameCall { function: FrameFunction::RowNumber, call, frame: Frame::up_to(Edge::Rows(0)) }],
        )?;
        let (rank, _) = flow.columns.pop().expect("the call has a column");
        Ok((flow, rank))
    }

    fn swept(&mut self, Sorted { mut flow, key, order }: Sorted, calls: Vec<FrameCall>) -> Result<Flow> {
        let ids = Vec::from_iter(key.iter().map(|(id, _)| *id));
        let ascending = order.first().filter(|key| !key.descending && !key.nulls_first);
        let event_time = ascending.and_then(|key| flow.time(ColumnId(key.column)));
        let is_final = flow.append_only && !calls.iter().any(|call| call.frame.looks_ahead());
        let (keyed, mode, mut output) = if let Some((grace, time)) = self.grace.zip(event_time).filter(|_| is_final) {
            let clocks = vec![flow.clock];
            self.add_window_step(&mut flow, time.column, Shape::Instant, Some(clocks))?;
            self.used.ttl |= self.ttl.is_some();
            let keyed = self.keyed(&key, None, None)?;
            let timers = self.store(Some(Lifetime::of_timers(grace + 1 + self.ttl.unwrap_or(0))))?;
            (keyed, OverMode::Final { grace, ttl: self.ttl, timers }, Flow { times: vec![time], ..flow.clone() })
        } else {
            let lifetime = self.window_lifetime(&ids, flow.window);
            if lifetime.is_none() && flow.is_stream() {
                self.warn_of_kept_records();
            }
            let keyed = self.keyed(&key, flow.window, lifetime)?;
            let mut output = flow.clone().retracting();
            // Results within a window close with it.
            if flow.window.is_some_and(|window| ids.iter().any(|&id| window.is_told_by(id))) {
                output.window = flow.window;
            }
            (keyed, OverMode::Revised { stale: self.store(None)?, backlog: self.store(None)? }, output)
        };
        // A later aggregate over the whole partition joins by these.
        output.known.extend(ids.iter().map(|&id| (column_reference(id), id)));
        let row = output.carried();
        let mut results = Vec::new();
        for FrameCall { function, call, .. } in &calls {
            let result = self.graph.column(call.result.clone());
            output.columns.push((result, call.result.name.clone()));
            if *function == FrameFunction::RowNumber {
                output.keys.push([&ids[..], &[result]].concat());
            }
            results.push(result);
        }
        let over = Over { keyed, order, log_order: op_columns(&flow.order), row: op_columns(&row), calls, mode };
        let step = self.add_keyed(Op::Over(over), &flow, [row, results].concat());
        if let (OverMode::Final { grace, .. }, Some(timing)) = (mode, &mut self.graph.steps[step].timing) {
            timing.lag = grace + 1;
        }
        Ok(Flow { step, clock: step, ..output })
    }

    fn warn_of_kept_records(&mut self) {
        let hint = "order it by the event time, with a frame that ends at the current row, and add `grace`";
        self.warnings.push(Problem::new("this view's `OVER` keeps every record of a stream, for ever", hint));
    }
}
