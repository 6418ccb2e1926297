//! A table's rows, from every instance that has some.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::datatypes::DataType;
use async_stream::try_stream;
use futures_util::future::try_join_all;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::context::Context;
use super::domains::domains;
use super::row_set::{RowSet, batch_rows};
use super::sort::sorted;
use crate::plan::{RelationId, SortKey};
use crate::read::QueryError;
use crate::read::sql::error::{Result, SqlError};
use crate::read::sql::memory::Reservation;
use crate::read::sql::page::{FIRST_PAGE_ENTRIES, Page, Position, Selection};
use crate::read::sql::path::{Direction, Path};
use crate::read::sql::point::{Part, Point};
use crate::row::{BATCH_ROWS, Batch, Weight, copies_of};
use crate::sql::adhoc::Scan;

/// Each page is this many times as large as the last.
const PAGE_GROWTH: usize = 8;
/// What one part is read ahead by, at most.
const PAGES_AHEAD: usize = 8;
const BYTES_AHEAD: usize = 256 << 10;

/// One run of a scan.
#[derive(Clone)]
struct Source {
    cx: Context,
    point: Arc<Point>,
    relation: RelationId,
    selection: Arc<Selection>,
    first_entries: usize,
}

/// How far one part has been read.
struct Progress {
    part: Part,
    /// `None` at its end.
    at: Option<Position>,
    entries: usize,
}

type ReadAhead = AbortOnDropHandle<Result<(Vec<Page>, Reservation, Progress)>>;

pub fn scan<'a>(scan: &'a Scan, cx: &'a Context) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let needed = cx.needed_rows(&scan.bound).await?;
        let (source, parts) = Source::open(scan, needed, cx).await?;
        let is_ordered = source.selection.direction.is_some();
        let types = source.types();
        let rows = match &parts[..] {
            [] => stream::empty().boxed(),
            [only] => source.one_part(only.clone()).boxed(),
            _ if is_ordered => source.merged(parts).boxed(),
            _ => source.in_any_order(parts).boxed(),
        };
        let mut rows = rows.and_then(|rows| filtered(scan, rows, cx)).boxed();
        if !is_ordered && !scan.order.is_empty() {
            let in_output = |key: &SortKey| SortKey { column: scan.columns.partition_point(|&own| own < key.column), ..*key };
            rows = sorted(rows, types, scan.order.iter().map(in_output).collect(), needed, cx).boxed();
        }
        while let Some(rows) = rows.try_next().await? {
            yield rows;
        }
    }
}

async fn filtered(scan: &Scan, rows: RowSet, cx: &Context) -> Result<RowSet> {
    cx.spend(rows.len).await;
    cx.filter(&scan.filters, rows).await
}

impl Source {
    async fn open(scan: &Scan, needed: Option<usize>, cx: &Context) -> Result<(Self, Vec<Part>)> {
        let plan = &cx.execution.reading.plan;
        let relation = &plan.relations[scan.relation];
        let domains = domains(&scan.constraints, cx).await?;
        let path = Path::by_key(relation, &domains, &scan.order);
        let instance = cx.execution.reads.instance_at(Some(plan.epoch)).map_err(SqlError::point_lost)?;
        let keyed = relation.table.as_ref().and_then(|table| plan.nodes[table.stored_by].op.keyed());
        let mut homes = None;
        if let Some(keyed) = keyed.filter(|_| path.is_by_key) {
            // A key that cannot be placed is one that no row has, so any task can say so.
            let home = |range: &std::ops::Range<Vec<u8>>| {
                instance.partitioner.of(keyed, &range.start, &mut Vec::new()).unwrap_or(0)
            };
            homes = Some(Vec::from_iter(path.ranges.iter().map(home)));
        }
        let point = cx.point(homes.clone().map(distinct)).await?.clone();
        point.check_has(scan.relation)?;
        let path = path.or_index(plan, scan, &domains, |index| point.has_built(index));
        if let Some(index) = path.index {
            instance.monitoring.metrics.index_reads.with_label_values(&[&index.name]).inc();
        }
        // Only a scan that can be long is worth several threads.
        let is_shared_out =
            path.direction.is_none() && path.narrowed_by.is_empty() && needed.is_none_or(|_| !scan.order.is_empty());
        let parts =
            point.parts(if is_shared_out { cx.execution.reads.queries.thread_count } else { 1 }, homes.as_deref());
        let homes = homes.into_iter().flatten().map(Some).chain(std::iter::repeat(None));
        let selection = Selection {
            columns: scan.columns.clone(),
            index: path.index_place(relation),
            direction: path.direction,
            has_keys: path.direction.is_some() && parts.len() > 1,
            ranges: path.ranges.into_iter().zip(homes).collect(),
        };
        let is_cut_short = selection.direction.is_some() || scan.order.is_empty();
        let first_entries = needed.filter(|_| is_cut_short).unwrap_or(usize::MAX).clamp(1, FIRST_PAGE_ENTRIES);
        Ok((
            Self { cx: cx.clone(), point, relation: scan.relation, selection: Arc::new(selection), first_entries },
            parts,
        ))
    }

