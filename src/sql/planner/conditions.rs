//! Takes conditions apart.

use datafusion_expr::utils::{conjunction, split_binary, split_conjunction};
use datafusion_expr::{Expr, Operator, binary_expr};

use crate::sql::logical::Variable;

/// The parts that AND joins. `(a AND b) OR (a AND c)` gives `a`, and `b OR c`, so that `a` can be a join's key.
pub fn factored(condition: &Expr) -> Vec<Expr> {
    let mut parts = Vec::new();
    for part in split_conjunction(condition) {
        let branches = Vec::from_iter(split_binary(part, Operator::Or).into_iter().map(split_conjunction));
        let is_common = |own: &&Expr| branches[1..].iter().all(|branch| branch.iter().any(|other| is_same(own, other)));
        let common = Vec::from_iter(branches[0].iter().copied().filter(is_common));
        if branches.len() == 1 || common.is_empty() {
            parts.push(part.clone());
            continue;
        }
        let is_own = |own: &&Expr| !common.iter().any(|other| is_same(own, other));
        let rest: Option<Vec<Expr>> =
            branches.iter().map(|branch| conjunction(branch.iter().copied().filter(is_own).cloned())).collect();
        parts.extend(common.iter().copied().cloned());
        // A branch with nothing left holds wherever the common parts do.
        parts.extend(rest.and_then(|rest| rest.into_iter().reduce(Expr::or)));
    }
    parts
}

fn is_same(left: &Expr, right: &Expr) -> bool {
    left == right
        || sides_of_equality(left).zip(sides_of_equality(right)).is_some_and(|([a, b], [c, d])| a == d && b == c)
}

fn sides_of_equality(condition: &Expr) -> Option<[&Expr; 2]> {
    if let Expr::BinaryExpr(binary) = condition
        && binary.op == Operator::Eq
    {
        Some([&binary.left, &binary.right])
    } else {
        None
    }
}

/// That each variable has the value of the other's at its place, or both are NULL.
pub fn all_equal(left: &[Variable], right: &[Variable]) -> Vec<Expr> {
    left.iter()
        .zip(right)
        .map(|(left, right)| binary_expr(left.expr(), Operator::IsNotDistinctFrom, right.expr()))
        .collect()
}
