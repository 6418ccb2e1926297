//! `GROUP BY` and `DISTINCT`.
//!
//! State:
//! - groups: `key -> row count, an accumulator for each call`.
//! - elements, for the calls that must remember values: `key, call, element -> weight`.
//!
//! ```text
//! in (k, v):       +(a,1) +(a,2)  |  -(a,1) +(a,8)
//! out (k, sum v):  +(a,3)         |  -(a,3) +(a,10)
//! ```

mod accumulator;
mod combine;
mod elements;
mod exact;
mod groups;
mod hop;
mod moments;
mod percentile;
mod session;

pub use self::groups::Groups;
pub use self::hop::Hopping;
pub use self::moments::{Moments, Number};
pub use self::percentile::put_percentile;
pub use self::session::Sessionizer;

use self::combine::Combiner;
use super::weights::NEVER_HAD;
use super::{Context, Flushed, Operator};
use crate::format::RowWriter;
use crate::plan::Aggregate;
use crate::row::{Batch, PackedRows};
use crate::state::Result;

pub struct Aggregator {
    groups: Groups,
    combiner: Combiner,
    /// With no `GROUP BY`, there is one row even before there is any input.
    needs_initial_row: bool,
}

impl Aggregator {
    pub fn new(plan: &Aggregate) -> Self {
        Self {
            groups: Groups::new(plan),
            combiner: Combiner::new(plan, None),
            needs_initial_row: plan.keyed.key.is_empty(),
        }
    }
}

impl Operator for Aggregator {
    fn apply(&mut self, _: usize, changes: &Batch, _: &mut Context) -> Result<()> {
        self.combiner.add_changes(changes);
        Ok(())
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        self.combiner.dispatch(&self.groups.plan.keyed, cx)
    }

    fn receive(&mut self, key: &[u8], summary: &[u8]) -> Result<()> {
        self.combiner.add_summary(key, summary)
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let groups = &self.groups;
        let keyed = &self.groups.plan.keyed;
        if self.needs_initial_row {
            self.needs_initial_row = false;
            if cx.output.home_elsewhere(keyed, &[])?.is_none() {
                self.combiner.add_group(&[], 0);
            }
        }
        let mut changes = PackedRows::default();
        let mut before = Vec::new();
        let mut after = Vec::new();
        let mut store_key = Vec::new();
        let mut value = Vec::new();
        cx.prefetch(keyed, &self.combiner.pending)?;
        self.combiner.drain(|key, rows, deltas| {
            let store_key = keyed.store.write_key(key, &mut store_key);
            let stored = match cx.state.get(store_key)? {
                Some(value) => Some(groups.read_state(value)?),
                None => None,
            };
            let had_row = match &stored {
                Some(state) => groups.put_results(key, state, cx.state, &mut before)?.is_ok(),
                None => false,
            };
            let is_new = stored.is_none();
            let mut state = stored.unwrap_or_else(|| groups.empty_state());
            groups.merge(key, &mut state, rows, deltas, cx.state)?;
            if state.rows < 0 {
                return Err(NEVER_HAD.into());
            }
            let exists = state.rows > 0 || key.is_empty();
            let mut has_row = false;
            if exists {
                match groups.put_results(key, &state, cx.state, &mut after)? {
                    Ok(()) => has_row = true,
                    Err(reason) => cx.reject(&RowWriter::new(&keyed.key_columns), key, None, reason)?,
                }
            }
            let is_unchanged = had_row && has_row && before == after;
            if had_row && !is_unchanged {
                changes.push(-1, None, &[key, &before]);
            }
            if has_row && !is_unchanged {
                changes.push(1, None, &[key, &after]);
            }
            if exists {
                cx.state.put(store_key, state.pack(&mut value));
            } else if !is_new {
                cx.state.delete(store_key);
            }
            cx.emit_if_full(&mut changes)
        })?;
        cx.emit_rows(&mut changes)?;
        Ok(Flushed::Done)
    }

    fn pending_bytes(&self) -> usize {
        self.combiner.bytes
    }
}
