//! Each side's changes, packed and held until the join's next flush.

use arrow::array::Array;

use super::output::Output;
use crate::operator::{Context, PENDING_OVERHEAD};
use crate::plan::{Join, Method, RIGHT};
use crate::row::{Batch, Weight, packed};
use crate::state::Result;

/// A change to one side. Its entry is the side's time, if it has one, and its row.
pub struct Change {
    pub bytes: Vec<u8>,
    /// The first 16 of `bytes`, which decide most comparisons without following the pointer.
    head: u128,
    key_length: usize,
    pub side: usize,
    pub weight: Weight,
}

impl Change {
    pub fn new(bytes: Vec<u8>, key_length: usize, side: usize, weight: Weight) -> Self {
        let head = u128::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        Self { bytes, head, key_length, side, weight }
    }

    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length]
    }

    pub fn entry(&self) -> &[u8] {
        &self.bytes[self.key_length..]
    }

    /// For a side that has a time.
    pub fn time(&self) -> Result<i64> {
        Ok(packed::take_integer(&mut self.entry())?)
    }

    pub fn put_summary(&self, out: &mut Vec<u8>) {
        put_summary(self.side, self.weight, self.entry(), out);
    }
}

pub fn put_summary(side: usize, weight: Weight, entry: &[u8], out: &mut Vec<u8>) {
    packed::put_integer(out, side as u8);
    packed::put_integer(out, weight);
    out.extend_from_slice(entry);
}

/// The changes since the last flush.
#[derive(Default)]
pub struct Changes {
    pub own: Vec<Change>,
    pub received: Vec<Change>,
    pub bytes: usize,
}

impl Changes {
    pub fn add(&mut self, plan: &Join, side: usize, rows: &Batch, cx: &mut Context) -> Result<()> {
        pack_changes(plan, side, rows, cx, |bytes, key_length, weight| {
            self.bytes += bytes.len() + PENDING_OVERHEAD;
            self.own.push(Change::new(bytes.to_vec(), key_length, side, weight));
        })
    }

    pub fn receive(&mut self, key: &[u8], mut summary: &[u8]) -> Result<()> {
        let side = packed::take_integer::<u8>(&mut summary)?;
        let weight = packed::take_integer(&mut summary)?;
        self.bytes += key.len() + summary.len() + PENDING_OVERHEAD;
        self.received.push(Change::new([key, summary].concat(), key.len(), usize::from(side).min(RIGHT), weight));
        Ok(())
    }

    /// Sends the changes whose keys belong to other tasks, and moves the rest to `received`.
    pub fn dispatch(&mut self, plan: &Join, cx: &mut Context) -> Result<()> {
        for change in consolidated(std::mem::take(&mut self.own)) {
            if cx.send_home(&plan.keyed, change.key(), |out| change.put_summary(out))? {
                self.bytes -= change.bytes.len() + PENDING_OVERHEAD;
            } else {
                self.received.push(change);
            }
        }
        Ok(())
    }

    /// Gives what has been received, consolidated.
    pub fn take(&mut self) -> Vec<Change> {
        consolidated(std::mem::take(self).received)
    }
}

/// Gives `each` every row's key and entry, the key's length, and its weight. A row with a NULL in its key or
/// time can match nothing, so it goes no further.
pub fn pack_changes(
    plan: &Join,
    side: usize,
    rows: &Batch,
    cx: &mut Context,
    mut each: impl FnMut(&[u8], usize, Weight),
) -> Result<()> {
    let own = &plan.sides[side];
    let header = match &plan.method {
        Method::AsOf { header, .. } if side == RIGHT => header.as_slice(),
        _ => &[],
    };
    let keys = rows.packer(&own.key);
    let entries = rows.packer(&[own.time.as_slice(), header, &own.row].concat());
    let nulls: Vec<_> =
        own.key[plan.null_safe..].iter().chain(&own.time).filter_map(|&column| rows.columns[column].nulls()).collect();
    let mut output = Output::new(plan);
    let only_row = rows.packer(&own.row);
    let mut bytes = Vec::new();
    for (row, &weight) in rows.weights.iter().enumerate() {
        let has_null = nulls.iter().any(|nulls| nulls.is_null(row));
        if !has_null {
            let key_length = keys.pack(row, &mut bytes).len();
            entries.put(row, &mut bytes);
            each(&bytes, key_length, weight);
        } else if own.is_preserved {
            output.unpaired(side, weight, only_row.pack(row, &mut bytes), false, cx)?;
        }
    }
    output.finish(cx)
}

/// In order of key, side and entry. The right side is first, so that a left row that came with its
/// match is never unmatched.
pub fn consolidated(mut changes: Vec<Change>) -> Vec<Change> {
    // No packed key is a prefix of another.
    changes.sort_by(|a, b| {
        if a.side == b.side {
            (a.head, &a.bytes).cmp(&(b.head, &b.bytes))
        } else {
            a.key().cmp(b.key()).then(b.side.cmp(&a.side))
        }
    });
    changes.dedup_by(|next, kept| {
        let is_same = (next.side, next.head, &next.bytes) == (kept.side, kept.head, &kept.bytes);
        if is_same {
            kept.weight += next.weight;
        }
        is_same
    });
    changes.retain(|change| change.weight != 0);
    changes
}
