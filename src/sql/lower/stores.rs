//! A view's stores: their ids, their keys, and how long their entries live.

use super::{Lowering, Result};
use crate::plan::{Clock, Keyed, NodeId, Op, Timing};
use crate::row::Column;
use crate::sql::Problem;
use crate::sql::graph::flow::{Flow, Window};
use crate::sql::graph::{ColumnId, Draft, op_columns};
use crate::state::{Expiry, Namespace, StoreId, TimeField};

/// An [`Expiry`] that has no store yet.
#[derive(Clone, Copy)]
pub struct Lifetime {
    pub place: TimeField,
    pub after: i64,
    pub reach: i64,
}

impl Lifetime {
    /// For entries whose time is a record's own.
    pub fn of_records(place: TimeField, after: i64) -> Self {
        Self { place, after, reach: after }
    }

    /// For timers that are set up to `reach` ahead.
    pub fn of_timers(reach: i64) -> Self {
        Self { place: TimeField::Key(0), after: 0, reach }
    }
}

impl Lowering<'_> {
    pub fn store(&mut self, lifetime: Option<Lifetime>) -> Result<StoreId> {
        let too_many = || Problem::new("the view has too many joins and aggregations", "split it into several views");
        let next = self.stores.count;
        self.stores.count = next.checked_add(1).ok_or_else(too_many)?;
        let index = self.stores.numbers.get(&next).copied().unwrap_or(next);
        self.stores.kinds[usize::from(lifetime.is_some())] = true;
        let Some(Lifetime { place, after, reach }) = lifetime else {
            return Ok(Namespace::of(self.id).store(index));
        };
        let store = Namespace::expiring(self.id).store(index);
        self.stores.expiries.push(Expiry { store, place, after, reach });
        Ok(store)
    }

    /// Entries that are keyed by a window that closes live until its retention is over.
    pub fn window_lifetime(&mut self, key: &[ColumnId], window: Option<Window>) -> Option<Lifetime> {
        let window = window?;
        let kept = self.retention?.max(window.closes_after?);
        let size = window.longest();
        let place = |column: ColumnId| key.iter().position(|&id| id == column).map(TimeField::Key);
        let (place, after) = match place(window.end) {
            Some(end) => (end, kept),
            None => (place(window.start)?, size? + kept),
        };
        self.used.retention = true;
        Some(Lifetime { place, after, reach: kept + size.unwrap_or(0) })
    }

    pub fn keyed(
        &mut self,
        key: &[(ColumnId, String)],
        window: Option<Window>,
        lifetime: Option<Lifetime>,
    ) -> Result<Keyed> {
        let key_columns = key.iter().map(|(id, name)| Column::new(name, self.graph.columns[*id].ty.clone())).collect();
        let key: Vec<ColumnId> = key.iter().map(|(id, _)| *id).collect();
        let unhashed = (0..key.len()).filter(|&at| window.is_some_and(|window| window.has(key[at]))).collect();
        let store = self.store(lifetime)?;
        let placement = self.graph.placement(&key);
        Ok(Keyed { store, placement, key: op_columns(&key), key_columns, unhashed })
    }

    /// Adds a step that can have a watermark. It gets the expiries of the stores made since the last.
    pub fn add_timed(
        &mut self,
        draft: Draft,
        inputs: Vec<NodeId>,
        makes: Vec<ColumnId>,
        clock: Clock,
        lag: i64,
    ) -> NodeId {
        let step = self.graph.add(draft, inputs, makes, self.owner);
        self.graph.steps[step].timing =
            Some(Timing { name: format!("{}/{}", self.id, self.stores.clocks), clock, lag });
        self.graph.steps[step].expiries = std::mem::take(&mut self.stores.expiries);
        self.stores.clocks += 1;
        step
    }

    /// Adds a keyed step of one input.
    pub fn add_keyed(&mut self, op: Op, input: &Flow, makes: Vec<ColumnId>) -> NodeId {
        let clock = Clock::Exchanged { inputs: vec![input.clock], table: None };
        self.add_timed(Draft::Op(op), vec![input.step], makes, clock, 0)
    }
}
