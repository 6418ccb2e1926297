//! Joins and rankings in the plan.

use crate::plan::ids::{ColumnId, NodeId, RelationId};
use crate::plan::{Expression, Keyed, SortKey};
use crate::state::StoreId;

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;

/// Its columns are the left row's, the right row's, and whether they matched.
#[derive(Clone, Debug)]
pub struct Join {
    /// Its `key` is the left side's.
    pub keyed: Keyed,
    pub sides: [Side; 2],
    /// How many of the key's columns, from the first, match where both are NULL.
    pub null_safe: usize,
    /// Gives each left row once, with only whether it has a match: `IN` and `EXISTS`.
    pub is_mark: bool,
    /// What a pair must meet besides equal keys, and the node's columns that it reads.
    pub condition: Option<(Vec<usize>, Expression)>,
    pub method: Method,
    pub backlog: StoreId,
    /// With one, the right side stores nothing.
    pub shared: Option<SharedTable>,
}

/// The table source that is a join's right side. The join is on its key, so it finds the row in the table's own store.
#[derive(Clone, Debug)]
pub struct SharedTable {
    /// The node that has that store.
    pub node: NodeId,
    /// Where the columns of the side's row are in a stored value.
    pub places: Vec<usize>,
    /// The relation through which a newer view gets the table's rows.
    pub scan: Option<RelationId>,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub store: StoreId,
    pub key: Vec<usize>,
    pub time: Option<usize>,
    pub row: Vec<usize>,
    /// Whether a row with no match is in the result.
    pub is_preserved: bool,
    /// Whether it is known never to have two copies of a row.
    pub is_unique: bool,
}

#[derive(Clone, Debug)]
pub enum Method {
    /// A change on either side updates the result.
    Symmetric {
        /// The least and the most by which the right time can exceed the left.
        bounds: Option<(i64, i64)>,
        grace: Option<Grace>,
    },
    /// The right side's current row.
    Lookup,
    /// The right side's row as it was at the left time. Its input is a table source's records.
    AsOf {
        /// The right input's log order, and then whether the record is a delete.
        header: Vec<usize>,
        /// For a Debezium table.
        unchanged: Option<UnchangedCheck>,
        /// Holds the versions that have been replaced.
        history: StoreId,
        grace: Option<Grace>,
    },
}

/// Finds the versions that lack a value which the join needs, since Debezium has left it out as unchanged.
#[derive(Clone, Debug)]
pub struct UnchangedCheck {
    /// The right input's column that marks such values.
    pub mask: usize,
    pub needed: Vec<Omissible>,
}

/// A declared column of a Debezium table.
#[derive(Clone, Debug)]
pub struct Omissible {
    pub id: ColumnId,
    pub name: String,
    /// Among the declared columns, and so in the mask.
    pub place: usize,
    /// Whether a version's time is computed from it.
    pub sets_time: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Grace {
    pub length: i64,
    pub timers: StoreId,
}

/// How long after its own time a row of `side` can still be matched by one that is not late.
pub fn matching_time(side: usize, (low, high): (i64, i64), grace: i64) -> i64 {
    let other_side_lead = if side == LEFT { high } else { -low };
    other_side_lead.max(0) + grace + 1
}

/// The best rows of each key. Its columns are the row's, and the rank.
#[derive(Clone, Debug)]
pub struct TopN {
    pub keyed: Keyed,
    pub order: Vec<SortKey>,
    pub log_order: Vec<usize>,
    pub row: Vec<usize>,
    pub limit: i64,
    /// `rank()` rather than `row_number()`.
    pub shares_ranks: bool,
    pub append_only: bool,
    pub backlog: StoreId,
}

impl TopN {
    /// Whether a key has one row, which only a better one replaces.
    pub fn keeps_one(&self) -> bool {
        self.append_only && self.limit == 1 && !self.shares_ranks
    }
}

/// The first row of each key of a stream. Its columns are the row's, and the number 1.
#[derive(Clone, Debug)]
pub struct First {
    pub keyed: Keyed,
    pub log_order: Vec<usize>,
    pub row: Vec<usize>,
    /// With the row's event time, and the greatest before it in its partition.
    pub ttl: Option<(i64, Vec<usize>)>,
}
