//! Keeps a table's index, in the commit that changes the table's store.
//!
//! State: `indexed values, the row's key -> nothing`, and a [`ScanCursor`] if the table came first. Writing or deleting
//! an entry twice does no harm, so a change is applied wherever that cursor is.
//!
//! ```text
//! in (key, indexed, other): +(1,a,x)  |  -(1,a,x) +(1,a,y)  |  -(1,a,y) +(1,b,y)
//! writes:                   put a,1   |                     |  delete a,1; put b,1
//! ```

use crate::operator::backfill::cursor::ScanCursor;
use crate::operator::{Context, Flushed, Operator, PENDING_OVERHEAD, Pending};
use crate::plan::Indexing;
use crate::row::{Batch, RowPacker, Weight};
use crate::state::Result;

pub struct IndexWriter {
    plan: Indexing,
    /// By entry. The halves of an update can come in different batches.
    pending: Pending<Weight>,
    pending_bytes: usize,
    cursor: ScanCursor,
}

impl IndexWriter {
    pub fn new(plan: &Indexing) -> Self {
        let cursor = ScanCursor::new(&plan.index.id);
        Self { plan: plan.clone(), pending: Pending::default(), pending_bytes: 0, cursor }
    }

    fn write_pending(&mut self, cx: &mut Context) {
        let mut buffer = Vec::new();
        for (entry, weight) in std::mem::take(&mut self.pending) {
            let key = self.plan.index.store.write_key(&entry, &mut buffer);
            match weight {
                ..0 => cx.state.delete(key),
                0 => {}
                _ => cx.state.put(key, &[]),
            }
        }
        self.pending_bytes = 0;
    }
}

impl Operator for IndexWriter {
    fn apply(&mut self, _: usize, changes: &Batch, _: &mut Context) -> Result<()> {
        let entries = changes.packer(&self.plan.entry);
        let mut buffer = Vec::new();
        for (row, &weight) in changes.weights.iter().enumerate() {
            let entry = entries.pack(row, &mut buffer);
            if let Some(held) = self.pending.get_mut(entry) {
                *held += weight;
            } else {
                self.pending_bytes += entry.len() + PENDING_OVERHEAD;
                self.pending.insert(entry.into(), weight);
            }
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        self.write_pending(cx);
        if !self.plan.index.needs_backfill {
            return Ok(Flushed::Done);
        }
        let store = self.plan.index.store;
        let table = cx.relation().table.as_ref();
        let mut key = Vec::new();
        self.cursor.step(table, &self.plan.entry, cx, |rows, cx| {
            let entries = RowPacker::new(&rows.columns);
            for row in 0..rows.len() {
                store.write_key(&[], &mut key);
                entries.put(row, &mut key);
                cx.state.put(&key, &[]);
            }
            Ok(())
        })
    }

    /// A commit of appends flushes only the keyed nodes.
    fn finish(&mut self, cx: &mut Context) -> Result<()> {
        self.write_pending(cx);
        Ok(())
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
