//! Looks through the expressions of one SELECT, and not those of its subqueries.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{Expr, Query, Visit, Visitor};

/// The first part of `tree` that is `wanted`.
pub fn find_own(tree: &impl Visit, wanted: impl Fn(&Expr) -> bool) -> Option<Expr> {
    let mut search = Search { wanted, depth: 0, found: None };
    _ = tree.visit(&mut search);
    search.found
}

/// It holds what it finds because an unoptimized visit takes stack in proportion to the size of `Break`.
struct Search<F> {
    wanted: F,
    /// In subqueries.
    depth: usize,
    found: Option<Expr>,
}

impl<F: Fn(&Expr) -> bool> Visitor for Search<F> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.depth > 0 || !(self.wanted)(expr) {
            return ControlFlow::Continue(());
        }
        self.found = Some(expr.clone());
        ControlFlow::Break(())
    }
}
