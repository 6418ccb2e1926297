//! A task's uncommitted writes, over its store. Dropping the overlay is how a transaction aborts.
//!
//! A write changes its entry in the cache, so a key that is read and then written is held once. Writes are
//! put in order only when a scan or the commit needs that. New ids and times mostly come after all that a
//! store has, and RocksDB is not asked for those.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Bound;
use std::sync::Arc;

use super::cache::{Cache, ENTRY_OVERHEAD, EntryId};
use super::kept_cursor::KeptCursor;
use super::store::Cursor;
use super::{ChangelogPosition, Namespace, Result, Scan, Store, StoreId, Visit, Writes};

/// What reads may add to the cache until the first commit gives it a budget.
const FIRST_READ_ROOM: usize = 256 << 10;
/// As many as RocksDB looks up together.
const PREFETCH_KEYS: usize = 32;

pub struct Overlay {
    store: Arc<Store>,
    cache: Cache,
    written: BTreeMap<StoreId, Written>,
    written_bytes: usize,
    /// For each store that has been read: no committed key is greater.
    ceilings: RefCell<BTreeMap<StoreId, Vec<u8>>>,
    /// What reads may still add to the cache, which is trimmed only at a commit. Small writes can replace large values.
    read_room: usize,
    /// The last value that came from the store, which may have found no room.
    last_read: Option<Vec<u8>>,
    /// Those of the last scans since the commit: forward, and backward.
    cursors: [Cell<Option<KeptCursor>>; 2],
    reads: u64,
    misses: u64,
}

/// One store's writes.
#[derive(Default)]
struct Written {
    ids: Vec<EntryId>,
    /// How many of them, from the first, are in key order.
    sorted: usize,
    /// Those that there were at the last scan, by key.
    scanned: RefCell<BTreeMap<Vec<u8>, EntryId>>,
}

impl Written {
    fn sort(&mut self, cache: &Cache) {
        if self.sorted < self.ids.len() {
            super::sort_by_key(&mut self.ids, |&id| cache.key(id));
            self.sorted = self.ids.len();
            self.scanned.get_mut().clear();
        }
    }
}

fn cost(key: &[u8], value: Option<&[u8]>) -> usize {
    key.len() + value.map_or(0, <[u8]>::len) + ENTRY_OVERHEAD
}

impl Overlay {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            cache: Cache::default(),
            written: BTreeMap::new(),
            written_bytes: 0,
            ceilings: RefCell::default(),
            read_room: FIRST_READ_ROOM,
            last_read: None,
            cursors: Default::default(),
            reads: 0,
            misses: 0,
        }
    }

    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        self.reads += 1;
        if let Some(id) = self.cache.find(key) {
            return Ok(self.cache.value(id));
        }
        if self.is_past_the_end(key)? {
            return Ok(None);
        }
        let value = self.store.get(key)?;
        self.note_miss(key, value.as_deref());
        self.last_read = value;
        Ok(self.last_read.as_deref())
    }

    /// Makes the reads of these keys quicker, if they are cached.
    pub fn warm(&self, keys: &[&[u8]]) {
        self.cache.warm(keys);
    }

    fn is_past_the_end(&self, key: &[u8]) -> Result<bool> {
        let store = StoreId::of(key);
        Ok(match self.ceilings.borrow_mut().entry(store) {
            Entry::Occupied(ceiling) => key > ceiling.get().as_slice(),
            Entry::Vacant(unknown) => key > unknown.insert(self.store.last_key(store)?).as_slice(),
        })
    }

    fn note_miss(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.misses += 1;
        self.read_room = self.read_room.saturating_sub(cost(key, value));
        if self.read_room > 0 {
            self.cache.add(key, value);
        }
    }

    /// Reads a store's keys that are about to be needed, in one pass through RocksDB's files. None may come twice.
    pub fn prefetch<'k>(&mut self, store: StoreId, keys: impl Iterator<Item = &'k [u8]>) -> Result<()> {
        let mut store_key = store.key(&[]);
        let mut missing =
            Vec::from_iter(keys.filter(|key| self.cache.find(store.write_key(key, &mut store_key)).is_none()));
        super::sort_by_key(&mut missing, |key| key);
        for keys in missing.chunks(PREFETCH_KEYS) {
            let keys: Vec<Vec<u8>> = keys.iter().map(|key| store.key(key)).collect();
            if self.read_room == 0 || self.is_past_the_end(&keys[0])? {
                break;
            }
            let values = self.store.get_all(&keys)?;
            for (key, value) in keys.iter().zip(values) {
                self.note_miss(key, value.as_deref());
            }
        }
        Ok(())
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.set(key, Some(value));
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.set(key, None);
    }

    #[inline]
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.written_bytes += cost(key, value);
        if let Some(id) = self.cache.write(key, value) {
            self.written.entry(StoreId::of(key)).or_default().ids.push(id);
        }
    }

    pub fn written_bytes(&self) -> usize {
        self.written_bytes
    }

    /// Puts the writes so far in key order.
    pub fn sort(&mut self) {
        for written in self.written.values_mut() {
            written.sort(&self.cache);
        }
    }

    /// One namespace's changelog records.
    pub fn changes(&self, namespace: Namespace) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let stores = self.written.range(namespace.store(0)..=namespace.store(u8::MAX));
        stores.flat_map(|(_, written)| &written.ids).map(move |&id| self.entry(id, namespace.0.len()))
    }

    /// The writes to one store, without its id.
    pub fn writes_to(&self, store: StoreId) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let ids = self.written.get(&store).into_iter().flat_map(|written| &written.ids);
        ids.map(move |&id| self.entry(id, store.0.len()))
    }

    fn entry(&self, id: EntryId, skipped: usize) -> (&[u8], Option<&[u8]>) {
        (&self.cache.key(id)[skipped..], self.cache.value(id))
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Moves the writes to the store, once Kafka has committed them up to `positions`.
    pub fn apply(
        &mut self,
        positions: impl Iterator<Item = (Namespace, ChangelogPosition)>,
        cache_budget: usize,
    ) -> Result<()> {
        let mut batch = Writes::with_capacity(std::mem::take(&mut self.written_bytes));
        for (store, mut written) in std::mem::take(&mut self.written) {
            written.sort(&self.cache);
            if let Some(&last_id) = written.ids.last()
                && let Some(ceiling) = self.ceilings.get_mut().get_mut(&store)
            {
                let last = self.cache.key(last_id);
                if last > ceiling.as_slice() {
                    last.clone_into(ceiling);
                }
            }
            for id in written.ids {
                batch.set(self.cache.key(id), self.cache.value(id));
                self.cache.mark_clean(id);
            }
        }
        for (namespace, position) in positions {
            batch.mark(namespace, position);
        }
        self.cache.trim(cache_budget);
        self.read_room = cache_budget / 2;
        self.last_read = None;
        self.cursors = Default::default();
        self.store.write(batch)
    }

    pub fn cache_bytes(&self) -> usize {
        self.cache.bytes()
    }

    /// Cache hits and misses since the last call.
    pub fn take_cache_counts(&mut self) -> (u64, u64) {
        let reads = std::mem::take(&mut self.reads);
        let misses = std::mem::take(&mut self.misses);
        (reads.saturating_sub(misses), misses)
    }
}

