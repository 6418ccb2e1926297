//! A table's secondary indexes.

use crate::state::StoreId;

/// What follows a table's name in the id of an index.
pub const INDEX_INFIX: &str = ".index-";

/// An entry's key is the indexed values, and then the row's key in the table's store. It has no value, and is at the
/// row's task.
#[derive(Clone, Debug)]
pub struct Index {
    /// Unique in the plan.
    pub name: String,
    /// Positions in the relation's columns.
    pub columns: Vec<usize>,
    pub store: StoreId,
    /// A digest of its columns' names, by which the lineage knows it.
    pub signature: String,
    /// Its name in checkpoints, namespaces and topics. It has the epoch that added it, so no entry outlives a removal.
    pub id: String,
    /// Whether its table's state began before it.
    pub needs_backfill: bool,
}

/// Keeps an index up to date with its table's changes.
#[derive(Clone, Debug)]
pub struct Indexing {
    pub index: Index,
    /// The input's columns that make an entry's key.
    pub entry: Vec<usize>,
}
