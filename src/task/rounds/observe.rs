//! What a worker's tasks learn from the clock and from the other tasks' checkpoints, and what work that gives them.

use std::sync::Arc;

use super::ending::{Outstanding, is_partial, latest_round, outstanding};
use super::input::{RoundInput, stage_of};
use super::targets::Targets;
use crate::state::StateError;
use crate::task::flush::Result;
use crate::task::{Checkpoint, ClusterView, Failure, Moment, Stage, Task, Tasks};

/// Brings the tasks to the latest round, and gives them the messages that they may take.
pub fn follow_rounds(
    tasks: &mut Tasks,
    checkpoints: &[Option<Arc<Checkpoint>>],
    moment: Moment,
    may_start: bool,
) -> Result<()> {
    let Some(first) = tasks.values().next() else { return Ok(()) };
    let known = checkpoints.iter().flatten().map(Arc::as_ref).chain(tasks.values().map(Task::checkpoint));
    let (round, is_known_ended) = latest_round(known.clone());
    let is_partial = is_partial(known, round);
    let is_any_waiting = tasks.values().any(|task| task.checkpoint.stage == Stage::Closed);
    let waits_for = is_any_waiting.then(|| outstanding(&first.plan, checkpoints, round, moment));
    let is_seen_ended = waits_for.as_ref().is_some_and(Vec::is_empty);
    let first_wait = waits_for.into_iter().flatten().map(|(_, what)| what).min();
    for (&index, task) in tasks.iter_mut() {
        if task.checkpoint.round < round {
            task.settle(false);
            task.checkpoint.round = round;
            task.checkpoint.stage = Stage::Open;
        }
        if is_known_ended || is_seen_ended {
            let seen = checkpoints[index as usize].as_ref().map(|seen| seen.sequence);
            task.settle(is_seen_ended && seen == Some(task.checkpoint.sequence));
        }
        if task.checkpoint.stage == Stage::Closed {
            if let Some(Outstanding::Lookup(turn)) = first_wait {
                task.round.settled_lookup = Some(turn);
            }
            if may_start && is_partial && !task.checkpoint.is_partial {
                task.checkpoint.is_partial = true;
                task.needs_commit = true;
            }
        }
        if may_start {
            task.take_messages(checkpoints).map_err(|failure| (index, failure))?;
        }
    }
    Ok(())
}

/// A clock that follows events is never behind the greatest event time.
fn moment_of(tasks: &Tasks, cluster: &ClusterView) -> Moment {
    let mut moment = Moment { has_started: true, ..cluster.moment };
    if moment.follows_events {
        let known = cluster.checkpoints.iter().flatten().map(Arc::as_ref).chain(tasks.values().map(Task::checkpoint));
        let greatest = known.flat_map(Checkpoint::positions).filter_map(|position| position.event_time).max();
        moment.has_started = greatest.is_some();
        moment.now_ms = greatest.map_or(moment.now_ms, |greatest| moment.now_ms.max(greatest.div_euclid(1000)));
    }
    moment
}

/// Call after [`follow_rounds`], and before a commit with this input. With `may_start`, what follows is work to commit.
pub fn observe(tasks: &mut Tasks, cluster: &ClusterView, round_input: RoundInput, may_start: bool) {
    let cluster = &ClusterView { moment: moment_of(tasks, cluster), ..*cluster };
    for task in tasks.values_mut() {
        task.watermarks.observe(&task.plan, cluster, &task.checkpoint);
        let has_new_work = round_input != RoundInput::None && task.observe_input(cluster, round_input, may_start);
        task.needs_commit |= may_start && (has_new_work || task.has_round_work());
    }
    let stage = stage_of(tasks);
    let targets = match stage {
        Stage::Closed if may_start => Targets::new(tasks, cluster.checkpoints, true),
        Stage::Ended if may_start && round_input != RoundInput::None => Targets::alone(tasks, cluster.checkpoints),
        _ => return,
    };
    let is_due = |&(&index, task): &(&u32, &Task)| {
        let moves_clock = stage == Stage::Closed && targets.clock_ms > task.checkpoint.clock_ms;
        !task.needs_commit && (moves_clock || targets.are_due(tasks, index))
    };
    let due = Vec::from_iter(tasks.iter().filter(is_due).map(|(&index, _)| index));
    for (_, task) in tasks.iter_mut().filter(|(index, _)| due.contains(index)) {
        task.needs_commit = true;
    }
}

/// Call after [`observe`] if there is no work. A commit for other reasons then leaves the clock alone, so that it
/// begins no round. One is asked for if standbys lack the last consistent state.
pub fn rest(tasks: &mut Tasks, now_ms: i64) {
    for task in tasks.values_mut().filter(|task| task.checkpoint.stage == Stage::Ended) {
        task.checkpoint.read_as_of_ms = task.committed.read_as_of_ms;
        task.needs_commit |= task.is_unannounced(now_ms);
    }
}

/// Whether there would be work if the clock were to catch up with the wall.
pub fn is_clock_behind(tasks: &Tasks, cluster: &ClusterView) -> bool {
    let targets =
        Targets { committed: cluster.checkpoints, is_input_final: true, clock_ms: Some(cluster.moment.now_ms) };
    tasks.iter().any(|(&index, task)| task.checkpoint.unpublished_since.is_some() || targets.are_due(tasks, index))
}

