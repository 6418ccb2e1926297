//! Shows a worker's tasks the time, every task's checkpoint, and where the sources end.

use std::sync::Arc;
use std::time::Duration;

use crate::plan::Plan;
use crate::runtime::cluster::state::{Checkpoints, ClusterState};
use crate::runtime::tasks::{Tasks, has_work};
use crate::runtime::topic_state::TopicState;
use crate::runtime::{Clock, Settings};
use crate::task;
use crate::task::{Checkpoint, ClusterView, Failure, RoundInput, Stage};

pub struct Observer {
    clock: Arc<dyn Clock>,
    cluster: Arc<ClusterState>,
    topics: Arc<TopicState>,
    /// As they were when the tasks last followed the rounds. A later one could belong to a round that they have not joined.
    checkpoints: Checkpoints,
    task_count: usize,
    /// The topics that must have been read before the clock moves on.
    clock_topics: Vec<Arc<str>>,
    /// Those that must have been before a round closes.
    table_topics: Vec<Arc<str>>,
    /// How often their ends may be asked for.
    ends_pause: Duration,
    ends_asked_at: Option<Duration>,
}

impl Observer {
    pub fn new(
        plan: &Plan,
        settings: &Settings,
        clock: Arc<dyn Clock>,
        cluster: Arc<ClusterState>,
        topics: Arc<TopicState>,
    ) -> Self {
        Self {
            clock,
            cluster,
            topics,
            checkpoints: Vec::new(),
            task_count: 0,
            clock_topics: plan.topic_names(plan.clock_sources()),
            table_topics: plan.topic_names(plan.bounded_sources()),
            ends_pause: settings.commit_interval / 2,
            ends_asked_at: None,
        }
    }

    pub fn checkpoints(&self) -> &[Option<Arc<Checkpoint>>] {
        &self.checkpoints
    }

    fn with_view<T>(&self, look: impl FnOnce(&ClusterView) -> T) -> T {
        let ends = &self.topics.source_ends.lock();
        look(&ClusterView {
            moment: self.clock.moment(),
            now_ms: self.clock.now_ms(),
            checkpoints: &self.checkpoints,
            ends,
            stable_ends: &self.topics.stable_ends.lock(),
        })
    }

    pub fn follow_rounds(&mut self, tasks: &mut Tasks, may_start: bool) -> Result<(), (u32, Failure)> {
        self.checkpoints.clone_from(&self.cluster.checkpoints());
        self.task_count = tasks.len();
        task::follow_rounds(tasks, &self.checkpoints, self.clock.moment(), may_start)
    }

    /// Whether any have been started since they last followed the rounds.
    pub fn has_new_tasks(&self, tasks: &Tasks) -> bool {
        tasks.len() > self.task_count
    }

    /// Whether every task has closed its input, in a round that has not ended.
    pub fn is_draining(&self, tasks: &Tasks) -> bool {
        let Some(closed) = tasks.values().map(|task| task.checkpoint()).find(|own| own.stage == Stage::Closed) else {
            return false;
        };
        let mut others = (0u32..).zip(&self.checkpoints).filter(|(task, _)| !tasks.contains_key(task));
        others.all(|(_, theirs)| theirs.as_ref().is_some_and(|theirs| task::has_closed(theirs, closed.round)))
    }

    /// Call before a commit with this round_input. With `may_start`, what follows is work to commit.
    pub fn observe(&mut self, tasks: &mut Tasks, round_input: RoundInput, may_start: bool) -> Result<(), Failure> {
        if may_start && round_input != RoundInput::None && self.needs_ends(tasks) {
            self.ends_asked_at = Some(self.clock.uptime());
            if !self.clock_topics.is_empty() {
                self.topics.refresh_source_ends(&self.clock_topics)?;
            }
            if !self.table_topics.is_empty() {
                self.topics.refresh_stable_ends(&self.table_topics)?;
            }
        }
        self.with_view(|view| task::observe(tasks, view, round_input, may_start));
        Ok(())
    }

    pub fn rest_if_idle(&self, tasks: &mut Tasks) {
        if !has_work(&*self.clock, tasks) {
            task::rest(tasks, self.clock.now_ms());
        }
    }

    fn needs_ends(&self, tasks: &Tasks) -> bool {
        !(self.clock_topics.is_empty() && self.table_topics.is_empty())
            && self.ends_asked_at.is_none_or(|at| self.clock.uptime() >= at + self.ends_pause)
            && (has_work(&*self.clock, tasks)
                || task::stage_of(tasks) == Stage::Open
                || self.with_view(|view| task::is_clock_behind(tasks, view)))
    }

    /// Event time must not move past the records of a partition that has just been added.
    pub fn look_for_new_partitions(&self, tasks: &mut Tasks, round_input: RoundInput) -> Result<(), Failure> {
        if task::moves_source_time(tasks, &self.checkpoints, round_input) {
            let topics = self.topics.describe_sources(&self.topics.source_topic_names().raw)?;
            for task in tasks.values_mut() {
                task.note_partitions(&topics);
            }
        }
        Ok(())
    }
}
