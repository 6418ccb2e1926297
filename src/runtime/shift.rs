//! A worker's run on one order, until it is relieved or something fails.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::appender::Appender;
use super::assignment::transactional_id;
use super::clock::Every;
use super::commit::{Commit, Stage, Tasks, has_work};
use super::fullness::Fullness;
use super::instance::Order;
use super::intake::Intake;
use super::takeover::{Restorer, start_tasks};
use super::{Instance, Step};
use crate::broker::Producer;
use crate::task::{Failure, Task, World};

const LONGEST_IDLE: Duration = Duration::from_millis(250);

pub struct Shift {
    instance: Arc<Instance>,
    order: Arc<Order>,
    restorer: Restorer,
    tasks: Tasks,
    intake: Intake,
    producer: Box<dyn Producer>,
    commit: Option<Commit>,
    fullness: Fullness,
    appender: Appender,
    /// When the last commit began and ended.
    committed: Option<Range<Duration>>,
    /// Whether it has run out of input since then.
    has_idled: bool,
    /// How many source partitions the instance knew of when tasks were first started.
    known_partitions: Option<usize>,
    dead_letter_notices: Every,
}

impl Shift {
    pub fn transactional_id(instance: &Instance, thread: usize) -> String {
        transactional_id(&instance.plan.topics, instance.id(), thread)
    }

    pub fn begin(
        instance: Arc<Instance>,
        thread: usize,
        order: Arc<Order>,
        producer: Option<Box<dyn Producer>>,
    ) -> Result<Self, Failure> {
        instance.manifest.verify_topics(&*instance.broker)?;
        // First the producer, since making it settles whatever its predecessor left open.
        let producer =
            producer.map_or_else(|| instance.broker.producer(&Self::transactional_id(&instance, thread)), Ok)?;
        Ok(Self {
            restorer: Restorer::begin(&instance, &order)?,
            tasks: BTreeMap::new(),
            intake: Intake::default(),
            producer,
            commit: None,
            appender: Appender::default(),
            fullness: Fullness::new(&instance),
            committed: None,
            has_idled: false,
            known_partitions: None,
            dead_letter_notices: Every::seconds(10),
            instance,
            order,
        })
    }

    pub fn end(self) -> Box<dyn Producer> {
        self.producer
    }

    pub fn can_end(&self) -> bool {
        self.is_settled() && !self.restorer.holds_back()
    }

    /// Whether all that was processed is committed.
    fn is_settled(&self) -> bool {
        self.commit.is_none() && !has_work(&self.instance, &self.tasks)
    }

    pub fn is_committing(&self) -> bool {
        self.commit.as_ref().is_some_and(|commit| commit.stage != Stage::Durable)
    }

    pub fn has_committed(&self) -> bool {
        self.committed.is_some()
    }

    pub fn has_missed_partitions(&self) -> bool {
        self.known_partitions.is_some_and(|known| known < self.instance.source_ends.lock().len())
    }

    pub fn step(&mut self, is_ending: bool) -> Result<Step, Failure> {
        if let Some(stage) = self.commit.as_ref().map(|commit| commit.stage) {
            if stage == Stage::Open {
                self.observe(true);
            }
            return self.advance_commit(stage).map(|()| Step::Busy);
        }
        let due_in = self.due_in();
        let is_full = self.fullness.is_reached(self.tasks.values().map(Task::pending_bytes).sum());
        // Input waits while work is left over, so that the backlog cannot grow.
        if is_ending || is_full || due_in.is_zero() || self.tasks.values().any(Task::is_behind) {
            self.observe(!is_ending);
            if !self.is_settled() {
                self.restorer.step(&self.instance)?;
                self.commit = Some(Commit::new(&self.instance));
                return self.advance_commit(Stage::Open).map(|()| Step::Busy);
            }
        }
        if is_ending && self.restorer.holds_back() {
            return self.restorer.write_held(&self.instance).map(|()| Step::Busy);
        }
        // Input comes first, so that a steady flow of appends cannot keep it waiting. A suspect must go without any.
        let takes_appends = self.instance.plan.takes_appends();
        let may_read = !(takes_appends && Appender::has_suspect(&self.instance, &self.tasks));
        let has_read = may_read && self.restore()? | self.intake.step(&self.instance, &mut self.tasks)?;
        let pause = match takes_appends.then(|| self.serve_clients()).transpose()? {
            Some(Step::Busy) => return Ok(Step::Busy),
            _ if has_read => return Ok(Step::Busy),
            Some(Step::Idle(pause)) => pause,
            _ => Duration::MAX,
        };
        for slot in self.order.active.iter().chain(&self.order.standby).map(|&task| &self.instance.slots[task as usize])
        {
            slot.update(|status| status.corruption.clone()).map_or(Ok(()), |reason| Err(Failure::Corrupt(reason)))?;
        }
        self.has_idled = true;
        Ok(Step::Idle(pause.min(if due_in.is_zero() { LONGEST_IDLE } else { self.due_in() })))
    }

