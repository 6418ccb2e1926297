//! The input of a window since its last flush, and how its entries are added, taken away and brought up to date.

use super::entry::{Entry, EntryPacker, Window};
use super::sweep::ComputedRow;
use crate::format::RowWriter;
use crate::operator::weights::{NEVER_HAD, consolidate, put_row, take_row};
use crate::operator::{Context, PENDING_OVERHEAD, Pending};
use crate::plan::Over;
use crate::row::{Batch, PackedRows, Weight, packed};
use crate::state::{Overlay, Result};

type PartitionChanges = Vec<(Vec<u8>, Weight)>;

pub fn window_of(plan: &Over) -> Window {
    Window { order: plan.order.clone(), log_order: plan.log_order.clone(), calls: plan.calls.clone() }
}

#[derive(Default)]
pub struct Changes {
    by_partition: Pending<PartitionChanges>,
    pub bytes: usize,
}

impl Changes {
    pub fn add(&mut self, plan: &Over, window: &Window, rows: &Batch) {
        let keys = rows.packer(&plan.keyed.key);
        let mut entries = EntryPacker::new(window, &plan.row, rows);
        let mut key = Vec::new();
        for (row, &weight) in rows.weights.iter().enumerate() {
            self.push(keys.pack(row, &mut key), entries.pack(row), weight);
        }
    }

    fn push(&mut self, key: &[u8], entry: Vec<u8>, weight: Weight) {
        self.bytes += key.len() + entry.len() + PENDING_OVERHEAD;
        self.by_partition.entry(key.into()).or_default().push((entry, weight));
    }

    pub fn dispatch(&mut self, plan: &Over, cx: &mut Context) -> Result<()> {
        self.by_partition.values_mut().for_each(consolidate);
        self.by_partition.retain(|_, changes| !changes.is_empty());
        cx.dispatch(&plan.keyed, (&mut self.by_partition, &mut self.bytes), |changes, out| {
            changes.iter().for_each(|(entry, weight)| put_row(out, *weight, entry));
        })
    }

    pub fn receive(&mut self, key: &[u8], mut summary: &[u8]) -> Result<()> {
        while !summary.is_empty() {
            let (weight, entry) = take_row(&mut summary)?;
            self.push(key, entry.to_vec(), weight);
        }
        Ok(())
    }

    /// Each partition's key, and its changes in order.
    pub fn take(&mut self) -> impl Iterator<Item = (Vec<u8>, PartitionChanges)> + use<> {
        std::mem::take(self).by_partition.into_iter().map(|(key, mut changes)| {
            consolidate(&mut changes);
            (key.to_vec(), changes)
        })
    }
}

/// How many copies of an entry a partition has. `prefix` is what its keys start with.
pub fn copies_of(prefix: &[u8], entry: &[u8], state: &mut Overlay) -> Result<i64> {
    let unnumbered = [prefix, entry].concat();
    for count in 0..2 {
        if state.get(&[&unnumbered[..], &packed::integer(count)].concat())?.is_none() {
            return Ok(count);
        }
    }
    let mut last = 0;
    state.scan_back(&unnumbered, &[&unnumbered[..], &[packed::AFTER]].concat(), &mut |key, _| {
        last = packed::take_integer(&mut &key[unnumbered.len()..])?;
        Ok(false)
    })?;
    Ok(last + 1)
}

/// Deletes an entry, and takes its row back.
pub fn remove(window: &Window, prefix: &[u8], key: &[u8], output: &mut PackedRows, cx: &mut Context) -> Result<()> {
    let store_key = [prefix, key].concat();
    let entry = Entry::read(window, key, cx.state.get(&store_key)?.ok_or(NEVER_HAD)?)?;
    if let Some(results) = entry.outcome()?.and_then(|outcome| outcome.results) {
        output.push(-1, None, &[entry.row(), results]);
    }
    cx.state.delete(&store_key);
    cx.emit_if_full(output)
}

/// Stores what a sweep has found for a row, and emits the change. Says whether its states were the same before.
pub fn update(
    plan: &Over,
    prefix: &[u8],
    step: &ComputedRow,
    output: &mut PackedRows,
    cx: &mut Context,
) -> Result<bool> {
    let ComputedRow { entry, results, .. } = step;
    let before = entry.outcome()?;
    let after = step.outcome();
    cx.spend(entry.key.len() + after.states.len() + after.results.map_or(0, <[u8]>::len));
    if before == Some(after) {
        return Ok(true);
    }
    cx.state.put(&[prefix, &entry.key].concat(), &after.to_bytes());
    if before.is_none_or(|before| before.results != after.results) {
        if let Some(results) = before.and_then(|before| before.results) {
            output.push(-1, None, &[entry.row(), results]);
        }
        match results {
            Ok(results) => output.push(1, None, &[entry.row(), results]),
            Err(reason) => {
                cx.reject(&RowWriter::new(&cx.node.columns[..plan.row.len()]), entry.row(), None, reason.clone())?
            }
        }
        cx.emit_if_full(output)?;
    }
    Ok(before.is_some_and(|before| before.states == after.states))
}
