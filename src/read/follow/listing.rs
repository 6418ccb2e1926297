//! A task's rows of a table, in key order, as changes from nothing. Each call does a bounded amount of work.

use std::ops::Range;

use crate::operator::{EntryChanges, TableState};
use crate::plan::Table;
use crate::read::QueryError;
use crate::read::index_range::keys_from_index;
use crate::read::stores::Stores;
use crate::row::ChangeList;
use crate::sql::RowFilter;
use crate::state::{self, Scan, StoreId};
use crate::task::Pin;

pub struct Listing {
    /// The keys that are still to be given.
    pub range: Range<Vec<u8>>,
}

impl Listing {
    pub fn is_done(&self) -> bool {
        self.range.is_empty()
    }

    /// `stores` has only `pin`. The rows may not all meet `filter`.
    pub fn next(
        &mut self,
        stores: &Stores,
        pin: &Pin,
        table: &Table,
        filter: Option<&RowFilter>,
    ) -> Result<ChangeList, QueryError> {
        let plan = &*stores.instance.plan;
        let store = table.store(plan);
        let snapshot = pin.snapshot();
        let expiry = table.expiry(plan);
        let watermark = pin.checkpoint.time(&plan.nodes[table.stored_by]).at;
        let [before, after] = [(); 2].map(|()| TableState::new(plan, table, snapshot));
        let mut entries = EntryChanges::new(before, after, watermark);
        let mut next = self.range.end.clone();
        // Says whether there is room for more.
        let mut add = |key: &[u8], value: Option<&[u8]>| -> state::Result<bool> {
            if entries.is_full() {
                next = key.to_vec();
                return Ok(false);
            }
            let is_alive = |value: &&[u8]| expiry.is_none_or(|expiry| Some(expiry.of(key, value)) > watermark);
            entries.push(key, None, value.filter(is_alive))?;
            Ok(true)
        };
        let failed = |error| stores.record_failure(0, error);
        if let Some(mut keys) = keys_from_index(stores, filter, &self.range)? {
            while let Some((key, _)) = keys.next().transpose()?
                && add(&key, snapshot.get(&store.key(&key)).map_err(failed)?.as_deref()).map_err(failed)?
            {}
        } else {
            let visit = &mut |key: &[u8], value: &[u8]| add(&key[size_of::<StoreId>()..], Some(value));
            snapshot.scan(&store.key(&self.range.start), &store.key(&self.range.end), visit).map_err(failed)?;
        }
        self.range.start = next;
        let mut changes = ChangeList::default();
        entries.finish(&mut changes).map_err(failed)?;
        Ok(changes)
    }
}
