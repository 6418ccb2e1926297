//! `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on either side.

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, lit};
use sqlparser::ast::{self, SelectItem, SetExpr, SetOperator, SetQuantifier};

use super::term::Term;
use super::typing::call;
use super::{Binder, Rows, literals};
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::binding::unify::{Scales, unified, with_typed_null_fields};
use crate::sql::logical::{AggregateCall, Logical, Variable};
use crate::sql::{Problem, sqlstate};

/// What makes a column, as far as the plan's last step shows.
fn selected_expr(plan: &Logical, place: usize, column: Variable) -> Expr {
    if let Logical::Project(_, items) = plan { items[place].1.expr.clone() } else { column.expr() }
}

/// The expression of each column, unless a `*` hides their places.
fn written_items(body: &SetExpr) -> Vec<&ast::Expr> {
    let items = body.as_select().into_iter().flat_map(|select| &select.projection);
    let exprs = items.map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    exprs.collect()
}

/// A NULL or a quoted literal that a side selects as it is. The other side can still decide its type.
fn untyped_literal(body: &SetExpr, plan: &Logical, place: usize) -> Option<Typed> {
    let Logical::Project(_, items) = plan else { return None };
    let Expr::Literal(value @ ScalarValue::Utf8(_), None) = &items[place].1.expr else { return None };
    let body = if let SetExpr::Query(query) = body { &query.body } else { body };
    let written = written_items(body);
    let mut item = *written.get(place)?;
    while let ast::Expr::Nested(inner) = item {
        item = inner;
    }
    let is_literal = matches!(item, ast::Expr::Value(literal) if !matches!(literal.value, ast::Value::Placeholder(_)));
    is_literal.then(|| literals::typed(if value.is_null() { &ScalarValue::Null } else { value }))
}

impl<'a> Binder<'a> {
    pub(super) fn set_operation(
        &mut self,
        sides: [&'a SetExpr; 2],
        operator: SetOperator,
        quantifier: SetQuantifier,
    ) -> Result<Rows> {
        if !matches!(quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None) {
            return Err(Problem::unsupported("`BY NAME`", "select the columns in the same order on both sides"));
        }
        self.infer_parameters(sides)?;
        let left = self.ordered(sides[0], None)?;
        let right = self.ordered(sides[1], None)?;
        if left.outputs.len() != right.outputs.len() {
            let message =
                format!("the sides of `{operator}` have {} and {} columns", left.outputs.len(), right.outputs.len());
            let span = sides[1].as_select().map(|select| select.select_token.0.span);
            return Err(Problem::new(message, "select as many on both").with_code(sqlstate::SYNTAX).at(span));
        }
        let names = Vec::from_iter(left.outputs.iter().map(|(name, _)| name.clone()));
        let inputs = self.conformed(sides, [left.into_plan(), right.into_plan()])?;
        let columns = Vec::from_iter(inputs[0].columns().into_iter().map(|column| self.variables.like(column)));
        let keeps_copies = quantifier == SetQuantifier::All;
        let plan = match operator {
            SetOperator::Union if keeps_copies => Logical::Union(inputs.into(), columns.clone()),
            SetOperator::Union => self.distinct(Logical::Union(inputs.into(), columns.clone()))?,
            _ => self.by_counts(inputs, &columns, operator == SetOperator::Intersect, keeps_copies)?,
        };
        Ok(Rows { plan, outputs: names.into_iter().zip(columns).collect(), order: Vec::new() })
    }

    /// A parameter that one side selects as it is takes the type of the other side's column.
    fn infer_parameters(&mut self, [left, right]: [&'a SetExpr; 2]) -> Result<()> {
        for (own, other) in [(right, left), (left, right)] {
            let placeholder = |expr: &ast::Expr| -> Option<&'a Placeholder> {
                let ast::Expr::Value(literal) = expr else { return None };
                let Ok(Term::Parameter(index)) = literals::resolve(literal, "") else { return None };
                Some(&self.placeholders[index]).filter(|placeholder| placeholder.ty() == SqlType::Unknown)
            };
            let untyped = Vec::from_iter(written_items(own).into_iter().map(placeholder));
            if untyped.iter().any(Option::is_some) {
                for (placeholder, column) in untyped.into_iter().zip(self.ordered(other, None)?.variables()) {
                    if let Some(placeholder) = placeholder {
                        placeholder.infer(&self.variables.value(column).ty);
                    }
                }
            }
        }
        Ok(())
    }

    /// Both sides, with their columns in the same types.
    fn conformed(&mut self, written: [&SetExpr; 2], [left, right]: [Logical; 2]) -> Result<[Logical; 2]> {
        let mut items = [Vec::new(), Vec::new()];
        for (place, columns) in left.columns().into_iter().zip(right.columns()).enumerate() {
            let sides = [(written[0], &left, columns.0), (written[1], &right, columns.1)];
            let values = sides.map(|(body, plan, column)| {
                untyped_literal(body, plan, place).unwrap_or_else(|| self.variables.value(column))
            });
            let values = with_typed_null_fields(
                values.into(),
                &sides.map(|(_, plan, column)| selected_expr(plan, place, column)),
            )?;
            let is_untyped = values.iter().all(Typed::is_untyped);
            for ((own, value), (.., column)) in
                items.iter_mut().zip(unified("UNION", values, Scales::Padded)?).zip(sides)
            {
                let (mut variable, expr) = self.variables.holding(value)?;
                if is_untyped && self.variables.ty(variable) == self.variables.ty(column) {
                    variable = self.variables.like(column);
                }
                self.variables.set_alias(variable, self.variables.alias(column).map(str::to_owned));
                own.push((variable, expr.into()));
            }
        }
        let [of_left, of_right] = items;
        Ok([left.projected(of_left), right.projected(of_right)])
    }

    fn by_counts(
        &mut self,
        inputs: [Logical; 2],
        columns: &[Variable],
        intersects: bool,
        keeps_copies: bool,
    ) -> Result<Logical> {
        let is_left = self.variables.add(SqlType::Boolean);
        let marked = inputs.into_iter().zip([true, false]).map(|(input, side)| {
            let mark = self.variables.add_named(SqlType::Boolean, "is left");
            input.extended(vec![(mark, lit(side).into())])
        });
        let union = Logical::Union(marked.collect(), [columns, &[is_left]].concat());
        let counts = [(); 2].map(|()| self.variables.add(SqlType::BigInt));
        let calls = counts.into_iter().zip([is_left.expr(), !is_left.expr()]);
        let calls =
            calls.map(|(count, side)| (count, AggregateCall { filter: Some(side), ..AggregateCall::count_rows() }));
        let plan =
            self.aggregated(union, columns.iter().map(|&column| (column, column.expr())).collect(), calls.collect())?;
        let [left, right] = counts.map(|count| self.variables.value(count));
        let copies = match (intersects, keeps_copies) {
            (true, _) => call("least", [left, right])?,
            (false, true) => call("-", [left, right])?,
            (false, false) => call("-", [Typed::integer(1), right])?,
        };
        let mut plan = plan.filtered([call(">", [copies.clone(), Typed::integer(0)])?.expr]);
        if keeps_copies {
            plan = plan.unnested(vec![(self.variables.add(SqlType::BigInt), call("range", [copies])?.expr)]);
        }
        Ok(plan.narrowed(columns))
    }
}
