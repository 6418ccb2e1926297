//! What is known of a relation part-way through a query.

use datafusion_expr::Expr;
use indexmap::IndexSet;

use crate::plan::{ColumnId, NodeId, Omissible, Shape};

#[derive(Clone, Default)]
pub struct Flow {
    pub step: NodeId,
    /// The last step before it that can keep time.
    pub clock: NodeId,
    /// In the order of the logical plan's, each with its spelling.
    pub columns: Vec<(ColumnId, String)>,
    pub append_only: bool,
    /// Sets of columns that each identify a row, whether or not they are still selected. The best is first.
    pub keys: Vec<Vec<ColumnId>>,
    /// Whether two rows can share a key that has a NULL in it.
    pub may_collide: bool,
    /// Whether they can share any key, as after a full join of two single rows.
    pub may_share_any_key: bool,
    /// Columns that sort rows into log order. None once rows no longer come from single records.
    pub order: Vec<ColumnId>,
    /// The record key and timestamp, which only a stream has.
    pub record: Option<[ColumnId; 2]>,
    /// The columns that the watermark applies to.
    pub times: Vec<EventTime>,
    pub window: Option<Window>,
    /// Expressions that a column holds already.
    pub known: Vec<(Expr, ColumnId)>,
    /// For a table source's records: whether one is a delete.
    pub deleted: Option<ColumnId>,
    /// For the same: how long a row lasts.
    pub ttl: Option<i64>,
    /// For a Debezium table's records: the column that marks the values which they leave out, and those that they can.
    pub unchanged: Option<ColumnId>,
    pub omissible: Vec<Omissible>,
}

#[derive(Clone, Copy)]
pub struct EventTime {
    pub column: ColumnId,
    /// The greatest value that it had earlier in the record's partition.
    pub prior: Option<ColumnId>,
    /// See [`Lateness::route`](crate::plan::Lateness::route).
    pub route: u64,
}

#[derive(Clone, Copy)]
pub struct Window {
    pub start: ColumnId,
    pub end: ColumnId,
    pub shape: Shape,
    /// How long after its end a window stops changing, if it ever does.
    pub closes_after: Option<i64>,
    /// The step that gave the rows their windows, until they are grouped.
    pub made_by: Option<NodeId>,
}

impl Window {
    pub fn size(&self) -> Option<i64> {
        if let Shape::Fixed { size, .. } = self.shape { Some(size) } else { None }
    }

    /// `None` for sessions.
    pub fn longest(&self) -> Option<i64> {
        if let Shape::Given { longest, .. } = self.shape { Some(longest) } else { self.size() }
    }

    /// Whether no two windows have the same value of this bound.
    pub fn is_told_by(&self, bound: ColumnId) -> bool {
        bound == self.end
            || (bound == self.start && !matches!(self.shape, Shape::Given { has_distinct_starts: false, .. }))
    }

    pub fn has(&self, column: ColumnId) -> bool {
        column == self.start || column == self.end
    }
}

impl Flow {
    pub fn ids(&self) -> Vec<ColumnId> {
        self.columns.iter().map(|(id, _)| *id).collect()
    }

    /// The places among its columns of the keys that are all there.
    pub fn selected_keys(&self) -> Vec<Vec<usize>> {
        let place = |id: &ColumnId| self.columns.iter().position(|(selected, _)| selected == id);
        self.keys.iter().filter_map(|key| key.iter().map(place).collect()).collect()
    }

    pub fn is_stream(&self) -> bool {
        self.record.is_some()
    }

    pub fn time(&self, column: ColumnId) -> Option<EventTime> {
        self.times.iter().find(|time| time.column == column).copied()
    }

    pub fn column_holding(&self, expr: &Expr) -> Option<ColumnId> {
        self.known.iter().find(|(known, _)| known == expr).map(|(_, id)| *id)
    }

    /// Every column that a later step could ask for.
    pub fn carried(&self) -> Vec<ColumnId> {
        let ids: Vec<ColumnId> = self.clone().ids_mut().map(|id| *id).collect();
        without_repeats(&ids)
    }

    /// Whether the two have a column in common, as the sides of a self-join do.
    pub fn shares_columns_with(&self, other: &Self) -> bool {
        let others = other.carried();
        self.carried().iter().any(|id| others.contains(id))
    }

    /// Their order is that of a stored row's columns, so it must not change.
    pub fn ids_mut(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        (self.columns.iter_mut().map(|(id, _)| id))
            .chain(self.keys.iter_mut().flatten())
            .chain(&mut self.order)
            .chain(self.record.iter_mut().flatten())
            .chain(self.times.iter_mut().flat_map(|time| time.prior.iter_mut().chain([&mut time.column])))
            .chain(self.window.iter_mut().flat_map(|window| [&mut window.start, &mut window.end]))
            .chain(self.known.iter_mut().map(|(_, id)| id))
            .chain(&mut self.deleted)
            .chain(&mut self.unchanged)
            .chain(self.omissible.iter_mut().map(|column| &mut column.id))
    }

    /// The same rows, once they can be retracted. A watermark then says nothing of what is still to come.
    pub fn retracting(self) -> Self {
        let window = self.window.map(|window| Window { closes_after: None, ..window });
        Self { append_only: false, record: None, times: Vec::new(), window, ..self }
    }
}

pub fn without_repeats(ids: &[ColumnId]) -> Vec<ColumnId> {
    ids.iter().copied().collect::<IndexSet<_>>().into_iter().collect()
}
