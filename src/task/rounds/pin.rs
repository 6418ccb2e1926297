//! A task's store as it was after one commit, kept for reads.

use std::sync::Arc;

use crate::broker::murmur2;
use crate::exchange::Counts;
use crate::state::{OwnedSnapshot, Snapshot, Store, Version};
use crate::task::Checkpoint;

pub struct Pin {
    snapshot: OwnedSnapshot,
    pub checkpoint: Arc<Checkpoint>,
    /// A digest of the messages that it has sent, less one of those that it has received. The digests of all
    /// tasks add up to zero if no message is on its way.
    pub balance: u64,
}

/// An odd number for each pair of tasks, which must be the same in every version.
fn weight(sender: u32, receiver: u32) -> u64 {
    let pair = [sender.to_be_bytes(), receiver.to_be_bytes()].concat();
    u64::from(murmur2(&pair)) << 1 | 1
}

impl Pin {
    /// `checkpoint` is the one that the store has now.
    pub fn new(task: u32, store: &Arc<Store>, checkpoint: Arc<Checkpoint>) -> Self {
        let digest = |counts: &Counts, weight: &dyn Fn(u32) -> u64| {
            counts.iter().fold(0u64, |sum, (&other, &count)| sum.wrapping_add(count.wrapping_mul(weight(other))))
        };
        let sent = digest(&checkpoint.sent, &|receiver| weight(task, receiver));
        let received = digest(&checkpoint.received, &|sender| weight(sender, task));
        Self { snapshot: OwnedSnapshot::of(store), checkpoint, balance: sent.wrapping_sub(received) }
    }

    pub fn store(&self) -> &Store {
        self.snapshot.store()
    }

    pub fn snapshot(&self) -> &Snapshot<'_> {
        self.snapshot.snapshot()
    }

    pub fn version(&self) -> Version {
        self.snapshot.version
    }
}

/// A consistent state that readers have not been given yet.
pub struct Unshown {
    pub pin: Arc<Pin>,
    /// Otherwise only the task's next commit shows that no other owner had gone further.
    pub is_proven: bool,
}
