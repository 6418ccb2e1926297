//! When a worker has taken in enough for one commit.
//!
//! What it holds grows during the commit, by as much as the topology makes of it: each store on a row's
//! way adds a write and a changelog record. So the limit follows the growth of the last full commit.

use crate::plan::Plan;
use crate::runtime::Settings;

/// The growth that the memory budget allows for.
const EXPECTED_GROWTH: usize = 4;
/// The limit is at least the budget divided by this. A fan-out is done in bounded steps, and must not starve the
/// commits after it.
const LEAST_SHARE: usize = 16;

pub struct CommitSizeLimit {
    budget: usize,
    limit: usize,
    /// What was held when the commit under way was begun for being full.
    held: Option<usize>,
}

impl CommitSizeLimit {
    pub fn new(plan: &Plan, settings: &Settings) -> Self {
        let budget = settings.pending_budget();
        let depth = plan.relations.keys().map(|relation| plan.exchanges_to(relation)).max().unwrap_or(1);
        Self { budget, limit: budget / depth.clamp(1, LEAST_SHARE), held: None }
    }

    pub fn bytes(&self) -> usize {
        self.limit
    }

    pub fn is_reached(&mut self, held: usize) -> bool {
        let is_reached = held > self.limit;
        self.held = is_reached.then_some(held);
        is_reached
    }

    pub fn note_commit(&mut self, peak_bytes: usize) {
        if let Some(held) = self.held.take() {
            let fitting = held as f64 * (EXPECTED_GROWTH * self.budget) as f64 / peak_bytes as f64;
            self.limit = (fitting as usize).clamp(self.budget / LEAST_SHARE, self.budget.min(2 * self.limit));
        }
    }
}
