//! Changes to a published table, as they are held and stored: `key, flags, the row before, the row after`.

use crate::row::{Corrupt, packed};

const HAS_ROWS: u8 = 1;
const WAS_ON_TOPIC: u8 = 2;
const IS_REPEATED: u8 = 4;

/// All that has happened to one key. An empty row means none: a real one is never empty, since a view has a column.
#[derive(Clone, Copy, Default)]
pub struct KeyChange<'a> {
    /// The start of the row's window, if it has one, and then its key. Changes are published in this order.
    pub key: &'a [u8],
    /// The row before, and the row after.
    pub rows: Option<[&'a [u8]; 2]>,
    /// The topic had the key before the view was built, so it needs a delete even if the view never had the row.
    pub was_on_topic: bool,
    /// The topic may have any row for the key, so it needs this one even if it has not changed.
    pub is_repeated: bool,
}

impl<'a> KeyChange<'a> {
    pub fn take(input: &mut &'a [u8]) -> Result<Self, Corrupt> {
        let key = packed::take_blob(input)?;
        let flags: u8 = packed::take_integer(input)?;
        let rows = [packed::take_blob(input)?, packed::take_blob(input)?];
        Ok(Self {
            key,
            rows: (flags & HAS_ROWS != 0).then_some(rows),
            was_on_topic: flags & WAS_ON_TOPIC != 0,
            is_repeated: flags & IS_REPEATED != 0,
        })
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        let flags = HAS_ROWS * u8::from(self.rows.is_some())
            + WAS_ON_TOPIC * u8::from(self.was_on_topic)
            + IS_REPEATED * u8::from(self.is_repeated);
        packed::put_blob(out, self.key);
        packed::put_integer(out, flags);
        for row in self.rows.unwrap_or_default() {
            packed::put_blob(out, row);
        }
    }

    pub fn followed_by(self, later: Self) -> Self {
        let rows = match (self.rows, later.rows) {
            (Some([before, _]), Some([_, after])) => Some([before, after]),
            (earlier, later) => earlier.or(later),
        };
        Self {
            key: self.key,
            rows,
            was_on_topic: self.was_on_topic || later.was_on_topic,
            is_repeated: self.is_repeated || later.is_repeated,
        }
    }

    /// The row that the topic must be given, if it must be given any. An empty one is a delete.
    pub fn news(&self) -> Option<&'a [u8]> {
        let [before, after] = self.rows?;
        (before != after || self.is_repeated || (after.is_empty() && self.was_on_topic)).then_some(after)
    }
}

/// In the order in which they were made.
#[derive(Clone, Default)]
pub struct RowChanges(Vec<u8>);

impl RowChanges {
    pub fn push(&mut self, change: KeyChange) {
        change.put(&mut self.0);
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = KeyChange<'_>> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || KeyChange::take(&mut rest).ok())
    }

    /// In key order, each key once.
    pub fn merged(&self) -> Vec<KeyChange<'_>> {
        let mut changes = Vec::from_iter(self.iter());
        changes.sort_by_key(|change| change.key);
        changes.dedup_by(|later, earlier| {
            let is_same = later.key == earlier.key;
            if is_same {
                *earlier = earlier.followed_by(*later);
            }
            is_same
        });
        changes
    }
}
