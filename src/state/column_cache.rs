//! Columns that scans have decoded, by ranges of keys. A later scan reads only the ranges that have been written to since.
//!
//! Stepping through RocksDB takes most of a scan's time, however large its own cache is.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef};
use parking_lot::Mutex;
use rocksdb::WriteBatchIterator;

use super::StoreId;
use super::writes::Writes;
use crate::row::Batch;

/// Each write looks at all of a task's projections, so there are no more than this.
const MAX_PROJECTIONS: usize = 32;
/// What a segment takes besides its keys and its columns.
const SEGMENT_OVERHEAD: usize = 256;

/// Counts a store's writes since it was opened.
pub type Version = u64;

/// Says what rows are made of a store's entries.
#[derive(Clone, PartialEq, Eq)]
pub struct Projection {
    pub store: StoreId,
    /// That of the plan, and the place in it of the table.
    pub epoch: u32,
    pub relation: usize,
    pub columns: Vec<usize>,
}

/// The rows of a range of keys.
pub struct Segment {
    /// Without the store's id.
    pub keys: Range<Vec<u8>>,
    pub batches: Vec<Batch>,
}

pub enum Cached {
    Found(Segment),
    /// Where the next segment begins or ends, if there is one. A new segment must not reach past that.
    Missing {
        boundary: Option<Vec<u8>>,
    },
}

/// The bytes that all of an instance's column caches may still take.
pub type Room = Arc<AtomicUsize>;

pub struct ColumnCache {
    room: Room,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    version: Version,
    /// The last write to each store, and the last that may have changed any.
    last_writes: BTreeMap<StoreId, Version>,
    last_bulk_write: Version,
    /// The least recently read first. Segments are by their first keys, and do not overlap.
    projections: Vec<(Projection, BTreeMap<Vec<u8>, Kept>)>,
}

struct Kept {
    end: Vec<u8>,
    /// Its rows are the same in every version from this one on.
    since: Version,
    /// Each with its number of rows. All weights are 1.
    batches: Vec<(Vec<ArrayRef>, usize)>,
    bytes: usize,
    room: Room,
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.room.fetch_add(self.bytes, Ordering::Relaxed);
    }
}

impl Kept {
    fn rows(&self) -> usize {
        self.batches.iter().map(|(_, rows)| rows).sum()
    }

    fn batches(&self) -> Vec<Batch> {
        let batch = |(columns, rows): &(Vec<ArrayRef>, usize)| Batch {
            columns: columns.clone(),
            weights: vec![1; *rows],
            origins: Vec::new(),
        };
        self.batches.iter().map(batch).collect()
    }
}

/// The last segment that begins within `bound`, if it goes on past `key`.
fn reaching<'a>(
    segments: &'a BTreeMap<Vec<u8>, Kept>,
    bound: Bound<&[u8]>,
    key: &[u8],
) -> Option<(&'a Vec<u8>, &'a Kept)> {
    segments.range::<[u8], _>((Bound::Unbounded, bound)).next_back().filter(|(_, kept)| key < kept.end.as_slice())
}

impl Contents {
    /// Makes it the most recently read.
    fn segments_of(&mut self, projection: &Projection) -> &mut BTreeMap<Vec<u8>, Kept> {
        let place = self.projections.iter().position(|(own, _)| own == projection);
        let entry = place.map_or_else(|| (projection.clone(), BTreeMap::new()), |place| self.projections.remove(place));
        if self.projections.len() == MAX_PROJECTIONS {
            self.projections.remove(0);
        }
        &mut self.projections.push_mut(entry).1
    }

