//! Finds how much of an expiring changelog can go.
//!
//! A mark is an offset, with the latest expiry of all that was written before it. Once time has
//! passed that, the log is trimmed to the mark, and a new one is set. So it holds at most two
//! lifetimes of records, and never loses a live one, however long event time stalls.
//!
//! One record dated in the far future would hold every mark up. Such entries are listed instead, and
//! written again behind each new mark.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::row::packed;
use crate::state::{Expiry, Namespace, Overlay, Result, Scan, StoreId};

/// Writing more than this again would cost too much, so further ones do hold the marks up.
const MAX_LISTED: u32 = 10_000;
pub const LIST_STORE: u8 = u8::MAX;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trim {
    /// No record before this offset is needed.
    pub before: i64,
    mark: i64,
    /// By store: the latest expiry before the mark, and the latest of all.
    marked: BTreeMap<u8, i64>,
    latest: BTreeMap<u8, i64>,
    listed: u32,
}

impl Trim {
    /// Call once a commit's writes are all made. They will go to the changelog after `end`, which is `None` while
    /// the changelog has entries that time does not expire.
    pub fn update(
        &mut self,
        namespace: Namespace,
        end: Option<i64>,
        horizons: &[(Expiry, i64)],
        event_limit: i64,
        state: &mut Overlay,
    ) -> Result<()> {
        let list = namespace.store(LIST_STORE);
        let rule = |index: u8| horizons.iter().find(|(expiry, _)| expiry.store == namespace.store(index));
        let has_mark_expired =
            self.marked.iter().all(|(&index, latest)| rule(index).is_none_or(|(_, horizon)| latest <= horizon));
        if has_mark_expired && let Some(end) = end {
            self.before = self.mark;
            if self.latest != self.marked {
                self.mark = end;
                self.marked = self.latest.clone();
                self.write_listed_again(list, state)?;
            }
        }
        let mut distant = Vec::new();
        for (key, value) in state.changes(namespace) {
            let store = key[0];
            let Some((expiry, _)) = rule(store) else { continue };
            let Some(value) = value else { continue };
            let expires_at = expiry.of(&key[1..], value);
            if expires_at > event_limit.saturating_add(expiry.reach) {
                distant.push((expires_at, key.to_vec()));
            } else {
                self.note(store, expires_at);
            }
        }
        for (expires_at, key) in distant {
            let listing = list.key(&key);
            if state.get(&listing)?.is_some() {
                continue;
            }
            if self.listed == MAX_LISTED {
                self.note(key[0], expires_at);
            } else {
                state.put(&listing, &[]);
                self.listed += 1;
            }
        }
        Ok(())
    }

    pub fn forget_offsets(&mut self) {
        self.before = 0;
        self.mark = 0;
    }

    /// For a changelog that may get another's entries too.
    pub fn cover(&mut self, other: &Self) {
        other.latest.iter().for_each(|(&store, &latest)| self.note(store, latest));
        self.listed = MAX_LISTED.min(self.listed + other.listed);
    }

    fn note(&mut self, store: u8, expires_at: i64) {
        let latest = self.latest.entry(store).or_insert(expires_at);
        *latest = expires_at.max(*latest);
    }

    /// Empties the list. The entries that are still distant are then listed anew, as any write is.
    fn write_listed_again(&mut self, list: StoreId, state: &mut Overlay) -> Result<()> {
        let mut keys = Vec::new();
        if self.listed > 0 {
            self.listed = 0;
            state.scan(&list.0, &list.key(&[packed::AFTER]), &mut |key, _| {
                keys.push(key.to_vec());
                Ok(true)
            })?;
        }
        for listing in keys {
            let key = [&list.namespace().0, &listing[list.0.len()..]].concat();
            let value = state.get(&key)?.map(<[u8]>::to_vec);
            state.set(&key, value.as_deref());
            state.delete(&listing);
        }
        Ok(())
    }
}
