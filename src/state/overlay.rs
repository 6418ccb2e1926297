//! A task's uncommitted writes, over its store. Dropping the overlay is how a transaction aborts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::cache::{Cache, ENTRY_OVERHEAD};
use super::{Mark, Namespace, Result, Scan, Store, StoreId, Visit, Writes};

pub struct Overlay {
    store: Arc<Store>,
    /// `None` deletes.
    writes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    written_bytes: usize,
    cache: Cache,
    hits: u64,
    misses: u64,
}

impl Overlay {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, writes: BTreeMap::new(), written_bytes: 0, cache: Cache::default(), hits: 0, misses: 0 }
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        if let Some(written) = self.writes.get(key) {
            return Ok(written.as_deref().map(Cow::Borrowed));
        }
        if let Some(cached) = self.cache.get(key) {
            self.hits += 1;
            return Ok(Some(Cow::Borrowed(cached)));
        }
        self.misses += 1;
        Ok(self.store.get(key)?.map(Cow::Owned))
    }

    pub fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.written_bytes += key.len() + value.as_ref().map_or(0, Vec::len) + ENTRY_OVERHEAD;
        self.writes.insert(key, value);
    }

    pub fn written_bytes(&self) -> usize {
        self.written_bytes
    }

    /// One namespace's changelog records, in key order.
    pub fn changes(&self, namespace: Namespace) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.writes_under(namespace.0)
    }

    /// The writes to one store, in key order, without its id.
    pub fn writes_to(&self, store: StoreId) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.writes_under(store.0)
    }

    fn writes_under<const N: usize>(&self, prefix: [u8; N]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let from = self.writes.range(prefix.to_vec()..);
        from.map_while(move |(key, value)| Some((key.strip_prefix(&prefix)?, value.as_deref())))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Moves the writes to the store, once Kafka has committed them up to `marks`.
    pub fn apply(&mut self, marks: impl Iterator<Item = (Namespace, Mark)>, cache_budget: usize) -> Result<()> {
        let mut batch = Writes::default();
        self.writes.iter().for_each(|(key, value)| batch.set(key, value.as_deref()));
        marks.for_each(|(namespace, mark)| batch.mark(namespace, mark));
        self.store.write(batch)?;
        self.written_bytes = 0;
        for (key, value) in std::mem::take(&mut self.writes) {
            self.cache.set(key, value, cache_budget);
        }
        Ok(())
    }

    pub fn cache_bytes(&self) -> usize {
        self.cache.bytes()
    }

    /// Cache hits and misses since the last call.
    pub fn take_cache_counts(&mut self) -> (u64, u64) {
        (std::mem::take(&mut self.hits), std::mem::take(&mut self.misses))
    }
}

impl Scan for Overlay {
    fn scan(&self, from: &[u8], to: &[u8], visit: &mut Visit) -> Result<()> {
        let mut written = self.writes.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to))).peekable();
        let mut cursor = self.store.cursor(from, to);
        loop {
            let stored = cursor.entry()?;
            let write = written.next_if(|(key, _)| stored.is_none_or(|(stored, _)| key.as_slice() <= stored));
            let (key, value) = match (write, stored) {
                (Some((key, value)), _) => (key.as_slice(), value.as_deref()),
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
