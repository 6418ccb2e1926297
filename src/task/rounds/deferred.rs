//! What appends have changed beyond their local views while their task could take no input. It is released in the
//! task's next round, so an append never waits for a round, and never keeps one from ending.
//!
//! State, beside the checkpoint: `number -> a commit's sequence, (receiver, message)...`.

use std::collections::VecDeque;

use crate::exchange::Outbox;
use crate::row::{Corrupt, packed};
use crate::state::{Namespace, Overlay, Result, Scan, StoreId};

const STORE: u8 = 6;
/// Past this, appends wait for the round.
const MAX_BYTES: usize = 64 << 20;

fn store() -> StoreId {
    Namespace::CHECKPOINT.store(STORE)
}

/// Each has a number of its own. Using the same few again lets compaction forget their tombstones.
fn key(number: i64) -> Vec<u8> {
    store().key(&packed::integer(number))
}

struct Entry {
    number: i64,
    /// Of the commit that made it.
    sequence: u64,
    bytes: usize,
}

#[derive(Default)]
pub struct Deferred {
    /// The oldest first.
    entries: VecDeque<Entry>,
    bytes: usize,
}

impl Deferred {
    pub fn load(state: &Overlay) -> Result<Self> {
        let mut this = Self::default();
        state.scan(&store().0, &store().key(&[packed::AFTER]), &mut |key, mut value| {
            let number = packed::take_integer(&mut &key[store().0.len()..])?;
            let bytes = value.len();
            this.note(Entry { number, sequence: packed::take_integer(&mut value)?, bytes });
            Ok(true)
        })?;
        Ok(this)
    }

    fn note(&mut self, entry: Entry) {
        self.bytes += entry.bytes;
        self.entries.push_back(entry);
    }

    /// The commit that made the oldest entry.
    pub fn since(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.sequence)
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub fn push(&mut self, sequence: u64, outbox: Outbox, state: &mut Overlay) {
        if outbox.is_empty() {
            return;
        }
        let mut value = Vec::new();
        packed::put_integer(&mut value, sequence);
        for (receiver, message) in outbox.into_messages() {
            packed::put_integer(&mut value, receiver);
            packed::put_blob(&mut value, &message);
        }
        let number = self.entries.back().map_or(0, |last| last.number + 1);
        state.put(&key(number), &value);
        self.note(Entry { number, sequence, bytes: value.len() });
    }

    /// The oldest commits' messages, up to about `bytes`.
    pub fn release(&mut self, bytes: usize, state: &mut Overlay) -> Result<Outbox> {
        let mut outbox = Outbox::default();
        while outbox.bytes() < bytes
            && let Some(Entry { number, bytes: released, .. }) = self.entries.pop_front()
        {
            self.bytes -= released;
            let mut value = state.get(&key(number))?.ok_or(Corrupt("the changes of an append are lost"))?;
            packed::skip(&mut value)?;
            while !value.is_empty() {
                let receiver = packed::take_integer(&mut value)?;
                outbox.append(receiver, packed::take_blob(&mut value)?.to_vec());
            }
            state.delete(&key(number));
        }
        Ok(outbox)
    }
}
