//! `FOR SYSTEM_TIME AS OF` an event time: each event meets the table's row as it was then.
//!
//! State:
//! - the right side: `key -> version`, the current one. A version is its time, its log order, whether it is a delete,
//!   and its row.
//! - history: `key, until -> version`, for those that have been replaced.
//! - with a grace, timers: `due, key, time, row -> weight`. An event waits there until no earlier version can come.
//! - without one, the left side: `key, time, row -> weight`. An event is joined at once, and kept to be revised.
//! - a [`Backlog`] of events, versions and revisions.
//!
//! ```text
//! in:  version x at 1   event a at 5   version y at 3
//! out:                  +(a,x)         -(a,x) +(a,y)
//! ```

use super::changes::{Change, Changes};
use super::output::{MATCH_BYTES, Match, Output};
use super::unchanged::complete_versions;
use crate::operator::backlog::{Backlog, JOB_BYTES};
use crate::operator::time::timers::Timers;
use crate::operator::weights::{add_stored, packed_weight, put_row, take_row};
use crate::operator::{Context, Flushed, Operator};
use crate::plan::{Grace, Join, LEFT, Method, RIGHT};
use crate::row::{Batch, Watermark, Weight, packed};
use crate::state::{Result, Scan, StoreId};

/// The `until` of a version that nothing has replaced.
const CURRENT: i64 = i64::MAX;
/// Log time, partition and offset.
const ORDER_COLUMNS: usize = 3;

/// The first byte of a job.
const EVENTS: u8 = 0;
const VERSION: u8 = 1;
const REVISION: u8 = 2;

pub struct AsOf {
    plan: Join,
    history: StoreId,
    timers: Option<(i64, Timers)>,
    changes: Changes,
    backlog: Backlog,
}

impl AsOf {
    pub fn new(plan: &Join, history: StoreId, grace: Option<Grace>) -> Self {
        let timers = grace.map(|grace| (grace.length, Timers::new(grace.timers, Watermark::due)));
        Self { plan: plan.clone(), history, timers, changes: Changes::default(), backlog: Backlog::new(plan.backlog) }
    }

    /// Turns the changes since the last flush into jobs. With a grace, events become timers instead.
    fn take_jobs(&mut self, cx: &mut Context) -> Result<Vec<Vec<u8>>> {
        let (events, versions): (Vec<Change>, Vec<Change>) =
            self.changes.take().into_iter().partition(|change| change.side == LEFT);
        // Latest first, so that several versions of a key revise each event only once.
        let mut jobs: Vec<_> = versions.iter().rev().map(|version| [&[VERSION], &version.bytes[..]].concat()).collect();
        for event in events {
            if let Some((grace, timers)) = &mut self.timers {
                let due = event.time()?.saturating_add(*grace + 1);
                let timer = [packed::integer(due), event.bytes].concat();
                let copies: Weight = match timers.get(&timer, cx)? {
                    Some(copies) => packed::take_integer(&mut copies.as_slice())?,
                    None => 0,
                };
                timers.set(&timer, Some(packed_weight(copies + event.weight)), cx)?;
            } else if let Some(job) = jobs.last_mut()
                && job[0] == EVENTS
                && job.len() < JOB_BYTES
            {
                put_row(job, event.weight, &event.bytes);
            } else {
                put_row(jobs.push_mut(vec![EVENTS]), event.weight, &event.bytes);
            }
        }
        Ok(jobs)
    }
}

fn time_of(mut entry: &[u8]) -> Result<i64> {
    Ok(packed::take_integer(&mut entry)?)
}

/// `None` for a delete.
fn row_of(mut version: &[u8]) -> Result<Option<&[u8]>> {
    packed::take_values(&mut version, 1 + ORDER_COLUMNS)?;
    let is_delete = packed::take_integer::<u8>(&mut version)? != 0;
    Ok(if is_delete { None } else { Some(version) })
}

/// Runs the jobs of one flush.
struct Versions<'a> {
    plan: &'a Join,
    history: StoreId,
    keeps_events: bool,
    output: Output<'a>,
}

