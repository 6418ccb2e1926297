//! A table's changes, from its store's entries before and after. They are made with the code that serves reads, so a
//! follower who applies them has what a listing would give.

use super::stored::StoredRows;
use crate::plan::{Plan, Table};
use crate::row::{ChangeList, RowChange, RowPacker, copies_of, put_copies};
use crate::state::{Expiry, Result, Scan};

/// How much is decoded at once.
const MAX_ENTRIES: usize = 512;
const MAX_BYTES: usize = 128 << 10;

/// A table in one state.
pub struct TableState<'a> {
    rows: StoredRows<'a>,
    state: &'a dyn Scan,
    expiry: Option<Expiry>,
}

impl<'a> TableState<'a> {
    pub fn new(plan: &'a Plan, table: &'a Table, state: &'a dyn Scan) -> Self {
        Self { rows: StoredRows::new(plan, table), state, expiry: table.expiry(plan) }
    }

    /// The rows of all entries as one side of a change has them, and where each entry's end.
    fn finish(&mut self, entries: usize) -> Result<(Vec<u8>, Vec<usize>)> {
        let [mut all, mut row] = [const { Vec::new() }; 2];
        let mut ends = Vec::with_capacity(entries);
        self.rows.finish(|batch| {
            let packer = RowPacker::new(&batch.columns);
            for (index, (origin, &weight)) in batch.origins.iter().zip(&batch.weights).enumerate() {
                // Entries with no rows come in between.
                ends.resize(origin.offset as usize, all.len());
                put_copies(&mut all, packer.pack(index, &mut row), copies_of(weight));
            }
            Ok(())
        })?;
        ends.resize(entries, all.len());
        Ok((all, ends))
    }
}

pub struct EntryChanges<'a> {
    before: TableState<'a>,
    after: TableState<'a>,
    /// By which the entries before have expired.
    watermark: Option<i64>,
    keys: Vec<Vec<u8>>,
}

impl<'a> EntryChanges<'a> {
    pub fn new(before: TableState<'a>, after: TableState<'a>, watermark: Option<i64>) -> Self {
        Self { before, after, watermark, keys: Vec::new() }
    }

    /// Entries must come in key order.
    pub fn push(&mut self, key: &[u8], before: Option<&[u8]>, after: Option<&[u8]>) -> Result<()> {
        // Expiry retracts nothing.
        let has_expired = |value: &[u8]| {
            after.is_none() && self.before.expiry.is_some_and(|expiry| Some(expiry.of(key, value)) <= self.watermark)
        };
        let before = before.filter(|value| !has_expired(value));
        for (side, value) in [(&mut self.before, before), (&mut self.after, after)] {
            if let Some(value) = value {
                side.rows.push(self.keys.len(), key, value, side.state)?;
            }
        }
        self.keys.push(key.to_vec());
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.keys.len() >= MAX_ENTRIES || self.before.rows.bytes() + self.after.rows.bytes() >= MAX_BYTES
    }

    /// Adds a change for each entry since the last call whose rows differ.
    pub fn finish(&mut self, changes: &mut ChangeList) -> Result<()> {
        let sides = [self.before.finish(self.keys.len())?, self.after.finish(self.keys.len())?];
        for (place, key) in self.keys.drain(..).enumerate() {
            let [before, after] = sides.each_ref().map(|(rows, ends)| {
                let start = place.checked_sub(1).map_or(0, |previous| ends[previous]);
                &rows[start..ends[place]]
            });
            if before != after {
                changes.push(RowChange { key: &key, before, after });
            }
        }
        Ok(())
    }
}
