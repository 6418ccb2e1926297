//! Committed appends whose clients wait until reads can see them.

use std::collections::VecDeque;
use std::time::Duration;

use super::batcher::AppendBatcher;
use super::in_flight::InFlightAppends;
use crate::plan::Plan;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::monitoring::metrics::Metrics;
use crate::runtime::tasks::Tasks;
use crate::runtime::{Cadence, Clock};

pub struct Unanswered {
    waiting: VecDeque<Committed>,
    /// That of the slowest relation that shows appends.
    cadence: Cadence,
}

pub struct Committed {
    pub appends: InFlightAppends,
    /// How long their commit took.
    pub took: Duration,
    /// The round that must have been shown first, if any.
    pub round: Option<u64>,
}

impl Unanswered {
    pub fn new(plan: &Plan) -> Self {
        let do_appends_lag = plan.relations.keys().any(|view| plan.is_lagging(view) && plan.shows_appends(view));
        Self { waiting: VecDeque::new(), cadence: if do_appends_lag { Cadence::WholeRound } else { Cadence::Round } }
    }

    pub fn push(&mut self, committed: Committed) {
        if committed.appends.client_count() > 0 {
            self.waiting.push_back(committed);
        }
    }

    /// Answers the clients whose appends are shown.
    pub fn answer(
        &mut self,
        batcher: &mut AppendBatcher,
        clock: &dyn Clock,
        replicas: &Replicas,
        tasks: &Tasks,
        metrics: &Metrics,
    ) {
        let is_shown = |round: u64| {
            tasks.keys().all(|&task| {
                let pins = replicas[task as usize].pins.lock();
                pins.readable(self.cadence).next().is_some_and(|pin| pin.checkpoint.round >= round)
            })
        };
        while let Some(Committed { appends, took, .. }) =
            self.waiting.pop_front_if(|committed| committed.round.is_none_or(is_shown))
        {
            batcher.await_return(replicas, clock, tasks, appends.client_count(), took);
            appends.answer_clients(metrics);
        }
    }
}
