//! Lowers top-N and de-duplication: `row_number()` and `rank()` with a bound, `LIMIT` and `DISTINCT ON`.

use datafusion_common::ScalarValue;
use datafusion_expr::{BinaryExpr, Expr, Operator, SortExpr, lit};

use super::stores::Lifetime;
use super::{Computed, Lowering, Result};
use crate::plan::{First, Op, SortKey, TopN};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::graph::flow::{EventTime, Flow};
use crate::sql::graph::{ColumnId, column_reference, op_columns};
use crate::sql::logical::{Limit, Logical, Scalar, Variable};
use crate::state::TimeField;

/// A change reads this many rows. A longer ranking is a window function like any other.
pub const MAX_RANK: i64 = 10_000;

/// Rows, and the columns by which they are partitioned and sorted.
pub struct Sorted {
    pub flow: Flow,
    pub key: Vec<(ColumnId, String)>,
    pub order: Vec<SortKey>,
}

/// A column, and the greatest value that a condition lets it have.
fn upper_bound(condition: &Expr) -> Option<(Variable, i64)> {
    let number = |expr: &Expr| if let Expr::Literal(ScalarValue::Int64(number), _) = expr { *number } else { None };
    let (column, bound) = match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (column, op, bound) = match number(right) {
                Some(bound) => (left, *op, bound),
                None => (right, op.swap()?, number(left)?),
            };
            let bound = match op {
                Operator::Eq | Operator::LtEq => bound,
                Operator::Lt => bound.saturating_sub(1),
                _ => return None,
            };
            (column, bound)
        }
        Expr::Between(between) if !between.negated => (&between.expr, number(&between.high)?),
        Expr::InList(list) if !list.negated => {
            let allowed: Vec<i64> = list.list.iter().map(number).collect::<Option<_>>()?;
            (&list.expr, allowed.into_iter().max()?)
        }
        _ => return None,
    };
    Some((Variable::of(column)?, bound))
}

/// The window function that makes a column, if only filters and projections come after it.
fn window_call_of(plan: &Logical, column: Variable) -> Option<Variable> {
    match plan {
        Logical::Window(window) => window.calls.iter().any(|(result, _)| *result == column).then_some(column),
        Logical::Filter(input, _) => window_call_of(input, column),
        Logical::Project(input, items) => {
            window_call_of(input, Variable::of(&items.iter().find(|(own, _)| *own == column)?.1.expr)?)
        }
        _ => None,
    }
}

/// `None` for no bound.
fn count_of(written: &Option<Scalar>) -> Result<Option<i64>> {
    match written.as_ref().map(|count| &count.expr) {
        None => Ok(None),
        Some(&Expr::Literal(ScalarValue::Int64(count @ (None | Some(0..))), _)) => Ok(count),
        Some(_) => Err(Problem::new("`LIMIT` and `OFFSET` take plain numbers", "write it like `LIMIT 10`")),
    }
}

