//! As much of PostgreSQL's catalog as tools need to list tables, columns, keys and indexes.
//!
//! The catalog is the SQL files here. Their views and functions are put into a query before it is planned, and read
//! a few tables that are made from the plan. Those have names in brackets, which no source or view can have.

mod casts;
mod classes;
mod definitions;
mod expander;
mod names;
mod quoting;
mod session;
mod survey;
mod tables;
#[cfg(test)]
mod tests;
mod types;
mod vectors;

pub use expander::expand;
pub use tables::base_table;
