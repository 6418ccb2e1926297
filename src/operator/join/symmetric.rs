//! A join that a change on either side updates.
//!
//! State:
//! - each side: `key, time if bounded, row -> weight, matches`. Matches are counted only on a preserved side. A shared
//!   table has no entries here.
//! - timers, with a grace: `due, side, key, time, row -> nothing`. An unmatched row is emitted when its timer fires.
//! - a [`Backlog`] of [`Job`]s.
//!
//! A key's changes go through the other side's rows together, so an update never leaves a row unmatched in between.
//!
//! ```text
//! a left join; in:  left +a     right +x
//!              out: +(a,NULL)   +(a,x) -(a,NULL)
//! ```

use std::ops::Range;

use super::changes::{Change, Changes};
use super::job::{Entry, Job};
use super::output::{MATCH_BYTES, Output, Pair};
use super::shared_table::TableReader;
use crate::operator::backlog::{Backlog, JOB_BYTES};
use crate::operator::time::timers::{Timer, Timers};
use crate::operator::weights::NEVER_HAD;
use crate::operator::{Context, Flushed, Operator};
use crate::plan::{Grace, Join, LEFT, RIGHT, matching_time};
use crate::row::{BATCH_ROWS, Batch, Watermark, Weight, packed};
use crate::state::{Result, Scan};

pub struct Symmetric {
    plan: Join,
    bounds: Option<(i64, i64)>,
    timers: Option<(i64, Timers)>,
    changes: Changes,
    backlog: Backlog,
}

/// An entry of the other side, and the indexes of the job's changes that are within its time bounds.
type Candidate = (Entry, Range<usize>);

/// Where a scan of the other side stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ScanStop {
    /// The last entry has more changes to be paired with.
    WithinEntry,
    PastEntry,
    End,
}

impl Symmetric {
    pub fn new(plan: &Join, bounds: Option<(i64, i64)>, grace: Option<Grace>) -> Self {
        let timers = grace.map(|grace| (grace.length, Timers::new(grace.timers, Watermark::due)));
        Self { plan: plan.clone(), bounds, timers, changes: Changes::default(), backlog: Backlog::new(plan.backlog) }
    }

    fn jobs(&self, changes: &[Change], cx: &mut Context) -> Result<Vec<Vec<u8>>> {
        let table = self.plan.shared.as_ref().map(|table| TableReader::new(table, changes, cx)).transpose()?;
        let mut jobs = Vec::<Vec<u8>>::new();
        let mut previous: Option<&Change> = None;
        for change in changes {
            let can_share = match previous {
                Some(previous) => self.can_share_job(previous, change)?,
                None => false,
            };
            let job = match jobs.last_mut() {
                Some(job) if can_share && job.len() < JOB_BYTES => job,
                _ => jobs.push_mut(empty_job(change, table.as_ref(), cx)?),
            };
            Job::put_change(job, change.weight, 0, change.entry());
            previous = Some(change);
        }
        Ok(jobs)
    }

    /// Changes that are far apart in time get jobs of their own, so that what lies between is not read.
    fn can_share_job(&self, previous: &Change, change: &Change) -> Result<bool> {
        if previous.side != change.side || previous.key() != change.key() {
            return Ok(false);
        }
        let Some((low, high)) = self.bounds else { return Ok(true) };
        Ok(change.time()?.saturating_sub(previous.time()?) <= high - low)
    }
}

/// For this change's side and key.
fn empty_job(change: &Change, table: Option<&TableReader>, cx: &mut Context) -> Result<Vec<u8>> {
    let mut job = Job::header(change.side, 0, change.key(), &[]);
    if let Some(table) = table.filter(|_| change.side == LEFT) {
        let row = table.row(change.key(), cx)?;
        Job::put_change(&mut job, row.is_some().into(), 0, &row.unwrap_or_default());
    }
    Ok(job)
}

/// Runs the jobs of one flush.
struct Joiner<'a> {
    plan: &'a Join,
    bounds: Option<(i64, i64)>,
    timers: Option<&'a mut (i64, Timers)>,
    output: Output<'a>,
}