impl Versions<'_> {
    /// The first version that lasts past `time`, and until when it does.
    fn after(&self, key: &[u8], time: i64, cx: &mut Context) -> Result<Option<(i64, Vec<u8>)>> {
        let Some(current) = cx.state.get(&self.plan.sides[RIGHT].store.key(key))? else { return Ok(None) };
        let mut found = (CURRENT, current.to_vec());
        if time_of(&found.1)? > time {
            let from = self.history.key_of(&[key, &packed::integer(time + 1)]);
            let to = self.history.key_of(&[key, &[packed::AFTER]]);
            let prefix_length = to.len() - 1;
            cx.state.scan(&from, &to, &mut |entry, version| {
                found = (time_of(&entry[prefix_length..])?, version.to_vec());
                Ok(false)
            })?;
        }
        Ok(Some(found))
    }

    fn write(&self, key: &[u8], until: i64, version: &[u8], cx: &mut Context) {
        let key = match until {
            CURRENT => self.plan.sides[RIGHT].store.key(key),
            _ => self.history.key_of(&[key, &packed::integer(until)]),
        };
        cx.state.put(&key, version);
    }

    fn run(&mut self, job: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let (kind, mut rest) = job.split_first().ok_or(packed::WRONG_TYPE)?;
        match *kind {
            VERSION => self.add_version(rest, cx),
            REVISION => self.revise(rest, cx),
            _ => {
                let mut events = Vec::new();
                while !rest.is_empty() {
                    events.push(take_row(&mut rest)?);
                }
                self.join(&events, cx)
            }
        }
    }

    /// An event is a key, a time and a row. Gives a job of those that are left, if the allowance runs out.
    fn join(&mut self, mut events: &[(Weight, &[u8])], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        loop {
            let joined = self.join_some(events, cx)?;
            events = &events[joined..];
            if events.is_empty() {
                return Ok(None);
            }
            if cx.is_spent() {
                let mut job = vec![EVENTS];
                for &(weight, event) in events {
                    put_row(&mut job, weight, event);
                }
                return Ok(Some(job));
            }
        }
    }

    /// Gives how many it has joined.
    fn join_some(&mut self, events: &[(Weight, &[u8])], cx: &mut Context) -> Result<usize> {
        let mut versions = Vec::new();
        let mut bytes = 0;
        for &(weight, mut row) in events {
            if self.keeps_events {
                add_stored(cx.state, &self.plan.sides[LEFT].store.key(row), weight)?;
            }
            let key = packed::take_values(&mut row, self.plan.keyed.key.len())?;
            let time = packed::take_integer(&mut row)?;
            let version = self.after(key, time, cx)?;
            bytes += version.as_ref().map_or(0, |(_, version)| version.len());
            versions.push((weight, row, time, version));
            if bytes >= MATCH_BYTES {
                break;
            }
        }
        let mut found = Vec::with_capacity(versions.len());
        for (weight, row, time, version) in &versions {
            let right = match version {
                Some((_, version)) if time_of(version)? <= *time => row_of(version)?,
                _ => None,
            };
            found.push(Match { weight: *weight, left: row, right });
        }
        self.output.enrich(&found, cx)?;
        Ok(versions.len())
    }

    fn add_version(&mut self, mut version: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let key = packed::take_values(&mut version, self.plan.keyed.key.len())?;
        let time = time_of(version)?;
        let (until, replaced) = match self.after(key, time, cx)? {
            None => (CURRENT, None),
            Some((_, next)) if time_of(&next)? > time => (time_of(&next)?, None),
            // Of two with one time, the later in the log counts.
            Some((_, same)) if same.as_slice() >= version => return Ok(None),
            Some((until, replaced)) => (until, Some(replaced)),
        };
        if let Some(replaced) = &replaced
            && time_of(replaced)? < time
        {
            self.write(key, time, replaced, cx);
        }
        self.write(key, until, version, cx);
        let old = match &replaced {
            Some(replaced) => row_of(replaced)?,
            None => None,
        };
        let new = row_of(version)?;
        if !self.keeps_events || old == new {
            return Ok(None);
        }
        let mut revision = Vec::new();
        for bound in [time, until] {
            packed::put_blob(&mut revision, &[key, &packed::integer(bound)].concat());
        }
        for row in [old, new] {
            // The weight says whether there is a row.
            put_row(&mut revision, row.is_some().into(), row.unwrap_or_default());
        }
        self.revise(&revision, cx)
    }

    /// A revision is a range of events, the row that they had, and the row that they have now.
    fn revise(&mut self, mut revision: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        let store = self.plan.sides[LEFT].store;
        let mut from = packed::take_blob(&mut revision)?.to_vec();
        let rest = revision;
        let to = packed::take_blob(&mut revision)?;
        let [old, new] =
            [take_row(&mut revision)?, take_row(&mut revision)?].map(|(exists, row)| (exists > 0).then_some(row));
        loop {
            let mut events = Vec::new();
            let mut bytes = 0;
            cx.state.scan(&store.key(&from), &store.key(to), &mut |event, mut weight| {
                events.push((packed::take_integer::<Weight>(&mut weight)?, event[store.0.len()..].to_vec()));
                bytes += event.len() + rest.len();
                Ok(bytes < JOB_BYTES)
            })?;
            let mut found = Vec::new();
            for (weight, event) in &events {
                let mut row = event.as_slice();
                packed::take_values(&mut row, self.plan.keyed.key.len() + 1)?;
                found.push(Match { weight: -weight, left: row, right: old });
                found.push(Match { weight: *weight, left: row, right: new });
            }
            self.output.enrich(&found, cx)?;
            if bytes < JOB_BYTES {
                return Ok(None);
            }
            let Some((_, last)) = events.last() else { return Ok(None) };
            from = packed::just_after(last);
            if cx.is_spent() {
                let mut job = vec![REVISION];
                packed::put_blob(&mut job, &from);
                return Ok(Some([&job, rest].concat()));
            }
        }
    }
}

