//! Window functions over a stream, in the order of event time. A row waits until no earlier one can come, so its
//! results are final. Entries that no later frame can reach are deleted.
//!
//! State, besides the entries: timers `due, action, partition -> nothing`.
//!
//! ```text
//! a running sum with a grace of 5; times in:  3   1   10
//!                                        out:         +1:1 +3:4
//! ```

use indexmap::IndexMap;

use super::changes::{Changes, copies_of, update, window_of};
use super::entry::{Entry, Window};
use super::partition::{Entries, Stored};
use super::sweep::Sweep;
use crate::format::RowWriter;
use crate::operator::time::timers::{Timer, Timers};
use crate::operator::{Context, Flushed, Operator};
use crate::plan::Over;
use crate::row::packed::{self, Value, WRONG_TYPE};
use crate::row::{Batch, PackedRows, Watermark};
use crate::state::{Result, StoreId};

/// At one time, a partition ends before it starts anew.
const END_PARTITION: i64 = 0;
const EMIT_ROWS: i64 = 1;

pub struct InOrder {
    changes: Changes,
    timers: Timers,
    rows: Rows,
}

struct Rows {
    plan: Over,
    window: Window,
    /// From a row's time until it is emitted.
    wait: i64,
    ttl: Option<i64>,
    output: PackedRows,
}

/// The event time that an entry's sort key starts with.
fn time_of(mut entry: &[u8]) -> Result<Option<i64>> {
    let Value::Bytes(sort_key) = packed::take(&mut entry)? else { return Err(WRONG_TYPE.into()) };
    Ok(packed::take_integer(&mut &*sort_key).ok())
}

/// The least key of the entries of a time.
fn key_at(time: i64) -> Vec<u8> {
    let mut key = Vec::new();
    packed::put_bytes_prefix(&mut key, &packed::integer(time));
    key
}

impl InOrder {
    pub fn new(plan: &Over, grace: i64, ttl: Option<i64>, timers: StoreId) -> Self {
        let rows =
            Rows { plan: plan.clone(), window: window_of(plan), wait: grace + 1, ttl, output: PackedRows::default() };
        Self { changes: Changes::default(), timers: Timers::new(timers, Watermark::due), rows }
    }

    fn store_changes(&mut self, cx: &mut Context) -> Result<()> {
        let Rows { plan, window, wait, ttl, .. } = &self.rows;
        for (partition, changes) in self.changes.take() {
            let prefix = plan.keyed.store.key(&partition);
            for (entry, weight) in changes {
                let Some(time) = time_of(&entry)? else {
                    let writer = RowWriter::new(&cx.node.columns[..plan.row.len()]);
                    let reason = "the row has no time, so it has no place among the others".to_owned();
                    cx.reject(&writer, Entry::read(window, &entry, &[])?.row(), None, reason)?;
                    continue;
                };
                let copies = copies_of(&prefix, &entry, cx.state)?;
                for copy in (copies..).take(weight as usize) {
                    cx.state.put(&[&prefix[..], &entry, &packed::integer(copy)].concat(), &[]);
                }
                for (after, action) in ttl.map(|ttl| (ttl, END_PARTITION)).into_iter().chain([(0, EMIT_ROWS)]) {
                    let timer = [&packed::integer(time + wait + after), &packed::integer(action), &partition];
                    self.timers.set(&timer.map(Vec::as_slice).concat(), Some(Vec::new()), cx)?;
                }
            }
        }
        Ok(())
    }
}

impl Rows {
    fn fire(&mut self, timers: &[Timer], cx: &mut Context) -> Result<()> {
        // A partition's first and last times, so that one sweep covers them.
        let mut due: IndexMap<&[u8], (i64, i64)> = IndexMap::new();
        for (timer, _) in timers {
            let mut partition = timer.as_slice();
            let time = packed::take_integer::<i64>(&mut partition)? - self.wait;
            if packed::take_integer::<i64>(&mut partition)? == EMIT_ROWS {
                due.entry(partition).or_insert((time, time)).1 = time;
            } else if self.is_silent_before(partition, time, cx)? {
                if let Some(times) = due.swap_remove(partition) {
                    self.emit(partition, times, cx)?;
                }
                delete(&self.plan.keyed.store.key(partition), &[], &key_at(time), cx)?;
            }
        }
        due.into_iter().try_for_each(|(partition, times)| self.emit(partition, times, cx))
    }

    /// Whether a partition has had no row for the `ttl` before this time.
    fn is_silent_before(&self, partition: &[u8], time: i64, cx: &Context) -> Result<bool> {
        let entries = Stored { state: cx.state, prefix: &self.plan.keyed.store.key(partition) };
        let mut is_silent = true;
        entries.scan(&key_at(time - self.ttl.unwrap_or(0) + 1), &mut |entry, _| {
            is_silent = time_of(entry)? >= Some(time);
            Ok(false)
        })?;
        Ok(is_silent)
    }

    fn emit(&mut self, partition: &[u8], (first, last): (i64, i64), cx: &mut Context) -> Result<()> {
        let prefix = self.plan.keyed.store.key(partition);
        let mut sweep = Sweep::new(&self.window, &key_at(first), &Stored { state: cx.state, prefix: &prefix })?;
        let kept_from = sweep.earliest_needed().to_vec();
        let end = key_at(last + 1);
        while let Some(step) = sweep.next_before(&end, &Stored { state: cx.state, prefix: &prefix })? {
            update(&self.plan, &prefix, &step, &mut self.output, cx)?;
        }
        delete(&prefix, &kept_from, sweep.earliest_needed(), cx)
    }
}

fn delete(prefix: &[u8], from: &[u8], to: &[u8], cx: &mut Context) -> Result<()> {
    let mut keys = Vec::new();
    Stored { state: cx.state, prefix }.scan(from, &mut |entry, _| {
        if entry < to {
            keys.push([prefix, entry].concat());
        }
        Ok(entry < to)
    })?;
    for key in keys {
        cx.spend(key.len());
        cx.state.delete(&key);
    }
    Ok(())
}

impl Operator for InOrder {
    fn apply(&mut self, _: usize, changes: &Batch, _: &mut Context) -> Result<()> {
        self.changes.add(&self.rows.plan, &self.rows.window, changes);
        Ok(())
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        self.changes.dispatch(&self.rows.plan, cx)
    }

    fn receive(&mut self, key: &[u8], summary: &[u8]) -> Result<()> {
        self.changes.receive(key, summary)
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        self.store_changes(cx)?;
        let flushed = self.timers.fire(cx, |_, timers, cx| self.rows.fire(&timers, cx))?;
        cx.emit_rows(&mut self.rows.output)?;
        Ok(flushed)
    }

    fn pending_bytes(&self) -> usize {
        self.changes.bytes
    }
}
