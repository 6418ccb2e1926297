//! One RocksDB for each task, all sharing one cache and one write-buffer budget.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, CompactionDecision, DB, DBCompressionType, DBRawIterator, Env,
    ErrorKind, IngestExternalFileOptions, LogLevel, Options, ReadOptions, ReadTier, SstFileWriter, WriteBufferManager,
    WriteOptions,
};

use super::column_cache::{ColumnCache, Room, Version};
use super::expiry::Horizons;
use super::writes::{ChangelogPosition, Writes, position_key};
use super::{Namespace, Result, Scan, StateError, StoreId, Visit};
use crate::row::packed;

const FILE_BYTES: u64 = 16 << 20;
/// The column caches get the budget divided by this.
const COLUMN_CACHE_SHARE: usize = 4;

impl From<rocksdb::Error> for StateError {
    fn from(error: rocksdb::Error) -> Self {
        // A missing file and a full disk are both `IOError`. RocksDB's C interface gives their subcodes only as text.
        let is_missing = error.as_ref().contains("No such file");
        match error.kind() {
            ErrorKind::IOError if !is_missing => Self::Disk(error.into_string()),
            _ => Self::Corrupt(error.into_string()),
        }
    }
}

/// What an instance's stores share.
pub struct Storage {
    root: PathBuf,
    options: Options,
    cache: Cache,
    write_buffers: WriteBufferManager,
    column_room: Room,
    #[cfg(test)]
    pub disk: super::simulated::Disk,
}

impl Storage {
    /// `budget` covers the block cache, indexes, filters and write buffers of all `tasks` stores. Their column caches come on top.
    pub fn new(root: PathBuf, budget: usize, tasks: u32) -> Result<Self> {
        let cache = Cache::new_lru_cache(budget);
        let write_buffers = WriteBufferManager::new_write_buffer_manager_with_cache(budget / 2, false, cache.clone());
        // The manager flushes only the store being written, so each also keeps to its own share.
        let write_buffer = (budget / 2 / tasks as usize).clamp(256 << 10, 32 << 20);

        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&cache);
        table.set_bloom_filter(10.0, false);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        // A file's whole filter can outgrow a shard of the cache, and would then be read again for each key.
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_pin_top_level_index_and_filter(true);

        // Dropping a store then loses what a crash would, so every test exercises recovery. A clean stop flushes first.
        let mut options = Options::default().get_options_from_string("avoid_flush_during_shutdown=true")?;
        // A commit's keys are sorted, so each is inserted from where its store's last one went.
        let mut options = options.get_options_from_string("memtable_insert_with_hint_prefix_extractor=capped:5")?;
        options.set_allow_concurrent_memtable_write(false);
        options.create_if_missing(true);
        // Each store would otherwise reserve megabytes of disk for its manifest.
        options.set_manifest_preallocation_size(64 << 10);
        options.set_env(&Env::new()?);
        options.set_block_based_table_factory(&table);
        options.set_write_buffer_manager(&write_buffers);
        options.set_write_buffer_size(write_buffer);
        options.set_arena_block_size((write_buffer / 16).min(1 << 20));
        options.set_memtable_prefix_bloom_ratio(0.02);
        options.set_memtable_whole_key_filtering(true);
        options.set_compression_type(DBCompressionType::Lz4);
        // A flushed file is soon merged into the next level, so compressing it is wasted: 3% of a large join's CPU time.
        options.set_compression_per_level(&[DBCompressionType::None, DBCompressionType::Lz4]);
        options.set_target_file_size_base(FILE_BYTES);
        options.set_max_file_opening_threads(1);
        options.set_log_level(LogLevel::Warn);
        options.set_keep_log_file_num(2);
        options.set_stats_dump_period_sec(0);
        options.set_stats_persist_period_sec(0);
        Ok(Self {
            root,
            options,
            cache,
            write_buffers,
            column_room: Arc::new((budget / COLUMN_CACHE_SHARE).into()),
            #[cfg(test)]
            disk: super::simulated::Disk::default(),
        })
    }

    pub fn has(&self, task: u32) -> bool {
        self.path(task).exists()
    }

    pub fn open(&self, task: u32) -> Result<Store> {
        std::fs::create_dir_all(&self.root).map_err(|error| disk(&self.root, &error))?;
        let mut options = self.options.clone();
        let horizons = Horizons::default();
        let expired = horizons.clone();
        options.set_compaction_filter("expiry", move |_, key: &[u8], value: &[u8]| {
            if expired.has_expired(key, value) { CompactionDecision::Remove } else { CompactionDecision::Keep }
        });
        let db = DB::open(&options, self.path(task))?;
        // Compaction takes a snapshot at sequence number 0 for none, and ingesting into an empty store leaves it at 0.
        if db.latest_sequence_number() == 0 {
            db.delete_opt([], &without_log())?;
        }
        Ok(Store {
            db,
            horizons,
            columns: ColumnCache::new(self.column_room.clone()),
            options,
            #[cfg(test)]
            disk: self.disk.clone(),
        })
    }

    /// Checks that the disk takes a file as large as one of a store's.
    pub fn check_room(&self) -> Result<()> {
        #[cfg(test)]
        self.disk.check()?;
        let path = self.root.join("probe");
        let written = std::fs::create_dir_all(&self.root).and_then(|()| {
            let mut file = File::create(&path)?;
            io::copy(&mut io::repeat(1).take(FILE_BYTES), &mut file)?;
            file.sync_all()
        });
        _ = std::fs::remove_file(&path);
        written.map_err(|error| disk(&self.root, &error))
    }

    /// The task's store must be closed.
    pub fn remove(&self, task: u32) -> Result<()> {
        let path = self.path(task);
        let renamed = self.root.join(format!("removed-{task}"));
        // Renamed first, so that a crash cannot leave half a store to be opened.
        _ = std::fs::remove_dir_all(&renamed);
        std::fs::rename(&path, &renamed)
            .and_then(|()| std::fs::remove_dir_all(&renamed))
            .map_err(|error| disk(&path, &error))
    }

    pub fn cache_bytes(&self) -> usize {
        self.cache.get_usage()
    }

    pub fn write_buffer_bytes(&self) -> usize {
        self.write_buffers.get_usage()
    }

    fn path(&self, task: u32) -> PathBuf {
        self.root.join(format!("task-{task}"))
    }
}

