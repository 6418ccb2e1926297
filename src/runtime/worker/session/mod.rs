//! A worker's work on one assignment, until it gets another or something fails.

mod clients;

use std::sync::Arc;
use std::time::Duration;

use super::catch_up::CatchUp;
use super::commit::{Commit, CommitObservers, CommitStage, show_consistent};
use super::commit_size::CommitSizeLimit;
use super::connection::{Connection, SessionProducer};
use super::cpu_meter::CpuMeter;
use super::input::InputReaders;
use super::observer::Observer;
use super::pacing::{CommitCost, Pacing};
use super::read_ahead::{ReadAhead, Reading};
use super::restore::Restorer;
use super::schedule::Schedule;
use super::start::TaskStarter;
use crate::broker::is_same_topic;
use crate::plan::Plan;
use crate::runtime::append::batcher::AppendBatcher;
use crate::runtime::append::unanswered::{Committed, Unanswered};
use crate::runtime::clock::Every;
use crate::runtime::cluster::state::ClusterState;
use crate::runtime::cluster::worker_assignments::WorkerAssignment;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::monitoring::health::Health;
use crate::runtime::tasks::{Tasks, has_work};
use crate::runtime::topic_state::{SourceTopics, TopicState};
use crate::runtime::{Activity, Clock, Settings};
use crate::task::{Failure, Preparation, RoundInput, Stage, StepBudget, Task, TopicSettings, stage_of};

const LONGEST_IDLE: Duration = Duration::from_millis(250);

pub struct SessionParts {
    pub plan: Arc<Plan>,
    pub settings: Arc<Settings>,
    pub clock: Arc<dyn Clock>,
    pub replicas: Arc<Replicas>,
    pub cluster: Arc<ClusterState>,
    pub topics: Arc<TopicState>,
    pub health: Arc<Health>,
    pub starter: TaskStarter,
    pub observers: CommitObservers,
}

pub struct WorkerSession {
    parts: SessionParts,
    assigned: Arc<WorkerAssignment>,
    restorer: Restorer,
    tasks: Tasks,
    readers: InputReaders,
    connection: Connection,
    commit: Option<Commit>,
    read_ahead: ReadAhead,
    size_limit: CommitSizeLimit,
    batcher: AppendBatcher,
    can_defer_appends: bool,
    unanswered: Unanswered,
    observer: Observer,
    schedule: Schedule,
    catch_up: Option<CatchUp>,
    cpu_meter: CpuMeter,
    /// Whether the commit under way was begun for being full.
    is_full: bool,
    /// As they were when tasks were first started.
    source_topics: SourceTopics,
    pub began_at: Duration,
    dead_letter_notices: Every,
}

impl WorkerSession {
    pub fn new(
        parts: SessionParts,
        assigned: Arc<WorkerAssignment>,
        connection: Connection,
        restorer: Restorer,
        readers: InputReaders,
        batcher: AppendBatcher,
    ) -> Self {
        Self {
            assigned,
            restorer,
            tasks: Tasks::new(),
            readers,
            schedule: Schedule::new(parts.settings.commit_interval, connection.round_trip),
            catch_up: CatchUp::new(&parts.plan, parts.clock.clone(), parts.topics.clone()),
            connection,
            commit: None,
            read_ahead: ReadAhead::new(&parts.plan),
            size_limit: CommitSizeLimit::new(&parts.plan, &parts.settings),
            batcher,
            can_defer_appends: parts.plan.can_defer_appends(),
            unanswered: Unanswered::new(&parts.plan),
            observer: Observer::new(
                &parts.plan,
                &parts.settings,
                parts.clock.clone(),
                parts.cluster.clone(),
                parts.topics.clone(),
            ),
            cpu_meter: CpuMeter::start(),
            is_full: false,
            source_topics: SourceTopics::new(),
            began_at: parts.clock.uptime(),
            dead_letter_notices: Every::seconds(10),
            parts,
        }
    }

    pub fn end(self) -> SessionProducer {
        self.connection.producer
    }

    pub fn can_end(&self) -> bool {
        self.is_all_committed() && !self.restorer.holds_back()
    }

    fn is_all_committed(&self) -> bool {
        self.commit.is_none() && !has_work(&*self.parts.clock, &self.tasks)
    }

    pub fn is_committing(&self) -> bool {
        self.commit.as_ref().is_some_and(|commit| commit.stage != CommitStage::Durable)
    }

