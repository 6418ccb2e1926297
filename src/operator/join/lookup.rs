//! `FOR SYSTEM_TIME AS OF PROCTIME()`: each event meets the table's current row, once.
//!
//! State:
//! - the right side: `key -> (weight, row)...`.
//! - the left side: one entry, with the table's size in bytes or [`TOO_LARGE`].
//! - a [`Backlog`] of events.
//!
//! While the table is small it is broadcast: every task has all of it, and an event is joined where it was read. The
//! first task to find it too large tells the others, with an empty summary. From then on, rows and events go to the
//! home of their key, which has had its rows all along.

use super::changes::{Change, Changes, consolidated, pack_changes, put_summary};
use super::output::{MATCH_BYTES, Match, Output};
use crate::operator::backlog::{Backlog, JOB_BYTES};
use crate::operator::context::WORK_OVERHEAD;
use crate::operator::weights::{WeightedRows, put_row, take_row};
use crate::operator::{Context, Flushed, Operator};
use crate::plan::{Join, LEFT, RIGHT};
use crate::row::{Batch, Weight, packed};
use crate::state::{Result, WARMED_KEYS};

/// The most that all tasks' copies of a table may take together.
const ALL_COPIES_BYTES: i64 = 32 << 20;
/// A table this small is broadcast however many tasks there are.
const ONE_COPY_BYTES: i64 = 256 << 10;
/// In place of the size, once the table is no longer copied.
const TOO_LARGE: i64 = -1;

/// `size` is the entry of a lookup's left side.
pub fn is_broadcast(size: Option<&[u8]>) -> bool {
    size != Some(&packed::integer(TOO_LARGE))
}

pub struct Lookup {
    plan: Join,
    changes: Changes,
    /// This task's own, since the last flush.
    events: Jobs,
    events_bytes: usize,
    /// Another task has found the table too large.
    must_stop_broadcast: bool,
    backlog: Backlog,
}

impl Lookup {
    pub fn new(plan: &Join) -> Self {
        Self {
            plan: plan.clone(),
            changes: Changes::default(),
            events: Jobs::default(),
            events_bytes: 0,
            must_stop_broadcast: false,
            backlog: Backlog::new(plan.backlog),
        }
    }

    /// Stores the table's new size, and says whether it is still broadcast. If that ends now, tells the `others`.
    fn update_size(&mut self, growth: i64, others: &[u32], cx: &mut Context) -> Result<bool> {
        let size_key = self.plan.sides[LEFT].store.key(&[]);
        let before: i64 = match cx.state.get(&size_key)? {
            Some(mut size) => packed::take_integer(&mut size)?,
            None => 0,
        };
        if before == TOO_LARGE {
            return Ok(false);
        }
        let must_stop = std::mem::take(&mut self.must_stop_broadcast);
        let limit = ONE_COPY_BYTES.max(ALL_COPIES_BYTES / (others.len() as i64 + 1));
        let is_broadcast = !must_stop && before + growth <= limit;
        let size = if is_broadcast { before + growth } else { TOO_LARGE };
        if size != before {
            cx.state.put(&size_key, &packed::integer(size));
        }
        if !is_broadcast {
            for &task in others {
                cx.output.send(task, &self.plan.keyed, &[], &[]);
            }
        }
        Ok(is_broadcast)
    }

    /// Says whether this task still has the whole table.
    fn update_table(&mut self, own: Vec<Change>, received: Vec<Change>, cx: &mut Context) -> Result<bool> {
        let others = cx.output.other_tasks();
        let changes = own.iter().chain(&received);
        let growth: i64 = changes.map(|change| change.weight as i64 * change.bytes.len() as i64).sum();
        let is_broadcast = self.update_size(growth, &others, cx)?;
        let keyed = &self.plan.keyed;
        let mut kept = Vec::new();
        for change in own {
            if is_broadcast {
                let mut summary = Vec::new();
                change.put_summary(&mut summary);
                for &task in &others {
                    cx.output.send(task, keyed, change.key(), &summary);
                }
            } else if cx.send_home(keyed, change.key(), |out| change.put_summary(out))? {
                continue;
            }
            kept.push(change);
        }
        for change in received {
            if is_broadcast || cx.output.home_elsewhere(keyed, change.key())?.is_none() {
                kept.push(change);
            }
        }
        for changes in consolidated(kept).chunk_by(|a, b| a.key() == b.key()) {
            let key = self.plan.sides[RIGHT].store.key(changes[0].key());
            let mut rows = WeightedRows::default();
            rows.add_packed(cx.state.get(&key)?.unwrap_or_default())?;
            for change in changes {
                rows.add(change.weight, change.entry());
            }
            cx.state.set(&key, rows.to_stored()?.as_deref());
        }
        Ok(is_broadcast)
    }
}

/// A job is events, each a key and a row.
#[derive(Default)]
struct Jobs(Vec<Vec<u8>>);

