//! Lists a table's rows in key order, merged over the tasks that this instance holds.
//!
//! A cursor is a row's packed key and its number among equal rows, in hexadecimal. It names no task
//! and no instance, so it survives a rebalance, and cursors sort as their rows do.

use std::ops::Range;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use serde::{Deserialize, Serialize};

use super::batch::{interleaved, name_bytes, record_batch};
use super::index_range::{RowKeys, keys_from_index};
use super::key_range::{after, key_range};
use super::stores::Stores;
use super::{AsOf, Budget, Cost, Query, QueryError, Scope, compile_filter, find_view, pack_key};
use crate::exchange::Partitioner;
use crate::operator::{StoredRows, evaluate};
use crate::plan::{Keyed, Plan, Relation, RelationId, Table};
use crate::row::{Batch, Origin, PackedRows, RowPacker, copies_of};
use crate::runtime::Instance;
use crate::sql::RowFilter;
use crate::state;
use crate::state::{Expiry, Snapshot};
use crate::topology::TimestampUnit;

/// The budget is checked after this much has been read.
const CHUNK_BYTES: usize = 128 << 10;
/// The most keys in a chunk after the first, which is sized to fill the page.
const CHUNK_KEYS: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Read {
    pub view: String,
    /// One row's key, in text form.
    pub key: Option<Vec<String>>,
    pub filter: Option<String>,
    pub cursor: Option<String>,
    pub limit: usize,
    #[serde(skip)]
    pub budget: Budget,
}

#[derive(Debug)]
pub struct Page {
    /// With the view's columns.
    pub rows: RecordBatch,
    /// One for each row.
    pub cursors: Vec<String>,
    pub has_more: bool,
    /// If a standby answered: how long ago it last held everything.
    pub behind_ms: Option<i64>,
    pub as_of: AsOf,
}

impl Page {
    /// The number of the copy, with which a cursor ends.
    pub(super) const COPY_DIGITS: usize = 16;
}

/// A page that is still being filled.
#[derive(Default)]
struct PartialPage {
    rows: PackedRows,
    cursors: Vec<String>,
    bytes: usize,
    has_more: bool,
}

impl Query for Read {
    type Answer = Page;

    fn locate(&self, instance: &Instance) -> Result<(RelationId, Range<u32>), QueryError> {
        let selection = Selection::new(&instance.plan, self)?;
        Ok((selection.index, selection.tasks(&instance.partitioner)))
    }

    fn cost(&self) -> Cost {
        match (&self.filter, &self.key) {
            (Some(_), _) => Cost::Search,
            (None, Some(_)) => Cost::Point,
            (None, None) => Cost::Page,
        }
    }

    fn budget(&mut self) -> Option<&mut Budget> {
        Some(&mut self.budget)
    }

    fn is_at_hand(&self, instance: &Instance, scope: &Scope) -> bool {
        if self.cost() != Cost::Point {
            return false;
        }
        let [(task, _)] = *scope.tasks else { return false };
        let store = instance.replicas.get(task as usize).and_then(|replica| replica.store());
        let Some(store) = store else { return false };
        let Ok(selection) = Selection::new(&instance.plan, self) else { return false };
        // The elements of an array are entries of their own.
        let is_one_entry = selection.relation.columns.iter().all(|column| !column.ty.is_nested());
        is_one_entry && store.has_in_memory(&selection.keyed.store.key(&selection.range.start))
    }

    fn answer_here(&self, instance: &Instance, scope: &Scope) -> Result<Page, QueryError> {
        let selection = Selection::new(&instance.plan, self)?;
        let stores = Stores::find(instance, selection.index, scope)?;
        let size = PageSize { rows: self.limit, bytes: instance.settings.page_bytes() };
        selection.page(&stores, size, &self.budget)
    }

    fn merge(&self, mut pages: Vec<Page>) -> Result<Page, QueryError> {
        if pages.len() == 1 {
            return Ok(pages.remove(0));
        }
        // Past the end of a page that has more, some rows would be missing.
        let known_up_to = pages.iter().filter(|page| page.has_more).filter_map(|page| page.cursors.last()).min();
        let mut rows: Vec<(&String, (usize, usize))> = Vec::new();
        for (part, page) in pages.iter().enumerate() {
            rows.extend(page.cursors.iter().enumerate().map(|(row, cursor)| (cursor, (part, row))));
        }
        rows.retain(|&(cursor, _)| known_up_to.is_none_or(|end| cursor <= end));
        rows.sort();
        let has_more = known_up_to.is_some() || rows.len() > self.limit;
        rows.truncate(self.limit);
        let (cursors, order): (Vec<String>, Vec<(usize, usize)>) =
            rows.into_iter().map(|(cursor, place)| (cursor.clone(), place)).unzip();
        let parts: Vec<&RecordBatch> = pages.iter().map(|page| &page.rows).collect();
        let behind_ms = pages.iter().filter_map(|page| page.behind_ms).max();
        let as_of = pages.iter().fold(AsOf::default(), |as_of, page| as_of.merge(&page.as_of));
        Ok(Page { rows: interleaved(&parts, &order)?, cursors, has_more, behind_ms, as_of })
    }
}

