//! Entries that come due in the order of their keys, which start with a time.
//!
//! State: `time, ... -> value`, in the operator's store of timers, and `store id -> cursor` beside the checkpoint.
//!
//! A timer that has fired is not deleted, since it expires. All up to the node's watermark have fired. The cursor is
//! stored only while some past the watermark have fired too.

use crate::operator::{Context, Flushed};
use crate::row::{Watermark, packed};
use crate::state::{Namespace, Result, Scan, StoreId};

const CHUNK_BYTES: usize = 64 << 10;
/// In [`Namespace::CHECKPOINT`].
pub const CURSORS_STORE: u8 = 1;

/// A timer's key, without the store's id, and its value.
pub type Timer = (Vec<u8>, Vec<u8>);

pub struct Timers {
    store: StoreId,
    /// Which of a [`Watermark`]'s readings they go by.
    due: fn(Watermark) -> Option<i64>,
    /// Keys before this have fired. `None` until it has been read.
    cursor: Option<Vec<u8>>,
    is_cursor_stored: bool,
    /// No timer is set for before this.
    pub next: Option<i64>,
}

/// A key after those of all the timers up to `time`.
fn key_after(time: Option<i64>) -> Vec<u8> {
    time.map_or_else(Vec::new, |time| [packed::integer(time), vec![packed::AFTER]].concat())
}

impl Timers {
    pub fn new(store: StoreId, due: fn(Watermark) -> Option<i64>) -> Self {
        Self { store, due, cursor: None, is_cursor_stored: false, next: Some(i64::MIN) }
    }

    fn cursor_key(&self) -> Vec<u8> {
        Namespace::CHECKPOINT.store(CURSORS_STORE).key(&self.store.0)
    }

    fn cursor(&mut self, cx: &mut Context) -> Result<&mut Vec<u8>> {
        if self.cursor.is_none() {
            let stored = cx.state.get(&self.cursor_key())?.map(<[u8]>::to_vec);
            self.is_cursor_stored = stored.is_some();
            let at_watermark = key_after((self.due)(cx.watermark));
            self.cursor = Some(stored.unwrap_or_default().max(at_watermark));
        }
        Ok(self.cursor.get_or_insert_default())
    }

    pub fn has_fired(&mut self, key: &[u8], cx: &mut Context) -> Result<bool> {
        Ok(key < self.cursor(cx)?.as_slice())
    }

    pub fn get(&self, key: &[u8], cx: &mut Context) -> Result<Option<Vec<u8>>> {
        Ok(cx.state.get(&self.store.key(key))?.map(<[u8]>::to_vec))
    }

    /// The timer must not have fired.
    pub fn set(&mut self, key: &[u8], value: Option<Vec<u8>>, cx: &mut Context) -> Result<()> {
        let time: i64 = packed::take_integer(&mut { key })?;
        self.next = Some(self.next.map_or(time, |next| next.min(time)));
        cx.state.set(&self.store.key(key), value.as_deref());
        Ok(())
    }

    /// Gives `each` the timers that are due by the target, some at a time, until the allowance is spent.
    pub fn fire(
        &mut self,
        cx: &mut Context,
        mut each: impl FnMut(&mut Self, Vec<Timer>, &mut Context) -> Result<()>,
    ) -> Result<Flushed> {
        let until = (self.due)(cx.target);
        while self.next.is_some() && self.next <= until {
            if cx.is_spent() {
                self.store_cursor(cx)?;
                return Ok(Flushed::More);
            }
            let chunk = self.take_due(until, cx)?;
            for (key, value) in &chunk {
                cx.spend(key.len() + value.len());
            }
            each(self, chunk, cx)?;
        }
        // A cursor that is further still was left by an owner whose wall clock was ahead.
        let reached = key_after(until);
        if *self.cursor(cx)? <= reached {
            self.cursor = Some(reached);
            if self.is_cursor_stored {
                self.is_cursor_stored = false;
                cx.state.delete(&self.cursor_key());
            }
        }
        Ok(Flushed::Done)
    }

    /// Call if the node stays at its watermark, though timers past that have fired.
    pub fn store_cursor(&mut self, cx: &mut Context) -> Result<()> {
        let cursor = self.cursor(cx)?.clone();
        cx.state.put(&self.cursor_key(), &cursor);
        self.is_cursor_stored = true;
        Ok(())
    }

    fn take_due(&mut self, until: Option<i64>, cx: &mut Context) -> Result<Vec<Timer>> {
        let store = self.store;
        let mut chunk = Vec::new();
        let mut bytes = 0;
        let mut next = None;
        let cursor = self.cursor(cx)?;
        cx.state.scan(&store.key(cursor), &store.key(&[packed::AFTER]), &mut |key, value| {
            let key = &key[store.0.len()..];
            let time = Some(packed::take_integer(&mut { key })?);
            if time > until || bytes > CHUNK_BYTES {
                next = time;
                return Ok(false);
            }
            bytes += key.len() + value.len();
            chunk.push((key.to_vec(), value.to_vec()));
            Ok(true)
        })?;
        if let Some((last, _)) = chunk.last() {
            *cursor = packed::just_after(last);
        }
        self.next = next;
        Ok(chunk)
    }
}
