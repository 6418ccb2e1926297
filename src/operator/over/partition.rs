//! Reads one partition's entries, in either direction.

use std::collections::VecDeque;
use std::ops::Range;

use super::entry::{Entry, Window};
use crate::row::packed::{self, just_after};
use crate::state::{Overlay, Result, Scan, Visit};

/// A cursor reads twice as many entries each time, up to this many bytes.
const CHUNK_BYTES: usize = 64 << 10;
/// Enough for a sweep of `lag` over one changed row.
const NEIGHBOURS_BEFORE: usize = 2;
const NEIGHBOURS_AFTER: usize = 4;

pub trait Entries {
    fn scan(&self, from: &[u8], visit: &mut Visit) -> Result<()>;

    /// Those before `end`, the last first.
    fn scan_back(&self, end: &[u8], visit: &mut Visit) -> Result<()>;
}

pub struct Stored<'a> {
    pub state: &'a Overlay,
    /// The store's id, and the partition's key.
    pub prefix: &'a [u8],
}

impl Entries for Stored<'_> {
    fn scan(&self, from: &[u8], visit: &mut Visit) -> Result<()> {
        let [from, to] = [from, &[packed::AFTER]].map(|bound| [self.prefix, bound].concat());
        self.state.scan(&from, &to, &mut |key, value| visit(&key[self.prefix.len()..], value))
    }

    fn scan_back(&self, end: &[u8], visit: &mut Visit) -> Result<()> {
        let end = [self.prefix, end].concat();
        self.state.scan_back(self.prefix, &end, &mut |key, value| visit(&key[self.prefix.len()..], value))
    }
}

/// The entries around a sweep's start, which each of its cursors would otherwise seek in the store.
/// A sweep needs no value that it has written, so they need not be kept up to date.
pub struct Neighbours {
    /// Keys and values, in order.
    entries: Vec<(Vec<u8>, Vec<u8>)>,
    /// The partition has no other keys in this range.
    known: Range<Vec<u8>>,
}

impl Neighbours {
    pub fn around(start: &[u8], stored: &Stored) -> Result<Self> {
        let mut entries = Vec::new();
        let mut known = Vec::new()..vec![packed::AFTER];
        if !start.is_empty() {
            stored.scan_back(start, &mut |key, value| {
                entries.push((key.to_vec(), value.to_vec()));
                if entries.len() == NEIGHBOURS_BEFORE {
                    known.start = key.to_vec();
                }
                Ok(entries.len() < NEIGHBOURS_BEFORE)
            })?;
        }
        entries.reverse();
        let most = entries.len() + NEIGHBOURS_AFTER;
        stored.scan(start, &mut |key, value| {
            entries.push((key.to_vec(), value.to_vec()));
            if entries.len() == most {
                known.end = just_after(key);
            }
            Ok(entries.len() < most)
        })?;
        Ok(Self { entries, known })
    }

    fn split_at(&self, key: &[u8]) -> usize {
        self.entries.partition_point(|(own, _)| own.as_slice() < key)
    }
}

/// The store is read only beyond the neighbours.
impl Entries for (&Neighbours, Stored<'_>) {
    fn scan(&self, from: &[u8], visit: &mut Visit) -> Result<()> {
        let (Neighbours { entries, known }, stored) = self;
        if from < known.start.as_slice() || from > known.end.as_slice() {
            return stored.scan(from, visit);
        }
        for (key, value) in &entries[self.0.split_at(from)..] {
            if !visit(key, value)? {
                return Ok(());
            }
        }
        if known.end == [packed::AFTER] { Ok(()) } else { stored.scan(&known.end, visit) }
    }

    fn scan_back(&self, end: &[u8], visit: &mut Visit) -> Result<()> {
        let (Neighbours { entries, known }, stored) = self;
        if end < known.start.as_slice() || end > known.end.as_slice() {
            return stored.scan_back(end, visit);
        }
        for (key, value) in entries[..self.0.split_at(end)].iter().rev() {
            if !visit(key, value)? {
                return Ok(());
            }
        }
        if known.start.is_empty() { Ok(()) } else { stored.scan_back(&known.start, visit) }
    }
}

/// In order.
impl Entries for &[Vec<u8>] {
    fn scan(&self, from: &[u8], visit: &mut Visit) -> Result<()> {
        visit_each(self[self.partition_point(|key| key.as_slice() < from)..].iter(), visit)
    }

    fn scan_back(&self, end: &[u8], visit: &mut Visit) -> Result<()> {
        visit_each(self[..self.partition_point(|key| key.as_slice() < end)].iter().rev(), visit)
    }
}

fn visit_each<'a>(keys: impl Iterator<Item = &'a Vec<u8>>, visit: &mut Visit) -> Result<()> {
    for key in keys {
        if !visit(key, &[])? {
            break;
        }
    }
    Ok(())
}

/// What is needed to read entries.
#[derive(Clone, Copy)]
pub struct Partition<'a> {
    pub window: &'a Window,
    pub entries: &'a dyn Entries,
}

impl Partition<'_> {
    pub fn last_before(self, end: &[u8]) -> Result<Option<Entry>> {
        let mut found = None;
        self.entries.scan_back(end, &mut |key, value| {
            found = Some(Entry::read(self.window, key, value)?);
            Ok(false)
        })?;
        Ok(found)
    }
}

/// Goes forward through a partition. It holds no borrow, so values can be written meanwhile; keys must stay as they are.
pub struct Cursor {
    ahead: VecDeque<Entry>,
    /// Where the entries after those begin. `None` at the partition's end.
    unread: Option<Vec<u8>>,
    chunk: usize,
}

impl Cursor {
    pub fn at(from: &[u8]) -> Self {
        Self { ahead: VecDeque::new(), unread: Some(from.to_vec()), chunk: 2 }
    }

    pub fn peek(&mut self, partition: Partition) -> Result<Option<&Entry>> {
        if self.ahead.is_empty()
            && let Some(from) = self.unread.take()
        {
            let mut bytes = 0;
            partition.entries.scan(&from, &mut |key, value| {
                self.ahead.push_back(Entry::read(partition.window, key, value)?);
                bytes += key.len() + value.len();
                if self.ahead.len() >= self.chunk || bytes >= CHUNK_BYTES {
                    self.unread = Some(just_after(key));
                }
                Ok(self.unread.is_none())
            })?;
            self.chunk = CHUNK_BYTES.min(2 * self.chunk);
        }
        Ok(self.ahead.front())
    }

    /// The next entry, if it is before `end`.
    pub fn next_before(&mut self, end: &[u8], partition: Partition) -> Result<Option<Entry>> {
        let is_known_to_be_past = self.ahead.is_empty() && self.unread.as_deref() >= Some(end);
        if is_known_to_be_past || self.peek(partition)?.is_none_or(|entry| entry.key.as_slice() >= end) {
            return Ok(None);
        }
        Ok(self.ahead.pop_front())
    }
}
