//! DataFusion plans a query's relations and finds its columns. Then we give its expressions their types and meanings.

pub mod catalog;
pub mod expressions;
pub mod physical;
pub mod plans;
mod unbound;
