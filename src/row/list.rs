//! A view's changes, for those who follow it: for each key of its store, the rows before and the rows after.
//!
//! ```text
//! change: key as a blob, the rows before as a blob, the rows after as a blob
//! rows:   copies, row as a blob, copies, row as a blob, ...
//! ```
//!
//! A stream's changes have an empty key, and no rows before.

use std::sync::Arc;

use super::{Corrupt, packed};

/// Small, so that a follower who stalls keeps little alive.
const CHUNK_BYTES: usize = 32 << 10;

/// Some whole changes, shared by all followers.
pub type Chunk = Arc<[u8]>;

#[derive(Clone, Copy)]
pub struct RowChange<'a> {
    pub key: &'a [u8],
    pub before: &'a [u8],
    pub after: &'a [u8],
}

impl<'a> RowChange<'a> {
    pub fn put(&self, out: &mut Vec<u8>) {
        for part in [self.key, self.before, self.after] {
            packed::put_blob(out, part);
        }
    }

    pub fn all_in(mut chunk: &'a [u8]) -> Result<Vec<Self>, Corrupt> {
        let mut changes = Vec::new();
        while !chunk.is_empty() {
            let mut part = || packed::take_blob(&mut chunk);
            changes.push(Self { key: part()?, before: part()?, after: part()? });
        }
        Ok(changes)
    }
}

/// Adds a row to one side of a change. A join can make millions of `copies` at once.
pub fn put_copies(rows: &mut Vec<u8>, row: &[u8], copies: u64) {
    packed::put_integer(rows, copies);
    packed::put_blob(rows, row);
}

/// The next row of one side of a change, with its copies.
pub fn take_copies<'a>(rows: &mut &'a [u8]) -> Result<(&'a [u8], u64), Corrupt> {
    let copies = packed::take_integer(rows)?;
    Ok((packed::take_blob(rows)?, copies))
}

#[derive(Default)]
pub struct ChangeList {
    chunks: Vec<Chunk>,
    open: Vec<u8>,
    sealed_bytes: usize,
}

impl ChangeList {
    pub fn push(&mut self, change: RowChange) {
        change.put(&mut self.open);
        if self.open.len() >= CHUNK_BYTES {
            self.seal();
        }
    }

    fn seal(&mut self) {
        if !self.open.is_empty() {
            self.sealed_bytes += self.open.len();
            self.chunks.push(std::mem::take(&mut self.open).into());
        }
    }

    pub fn bytes(&self) -> usize {
        self.sealed_bytes + self.open.len()
    }

    pub fn has_whole_chunk(&self) -> bool {
        !self.chunks.is_empty()
    }

    pub fn chunks(&mut self) -> &[Chunk] {
        self.seal();
        &self.chunks
    }

    pub fn into_chunks(mut self) -> Vec<Chunk> {
        self.seal();
        self.chunks
    }
}