    /// That of the commit under way, if it has begun to send.
    pub fn commit_cost(&self) -> Option<CommitCost> {
        self.commit.as_ref()?.cost
    }

    pub fn topic_settings(&self) -> &TopicSettings {
        &self.connection.topic_settings
    }

    /// Whether it should commit and start again, to take up new partitions or settings.
    pub fn is_outdated(&self, pacing: &Pacing) -> bool {
        self.has_new_partitions()
            || !Arc::ptr_eq(&self.parts.topics.settings(), &self.connection.topic_settings)
            || pacing.transaction_timeout() != self.connection.producer.settings.transaction_timeout
    }

    fn has_new_partitions(&self) -> bool {
        let known = self.parts.topics.source_topics.lock();
        known.iter().any(|(topic, latest)| match (latest, self.source_topics.get(topic)) {
            (Some(latest), Some(initial)) => latest.partitions > initial.partitions,
            _ => false,
        })
    }

    /// Fails if what it holds must not be committed, or its clients cannot be trusted.
    fn check(&self) -> Result<(), Failure> {
        if self.parts.health.kafka_returns() > self.connection.kafka_returns {
            return Err(Failure::Retry("Kafka is back, and old connections may be dead".to_owned()));
        }
        let known = self.parts.topics.source_topics.lock();
        for (topic, initial) in &self.source_topics {
            if known[topic].as_ref().is_none_or(|latest| !is_same_topic(&latest.id, &initial.id)) {
                return Err(Failure::Retry(format!("the source topic {topic} has been deleted")));
            }
        }
        for &task in self.assigned.active.iter().chain(&self.assigned.standby) {
            let replica = &self.parts.replicas[task as usize];
            if let Some(reason) = replica.update(|status| status.corruption.clone()) {
                return Err(Failure::Corrupt(reason));
            }
        }
        Ok(())
    }

    /// Takes one step of the commit under way, or begins a commit, or else reads input and takes appends.
    pub fn step(&mut self, is_ending: bool, pacing: &mut Pacing) -> Result<Activity, Failure> {
        let stage = self.commit.as_ref().map(|commit| commit.stage);
        // What Kafka has committed is applied whatever else has happened, so that its clients are answered.
        if stage != Some(CommitStage::Durable) {
            self.check()?;
        }
        for task in self.tasks.values_mut() {
            task.limit_held_bytes(pacing.max_held_bytes());
        }
        if let Some(stage) = stage {
            match stage {
                CommitStage::Open => self.send_commit(is_ending, pacing)?,
                CommitStage::Sent => self.make_commit_durable(is_ending, pacing)?,
                CommitStage::Durable => self.apply_commit()?,
            }
            return Ok(Activity::Busy);
        }

        self.follow_rounds(!is_ending)?;
        // Reading ahead can fill every commit, and the schedule, messages and changelogs must have their turn too.
        let must_read = std::mem::take(&mut self.read_ahead.has_read) && !is_ending;
        if !must_read && self.begin_commit(is_ending, pacing)? {
            return Ok(Activity::Busy);
        }
        if is_ending && self.restorer.holds_back() {
            self.restorer.write_held()?;
            return Ok(Activity::Busy);
        }

        // Input comes first, so that a steady flow of appends cannot keep it waiting.
        let has_read = self.read_input(pacing)?;
        let mut pause = self.readers.pause();
        if self.parts.plan.takes_appends() {
            match self.serve_clients(pacing)? {
                Activity::Idle(until_appends) => pause = pause.min(until_appends),
                step @ (Activity::Busy | Activity::Finished) => return Ok(step),
            }
        }
        if has_read || must_read {
            return Ok(Activity::Busy);
        }
        let due_in = self.schedule.due_in(self.parts.clock.uptime());
        let until_commit = if due_in.is_zero() { LONGEST_IDLE } else { due_in };
        Ok(Activity::Idle(pause.min(until_commit).min(LONGEST_IDLE)))
    }

