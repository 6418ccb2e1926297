//! The work of a symmetric join, as it is kept in its backlog.

use crate::operator::weights::packed_weight;
use crate::plan::{Join, LEFT, Method};
use crate::row::{Weight, packed};
use crate::state::Result;

/// A stored row, or a change to one.
#[derive(Clone)]
pub struct Entry {
    pub weight: Weight,
    pub matches: Weight,
    /// Zero if the join has no bounds.
    pub time: i64,
    pub bytes: Vec<u8>,
    row_start: usize,
}

impl Entry {
    pub fn new(weight: Weight, matches: Weight, bytes: &[u8], has_time: bool) -> Result<Self> {
        let mut row = bytes;
        let time = if has_time { packed::take_integer(&mut row)? } else { 0 };
        Ok(Self { weight, matches, time, row_start: bytes.len() - row.len(), bytes: bytes.to_vec() })
    }

    pub fn row(&self) -> &[u8] {
        &self.bytes[self.row_start..]
    }

    /// `None` once the row has no copies left.
    pub fn stored_value(&self) -> Option<Vec<u8>> {
        if self.weight <= 0 {
            return None;
        }
        let mut value = packed_weight(self.weight);
        packed::put_integer(&mut value, self.matches);
        Some(value)
    }
}

/// Changes to one side of one key, in order of time, and how far through the other side they are.
pub struct Job {
    pub side: usize,
    pub key: Vec<u8>,
    /// The other side's entries before this are done.
    pub cursor: Vec<u8>,
    /// How many of the changes have been paired with the entry at the cursor, if it is too large for all at once.
    pub paired: usize,
    /// For a left job whose right side is a shared table: the key's row there. Its weight is 0 if there is none.
    pub table_row: Option<Entry>,
    pub changes: Vec<Entry>,
}

impl Job {
    /// `side` and `paired` share the first integer: the side is its lowest bit.
    pub fn header(side: usize, paired: usize, key: &[u8], cursor: &[u8]) -> Vec<u8> {
        let mut out = packed::integer((side + 2 * paired) as i64);
        packed::put_blob(&mut out, key);
        packed::put_blob(&mut out, cursor);
        out
    }

    pub fn put_change(out: &mut Vec<u8>, weight: Weight, matches: Weight, entry: &[u8]) {
        packed::put_integer(out, weight);
        packed::put_integer(out, matches);
        packed::put_blob(out, entry);
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Self::header(self.side, self.paired, &self.key, &self.cursor);
        for change in self.table_row.iter().chain(&self.changes) {
            Self::put_change(&mut out, change.weight, change.matches, &change.bytes);
        }
        out
    }

    pub fn read(mut input: &[u8], plan: &Join) -> Result<Self> {
        let has_time = matches!(plan.method, Method::Symmetric { bounds: Some(_), .. });
        let input = &mut input;
        let side_and_paired: usize = packed::take_integer(input)?;
        let key = packed::take_blob(input)?.to_vec();
        let cursor = packed::take_blob(input)?.to_vec();
        let mut job = Self {
            side: side_and_paired % 2,
            paired: side_and_paired / 2,
            key,
            cursor,
            table_row: None,
            changes: Vec::new(),
        };
        while !input.is_empty() {
            let weight = packed::take_integer(input)?;
            let matches = packed::take_integer(input)?;
            job.changes.push(Entry::new(weight, matches, packed::take_blob(input)?, has_time)?);
        }
        if job.side == LEFT && plan.shared.is_some() && !job.changes.is_empty() {
            job.table_row = Some(job.changes.remove(0));
        }
        Ok(job)
    }
}
