//! The plan's nodes.

use std::sync::Arc;

use super::Expression;
use crate::change::{Column, Type};
use crate::format::{KeyWriter, RowWriter};
use crate::state::StoreId;

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<usize>,
    /// Every column that the operator can make.
    pub columns: Vec<Column>,
    /// Those of them that a later node reads, ascending. They are the node's output.
    pub kept: Vec<usize>,
    /// The relation that it belongs to.
    pub owner: usize,
}

impl Node {
    pub fn output(&self) -> impl Iterator<Item = &Column> {
        self.kept.iter().map(|&column| &self.columns[column])
    }
}

#[derive(Debug)]
pub enum Op {
    /// The owner's records.
    Source,
    /// The last record for each key. `stored` starts with the three columns of log order.
    Latest {
        keyed: Keyed,
        stored: Vec<usize>,
        deleted: usize,
    },
    /// The input's columns, then one for each expression.
    Compute(Vec<Expression>),
    Filter(Expression),
    /// The input's columns, then an element of each of these arrays, then its index.
    Unnest(Vec<usize>),
    /// For each input, where the output's columns are.
    Union(Vec<Vec<usize>>),
    /// The key's columns, then one for each call.
    Aggregate(Aggregate),
    /// Stores the rows of a view that has no other store.
    Materialize {
        keyed: Keyed,
        row: Vec<usize>,
    },
    Publish(Publish),
}

impl Op {
    pub fn keyed(&self) -> Option<&Keyed> {
        match self {
            Self::Latest { keyed, .. } | Self::Materialize { keyed, .. } | Self::Aggregate(Aggregate { keyed, .. }) => {
                Some(keyed)
            }
            _ => None,
        }
    }
}

/// What an operator needs to gather each key's changes at one task.
#[derive(Clone, Debug)]
pub struct Keyed {
    /// Also names the operator in the exchange.
    pub store: StoreId,
    pub key: Vec<usize>,
    pub key_columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub keyed: Keyed,
    /// Holds the members of per-group collections, an entry each.
    pub elements: StoreId,
    pub calls: Vec<Call>,
    /// Whether the input never retracts a row.
    pub append_only: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    /// `None` for `count(*)`.
    pub argument: Option<usize>,
    pub argument_type: Type,
    pub distinct: bool,
    pub filter: Option<usize>,
    /// The call's `ORDER BY`, then log order.
    pub order: Vec<SortKey>,
    /// Whether `order` depends on nothing but the argument.
    pub ordered_by_argument: bool,
    pub result: Column,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    Variance { sample: bool },
    Stddev { sample: bool },
    BoolAnd,
    BoolOr,
    ArrayAgg,
    First,
    Last,
}

#[derive(Clone, Copy, Debug)]
pub struct SortKey {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug)]
pub struct Publish {
    pub topic: Arc<str>,
    pub is_table: bool,
    pub key: PublishedKey,
    pub timestamp: Option<usize>,
    pub row: Vec<usize>,
    pub writer: RowWriter,
}

#[derive(Clone, Debug)]
pub enum PublishedKey {
    Columns(Vec<usize>, KeyWriter),
    /// The input record's own bytes, in this column.
    Record(usize),
}
