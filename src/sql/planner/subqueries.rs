//! Turns subqueries and `LATERAL` into joins. It goes from the outside in, so a subquery's outer variables are all
//! columns of the rows that it is evaluated for.
//!
//! `IN` and `EXISTS` stay in their expressions, with conditions. The lowering marks each row with whether it has a match.

use datafusion_expr::Expr;

use super::Planner;
use super::conditions::all_equal;
use super::domain::results_or_empty;
use super::pull_up::itself_names_any;
use crate::plan::Function;
use crate::sql::Problem;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::functions::composed;
use crate::sql::logical::{
    AggregateCall, Domain, Join, Logical, Scalar, Subquery, SubqueryKind, Variable, VariableSet, substituted,
    variables_in,
};

/// Variables, each with its value.
type Values = Vec<(Variable, Expr)>;

fn with_values(expr: Expr, values: &[(Variable, Expr)]) -> Expr {
    substituted(expr, &|variable| values.iter().find(|(own, _)| *own == variable).map(|(_, value)| value.clone()))
}

/// A subquery that always has one row.
struct SingleRow {
    /// With no key. `None` if it reads no table.
    aggregate: Option<Logical>,
    /// From the aggregate's results.
    columns: Values,
}

impl SingleRow {
    fn of(plan: &Logical) -> Option<Self> {
        match plan {
            Logical::OneRow => Some(Self { aggregate: None, columns: Vec::new() }),
            Logical::Aggregate { key, calls, .. } if key.is_empty() => Some(Self {
                aggregate: Some(plan.clone()),
                columns: calls.iter().map(|(result, _)| (*result, result.expr())).collect(),
            }),
            Logical::Project(input, items) if items.iter().all(|(_, item)| item.subqueries.is_empty()) => {
                let inner = Self::of(input)?;
                // Expressions within expressions could double at each level.
                let is_small = inner.columns.iter().all(|(_, value)| Variable::of(value).is_some())
                    || items.iter().all(|(_, item)| Variable::of(&item.expr).is_some());
                let columns =
                    items.iter().map(|(variable, item)| (*variable, with_values(item.expr.clone(), &inner.columns)));
                is_small.then(|| Self { columns: columns.collect(), aggregate: inner.aggregate })
            }
            _ => None,
        }
    }
}