    /// A small neighbour goes too, so that the next scan joins them. Else each insert would split off another.
    fn forget_key(&mut self, key: &[u8]) {
        for (projection, segments) in &mut self.projections {
            let Some(key) = key.strip_prefix(&projection.store.0) else { continue };
            let Some((start, kept)) = reaching(segments, Bound::Included(key), key) else { continue };
            let before = segments.range::<Vec<u8>, _>(..start).next_back().filter(|(_, other)| other.end == *start);
            let neighbours = before.into_iter().chain(segments.get_key_value(&kept.end));
            let small = neighbours.filter(|(_, other)| 2 * other.rows() <= kept.rows()).map(|(first, _)| first);
            for first in Vec::from_iter(small.chain([start]).cloned()) {
                segments.remove(&first);
            }
        }
    }
}

impl WriteBatchIterator for Contents {
    fn put(&mut self, key: &[u8], _: &[u8]) {
        self.forget_key(key);
    }

    fn delete(&mut self, key: &[u8]) {
        self.forget_key(key);
    }
}

impl ColumnCache {
    pub(super) fn new(room: Room) -> Self {
        Self { room, contents: Mutex::default() }
    }

    pub(super) fn version(&self) -> Version {
        self.contents.lock().version
    }

    /// Call before the store takes them.
    pub(super) fn note_writes(&self, writes: &Writes) {
        if writes.has_range {
            return self.note_bulk_write();
        }
        let contents = &mut *self.contents.lock();
        contents.version += 1;
        contents.last_writes.extend(writes.stores.iter().map(|&store| (store, contents.version)));
        contents.projections.retain(|(_, segments)| !segments.is_empty());
        if contents.projections.iter().any(|(projection, _)| writes.stores.contains(&projection.store)) {
            writes.batch.iterate(contents);
        }
    }

    pub(super) fn note_bulk_write(&self) {
        let mut contents = self.contents.lock();
        contents.version += 1;
        contents.last_bulk_write = contents.version;
        contents.projections.clear();
    }

    /// Gives its room to the other tasks.
    pub fn clear(&self) {
        self.contents.lock().projections.clear();
    }

    /// The segment that begins at `start`, for a snapshot of this version.
    pub fn find(&self, projection: &Projection, start: &[u8], version: Version) -> Cached {
        let mut contents = self.contents.lock();
        let segments = contents.segments_of(projection);
        match reaching(segments, Bound::Included(start), start) {
            Some((first, kept)) if first == start && kept.since <= version => {
                Cached::Found(Segment { keys: first.clone()..kept.end.clone(), batches: kept.batches() })
            }
            Some((_, kept)) => Cached::Missing { boundary: Some(kept.end.clone()) },
            None => {
                let next = segments.range::<[u8], _>((Bound::Excluded(start), Bound::Unbounded)).next();
                Cached::Missing { boundary: next.map(|(first, _)| first.clone()) }
            }
        }
    }

    /// Keeps what a snapshot of this version has given, unless its store has changed since or there is no room.
    pub fn offer(&self, projection: &Projection, segment: &mut Segment, version: Version) {
        let Segment { keys, batches } = segment;
        if batches.iter().flat_map(|batch| &batch.weights).any(|&weight| weight != 1) {
            return;
        }
        let mut bytes = SEGMENT_OVERHEAD + keys.start.len() + keys.end.len();
        for column in batches.iter_mut().flat_map(|batch| &mut batch.columns) {
            column.shrink_to_fit();
            bytes += column.get_array_memory_size();
        }
        let mut contents = self.contents.lock();
        let since = contents.last_writes.get(&projection.store).copied().unwrap_or(0).max(contents.last_bulk_write);
        let segments = contents.segments_of(projection);
        if version < since || reaching(segments, Bound::Excluded(&keys.end), &keys.start).is_some() {
            return;
        }
        // A table that does not fit keeps what it has, or each scan would push out what the next needs first.
        while self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(bytes)).is_err() {
            if contents.projections.len() == 1 {
                return;
            }
            contents.projections.remove(0);
        }
        let batches = batches.iter().map(|batch| (batch.columns.clone(), batch.len())).collect();
        let kept = Kept { end: keys.end.clone(), since, batches, bytes, room: self.room.clone() };
        contents.segments_of(projection).insert(keys.start.clone(), kept);
    }
}