impl Lowering<'_> {
    /// If a condition on `input` bounds a rank, notes that for when its node is lowered.
    pub fn note_ranks(&mut self, condition: &Expr, input: &Logical) {
        if let Some((column, bound)) = upper_bound(condition)
            && let Some(rank) = window_call_of(input, column)
        {
            let last = self.ranks.entry(rank).or_insert(bound);
            *last = bound.min(*last);
        }
    }

    pub fn limit(&mut self, limit: &Limit) -> Result<Flow> {
        let skip = count_of(&limit.skip)?.unwrap_or(0);
        let last = count_of(&limit.fetch)?.map(|fetch| skip.saturating_add(fetch));
        let order = Vec::from_iter(limit.order.iter().filter(|key| !limit.partition.contains(&key.expr)).cloned());
        let sorted = self.sorted(&limit.input, &limit.partition, &order)?;
        let mut conditions = Vec::new();
        let (mut flow, rank) = match last {
            None if skip == 0 => return Ok(sorted.flow),
            Some(last @ ..=MAX_RANK) => self.top(sorted, last, false)?,
            _ => {
                let (flow, rank) = self.numbered(sorted)?;
                conditions.extend(last.map(|last| column_reference(rank).lt_eq(lit(last))));
                (flow, rank)
            }
        };
        if skip > 0 {
            conditions.push(column_reference(rank).gt(lit(skip)));
        }
        self.filter_resolved(&mut flow, conditions)?;
        // The rank cannot be selected, so it is no key.
        flow.keys.retain(|key| !key.contains(&rank));
        Ok(flow)
    }

    pub fn sorted(&mut self, input: &Logical, partition: &[Expr], order: &[SortExpr]) -> Result<Sorted> {
        let mut flow = self.lower(input)?;
        let scope = input.columns();
        let mut computed = Computed::default();
        let key = partition.iter().map(|expr| self.value(expr, &flow, &scope, &mut computed)).collect::<Result<_>>()?;
        self.compute_known(&mut flow, computed);
        let mut computed = Computed::default();
        let order = self.sort_keys(order, &flow, &scope, &mut computed)?;
        self.compute(&mut flow, computed);
        Ok(Sorted { flow, key, order })
    }

    pub fn sort_keys(
        &mut self,
        order: &[SortExpr],
        flow: &Flow,
        scope: &[Variable],
        computed: &mut Computed,
    ) -> Result<Vec<SortKey>> {
        let sort_key = |SortExpr { expr, asc, nulls_first }: &SortExpr| {
            let (column, _) = self.value(expr, flow, scope, computed)?;
            Ok(SortKey { column: column.0, descending: !asc, nulls_first: *nulls_first })
        };
        order.iter().map(sort_key).collect()
    }

    /// Gives the rows, and the column of their rank.
    pub fn top(
        &mut self,
        Sorted { flow, key, order }: Sorted,
        limit: i64,
        shares_ranks: bool,
    ) -> Result<(Flow, ColumnId)> {
        let ids = key.iter().map(|(id, _)| *id).collect::<Vec<_>>();
        let rank = self.graph.column(Column::new("rank", Type::BigInt));
        let lifetime = self.window_lifetime(&ids, flow.window);
        let window = flow.window;
        if order.is_empty() && limit == 1 && !shares_ranks && flow.is_stream() {
            return self.keep_first(flow, &key, lifetime, rank).map(|flow| (flow, rank));
        }
        let mut output = flow.clone().retracting();
        // A ranking within a window closes with it.
        if window.is_some_and(|window| ids.iter().any(|&id| window.has(id))) {
            output.window = window;
        }
        if !shares_ranks {
            output.keys.insert(0, [&ids[..], &[rank]].concat());
            if limit == 1 {
                output.keys.insert(0, ids.clone());
            }
        }
        let row: Vec<ColumnId> = output.carried().into_iter().filter(|&id| id != rank).collect();
        let top = TopN {
            keyed: self.keyed(&key, window, lifetime)?,
            order,
            log_order: op_columns(&flow.order),
            row: op_columns(&row),
            limit,
            shares_ranks,
            append_only: flow.append_only,
            backlog: self.store(None)?,
        };
        let step = self.add_keyed(Op::TopN(top), &flow, [row, vec![rank]].concat());
        Ok((Flow { step, clock: step, ..output }, rank))
    }

    fn keep_first(
        &mut self,
        flow: Flow,
        key: &[(ColumnId, String)],
        mut lifetime: Option<Lifetime>,
        rank: ColumnId,
    ) -> Result<Flow> {
        let mut ttl = None;
        if let Some(length) = self.ttl {
            let hint = "de-duplicate before the join that has no `grace`";
            let no_time = || Problem::new("`ttl` counts event time, which these rows no longer have", hint);
            let EventTime { column, prior, .. } = *flow.times.first().ok_or_else(no_time)?;
            ttl = Some((length, [column].into_iter().chain(prior).map(|id| id.0).collect()));
            self.used.ttl = true;
            lifetime = Some(Lifetime::of_records(TimeField::Value, length));
        }
        if lifetime.is_none() {
            self.warnings.push(Problem::new("`row_number` remembers every key, for ever", "add `ttl` to the view"));
        }
        let keyed = self.keyed(key, flow.window, lifetime)?;
        let row = flow.carried();
        let first = First { keyed, log_order: op_columns(&flow.order), row: op_columns(&row), ttl };
        let step = self.add_keyed(Op::First(first), &flow, [row, vec![rank]].concat());
        Ok(Flow { step, clock: step, ..flow })
    }
}
