//! PostgreSQL's operations on single values. They know nothing of Arrow or of plans.

pub mod datetime;
pub mod json;
pub mod numeric;
pub mod pattern;
pub mod text;

pub const DIVISION_BY_ZERO: &str = "division by zero";
