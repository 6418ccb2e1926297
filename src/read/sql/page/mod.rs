//! Reads a page of a scan from some of this instance's tasks.

mod segments;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::index_only::IndexOnly;
use super::path::Direction;
use crate::operator::StoredRows;
use crate::plan::{Index, Keyed, Plan, RelationId, Table};
use crate::row::packed::just_after;
use crate::row::{Batch, Origin, PackedRows, packed};
use crate::state::{Cursor, Expiry, Result, Snapshot, StateError, StoreId};
use crate::task::Pin;

/// The first page is small, since many reads need no more. A yet smaller one is not worth caching.
pub const FIRST_PAGE_ENTRIES: usize = 128;

/// What a scan reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Selection {
    /// Ascending.
    pub columns: Vec<usize>,
    /// Its place among the relation's.
    pub index: Option<usize>,
    /// In order. A range whose task is given is one whole key.
    pub ranges: Vec<(Range<Vec<u8>>, Option<u32>)>,
    /// With none, it reads one task after another.
    pub direction: Option<Direction>,
    /// Whether a page has its entries' keys, by which it is merged with other instances'.
    pub has_keys: bool,
}

/// Where a scan goes on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// How many tasks have been read to their ends, where they are read one after another.
    tasks_done: usize,
    ranges_done: usize,
    /// The last entry that was read in the next range.
    last_key: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Page {
    /// A weight counts copies.
    pub batches: Vec<Batch>,
    /// If they are wanted. A row's origin has the place of its own.
    pub keys: Vec<Vec<u8>>,
    pub next: Option<Position>,
}

/// A failure comes with the task whose store it is from.
type TaskResult<T> = std::result::Result<T, (u32, StateError)>;
/// The place of its cursor, its key and its value.
type Entry<'a> = (usize, &'a [u8], &'a [u8]);

pub struct PageReader<'a> {
    plan: &'a Plan,
    relation: RelationId,
    selection: &'a Selection,
    keyed: &'a Keyed,
    index: Option<&'a Index>,
    index_only: Option<IndexOnly>,
    expiry: Option<Expiry>,
    /// With only the selected columns.
    table: Table,
}

struct PartialPage<'a> {
    rows: StoredRows<'a>,
    /// The index's entries, if they are all that is read.
    entries: PackedRows,
    keys: Vec<Vec<u8>>,
    /// How many more entries it may read.
    room: usize,
}

/// A table that decodes only what these columns need.
fn narrowed(table: &Table, columns: &[usize]) -> Table {
    let mut narrow = Table { columns: columns.iter().map(|&column| table.columns[column]).collect(), ..table.clone() };
    if table.steps.is_empty() {
        let stored = Vec::from_iter(narrow.columns.iter().map(|&column| table.decoded[column]));
        narrow.decoded.retain(|column| stored.contains(column));
        narrow.columns = stored.iter().map(|column| narrow.decoded.partition_point(|other| other < column)).collect();
    }
    narrow
}

impl<'a> PageReader<'a> {
    /// `None` unless the selection fits the relation, as one from a peer with another topology may not.
    pub fn new(plan: &'a Plan, id: RelationId, selection: &'a Selection) -> Option<Self> {
        let relation = &plan.relations[id];
        let table = relation
            .table
            .as_ref()
            .filter(|_| selection.columns.iter().all(|&column| column < relation.columns.len()))?;
        let keyed = plan.nodes[table.stored_by].op.keyed()?;
        let index = match selection.index {
            Some(place) => Some(relation.indexes.get(place)?),
            None => None,
        };
        let expiry = table.expiry(plan);
        let index_only = index.and_then(|index| IndexOnly::new(plan, relation, index, &selection.columns));
        Some(Self {
            plan,
            relation: id,
            selection,
            keyed,
            index,
            index_only,
            expiry,
            table: narrowed(table, &selection.columns),
        })
    }

    /// Reads about `entries`, and fewer if they are large.
    pub fn read(&self, tasks: &[(u32, Arc<Pin>)], at: Position, entries: usize) -> TaskResult<Page> {
        if entries >= FIRST_PAGE_ENTRIES && self.is_cacheable() {
            self.read_segments(tasks, at, entries)
        } else {
            self.read_entries(tasks, at, entries)
        }
    }

