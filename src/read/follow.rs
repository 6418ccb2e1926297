//! A subscription to a view, over the tasks that this instance runs: its rows, and then its changes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::AsArray;
use serde::{Deserialize, Serialize};

use super::difference::Difference;
use super::json::page_texts;
use super::scan::PageSize;
use super::stores::Stores;
use super::{Budget, QueryError, Read, Scope, Selection, compile_filter, find_view};
use crate::format::RowWriter;
use crate::operator::evaluate;
use crate::plan::{Plan, Relation, RelationId};
use crate::row::{ChangeList, Chunk, Origin, PackedRows, RowChange};
use crate::runtime::{FollowerQueue, Instance, News, TableNews};
use crate::sql::RowFilter;
use crate::state;
use crate::task::Pin;

/// Small, since each follower that does not read holds a few.
const PAGE: PageSize = PageSize { rows: 256, bytes: 32 << 10 };
/// How soon a quiet subscription notices that its client, or one of its tasks, has gone.
const POLL_TIMEOUT: Duration = Duration::from_millis(250);
/// How long it waits for its tasks to run in the next epoch.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(30);
const HANDOVER_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    Insert,
    /// The row takes the place of the one with its key.
    Update,
    Delete,
    /// The rows so far were the table; what follows are changes.
    Ready,
    /// The last: why there are no more.
    Closed,
}

impl NoticeKind {
    pub const ALL: [Self; 5] = [Self::Insert, Self::Update, Self::Delete, Self::Ready, Self::Closed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Ready => "ready",
            Self::Closed => "closed",
        }
    }
}

/// One message to a subscriber: its kind and its JSON.
pub type Notice = (NoticeKind, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Follow {
    pub view: String,
    pub filter: Option<String>,
    /// For each page of its rows.
    #[serde(skip)]
    pub budget: Budget,
}

impl Follow {
    /// Checks it, and gives its relation.
    pub fn locate(&self, plan: &Plan) -> Result<RelationId, QueryError> {
        let (index, relation) = find_view(plan, &self.view)?;
        if plan.is_source(index) && relation.table.is_none() {
            let name = &relation.name;
            return Err(QueryError::Invalid(format!("`{name}` is a source; follow a view of `SELECT * FROM {name}`")));
        }
        compile_filter(self.filter.as_ref(), relation)?;
        Ok(index)
    }

    /// Blocks for as long as `deliver` says that the client is there. Its first call, with nothing, says that
    /// the subscription has begun.
    pub fn run(
        &self,
        instance: Arc<Instance>,
        scope: &Scope,
        mut deliver: impl FnMut(Vec<Notice>) -> bool,
    ) -> Result<(), QueryError> {
        let subscription = Subscription::begin(self, Stores::find(&instance, self.locate(&instance.plan)?, scope)?)?;
        let mut next = subscription.deliver_all(&mut deliver)?;
        // Its pins would keep old values on disk for as long as the client stays.
        drop(instance);
        while let Some(handover) = next {
            let successor = handover.successor.clone();
            let deadline = successor.clock.uptime() + HANDOVER_TIMEOUT;
            let subscription = loop {
                match handover.resume(self, &successor) {
                    Err(error) if error.is_transient() && successor.clock.uptime() < deadline => {}
                    outcome => break outcome?,
                }
                if !deliver(Vec::new()) {
                    return Ok(());
                }
                std::thread::sleep(HANDOVER_PAUSE);
            };
            drop(handover);
            next = subscription.deliver_all(&mut deliver)?;
        }
        Ok(())
    }
}

/// Where a subscription has come to, when its instance goes on in another epoch.
pub struct Handover {
    pub successor: Arc<Instance>,
    plan: Arc<Plan>,
    relation: RelationId,
    /// Each with its last commit.
    tasks: Vec<(u32, u64)>,
    /// For a table: what the client has of each task.
    pins: Vec<Arc<Pin>>,
    queue: Arc<FollowerQueue>,
}

impl Handover {
    /// A table's client gets the difference between what it has and what the view has now.
    pub fn resume<'a>(&self, follow: &Follow, successor: &'a Instance) -> Result<Subscription<'a>, QueryError> {
        let ended = |reason: &str| QueryError::Invalid(format!("{reason}; subscribe again"));
        let relation = self.plan.continuation(self.relation, &successor.plan);
        let relation =
            relation.ok_or_else(|| ended("the view has been removed, or has other columns or another key now"))?;
        let scope = Scope { tasks: self.tasks.iter().map(|&(task, _)| (task, 0)).collect(), ..Scope::default() };
        let has_moved = successor.plan.lineage.topic_suffix != self.plan.lineage.topic_suffix;
        if has_moved {
            return Err(ended("the state has moved to more tasks"));
        }
        let stores = Stores::find(successor, relation, &scope)?;
        let [old, new] = [&self.plan.relations[self.relation], &successor.plan.relations[relation]];
        if new.table.is_none() {
            let has_missed =
                |&(task, last): &(u32, u64)| successor.replicas[task as usize].status().owned_since != last;
            if self.tasks.iter().any(has_missed) {
                return Err(ended("another instance has had a task meanwhile"));
            }
            let is_told =
                |&(task, _): &(u32, u64)| successor.replicas[task as usize].followers.lock().has(relation, &self.queue);
            if !self.tasks.iter().all(is_told) && !self.queue.has_overflowed() {
                return Err(ended(
                    "the stream is being built again, or its topology changed as the subscription began",
                ));
            }
            return Ok(Subscription::with_queue(follow, stores, self.queue.clone())?.after_listing());
        }
        let mut subscription = Subscription::begin(follow, stores)?.after_listing();
        for (place, ((task, pin), before)) in subscription.stores.pins().zip(&self.pins).enumerate() {
            let news = TableNews::of_any_keys(task, pin.clone());
            let mut difference = Difference::new(before.clone(), news, subscription.range.clone());
            if old.id != new.id {
                difference = difference.of_replaced(self.plan.clone(), self.relation);
            }
            subscription.differences.push_back((place, difference));
        }
        Ok(subscription)
    }
}

