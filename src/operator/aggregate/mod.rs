//! `GROUP BY` and `DISTINCT`.
//!
//! State: `key -> row count, an accumulator for each call`, and, for the calls that must remember
//! values, `key, call, element -> weight`.
//!
//! ```text
//! in (k, v):       +(a,1) +(a,2)  |  -(a,1) +(a,8)
//! out (k, sum v):  +(a,3)         |  -(a,3) +(a,10)
//! ```

mod accumulator;
mod combine;
mod exact;
mod groups;
mod moments;

pub use self::groups::Groups;

use self::accumulator::Accumulator;
use super::{Context, Operator, PENDING_OVERHEAD, Pending};
use crate::change::{Batch, Corrupt, PackedRows, packed};
use crate::format::RowWriter;
use crate::plan::Aggregate;
use crate::state::Result;

pub struct Aggregator {
    groups: Groups,
    /// The change in each group's row count.
    pending: Pending<i64>,
    /// For each pending group, one for each call.
    deltas: Vec<Accumulator>,
    pending_bytes: usize,
    /// With no `GROUP BY`, there is one row even before there is any input.
    owes_first_row: bool,
}

impl Aggregator {
    pub fn new(plan: &Aggregate) -> Self {
        Self {
            groups: Groups::new(plan),
            pending: Pending::default(),
            deltas: Vec::new(),
            pending_bytes: 0,
            owes_first_row: plan.keyed.key.is_empty(),
        }
    }

    #[inline]
    fn pending_group(&mut self, key: &[u8], rows: i64) -> usize {
        if let Some((group, _, held)) = self.pending.get_full_mut(key) {
            *held += rows;
            return group;
        }
        self.deltas.extend(self.groups.strategies.iter().map(|strategy| strategy.empty_delta()));
        self.pending_bytes += key.len() + PENDING_OVERHEAD + self.groups.strategies.len() * size_of::<Accumulator>();
        self.pending.insert_full(key.into(), rows).0
    }
}

impl Operator for Aggregator {
    fn apply(&mut self, _: usize, changes: &Batch, _: &mut Context) -> Result<()> {
        let (keys, mut key) = (changes.packer(&self.groups.plan.keyed.key), Vec::new());
        let width = self.groups.strategies.len();
        let firsts: Vec<usize> = (changes.weights.iter().enumerate())
            .map(|(row, &weight)| self.pending_group(keys.pack(row, &mut key), weight) * width)
            .collect();
        for (index, call) in self.groups.plan.calls.iter().enumerate().filter(|_| !firsts.is_empty()) {
            self.pending_bytes += combine::add_rows(call, changes, &firsts, &mut self.deltas[index..]);
        }
        Ok(())
    }

    fn receive(&mut self, key: &[u8], mut summary: &[u8]) -> Result<()> {
        let first = self.pending_group(key, packed::take_integer(&mut summary)?) * self.groups.strategies.len();
        for (delta, strategy) in self.deltas[first..].iter_mut().zip(&self.groups.strategies) {
            let mut received = strategy.empty_delta();
            received.read(&mut summary)?;
            self.pending_bytes += received.heap_bytes();
            delta.merge(received);
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        if std::mem::take(&mut self.owes_first_row)
            && cx.outside.home_elsewhere(&self.groups.plan.keyed, &[])?.is_none()
        {
            self.pending_group(&[], 0);
        }
        let Self { groups, pending, deltas, .. } = self;
        let (keyed, width) = (&groups.plan.keyed, groups.strategies.len());
        let (mut changes, mut before, mut after) = (PackedRows::default(), Vec::new(), Vec::new());
        for (group, (key, &rows)) in pending.iter().enumerate() {
            let deltas = &mut deltas[group * width..][..width];
            if cx.send_home(keyed, key, |out| groups::put_state(rows, deltas, out))? {
                continue;
            }
            let store_key = keyed.store.key(key);
            let stored = cx.state.get(&store_key)?.map(|value| groups.read_state(&value)).transpose()?;
            let had_row = match &stored {
                Some(state) => groups.put_results(key, state, cx.state, &mut before)?.is_ok(),
                None => false,
            };
            let is_new = stored.is_none();
            let mut state = stored.unwrap_or_else(|| groups.empty_state());
            groups.merge(key, &mut state, rows, deltas, cx.state)?;
            if state.rows < 0 {
                return Err(Corrupt("a group lost more rows than it had").into());
            }
            let exists = state.rows > 0 || key.is_empty();
            let outcome = if exists { Some(groups.put_results(key, &state, cx.state, &mut after)?) } else { None };
            let has_row = matches!(outcome, Some(Ok(())));
            if let Some(Err(reason)) = outcome {
                cx.reject(&RowWriter::new(&keyed.key_columns), key, None, reason)?;
            }
            if !(had_row && has_row && before == after) {
                had_row.then(|| changes.push(-1, None, &[key, &before]));
                has_row.then(|| changes.push(1, None, &[key, &after]));
            }
            if exists || !is_new {
                cx.state.set(store_key, exists.then(|| state.to_bytes()));
            }
            cx.emit_if_full(&mut changes)?;
        }
        // The next commit is likely to be as large as this one, and an idle task holds nothing.
        let count = pending.len();
        pending.clear();
        pending.shrink_to(count);
        deltas.clear();
        deltas.shrink_to(count * width);
        self.pending_bytes = 0;
        cx.emit_rows(&mut changes)
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
