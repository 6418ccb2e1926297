//! A table source: the last record for each key, in log order.
//!
//! State: `key -> log time, partition, offset, event time, other columns`. A deleted key keeps those
//! first four, because an older record for it may still come from another partition. With a `ttl`,
//! each key has a timer, `deadline, key -> nothing`, which is set again if it fires before the key's time is up.
//!
//! ```text
//! in:  a=1   a=2          a deleted
//! out: +a=1  -a=1 +a=2    -a=2
//! ```

use arrow::array::{Array, AsArray};

use super::unchanged::{self, Unknown};
use super::widen::widened_value;
use crate::format::RowWriter;
use crate::operator::time::timers::Timers;
use crate::operator::{Context, Flushed, Operator, PENDING_OVERHEAD, Pending, Rejected};
use crate::plan::{Latest, RelationId};
use crate::row::{Batch, Corrupt, Origin, PackedRows, Weight, packed};
use crate::state::Result;

/// Log time, partition and offset.
const ORDER_COLUMNS: usize = 3;

pub struct KeepLatest {
    plan: Latest,
    timers: Option<Timers>,
    /// Values start with their log order, so the greater bytes are the later record.
    pending: Pending<Vec<u8>>,
    pending_bytes: usize,
}

impl KeepLatest {
    pub fn new(plan: &Latest) -> Self {
        // The end of a replay closes windows, but makes no row older.
        let timers = plan.ttl.map(|(_, store)| Timers::new(store, |watermark| watermark.at));
        Self { plan: plan.clone(), timers, pending: Pending::default(), pending_bytes: 0 }
    }

    /// Makes `value` the key's row, unless a later record is stored.
    fn upsert(&mut self, key: &[u8], mut value: Vec<u8>, changes: &mut PackedRows, cx: &mut Context) -> Result<()> {
        let plan = &self.plan;
        let store_key = plan.keyed.store.key(key);
        let old = stored(&store_key, cx)?;
        if old.as_ref() >= Some(&value) {
            return Ok(());
        }
        if plan.unchanged.is_some() {
            value = complete(&value, old.as_deref(), cx)?;
        }
        let mut has_expired = false;
        if let Some(timers) = &mut self.timers
            && let Some(due) = deadline(plan, &value)
        {
            has_expired = timers.has_fired(&timer(due, key), cx)?;
            // An earlier timer will do, since it is set again when it fires.
            let old_due = old.as_ref().and_then(|old| deadline(plan, old));
            if !has_expired && old_due.is_none_or(|old_due| due < old_due) {
                timers.set(&timer(due, key), Some(Vec::new()), cx)?;
            }
        }
        let new = if has_expired { None } else { Some(value) };
        push(-1, old.as_deref(), changes, cx)?;
        push(1, new.as_deref(), changes, cx)?;
        cx.state.set(&store_key, new.as_deref());
        Ok(())
    }

    /// Deletes the rows whose `ttl` is up.
    fn expire(&mut self, changes: &mut PackedRows, cx: &mut Context) -> Result<Flushed> {
        let plan = &self.plan;
        let Some(timers) = &mut self.timers else { return Ok(Flushed::Done) };
        timers.fire(cx, |timers, fired, cx| {
            for (entry, _) in fired {
                let mut key = entry.as_slice();
                packed::take(&mut key)?;
                let store_key = plan.keyed.store.key(key);
                let Some(value) = stored(&store_key, cx)? else { continue };
                let Some(due) = deadline(plan, &value) else { continue };
                if Some(due) > cx.target.at {
                    timers.set(&timer(due, key), Some(Vec::new()), cx)?;
                } else {
                    push(-1, Some(value.as_slice()), changes, cx)?;
                    cx.state.delete(&store_key);
                }
            }
            Ok(())
        })
    }
}

/// The record behind a stored value, or `None` if it was a tombstone.
pub fn origin(mut value: &[u8], source: RelationId) -> std::result::Result<Option<Origin>, Corrupt> {
    packed::skip(&mut value)?;
    let partition = packed::take_integer(&mut value)?;
    let offset = packed::take_integer(&mut value)?;
    packed::skip(&mut value)?;
    Ok((!value.is_empty()).then_some(Origin { source: source.0 as u32, partition, offset }))
}

