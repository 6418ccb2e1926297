//! A broker that is away, slow or secretive, and whose calls fail at random: before they take effect, part-way, or after.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::cluster::ManualClock;
use crate::broker::memory::MemoryBroker;
use crate::broker::*;
use crate::runtime::Clock;

#[derive(Default)]
pub struct FaultSettings {
    pub failures_per_thousand: u32,
    /// Until then every call fails, and nothing arrives.
    pub down_until_ms: i64,
    /// A quota for each producer.
    pub bytes_per_second: Option<usize>,
    /// What a send takes, whatever its size.
    pub delay_ms: i64,
    /// As without the right to describe topics' settings.
    pub hides_configs: bool,
    /// As without the right to change them.
    pub refuses_alterations: bool,
}

#[derive(Clone)]
pub struct Faults {
    settings: Arc<Mutex<FaultSettings>>,
    dice: Arc<Mutex<Rng>>,
    clock: Arc<ManualClock>,
    broker: MemoryBroker,
}

impl Faults {
    pub fn new(dice: Rng, clock: Arc<ManualClock>, broker: MemoryBroker) -> Self {
        Self { settings: Arc::default(), dice: Arc::new(Mutex::new(dice)), clock, broker }
    }

    pub fn set(&self) -> MutexGuard<'_, FaultSettings> {
        self.settings.lock()
    }

    pub fn is_down(&self) -> bool {
        self.clock.now_ms() < self.set().down_until_ms
    }

    fn roll(&self) -> Result<()> {
        let fails = self.dice.lock().u32(..1000) < self.set().failures_per_thousand;
        if fails || self.is_down() { Err(BrokerError::Unavailable("injected".to_owned())) } else { Ok(()) }
    }

    /// The second roll makes the outcome unknown.
    fn around<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.roll().and_then(|()| call()).and_then(|value| self.roll().map(|()| value))
    }

    fn take_time_to_send(&self, batches: &[ProduceBatch]) {
        let bytes: usize = batches.iter().flat_map(|batch| &batch.records).map(ProducerRecord::size).sum();
        let settings = self.set();
        let millis = settings.delay_ms + settings.bytes_per_second.map_or(0, |rate| 1000 * bytes / rate) as i64;
        self.broker.wait(self.clock.pass(millis));
    }
}

pub struct Flaky<T>(pub T, pub Faults);

impl Broker for Flaky<MemoryBroker> {
    fn list_topics(&self) -> Result<Vec<String>> {
        self.1.roll().and_then(|()| self.0.list_topics())
    }

    fn delete_topics(&self, topics: &[&str]) -> Result<()> {
        self.1.around(|| self.0.delete_topics(topics))
    }

    fn create_topics(&self, topics: &[TopicSpec]) -> Result<()> {
        self.1.around(|| self.0.create_topics(topics))
    }

    fn describe_topics(&self, topics: &[Arc<str>]) -> Result<Vec<Option<TopicInfo>>> {
        self.1.roll().and_then(|()| self.0.describe_topics(topics))
    }

    fn topic_configs(&self, topics: &[Arc<str>]) -> Result<Vec<BTreeMap<String, String>>> {
        let configs = self.1.roll().and_then(|()| self.0.topic_configs(topics))?;
        Ok(if self.1.set().hides_configs { vec![BTreeMap::new(); configs.len()] } else { configs })
    }

    fn alter_topic(&self, topic: &str, key: &str, value: &str) -> Result<()> {
        if self.1.set().refuses_alterations {
            return Err(BrokerError::Refused("an ACL is missing".to_owned()));
        }
        self.1.around(|| self.0.alter_topic(topic, key, value))
    }

    fn bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        self.1.roll().and_then(|()| self.0.bounds(partitions))
    }

    fn stable_ends(&self, partitions: &[Partition]) -> Result<Vec<i64>> {
        self.1.roll().and_then(|()| self.0.stable_ends(partitions))
    }

    fn offsets_at(&self, partitions: &[Partition], millis: i64) -> Result<Vec<Option<i64>>> {
        self.1.roll().and_then(|()| self.0.offsets_at(partitions, millis))
    }

    fn trim(&self, offsets: &[(Partition, i64)]) -> Result<()> {
        self.1.around(|| self.0.trim(offsets))
    }

    fn append(&self, batch: ProduceBatch) -> Result<()> {
        self.1.around(|| self.0.append(batch))
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Flaky(self.1.roll().and_then(|()| self.0.reader())?, self.1.clone())))
    }

    fn producer(&self, id: &str, settings: ProducerSettings) -> Result<Box<dyn Producer>> {
        Ok(Box::new(Flaky(self.1.around(|| self.0.producer(id, settings))?, self.1.clone())))
    }

    fn join(&self, instance: &str, topics: [&str; 2]) -> Result<Box<dyn Member>> {
        Ok(Box::new(Flaky(self.1.around(|| self.0.join(instance, topics))?, self.1.clone())))
    }

    fn group_members(&self) -> Result<Vec<GroupMember>> {
        self.1.roll().and_then(|()| self.0.group_members())
    }
}

impl Reader for Flaky<Box<dyn Reader>> {
    fn assign(&mut self, partitions: &[(Partition, i64)]) -> Result<()> {
        self.0.assign(partitions)
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        self.0.unassign(partitions)
    }

    fn poll_up_to(&mut self, bytes: usize) -> Result<Vec<FetchedBatch<'_>>> {
        if self.1.is_down() { Ok(Vec::new()) } else { self.0.poll_up_to(bytes) }
    }

    fn has_backlog(&self) -> bool {
        self.0.has_backlog()
    }
}

impl Producer for Flaky<Box<dyn Producer>> {
    fn send(&mut self, batches: &[ProduceBatch]) -> Result<Vec<i64>> {
        let sent = match self.1.roll() {
            Ok(()) => self.0.send(batches),
            Err(error) if self.1.is_down() => Err(error),
            Err(error) => self.0.send(&batches[..batches.len().div_ceil(2)]).and(Err(error)),
        };
        if sent.is_ok() {
            self.1.take_time_to_send(batches);
        }
        sent
    }

    fn commit(&mut self, offsets: &[(Partition, i64)], membership: &Membership) -> Result<()> {
        self.1.around(|| self.0.commit(offsets, membership))
    }
}

impl Member for Flaky<Box<dyn Member>> {
    fn poll(&mut self) -> Result<Option<GroupEvent>> {
        if self.1.is_down() { Ok(None) } else { self.0.poll() }
    }

    fn release(&mut self) -> Result<()> {
        self.0.release()
    }

    fn rebalance(&mut self) -> Result<()> {
        self.0.rebalance()
    }

    fn leave(self: Box<Self>) {
        if !self.1.is_down() {
            self.0.leave();
        }
    }
}
