//! The best rows of each key: `row_number()`, `rank()` and `ORDER BY ... LIMIT`.
//!
//! State: `key, element -> weight`, where an element is a sort key, the log order and the row. Input
//! that retracts keeps every row; a stream keeps only the best. Its very best alone is
//! `key -> element`, which needs no scan.
//!
//! ```text
//! the top 2; in:  +5     +3     +9
//!            out: +5#1   +3#2   -5#1 -3#2 +9#1 +5#2
//! ```

use super::backlog::{Backlog, JOB_BYTES};
use super::sort_key::SortKeys;
use super::weights::{Weights, add_stored, add_weight, put_row, take_row};
use super::{Context, Flushed, Operator, PENDING_OVERHEAD, Pending};
use crate::change::{Batch, Corrupt, PackedRows, packed};
use crate::plan::TopN;
use crate::state::{Result, Scan};

pub struct Ranker {
    plan: TopN,
    pending: Pending<Weights>,
    pending_bytes: usize,
    backlog: Backlog,
}

/// The elements that are within the limit, in order.
#[derive(Default)]
struct Top {
    /// Each with its rank and weight.
    elements: Vec<(Vec<u8>, i64, i64)>,
    rows: i64,
}

impl Top {
    /// Takes the next element in order, unless it is past the limit.
    fn push(&mut self, element: &[u8], weight: i64, plan: &TopN) -> std::result::Result<bool, Corrupt> {
        let sort_key = packed::take_packed(&mut { element })?;
        let tied = self.elements.last().filter(|(last, ..)| plan.shares_ranks && last.starts_with(sort_key));
        let rank = tied.map_or(self.rows + 1, |(_, rank, _)| *rank);
        if rank <= plan.limit {
            self.elements.push((element.to_vec(), rank, weight));
            self.rows += weight;
        }
        Ok(rank <= plan.limit)
    }

    fn read(key: &[u8], plan: &TopN, cx: &mut Context) -> Result<Self> {
        let (prefix, mut top) = (plan.keyed.store.key(key), Self::default());
        if is_single(plan) {
            cx.state.get(&prefix)?.map(|element| top.push(element, 1, plan)).transpose()?;
            return Ok(top);
        }
        cx.state.scan(&prefix, &[&prefix[..], &[packed::AFTER]].concat(), &mut |entry, mut weight| {
            let is_within = top.push(&entry[prefix.len()..], packed::take_integer(&mut weight)?, plan)?;
            Ok(is_within && (plan.shares_ranks || top.rows < plan.limit))
        })?;
        Ok(top)
    }

    /// Adds its rows to `rows`, each followed by its rank if that is wanted.
    fn add_to(&self, rows: &mut Weights, sign: i64, plan: &TopN, wants_rank: bool) -> std::result::Result<(), Corrupt> {
        for (element, first, weight) in &self.elements {
            let mut row = element.as_slice();
            packed::take_values(&mut row, 1 + plan.log_order.len())?;
            let (ranks, each) = if plan.shares_ranks { (1, *weight) } else { (*weight, 1) };
            for rank in (*first..first + ranks).take_while(|rank| *rank <= plan.limit) {
                add_weight(rows, [row, &packed::integer(if wants_rank { rank } else { 0 })].concat(), sign * each);
            }
        }
        Ok(())
    }
}

fn is_single(plan: &TopN) -> bool {
    plan.append_only && plan.limit == 1 && !plan.shares_ranks
}

impl Ranker {
    pub fn new(plan: &TopN) -> Self {
        Self { plan: plan.clone(), pending: Pending::default(), pending_bytes: 0, backlog: Backlog::new(plan.backlog) }
    }

    fn add(&mut self, key: &[u8], element: &[u8], weight: i64) {
        let elements = self.pending.entry(key.into()).or_default();
        add_weight(elements, element.to_vec(), weight);
        if self.plan.append_only && !self.plan.shares_ranks && elements.len() as i64 > self.plan.limit {
            elements.pop_last();
        } else {
            self.pending_bytes += key.len() + element.len() + PENDING_OVERHEAD;
        }
    }
}

