//! Keeps a subquery from failing for the rows that never reach it, as in `CASE WHEN n > 0 THEN (SELECT 1 / n ...) END`.
//!
//! A join computes it for every row. So it is given NULL in place of the values of those rows.

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, Operator};

use super::Planner;
use crate::sql::logical::{
    Logical, Scalar, Subquery, SubqueryKind, Variable, VariableSet, markers, only_if, substituted, variables_in,
};

/// Adds the conditions under which `expr` reads a variable, in the order in which it tests them.
fn add_guards(expr: &Expr, read: Variable, guards: &mut Vec<Expr>) {
    let reads_it = |part: &Expr| variables_in(part).contains(&read);
    let mut reading = Vec::new();
    _ = expr.apply_children(|part| {
        reading.extend(Some(part).filter(|part| reads_it(part)));
        Ok(TreeNodeRecursion::Continue)
    });
    let [part] = reading[..] else { return };
    match expr {
        Expr::BinaryExpr(binary) if !reads_it(&binary.left) => match binary.op {
            Operator::And => guards.push(binary.left.clone().is_not_false()),
            Operator::Or => guards.push(binary.left.clone().is_not_true()),
            _ => {}
        },
        Expr::Case(case) if !case.expr.as_deref().is_some_and(reads_it) => {
            for (when, then) in case.when_then_expr.iter().take_while(|(when, _)| !reads_it(when)) {
                let holds = case.expr.clone().map_or(*when.clone(), |operand| (*operand).eq(*when.clone()));
                if reads_it(then) {
                    guards.push(holds);
                    break;
                }
                guards.push(holds.is_not_true());
            }
        }
        _ => {}
    }
    add_guards(part, read, guards);
}

/// Whether it computes anything from these variables, and does not only compare them.
fn may_fail(expr: &Expr, outer: &VariableSet) -> bool {
    let computes = |part: &Expr| match part {
        Expr::BinaryExpr(binary) => binary.op.is_numerical_operators(),
        _ => matches!(part, Expr::ScalarFunction(_) | Expr::Negative(_)),
    };
    expr.exists(|part| Ok(computes(part) && !variables_in(part).is_disjoint(outer))).unwrap_or_default()
}

fn may_fail_within(plan: &mut Logical, outer: &VariableSet) -> bool {
    plan.parts().exprs.into_iter().any(|expr| may_fail(expr, outer))
        || plan.children().into_iter().any(|child| may_fail_within(child, outer))
}

impl Planner<'_> {
    /// `expr` is the one that names the subquery's result, and `input` has the rows that it is evaluated for.
    pub(super) fn guard(&mut self, input: &mut Logical, expr: &Expr, subquery: &mut Subquery) {
        let columns = VariableSet::from_iter(input.columns());
        let mut guards = Vec::new();
        add_guards(expr, subquery.result, &mut guards);
        // One that needs another subquery cannot be tested yet, and the later ones may rely on it.
        let usable =
            guards.iter().take_while(|guard| variables_in(guard).is_subset(&columns) && !markers::reads_clock(guard));
        guards.truncate(usable.count());
        let mut unused = Expr::default();
        let sought = if let SubqueryKind::In { sought, .. } = &mut subquery.kind { sought } else { &mut unused };
        if guards.is_empty() || !(may_fail(sought, &columns) || may_fail_within(&mut subquery.plan, &columns)) {
            return;
        }
        let read = &(&subquery.plan.outer_variables() | &variables_in(sought)) & &columns;
        let copies = Vec::from_iter(read.into_iter().map(|variable| (variable, self.variables.like(variable))));
        let copy_of = |variable: Variable| copies.iter().find(|(own, _)| *own == variable).map(|(_, copy)| *copy);
        subquery.plan.rename(&|variable| copy_of(variable).unwrap_or(variable));
        *sought = substituted(std::mem::take(sought), &|variable| copy_of(variable).map(Variable::expr));
        let guarded =
            |variable: Variable| guards.iter().cloned().rfold(variable.expr(), |value, guard| only_if(guard, value));
        *input = std::mem::take(input)
            .extended(copies.iter().map(|&(own, copy)| (copy, Scalar::from(guarded(own)))).collect());
    }
}
