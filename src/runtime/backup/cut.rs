//! Finds a consistent state of a running application, from its checkpoints: a *cut* through all its changelogs.

use std::time::Duration;

use crate::broker::Record;
use crate::task::{Checkpoint, Failure, Stage};

struct Commit {
    /// Of its checkpoint.
    offset: i64,
    checkpoint: Checkpoint,
    /// It was made no earlier than this.
    made_after: Duration,
}

/// One task's commits, from the last that has been copied.
#[derive(Default)]
pub struct Commits(Vec<Commit>);

/// A consistent state of one task.
pub struct State<'a> {
    pub checkpoint: &'a Checkpoint,
    /// For each changelog.
    pub ends: Vec<i64>,
    /// `None` if no later commit is known.
    pub replaced_after: Option<Duration>,
}

impl Commits {
    /// Takes any records of the task's checkpoints topic.
    pub fn add(&mut self, records: &[&dyn Record], made_after: Duration) -> Result<(), Failure> {
        for record in records.iter().filter(|record| record.key() == Some(Checkpoint::RECORD_KEY)) {
            let checkpoint = Checkpoint::parse(record.value().unwrap_or_default())?;
            self.0.push(Commit { offset: record.offset(), checkpoint, made_after });
        }
        Ok(())
    }

    /// Those that it has announced, and that no commit before `floor` has replaced. The oldest is first.
    pub fn states(&self, epoch: u32, floor: i64) -> Vec<State<'_>> {
        let announced_by = |commit: &Commit| {
            let shown = commit.checkpoint.shown.as_ref()?;
            let mut ends = shown.ends.clone();
            if shown.is_current && commit.checkpoint.stage == Stage::Ended {
                *ends.first_mut()? = commit.offset + 1;
            }
            let own_end = *ends.first()?;
            let (earlier, later) = self.0.split_at(self.0.partition_point(|commit| commit.offset < own_end));
            let checkpoint = &earlier.last()?.checkpoint;
            let is_recent = later.first().is_none_or(|next| next.offset >= floor);
            let replaced_after = later.first().map(|next| next.made_after);
            (is_recent && checkpoint.epoch == epoch).then_some(State { checkpoint, ends, replaced_after })
        };
        self.0.iter().filter_map(announced_by).collect()
    }
}

/// The latest states, one of each task's, that are of one round and have no message on its way between them.
pub fn latest_cut(mut states: Vec<Vec<State>>) -> Option<Vec<State>> {
    loop {
        let latest: Vec<&Checkpoint> = states.iter().map(|own| Some(own.last()?.checkpoint)).collect::<Option<_>>()?;
        match (0..latest.len()).find(|&task| is_ahead(task, &latest)) {
            Some(task) => _ = states[task].pop(),
            None => return states.iter_mut().map(Vec::pop).collect(),
        }
    }
}

/// Whether a task has done something that another has not seen.
fn is_ahead(task: usize, checkpoints: &[&Checkpoint]) -> bool {
    let own = checkpoints[task];
    let task = task as u32;
    (0..).zip(checkpoints).any(|(number, other): (u32, _)| {
        own.round > other.round
            || own.sent.get(&number) > other.received.get(&task)
            || own.received.get(&number) > other.sent.get(&task)
    })
}
