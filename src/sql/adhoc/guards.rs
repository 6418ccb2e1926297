//! Finds the rows for which each part of an expression is evaluated at all. A subquery must not run for the others,
//! where it could fail.

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{BinaryExpr, Case, Expr, Operator};
use indexmap::IndexMap;

use crate::plan::ColumnId;
use crate::sql::binding::call::{Body, Call};
use crate::sql::graph::column_id;

/// Those of an expression's ids that are `wanted`, in the order of their evaluation. Each has the conditions under which it is.
pub fn guarded(expr: &Expr, wanted: &dyn Fn(ColumnId) -> bool) -> IndexMap<ColumnId, Vec<Expr>> {
    let mut search = Search { wanted, guards: Vec::new(), found: IndexMap::new() };
    search.visit(expr);
    search.found
}

struct Search<'a> {
    wanted: &'a dyn Fn(ColumnId) -> bool,
    /// Of the part that it is in.
    guards: Vec<Expr>,
    found: IndexMap<ColumnId, Vec<Expr>>,
}

impl Search<'_> {
    fn visit(&mut self, expr: &Expr) {
        let outer_guards = self.guards.len();
        match expr {
            Expr::Case(case) => self.case(case),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                self.visit(left);
                self.guards.push(if *op == Operator::And {
                    left.clone().is_not_false()
                } else {
                    left.clone().is_not_true()
                });
                self.visit(right);
            }
            _ if let Some((Call { body: Body::Coalesce, .. }, values)) = Call::of(expr) => {
                for value in values {
                    self.visit(value);
                    self.guards.push(value.clone().is_null());
                }
            }
            // One that is there twice is run for all rows.
            _ if let Some(id) = column_id(expr).filter(|&id| (self.wanted)(id)) => {
                self.found.entry(id).and_modify(Vec::clear).or_insert_with(|| self.guards.clone());
            }
            _ => {
                _ = expr.apply_children(|child| {
                    self.visit(child);
                    Ok(TreeNodeRecursion::Continue)
                });
            }
        }
        self.guards.truncate(outer_guards);
    }

    fn case(&mut self, case: &Case) {
        case.expr.iter().for_each(|operand| self.visit(operand));
        for (when, then) in &case.when_then_expr {
            self.visit(when);
            let is_taken =
                case.expr.clone().map_or_else(|| Expr::clone(when), |operand| Expr::eq(*operand, Expr::clone(when)));
            self.guards.push(is_taken.clone());
            self.visit(then);
            self.guards.pop();
            self.guards.push(is_taken.is_not_true());
        }
        case.else_expr.iter().for_each(|otherwise| self.visit(otherwise));
    }
}
