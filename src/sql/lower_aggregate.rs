//! Lowers `GROUP BY` and `DISTINCT`.

use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::expr::{AggregateFunction, NullTreatment};
use datafusion_expr::{Expr, ExprSchemable, when};

use super::graph::{ColumnId, Draft};
use super::lower::{Computed, Flow, Lowering, Result, storable};
use super::{Problem, aggregates};
use crate::change::{Column, Type};
use crate::plan::{Aggregate, Call, Function, Op, SortKey};

impl Lowering<'_> {
    pub fn aggregate(&mut self, plan: &datafusion_expr::Aggregate) -> Result<Flow> {
        let (mut flow, schema, mut computed) = (self.lower(&plan.input)?, plan.input.schema(), Computed::default());
        let key =
            plan.group_expr.iter().map(|expr| self.value(expr, &flow, schema, &mut computed)).collect::<Result<_>>()?;
        let calls =
            plan.aggr_expr.iter().map(|expr| self.call(expr, &flow, schema, &mut computed)).collect::<Result<_>>()?;
        self.compute(&mut flow, computed);
        self.group(&flow, key, calls)
    }

    pub fn group(&mut self, input: &Flow, key: Vec<(ColumnId, String)>, calls: Vec<Call>) -> Result<Flow> {
        let keyed = self.keyed(&key)?;
        let made = keyed.key_columns.iter().chain(calls.iter().map(|call| &call.result));
        let columns = made.map(|column| (self.graph.column(column.clone()), column.name.clone())).collect();
        let aggregate = Aggregate { keyed, elements: self.next_store()?, calls, append_only: input.append_only };
        let mut flow = Flow { columns, ..Flow::default() };
        flow.key = Some(flow.ids()[..key.len()].to_vec());
        flow.step = self.graph.add(Draft::Op(Op::Aggregate(aggregate)), vec![input.step], flow.ids(), self.owner);
        Ok(flow)
    }

    fn call(&mut self, expr: &Expr, flow: &Flow, schema: &DFSchema, computed: &mut Computed) -> Result<Call> {
        let not_an_aggregate =
            || Problem::unsupported(&format!("the aggregate `{expr}`"), "see docs/sql.md for the aggregates");
        let Expr::AggregateFunction(AggregateFunction { func, params }) = expr.clone().unalias() else {
            return Err(not_an_aggregate());
        };
        let (Some(function), [written]) = (aggregates::find(func.name()), params.args.as_slice()) else {
            return Err(not_an_aggregate());
        };

        // What FILTER rules out must not be evaluated: `sum(1 / x) FILTER (WHERE x <> 0)`.
        let mut guarded = |this: &mut Self, expr: &Expr| match &params.filter {
            Some(filter) if !matches!(expr, Expr::Column(_) | Expr::Literal(..)) => {
                let nothing = Expr::Literal(ScalarValue::try_new_null(&expr.get_type(schema)?)?, None);
                this.value(&when((**filter).clone(), expr.clone()).otherwise(nothing)?, flow, schema, computed)
            }
            _ => this.value(expr, flow, schema, computed),
        };
        let counts_rows = function == Function::Count
            && !params.distinct
            && matches!(written, Expr::Literal(value, _) if !value.is_null());
        let argument = if counts_rows { None } else { Some(guarded(self, written)?) };

        let mut order = Vec::new();
        let is_ordered = matches!(function, Function::ArrayAgg | Function::First | Function::Last);
        for sort in params.order_by.iter().filter(|_| is_ordered) {
            order.push(SortKey {
                column: guarded(self, &sort.expr)?.0,
                descending: !sort.asc,
                nulls_first: sort.nulls_first,
            });
        }
        let argument_id = argument.as_ref().map(|(id, _)| *id);
        let ordered_by_argument = order.first().is_some_and(|key| Some(key.column) == argument_id);
        if ordered_by_argument {
            // Rows that tie have the same value, so nothing else need be kept.
            order.truncate(1);
        } else if is_ordered {
            order.extend(flow.order.iter().map(|&column| SortKey { column, descending: false, nulls_first: false }));
        }

        let mut filter =
            params.filter.as_deref().map(|filter| self.value(filter, flow, schema, computed)).transpose()?;
        let name = format!(
            "{}({}{}){}",
            func.name(),
            if params.distinct { "DISTINCT " } else { "" },
            argument.as_ref().map_or("*", |(_, name)| name),
            filter.as_ref().map(|(_, text)| format!(" FILTER ({text})")).unwrap_or_default(),
        );
        if params.null_treatment == Some(NullTreatment::IgnoreNulls) {
            let present = written.clone().is_not_null();
            let condition = params.filter.map_or(present.clone(), |filter| filter.is_true().and(present));
            filter = Some(self.value(&condition, flow, schema, computed)?);
        }
        if filter.as_ref().is_some_and(|(id, _)| self.graph.columns[*id].ty != Type::Boolean) {
            return Err(Problem::new(
                format!("the FILTER of `{}` is not a condition", func.name()),
                "compare it with something",
            ));
        }
        Ok(Call {
            function,
            argument: argument_id,
            argument_type: argument_id.map_or(Type::BigInt, |id| self.graph.columns[id].ty.clone()),
            distinct: params.distinct,
            filter: filter.map(|(id, _)| id),
            order,
            ordered_by_argument,
            result: Column::new(&name, storable(&expr.get_type(schema)?, &name)?),
        })
    }
}