/// Applies a job, which is a key and some of its elements' weights.
fn rank(plan: &TopN, mut job: &[u8], changes: &mut PackedRows, cx: &mut Context) -> Result<()> {
    let (key, mut delta) = (packed::take_blob(&mut job)?, Weights::new());
    while !job.is_empty() {
        let (weight, element) = take_row(&mut job)?;
        delta.insert(element.to_vec(), weight);
    }
    let (before, mut after) = (Top::read(key, plan, cx)?, Top::default());
    if plan.append_only {
        before.elements.iter().for_each(|(element, _, weight)| add_weight(&mut delta, element.clone(), *weight));
        delta.iter().try_for_each(|(element, weight)| after.push(element, *weight, plan).map(drop))?;
        delta.clear();
        for (top, sign) in [(&before, -1), (&after, 1)] {
            top.elements.iter().for_each(|(element, _, weight)| add_weight(&mut delta, element.clone(), sign * weight));
        }
    }
    if !is_single(plan) {
        for (element, weight) in &delta {
            add_stored(cx.state, plan.keyed.store.key_of(&[key, element]), *weight)?;
        }
    } else if let Some((best, ..)) =
        after.elements.first().filter(|(best, ..)| before.elements.first().is_none_or(|old| old.0 != *best))
    {
        cx.state.put(&plan.keyed.store.key(key), best);
    }
    if !plan.append_only {
        after = Top::read(key, plan, cx)?;
    }
    let (mut rows, wants_rank) = (Weights::new(), cx.node.kept.last() == Some(&plan.row.len()));
    before.add_to(&mut rows, -1, plan, wants_rank)?;
    after.add_to(&mut rows, 1, plan, wants_rank)?;
    for (row, weight) in rows {
        cx.spend(row.len());
        changes.push(weight, None, &[&row]);
        cx.emit_if_full(changes)?;
    }
    Ok(())
}

impl Operator for Ranker {
    fn apply(&mut self, _: usize, changes: &Batch, _: &mut Context) -> Result<()> {
        let order = self.plan.order.clone();
        let (keys, sort_keys) = (changes.packer(&self.plan.keyed.key), SortKeys::new(&order, changes));
        let rows = changes.packer(&[&self.plan.log_order[..], &self.plan.row].concat());
        let (mut key, mut sort_key, mut element) = (Vec::new(), Vec::new(), Vec::new());
        for (index, &weight) in changes.weights.iter().enumerate() {
            sort_keys.pack(index, &mut sort_key);
            element.clear();
            packed::put_bytes(&mut element, &sort_key);
            rows.put(index, &mut element);
            self.add(keys.pack(index, &mut key), &element, weight);
        }
        Ok(())
    }

    fn receive(&mut self, key: &[u8], mut elements: &[u8]) -> Result<()> {
        while !elements.is_empty() {
            let (weight, element) = take_row(&mut elements)?;
            self.add(key, element, weight);
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let (mut jobs, mut changes) = (Vec::<Vec<u8>>::new(), PackedRows::default());
        for (key, elements) in
            std::mem::take(&mut self.pending).into_iter().filter(|(_, elements)| !elements.is_empty())
        {
            let put = |out: &mut Vec<u8>| elements.iter().for_each(|(element, weight)| put_row(out, *weight, element));
            if cx.send_home(&self.plan.keyed, &key, put)? {
                continue;
            }
            let first_job = jobs.len();
            for (element, weight) in &elements {
                if jobs[first_job..].last().is_none_or(|job| job.len() > JOB_BYTES) {
                    packed::put_blob(jobs.push_mut(Vec::new()), &key);
                }
                jobs.last_mut().into_iter().for_each(|job| put_row(job, *weight, element));
            }
        }
        self.pending_bytes = 0;
        let run = |job: &[u8], cx: &mut Context| rank(&self.plan, job, &mut changes, cx).map(|()| None);
        let flushed = self.backlog.work_off(jobs, cx, Some(run))?;
        cx.emit_rows(&mut changes).map(|()| flushed)
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
