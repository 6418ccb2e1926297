//! Notes which row a table's topic has for each key, so that the table can publish only those of its own that differ.
//!
//! State: `packed key -> digest of its record`, at the key's home. The table's publisher deletes them.

use arrow::array::{Array, AsArray};
use sha2::{Digest, Sha256};

use crate::operator::{Context, Flushed, Operator, PENDING_OVERHEAD, Pending};
use crate::plan::{Keyed, Prune};
use crate::row::Batch;
use crate::state::Result;

/// In place of a digest: the table has published the key since it began to compare, so the topic is right.
pub const IS_PUBLISHED: &[u8] = &[0];

pub fn record_digest(key: &[u8], value: &[u8]) -> [u8; 16] {
    let sha256 =
        Sha256::new().chain_update((key.len() as u64).to_be_bytes()).chain_update(key).chain_update(value).finalize();
    std::array::from_fn(|at| sha256[at])
}

pub struct TopicDigests {
    keyed: Keyed,
    /// An empty digest is a delete.
    pending: Pending<Vec<u8>>,
    pending_bytes: usize,
}

impl TopicDigests {
    pub fn new(plan: &Prune) -> Self {
        Self { keyed: plan.keyed.clone(), pending: Pending::default(), pending_bytes: 0 }
    }
}

impl Operator for TopicDigests {
    fn apply(&mut self, _: usize, records: &Batch, _: &mut Context) -> Result<()> {
        let [keys, digests] = [1, 3].map(|column| records.columns[column].as_binary::<i32>());
        (0..records.len())
            .filter(|&row| keys.is_valid(row))
            .try_for_each(|row| self.receive(keys.value(row), digests.value(row)))
    }

    fn dispatch(&mut self, cx: &mut Context) -> Result<()> {
        cx.dispatch(&self.keyed, (&mut self.pending, &mut self.pending_bytes), |digest, out| {
            out.extend_from_slice(digest)
        })
    }

    fn receive(&mut self, key: &[u8], digest: &[u8]) -> Result<()> {
        self.pending_bytes += key.len() + digest.len() + PENDING_OVERHEAD;
        self.pending.insert(key.into(), digest.to_vec());
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        self.pending_bytes = 0;
        for (key, digest) in std::mem::take(&mut self.pending) {
            let key = self.keyed.store.key(&key);
            if cx.state.get(&key)? != Some(IS_PUBLISHED) {
                cx.state.set(&key, (!digest.is_empty()).then_some(&digest));
            }
        }
        Ok(Flushed::Done)
    }

    fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }
}
