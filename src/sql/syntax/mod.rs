//! SQL as text and as a syntax tree, before it is bound.

pub mod as_of;
pub mod build;
pub mod calls;
pub mod ctes;
pub mod dialects;
pub mod expansion;
pub mod forms;
pub mod grammar;
pub mod nesting;
pub mod parse;
pub mod spelling;
pub mod subqueries;
pub mod supported;
pub mod time_windows;

use sqlparser::ast::VisitMut;

/// Leaves only the forms that the binder knows. The tree must have passed [`supported::check`].
pub fn simplify(tree: &mut impl VisitMut) {
    subqueries::rewrite(tree);
    spelling::normalize(tree);
    calls::rewrite(tree);
}
