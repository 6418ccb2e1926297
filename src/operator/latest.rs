//! A table source: the last record for each key, in log order.
//!
//! State: `key -> log time, partition, offset, other columns`. A deleted key keeps those first
//! three, because an older record for it may still come from another partition.
//!
//! ```text
//! in:  a=1   a=2          a deleted
//! out: +a=1  -a=1 +a=2    -a=2
//! ```

use arrow::array::AsArray;

use super::{Context, Operator, PENDING_OVERHEAD, Pending};
use crate::change::{Batch, Corrupt, Origin, PackedRows, packed};
use crate::plan::Keyed;
use crate::state::Result;

const ORDER_COLUMNS: usize = 3;

pub struct Latest {
    keyed: Keyed,
    stored: Vec<usize>,
    deleted: usize,
    /// Values start with their log order, so the greater bytes are the later record.
    pending: Pending<Vec<u8>>,
    pending_bytes: usize,
}

impl Latest {
    pub fn new(keyed: &Keyed, stored: &[usize], deleted: usize) -> Self {
        Self { keyed: keyed.clone(), stored: stored.to_vec(), deleted, pending: Pending::default(), pending_bytes: 0 }
    }
}

/// The record behind a stored value, or `None` if it was a tombstone.
pub(super) fn origin(mut value: &[u8], source: usize) -> std::result::Result<Option<Origin>, Corrupt> {
    packed::take(&mut value)?;
    let (partition, offset) = (packed::take_integer(&mut value)?, packed::take_integer(&mut value)?);
    Ok((!value.is_empty()).then_some(Origin { source: source as u32, partition, offset }))
}

impl Operator for Latest {
    fn apply(&mut self, _: usize, records: &Batch, _: &mut Context) -> Result<()> {
        let (keys, rows) = (records.packer(&self.keyed.key), records.packer(&self.stored));
        let (tombstones, deleted) =
            (records.packer(&self.stored[..ORDER_COLUMNS]), records.columns[self.deleted].as_boolean());
        let (mut key, mut value) = (Vec::new(), Vec::new());
        (0..records.len()).try_for_each(|row| {
            let values = if deleted.value(row) { &tombstones } else { &rows };
            self.receive(keys.pack(row, &mut key), values.pack(row, &mut value))
        })
    }

    fn receive(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match self.pending.get_mut(key) {
            Some(held) if held.as_slice() >= value => {}
            Some(held) => {
                self.pending_bytes += value.len().saturating_sub(held.len());
                value.clone_into(held);
            }
            None => {
                self.pending_bytes += key.len() + value.len() + PENDING_OVERHEAD;
                self.pending.insert(key.into(), value.to_vec());
            }
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        let (mut changes, is_read, source) = (PackedRows::default(), cx.has_consumers(), cx.node.owner);
        self.pending_bytes = 0;
        for (key, value) in std::mem::take(&mut self.pending) {
            if cx.send_home(&self.keyed, &key, |out| out.extend_from_slice(&value))? {
                continue;
            }
            let store_key = self.keyed.store.key(&key);
            let old = cx.state.get(&store_key)?;
            if old.as_deref() >= Some(&value) {
                continue;
            }
            for (weight, row) in old.as_deref().map(|old| (-1, old)).into_iter().chain([(1, value.as_slice())]) {
                if is_read && let Some(origin) = origin(row, source)? {
                    changes.push(weight, Some(origin), &[row]);
                }
            }
            cx.state.set(store_key, Some(value));
            cx.emit_if_full(&mut changes)?;
        }
        cx.emit_rows(&mut changes)
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
