//! The receiving side: puts messages together from their records, and checks their numbers.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use super::{Counts, VERSION};
use crate::row::{Corrupt, packed};
use crate::state::StoreId;

const LOST: Corrupt = Corrupt("records are missing from the repartition topic");
const FOREIGN: Corrupt = Corrupt("the repartition topic holds a record that viewstream did not write");

#[derive(Default)]
pub struct Inbox {
    /// The records that have been fetched and not yet taken, each with its offset.
    waiting: VecDeque<(i64, Vec<u8>)>,
    /// Messages of which only some parts have been taken, by sender.
    unfinished: BTreeMap<u32, Unfinished>,
}

struct Unfinished {
    first_offset: i64,
    parts: u64,
    bytes: Vec<u8>,
}

/// Takes a record's sender, and its message's number.
fn take_header(record: &mut &[u8]) -> Result<(u32, u64), Corrupt> {
    *record = record.strip_prefix(&[VERSION]).ok_or(FOREIGN)?;
    Ok((packed::take_integer(record)?, packed::take_integer(record)?))
}

impl Inbox {
    pub fn push(&mut self, offset: i64, record: &[u8]) {
        self.waiting.push_back((offset, record.to_vec()));
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether the next record is of a later message than the one that is due.
    pub fn has_gap(&self, received: &Counts) -> bool {
        let header = self.waiting.front().and_then(|(_, record)| take_header(&mut record.as_slice()).ok());
        header.is_some_and(|(sender, number)| number > received.get(&sender).copied().unwrap_or(0) + 1)
    }

    /// The next record and its offset, if `is_wanted` says so of its sender and number, or if it has neither.
    pub fn pop_if(&mut self, is_wanted: impl Fn(u32, u64) -> bool) -> Option<(i64, Vec<u8>)> {
        self.waiting.pop_front_if(|(_, record)| match take_header(&mut record.as_slice()) {
            Ok((sender, number)) => is_wanted(sender, number),
            Err(_) => true,
        })
    }

    /// Takes a record, and gives the message that it completes, counting that in `received`.
    pub fn accept<'a>(
        &mut self,
        offset: i64,
        record: &'a [u8],
        received: &mut Counts,
    ) -> Result<Option<Cow<'a, [u8]>>, Corrupt> {
        let mut slice = record;
        let (sender, number) = take_header(&mut slice)?;
        let part: u64 = packed::take_integer(&mut slice)?;
        let parts: u64 = packed::take_integer(&mut slice)?;
        let count = received.get(&sender).copied().unwrap_or(0);
        if number <= count {
            return Ok(None);
        }
        let next_part = self.unfinished.get(&sender).map_or(0, |message| message.parts);
        if number != count + 1 || part != next_part {
            return Err(LOST);
        }
        let mut message = Cow::Borrowed(slice);
        if parts > 1 {
            let held = self.unfinished.entry(sender).or_insert(Unfinished {
                first_offset: offset,
                parts: 0,
                bytes: Vec::new(),
            });
            held.bytes.extend_from_slice(slice);
            held.parts += 1;
            if held.parts < parts {
                return Ok(None);
            }
            message = Cow::Owned(std::mem::take(&mut held.bytes));
            self.unfinished.remove(&sender);
        }
        received.insert(sender, number);
        Ok(Some(message))
    }

    /// Where a restart must go on from, having read up to `next`: unfinished messages are not stored.
    pub fn resume_offset(&self, next: i64) -> i64 {
        let first_waiting = self.waiting.front().map_or(next, |(offset, _)| *offset);
        self.unfinished.values().map(|message| message.first_offset).min().unwrap_or(first_waiting)
    }
}

/// A message's store ids, keys and summaries.
pub fn entries(mut message: &[u8]) -> impl Iterator<Item = Result<(StoreId, &[u8], &[u8]), Corrupt>> {
    std::iter::from_fn(move || {
        let (store, rest) = message.split_first_chunk()?;
        message = rest;
        let key = packed::take_blob(&mut message);
        Some(key.and_then(|key| Ok((StoreId(*store), key, packed::take_blob(&mut message)?))))
    })
}