    /// Brings the tasks to the latest round, and shows the last one if it has ended.
    pub fn follow_rounds(&mut self, may_start: bool) -> Result<(), Failure> {
        let SessionParts { clock, replicas, cluster, .. } = &self.parts;
        self.observer.follow_rounds(&mut self.tasks, may_start).map_err(|failed| replicas.record_failure(failed))?;
        self.schedule.note_stage(stage_of(&self.tasks), self.observer.is_draining(&self.tasks), clock.uptime());
        if let Some(catch_up) = &mut self.catch_up {
            let intake = catch_up.intake(&mut self.tasks, self.observer.checkpoints(), self.schedule.commit_time())?;
            self.schedule.note_intake(intake);
        }
        if show_consistent(&**clock, replicas, &mut self.tasks, false) {
            cluster.wake_watchers();
            self.answer_clients();
        }
        Ok(())
    }

    /// For a commit that may take input.
    fn round_input(&self, is_ending: bool) -> RoundInput {
        // With no other worker to wait for, a longer round gains nothing.
        let has_all_tasks = self.tasks.len() == self.parts.replicas.len();
        self.schedule.round_input(is_ending || has_all_tasks, self.parts.clock.uptime())
    }

    /// Says whether there was anything to commit now.
    fn begin_commit(&mut self, is_ending: bool, pacing: &Pacing) -> Result<bool, Failure> {
        let held_bytes = self.tasks.values().map(Task::pending_bytes).sum();
        self.is_full = self.size_limit.is_reached(held_bytes) || held_bytes > pacing.allowed_bytes();
        let is_due = self.schedule.is_due(self.parts.clock.uptime());
        // Input waits while work is left over, so that the backlog cannot grow.
        let is_urgent = self.tasks.values().any(|task| task.is_behind() || task.has_work_to_show() || task.is_moving());
        if !(is_ending || self.is_full || is_due || is_urgent) {
            return Ok(false);
        }
        let takes_input = is_due || self.tasks.values().any(Task::has_input);
        let round_input = if takes_input { self.round_input(is_ending) } else { RoundInput::None };
        self.observer.observe(&mut self.tasks, round_input, !is_ending)?;
        if !is_ending {
            self.observer.rest_if_idle(&mut self.tasks);
            note_followers(&self.parts.replicas, &mut self.tasks);
            let now_ms = self.parts.clock.now_ms();
            self.tasks.values_mut().for_each(|task| task.commit_history_if_due(now_ms));
        }
        if self.is_all_committed() {
            return Ok(false);
        }
        self.restorer.step()?;
        self.commit = Some(Commit::new(&*self.parts.clock, round_input));
        self.send_commit(is_ending, pacing)?;
        Ok(true)
    }

    /// Reads changelogs, messages and sources. Says whether anything had arrived, or a commit may now be due.
    fn read_input(&mut self, pacing: &Pacing) -> Result<bool, Failure> {
        // An append from a failed commit is tried again in a commit with no input.
        if self.parts.plan.takes_appends()
            && self.may_append()
            && AppendBatcher::has_suspect(&self.parts.replicas, &*self.parts.clock, &self.tasks)
        {
            return Ok(false);
        }
        // New tasks must be brought to the round before they are given anything.
        let started_count = self.tasks.len();
        let has_restored = self.restore()?;
        if self.tasks.len() > started_count {
            return Ok(true);
        }
        let has_messages = self.readers.read_messages(&mut self.tasks, pacing.poll_bytes())?;
        if !self.schedule.may_read() {
            return Ok(has_restored || has_messages);
        }
        let has_records =
            self.readers.read_sources(&mut self.tasks, self.observer.checkpoints(), pacing.poll_bytes(), true)?;
        let was_due = self.schedule.is_due(self.parts.clock.uptime());
        self.schedule.note_poll(has_records, self.readers.has_backlog());
        let has_come_due = !was_due && self.schedule.is_due(self.parts.clock.uptime());
        Ok(has_restored || has_messages || has_records || has_come_due)
    }

    fn restore(&mut self) -> Result<bool, Failure> {
        let has_read = self.restorer.step()?;
        let restored = self.restorer.take_restored()?;
        if restored.is_empty() {
            return Ok(has_read);
        }
        let (tasks, source_topics) = self.parts.starter.start(restored)?;
        if self.source_topics.is_empty() {
            self.source_topics = source_topics;
        }
        self.tasks.extend(tasks);
        self.readers.reconsider();
        Ok(true)
    }

