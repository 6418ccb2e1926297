//! A worker's run on one order, until it is relieved or something fails.
//!
//! A commit takes three steps, and their order is the guarantee:
//!
//! 1. Send every record, and wait for the acknowledgements. Whoever takes a task over later then
//!    finds them below the high watermark, and so waits for this transaction's outcome.
//! 2. Commit, with offsets that the broker takes only from the current generation.
//! 3. Only then write to RocksDB, where reads can see it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::assignment::transactional_id;
use super::clock::Every;
use super::instance::Order;
use super::takeover::{Restorer, start_tasks};
use super::{Instance, Step};
use crate::broker::{BrokerError, Partition, Producer, Reader};
use crate::change::packed;
use crate::task::{Failure, Task, World};

const LONGEST_IDLE: Duration = Duration::from_millis(250);
const LEAST_STEP_BYTES: usize = 64 << 10;

pub struct Shift {
    instance: Arc<Instance>,
    order: Arc<Order>,
    restorer: Restorer,
    tasks: BTreeMap<u32, Task>,
    reader: Option<Box<dyn Reader>>,
    /// The positions that each task starts reading at once its lookups' tables are loaded.
    held: BTreeMap<u32, Vec<(Partition, i64)>>,
    producer: Option<Box<dyn Producer>>,
    commit: Option<Commit>,
    committed_at: Option<Duration>,
    /// How many source partitions the instance knew of when tasks were first started.
    known_partitions: Option<usize>,
    dead_letter_notices: Every,
}

struct Commit {
    began_at: Duration,
    /// Each task, and where each of its parcels ends.
    ends: Vec<(u32, Vec<i64>)>,
    is_durable: bool,
}

impl Shift {
    pub fn transactional_id(instance: &Instance, thread: usize) -> String {
        transactional_id(&instance.plan.topics, instance.id(), thread)
    }

    pub fn begin(
        instance: Arc<Instance>,
        thread: usize,
        order: Arc<Order>,
        mut producer: Option<Box<dyn Producer>>,
    ) -> Result<Self, Failure> {
        instance.manifest.verify_topics(&*instance.broker)?;
        // First the producer, since making it settles whatever its predecessor left open.
        if producer.is_none() {
            producer = Some(instance.broker.producer(&Self::transactional_id(&instance, thread))?);
        }
        Ok(Self {
            restorer: Restorer::begin(&instance, &order)?,
            tasks: BTreeMap::new(),
            reader: None,
            held: BTreeMap::new(),
            producer,
            commit: None,
            committed_at: None,
            known_partitions: None,
            dead_letter_notices: Every::seconds(10),
            instance,
            order,
        })
    }

    pub fn end(self) -> Option<Box<dyn Producer>> {
        self.producer
    }

    /// Whether all that was processed is committed.
    pub fn is_settled(&self) -> bool {
        let now_ms = self.instance.clock.now_ms();
        self.commit.is_none() && !self.tasks.values().any(|task| task.has_work_to_commit(now_ms))
    }

    pub fn is_committing(&self) -> bool {
        self.commit.as_ref().is_some_and(|commit| !commit.is_durable)
    }

    pub fn has_committed(&self) -> bool {
        self.committed_at.is_some()
    }

    pub fn has_missed_partitions(&self) -> bool {
        self.known_partitions.is_some_and(|known| known < self.instance.source_ends.lock().len())
    }

