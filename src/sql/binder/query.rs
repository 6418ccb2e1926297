//! A whole query: its CTEs, its order and its limit.

use datafusion_expr::{Expr, SortExpr};
use sqlparser::ast::{self, LimitClause, OrderBy, Query, SetExpr};

use super::aggregates::{Parts, TypedCall};
use super::scope::{Scope, is_named};
use super::term::Term;
use super::typing::{Hoisted, call};
use super::{Binder, Input, Purpose, Rows};
use crate::plan::{Edge, Frame, FrameFunction, Function};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::Result;
use crate::sql::logical::{AggregateCall, Limit, Logical, Scalar, Window, WindowCall};
use crate::sql::{Problem, sqlstate};

impl<'a> Binder<'a> {
    pub fn query(&mut self, query: &'a Query) -> Result<Rows> {
        let outer_ctes = self.ctes.len();
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes.extend(ctes.map(|cte| (cte, self.levels.len())));
        let rows = self.ordered(&query.body, query.order_by.as_ref()).and_then(|rows| self.limited(rows, query));
        self.ctes.truncate(outer_ctes);
        rows
    }

    /// Each use binds it anew, among the queries that were around its definition.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<Input>> {
        let Some(place) = self.ctes.iter().rposition(|(cte, _)| is_named(&cte.alias.name.value, name)) else {
            return Ok(None);
        };
        let later_ctes = self.ctes.split_off(place);
        let (cte, depth) = later_ctes[0];
        let inner_levels = self.levels.split_off(depth);
        let rows = self.query(&cte.query);
        self.levels.extend(inner_levels);
        self.ctes.extend(later_ctes);
        let table = self.table_of(rows?)?;
        self.aliased(table, &cte.alias).map(Some)
    }

    /// The result says what its order is, and is not sorted yet.
    pub(super) fn ordered(&mut self, body: &'a SetExpr, order: Option<&'a OrderBy>) -> Result<Rows> {
        let rows = match body {
            SetExpr::Select(select) => return self.select(select, order),
            SetExpr::Query(inner) if order.is_none() => return self.query(inner),
            SetExpr::Query(inner) => self.query(inner)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation([left, right], *op, *set_quantifier)?
            }
            SetExpr::Values(_) => {
                return Err(Problem::new(
                    "the rows of `VALUES` differ in length",
                    "give each the same number of values",
                )
                .with_code(sqlstate::SYNTAX));
            }
            _ => return Err(Problem::new("only SELECT and VALUES can be used here", "select from a source or a view")),
        };
        let outputs = rows.outputs.clone();
        let terms = Vec::from_iter(outputs.iter().map(|(name, variable)| (name.clone(), Term::column(*variable))));
        let Input { plan, scope, .. } = rows.into_input();
        self.within(scope, "ORDER BY", |binder| {
            let keys = binder.order(order, &terms, None, false)?;
            if !binder.level().aggregates.is_empty() {
                return Err(Problem::new(
                    "this `ORDER BY` can name only the result's columns",
                    "give the aggregate an alias",
                ));
            }
            let mut hoisted = Hoisted::new();
            let order = binder.sort_keys(&keys, &mut hoisted)?;
            Ok(Rows { plan: plan.extended(hoisted), outputs, order })
        })
    }

    fn limited(&mut self, rows: Rows, query: &'a Query) -> Result<Rows> {
        let (fetch, skip) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        };
        let mut fetch = fetch.map(|count| self.count(count)).transpose()?;
        let skip = skip.map(|count| self.count(count)).transpose()?;
        if let Some(clause) = &query.fetch {
            fetch = Some(match &clause.quantity {
                Some(count) => self.count(count)?,
                None => datafusion_expr::lit(1_i64).into(),
            });
        }
        let Rows { plan: input, outputs, order } = rows;
        let plan = match fetch {
            Some(fetch) if query.fetch.as_ref().is_some_and(|clause| clause.with_ties) => {
                let kept = self.with_ties(input, &order, skip, fetch)?;
                self.sorted(kept, &order)
            }
            None if skip.is_none() && query.order_by.is_none() => input,
            None if skip.is_none() => self.sorted(input, &order),
            _ => Logical::Limit(Box::new(Limit { input, partition: Vec::new(), order: order.clone(), skip, fetch })),
        };
        Ok(Rows { plan, outputs, order })
    }

    /// A view's rows have no order.
    fn sorted(&self, plan: Logical, order: &[SortExpr]) -> Logical {
        if self.purpose == Purpose::AdHoc { Logical::Sort(Box::new(plan), order.to_vec()) } else { plan }
    }

    fn count(&mut self, written: &'a ast::Expr) -> Result<Scalar> {
        self.within(Scope::default(), "LIMIT", |binder| {
            let term = binder.resolve(written)?;
            let (value, subqueries) = binder.typed(&term)?;
            Ok(Scalar { expr: value.cast(&SqlType::BigInt)?.expr, subqueries })
        })
    }

    fn with_ties(
        &mut self,
        input: Logical,
        order: &[SortExpr],
        skip: Option<Scalar>,
        mut fetch: Scalar,
    ) -> Result<Logical> {
        if order.is_empty() {
            return Err(Problem::new("`WITH TIES` needs an order", "add `ORDER BY`").with_code(sqlstate::SYNTAX));
        }
        let mut calls = Vec::new();
        let mut numbered = |name: &str, function: FrameFunction, end: Edge<Expr>| {
            let variable = self.variables.add(SqlType::BigInt);
            let call = AggregateCall::new(name, Function::Count, None);
            calls.push((variable, WindowCall { function, call, frame: Frame::up_to(end) }));
            variable.expr()
        };
        let rank = numbered("rank", FrameFunction::Rank, Edge::Groups(-1));
        let mut conditions = Vec::new();
        if let Some(Scalar { expr, subqueries }) = skip {
            fetch =
                Scalar { expr: fetch.expr + expr.clone(), subqueries: [fetch.subqueries, subqueries.clone()].concat() };
            conditions.push(Scalar {
                expr: numbered("row_number", FrameFunction::RowNumber, Edge::Rows(0)).gt(expr),
                subqueries,
            });
        }
        conditions.push(Scalar { expr: rank.lt_eq(fetch.expr), ..fetch });
        Ok(Logical::Window(Box::new(Window { input, partition: Vec::new(), order: order.to_vec(), calls }))
            .filtered(conditions))
    }

    /// `ARRAY(SELECT ...)`, as a query of one row.
    pub(super) fn array_of_rows(&mut self, query: &'a Query) -> Result<Logical> {
        let Rows { plan, outputs, order } = self.query(query)?;
        let [(_, element)] = outputs[..] else {
            return Err(
                Problem::new("`ARRAY(...)` takes a subquery of one column", "select one").with_code(sqlstate::SYNTAX)
            );
        };
        let element = self.variables.value(element);
        let mut calls = Vec::new();
        let written = TypedCall { order, ..TypedCall::named("array_agg") };
        let array = Parts { variables: &mut self.variables, calls: &mut calls, reuses_calls: false }.add(
            Function::ArrayAgg,
            Some(element),
            &written,
        )?;
        let empty = call("make_array", [])?.cast(&array.ty)?;
        let (variable, expr) = self.variables.holding(call("coalesce", [array, empty])?)?;
        Ok(plan.aggregated(Vec::new(), calls).projected(vec![(variable, expr.into())]))
    }
}
