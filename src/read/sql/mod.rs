//! Runs ad hoc queries over stored rows, at one consistent point across all instances.
//!
//! The instance that is asked runs the query. The others only give it pages of their rows.

mod direct;
mod error;
mod executor;
mod explain;
mod index_only;
mod memory;
mod page;
mod path;
mod peer;
mod point;
mod pool;
mod rows;
mod service;
mod statement;

pub use self::error::SqlError;
pub use self::peer::{HOLD_ROUTE, HoldRequest, Holdings, PAGE_ROUTE, PageRequest};
pub use self::pool::QueryPool;
pub use self::rows::Rows;
pub use self::service::{Options, Transaction};
pub use self::statement::{Client, Statement};
pub use crate::sql::adhoc::ResultColumn;