pub(super) fn disk(path: &Path, error: &std::io::Error) -> StateError {
    StateError::Disk(format!("{}: {error}", path.display()))
}

pub struct Store {
    db: DB,
    options: Options,
    pub horizons: Horizons,
    pub columns: ColumnCache,
    #[cfg(test)]
    disk: super::simulated::Disk,
}

impl Store {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.db.get(key)?)
    }

    /// Whether reading a key would need no disk.
    pub fn has_in_memory(&self, key: &[u8]) -> bool {
        let mut options = ReadOptions::default();
        options.set_read_tier(ReadTier::BlockCache);
        self.db.get_pinned_opt(key, &options).is_ok()
    }

    pub(super) fn get_all(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        self.db.multi_get(keys).into_iter().map(|value| Ok(value?)).collect()
    }

    /// The greatest key that starts with `store`, or just that if there is none.
    pub(super) fn last_key(&self, store: StoreId) -> Result<Vec<u8>> {
        let mut options = ending_at(&store.end());
        options.set_iterate_lower_bound(store.0);
        let mut iterator = self.db.raw_iterator_opt(options);
        iterator.seek_to_last();
        iterator.status()?;
        Ok(iterator.key().unwrap_or(&store.0).to_vec())
    }

    pub fn mark(&self, namespace: Namespace) -> Result<Option<ChangelogPosition>> {
        let Some(value) = self.get(&position_key(namespace))? else { return Ok(None) };
        let value = &mut value.as_slice();
        Ok(Some(ChangelogPosition {
            next_offset: packed::take_integer(value)?,
            synced_at_ms: packed::take_integer(value)?,
        }))
    }

    /// The namespaces that it holds something of.
    pub fn namespaces(&self) -> Result<Vec<Namespace>> {
        let mut found = Vec::new();
        self.snapshot().scan(&Namespace::POSITIONS.0, &Namespace::POSITIONS.end(), &mut |key, _| {
            if let Some(namespace) = key.last_chunk() {
                found.push(Namespace(*namespace));
            }
            Ok(true)
        })?;
        Ok(found)
    }

    pub fn write(&self, writes: Writes) -> Result<()> {
        #[cfg(test)]
        self.disk.check()?;
        self.columns.note_writes(&writes);
        Ok(self.db.write_opt(writes.batch, &without_log())?)
    }

    /// As [`Self::write`], by way of a file. The keys must be in order, each once.
    pub(super) fn ingest<'a>(&self, entries: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> Result<()> {
        let path = self.db.path().join("ingesting");
        let mut file = SstFileWriter::create(&self.options);
        // One that a crash has left can be a link to a file of the store, so it must not be written over.
        _ = std::fs::remove_file(&path);
        file.open(&path)?;
        for (key, value) in entries {
            match value {
                Some(value) => file.put(key, value)?,
                None => file.delete(key)?,
            }
        }
        file.finish()?;
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.columns.note_bulk_write();
        Ok(self.db.ingest_external_file_opts(&options, vec![path])?)
    }

    /// Puts what was written on disk, so that a restart need not replay it.
    pub fn flush(&self) -> Result<()> {
        Ok(self.db.flush()?)
    }

    /// Frees the disk that a namespace's expired entries take. It returns only when that is done.
    pub fn compact(&self, namespace: Namespace) {
        self.db.compact_range(Some(namespace.0), Some(namespace.end()));
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot(self.db.snapshot())
    }

    /// An estimate, which leaves out what has not been flushed.
    pub fn file_bytes(&self, namespace: Namespace) -> u64 {
        self.file_bytes_between(&namespace.0, &namespace.end())
    }

    pub fn file_bytes_between(&self, from: &[u8], to: &[u8]) -> u64 {
        self.db.get_approximate_sizes(&[rocksdb::Range::new(from, to)]).iter().sum()
    }

    /// In files and in write buffers.
    pub fn size_bytes(&self) -> u64 {
        self.property("rocksdb.total-sst-files-size") + self.property("rocksdb.cur-size-all-mem-tables")
    }

    /// The files that compaction has not yet merged with any others.
    pub(super) fn unsorted_files(&self) -> u64 {
        self.property("rocksdb.num-files-at-level0")
    }

    fn property(&self, name: &str) -> u64 {
        self.db.property_int_value(name).ok().flatten().unwrap_or(0)
    }

    /// It is at no key until [`Cursor::seek`].
    pub(super) fn cursor_towards(&self, bound: &[u8], is_backward: bool) -> Cursor<'_> {
        if !is_backward {
            return Cursor::Range(self.db.raw_iterator_opt(ending_at(bound)));
        }
        let mut options = ReadOptions::default();
        options.set_iterate_lower_bound(bound);
        Cursor::Reverse(self.db.raw_iterator_opt(options))
    }
}