    /// With time to spare, commits start an interval apart. A backlog gets a whole interval between them.
    fn due_in(&self) -> Duration {
        let Instance { settings, clock, .. } = &*self.instance;
        let since = self.committed.as_ref().map(|last| if self.has_idled { last.start } else { last.end });
        since.map_or(Duration::ZERO, |at| (at + settings.commit_interval).saturating_sub(clock.uptime()))
    }

    fn observe(&mut self, may_start: bool) {
        let (checkpoints, moment) = (self.instance.checkpoints.borrow().clone(), self.instance.clock.moment());
        let world = World { moment, checkpoints: &checkpoints, ends: &self.instance.source_ends.lock() };
        self.tasks.values_mut().for_each(|task| task.observe(&world, may_start));
    }

    fn restore(&mut self) -> Result<bool, Failure> {
        let has_read = self.restorer.step(&self.instance)?;
        let restored = self.restorer.take_restored()?;
        if restored.is_empty() {
            return Ok(has_read);
        }
        let (tasks, known_partitions) = start_tasks(&self.instance, restored)?;
        self.known_partitions.get_or_insert(known_partitions);
        self.tasks.extend(tasks);
        self.intake.reconsider();
        Ok(true)
    }

    /// Begins a commit at once if a client is waiting for one. Otherwise gives how soon that may change.
    fn serve_clients(&mut self) -> Result<Step, Failure> {
        let appends = match self.appender.gather(&self.instance, &self.tasks) {
            Ok(appends) => appends,
            Err(pause) => return Ok(Step::Idle(pause)),
        };
        self.note_followers();
        let commit = self.commit.insert(Commit::new(&self.instance));
        let appended = commit.append(&self.instance, &mut self.tasks, &mut *self.producer, &mut self.appender, appends);
        appended.map(|()| Step::Busy).map_err(|failure| commit.blame_appends(&self.instance, failure))
    }

    fn advance_commit(&mut self, stage: Stage) -> Result<(), Failure> {
        if stage == Stage::Open {
            self.note_followers();
        }
        let Self { instance, order, tasks, producer, commit, .. } = self;
        if let Some(commit) = commit.take_if(|_| stage == Stage::Durable) {
            let cache_budget = instance.settings.cache_budget() / instance.settings.threads / order.active.len();
            let began_at = commit.began_at;
            let dead_letter = commit.apply(instance, tasks, &mut self.appender, cache_budget)?;
            if let Some(letter) = dead_letter.filter(|_| self.dead_letter_notices.is_due(&*instance.clock)) {
                tracing::warn!("sending bad records to {}, such as {letter}", instance.plan.topics.dead_letters);
            }
            (self.committed, self.has_idled) = (Some(began_at..instance.clock.uptime()), false);
            self.intake.reconsider();
        }
        match commit {
            Some(commit) if stage == Stage::Open => {
                let sent = commit.send(instance, tasks, &mut **producer);
                sent.map(|bytes| self.fullness.note_commit(bytes))
                    .map_err(|failure| commit.blame_appends(instance, failure))
            }
            Some(commit) => commit.make_durable(tasks, &mut **producer, &order.membership),
            None => Ok(()),
        }
    }

    fn note_followers(&mut self) {
        for (&index, task) in &mut self.tasks {
            task.keep_rows_of(&self.instance.slots[index as usize].followers.lock().relations());
        }
    }
}