impl Joiner<'_> {
    /// Gives what is left of the job, if the allowance runs out.
    fn run(&mut self, job: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let mut job = Job::read(job, self.plan)?;
        let stored_weights = self.stored_weights(&job, cx)?;
        loop {
            let (others, stop) = self.next_others(&job, cx)?;
            if let Some((last, in_bounds)) = others.last() {
                job.cursor.clone_from(&last.bytes);
                if stop == ScanStop::WithinEntry {
                    job.paired = in_bounds.end;
                } else {
                    // The least key after the entry's.
                    job.cursor.push(0);
                    job.paired = 0;
                }
            }
            self.probe(&mut job, &stored_weights, others, cx)?;
            if stop == ScanStop::End {
                if !self.is_shared(job.side) {
                    self.store(job, &stored_weights, cx)?;
                }
                return Ok(None);
            }
            let can_be_stored = job.paired == 0 || !cx.output.keeps_to_format_1();
            if cx.is_spent() && can_be_stored {
                return Ok(Some(job.to_bytes()));
            }
        }
    }

    fn is_shared(&self, side: usize) -> bool {
        side == RIGHT && self.plan.shared.is_some()
    }

    /// How many copies of each of the job's rows there were before it.
    fn stored_weights(&self, job: &Job, cx: &mut Context) -> Result<Vec<Weight>> {
        if self.plan.sides[job.side].is_unique {
            // Only a row that goes was there.
            return Ok(job.changes.iter().map(|change| (-change.weight).max(0)).collect());
        }
        let store = self.plan.sides[job.side].store;
        let mut weights = Vec::with_capacity(job.changes.len());
        for change in &job.changes {
            weights.push(match cx.state.get(&store.key_of(&[&job.key, &change.bytes]))? {
                Some(mut stored) => packed::take_integer(&mut stored)?,
                None => 0,
            });
        }
        Ok(weights)
    }

    /// The other side's next entries, as many as make a batch of pairs.
    fn next_others(&self, job: &Job, cx: &Context) -> Result<(Vec<Candidate>, ScanStop)> {
        // How far the other side's time may be from a change's.
        let (low, high) = match self.bounds {
            None => (0, 0),
            Some((low, high)) if job.side == LEFT => (low, high),
            Some((low, high)) => (-high, -low),
        };
        let prefix = self.plan.sides[1 - job.side].store.key(&job.key);
        let changes = &job.changes;
        let mut from = Vec::new();
        let mut to = Vec::new();
        if self.bounds.is_some()
            && let Some(first) = changes.first()
            && let Some(last) = changes.last()
        {
            from = packed::integer(first.time.saturating_add(low));
            to = packed::integer(last.time.saturating_add(high));
        }
        let from = [&prefix[..], (&from).max(&job.cursor)].concat();
        let to = [&prefix[..], &to, &[packed::AFTER]].concat();
        let mut others = Vec::new();
        let mut pairs = 0;
        let mut bytes = 0;
        let mut stop = ScanStop::End;
        let mean_change_bytes = changes.iter().map(|change| change.bytes.len()).sum::<usize>() / changes.len().max(1);
        let mut visit = |other: Entry| {
            let other_bytes = prefix.len() + other.bytes.len();
            let start = changes.partition_point(|change| change.time.saturating_add(high) < other.time);
            let start = if others.is_empty() { start.max(job.paired) } else { start };
            let end = changes.partition_point(|change| change.time.saturating_add(low) <= other.time).max(start);
            let pair_bytes = other_bytes + mean_change_bytes;
            let count = (end - start).min(1 + MATCH_BYTES / pair_bytes);
            others.push((other, start..start + count));
            pairs += 1 + count;
            bytes += other_bytes + count * pair_bytes;
            if count < end - start {
                stop = ScanStop::WithinEntry;
            } else if pairs >= BATCH_ROWS || bytes >= MATCH_BYTES {
                stop = ScanStop::PastEntry;
            }
            stop == ScanStop::End
        };
        match &job.table_row {
            Some(row) if row.weight > 0 && row.bytes >= job.cursor => _ = visit(row.clone()),
            None if from < to => cx.state.scan(&from, &to, &mut |key, mut value| {
                let weight = packed::take_integer(&mut value)?;
                let matches = packed::take_integer(&mut value)?;
                Ok(visit(Entry::new(weight, matches, &key[prefix.len()..], self.bounds.is_some())?))
            })?,
            _ => {}
        }
        Ok((others, stop))
    }

    /// Emits the pairs that meet the condition, and updates both sides' counts of matches.
    fn probe(&mut self, job: &mut Job, stored: &[Weight], others: Vec<Candidate>, cx: &mut Context) -> Result<()> {
        let mut pairs: Vec<Pair> = Vec::new();
        let mut copies = Vec::new();
        for (other, in_bounds) in &others {
            for (change, &stored) in job.changes[in_bounds.clone()].iter().zip(&stored[in_bounds.clone()]) {
                let rows = if job.side == LEFT { [change.row(), other.row()] } else { [other.row(), change.row()] };
                pairs.push((change.weight, rows));
                copies.push([stored, stored + change.weight].map(|own| copies_of_pair(own, other.weight)));
            }
        }
        let verdicts = self.output.verdicts(&pairs, cx)?;
        for (((_, rows), [before, after]), &is_match) in pairs.into_iter().zip(copies).zip(&verdicts) {
            cx.spend(rows[0].len() + rows[1].len());
            if !is_match || self.plan.is_mark {
                continue;
            }
            if before.is_some() && after.is_none() {
                self.output.reject(rows, format!("the join gives this row more than {} times", i64::MAX), cx)?;
            }
            let weight = after.unwrap_or(0) - before.unwrap_or(0);
            if weight != 0 {
                self.output.pair((weight, rows), cx)?;
            }
        }
        let side = 1 - job.side;
        let mut verdicts = verdicts.into_iter();
        for (mut other, in_bounds) in others {
            let before = other.matches;
            for change in &mut job.changes[in_bounds] {
                if verdicts.next() == Some(true) {
                    change.matches += other.weight;
                    other.matches += change.weight;
                }
            }
            if !self.plan.sides[side].is_preserved || other.matches == before {
                continue;
            }
            let key = self.plan.sides[side].store.key_of(&[&job.key, &other.bytes]);
            cx.state.set(&key, other.stored_value().as_deref());
            if self.timers.is_none() && (before > 0) != (other.matches > 0) {
                self.output.unpaired(side, -other.weight, other.row(), before > 0, cx)?;
                self.output.unpaired(side, other.weight, other.row(), other.matches > 0, cx)?;
            }
        }
        Ok(())
    }

    /// Stores the job's changes, once they have been paired with all the other side's rows.
    fn store(&mut self, job: Job, stored: &[Weight], cx: &mut Context) -> Result<()> {
        let own = &self.plan.sides[job.side];
        for (mut change, stored) in job.changes.into_iter().zip(stored) {
            match self.timers.as_deref_mut().zip(self.bounds) {
                _ if !own.is_preserved => change.matches = 0,
                None => self.output.unpaired(job.side, change.weight, change.row(), change.matches > 0, cx)?,
                Some(((grace, timers), bounds)) if change.matches == 0 => {
                    let due = change.time.saturating_add(matching_time(job.side, bounds, *grace));
                    let timer = [&packed::integer(due), &packed::integer(job.side as i64), &job.key, &change.bytes];
                    timers.set(&timer.map(Vec::as_slice).concat(), Some(Vec::new()), cx)?;
                }
                Some(_) => {}
            }
            let key = own.store.key_of(&[&job.key, &change.bytes]);
            change.weight += stored;
            if change.weight < 0 {
                return Err(NEVER_HAD.into());
            }
            cx.state.set(&key, change.stored_value().as_deref());
        }
        Ok(())
    }
}