impl Operator for AsOf {
    fn apply(&mut self, side: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        match &self.plan.method {
            Method::AsOf { unchanged: Some(check), .. } if side == RIGHT => {
                let versions = complete_versions(check, &self.plan, changes, cx)?;
                self.changes.add(&self.plan, side, &versions, cx)
            }
            _ => self.changes.add(&self.plan, side, changes, cx),
        }
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        self.changes.dispatch(&self.plan, cx)
    }

    fn receive(&mut self, key: &[u8], summary: &[u8]) -> Result<()> {
        self.changes.receive(key, summary)
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let jobs = self.take_jobs(cx)?;
        let plan = &self.plan;
        let keeps_events = self.timers.is_none();
        let mut versions = Versions { plan, history: self.history, keeps_events, output: Output::new(plan) };
        let mut flushed =
            self.backlog.work_off(jobs, cx, Some(|job: &[u8], cx: &mut Context| versions.run(job, cx)))?;
        if flushed == Flushed::Done
            && let Some((_, timers)) = &mut self.timers
        {
            let mut unjoined = Vec::new();
            flushed = timers.fire(cx, |_, fired, cx| {
                let mut events = Vec::with_capacity(fired.len());
                for (timer, copies) in &fired {
                    let mut event = timer.as_slice();
                    packed::take(&mut event)?;
                    events.push((packed::take_integer::<Weight>(&mut copies.as_slice())?, event));
                }
                if let Some(rest) = versions.join(&events, cx)? {
                    unjoined.push(rest);
                }
                Ok(())
            })?;
            if !unjoined.is_empty() {
                timers.store_cursor(cx)?;
                let run = |job: &[u8], cx: &mut Context| versions.run(job, cx);
                flushed = flushed.max(self.backlog.work_off(unjoined, cx, Some(run))?);
            }
        }
        versions.output.finish(cx)?;
        Ok(flushed)
    }

    fn pending_bytes(&self) -> usize {
        self.changes.bytes
    }
}
