//! Decorrelates the usual subquery, which names the enclosing query only in conditions. Those become a join's.

use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, Operator, binary_expr};

use super::Planner;
use super::conditions::factored;
use crate::sql::logical::{Logical, Scalar, Variable, VariableSet, markers, substituted, variables_in};

/// A plan that names no outer variable, and the conditions that its rows must meet.
pub type Pulled = (Logical, Vec<Expr>);

pub fn names_any(plan: &mut Logical, outer: &VariableSet) -> bool {
    !plan.outer_variables().is_disjoint(outer)
}

/// Whether an operator does so itself, and not in its inputs.
pub fn itself_names_any(plan: &mut Logical, outer: &VariableSet) -> bool {
    let parts = plan.parts();
    parts.exprs.into_iter().any(|expr| !variables_in(expr).is_disjoint(outer))
        || parts.subqueries.into_iter().any(|subquery| names_any(subquery, outer))
}

impl Planner<'_> {
    /// The result can have more columns, for the conditions to read.
    pub(super) fn pulled_up(&mut self, mut plan: Logical, outer: &VariableSet) -> Option<Pulled> {
        if !names_any(&mut plan, outer) {
            return Some((plan, Vec::new()));
        }
        match plan {
            Logical::Filter(input, mut own) => {
                let (input, mut conditions) = self.pulled_up(*input, outer)?;
                conditions.extend(self.correlated(&mut own, outer)?);
                return Some((input.filtered(own), conditions));
            }
            Logical::Join(mut join) if !join.is_as_of() => {
                let mut conditions = self.correlated(&mut join.conditions, outer)?;
                let [keeps_left, keeps_right] = join.is_preserved;
                if !conditions.is_empty() && (keeps_left || keeps_right) {
                    return None;
                }
                for (side, is_padded) in [(&mut join.left, keeps_right), (&mut join.right, keeps_left)] {
                    let own;
                    (*side, own) =
                        self.pulled_up(std::mem::take(side), outer).filter(|(_, own)| own.is_empty() || !is_padded)?;
                    conditions.extend(own);
                }
                return Some((Logical::Join(join), conditions));
            }
            Logical::Distinct(input) => {
                let key = input.columns().into_iter().map(|column| (column, column.expr())).collect();
                return self.pulled_up(input.aggregated(key, Vec::new()), outer);
            }
            Logical::Union(..) | Logical::Join(_) => return None,
            _ => {}
        }
        if itself_names_any(&mut plan, outer) {
            return None;
        }
        let input = plan.parts().inputs.pop()?;
        let mut conditions;
        (*input, conditions) = self.pulled_up(std::mem::take(input), outer)?;
        match &mut plan {
            Logical::Project(_, items) => {
                let read = VariableSet::from_iter(conditions.iter().flat_map(variables_in));
                let copies = Vec::from_iter(read.difference(outer).map(|&inner| (inner, self.variables.like(inner))));
                let copy_of =
                    |variable| copies.iter().find(|(inner, _)| *inner == variable).map(|(_, copy)| copy.expr());
                conditions = conditions.into_iter().map(|condition| substituted(condition, &copy_of)).collect();
                items.extend(copies.iter().map(|(inner, copy)| (*copy, inner.expr().into())));
            }
            // With no key it has a row even where there is no match.
            Logical::Aggregate { key, .. } if key.is_empty() => return None,
            Logical::Aggregate { key, .. } => key.extend(self.keys_of(&mut conditions, outer)?),
            Logical::Window(window) => {
                self.partition(&mut window.input, &mut window.partition, &mut conditions, outer)?
            }
            Logical::Limit(limit) => self.partition(&mut limit.input, &mut limit.partition, &mut conditions, outer)?,
            _ => {}
        }
        Some((plan, conditions))
    }

    /// Takes out those that name an outer variable.
    fn correlated(&self, conditions: &mut Vec<Scalar>, outer: &VariableSet) -> Option<Vec<Expr>> {
        let mut correlated = Vec::new();
        for condition in std::mem::take(conditions) {
            if condition.read().is_disjoint(outer) {
                conditions.push(condition);
                continue;
            }
            if !condition.subqueries.is_empty() || markers::reads_clock(&condition.expr) {
                return None;
            }
            let parts = if self.keeps_to_format_1 {
                split_conjunction(&condition.expr).into_iter().cloned().collect()
            } else {
                factored(&condition.expr)
            };
            for part in parts {
                if variables_in(&part).is_disjoint(outer) {
                    conditions.push(part.into())
                } else {
                    correlated.push(part)
                }
            }
        }
        Some(correlated)
    }

    /// If each condition equates an inner value with an outer one: a variable for each inner value, which it then reads.
    pub(super) fn keys_of(&mut self, conditions: &mut [Expr], outer: &VariableSet) -> Option<Vec<(Variable, Expr)>> {
        let is_outer = |expr: &Expr| variables_in(expr).is_subset(outer);
        let mut keys = Vec::new();
        for condition in conditions.iter_mut().filter(|condition| !is_outer(condition)) {
            let Expr::BinaryExpr(equality) = condition.clone() else { return None };
            let (inner, other) = if is_outer(&equality.left) {
                (*equality.right, *equality.left)
            } else {
                (*equality.left, *equality.right)
            };
            if !matches!(equality.op, Operator::Eq | Operator::IsNotDistinctFrom)
                || !is_outer(&other)
                || !variables_in(&inner).is_disjoint(outer)
            {
                return None;
            }
            let key = self.variables.add_for(&inner)?;
            *condition = binary_expr(other, equality.op, key.expr());
            keys.push((key, inner));
        }
        Some(keys)
    }

    fn partition(
        &mut self,
        input: &mut Logical,
        partition: &mut Vec<Expr>,
        conditions: &mut [Expr],
        outer: &VariableSet,
    ) -> Option<()> {
        let keys = self.keys_of(conditions, outer)?;
        partition.extend(keys.iter().map(|(key, _)| key.expr()));
        *input = std::mem::take(input).extended(keys.into_iter().map(|(key, value)| (key, value.into())).collect());
        Some(())
    }
}