pub struct Subscription<'a> {
    stores: Stores<'a>,
    relation: &'a Relation,
    queue: Arc<FollowerQueue>,
    filter: Option<RowFilter>,
    writer: RowWriter,
    /// Until the table's rows have all been given.
    listing: Option<Read>,
    /// The keys that the filter can match.
    range: Range<Vec<u8>>,
    /// Those that are being given, each with its place among the stores.
    differences: VecDeque<(usize, Difference)>,
    /// What is still to be given of the last chunk, each with its number of copies.
    unsent: VecDeque<(Notice, u64)>,
}

impl<'a> Subscription<'a> {
    pub fn begin(follow: &Follow, stores: Stores<'a>) -> Result<Self, QueryError> {
        let queue = FollowerQueue::new(stores.instance.settings.follower_budget());
        Self::with_queue(follow, stores, queue)
    }

    fn with_queue(follow: &Follow, mut stores: Stores<'a>, queue: Arc<FollowerQueue>) -> Result<Self, QueryError> {
        let (_, relation) = find_view(&stores.instance.plan, &follow.view)?;
        let filter = compile_filter(follow.filter.as_ref(), relation)?;
        let read = Read {
            view: follow.view.clone(),
            filter: follow.filter.clone(),
            budget: follow.budget.clone(),
            ..Read::default()
        };
        let range = match relation.table {
            Some(_) => Selection::new(&stores.instance.plan, &read)?.range,
            None => Range::default(),
        };
        stores.follow(&queue)?;
        stores.instance.metrics.followers.inc();
        Ok(Self {
            stores,
            relation,
            queue,
            filter,
            writer: RowWriter::new(&relation.columns),
            listing: Some(read),
            range,
            differences: VecDeque::new(),
            unsent: VecDeque::new(),
        })
    }

    fn after_listing(mut self) -> Self {
        self.listing = None;
        self
    }

    /// Until the client has gone, or the instance has a successor.
    fn deliver_all(mut self, deliver: &mut impl FnMut(Vec<Notice>) -> bool) -> Result<Option<Handover>, QueryError> {
        let mut notices = Vec::new();
        while deliver(notices) {
            if let Some(handover) = self.handover()? {
                return Ok(Some(handover));
            }
            notices = self.next(POLL_TIMEOUT)?;
        }
        Ok(None)
    }

    /// `None` unless the instance has a successor, and the client has whole states of all its tasks.
    pub fn handover(&self) -> Result<Option<Handover>, QueryError> {
        let instance = self.stores.instance;
        let is_between_states = self.listing.is_none() && self.differences.is_empty() && self.unsent.is_empty();
        let Some(successor) = instance.successor.get().filter(|_| is_between_states) else { return Ok(None) };
        self.stores.confirm()?;
        Ok(Some(Handover {
            successor: successor.upgrade().ok_or_else(|| QueryError::unavailable("the topology has changed"))?,
            plan: instance.plan.clone(),
            relation: self.stores.relation(),
            tasks: self.stores.tasks().map(|task| (task, instance.replicas[task as usize].status().sequence)).collect(),
            pins: self.stores.pins().map(|(_, pin)| pin.clone()).collect(),
            queue: self.queue.clone(),
        }))
    }

    /// Waits up to `timeout` for the next notices.
    pub fn next(&mut self, mut timeout: Duration) -> Result<Vec<Notice>, QueryError> {
        if self.listing.is_some() && !self.queue.has_overflowed() {
            return self.list();
        }
        let began = self.stores.instance.clock.uptime();
        while self.unsent.is_empty() || self.queue.has_overflowed() {
            let chunks = self.next_chunks(std::mem::take(&mut timeout))?;
            // Checked afterwards: if changes were missed before these, the store was disturbed before them too.
            self.stores.confirm()?;
            let Some(chunks) = chunks else { break };
            for chunk in chunks {
                self.unsent.extend(self.notices(&chunk)?);
            }
            // A long comparison may find nothing, and its client may have gone meanwhile.
            if self.stores.instance.clock.uptime() > began + POLL_TIMEOUT {
                break;
            }
        }
        Ok(self.take_unsent())
    }

