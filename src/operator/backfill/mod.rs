//! Operators that run only after a change of topology.

pub mod compare;
pub mod cursor;
pub mod prune;
pub mod scan;

use crate::plan::{Plan, Table};
use crate::state::StoreId;

/// A table, and the store that holds its rows.
fn with_store<'a>(plan: &Plan, table: Option<&'a Table>) -> Option<(&'a Table, StoreId)> {
    let table = table?;
    let keyed = plan.nodes[table.stored_by].op.keyed()?;
    Some((table, keyed.store))
}
