//! While the schema registry is down, a partition waits at the first record whose schema is not at hand.
//! The others go on, and so do commits and reads.
//!
//! It waits likewise for a schema that the registry does not know, as a replica can lag, but only for a while. One such
//! wait serves all the records that the partition had when it began.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use prometheus::IntCounter;

use crate::broker::{FetchedBatch, Partition};
use crate::format::{Lookup, MissingSchema, RegistryError, Schemas};
use crate::runtime::Clock;
use crate::runtime::monitoring::health::{Health, Subject};
use crate::runtime::topic_state::TopicState;
use crate::task::{Failure, Task};

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// After a failed request, the pause also lasts this many times as long as the request took.
const PAUSE_PER_REQUEST_TIME: u32 = 3;
/// How long a replica of the registry may take to learn of a new schema.
const REPLICA_LAG: Duration = Duration::from_secs(10);

pub struct RegistryBackoff {
    thread: usize,
    schemas: Arc<Schemas>,
    clock: Arc<dyn Clock>,
    topics: Arc<TopicState>,
    health: Arc<Health>,
    failures: IntCounter,
    /// Until then, the registry is not asked.
    until: Duration,
    /// The partitions that are not being read.
    paused: BTreeSet<Partition>,
    /// The partitions that were paused at a record, and have not got past it since.
    waiting: BTreeSet<Partition>,
    /// By partition: when the registry did not know a schema id, and where the partition ended then.
    unknown: BTreeMap<Partition, (Duration, i64)>,
    has_newly_paused: bool,
    /// Nor is it asked while this is set.
    pub is_held_off: bool,
}

impl RegistryBackoff {
    pub fn new(
        thread: usize,
        schemas: Arc<Schemas>,
        clock: Arc<dyn Clock>,
        topics: Arc<TopicState>,
        health: Arc<Health>,
        failures: IntCounter,
    ) -> Self {
        Self {
            thread,
            schemas,
            clock,
            topics,
            health,
            failures,
            until: Duration::ZERO,
            paused: BTreeSet::new(),
            waiting: BTreeSet::new(),
            unknown: BTreeMap::new(),
            has_newly_paused: false,
            is_held_off: false,
        }
    }

    /// Cuts a batch down to what the task can read now. The rest will be read again.
    pub fn cut_at_missing_schema(&mut self, task: &mut Task, batch: &mut FetchedBatch) -> Result<(), Failure> {
        let partition = batch.partition;
        let began = self.clock.uptime();
        let settled = self.unknown.get(partition).filter(|(since, _)| began >= *since + REPLICA_LAG);
        let settled_offset = settled.map_or(0, |(_, end)| *end);
        let lookup = Lookup { schemas: &self.schemas, may_ask: self.may_ask(), settled_offset };
        let missing = task.get_schemas(batch, &lookup);
        let is_past_first = missing.as_ref().is_none_or(|missing| missing.offset > batch.records[0].offset());
        if is_past_first && self.waiting.remove(partition) {
            self.health.clear(|subject| *subject == Subject::Partition(self.thread, partition.clone()));
        }
        let Some(MissingSchema { offset, error }) = missing else { return Ok(()) };
        match &error {
            Some(RegistryError::Refused(reason)) => return Err(Failure::Fatal(reason.clone())),
            Some(RegistryError::Unknown(_)) if self.unknown.get(partition).is_none_or(|(_, end)| offset >= *end) => {
                let known_end = self.topics.source_ends.lock().get(partition).map_or(0, |end| end.offset);
                self.unknown.insert(partition.clone(), (began, known_end.max(batch.next)));
            }
            _ => {}
        }
        if let Some(error) = error {
            if self.waiting.insert(partition.clone()) {
                tracing::warn!("{error}; {partition} waits for it");
            }
            self.health.note(Subject::Partition(self.thread, partition.clone()), began, error.to_string());
            self.failures.inc();
            // Asking holds the worker up, so it must not take most of its time.
            let now = self.clock.uptime();
            self.until = now + LEAST_PAUSE + (now - began) * PAUSE_PER_REQUEST_TIME;
        }
        self.paused.insert(partition.clone());
        self.has_newly_paused = true;
        batch.records.retain(|record| record.offset() < offset);
        batch.next = offset;
        Ok(())
    }

    fn may_ask(&self) -> bool {
        !self.is_held_off && self.clock.uptime() >= self.until
    }

    pub fn is_paused(&self, partition: &Partition) -> bool {
        self.paused.contains(partition)
    }

    /// Whether a partition has begun to wait since the last call, or it is time to read them all again.
    pub fn has_changed(&mut self) -> bool {
        if self.has_newly_paused {
            self.has_newly_paused = false;
            return true;
        }
        let may_resume = !self.paused.is_empty() && self.may_ask();
        if may_resume {
            self.paused.clear();
        }
        may_resume
    }
}
