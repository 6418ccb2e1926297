//! Tells from the tasks' checkpoints whether a round has ended.
//!
//! It has once every task has closed its input, every message has been received, no work is left, and every clock
//! and watermark is where the round's input puts it. Nothing can then happen in the round any more, so it does not
//! matter that the checkpoints are read one at a time.

use std::sync::Arc;

use crate::plan::{Clock, LookupTurn, Plan};
use crate::task::watermarks::{global_watermark, is_due, own_target};
use crate::task::{Checkpoint, Moment, Stage};

/// What a round waits for at a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outstanding {
    Input,
    Work,
    Messages,
    Time,
    Lookup(LookupTurn),
}

impl Outstanding {
    pub const REASONS: [&str; 4] = ["input", "work", "messages", "time"];

    /// As `/v1/status` and the metrics name it.
    pub fn reason(self) -> &'static str {
        let [input, work, messages, time] = Self::REASONS;
        match self {
            Self::Input => input,
            Self::Work | Self::Lookup(_) => work,
            Self::Messages => messages,
            Self::Time => time,
        }
    }
}

/// The latest round that any of them has joined, and whether one of them knows that it has ended.
pub fn latest_round<'a>(checkpoints: impl Iterator<Item = &'a Checkpoint>) -> (u64, bool) {
    checkpoints.map(|checkpoint| (checkpoint.round, checkpoint.stage == Stage::Ended)).max().unwrap_or((0, true))
}

/// The last round that these checkpoints show to have ended.
pub fn ended_round(plan: &Plan, checkpoints: &[Option<Arc<Checkpoint>>], moment: Moment) -> u64 {
    let (round, has_ended) = latest_round(checkpoints.iter().flatten().map(Arc::as_ref));
    if has_ended || outstanding(plan, checkpoints, round, moment).is_empty() { round } else { round.saturating_sub(1) }
}

pub fn has_closed(checkpoint: &Checkpoint, round: u64) -> bool {
    checkpoint.round == round && checkpoint.stage != Stage::Open
}

/// Whether any task has closed the round early.
pub fn is_partial<'a>(mut checkpoints: impl Iterator<Item = &'a Checkpoint>, round: u64) -> bool {
    checkpoints.any(|checkpoint| has_closed(checkpoint, round) && checkpoint.is_partial)
}

/// The tasks that the round waits for first. There are none once it has ended.
pub fn outstanding(
    plan: &Plan,
    checkpoints: &[Option<Arc<Checkpoint>>],
    round: u64,
    moment: Moment,
) -> Vec<(u32, Outstanding)> {
    let is_partial = is_partial(checkpoints.iter().flatten().map(Arc::as_ref), round);
    let is_open = |checkpoint: &Option<Arc<Checkpoint>>| {
        !checkpoint.as_ref().is_some_and(|it| has_closed(it, round) && it.is_partial == is_partial)
    };
    let open = (0u32..).zip(checkpoints).filter(|(_, checkpoint)| is_open(checkpoint));
    let mut found = Vec::from_iter(open.map(|(task, _)| (task, Outstanding::Input)));
    if !found.is_empty() {
        return found;
    }
    let all = Vec::from_iter(checkpoints.iter().flatten().map(Arc::as_ref));
    for (task, checkpoint) in (0u32..).zip(&all) {
        let lacks_messages =
            |(sender, theirs): (u32, &&Checkpoint)| theirs.sent.get(&task) != checkpoint.received.get(&sender);
        if checkpoint.is_behind && checkpoint.stage == Stage::Closed {
            found.push((task, Outstanding::Work));
        } else if (0u32..).zip(&all).any(lacks_messages) {
            found.push((task, Outstanding::Messages));
        }
    }
    if found.is_empty() {
        found.extend(behind_in_time(plan, &all, moment).map(|task| (task, Outstanding::Time)));
    }
    if found.is_empty() {
        let awaited = (0u32..).zip(&all).filter_map(|(task, checkpoint)| Some((task, checkpoint.awaited_lookup?)));
        let in_this_round = awaited.filter(|(_, turn)| !(is_partial && turn.is_lagging));
        found.extend(in_this_round.map(|(task, turn)| (task, Outstanding::Lookup(turn))));
    }
    found
}

/// The time that `now()` may move on to.
pub fn agreed_clock<'a>(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> Option<i64> {
    checkpoints.into_iter().map(|checkpoint| checkpoint.read_as_of_ms).min().flatten()
}

fn behind_in_time<'a>(plan: &'a Plan, all: &'a [&Checkpoint], moment: Moment) -> impl Iterator<Item = u32> + 'a {
    let clock_ms = agreed_clock(all.iter().copied());
    // A node on the wall clock moves in the same commit as its task's clock.
    let timings = plan.timings().filter(|(_, timing)| !matches!(timing.clock, Clock::Wall));
    let given = Vec::from_iter(timings.map(|(node, _)| (node, global_watermark(plan, node, all, moment, clock_ms))));
    let is_behind = move |own: &Checkpoint| {
        own.clock_ms < clock_ms
            || given.iter().any(|&(node, given)| is_due(plan, node, own, own_target(plan, node, own, given)))
    };
    (0u32..).zip(all).filter(move |(_, own)| is_behind(own)).map(|(task, _)| task)
}
