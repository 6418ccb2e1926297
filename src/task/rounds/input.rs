//! Where a worker's tasks are in their round, taken together.

use crate::task::{Stage, Tasks};

/// That of the task which has come furthest in the round. Either all of them know that it has ended, or none does.
pub fn stage_of(tasks: &Tasks) -> Stage {
    tasks.values().map(|task| task.checkpoint.stage).max().unwrap_or(Stage::Ended)
}

/// What a commit does with the round's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoundInput {
    /// It has none.
    None,
    /// More may follow in the same round.
    Continue,
    Close,
    /// Before the lagging lookups' topics have caught up, which makes the round partial.
    CloseEarly,
}

impl RoundInput {
    pub fn is_last(self) -> bool {
        matches!(self, Self::Close | Self::CloseEarly)
    }

    /// Whether the tasks' input is closed after the commit. After a rebalance, some may have closed it already.
    pub fn closes(self, tasks: &Tasks) -> bool {
        self.is_last() || stage_of(tasks) == Stage::Closed
    }
}