/// The changelog is the write-ahead log, so RocksDB's own is off.
fn without_log() -> WriteOptions {
    let mut options = WriteOptions::default();
    options.disable_wal(true);
    options
}

fn ending_at(to: &[u8]) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_upper_bound(to);
    options
}

fn between(from: &[u8], to: &[u8]) -> ReadOptions {
    let mut options = ending_at(to);
    options.set_iterate_lower_bound(from);
    options
}

/// A store as it was between two commits.
pub struct Snapshot<'a>(rocksdb::Snapshot<'a>);

impl Snapshot<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.get(key)?)
    }

    pub fn cursor(&self, from: &[u8], to: &[u8]) -> Cursor<'_> {
        let mut cursor = Cursor::Range(self.0.raw_iterator_opt(ending_at(to)));
        cursor.seek(from);
        cursor
    }

    /// From the last key in `from..to` to the first.
    pub fn reverse_cursor(&self, from: &[u8], to: &[u8]) -> Cursor<'_> {
        let mut iterator = self.0.raw_iterator_opt(between(from, to));
        iterator.seek_to_last();
        Cursor::Reverse(iterator)
    }

    /// Over one key. Unlike a range, that can pass over the files whose filters lack it.
    pub fn only(&self, key: &[u8]) -> Cursor<'_> {
        Cursor::One(key.to_vec(), self.get(key))
    }
}

self_cell::self_cell!(
    struct SnapshotCell {
        owner: Arc<Store>,
        #[covariant]
        dependent: Snapshot,
    }
);

/// A snapshot that keeps its store open.
pub struct OwnedSnapshot {
    cell: SnapshotCell,
    pub version: Version,
}

impl OwnedSnapshot {
    /// Call on the thread that writes the store's tables, so that no such write is under way.
    pub fn of(store: &Arc<Store>) -> Self {
        Self { version: store.columns.version(), cell: SnapshotCell::new(store.clone(), |store| store.snapshot()) }
    }

    pub fn store(&self) -> &Store {
        self.cell.borrow_owner()
    }

    pub fn snapshot(&self) -> &Snapshot<'_> {
        self.cell.borrow_dependent()
    }
}

impl Scan for Snapshot<'_> {
    fn scan(&self, from: &[u8], to: &[u8], visit: &mut Visit) -> Result<()> {
        let mut cursor = self.cursor(from, to);
        while let Some((key, value)) = cursor.entry()?
            && visit(key, value)?
        {
            cursor.advance();
        }
        Ok(())
    }
}

pub enum Cursor<'a> {
    Range(DBRawIterator<'a>),
    Reverse(DBRawIterator<'a>),
    One(Vec<u8>, Result<Option<Vec<u8>>>),
}

impl Cursor<'_> {
    pub(super) fn empty() -> Self {
        Self::One(Vec::new(), Ok(None))
    }

    /// Forward, it goes to the first key from `start` on. Backward, it goes to the last before `start`.
    pub(super) fn seek(&mut self, start: &[u8]) {
        match self {
            Self::Range(iterator) => iterator.seek(start),
            Self::Reverse(iterator) => {
                iterator.seek_for_prev(start);
                if iterator.key() == Some(start) {
                    iterator.prev();
                }
            }
            Self::One(..) => {}
        }
    }

    pub fn entry(&self) -> Result<Option<(&[u8], &[u8])>> {
        match self {
            Self::Range(iterator) | Self::Reverse(iterator) => {
                let entry = iterator.item();
                if entry.is_none() {
                    iterator.status()?;
                }
                Ok(entry)
            }
            Self::One(key, Ok(value)) => Ok(value.as_deref().map(|value| (key.as_slice(), value))),
            Self::One(_, Err(error)) => Err(error.clone()),
        }
    }

    pub fn advance(&mut self) {
        match self {
            Self::Range(iterator) => iterator.next(),
            Self::Reverse(iterator) => iterator.prev(),
            Self::One(_, value) => *value = Ok(None),
        }
    }
}