    fn types(&self) -> Vec<DataType> {
        let columns = &self.point.plan.relations[self.relation].columns;
        self.selection.columns.iter().map(|&column| columns[column].ty.arrow()).collect()
    }

    fn start(&self, part: Part) -> Progress {
        Progress { part, at: Some(Position::default()), entries: self.first_entries }
    }

    /// `None` at the part's end.
    async fn next_page(&self, progress: &mut Progress) -> Result<Option<Page>> {
        let Some(at) = progress.at.take() else { return Ok(None) };
        // What a page has read is known only after it, so a part that has more counts as having filled its last.
        if progress.entries > self.first_entries {
            self.cx.spend(progress.entries).await;
        }
        let mut page = self.point.page(&progress.part, self.relation, &self.selection, at, progress.entries).await?;
        self.cx.spend(self.selection.ranges.len().min(progress.entries)).await;
        progress.at = page.next.take();
        progress.entries = BATCH_ROWS.min(progress.entries * PAGE_GROWTH);
        Ok(Some(page))
    }

    fn one_part(self, part: Part) -> impl Stream<Item = Result<RowSet>> {
        try_stream! {
            let mut progress = self.start(part);
            while let Some(page) = self.next_page(&mut progress).await? {
                for rows in rows_of(page) {
                    yield rows?;
                }
            }
        }
    }

    /// The parts are read at once, and their pages given in turn, so that the order does not depend on their speed.
    fn in_any_order(self, parts: Vec<Part>) -> impl Stream<Item = Result<RowSet>> {
        try_stream! {
            let mut all = Vec::from_iter(parts.into_iter().map(|part| self.start(part)));
            // Many scans end with their first pages, which need no other thread.
            let first_pages = try_join_all(all.iter_mut().map(|progress| self.next_page(progress))).await?;
            let mut pages = Vec::from_iter(first_pages.into_iter().flatten());
            let mut turns = VecDeque::new();
            let mut _memory;
            loop {
                for rows in pages.drain(..).flat_map(rows_of) {
                    yield rows?;
                }
                turns.extend(all.drain(..).filter_map(|progress| self.read_ahead(progress)));
                let Some(reading) = turns.pop_front() else { break };
                let progress;
                (pages, _memory, progress) = reading.await.map_err(|_| QueryError::Failed)??;
                turns.extend(self.read_ahead(progress));
            }
        }
    }

    /// Reads a part's next pages on another thread, unless it has ended.
    fn read_ahead(&self, mut progress: Progress) -> Option<ReadAhead> {
        progress.at.as_ref()?;
        let source = self.clone();
        let reading = async move {
            let mut pages = Vec::new();
            let mut bytes = 0;
            while pages.len() < PAGES_AHEAD
                && bytes < BYTES_AHEAD
                && let Some(page) = source.next_page(&mut progress).await?
            {
                bytes += page.batches.iter().map(Batch::column_bytes).sum::<usize>();
                pages.push(page);
            }
            let mut memory = source.cx.reservation();
            memory.resize(bytes)?;
            Ok((pages, memory, progress))
        };
        Some(AbortOnDropHandle::new(self.cx.execution.reads.queries.threads.spawn(reading)))
    }