/// A page ends with the row that reaches either.
#[derive(Clone, Copy)]
pub(super) struct PageSize {
    pub rows: usize,
    pub bytes: usize,
}

/// A [`Read`], checked against the plan.
pub struct Selection<'a> {
    pub(super) index: RelationId,
    relation: &'a Relation,
    table: &'a Table,
    pub(super) keyed: &'a Keyed,
    filter: Option<RowFilter>,
    pub(super) range: Range<Vec<u8>>,
    is_one_key: bool,
    /// The copies of the range's first key that an earlier page gave.
    copies_seen: u64,
}

impl<'a> Selection<'a> {
    pub fn new(plan: &'a Plan, read: &Read) -> Result<Self, QueryError> {
        let (index, relation) = find_view(plan, &read.view)?;
        let stored = relation.table.as_ref().and_then(|table| Some((table, plan.nodes[table.stored_by].op.keyed()?)));
        let (table, keyed) = stored.ok_or_else(|| {
            QueryError::Invalid(format!(
                "`{}` is a stream, which is not stored; follow its changes, or read its topic",
                relation.name
            ))
        })?;
        let filter = compile_filter(read.filter.as_ref(), relation)?;
        let implied = filter.as_ref().map_or(&[][..], |filter| &filter.implied);
        let range = key_range(implied, table.key.as_deref().unwrap_or_default(), &relation.columns);
        let mut selection =
            Self { index, relation, table, keyed, filter, range, is_one_key: read.key.is_some(), copies_seen: 0 };
        if let Some(parts) = &read.key {
            let no_key = || format!("`{}` has no key among its columns; list it with `where`", relation.name);
            let key = table.key.as_ref().ok_or_else(|| QueryError::Invalid(no_key()))?;
            let key = pack_key(relation, key, parts, |_| TimestampUnit::Millis)?;
            selection.range = key.clone()..after(key);
        }
        if let Some(cursor) = &read.cursor {
            selection.resume_after(cursor)?;
        }
        Ok(selection)
    }

    fn resume_after(&mut self, cursor: &str) -> Result<(), QueryError> {
        let bytes = hex::decode(cursor).unwrap_or_default();
        let Some((key, copy)) = bytes.split_last_chunk() else {
            return Err(QueryError::Invalid("`cursor` is not one that a listing gave".to_owned()));
        };
        if key >= self.range.start.as_slice() {
            self.range.start = key.to_vec();
            self.copies_seen = u64::from_be_bytes(*copy).saturating_add(1);
        }
        Ok(())
    }

    /// The tasks that can hold a selected row.
    fn tasks(&self, partitioner: &Partitioner) -> Range<u32> {
        if self.is_one_key
            && let Ok(task) = partitioner.of(self.keyed, &self.range.start, &mut Vec::new())
        {
            return task..task + 1;
        }
        0..partitioner.tasks
    }

    pub(super) fn page(&self, stores: &Stores, size: PageSize, budget: &Budget) -> Result<Page, QueryError> {
        let PartialPage { rows, cursors, has_more, .. } = self.scan(stores, size, budget)?;
        let rows = record_batch(&self.relation.columns, rows).map_err(state::StateError::from)?;
        Ok(Page { rows, cursors, has_more, behind_ms: stores.behind_ms, as_of: stores.as_of() })
    }

    fn scan(&self, stores: &Stores, size: PageSize, budget: &Budget) -> Result<PartialPage, QueryError> {
        if self.range.start >= self.range.end {
            return Ok(PartialPage::default());
        }
        let builder = PageBuilder::new(self, stores, size, budget);
        match keys_from_index(stores, self.filter.as_ref().filter(|_| !self.is_one_key), &self.range)? {
            Some(keys) => builder.fill_by_keys(keys),
            None => builder.fill_by_range(),
        }
    }

    /// Adds the rows that meet the filter, until the page is full. A row's origin gives the index of its key.
    fn add_rows(&self, rows: &Batch, keys: &[Vec<u8>], size: PageSize, page: &mut PartialPage) -> state::Result<()> {
        let names = name_bytes(&self.relation.columns);
        let width = self.relation.columns.len();
        let predicates = match &self.filter {
            Some(filter) => std::slice::from_ref(&filter.predicate),
            None => &[],
        };
        let (rows, _) = evaluate(predicates, rows);
        let packer = RowPacker::new(&rows.columns[..width]);
        let mut packed = Vec::new();
        let verdicts: Option<Vec<_>> = rows.columns.get(width).map(|verdicts| verdicts.as_boolean().iter().collect());
        let mut previous: Option<(Origin, u64)> = None;
        for row in 0..rows.len() {
            if verdicts.as_ref().is_some_and(|verdicts| verdicts[row] != Some(true)) {
                continue;
            }
            let origin = rows.origins[row];
            let key = &keys[origin.offset as usize];
            let first_unseen = if *key == self.range.start { self.copies_seen } else { 0 };
            // The copies of rows that share a key are numbered consecutively.
            let start = match previous {
                Some((previous_origin, end)) if previous_origin == origin => end,
                _ => 0,
            };
            let end = copies_of(rows.weights[row]).saturating_add(start);
            previous = Some((origin, end));
            for copy in first_unseen.max(start)..end {
                page.has_more = page.cursors.len() >= size.rows || page.bytes > size.bytes;
                if page.has_more {
                    return Ok(());
                }
                let values = packer.pack(row, &mut packed);
                page.bytes += names + values.len() + 2 * key.len();
                page.rows.push(1, None, &[values]);
                page.cursors.push(hex::encode([key, &copy.to_be_bytes()[..]].concat()));
            }
        }
        Ok(())
    }
}