impl Planner<'_> {
    pub(super) fn decorrelate(&mut self, plan: &mut Logical) -> Result<()> {
        if let Logical::Join(join) = plan {
            *plan = self.join(std::mem::take(join))?;
        }
        match plan {
            Logical::Filter(input, conditions) => {
                conditions.iter_mut().try_for_each(|condition| self.scalar(input, condition))?
            }
            Logical::Project(input, items) => items.iter_mut().try_for_each(|(_, item)| self.scalar(input, item))?,
            _ => {}
        }
        plan.children().into_iter().try_for_each(|child| self.decorrelate(child))
    }

    fn scalar(&mut self, input: &mut Logical, scalar: &mut Scalar) -> Result<()> {
        let mut values = Values::new();
        for mut subquery in std::mem::take(&mut scalar.subqueries) {
            if !self.keeps_to_format_1 {
                self.guard(input, &scalar.expr, &mut subquery);
            }
            if subquery.kind == SubqueryKind::Value {
                let row = self.as_single_row(subquery.plan)?;
                values.push((subquery.result, self.join_row(input, row)?.remove(0).1));
                continue;
            }
            if let SubqueryKind::In { sought, .. } = &mut subquery.kind {
                *sought = with_values(std::mem::take(sought), &values);
            }
            self.select_directly(&mut subquery);
            (subquery.plan, subquery.conditions, subquery.domain) = self.uncorrelated(subquery.plan)?;
            scalar.subqueries.push(subquery);
        }
        scalar.expr = with_values(std::mem::take(&mut scalar.expr), &values);
        Ok(())
    }

    /// Gives the plan, the conditions of its join with the enclosing query, and the domain that it needs.
    fn uncorrelated(&mut self, mut plan: Logical) -> Result<(Logical, Vec<Expr>, Option<Domain>)> {
        let outer = plan.outer_variables();
        if let Some((plan, conditions)) = self.pulled_up(plan.clone(), &outer) {
            return Ok((plan, conditions, None));
        }
        let domain = self.new_domain(&outer);
        let (plan, columns) = self.over_domain(plan, &domain)?;
        Ok((plan, all_equal(&domain.columns, &columns), Some(domain)))
    }

    /// Leaves out what cannot change whether there is a match. Format 1's layout depends on just which that is.
    fn select_directly(&mut self, Subquery { kind, plan, .. }: &mut Subquery) {
        let mut unused = Expr::default();
        let selected = if let SubqueryKind::In { selected, .. } = kind { selected } else { &mut unused };
        let is_converted = selected.any_column_refs() && Variable::of(selected).is_none();
        while !is_converted && let Logical::Distinct(input) = plan {
            *plan = std::mem::take(input);
        }
        if let Logical::Project(input, items) = plan
            && matches!(**input, Logical::Filter(..))
        {
            let inner = VariableSet::from_iter(input.columns());
            let values = items
                .iter()
                .filter(|(_, item)| item.subqueries.is_empty())
                .map(|(variable, item)| (*variable, item.expr.clone()));
            let direct = with_values(selected.clone(), &Vec::from_iter(values));
            if variables_in(&direct).is_subset(&inner) {
                *selected = direct;
                *plan = std::mem::take(input);
            }
        } else if is_converted && let Some(converted) = self.variables.add_for(selected) {
            *plan =
                std::mem::take(plan).projected(vec![(converted, std::mem::replace(selected, converted.expr()).into())]);
        }
    }

    /// A subquery that is used as a value. Its expression fails where it has several rows.
    fn as_single_row(&mut self, plan: Logical) -> Result<SingleRow> {
        if let Some(row) = SingleRow::of(&plan) {
            return Ok(row);
        }
        let column = plan.columns()[0];
        let [value, rows] = [self.variables.like(column), self.variables.add_named(SqlType::BigInt, "rows")];
        let calls = [
            (value, AggregateCall::new("min", Function::Min, Some(column.expr()))),
            (rows, AggregateCall::count_rows()),
        ];
        let calls = calls.map(|(result, call)| (result, AggregateCall { expects_one_row: true, ..call }));
        let only = composed::single_row(
            Typed::new(value.expr(), self.variables.ty(value).clone()),
            self.variables.value(rows),
        )?;
        Ok(SingleRow { aggregate: Some(plan.aggregated(Vec::new(), calls.into())), columns: vec![(column, only.expr)] })
    }

    /// Gives each row of `input` what is needed to compute the subquery's columns, and gives their values.
    fn join_row(&mut self, input: &mut Logical, SingleRow { aggregate, columns }: SingleRow) -> Result<Values> {
        let Some(mut aggregate) = aggregate else { return Ok(columns) };
        let outer = aggregate.outer_variables();
        let mut join = Join { left: std::mem::take(input), ..Join::default() };
        let mut results = Values::new();
        if outer.is_empty() {
            join.right = aggregate;
        } else {
            if let Logical::Aggregate { calls, .. } = &aggregate {
                results = results_or_empty(calls)?;
            }
            let conditions;
            (join.right, conditions) = match self.grouped_by_equalities(aggregate.clone(), &outer) {
                Some(grouped) => grouped,
                None => {
                    let domain = join.domain.insert(self.new_domain(&outer));
                    let (groups, key) = self.operator_over_domain(aggregate, domain)?;
                    (groups, all_equal(&domain.columns, &key))
                }
            };
            join.conditions = conditions.into_iter().map(Scalar::from).collect();
            join.is_preserved = [true, false];
        }
        *input = Logical::Join(Box::new(join));
        Ok(columns.into_iter().map(|(variable, value)| (variable, with_values(value, &results))).collect())
    }

    fn grouped_by_equalities(&mut self, mut aggregate: Logical, outer: &VariableSet) -> Option<(Logical, Vec<Expr>)> {
        if itself_names_any(&mut aggregate, outer) {
            return None;
        }
        let Logical::Aggregate { input, calls, .. } = aggregate else { return None };
        let (input, mut conditions) = self.pulled_up(*input, outer)?;
        Some((input.aggregated(self.keys_of(&mut conditions, outer)?, calls), conditions))
    }

    fn join(&mut self, mut join: Join) -> Result<Logical> {
        let with_subqueries =
            Vec::from_iter(join.conditions.extract_if(.., |condition| !condition.subqueries.is_empty()));
        let is_inner = join.is_preserved == [false; 2];
        if is_inner && !with_subqueries.is_empty() {
            return Ok(Logical::Join(Box::new(join)).filtered(with_subqueries));
        }
        for condition in with_subqueries {
            self.add_outer_condition(&mut join, condition)?;
        }
        if join.right.outer_variables().is_empty() {
            return Ok(Logical::Join(Box::new(join)));
        }
        if (is_inner || join.conditions.is_empty())
            && let Some(row) = SingleRow::of(&join.right)
        {
            let own = Vec::from_iter(join.left.columns().into_iter().map(|column| (column, column.expr())));
            let values = own.into_iter().chain(self.join_row(&mut join.left, row)?);
            return Ok(join
                .left
                .projected(values.map(|(variable, value)| (variable, value.into())).collect())
                .filtered(join.conditions));
        }
        let conditions;
        (join.right, conditions, join.domain) = self.uncorrelated(join.right)?;
        join.conditions.splice(..0, conditions.into_iter().map(Scalar::from));
        Ok(Logical::Join(Box::new(join)))
    }

    /// A subquery in an outer join's condition is computed for one side, or else makes the padded side lateral.
    fn add_outer_condition(&mut self, join: &mut Join, condition: Scalar) -> Result<()> {
        let read = condition.read();
        let reads_only = |side: &&mut Logical| read.is_subset(&side.columns().into_iter().collect());
        if let Some(side) = [&mut join.left, &mut join.right].into_iter().find(reads_only) {
            let verdict = self.variables.add_named(SqlType::Boolean, "subquery");
            *side = std::mem::take(side).extended(vec![(verdict, condition)]);
            join.conditions.push(verdict.expr().into());
            return Ok(());
        }
        if join.is_preserved == [true; 2] {
            return Err(Problem::unsupported(
                "a subquery on both sides' columns in a FULL JOIN",
                "write two LEFT JOINs, and UNION ALL",
            ));
        }
        if join.is_preserved[1] {
            std::mem::swap(&mut join.left, &mut join.right);
            join.is_preserved.reverse();
        }
        // The other conditions go with it, so that they narrow the pairs that it is computed for.
        let conditions = std::mem::take(&mut join.conditions).into_iter().chain([condition]);
        join.right = std::mem::take(&mut join.right).filtered(conditions);
        Ok(())
    }
}
