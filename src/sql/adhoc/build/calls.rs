//! Aggregates and window functions.

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{AggregateFunctionParams, NullTreatment};
use datafusion_expr::{Expr, ExprSchemable, WindowFrame, WindowFrameBound, WindowFrameUnits, lit, when};

use super::{Builder, Built};
use crate::plan::{Call, ColumnId, Function, SortKey};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::adhoc::columns::Origin;
use crate::sql::adhoc::node::{AggregateCall, Bound, Frame, WindowCall, WindowFunction};
use crate::sql::adhoc::relation::{Relation, Step};
use crate::sql::binding::typed::Result;
use crate::sql::functions::aggregates;
use crate::sql::graph::column_reference;

fn unaliased(expr: &Expr) -> &Expr {
    if let Expr::Alias(alias) = expr { unaliased(&alias.expr) } else { expr }
}

fn column_type(ty: &DataType, name: &str) -> Result<Type> {
    Type::holding(ty)
        .ok_or_else(|| Problem::unsupported(&format!("`{name}` of an interval"), "use `extract(epoch FROM x)`"))
}

fn frame(written: &WindowFrame) -> Result<Frame> {
    let has_peers = written.units != WindowFrameUnits::Rows;
    let distance = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::CurrentRow => Ok(Some(0)),
        _ if bound.is_unbounded() => Ok(None),
        WindowFrameBound::Preceding(ScalarValue::UInt64(Some(rows))) if !has_peers => {
            Ok(Some(0_i64.saturating_sub_unsigned(*rows)))
        }
        WindowFrameBound::Following(ScalarValue::UInt64(Some(rows))) if !has_peers => {
            Ok(Some(0_i64.saturating_add_unsigned(*rows)))
        }
        _ => Err(Problem::unsupported("a distance in a `RANGE` or `GROUPS` frame", "use `ROWS`")),
    };
    Ok(Frame { start: distance(&written.start_bound)?, end: distance(&written.end_bound)?, has_peers })
}