    fn empty_page(&self, entries: usize) -> PartialPage<'_> {
        PartialPage {
            rows: StoredRows::new(self.plan, &self.table),
            entries: PackedRows::default(),
            keys: Vec::new(),
            room: entries.max(1),
        }
    }

    fn read_entries(&self, tasks: &[(u32, Arc<Pin>)], mut at: Position, entries: usize) -> TaskResult<Page> {
        let mut partial = self.empty_page(entries);
        let ranges = &self.selection.ranges;
        let together = if self.selection.direction.is_some() { tasks.len().max(1) } else { 1 };
        let mut page = Page::default();
        while let Some(group) = tasks.get(at.tasks_done..).and_then(|rest| rest.get(..together)) {
            if at.ranges_done >= ranges.len() {
                at = Position { tasks_done: at.tasks_done + together, ..Position::default() };
                continue;
            }
            if partial.is_full() {
                page.next = Some(at);
                break;
            }
            let (range, home) =
                &ranges[if self.is_backward() { ranges.len() - 1 - at.ranges_done } else { at.ranges_done }];
            at.last_key = match home {
                Some(home) => self.read_key(group, *home, &range.start, &mut partial).map(|()| None)?,
                None => self.read_range(group, range, at.last_key.take(), &mut partial)?,
            };
            at.ranges_done += usize::from(at.last_key.is_none());
        }
        page.batches =
            self.finish(&mut partial).map_err(|error| (tasks.first().map_or(0, |(task, _)| *task), error))?;
        Ok(Page { keys: partial.keys, ..page })
    }

    fn finish(&self, page: &mut PartialPage) -> Result<Vec<Batch>> {
        if let Some(index_only) = &self.index_only {
            return Ok(vec![index_only.rows(&mut page.entries)?]);
        }
        let mut batches = Vec::new();
        page.rows.finish(|rows| {
            batches.push(rows.clone());
            Ok(())
        })?;
        Ok(batches)
    }

    fn is_backward(&self) -> bool {
        self.selection.direction == Some(Direction::Backward)
    }

    fn store(&self) -> StoreId {
        self.index.map_or(self.keyed.store, |index| index.store)
    }

    fn read_key(&self, tasks: &[(u32, Arc<Pin>)], home: u32, key: &[u8], page: &mut PartialPage) -> TaskResult<()> {
        let Some((task, pin)) = tasks.iter().find(|(task, _)| *task == home) else { return Ok(()) };
        page.room -= 1;
        self.fetch_row(pin, key, key, page).map_err(|error| (*task, error))
    }

    /// Gives the last key that it has read, if the page is full before the range's end.
    fn read_range(
        &self,
        tasks: &[(u32, Arc<Pin>)],
        range: &Range<Vec<u8>>,
        last_key: Option<Vec<u8>>,
        page: &mut PartialPage,
    ) -> TaskResult<Option<Vec<u8>>> {
        let store = self.store();
        let (from, to) = match last_key {
            Some(last) if self.is_backward() => (store.key(&range.start), store.key(&last)),
            Some(last) => (store.key(&just_after(&last)), store.key(&range.end)),
            None => (store.key(&range.start), store.key(&range.end)),
        };
        if from >= to {
            return Ok(None);
        }
        let open = if self.is_backward() { Snapshot::reverse_cursor } else { Snapshot::cursor };
        let mut cursors = Vec::from_iter(tasks.iter().map(|(_, pin)| open(pin.snapshot(), &from, &to)));
        while let Some((place, key, value)) = self.next_entry(tasks, &cursors)? {
            let (task, pin) = &tasks[place];
            let key = &key[store.0.len()..];
            page.room -= 1;
            self.add_entry(pin, key, value, page).map_err(|error| (*task, error))?;
            if page.is_full() {
                return Ok(Some(key.to_vec()));
            }
            cursors[place].advance();
        }
        // Finding a range's end is work too, even if it is empty.
        page.room -= 1;
        Ok(None)
    }

    #[inline]
    fn next_entry<'c>(&self, tasks: &[(u32, Arc<Pin>)], cursors: &'c [Cursor]) -> TaskResult<Option<Entry<'c>>> {
        let mut next: Option<Entry> = None;
        for (place, cursor) in cursors.iter().enumerate() {
            if let Some((key, value)) = cursor.entry().map_err(|error| (tasks[place].0, error))?
                && next.is_none_or(|(_, best, _)| (key < best) != self.is_backward())
            {
                next = Some((place, key, value));
            }
        }
        Ok(next)
    }

    #[inline]
    fn add_entry(&self, pin: &Pin, key: &[u8], value: &[u8], page: &mut PartialPage) -> Result<()> {
        let Some(index) = self.index else { return self.add_row(pin, key, key, value, page) };
        if self.index_only.is_some() {
            page.entries.push(1, Some(Origin { source: 0, partition: 0, offset: page.keys.len() as i64 }), &[key]);
            page.keys.extend(self.selection.has_keys.then(|| key.to_vec()));
            return Ok(());
        }
        let mut row_key = key;
        packed::take_values(&mut row_key, index.columns.len())?;
        self.fetch_row(pin, key, row_key, page)
    }

    fn fetch_row(&self, pin: &Pin, entry_key: &[u8], key: &[u8], page: &mut PartialPage) -> Result<()> {
        match pin.snapshot().get(&self.keyed.store.key(key))? {
            Some(value) => self.add_row(pin, entry_key, key, &value, page),
            None => Ok(()),
        }
    }

    #[inline]
    fn add_row(&self, pin: &Pin, entry_key: &[u8], key: &[u8], value: &[u8], page: &mut PartialPage) -> Result<()> {
        // An entry that has expired by its task's watermark is no row, though it may still be stored.
        if let Some(expiry) = self.expiry
            && Some(expiry.of(key, value)) <= pin.checkpoint.time(&self.plan.nodes[self.table.stored_by]).at
        {
            return Ok(());
        }
        page.rows.push(page.keys.len(), key, value, pin.snapshot())?;
        if self.selection.has_keys {
            page.keys.push(entry_key.to_vec());
        }
        Ok(())
    }
}

impl PartialPage<'_> {
    #[inline]
    fn is_full(&self) -> bool {
        self.room == 0 || self.rows.is_full() || self.entries.is_full()
    }
}