impl Overlay {
    /// As [`Scan::scan`], from the last key to the first.
    pub fn scan_back(&self, from: &[u8], to: &[u8], visit: &mut Visit) -> Result<()> {
        self.scan_in(from, to, true, visit)
    }

    #[inline]
    fn scan_in(&self, from: &[u8], to: &[u8], is_backward: bool, visit: &mut Visit) -> Result<()> {
        if self.is_past_the_end(from)? {
            return self.merge(&mut Cursor::empty(), from, to, is_backward, visit);
        }
        // It is taken out, since `visit` can scan too.
        let kept = &self.cursors[usize::from(is_backward)];
        let mut cursor = KeptCursor::over(&self.store, kept.take(), from, to, is_backward);
        cursor.with(|cursor| self.merge(cursor, from, to, is_backward, visit))?;
        kept.set(Some(cursor));
        Ok(())
    }

    /// Visits the stored entries and the writes together, in key order. A write hides the stored entry with its key.
    #[inline]
    fn merge(&self, cursor: &mut Cursor, from: &[u8], to: &[u8], is_backward: bool, visit: &mut Visit) -> Result<()> {
        let unwritten = Written::default();
        let Written { ids, scanned, .. } = self.written.get(&StoreId::of(from)).unwrap_or(&unwritten);
        let unindexed = &ids[scanned.borrow().len()..];
        if !unindexed.is_empty() {
            scanned.borrow_mut().extend(unindexed.iter().map(|&id| (self.cache.key(id).to_vec(), id)));
        }
        let scanned = scanned.borrow();
        let mut range = scanned.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to)));
        let mut written = std::iter::from_fn(|| if is_backward { range.next_back() } else { range.next() }).peekable();
        let is_no_later = |key: &[u8], stored: &[u8]| if is_backward { key >= stored } else { key <= stored };
        loop {
            let stored = cursor.entry()?;
            let write = written.next_if(|(key, _)| stored.is_none_or(|(stored, _)| is_no_later(key, stored)));
            let (key, value) = match (write, stored) {
                (Some((key, &id)), _) => (key.as_slice(), self.cache.value(id)),
                (None, Some((key, value))) => (key, Some(value)),
                (None, None) => return Ok(()),
            };
            if let Some(value) = value
                && !visit(key, value)?
            {
                return Ok(());
            }
            if stored.is_some_and(|(stored, _)| stored == key) {
                cursor.advance();
            }
        }
    }
}

impl Scan for Overlay {
    fn scan(&self, from: &[u8], to: &[u8], visit: &mut Visit) -> Result<()> {
        self.scan_in(from, to, false, visit)
    }
}