impl Builder<'_> {
    pub(super) fn aggregate(
        &mut self,
        aggregate: &datafusion_expr::Aggregate,
        mut input: Built,
    ) -> Result<(Relation, Vec<ColumnId>)> {
        let key = self.values(&aggregate.group_expr, &mut input)?;
        let mut calls = Vec::new();
        for expr in &aggregate.aggr_expr {
            let Expr::AggregateFunction(written) = unaliased(expr).clone() else {
                return Err(Problem::unsupported(
                    &format!("the aggregate `{expr}`"),
                    "see docs/sql.md for the aggregates",
                ));
            };
            let result = expr.get_type(&input.names.schema)?;
            calls.push(self.aggregate_call(written.func.name(), &written.params, &result, &mut input)?);
        }
        if let ([], [(_, only)]) = (&key[..], &calls[..]) {
            input.relation = self.only_the_extreme(&only.call, input.relation)?;
        }
        let ids = key.iter().chain(calls.iter().map(|(id, _)| id)).copied().collect();
        Ok((Relation::new(Step::Aggregate { input: Box::new(input.relation), key, calls }), ids))
    }

    /// A lone `min` or `max` of a table's column needs one row, which a key or an index can find at once.
    fn only_the_extreme(&mut self, call: &Call, mut input: Relation) -> Result<Relation> {
        let (Function::Min | Function::Max, Some(column), None) = (call.function, call.argument, call.filter) else {
            return Ok(input);
        };
        if !matches!(input.step, Step::Scan(_)) {
            return Ok(input);
        }
        let descending = call.function == Function::Max;
        input.filter(column_reference(ColumnId(column)).is_not_null(), &self.columns);
        input.sort(vec![SortKey { column, descending, nulls_first: descending }]);
        Ok(input.limited(Bound::first(1)))
    }

    fn aggregate_call(
        &mut self,
        name: &str,
        params: &AggregateFunctionParams,
        result: &DataType,
        input: &mut Built,
    ) -> Result<(ColumnId, AggregateCall)> {
        let (Some(function), [written]) = (aggregates::find(name), &params.args[..]) else {
            return Err(Problem::new(format!("`{name}` takes one argument"), "see docs/sql.md for the aggregates"));
        };
        let guard = params.filter.as_deref();
        // In SQL it would belong to the enclosing query.
        if written.contains_outer() && !written.any_column_refs() && guard.is_none_or(|guard| !guard.any_column_refs())
        {
            let what = format!("`{name}` of an enclosing query's columns");
            return Err(Problem::unsupported(&what, "compute it in a subquery in FROM"));
        }
        let counts_rows = function == Function::Count
            && !params.distinct
            && matches!(written, Expr::Literal(value, _) if !value.is_null());
        // What FILTER rules out must not be evaluated: `sum(1 / x) FILTER (WHERE x <> 0)`.
        let guarded = match guard {
            Some(condition) if !matches!(written, Expr::Column(_) | Expr::Literal(..)) => {
                let null = ScalarValue::try_new_null(&written.get_type(&input.names.schema)?)?;
                when(condition.clone(), written.clone()).otherwise(lit(null))?
            }
            _ => written.clone(),
        };
        let argument = if counts_rows { None } else { self.values(&[guarded], input)?.pop() };
        let call = Call {
            function,
            argument: argument.map(|id| id.0),
            argument_type: argument.map_or(Ok(Type::BigInt), |id| column_type(self.columns.ty(id), name))?,
            distinct: params.distinct,
            filter: self.values(&Vec::from_iter(guard.cloned()), input)?.pop().map(|id| id.0),
            order: self.order(&params.order_by, input)?,
            ordered_by_argument: false,
            result: Column::new(name, column_type(result, name)?),
        };
        let id = self.columns.add(call.result.ty.arrow(), Origin::Row);
        Ok((id, AggregateCall { call, ignores_nulls: params.null_treatment == Some(NullTreatment::IgnoreNulls) }))
    }

    pub(super) fn window_call(&mut self, expr: &Expr, input: &mut Built) -> Result<(ColumnId, WindowCall)> {
        let Expr::WindowFunction(written) = unaliased(expr).clone() else {
            return Err(Problem::unsupported(&format!("the window function `{expr}`"), "see docs/queries.md"));
        };
        let params = written.params;
        let partition = self.values(&params.partition_by, input)?.into_iter().map(|id| id.0).collect();
        let order = self.order(&params.order_by, input)?;
        let mut ty = DataType::Int64;
        let function = match written.fun.name() {
            name if aggregates::find(name).is_some() => {
                let as_aggregate = AggregateFunctionParams {
                    args: params.args,
                    distinct: params.distinct,
                    filter: params.filter,
                    order_by: Vec::new(),
                    null_treatment: params.null_treatment,
                };
                let (id, call) =
                    self.aggregate_call(name, &as_aggregate, &expr.get_type(&input.names.schema)?, input)?;
                let function = WindowFunction::Aggregate(call, frame(&params.window_frame)?);
                return Ok((id, WindowCall { function, partition, order }));
            }
            name if params.filter.is_some() || params.null_treatment.is_some() => {
                return Err(Problem::unsupported(
                    &format!("`{name}` with FILTER or IGNORE NULLS"),
                    "filter in a subquery",
                ));
            }
            "row_number" => WindowFunction::RowNumber,
            "rank" => WindowFunction::Rank,
            "dense_rank" => WindowFunction::DenseRank,
            name => {
                let ids = self.values(&params.args, input)?;
                ty = self.columns.ty(ids[0]).clone();
                WindowFunction::Neighbour {
                    value: ids[0].0,
                    distance: ids[1].0,
                    fallback: ids[2].0,
                    is_ahead: name == "lead",
                }
            }
        };
        Ok((self.columns.add(ty, Origin::Row), WindowCall { function, partition, order }))
    }
}