impl Jobs {
    fn push(&mut self, weight: Weight, event: &[u8]) {
        match self.0.last_mut() {
            Some(job) if job.len() < JOB_BYTES => put_row(job, weight, event),
            _ => put_row(self.0.push_mut(Vec::new()), weight, event),
        }
    }
}

/// One event of a job, without its key.
struct Event<'a> {
    weight: Weight,
    row: &'a [u8],
    /// What follows it in the job.
    rest: &'a [u8],
}

/// Gives what is left of the job, if the allowance runs out.
fn look_up(plan: &Join, mut job: &[u8], output: &mut Output, cx: &mut Context) -> Result<Option<Vec<u8>>> {
    // The store keys lie end to end in one buffer, as do the matches below, to save an allocation for each event.
    let mut events = Vec::new();
    let mut keys = Vec::new();
    let mut key_ends = vec![0];
    let prefix = plan.sides[RIGHT].store.key(&[]);
    while !job.is_empty() {
        let (weight, mut row) = take_row(&mut job)?;
        keys.extend_from_slice(&prefix);
        keys.extend_from_slice(packed::take_values(&mut row, plan.keyed.key.len())?);
        key_ends.push(keys.len());
        events.push(Event { weight, row, rest: job });
    }
    let keys = Vec::from_iter(key_ends.windows(2).map(|ends| &keys[ends[0]..ends[1]]));
    let mut matches = Vec::new();
    let mut match_ranges = Vec::with_capacity(keys.len());
    for (index, key) in keys.iter().enumerate() {
        if index % WARMED_KEYS == 0 {
            cx.state.warm(&keys[index..keys.len().min(index + WARMED_KEYS)]);
        }
        let start = matches.len();
        let found = cx.state.get(key)?;
        if let Some(mut rows) = found {
            matches.extend_from_slice(take_row(&mut rows)?.1);
        }
        match_ranges.push(found.map(|_| start..matches.len()));
        let rest = events[index].rest;
        if matches.len() < MATCH_BYTES && !rest.is_empty() {
            continue;
        }
        let first = index + 1 - match_ranges.len();
        let looked_up = events[first..].iter().zip(match_ranges.drain(..));
        let found: Vec<Match> = looked_up
            .map(|(event, range)| Match { weight: event.weight, left: event.row, right: range.map(|at| &matches[at]) })
            .collect();
        output.enrich(&found, cx)?;
        matches.clear();
        if cx.is_spent() && !rest.is_empty() {
            return Ok(Some(rest.to_vec()));
        }
    }
    Ok(None)
}

impl Operator for Lookup {
    fn apply(&mut self, side: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        match side {
            LEFT => pack_changes(&self.plan, side, changes, cx, |event, _, weight| {
                // This counts the memory that the event's output will take, which is far more than its own.
                self.events_bytes += 3 * event.len() + WORK_OVERHEAD / 2;
                self.events.push(weight, event);
            }),
            _ => self.changes.add(&self.plan, side, changes, cx),
        }
    }

    fn receive(&mut self, key: &[u8], summary: &[u8]) -> Result<()> {
        if summary.is_empty() {
            self.must_stop_broadcast = true;
            return Ok(());
        }
        self.changes.receive(key, summary)
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let Changes { own, received, .. } = std::mem::take(&mut self.changes);
        let (events, received) = received.into_iter().partition::<Vec<_>, _>(|change| change.side == LEFT);
        let is_broadcast = self.update_table(consolidated(own), received, cx)?;
        let mut jobs = Jobs::default();
        let Jobs(mut own) = std::mem::take(&mut self.events);
        let keyed = &self.plan.keyed;
        self.events_bytes = 0;
        for event in events {
            jobs.push(event.weight, &event.bytes);
        }
        // Until the table is loaded, it may yet turn out too large.
        if is_broadcast && cx.target.has_table {
            jobs.0.append(&mut own);
        }
        for job in own {
            let mut job = job.as_slice();
            while !job.is_empty() {
                let (weight, event) = take_row(&mut job)?;
                let mut row = event;
                let key = packed::take_values(&mut row, keyed.key.len())?;
                if !cx.send_home(keyed, key, |out| put_summary(LEFT, weight, row, out))? {
                    jobs.push(weight, event);
                }
            }
        }
        let mut output = Output::new(&self.plan);
        let has_table = cx.target.has_table && cx.output.commit().is_table_settled;
        let run = |job: &[u8], cx: &mut Context| look_up(&self.plan, job, &mut output, cx);
        let flushed = self.backlog.work_off(jobs.0, cx, has_table.then_some(run))?;
        output.finish(cx)?;
        Ok(flushed)
    }

    fn has_table_changes(&self) -> bool {
        !self.changes.own.is_empty()
    }

    fn pending_bytes(&self) -> usize {
        self.changes.bytes + self.events_bytes
    }
}