    pub fn step(&mut self, is_ending: bool) -> Result<Step, Failure> {
        match &self.commit {
            Some(Commit { is_durable: false, .. }) => return self.make_durable().map(|()| Step::Busy),
            Some(Commit { is_durable: true, .. }) => return self.apply().map(|()| Step::Busy),
            None => {}
        }
        let settings = &self.instance.settings;
        let due_in = self
            .committed_at
            .map_or(Duration::ZERO, |at| (at + settings.commit_interval).saturating_sub(self.instance.clock.uptime()));
        let is_full = self.tasks.values().map(Task::pending_bytes).sum::<usize>() > settings.pending_budget();
        // Input waits while work is left over, so that the backlog cannot grow.
        if is_ending || is_full || due_in.is_zero() || self.tasks.values().any(Task::is_behind) {
            self.observe(!is_ending);
            if !self.is_settled() {
                self.restorer.step(&self.instance)?;
                return self.send().map(|()| Step::Busy);
            }
        }
        if self.restore()? | self.process()? {
            return Ok(Step::Busy);
        }
        for slot in self.order.active.iter().chain(&self.order.standby).map(|&task| &self.instance.slots[task as usize])
        {
            slot.update(|status| status.corruption.clone()).map_or(Ok(()), |reason| Err(Failure::Corrupt(reason)))?;
        }
        Ok(Step::Idle(if due_in.is_zero() { LONGEST_IDLE } else { due_in }))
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
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(self.instance.broker.reader()?),
        };
        let (held_topics, mut positions) = (self.instance.plan.held_topics(), Vec::new());
        for (&index, task) in &tasks {
            let (held, free): (Vec<_>, _) =
                task.positions().into_iter().partition(|(partition, _)| held_topics.contains(&*partition.topic));
            self.held.extend((!held.is_empty()).then_some((index, held)));
            positions.extend(free);
        }
        reader.assign(&positions)?;
        self.tasks.extend(tasks);
        Ok(true)
    }

    fn process(&mut self) -> Result<bool, Failure> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        for (_, positions) in self.held.extract_if(.., |index, _| !self.tasks[index].is_loading()) {
            reader.assign(&positions)?;
        }
        let (runs, event_limit) = (reader.poll()?, self.instance.clock.moment().event_limit);
        for run in &runs {
            let index = self.instance.task_of(run.partition.index);
            if let Some(task) = self.tasks.get_mut(&index) {
                task.process(run, event_limit).map_err(|failure| self.instance.slots[index as usize].blame(failure))?;
            }
        }
        Ok(!runs.is_empty())
    }

    fn producer(&mut self) -> &mut dyn Producer {
        self.producer.as_deref_mut().expect("a shift has its producer until it ends")
    }

    fn send(&mut self) -> Result<(), Failure> {
        let (began_at, now_ms) = (self.instance.clock.uptime(), self.instance.clock.now_ms());
        let (mut parcels, mut counts) = (Vec::new(), Vec::new());
        let step_bytes = self
            .instance
            .settings
            .step_bytes
            .unwrap_or((self.instance.settings.pending_budget() / self.tasks.len()).max(LEAST_STEP_BYTES));
        for (&index, task) in self.tasks.iter_mut().filter(|(_, task)| task.has_work_to_commit(now_ms)) {
            let own = task.prepare(step_bytes).map_err(|failure| self.instance.slots[index as usize].blame(failure))?;
            counts.push((index, own.len()));
            parcels.extend(own);
        }
        self.commit = Some(Commit { began_at, ends: Vec::new(), is_durable: false });
        let mut ends =
            self.producer().send(&parcels).map_err(|error| name_the_view(&self.instance, error))?.into_iter();
        let ends = counts.into_iter().map(|(index, count)| (index, ends.by_ref().take(count).collect())).collect();
        self.commit = Some(Commit { began_at, ends, is_durable: false });
        Ok(())
    }

    fn make_durable(&mut self) -> Result<(), Failure> {
        let touched = self.commit.iter().flat_map(|commit| &commit.ends);
        let offsets: Vec<_> = touched.flat_map(|(index, _)| self.tasks[index].positions()).collect();
        let order = self.order.clone();
        self.producer().commit(&offsets, &order.membership)?;
        self.commit.iter_mut().for_each(|commit| commit.is_durable = true);
        Ok(())
    }

    fn apply(&mut self) -> Result<(), Failure> {
        let Some(Commit { began_at, ends, .. }) = self.commit.take() else { return Ok(()) };
        let Instance { clock, metrics, settings, slots, .. } = &*self.instance;
        let cache_budget = settings.cache_budget() / settings.threads / self.order.active.len();
        for (index, ends) in ends {
            let (Some(task), slot) = (self.tasks.get_mut(&index), &slots[index as usize]) else { continue };
            let tally = task.committed(&ends, clock.now_ms(), cache_budget).map_err(|failure| slot.blame(failure))?;
            slot.update(|status| {
                status.is_current = status.corruption.is_none();
                (status.sequence, status.cache_bytes) = (task.checkpoint().sequence, task.cache_bytes());
            });
            metrics.count(&tally, clock.now_ms());
            self.instance.note_checkpoint(index, task.checkpoint().clone());
            self.instance.check_time_units(task.checkpoint());
            if let Some(letter) = tally.first_dead_letter.filter(|_| self.dead_letter_notices.is_due(&**clock)) {
                tracing::warn!("sending bad records to {}, such as {letter}", self.instance.plan.topics.dead_letters);
            }
        }
        metrics.commit_duration.observe((clock.uptime() - began_at).as_secs_f64());
        self.committed_at = Some(clock.uptime());
        Ok(())
    }
}

fn name_the_view(instance: &Instance, error: BrokerError) -> Failure {
    let BrokerError::RecordRefused { topic, key, .. } = &error else { return error.into() };
    let (plan, key) = (&instance.plan, key.as_deref().unwrap_or_default());
    let (relation, key) = match plan.topics.changelogs.iter().find(|changelog| *changelog.topic == **topic) {
        Some(changelog) => (changelog.relation, packed::describe(key.get(1..).unwrap_or_default())),
        None => (plan.publisher(topic), format!("{:.200}", String::from_utf8_lossy(key))),
    };
    let view = relation.map(|relation| format!("`{}`, ", plan.relations[relation].name)).unwrap_or_default();
    Failure::Fatal(format!(
        "{view}key {key}: {error}. Nothing was committed past it; if it is too large, raise the topic's max.message.bytes"
    ))
}
