//! A query as relational operators, with every name resolved and every expression typed.
//!
//! The binder makes it. A view's is rewritten by the planner and then lowered, and an ad hoc query's is run as it is.

mod dependencies;
mod difference;
pub mod markers;
mod plan;
mod variables;
mod walk;

pub use self::dependencies::{TableKeys, dependent_columns};
pub use self::difference::{Difference, differences, fixed_length};
pub use self::plan::{
    AggregateCall, Domain, GROUPING_SET, Join, Limit, Logical, Scalar, Subquery, SubqueryKind, TimeWindow, Unnest,
    WINDOW_COLUMNS, Window, WindowCall, WindowShape, only_if,
};
pub use self::variables::{Variable, VariableSet, Variables, substituted, variables_in};
