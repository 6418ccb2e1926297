//! The plan's nodes.

use std::sync::Arc;

use super::{
    Aggregate, Clock, Delay, Expression, First, Indexing, Join, Journal, Keyed, Latest, Method, NodeId, Over,
    RelationId, Sessions, Timing, TopN, Windowing,
};
use crate::format::{KeyWriter, ValueWriter};
use crate::row::Column;
use crate::state::Expiry;

#[derive(Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    /// Every column that the operator can make.
    pub columns: Vec<Column>,
    /// Those of them that a later node reads, ascending. They are the node's output.
    pub kept: Vec<usize>,
    /// The relation that it belongs to.
    pub owner: RelationId,
    pub timing: Option<Timing>,
    /// For those of its stores whose entries expire, by its watermark. A table's node has its indexes' too.
    pub expiries: Vec<Expiry>,
}

impl Node {
    pub fn output(&self) -> impl Iterator<Item = &Column> {
        self.kept.iter().map(|&column| &self.columns[column])
    }

    pub fn is_lookup(&self) -> bool {
        matches!(&self.op, Op::Join(join) if matches!(join.method, Method::Lookup))
    }

    pub fn has_source_clock(&self) -> bool {
        matches!(self.timing, Some(Timing { clock: Clock::Source, .. }))
    }

    /// The nodes that its time comes from.
    pub fn clock_inputs(&self) -> &[NodeId] {
        self.timing.as_ref().map_or(&[], |timing| timing.clock.inputs())
    }
}

#[derive(Debug)]
pub enum Op {
    /// The owner's records.
    Source,
    /// The input's columns, then the greatest value that this one had earlier in the partition.
    TrackEventTime(usize),
    Latest(Latest),
    /// The columns in its `row`, then the version.
    Journal(Box<Journal>),
    /// The input's columns, then a window's start and end.
    Window(Windowing),
    /// The key's columns, a session's start and end, then one for each call.
    Session(Aggregate, Sessions),
    Delay(Delay),
    Join(Box<Join>),
    TopN(TopN),
    First(First),
    Over(Over),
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
    /// Hands these columns of a stream's rows to those who follow it.
    Notify(Vec<usize>),
    /// The rows of the table that its owner is a scan of, and then its changes. The store's key is in these columns.
    Scan(Vec<usize>),
    Prune(Prune),
    /// Keeps a digest of each row on a table's topic, at the row's task, for the table to compare its own with.
    Compare(Prune),
    Index(Indexing),
}

impl Op {
    /// Whether it changes its stores as a source's rows reach it, and not only when it is flushed.
    pub fn writes_on_input(&self) -> bool {
        match self {
            Self::Journal(_) | Self::Prune(_) => true,
            Self::Source
            | Self::TrackEventTime(_)
            | Self::Latest(_)
            | Self::Window(_)
            | Self::Session(..)
            | Self::Delay(_)
            | Self::Join(_)
            | Self::TopN(_)
            | Self::First(_)
            | Self::Over(_)
            | Self::Compute(_)
            | Self::Filter(_)
            | Self::Unnest(_)
            | Self::Union(_)
            | Self::Aggregate(_)
            | Self::Materialize { .. }
            | Self::Publish(_)
            | Self::Notify(_)
            | Self::Scan(_)
            | Self::Compare(_)
            | Self::Index(_) => false,
        }
    }

    pub fn keyed(&self) -> Option<&Keyed> {
        match self {
            Self::Latest(Latest { keyed, .. })
            | Self::Materialize { keyed, .. }
            | Self::Aggregate(Aggregate { keyed, .. })
            | Self::Session(Aggregate { keyed, .. }, _)
            | Self::TopN(TopN { keyed, .. })
            | Self::Over(Over { keyed, .. })
            | Self::Prune(Prune { keyed, .. })
            | Self::Compare(Prune { keyed, .. })
            | Self::First(First { keyed, .. }) => Some(keyed),
            Self::Join(join) => Some(&join.keyed),
            Self::Journal(journal) => Some(&journal.keyed),
            Self::Delay(delay) => delay.keyed.as_ref(),
            Self::Source
            | Self::TrackEventTime(_)
            | Self::Window(_)
            | Self::Compute(_)
            | Self::Filter(_)
            | Self::Unnest(_)
            | Self::Union(_)
            | Self::Publish(_)
            | Self::Notify(_)
            | Self::Scan(_)
            | Self::Index(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Publish {
    pub topic: Arc<str>,
    pub kind: PublishedKind,
    pub key: PublishedKey,
    /// Sets of places in the key. Where all of one set are NULL, a full join can give two rows the same key.
    pub shared_if_null: Vec<Vec<usize>>,
    pub timestamp: Option<usize>,
    pub row: Vec<usize>,
    pub writer: ValueWriter,
}

impl Publish {
    pub fn is_table(&self) -> bool {
        self.kind != PublishedKind::Stream
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PublishedKind {
    Stream,
    Table,
    /// A round's rows are published in the order of their windows' starts, which have this place in the key.
    Windows {
        start: usize,
    },
}

#[derive(Clone, Debug)]
pub enum PublishedKey {
    Columns(Vec<usize>, KeyWriter),
    /// The input record's own bytes, in this column.
    Record(usize),
}

/// Deletes from a table's topic the keys that the table does not have. Its input is the topic's records: the key's
/// bytes, the key as it is packed if it can be read, whether the record is a delete, and its digest.
#[derive(Clone, Debug)]
pub struct Prune {
    /// The table's, with a store of its own.
    pub keyed: Keyed,
    pub table: RelationId,
}
