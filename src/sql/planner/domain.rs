//! Decorrelates any subquery, by computing it at once for every value that the enclosing query gives it. This follows
//! Neumann and Kemper, "Unnesting Arbitrary Queries".

use datafusion_expr::Expr;

use super::Planner;
use super::conditions::all_equal;
use super::pull_up::names_any;
use crate::plan::Function;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::binding::unify::first_present;
use crate::sql::logical::{AggregateCall, Domain, Join, Logical, Scalar, Variable, VariableSet};

/// A plan, and its columns that hold the domain's.
type Extended = (Logical, Vec<Variable>);

/// Each call's result, with its value over no rows where an outer join has found no group.
pub fn results_or_empty(calls: &[(Variable, AggregateCall)]) -> Result<Vec<(Variable, Expr)>> {
    let value = |(result, call): &(Variable, AggregateCall)| match call.function {
        Function::Count => {
            Ok((*result, first_present([result.expr(), Typed::integer(0).expr], &crate::row::Type::BigInt)?))
        }
        _ => Ok((*result, result.expr())),
    };
    calls.iter().map(value).collect()
}

/// Makes an operator, whose inputs have been taken out, name these columns in place of the domain's own.
fn rename(plan: &mut Logical, domain: &Domain, columns: &[Variable]) {
    plan.rename(&|variable| {
        domain.columns.iter().position(|&outer| outer == variable).map_or(variable, |place| columns[place])
    });
}

impl Planner<'_> {
    pub(super) fn new_domain(&mut self, outer: &VariableSet) -> Domain {
        self.domains += 1;
        Domain { number: self.domains, columns: outer.iter().copied().collect() }
    }

    fn domain_rows(&mut self, domain: &Domain) -> Extended {
        let columns = Vec::from_iter(domain.columns.iter().map(|&column| self.variables.like(column)));
        (Logical::Domain(domain.number, columns.clone()), columns)
    }

    pub(super) fn over_domain(&mut self, mut plan: Logical, domain: &Domain) -> Result<Extended> {
        if !names_any(&mut plan, &domain.columns.iter().copied().collect()) {
            let (rows, columns) = self.domain_rows(domain);
            return Ok((
                if plan == Logical::OneRow { rows } else { rows.joined(plan, [false; 2], Vec::new()) },
                columns,
            ));
        }
        match plan {
            Logical::Join(join) => self.join_over_domain(*join, domain),
            Logical::Union(inputs, own) => {
                let mut extended = Vec::new();
                for input in inputs {
                    let own = input.columns();
                    let (input, columns) = self.over_domain(input, domain)?;
                    extended.push(input.narrowed(&[own, columns].concat()));
                }
                let (_, columns) = self.domain_rows(domain);
                Ok((Logical::Union(extended, [&own[..], &columns].concat()), columns))
            }
            Logical::Aggregate { ref key, ref calls, .. } if key.is_empty() => {
                let results = results_or_empty(calls)?;
                let (groups, key) = self.operator_over_domain(plan, domain)?;
                let (rows, columns) = self.domain_rows(domain);
                let items = results.into_iter().chain(columns.iter().map(|&column| (column, column.expr())));
                let items = items.map(|(variable, value)| (variable, Scalar::from(value))).collect();
                Ok((rows.joined(groups, [true, false], all_equal(&columns, &key)).projected(items), columns))
            }
            _ => self.operator_over_domain(plan, domain),
        }
    }

    /// For one with one input. An aggregate then has no row for a value that has no input.
    pub(super) fn operator_over_domain(&mut self, mut plan: Logical, domain: &Domain) -> Result<Extended> {
        let input = std::mem::take(plan.parts().inputs.remove(0));
        let (input, columns) = self.over_domain(input, domain)?;
        rename(&mut plan, domain, &columns);
        *plan.parts().inputs.remove(0) = input;
        let values = columns.iter().map(|column| column.expr());
        match &mut plan {
            Logical::Project(_, items) => items.extend(columns.iter().copied().zip(values.map(Scalar::from))),
            Logical::Aggregate { key, .. } => key.extend(columns.iter().copied().zip(values)),
            Logical::Window(window) => window.partition.extend(values),
            Logical::Limit(limit) => limit.partition.extend(values),
            _ => {}
        }
        Ok((plan, columns))
    }

    fn join_over_domain(&mut self, mut join: Join, domain: &Domain) -> Result<Extended> {
        if join.is_preserved == [false, true] {
            join = Join { left: join.right, right: join.left, is_preserved: [true, false], ..join };
        }
        let (left, columns) = self.over_domain(std::mem::take(&mut join.left), domain)?;
        let mut merged = Vec::new();
        if join.is_preserved[1] {
            let right_columns;
            (join.right, right_columns) = self.over_domain(join.right, domain)?;
            join.conditions.extend(all_equal(&columns, &right_columns).into_iter().map(Scalar::from));
            for (&left, right) in columns.iter().zip(right_columns) {
                let either = first_present([left.expr(), right.expr()], &self.variables.column_type(left))?;
                merged.push((self.variables.like(left), Scalar::from(either)));
            }
        }
        // Any other right side is then lateral, and is decorrelated in its turn.
        let mut plan = Logical::Join(Box::new(join));
        rename(&mut plan, domain, &columns);
        *plan.parts().inputs.remove(0) = left;
        let columns = if merged.is_empty() { columns } else { merged.iter().map(|(column, _)| *column).collect() };
        Ok((plan.extended(merged), columns))
    }
}
