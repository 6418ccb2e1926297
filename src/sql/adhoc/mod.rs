//! Ad hoc SQL to a tree of [`Node`]s, which `read::sql` runs once over stored rows.
//!
//! A query is parsed and bound exactly as a view's is. Only its relational operators are its own.

mod build;
mod check;
mod column_names;
mod columns;
mod constraints;
mod finish;
mod guards;
mod node;

mod parse;
mod planner;
mod relation;
mod session;
mod spelling;
mod system;

pub use self::node::{
    Bound, Computation, Constraint, Join, Lateral, Lookup, NOW_SLOT, Node, Op, Scalar, Scan, Subquery, SubqueryCall,
    SubqueryKind, Test, WindowCalls,
};
pub use self::parse::{ParsedQuery, parse};
pub use self::planner::{Planner, Query, ResultColumn, argument_reader};
pub use self::session::Session;
