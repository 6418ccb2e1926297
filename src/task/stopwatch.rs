//! Measures how long a task works for each source and view. Nothing but metrics depends on it.

use std::time::{Duration, Instant};

use typed_index_collections::{TiVec, ti_vec};

use crate::plan::RelationId;

pub struct Stopwatch {
    running: Option<(RelationId, Instant)>,
    times: TiVec<RelationId, Duration>,
}

impl Stopwatch {
    pub fn new(relations: usize) -> Self {
        Self { running: None, times: ti_vec![Duration::ZERO; relations] }
    }

    /// Counts the time from now on for this relation, or for none. Gives the one that it was counting for.
    pub fn switch_to(&mut self, relation: Option<RelationId>) -> Option<RelationId> {
        let previous = self.running.map(|(previous, _)| previous);
        if previous == relation {
            return previous;
        }
        #[expect(clippy::disallowed_methods, reason = "no result depends on it")]
        let now = Instant::now();
        if let Some((previous, since)) = self.running {
            self.times[previous] += now - since;
        }
        self.running = relation.map(|relation| (relation, now));
        previous
    }

    /// Gives a relation's time, which then counts from zero again.
    pub fn take(&mut self, relation: RelationId) -> Duration {
        std::mem::take(&mut self.times[relation])
    }
}
