//! Lowers `WHERE`, `HAVING` and `QUALIFY`: their plain conditions, and their comparisons with `now()`.

use datafusion_common::DFSchema;
use datafusion_expr::Expr;
use datafusion_expr::utils::{conjunction, split_conjunction_owned};

use super::join::can_go_before;
use super::stores::Lifetime;
use super::{Computed, Lowering, Result};
use crate::plan::{Clock, Delay, NodeId, Op};
use crate::sql::graph::flow::Flow;
use crate::sql::graph::{ColumnId, Draft, op_columns};
use crate::sql::logical::{Difference, Logical, Scalar, differences, markers};

/// A comparison with `now()`: it starts to hold, or stops, `offset` after a row's `time`.
struct ClockBound {
    time: Expr,
    offset: i64,
    is_start: bool,
}

impl Lowering<'_> {
    /// The rows of `input` that meet all these conditions.
    pub fn filtered(&mut self, input: &Logical, conditions: Vec<Scalar>) -> Result<Flow> {
        let mut plain = Vec::new();
        let mut deferred = Vec::new();
        for condition in conditions {
            if !condition.subqueries.is_empty() {
                deferred.push(condition);
                continue;
            }
            for part in split_conjunction_owned(condition.expr) {
                if markers::reads_clock(&part) { deferred.push(part.into()) } else { plain.push(part) }
            }
        }
        for condition in &plain {
            self.note_ranks(condition, input);
        }
        let (mut flow, plain) = match input {
            Logical::Join(join) => {
                // Rows that leave as the clock moves then leave the join's state too. `grace` needs them to stay a stream.
                if self.grace.is_none() {
                    plain.extend(
                        deferred
                            .extract_if(.., |condition| can_go_before(join, condition))
                            .map(|condition| condition.expr),
                    );
                }
                self.join(join, plain)?
            }
            _ => (self.lower(input)?, plain),
        };
        let width = flow.columns.len();
        let mut scope = input.columns();
        let plain = plain.iter().map(|condition| self.resolve(condition, &flow, &scope)).collect();
        self.filter_resolved(&mut flow, plain)?;
        for condition in deferred {
            self.add_subqueries(&condition, true, &mut flow, &mut scope)?;
            let resolved = self.resolve(&condition.expr, &flow, &scope);
            match clock_bounds(&resolved, &self.graph.schema_for(&resolved)?) {
                Some(bounds) => {
                    for bound in bounds {
                        flow = self.filter_by_clock(flow, bound)?;
                    }
                }
                None => self.filter_resolved(&mut flow, vec![resolved])?,
            }
        }
        flow.columns.truncate(width);
        Ok(flow)
    }

    pub fn filter_resolved(&mut self, flow: &mut Flow, conditions: Vec<Expr>) -> Result<()> {
        if let Some(condition) = conjunction(conditions) {
            let draft = Draft::Filter(self.formula(condition)?);
            flow.step = self.graph.add(draft, vec![flow.step], Vec::new(), self.owner);
        }
        Ok(())
    }

    fn filter_by_clock(&mut self, mut flow: Flow, ClockBound { time, offset, is_start }: ClockBound) -> Result<Flow> {
        let mut computed = Computed::default();
        let time = self.resolved_value(time, &flow, &mut computed)?;
        self.compute(&mut flow, computed);
        flow = flow.retracting();
        flow.step = self.delay(&flow, time, offset, is_start, Clock::Wall)?;
        Ok(flow)
    }

    /// A step that makes each row start, or stop, being there at `time + offset`.
    pub fn delay(&mut self, flow: &Flow, time: ColumnId, offset: i64, is_start: bool, clock: Clock) -> Result<NodeId> {
        let size = flow.window.and_then(|window| window.longest()).unwrap_or(0);
        let timers = self.store(Some(Lifetime::of_timers(offset.max(0) + size)))?;
        let row = flow.carried();
        let identity = flow.keys.first().map(|key| op_columns(key));
        let delay = Delay { timers, time: time.0, offset, is_start, identity, row: op_columns(&row), keyed: None };
        Ok(self.add_timed(Draft::Op(Op::Delay(delay)), vec![flow.step], row, clock, 0))
    }
}

/// All that a condition says, if it only compares times with `now()`.
fn clock_bounds(condition: &Expr, schema: &DFSchema) -> Option<Vec<ClockBound>> {
    differences(condition, schema)?.into_iter().map(clock_bound).collect()
}

fn clock_bound(Difference { later, earlier, at_least }: Difference) -> Option<ClockBound> {
    let is_now = |expr: &Expr| markers::arguments(expr, markers::NOW).is_some();
    match (is_now(&later), is_now(&earlier)) {
        (true, false) => Some(ClockBound { time: earlier, offset: at_least, is_start: true }),
        (false, true) => Some(ClockBound { time: later, offset: 1 - at_least, is_start: false }),
        _ => None,
    }
}
