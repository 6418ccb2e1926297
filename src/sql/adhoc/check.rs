//! Refuses a query that would write or lock, and what no query can have.

use std::ops::ControlFlow;

use sqlparser::ast::{Ident, Query, SetExpr, Visit, Visitor};

use super::parse::read_only;
use crate::sql::Problem;
use crate::sql::syntax::supported::{self, Use};

/// Gives the tables that it names, other than CTEs.
pub fn check(query: &Query) -> Result<Vec<Ident>, Problem> {
    if query.visit(&mut WriteSearch).is_break() {
        return Err(read_only());
    }
    supported::check(query, Use::AdHoc).map_err(|mut problems| problems.remove(0))
}

struct WriteSearch;

fn only_reads(body: &SetExpr) -> bool {
    match body {
        SetExpr::SetOperation { left, right, .. } => only_reads(left) && only_reads(right),
        SetExpr::Select(select) => select.into.is_none(),
        _ => matches!(body, SetExpr::Query(_) | SetExpr::Values(_) | SetExpr::Table(_)),
    }
}

impl Visitor for WriteSearch {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if query.locks.is_empty() && only_reads(&query.body) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }
}