    /// `None` if nothing has come within `timeout`.
    fn next_chunks(&mut self, timeout: Duration) -> Result<Option<Vec<Chunk>>, QueryError> {
        if let Some((place, mut difference)) = self.differences.pop_front()
            && let Some(table) = &self.relation.table
            && !self.queue.has_overflowed()
        {
            let changes = difference.next(&self.stores.instance.plan, table);
            if !difference.is_done() {
                self.differences.push_front((place, difference));
            }
            return Ok(Some(changes.map_err(|error| self.stores.record_failure(place, error))?.into_chunks()));
        }
        let news = self.queue.next(timeout).map_err(|_| {
            self.stores.instance.metrics.slow_followers.inc();
            QueryError::Unavailable("the client fell too far behind".to_owned())
        })?;
        Ok(news.map(|news| match news {
            News::Rows(chunk) => vec![chunk],
            News::Table(news) => {
                let advanced = self.stores.advance(news.task, news.pin.clone());
                self.differences
                    .extend(advanced.map(|(place, before)| (place, Difference::new(before, news, self.range.clone()))));
                Vec::new()
            }
        }))
    }

    /// Up to a page of them.
    fn take_unsent(&mut self) -> Vec<Notice> {
        let mut notices = Vec::new();
        let mut bytes = 0;
        while bytes < PAGE.bytes
            && let Some((notice, copies)) = self.unsent.pop_front()
        {
            if copies > 1 {
                self.unsent.push_front((notice.clone(), copies - 1));
            }
            bytes += notice.1.len() + size_of::<Notice>();
            notices.push(notice);
        }
        notices
    }

    /// The next page of the table's rows, with `Ready` after the last.
    fn list(&mut self) -> Result<Vec<Notice>, QueryError> {
        self.stores.confirm()?;
        let mut notices = Vec::new();
        let listing = self.listing.take();
        if let Some(mut read) = listing
            && self.relation.table.is_some()
        {
            let selection = Selection::new(&self.stores.instance.plan, &read)?;
            let page = selection.page(&self.stores, PAGE, &read.budget)?;
            let rows = page_texts(&page, PAGE.bytes);
            read.cursor = page.cursors[..rows.len()].last().cloned();
            if page.has_more || rows.len() < page.cursors.len() {
                self.listing = Some(read);
            }
            notices.extend(rows.into_iter().map(|row| (NoticeKind::Insert, row)));
        }
        if self.listing.is_none() {
            notices.push((NoticeKind::Ready, "{}".to_owned()));
        }
        Ok(notices)
    }

    fn notices(&self, chunk: &[u8]) -> state::Result<VecDeque<(Notice, u64)>> {
        let read = ChangeList::read(chunk)?.into_iter();
        let (mut changes, copies): (Vec<_>, Vec<_>) = read.map(|RowChange { rows, copies }| (rows, copies)).unzip();
        if let Some(filter) = &self.filter {
            self.keep_matches(filter, changes.as_flattened_mut())?;
        }
        let mut notices = VecDeque::new();
        for (change, copies) in changes.into_iter().zip(copies).filter(|(_, copies)| *copies > 0) {
            let (kind, row) = match change {
                [None, None] => continue,
                [None, Some(row)] => (NoticeKind::Insert, row),
                [Some(_), Some(row)] => (NoticeKind::Update, row),
                [Some(row), None] => (NoticeKind::Delete, row),
            };
            notices.push_back(((kind, self.writer.text(row)?), copies));
        }
        Ok(notices)
    }

    /// Clears the rows that do not match, so a row that stops matching is deleted, and one that starts to is inserted.
    fn keep_matches(&self, filter: &RowFilter, rows: &mut [Option<&[u8]>]) -> state::Result<()> {
        let columns = &self.relation.columns;
        let mut packed = PackedRows::default();
        let mut kept = vec![None; rows.len()];
        for (offset, row) in (0..).zip(&*rows) {
            if let Some(row) = *row {
                // The origin's offset carries the row's index through the evaluation.
                packed.push(1, Some(Origin { source: 0, partition: 0, offset }), &[row]);
            }
        }
        let batch = packed.finish(columns, &Vec::from_iter(0..columns.len()))?;
        let (evaluated, _) = evaluate(std::slice::from_ref(&filter.predicate), &batch);
        let verdicts = evaluated.columns[columns.len()].as_boolean();
        for (origin, verdict) in evaluated.origins.iter().zip(verdicts) {
            if verdict == Some(true) {
                let index = origin.offset as usize;
                kept[index] = rows[index];
            }
        }
        rows.copy_from_slice(&kept);
        Ok(())
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.stores.instance.metrics.followers.dec();
    }
}