    fn flush(&mut self, round_input: RoundInput, pacing: &Pacing) -> Result<Preparation, Failure> {
        self.observer.look_for_new_partitions(&mut self.tasks, round_input)?;
        let SessionParts { settings, clock, replicas, .. } = &self.parts;
        let steps = settings.step_bytes.map_or(StepBudget::Shared(pacing.allowed_bytes()), StepBudget::Fixed);
        Preparation::flush(&mut self.tasks, self.observer.checkpoints(), clock.now_ms(), steps, round_input)
            .map_err(|failed| replicas.record_failure(failed))
    }

    fn send_commit(&mut self, is_ending: bool, pacing: &Pacing) -> Result<(), Failure> {
        note_followers(&self.parts.replicas, &mut self.tasks);
        let Some(Commit { round_input, flushed, .. }) = &mut self.commit else { return Ok(()) };
        let round_input = *round_input;
        let prepared = match flushed.take() {
            Some(mut preparation) => {
                let deferred = preparation.defer_appends(&mut self.tasks, self.parts.clock.now_ms());
                deferred.map(|()| preparation).map_err(|failed| self.parts.replicas.record_failure(failed))
            }
            None => self.flush(round_input, pacing),
        };
        let commit_bytes = self.next_commit_bytes(is_ending);
        let Self { commit: Some(commit), tasks, readers, read_ahead, observer, .. } = self else { return Ok(()) };
        let SessionParts { plan, clock, replicas, topics, .. } = &self.parts;
        let producer = &mut *self.connection.producer.client;
        let sent = prepared.and_then(|preparation| {
            let batches = commit.seal(&**clock, replicas, tasks, preparation)?;
            let reading = Reading { tasks, readers, checkpoints: observer.checkpoints(), pacing, commit_bytes };
            read_ahead.during(reading, |work| commit.send(&**clock, replicas, producer, &self.batcher, &batches, work))
        });
        sent.map_err(|failure| commit.appends.isolate(plan, topics, replicas, failure))
    }

    fn next_commit_bytes(&self, is_ending: bool) -> usize {
        if is_ending { 0 } else { self.size_limit.bytes() }
    }

    fn make_commit_durable(&mut self, is_ending: bool, pacing: &mut Pacing) -> Result<(), Failure> {
        let commit_bytes = self.next_commit_bytes(is_ending);
        let Self { commit: Some(commit), tasks, readers, read_ahead, observer, .. } = self else { return Ok(()) };
        let producer = &mut *self.connection.producer.client;
        let reading = Reading { tasks, readers, checkpoints: observer.checkpoints(), pacing, commit_bytes };
        read_ahead.during(reading, |work| commit.make_durable(producer, &self.assigned.membership, work))?;
        if let Some(mut cost) = commit.cost {
            cost.is_limited |= self.is_full;
            self.size_limit.note_commit(cost.memory_bytes);
            pacing.note_commit(cost, self.parts.clock.uptime());
        }
        Ok(())
    }

    fn apply_commit(&mut self) -> Result<(), Failure> {
        let Some(mut commit) = self.commit.take() else { return Ok(()) };
        let SessionParts { plan, settings, clock, replicas, observers, .. } = &self.parts;
        let cache_budget = settings.cache_budget() / settings.threads / self.assigned.active.len();
        let cpu_share = self.cpu_meter.share_of(commit.busy_time());
        let dead_letter = commit.apply(&**clock, replicas, &mut self.tasks, observers, cache_budget, cpu_share)?;
        if let Some(letter) = dead_letter
            && self.dead_letter_notices.is_due(&**clock)
        {
            tracing::warn!("sending bad records to {}, such as {letter}", plan.topics.dead_letters);
        }
        let time = commit.began_at..clock.uptime();
        self.schedule.note_commit(commit.round_input, commit.appends.client_count(), time);
        self.readers.reconsider();
        // Where appends cannot be deferred, their writers may expect to read them in views that are not local.
        let round = self.tasks.values().map(|task| task.checkpoint().round).max();
        let round = round.filter(|_| !self.can_defer_appends && stage_of(&self.tasks) != Stage::Ended);
        self.unanswered.push(Committed { appends: commit.appends, took: clock.uptime() - commit.began_at, round });
        self.answer_clients();
        self.read_ahead.failure.take().map_or(Ok(()), Err)
    }
}

fn note_followers(replicas: &Replicas, tasks: &mut Tasks) {
    for (&index, task) in tasks {
        let mut followers = replicas[index as usize].followers.lock();
        task.keep_rows_of(&followers.relations());
        task.want_history_of(followers.resumable());
    }
}
