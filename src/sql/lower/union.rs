//! Lowers `UNION ALL`.

use datafusion_common::ScalarValue;
use datafusion_expr::{cast, lit};

use super::{Computed, Lowering, Result};
use crate::plan::{Clock, Op, digest};
use crate::row::{Column, Type};
use crate::sql::graph::flow::{EventTime, Flow};
use crate::sql::graph::{ColumnId, Draft, column_reference, op_columns, position};
use crate::sql::logical::Variable;

/// A column of the union.
struct MergedColumn {
    id: ColumnId,
    /// For each input: the column that it comes from, or none for NULL.
    origins: Vec<Option<ColumnId>>,
}

fn merged_route(times: impl IntoIterator<Item = EventTime>) -> u64 {
    let routes = Vec::from_iter(times.into_iter().map(|time| time.route));
    match routes.as_slice() {
        [first, others @ ..] if others.iter().all(|route| route == first) => *first,
        _ => digest(routes),
    }
}

impl Lowering<'_> {
    pub fn union(&mut self, mut inputs: Vec<Flow>, columns: &[Variable]) -> Result<Flow> {
        let mut merged: Vec<MergedColumn> = Vec::new();
        let mut merge = |name: &str, ty: Type, pick: &dyn Fn(&Flow) -> Option<ColumnId>| {
            let id = self.graph.column(Column::new(name, ty));
            merged.push(MergedColumn { id, origins: inputs.iter().map(pick).collect() });
            id
        };
        let mut flow = Flow { append_only: inputs.iter().all(|input| input.append_only), ..Flow::default() };
        for (at, ((_, name), &variable)) in inputs[0].columns.iter().zip(columns).enumerate() {
            let column = merge(name, self.query.variables.column_type(variable), &|input| Some(input.columns[at].0));
            flow.columns.push((column, name.clone()));
            let times: Option<Vec<_>> = inputs.iter().map(|input| input.time(input.columns[at].0)).collect();
            if let Some(times) = times {
                let prior = merge("_prior", Type::Timestamp, &|input| input.time(input.columns[at].0)?.prior);
                flow.times.push(EventTime { column, prior: Some(prior), route: merged_route(times) });
            }
        }
        if flow.times.is_empty() && inputs.iter().all(|input| !input.times.is_empty()) {
            let column = merge("_time", Type::Timestamp, &|input| Some(input.times[0].column));
            let prior = merge("_prior", Type::Timestamp, &|input| input.times[0].prior);
            let route = merged_route(inputs.iter().map(|input| input.times[0]));
            flow.times.push(EventTime { column, prior: Some(prior), route });
        }
        let order_width = inputs.iter().map(|input| input.order.len()).max().unwrap_or(0);
        for at in 0..order_width {
            flow.order.push(merge("_order", Type::BigInt, &|input| input.order.get(at).copied()));
        }
        if inputs.iter().all(Flow::is_stream) {
            let key = merge("_key", Type::Bytes, &|input| input.record.map(|[key, _]| key));
            let timestamp = merge("_timestamp", Type::Timestamp, &|input| input.record.map(|[_, timestamp]| timestamp));
            flow.record = Some([key, timestamp]);
        }
        let mut picks = Vec::new();
        for (port, input) in inputs.iter_mut().enumerate() {
            picks.push(op_columns(&self.conform(input, port, &merged)));
        }
        let (steps, clocks) = inputs.iter().map(|input| (input.step, input.clock)).unzip();
        let makes = merged.iter().map(|column| column.id).collect();
        let step = self.add_timed(Draft::Op(Op::Union(picks)), steps, makes, Clock::Local(clocks), 0);
        Ok(Flow { step, clock: step, ..flow })
    }

    /// One input's column for each of the union's, with a cast where the types differ.
    fn conform(&mut self, input: &mut Flow, port: usize, merged: &[MergedColumn]) -> Vec<ColumnId> {
        let mut computed = Computed::default();
        let mut picked = Vec::new();
        for MergedColumn { id, origins } in merged {
            let column = self.graph.columns[*id].clone();
            let conformed = match origins[port] {
                Some(origin) if self.graph.columns[origin].ty == column.ty => origin,
                origin => {
                    let value = cast(origin.map_or(lit(ScalarValue::Null), column_reference), column.ty.arrow());
                    let text = format!("{} as {}", column.name, column.ty);
                    self.add_formula((value, text), column, &mut computed)
                }
            };
            picked.push(conformed);
        }
        self.compute(input, computed);
        picked
    }

    /// The same rows under new ids, so that they can be joined with themselves.
    pub fn renamed(&mut self, mut flow: Flow) -> Flow {
        flow.known.clear();
        let old = flow.carried();
        let new: Vec<ColumnId> = old.iter().map(|&id| self.graph.column(self.graph.columns[id].clone())).collect();
        for id in flow.ids_mut() {
            *id = new[position(&old, *id)];
        }
        flow.step = self.graph.add(Draft::Op(Op::Union(vec![op_columns(&old)])), vec![flow.step], new, self.owner);
        flow
    }
}
