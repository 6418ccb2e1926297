//! Rows that come, or go, at a time of their own: `emit: final`, and comparisons with `now()`.
//!
//! State: `time, identity -> (weight, row)...`, as timers. A row and its retraction come from the
//! same task, so nothing goes through the exchange, unless the state has moved to more tasks.
//!
//! ```text
//! is_start, due at 10; in:  +a=1   -a=1 +a=2   time 10
//!                      out:                    +a=2
//! ```

use super::timers::Timers;
use crate::operator::weights::{WeightedRows, take_row};
use crate::operator::{Context, Flushed, Operator, PENDING_OVERHEAD, Pending};
use crate::plan::{Clock, Delay, Node};
use crate::row::{Batch, PackedRows, Watermark, Weight, packed};
use crate::state::Result;

pub struct Delayer {
    plan: Delay,
    is_on_wall_clock: bool,
    timers: Timers,
    pending: Pending<WeightedRows>,
    pending_bytes: usize,
}

impl Delayer {
    pub fn new(plan: &Delay, node: &Node) -> Self {
        Self {
            is_on_wall_clock: node.timing.as_ref().is_some_and(|timing| matches!(timing.clock, Clock::Wall)),
            timers: Timers::new(plan.timers, Watermark::due),
            plan: plan.clone(),
            pending: Pending::default(),
            pending_bytes: 0,
        }
    }

    fn fire(&mut self, changes: &mut PackedRows, cx: &mut Context) -> Result<Flushed> {
        let sign = if self.plan.is_start { 1 } else { -1 };
        self.timers.fire(cx, |_, timers, cx| {
            for (key, rows) in &timers {
                push_rows(&self.plan, sign, key, rows, changes)?;
            }
            cx.emit_if_full(changes)
        })
    }
}

/// With no identity, the row is in the key, and the value has only its weight.
fn push_rows(plan: &Delay, sign: Weight, mut key: &[u8], mut rows: &[u8], changes: &mut PackedRows) -> Result<()> {
    packed::take(&mut key)?;
    while !rows.is_empty() {
        let (weight, row) = take_row(&mut rows)?;
        changes.push(sign * weight, None, &[if plan.identity.is_some() { row } else { key }]);
    }
    Ok(())
}

impl Operator for Delayer {
    fn apply(&mut self, _: usize, changes: &Batch, _: &mut Context) -> Result<()> {
        let (identities, rows) = match &self.plan.identity {
            Some(identity) => (changes.packer(identity), changes.packer(&self.plan.row)),
            None => (changes.packer(&self.plan.row), changes.packer(&[])),
        };
        let mut key = Vec::new();
        let mut row = Vec::new();
        for (index, time) in changes.times(self.plan.time).iter().enumerate() {
            let Some(time) = time else { continue };
            key.clear();
            packed::put_integer(&mut key, time.saturating_add(self.plan.offset));
            identities.put(index, &mut key);
            let delta = self.pending.entry(key.as_slice().into()).or_default();
            delta.add(changes.weights[index], rows.pack(index, &mut row));
            self.pending_bytes += key.len() + row.len() + PENDING_OVERHEAD;
        }
        Ok(())
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        let Some(keyed) = &self.plan.keyed else { return Ok(()) };
        cx.dispatch(keyed, (&mut self.pending, &mut self.pending_bytes), |delta, out| delta.put(out))
    }

    fn receive(&mut self, key: &[u8], summary: &[u8]) -> Result<()> {
        self.pending_bytes += key.len() + summary.len() + PENDING_OVERHEAD;
        Ok(self.pending.entry(key.into()).or_default().add_packed(summary)?)
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let mut changes = PackedRows::default();
        // The wall clock goes first, so that a row that is too old already is never stored or shown.
        // Event time goes last, since the rows that came with it are from before it.
        let fired_early = if self.is_on_wall_clock { Some(self.fire(&mut changes, cx)?) } else { None };
        self.pending_bytes = 0;
        for (key, delta) in std::mem::take(&mut self.pending) {
            let has_fired = self.timers.has_fired(&key, cx)?;
            let mut packed_delta = Vec::new();
            delta.put(&mut packed_delta);
            // A row is visible after its start, or before its end.
            let is_visible = has_fired == self.plan.is_start;
            if is_visible {
                push_rows(&self.plan, 1, &key, &packed_delta, &mut changes)?;
                cx.emit_if_full(&mut changes)?;
            }
            if !has_fired && !packed_delta.is_empty() {
                let mut rows = WeightedRows::default();
                rows.add_packed(&self.timers.get(&key, cx)?.unwrap_or_default())?;
                rows.add_packed(&packed_delta)?;
                self.timers.set(&key, rows.to_stored()?, cx)?;
            }
        }
        let flushed = match fired_early {
            Some(flushed) => flushed,
            None => self.fire(&mut changes, cx)?,
        };
        cx.emit_rows(&mut changes)?;
        Ok(flushed)
    }

    fn next_due(&self) -> Option<i64> {
        self.timers.next
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
