//! The settings of the operators that have many.

pub mod aggregate;
pub mod join;
pub mod journal;
pub mod over;
pub mod time;
