//! Changes to a published table that wait for the end of their round, in the store, so that they survive a crash.
//!
//! A commit's changes are sorted and stored as one *run*, in blocks, which costs far less than an entry for each key.
//! After a few runs, further changes do get an entry for each key. So memory and disk stay in proportion to the
//! keys that have changed, however many commits the round takes.
//!
//! State, beside the view's rows:
//! - `0 -> the header`, in JSON.
//! - `1, slot, number -> a block of changes`.
//! - `2, slot, key -> a change`.

use serde::{Deserialize, Serialize};

use super::row_changes::{KeyChange, RowChanges};
use crate::operator::Context;
use crate::row::{Corrupt, packed};
use crate::state::{Namespace, Result, Scan, StoreId};

/// In the namespace of the view's rows. The planner numbers its stores from 0.
const STORE: u8 = 254;
const BLOCK_BYTES: usize = 32 << 10;
const MAX_RUNS: usize = 16;
/// What comes after such a pause may be a backlog.
const PAUSE_MS: i64 = 3000;
const HEADER: u8 = 0;
const BLOCKS: u8 = 1;
const ENTRIES: u8 = 2;

pub struct Unpublished {
    store: StoreId,
    header: Header,
}

#[derive(Default, Serialize, Deserialize)]
struct Header {
    /// Of rounds that have ended.
    ready: Option<Generation>,
    /// Still being added to.
    open: Option<Generation>,
}

#[derive(Serialize, Deserialize)]
struct Generation {
    /// 0 or 1. Using the same keys again lets compaction forget their tombstones.
    slot: u8,
    /// The commit that began it.
    since: u64,
    /// When the changes began to come with no pause, and when the last came.
    began_ms: i64,
    last_ms: i64,
    /// Whether it has a backfill's rows, which can be all of a large table.
    is_backfill: bool,
    /// The oldest first.
    runs: Vec<Run>,
    /// If it has entries: the key from which they are still to be published.
    entries_from: Option<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
struct Run {
    /// The numbers of the blocks that are left, and how much of the first has been published.
    first: i64,
    end: i64,
    offset: usize,
}

/// Changes in key order, from a run or from the entries.
#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    offset: usize,
}

impl Block {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.offset..]
    }

    fn next_key(&self) -> Option<&[u8]> {
        packed::take_blob(&mut self.rest()).ok()
    }
}

impl Generation {
    fn block_key(&self, store: StoreId, number: i64) -> Vec<u8> {
        store.key_of(&[&[BLOCKS, self.slot], &packed::integer(number)])
    }

    fn entry_key(&self, store: StoreId, key: &[u8]) -> Vec<u8> {
        store.key_of(&[&[ENTRIES, self.slot], key])
    }

    fn add_run(&mut self, store: StoreId, changes: &[KeyChange], cx: &mut Context) {
        let first = self.runs.last().map_or(0, |run| run.end);
        let mut end = first;
        let mut block = Vec::new();
        for (count, change) in (1..).zip(changes) {
            change.put(&mut block);
            if block.len() >= BLOCK_BYTES || count == changes.len() {
                cx.state.put(&self.block_key(store, end), &block);
                block.clear();
                end += 1;
            }
        }
        self.runs.push(Run { first, end, offset: 0 });
    }

    fn add_entries(&mut self, store: StoreId, changes: &[KeyChange], cx: &mut Context) -> Result<()> {
        self.entries_from = Some(Vec::new());
        let mut value = Vec::new();
        for &change in changes {
            let key = self.entry_key(store, change.key);
            value.clear();
            match cx.state.get(&key)? {
                Some(mut earlier) => KeyChange::take(&mut earlier)?.followed_by(change).put(&mut value),
                None => change.put(&mut value),
            }
            cx.state.put(&key, &value);
        }
        Ok(())
    }

    /// Gives each run, and then the entries, a block with something left in it, unless they have ended.
    fn refill(&mut self, store: StoreId, blocks: &mut [Block], cx: &mut Context) -> Result<()> {
        for (index, block) in blocks.iter_mut().enumerate().filter(|(_, block)| block.rest().is_empty()) {
            *block = match self.runs.get(index) {
                Some(_) => self.next_block(store, index, !block.bytes.is_empty(), cx)?,
                None => self.next_entries(store, cx)?,
            };
        }
        Ok(())
    }

    fn next_block(&mut self, store: StoreId, run: usize, has_used_first: bool, cx: &mut Context) -> Result<Block> {
        if has_used_first {
            cx.state.delete(&self.block_key(store, self.runs[run].first));
            self.runs[run].first += 1;
            self.runs[run].offset = 0;
        }
        let Run { first, end, offset } = self.runs[run];
        if first == end {
            return Ok(Block::default());
        }
        let stored = cx.state.get(&self.block_key(store, first))?.filter(|bytes| offset < bytes.len());
        Ok(Block {
            bytes: stored.ok_or(Corrupt("a table has lost changes that were to be published"))?.to_vec(),
            offset,
        })
    }

