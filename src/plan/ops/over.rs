//! Window functions in the plan.

use crate::plan::{Call, Keyed, SortKey};
use crate::state::StoreId;

/// Its columns are the row's, and then one for each call.
#[derive(Clone, Debug)]
pub struct Over {
    /// Its key is the partition.
    pub keyed: Keyed,
    pub order: Vec<SortKey>,
    pub log_order: Vec<usize>,
    pub row: Vec<usize>,
    pub calls: Vec<FrameCall>,
    pub mode: OverMode,
}

#[derive(Clone, Copy, Debug)]
pub enum OverMode {
    /// A row is given at once, and again whenever its results change. `stale` has the rows to be computed again.
    Revised { stale: StoreId, backlog: StoreId },
    /// The order is that of event time. A row is given once, when no earlier one can come.
    Final {
        grace: i64,
        /// A partition starts anew after this long with no row.
        ttl: Option<i64>,
        timers: StoreId,
    },
}

#[derive(Clone, Debug)]
pub struct FrameCall {
    pub function: FrameFunction,
    /// What it reads and gives.
    pub call: Call,
    pub frame: Frame<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameFunction {
    /// The call's own function.
    Aggregate,
    /// A count of the rows up to the current one.
    RowNumber,
    /// One more than a count of the rows before its peers.
    Rank,
    /// A count of the groups of peers.
    DenseRank,
    /// The value at this place in the frame, from 1.
    Nth(i64),
}

/// The rows of its partition from which a row's result is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame<T> {
    pub start: Edge<T>,
    pub end: Edge<T>,
}

/// A frame includes what its edges name. A distance is negative before the current row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edge<T> {
    Unbounded,
    Rows(i64),
    /// In groups of peers, which are rows that sort alike.
    Groups(i64),
    /// The rows that sort as this value of the current row does.
    Value {
        value: T,
        is_ahead: bool,
    },
}

impl<T> Edge<T> {
    /// Whether it can be past the current row and its peers.
    pub fn is_ahead(&self) -> bool {
        matches!(self, Self::Rows(1..) | Self::Groups(1..) | Self::Value { is_ahead: true, .. })
    }

    fn try_map<U, E>(&self, map: &mut impl FnMut(&T) -> Result<U, E>) -> Result<Edge<U>, E> {
        Ok(match *self {
            Self::Unbounded => Edge::Unbounded,
            Self::Rows(distance) => Edge::Rows(distance),
            Self::Groups(distance) => Edge::Groups(distance),
            Self::Value { ref value, is_ahead } => Edge::Value { value: map(value)?, is_ahead },
        })
    }
}

impl<T> Frame<T> {
    pub const PARTITION: Self = Self { start: Edge::Unbounded, end: Edge::Unbounded };

    pub fn up_to(end: Edge<T>) -> Self {
        Self { start: Edge::Unbounded, end }
    }

    pub fn looks_ahead(&self) -> bool {
        self.start.is_ahead() || self.end.is_ahead() || matches!(self.end, Edge::Unbounded)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        [&mut self.start, &mut self.end].into_iter().filter_map(|edge| match edge {
            Edge::Value { value, .. } => Some(value),
            _ => None,
        })
    }

    pub fn try_map<U, E>(&self, mut map: impl FnMut(&T) -> Result<U, E>) -> Result<Frame<U>, E> {
        Ok(Frame { start: self.start.try_map(&mut map)?, end: self.end.try_map(&mut map)? })
    }
}

impl Over {
    /// Every input column that it names.
    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        let order = self.order.iter_mut().map(|key| &mut key.column);
        let calls = self.calls.iter_mut().flat_map(FrameCall::columns_mut);
        self.keyed.key.iter_mut().chain(order).chain(&mut self.log_order).chain(&mut self.row).chain(calls)
    }
}

impl FrameCall {
    pub fn columns_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        self.call.argument.iter_mut().chain(&mut self.call.filter).chain(self.frame.values_mut())
    }
}