/// Whether a commit with this input would move a source's event time on.
pub fn moves_source_time(tasks: &Tasks, committed: &[Option<Arc<Checkpoint>>], round_input: RoundInput) -> bool {
    Targets::new(tasks, committed, round_input.closes(tasks)).move_source_time(tasks)
}

impl Task {
    /// Notes that its round has ended. `is_proven` says that no other owner has done more of it.
    fn settle(&mut self, is_proven: bool) {
        if self.checkpoint.stage != Stage::Ended {
            self.checkpoint.stage = Stage::Ended;
            self.round.settled_lookup = None;
            // An owner that has not committed yet may be a former one, with only a part of a commit in its store.
            self.note_consistent(is_proven && self.refreshed_at_ms.is_some());
        }
    }

    /// A message is taken only once its sender's checkpoint has been seen, which tells what round it belongs to.
    fn take_messages(&mut self, checkpoints: &[Option<Arc<Checkpoint>>]) -> std::result::Result<(), Failure> {
        let receiver = self.output.task;
        let has_rounds = self.round.has_rounds;
        let is_announced = |sender: u32, number: u64| match checkpoints.get(sender as usize) {
            Some(theirs) if has_rounds => {
                theirs.as_ref().is_some_and(|theirs| theirs.sent.get(&receiver) >= Some(&number))
            }
            _ => true,
        };
        while !self.doubts_ownership()
            && let Some((offset, record)) = self.inbox.pop_if(is_announced)
        {
            let partition = self.repartition();
            // Rebuilding the store would not mend the topic.
            let damaged =
                |cause: &dyn std::fmt::Display| Failure::Fatal(format!("{partition} offset {offset}: {cause}"));
            let accepted = self.inbox.accept(offset, &record, &mut self.checkpoint.received);
            let Some(message) = accepted.map_err(|error| damaged(&error))? else { continue };
            self.needs_commit = true;
            self.round.is_isolated = false;
            self.take_message(&message).map_err(|error| match error {
                StateError::Corrupt(_) => damaged(&error),
                other => other.into(),
            })?;
        }
        Ok(())
    }

    /// A later owner may have been handed the messages that seem to be lost. A commit shows whether there is one.
    fn doubts_ownership(&mut self) -> bool {
        if !self.inbox.has_gap(&self.checkpoint.received) {
            return false;
        }
        let is_unproven = *self.round.gap_seen_at.get_or_insert(self.committed.sequence) == self.committed.sequence;
        self.needs_commit |= is_unproven;
        is_unproven
    }

    /// Takes note of all that counts as a round's input besides records. Says whether that is worth a commit.
    fn observe_input(&mut self, cluster: &ClusterView, round_input: RoundInput, may_start: bool) -> bool {
        let has_begun_step = may_start && self.advance_halt(cluster, round_input);
        if self.is_halted() {
            return has_begun_step || !self.checkpoint.scans.is_empty() || self.has_deferred();
        }
        let mut has_work = has_begun_step;
        has_work |= self.watermarks.update_idleness(&self.plan, cluster, &mut self.checkpoint);
        self.observe_read_times(cluster);
        self.checkpoint.has_stopped = self.has_reached_stopping_offsets();
        // A table that follows the clock is not published while the clock is behind.
        has_work |=
            self.checkpoint.unpublished_since.is_some() && self.checkpoint.read_as_of_ms > self.committed.read_as_of_ms;
        for input in &mut self.inputs {
            has_work |= input.observe(cluster, &mut self.checkpoint);
        }
        let backfilled_epoch = self.checkpoint.backfilled_epoch;
        if may_start
            && backfilled_epoch < self.plan.epoch
            && self.completion.is_reached(&self.plan, backfilled_epoch, cluster.checkpoints)
        {
            self.checkpoint.backfilled_epoch = self.plan.epoch;
            has_work = true;
        }
        has_work || !self.checkpoint.scans.is_empty() || self.has_deferred()
    }

    fn observe_read_times(&mut self, cluster: &ClusterView) {
        let own = &mut self.checkpoint;
        let of_clock = self.clock_read_times.observe(&self.plan, self.output.task, cluster, own);
        let readable = ClusterView { ends: cluster.stable_ends, ..*cluster };
        let of_tables = self.table_read_times.observe(&self.plan, self.output.task, &readable, own);
        own.read_as_of_ms = own.read_as_of_ms.max(of_clock);
        own.tables_read_as_of_ms = own.tables_read_as_of_ms.max(of_tables);
    }

    fn has_round_work(&self) -> bool {
        let can_look_up = self.checkpoint.awaited_lookup.is_some_and(|turn| Some(turn) <= self.round.settled_lookup);
        let awaits_whole_round = self.checkpoint.stage == Stage::Ended && self.checkpoint.is_partial;
        self.checkpoint.stage == Stage::Open
            || awaits_whole_round
            || self.is_behind()
            || can_look_up
            || self.has_work_to_show()
            || self.is_moving()
    }
}
