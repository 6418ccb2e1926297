//! What a task knows of its round besides its checkpoint. None of it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pin::Unshown;
use crate::broker::Partition;
use crate::plan::LookupTurn;
use crate::task::checkpoint::Announcement;

pub type StoppingOffsets = Arc<BTreeMap<Partition, i64>>;

#[derive(Default)]
pub struct RoundState {
    /// Instances that read only format 1 know nothing of rounds.
    pub has_rounds: bool,
    /// The task's last commit before it found that messages are missing.
    pub gap_seen_at: Option<u64>,
    /// Whether what the task has committed is a consistent state.
    pub is_consistent: bool,
    /// See [`CommitState::is_isolated`](crate::operator::CommitState::is_isolated).
    pub is_isolated: bool,
    /// Whether it has been given a source's records since its last commit.
    pub has_input: bool,
    /// The lookups up to this one have all their tables' changes of this round.
    pub settled_lookup: Option<LookupTurn>,
    pub stopping_offsets: Option<StoppingOffsets>,
    pub unshown: Option<Unshown>,
    pub announcement: Announcement,
}