    fn next_entries(&mut self, store: StoreId, cx: &mut Context) -> Result<Block> {
        let mut bytes = Vec::new();
        if let Some(from) = &self.entries_from {
            cx.state.scan(
                &self.entry_key(store, from),
                &self.entry_key(store, &[packed::AFTER]),
                &mut |_, change| {
                    bytes.extend_from_slice(change);
                    Ok(bytes.len() < BLOCK_BYTES)
                },
            )?;
        }
        if bytes.is_empty() {
            self.entries_from = None;
        }
        Ok(Block { bytes, offset: 0 })
    }

    /// Gives `each` every key's changes as one, until the allowance is spent. Says whether none is left.
    fn drain(&mut self, store: StoreId, cx: &mut Context, each: &mut Publish) -> Result<bool> {
        let mut blocks = Vec::from_iter((0..=self.runs.len()).map(|_| Block::default()));
        let mut lengths = vec![0; blocks.len()];
        self.refill(store, &mut blocks, cx)?;
        // However small the allowance, a commit is worth a block.
        let mut has_refilled = false;
        while !(has_refilled && cx.is_spent())
            && let Some(key) = blocks.iter().filter_map(Block::next_key).min()
        {
            let mut merged = KeyChange { key, ..KeyChange::default() };
            for (block, length) in blocks.iter().zip(&mut lengths) {
                let mut rest = block.rest();
                if block.next_key() == Some(key) {
                    merged = merged.followed_by(KeyChange::take(&mut rest)?);
                }
                *length = block.rest().len() - rest.len();
            }
            cx.spend(merged.rows.map_or(0, |[_, after]| after.len()));
            each(merged, cx)?;
            let has_entry = lengths.last() > Some(&0);
            if has_entry {
                cx.state.delete(&self.entry_key(store, key));
                self.entries_from = Some(key.to_vec());
            }
            let mut has_used_a_block = false;
            for (block, &length) in blocks.iter_mut().zip(&lengths) {
                block.offset += length;
                has_used_a_block |= length > 0 && block.rest().is_empty();
            }
            if has_used_a_block {
                self.refill(store, &mut blocks, cx)?;
                has_refilled = true;
            }
        }
        for (run, block) in self.runs.iter_mut().zip(&blocks) {
            run.offset = block.offset;
        }
        Ok(blocks.iter().all(|block| block.next_key().is_none()))
    }
}

type Publish<'a> = dyn FnMut(KeyChange, &mut Context) -> Result<()> + 'a;

impl Unpublished {
    pub fn load(namespace: Namespace, cx: &mut Context) -> Result<Self> {
        let store = namespace.store(STORE);
        let header = match cx.state.get(&store.key(&[HEADER]))? {
            Some(json) => {
                serde_json::from_slice(json).map_err(|_| Corrupt("a table's unpublished changes are unreadable"))?
            }
            None => Header::default(),
        };
        Ok(Self { store, header })
    }

    fn save(&self, cx: &mut Context) {
        let json = self.since().map(|_| serde_json::to_vec(&self.header).expect("a header is plain data"));
        cx.state.set(&self.store.key(&[HEADER]), json.as_deref());
    }

    /// The commit that made the oldest of them.
    pub fn since(&self) -> Option<u64> {
        self.header.ready.as_ref().or(self.header.open.as_ref()).map(|generation| generation.since)
    }

    pub fn has_ready(&self) -> bool {
        self.header.ready.is_some()
    }

    pub fn is_backfill_ready(&self) -> bool {
        self.header.ready.as_ref().is_some_and(|ready| ready.is_backfill)
    }

    /// When the changes that are not ready began to come.
    pub fn open_since_ms(&self) -> Option<i64> {
        self.header.open.as_ref().map(|generation| generation.began_ms)
    }

    pub fn add(&mut self, changes: &RowChanges, cx: &mut Context) -> Result<()> {
        let commit = cx.output.commit();
        let open = self.header.open.get_or_insert_with(|| Generation {
            slot: self.header.ready.as_ref().map_or(0, |ready| 1 - ready.slot),
            since: commit.sequence,
            began_ms: commit.now_ms,
            last_ms: commit.now_ms,
            is_backfill: commit.backfilled_epoch < cx.relation().epoch,
            runs: Vec::new(),
            entries_from: None,
        });
        if commit.now_ms > open.last_ms + PAUSE_MS {
            open.began_ms = commit.now_ms;
        }
        open.last_ms = commit.now_ms;
        if open.runs.len() < MAX_RUNS {
            open.add_run(self.store, &changes.merged(), cx);
        } else {
            open.add_entries(self.store, &changes.merged(), cx)?;
        }
        self.save(cx);
        Ok(())
    }

    /// Gives `each` the changes that are ready, and with `may_release` the rest too, until the allowance is spent.
    pub fn publish(&mut self, may_release: bool, cx: &mut Context, each: &mut Publish) -> Result<()> {
        let has_work = self.has_ready() || (may_release && self.header.open.is_some());
        if !has_work {
            return Ok(());
        }
        loop {
            if !self.has_ready() && may_release {
                self.header.ready = self.header.open.take();
            }
            let Some(ready) = &mut self.header.ready else { break };
            if !ready.drain(self.store, cx, each)? {
                break;
            }
            self.header.ready = None;
        }
        self.save(cx);
        Ok(())
    }
}