/// When a value's `ttl` is up. A record with no time at all is kept.
fn deadline(plan: &Latest, mut value: &[u8]) -> Option<i64> {
    let (ttl, _) = plan.ttl?;
    packed::take_values(&mut value, ORDER_COLUMNS).ok()?;
    Some(packed::take_integer::<i64>(&mut value).ok()?.saturating_add(ttl))
}

fn timer(deadline: i64, key: &[u8]) -> Vec<u8> {
    [&packed::integer(deadline), key].concat()
}

fn push(weight: Weight, value: Option<&[u8]>, changes: &mut PackedRows, cx: &mut Context) -> Result<()> {
    if cx.has_consumers()
        && let Some(value) = value
        && let Some(origin) = origin(value, cx.node.owner)?
    {
        changes.push(weight, Some(origin), &[value]);
    }
    cx.emit_if_full(changes)
}

fn stored(store_key: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
    let source = cx.relation();
    let width = cx.node.columns.len();
    let Some(value) = cx.state.get(store_key)? else { return Ok(None) };
    Ok(Some(widened_value(value, source, width)?.into_owned()))
}

/// Fills in the unchanged values. A row is kept even if some are not known, so that counts and other columns stay right.
fn complete(value: &[u8], stored: Option<&[u8]>, cx: &mut Context) -> Result<Vec<u8>> {
    let (value, unknown) = unchanged::resolved(value, stored)?;
    let Some(unknown) = unknown else { return Ok(value) };
    let columns = &cx.node.columns;
    let cause = match unknown {
        Unknown::Lost(column) => format!(
            "`{}` has Debezium's placeholder for an unchanged value, and the key has no earlier row to take it from",
            columns[column].name
        ),
        Unknown::Ambiguous(column) => format!(
            "`{}` was a large array and is now null, which Debezium also writes for some arrays that have not changed",
            columns[column].name
        ),
    };
    let letter = Rejected {
        relation: cx.node.owner,
        origin: origin(&value, cx.node.owner)?,
        row_json: RowWriter::new(columns).text(&value)?,
        reason: format!("{cause}. The row is kept, with NULL there; give the table REPLICA IDENTITY FULL"),
        is_late: false,
    };
    match unknown {
        Unknown::Lost(_) => cx.output.reject(letter),
        // The NULL may be right, so it must not stop the run.
        Unknown::Ambiguous(_) => cx.output.report(letter),
    }
    Ok(value)
}

impl Operator for KeepLatest {
    fn apply(&mut self, _: usize, records: &Batch, cx: &mut Context) -> Result<()> {
        let keys = records.packer(&self.plan.keyed.key);
        let rows = records.packer(&self.plan.stored);
        let tombstones = records.packer(&self.plan.stored[..=ORDER_COLUMNS]);
        let deleted = records.columns[self.plan.deleted].as_boolean();
        let masks = self.plan.unchanged.map(|column| records.columns[column].as_binary::<i32>());
        let keeps_to_format_1 = cx.output.keeps_to_format_1();
        let mut key = Vec::new();
        let mut value = Vec::new();
        for row in 0..records.len() {
            let values = if deleted.value(row) { &tombstones } else { &rows };
            let key = keys.pack(row, &mut key);
            let value = values.pack(row, &mut value);
            match masks.filter(|masks| masks.is_valid(row)) {
                Some(masks) => {
                    self.receive(key, &unchanged::with_holes(value, masks.value(row), keeps_to_format_1)?)?
                }
                None => self.receive(key, value)?,
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        cx.dispatch(&self.plan.keyed, (&mut self.pending, &mut self.pending_bytes), |value, out| out.append(value))
    }

    fn receive(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match self.pending.get_mut(key) {
            Some(held) if held.as_slice() >= value => {}
            Some(held) => {
                self.pending_bytes += value.len().saturating_sub(held.len());
                if self.plan.unchanged.is_some() {
                    *held = unchanged::filled(value, held)?
                } else {
                    value.clone_into(held)
                }
            }
            None => {
                self.pending_bytes += key.len() + value.len() + PENDING_OVERHEAD;
                self.pending.insert(key.into(), value.to_vec());
            }
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let mut changes = PackedRows::default();
        cx.prefetch(&self.plan.keyed, &self.pending)?;
        for (key, value) in std::mem::take(&mut self.pending) {
            self.upsert(&key, value, &mut changes, cx)?;
        }
        self.pending_bytes = 0;
        let flushed = self.expire(&mut changes, cx)?;
        cx.emit_rows(&mut changes)?;
        Ok(flushed)
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