/// Makes a page of a table's entries, which it takes in key order and decodes a chunk at a time.
struct PageBuilder<'a> {
    selection: &'a Selection<'a>,
    stores: &'a Stores<'a>,
    snapshots: Vec<&'a Snapshot<'a>>,
    size: PageSize,
    budget: &'a Budget,
    began: Duration,
    expiry: Option<Expiry>,
    /// An entry that has expired by its task's watermark is not listed, though it may still be stored.
    watermarks: Vec<Option<i64>>,
    /// The chunk, and how many keys end it.
    rows: StoredRows<'a>,
    keys: Vec<Vec<u8>>,
    chunk_keys: usize,
    page: PartialPage,
}

impl<'a> PageBuilder<'a> {
    fn new(selection: &'a Selection<'a>, stores: &'a Stores<'a>, size: PageSize, budget: &'a Budget) -> Self {
        let instance = stores.instance;
        let node = &instance.plan.nodes[selection.table.stored_by];
        Self {
            selection,
            stores,
            snapshots: stores.snapshots(),
            size,
            budget,
            began: instance.clock.uptime(),
            expiry: selection.table.expiry(&instance.plan),
            watermarks: stores.checkpoints().map(|checkpoint| checkpoint.time(node).at).collect(),
            rows: StoredRows::new(&instance.plan, selection.table),
            keys: Vec::new(),
            chunk_keys: size.rows.saturating_add(1),
            page: PartialPage::default(),
        }
    }

    fn fill_by_range(mut self) -> Result<PartialPage, QueryError> {
        let Selection { keyed, range, is_one_key, .. } = self.selection;
        let from = keyed.store.key(&range.start);
        let to = keyed.store.key(&range.end);
        let open = |snapshot| {
            if *is_one_key { Snapshot::only(snapshot, &from) } else { Snapshot::cursor(snapshot, &from, &to) }
        };
        let mut cursors: Vec<_> = self.snapshots.iter().copied().map(open).collect();
        while !self.page.has_more {
            let mut least: Option<(&[u8], &[u8], usize)> = None;
            for (store, cursor) in cursors.iter().enumerate() {
                let entry = cursor.entry().map_err(|error| self.stores.record_failure(store, error))?;
                if let Some((key, value)) = entry
                    && least.is_none_or(|(least_key, ..)| key < least_key)
                {
                    least = Some((key, value, store));
                }
            }
            let Some((key, value, store)) = least else { break };
            self.add(store, key[keyed.store.0.len()..].to_vec(), Some(value))?;
            cursors[store].advance();
        }
        self.finish()
    }

    fn fill_by_keys(mut self, mut keys: RowKeys) -> Result<PartialPage, QueryError> {
        let mut buffer = Vec::new();
        while !self.page.has_more {
            let Some((key, store)) = keys.next().transpose()? else { break };
            let store_key = self.selection.keyed.store.write_key(&key, &mut buffer);
            let value =
                self.snapshots[store].get(store_key).map_err(|error| self.stores.record_failure(store, error))?;
            self.add(store, key, value.as_deref())?;
        }
        self.finish()
    }

    /// `store` is a place among the stores. An index can have a key with no `value`, if its row has expired.
    fn add(&mut self, store: usize, key: Vec<u8>, value: Option<&[u8]>) -> Result<(), QueryError> {
        if let Some(value) = value
            && self.expiry.is_none_or(|expiry| Some(expiry.of(&key, value)) > self.watermarks[store])
        {
            let pushed = self.rows.push(self.keys.len(), &key, value, self.snapshots[store]);
            pushed.map_err(|error| self.stores.record_failure(store, error))?;
        }
        self.keys.push(key);
        if self.keys.len() >= self.chunk_keys || self.rows.is_full() || self.rows.bytes() >= CHUNK_BYTES {
            self.end_chunk()?;
            if !self.page.has_more {
                self.budget.check(self.stores.instance.clock.uptime() - self.began)?;
            }
        }
        Ok(())
    }

    fn end_chunk(&mut self) -> state::Result<()> {
        let Self { selection, rows, keys, size, page, .. } = self;
        rows.finish(|rows| selection.add_rows(rows, keys, *size, page))?;
        self.keys.clear();
        self.chunk_keys = CHUNK_KEYS;
        Ok(())
    }

    fn finish(mut self) -> Result<PartialPage, QueryError> {
        if !self.keys.is_empty() {
            self.end_chunk()?;
        }
        Ok(self.page)
    }
}