    /// In the order of the entries' keys.
    fn merged(self, parts: Vec<Part>) -> impl Stream<Item = Result<RowSet>> {
        try_stream! {
            let mut sides = Vec::from_iter(parts.into_iter().map(|part| MergeSide::new(self.start(part))));
            loop {
                try_join_all(sides.iter_mut().map(|side| side.refill(&self))).await?;
                let Some((rows, weights)) = self.merge(&mut sides)? else { break };
                for rows in with_copies(rows, weights) {
                    yield rows?;
                }
            }
        }
    }

    /// Takes the rows before which no part has any more.
    fn merge(&self, sides: &mut [MergeSide]) -> Result<Option<(RowSet, Vec<Weight>)>> {
        let is_backward = self.selection.direction == Some(Direction::Backward);
        let starts =
            Vec::from_iter(sides.iter().scan(0, |end, side| Some(std::mem::replace(end, *end + side.rows.len))));
        let mut order = Vec::new();
        let mut weights = Vec::new();
        loop {
            let heads = sides.iter().enumerate().filter_map(|(place, side)| Some((side.keys.get(side.taken)?, place)));
            let Some((_, place)) = (if is_backward { heads.max() } else { heads.min() }) else { break };
            let side = &mut sides[place];
            order.push((starts[place] + side.taken) as u32);
            weights.push(side.weights[side.taken]);
            side.taken += 1;
            if side.taken == side.rows.len && side.progress.at.is_some() {
                break;
            }
        }
        if order.is_empty() {
            return Ok(None);
        }
        let all = RowSet::concat(&Vec::from_iter(sides.iter().map(|side| side.rows.clone())), &self.types())?;
        Ok(Some((all.take(&order)?, weights)))
    }
}

fn distinct(mut tasks: Vec<u32>) -> Vec<u32> {
    tasks.sort_unstable();
    tasks.dedup();
    tasks
}

/// A part's current page, in a merge.
struct MergeSide {
    progress: Progress,
    rows: RowSet,
    /// One for each row.
    keys: Vec<Vec<u8>>,
    weights: Vec<Weight>,
    taken: usize,
}

impl MergeSide {
    fn new(progress: Progress) -> Self {
        Self { progress, rows: RowSet::default(), keys: Vec::new(), weights: Vec::new(), taken: 0 }
    }

    /// Afterwards it has a row that is not taken, or its part has ended.
    async fn refill(&mut self, source: &Source) -> Result<()> {
        while self.taken == self.rows.len
            && let Some(page) = source.next_page(&mut self.progress).await?
        {
            let origins = page.batches.iter().flat_map(|batch| &batch.origins);
            self.keys = origins.map(|origin| page.keys[origin.offset as usize].clone()).collect();
            self.weights = page.batches.iter().flat_map(|batch| &batch.weights).copied().collect();
            let parts = page.batches.into_iter().map(|batch| RowSet { len: batch.len(), columns: batch.columns });
            self.rows = RowSet::concat(&Vec::from_iter(parts), &source.types())?;
            self.taken = 0;
        }
        Ok(())
    }
}

fn rows_of(page: Page) -> impl Iterator<Item = Result<RowSet>> {
    page.batches
        .into_iter()
        .flat_map(|batch| with_copies(RowSet { len: batch.len(), columns: batch.columns }, batch.weights))
}

/// Each row as often as its weight says, a batch at a time.
fn with_copies(rows: RowSet, weights: Vec<Weight>) -> Box<dyn Iterator<Item = Result<RowSet>> + Send> {
    if weights.iter().all(|&weight| weight == 1) {
        return Box::new(Some(Ok(rows)).into_iter());
    }
    let step = batch_rows(rows.widest_row());
    let mut copies = (0_u32..).zip(weights).flat_map(|(row, weight)| (0..copies_of(weight)).map(move |_| row));
    Box::new(std::iter::from_fn(move || {
        let next = Vec::from_iter(copies.by_ref().take(step));
        (!next.is_empty()).then(|| rows.take(&next))
    }))
}
