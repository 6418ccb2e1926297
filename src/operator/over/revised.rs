//! Window functions whose results are revised, as rows come and go anywhere in a partition.
//!
//! State, besides the entries:
//! - stale rows: `partition, first key -> last changed key`, only while a sweep is left for a later commit.
//! - a [`Backlog`], whose jobs are `partition, (weight, entry)...`.
//!
//! ```text
//! a running sum; in:  +1 +5        +2
//!                out: +1:1 +5:6    +2:3 -5:6 +5:8
//! ```

use std::collections::BTreeMap;

use super::changes::{Changes, copies_of, remove, update, window_of};
use super::edge::first_reaching;
use super::entry::{Entry, Window};
use super::partition::{Neighbours, Partition, Stored};
use super::sweep::Sweep;
use crate::operator::backlog::{Backlog, JOB_BYTES};
use crate::operator::weights::{put_row, take_row};
use crate::operator::{Context, Flushed, Operator};
use crate::plan::Over;
use crate::row::packed::just_after;
use crate::row::{Batch, PackedRows, packed};
use crate::state::{Result, Scan, StoreId};

pub struct Revised {
    changes: Changes,
    backlog: Backlog,
    rows: Rows,
    stale_store: StoreId,
    /// What that store holds. `None` until it has been read.
    stored_stale: Option<Stale>,
}

/// By a partition's key and the first of its entries that can be out of date: the last changed entry near there.
type Stale = BTreeMap<Vec<u8>, Vec<u8>>;

struct Rows {
    plan: Over,
    window: Window,
    stale: Stale,
    output: PackedRows,
}

impl Revised {
    pub fn new(plan: &Over, stale_store: StoreId, backlog: StoreId) -> Self {
        let rows =
            Rows { plan: plan.clone(), window: window_of(plan), stale: Stale::new(), output: PackedRows::default() };
        Self { changes: Changes::default(), backlog: Backlog::new(backlog), rows, stale_store, stored_stale: None }
    }

    fn take_jobs(&mut self) -> Vec<Vec<u8>> {
        let mut jobs = Vec::<Vec<u8>>::new();
        for (partition, changes) in self.changes.take() {
            for (place, (entry, weight)) in changes.into_iter().enumerate() {
                let job = match jobs.last_mut() {
                    Some(job) if place > 0 && job.len() < JOB_BYTES => job,
                    _ => jobs.push_mut(job_header(&partition)),
                };
                put_row(job, weight, &entry);
            }
        }
        jobs
    }

    fn load_stale(&self, cx: &Context) -> Result<Stale> {
        let store = self.stale_store;
        let mut stale = Stale::new();
        cx.state.scan(&store.0, &store.key(&[packed::AFTER]), &mut |key, last| {
            stale.insert(key[store.0.len()..].to_vec(), last.to_vec());
            Ok(true)
        })?;
        Ok(stale)
    }

    fn store_stale(&mut self, stored: &Stale, cx: &mut Context) {
        let stale = &self.rows.stale;
        for key in stored.keys().filter(|key| !stale.contains_key(*key)) {
            cx.state.delete(&self.stale_store.key(key));
        }
        for (key, last) in stale.iter().filter(|(key, last)| stored.get(*key) != Some(last)) {
            cx.state.put(&self.stale_store.key(key), last);
        }
    }
}

fn job_header(partition: &[u8]) -> Vec<u8> {
    let mut job = Vec::new();
    packed::put_blob(&mut job, partition);
    job
}

impl Rows {
    /// Adds and deletes entries. Gives what is left of the job, if the allowance runs out.
    fn apply(&mut self, mut job: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let partition = packed::take_blob(&mut job)?;
        let prefix = self.plan.keyed.store.key(partition);
        while !job.is_empty() {
            let (mut weight, entry) = take_row(&mut job)?;
            let mut copies = copies_of(&prefix, entry, cx.state)?;
            while weight != 0 {
                if cx.is_spent() {
                    let mut rest = job_header(partition);
                    put_row(&mut rest, weight, entry);
                    return Ok(Some([&rest, job].concat()));
                }
                let key = [entry, &packed::integer(if weight > 0 { copies } else { copies - 1 })].concat();
                if weight > 0 {
                    cx.state.put(&[&prefix[..], &key].concat(), &[]);
                } else {
                    remove(&self.window, &prefix, &key, &mut self.output, cx)?;
                }
                cx.spend(key.len());
                let entries = Stored { state: cx.state, prefix: &prefix };
                let changed = Entry::read(&self.window, &key, &[])?;
                let first = first_reaching(&changed, Partition { window: &self.window, entries: &entries })?;
                self.mark(partition, &first, key);
                copies += weight.signum() as i64;
                weight -= weight.signum();
            }
        }
        Ok(None)
    }

    fn mark(&mut self, partition: &[u8], first: &[u8], changed: Vec<u8>) {
        let last = self.stale.entry([partition, first].concat()).or_default();
        if changed > *last {
            *last = changed;
        }
    }

    /// Sweeps from the first stale row until the stored results are right again, or the allowance runs out.
    fn sweep(&mut self, cx: &mut Context) -> Result<()> {
        let Some((start, mut last_changed)) = self.stale.pop_first() else { return Ok(()) };
        let mut first = start.as_slice();
        let partition = packed::take_values(&mut first, self.plan.keyed.key.len())?;
        let prefix = self.plan.keyed.store.key(partition);
        let stored = Stored { state: cx.state, prefix: &prefix };
        let neighbours = Neighbours::around(first, &stored)?;
        let mut sweep = Sweep::new(&self.window, first, &(&neighbours, stored))?;
        let mut unswept = None;
        loop {
            let stored = Stored { state: cx.state, prefix: &prefix };
            let step = sweep.next_before(&[packed::AFTER], &(&neighbours, stored))?;
            let reached = [partition, step.as_ref().map_or(&[packed::AFTER][..], |step| &step.entry.key)].concat();
            while let Some(passed) = self.stale.first_entry().filter(|stale| *stale.key() <= reached) {
                last_changed = last_changed.max(passed.remove());
            }
            let Some(step) = step else { break };
            let has_same_states = update(&self.plan, &prefix, &step, &mut self.output, cx)?;
            if has_same_states && sweep.earliest_needed() > last_changed.as_slice() {
                break;
            }
            if cx.is_spent() {
                unswept = Some(just_after(&step.entry.key));
                break;
            }
        }
        if let Some(first) = unswept {
            self.mark(partition, &first, last_changed);
        }
        Ok(())
    }
}

impl Operator for Revised {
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
        let stored = match self.stored_stale.take() {
            Some(stored) => stored,
            None => self.load_stale(cx)?,
        };
        self.rows.stale.clone_from(&stored);
        let jobs = self.take_jobs();
        let flushed = self.backlog.work_off(jobs, cx, Some(|job: &[u8], cx: &mut Context| self.rows.apply(job, cx)))?;
        while !self.rows.stale.is_empty() && !cx.is_spent() {
            self.rows.sweep(cx)?;
        }
        cx.emit_rows(&mut self.rows.output)?;
        self.store_stale(&stored, cx);
        let left = self.stored_stale.insert(std::mem::take(&mut self.rows.stale));
        Ok(if left.is_empty() { flushed } else { Flushed::More })
    }

    fn pending_bytes(&self) -> usize {
        self.changes.bytes
    }
}
