//! Reads a join's right rows from the store of their table.
//!
//! That store can be ahead of the join, whose jobs may wait for later commits. So a left job takes its key's row along
//! from when it was made. It runs after all the table's changes up to then, and before any later one.

use super::changes::Change;
use crate::operator::Context;
use crate::operator::backfill::cursor::ScanCursor;
use crate::operator::source::latest::origin;
use crate::operator::source::widen::widened_value;
use crate::plan::{LEFT, Node, SharedTable};
use crate::row::{Corrupt, packed};
use crate::state::{Result, StoreId};

pub struct TableReader<'a> {
    places: &'a [usize],
    node: &'a Node,
    store: StoreId,
    /// During a backfill, the join has had only the rows before this key.
    scanned_to: Vec<u8>,
}

impl<'a> TableReader<'a> {
    /// For the keys of the left ones among these changes.
    pub fn new<'c: 'a>(table: &'a SharedTable, changes: &[Change], cx: &mut Context<'c>) -> Result<Self> {
        let plan = cx.plan();
        let node = &plan.nodes[table.node];
        let store = node.op.keyed().ok_or(Corrupt("a shared table has no store"))?.store;
        let scanned_to = match table.scan {
            Some(scan) => ScanCursor::new(&plan.relations[scan].id).position(cx)?.to_vec(),
            None => vec![packed::AFTER],
        };
        let mut keys = Vec::from_iter(changes.iter().filter(|change| change.side == LEFT).map(Change::key));
        keys.dedup();
        cx.state.prefetch(store, keys.into_iter())?;
        Ok(Self { places: &table.places, node, store, scanned_to })
    }

    /// The columns that the join reads.
    pub fn row(&self, key: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let source = &cx.plan().relations[self.node.owner];
        let value = cx.state.get(&self.store.key(key))?.filter(|_| key < self.scanned_to.as_slice());
        let Some(value) = value else { return Ok(None) };
        if origin(value, self.node.owner)?.is_none() {
            return Ok(None);
        }
        let value = widened_value(value, source, self.node.columns.len())?;
        let mut rest = &*value;
        let mut columns = Vec::new();
        for _ in 0..self.places.iter().max().map_or(0, |last| last + 1) {
            columns.push(packed::take_values(&mut rest, 1)?);
        }
        Ok(Some(self.places.iter().flat_map(|&place| columns[place]).copied().collect()))
    }
}