/// `None` if a `bigint` could not count them. The pair is then left out.
fn copies_of_pair(left: Weight, right: Weight) -> Option<Weight> {
    left.checked_mul(right).filter(|copies| *copies <= i64::MAX.into())
}

/// Emits the rows whose grace is over, unless they have found a match.
fn emit_unmatched(plan: &Join, fired: Vec<Timer>, output: &mut Output, cx: &mut Context) -> Result<()> {
    for (timer, _) in fired {
        let mut entry = timer.as_slice();
        packed::take(&mut entry)?;
        let side = usize::from(packed::take_integer::<u8>(&mut entry)? > 0);
        let mut value = cx.state.get(&plan.sides[side].store.key(entry))?.ok_or(NEVER_HAD)?;
        let weight: Weight = packed::take_integer(&mut value)?;
        let matches: Weight = packed::take_integer(&mut value)?;
        packed::take_values(&mut entry, plan.keyed.key.len() + 1)?;
        output.unpaired(side, weight, entry, matches > 0, cx)?;
    }
    Ok(())
}

impl Operator for Symmetric {
    fn apply(&mut self, side: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        self.changes.add(&self.plan, side, changes, cx)
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        self.changes.dispatch(&self.plan, cx)
    }

    fn receive(&mut self, key: &[u8], summary: &[u8]) -> Result<()> {
        self.changes.receive(key, summary)
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let changes = self.changes.take();
        let jobs = self.jobs(&changes, cx)?;
        let plan = &self.plan;
        drop(changes);
        let mut joiner = Joiner { plan, bounds: self.bounds, timers: self.timers.as_mut(), output: Output::new(plan) };
        let mut flushed = self.backlog.work_off(jobs, cx, Some(|job: &[u8], cx: &mut Context| joiner.run(job, cx)))?;
        if flushed == Flushed::Done
            && let Some((_, timers)) = joiner.timers
        {
            flushed = timers.fire(cx, |_, fired, cx| emit_unmatched(plan, fired, &mut joiner.output, cx))?;
        }
        joiner.output.finish(cx)?;
        Ok(flushed)
    }

    fn pending_bytes(&self) -> usize {
        self.changes.bytes
    }
}
