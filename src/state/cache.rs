//! Values that were recently read or written. A RocksDB read costs as much as decoding several records.
//!
//! Keys and values lie end to end in one buffer, so that an entry costs no allocation.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// What an entry costs beyond its bytes: its span, and a slot in the table.
pub const ENTRY_OVERHEAD: usize = size_of::<Span>() + 8;

/// How many keys [`Cache::warm`] takes.
pub const WARMED_KEYS: usize = 64;

/// Names an entry until the next [`Cache::trim`].
pub type EntryId = u32;

struct Span {
    start: usize,
    key_length: u32,
    value_length: u32,
    /// How long the value can grow where it is.
    capacity: u32,
    has_value: bool,
    /// Written since the last commit.
    is_dirty: bool,
}

impl Span {
    #[inline]
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..self.key_length as usize]
    }

    #[inline]
    fn value<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        self.has_value.then(|| &bytes[self.start + self.key_length as usize..][..self.value_length as usize])
    }
}

#[derive(Default)]
struct Generation {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    ids: HashTable<EntryId>,
}

impl Generation {
    #[inline]
    fn find(&self, hash: u64, key: &[u8]) -> Option<EntryId> {
        self.ids.find(hash, |&id| self.spans[id as usize].key(&self.bytes) == key).copied()
    }

    fn append(&mut self, key: &[u8], value: Option<&[u8]>, spare: usize) -> Span {
        let start = self.bytes.len();
        let length = value.map_or(0, <[u8]>::len);
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.bytes.resize(self.bytes.len() + spare, 0);
        Span {
            start,
            key_length: key.len() as u32,
            value_length: length as u32,
            capacity: (length + spare) as u32,
            has_value: value.is_some(),
            is_dirty: false,
        }
    }

    fn add(&mut self, hasher: &RandomState, hash: u64, key: &[u8], value: Option<&[u8]>) -> EntryId {
        let id = self.spans.len() as EntryId;
        let span = self.append(key, value, 0);
        let Self { bytes, spans, ids } = self;
        spans.push(span);
        ids.insert_unique(hash, id, |&id| hasher.hash_one(spans[id as usize].key(bytes)));
        id
    }

    fn size(&self) -> usize {
        self.bytes.len() + self.spans.len() * ENTRY_OVERHEAD
    }
}

/// Two generations: when the young one has used half the budget, the old one is dropped. An entry
/// with no value says that the store has none.
#[derive(Default)]
pub struct Cache {
    young: Generation,
    old: Generation,
    hasher: RandomState,
}

impl Cache {
    #[inline]
    pub fn find(&mut self, key: &[u8]) -> Option<EntryId> {
        let hash = self.hasher.hash_one(key);
        if let Some(id) = self.young.find(hash, key) {
            return Some(id);
        }
        // An id always names a young entry, so an old one is promoted.
        let old_id = self.old.find(hash, key)?;
        let value = self.old.spans[old_id as usize].value(&self.old.bytes);
        Some(self.young.add(&self.hasher, hash, key, value))
    }

    /// Loads these keys' entries into the CPU's cache. A `find` has four cache misses, each waiting for the last;
    /// here the misses of one step overlap for all the keys. It saves a lookup about 8% of its CPU time.
    pub fn warm(&self, keys: &[&[u8]]) {
        let Generation { bytes, spans, ids } = &self.young;
        let mut hashes = [0; WARMED_KEYS];
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = self.hasher.hash_one(key);
        }
        let found = hashes.map(|hash| ids.find(hash, |_| true).copied());
        let starts = found.map(|id| id.map(|id| spans[id as usize].start));
        std::hint::black_box(starts.map(|start| bytes.get(start?).copied()));
    }

    /// Notes what the store has, for a key that was not found.
    pub fn add(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.young.add(&self.hasher, self.hasher.hash_one(key), key, value);
    }

    /// Gives the entry's id, unless it has been written already since the last [`Self::mark_clean`].
    #[inline]
    pub fn write(&mut self, key: &[u8], value: Option<&[u8]>) -> Option<EntryId> {
        let hash = self.hasher.hash_one(key);
        let young = &mut self.young;
        let Some(id) = young.find(hash, key) else {
            let id = young.add(&self.hasher, hash, key, value);
            young.spans[id as usize].is_dirty = true;
            return Some(id);
        };
        let span = &mut young.spans[id as usize];
        let bytes = value.unwrap_or_default();
        let was_dirty = span.is_dirty;
        if bytes.len() <= span.capacity as usize {
            young.bytes[span.start + key.len()..][..bytes.len()].copy_from_slice(bytes);
            span.value_length = bytes.len() as u32;
            span.has_value = value.is_some();
        } else {
            // A value that has grown once, such as a sum, will again.
            let spare = if span.has_value { bytes.len() / 4 } else { 0 };
            young.spans[id as usize] = young.append(key, value, spare);
        }
        young.spans[id as usize].is_dirty = true;
        (!was_dirty).then_some(id)
    }

    /// The store has caught up with this entry.
    pub fn mark_clean(&mut self, id: EntryId) {
        self.young.spans[id as usize].is_dirty = false;
    }

    #[inline]
    pub fn key(&self, id: EntryId) -> &[u8] {
        self.young.spans[id as usize].key(&self.young.bytes)
    }

    #[inline]
    pub fn value(&self, id: EntryId) -> Option<&[u8]> {
        self.young.spans[id as usize].value(&self.young.bytes)
    }

    /// Every entry must be clean.
    pub fn trim(&mut self, budget: usize) {
        if self.young.size() > budget / 2 {
            self.old = std::mem::take(&mut self.young);
            self.young.ids = HashTable::with_capacity(self.old.spans.len().min(budget / 2 / ENTRY_OVERHEAD));
        }
        if self.bytes() > budget {
            self.old = Generation::default();
        }
    }

    pub fn bytes(&self) -> usize {
        self.young.size() + self.old.size()
    }
}
