//! A worker's reading of its tasks' input.
//!
//! Messages from other tasks have a reader of their own, since they are read while the sources must wait. So has each
//! level of source topics, since a lookup's events wait for its table.
//!
//! Several sources can share a partition. The *lead* reader serves those that have come furthest. The *trailing* reader
//! serves any that are behind, such as the copy that a new view backfills from, until they have caught up.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::lookup_gate::LookupGate;
use super::registry_backoff::RegistryBackoff;
use crate::broker::{Broker, BrokerError, FetchedBatch, Partition, Placed, ProducerRecord, Reader, Record};
use crate::runtime::Clock;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::tasks::Tasks;
use crate::task::{Checkpoint, Failure, StoppingOffsets, Task};

type Offsets = BTreeMap<Partition, i64>;

pub struct InputReaders {
    broker: Arc<dyn Broker>,
    feeder: Feeder,
    messages: InputReader,
    levels: Vec<Level>,
    /// Whether the readers are known to be where the tasks want them.
    is_assigned: bool,
    /// Those that the tasks had then. A reader can have gone past them.
    stopping_offsets: Option<StoppingOffsets>,
}

/// Gives the tasks what the readers have read.
struct Feeder {
    clock: Arc<dyn Clock>,
    replicas: Arc<Replicas>,
    backoff: RegistryBackoff,
}

struct Level {
    topics: BTreeSet<String>,
    gate: LookupGate,
    lead: InputReader,
    trailing: InputReader,
}

#[derive(Default)]
struct InputReader {
    reader: Option<Box<dyn Reader>>,
    /// How far it has given each of its partitions to the tasks.
    offsets: Offsets,
    /// The rest of a poll, from the first batch that was not admitted.
    held: VecDeque<HeldBatch>,
}

struct HeldBatch {
    partition: Partition,
    records: Vec<Placed<ProducerRecord>>,
    next: i64,
}

impl HeldBatch {
    fn copy_of(batch: &FetchedBatch) -> Self {
        let copy = |&record: &&dyn Record| Placed {
            offset: record.offset(),
            record: ProducerRecord { timestamp: record.timestamp(), ..ProducerRecord::copy_of(record) },
        };
        Self { partition: batch.partition.clone(), records: batch.records.iter().map(copy).collect(), next: batch.next }
    }

    fn as_batch(&self) -> FetchedBatch<'_> {
        let records = self.records.iter().map(|placed| placed as &dyn Record).collect();
        FetchedBatch { partition: &self.partition, records, next: self.next }
    }
}

impl Feeder {
    /// `offsets` are those of the batch's reader. The tasks take it up to the offsets in `ends`.
    fn feed(
        &mut self,
        tasks: &mut Tasks,
        mut batch: FetchedBatch,
        offsets: &mut Offsets,
        ends: &Offsets,
    ) -> Result<(), Failure> {
        let index = self.replicas.task_of(batch.partition.index);
        let (Some(task), Some(offset)) = (tasks.get_mut(&index), offsets.get_mut(batch.partition)) else {
            return Ok(());
        };
        if self.backoff.is_paused(batch.partition) {
            return Ok(());
        }
        self.backoff.cut_at_missing_schema(task, &mut batch)?;
        // Asked after the poll, so that a follower gets whatever is produced once it has subscribed.
        let replica = &self.replicas[index as usize];
        task.keep_rows_of(&replica.followers.lock().relations());
        let end = ends.get(batch.partition).copied().unwrap_or(i64::MAX);
        task.process(&batch, *offset..end, self.clock.now_ms(), self.clock.moment())
            .map_err(|failure| replica.record_failure(failure))?;
        *offset = batch.next.max(*offset);
        Ok(())
    }
}

impl InputReader {
    /// Reads the `wanted` partitions from now on. One that it is reading already stays where it is, unless that is
    /// past the wanted offset and it `may_go_back`.
    fn assign(&mut self, broker: &dyn Broker, mut wanted: Offsets, may_go_back: bool) -> Result<(), Failure> {
        let must_drop = |partition: &Partition, offset: &mut i64| match wanted.get(partition) {
            Some(wanted_offset) => may_go_back && *wanted_offset < *offset,
            None => true,
        };
        let dropped = Vec::from_iter(self.offsets.extract_if(.., must_drop).map(|(partition, _)| partition));
        self.held.retain(|batch| !dropped.contains(&batch.partition));
        if wanted.is_empty() {
            self.reader = None;
            return Ok(());
        }
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(broker.reader()?),
        };
        wanted.retain(|partition, _| !self.offsets.contains_key(partition));
        if !dropped.is_empty() {
            reader.unassign(&dropped)?;
        }
        if !wanted.is_empty() {
            reader.assign(&Vec::from_iter(wanted.clone()))?;
            self.offsets.extend(wanted);
        }
        Ok(())
    }

    /// Gives the tasks what has arrived and is admitted, up to the offsets in `ends`. Says whether anything had arrived.
    fn read(
        &mut self,
        feeder: &mut Feeder,
        tasks: &mut Tasks,
        admits: impl Fn(&FetchedBatch) -> bool,
        ends: &Offsets,
        poll_bytes: usize,
    ) -> Result<bool, Failure> {
        if !self.held.is_empty() {
            let held_count = self.held.len();
            while let Some(held) = self.held.pop_front_if(|held| admits(&held.as_batch())) {
                feeder.feed(tasks, held.as_batch(), &mut self.offsets, ends)?;
            }
            return Ok(self.held.len() < held_count);
        }
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let polled = reader.poll_up_to(poll_bytes);
        let poll_error = polled.as_ref().err().cloned();
        let batches = match &poll_error {
            Some(error @ BrokerError::UnreadableBatch { partition, offsets }) => {
                let Some(task) = tasks.get_mut(&feeder.replicas.task_of(partition.index)) else { return Ok(true) };
                if feeder.backoff.is_paused(partition) {
                    return Ok(true);
                }
                // The lead reader has already reported any batch that the trailing one meets.
                if ends.is_empty() {
                    task.reject_batch(partition, offsets, &error.to_string())?;
                }
                vec![FetchedBatch { partition, records: Vec::new(), next: offsets.end }]
            }
            _ => polled?,
        };
        let has_read = !batches.is_empty();
        for batch in batches {
            if self.held.is_empty() && admits(&batch) {
                feeder.feed(tasks, batch, &mut self.offsets, ends)?;
            } else {
                self.held.push_back(HeldBatch::copy_of(&batch));
            }
        }
        Ok(has_read)
    }
}

impl Level {
    fn is_blocked(&self) -> bool {
        self.lead.held.front().is_some_and(|held| !self.gate.admits(&held.as_batch()))
    }

    fn open_gate(&mut self, tasks: &Tasks, checkpoints: &[Option<Arc<Checkpoint>>]) -> Result<(), Failure> {
        let ended_round = tasks.values().map(|task| task.checkpoint().ended_round()).min().unwrap_or(0);
        self.gate.advance(checkpoints, ended_round);
        if self.is_blocked() {
            self.gate.ask(self.lead.offsets.keys().cloned().collect())?;
            self.gate.advance(checkpoints, ended_round);
        }
        Ok(())
    }
}

impl InputReaders {
    pub fn new(
        broker: Arc<dyn Broker>,
        clock: Arc<dyn Clock>,
        replicas: Arc<Replicas>,
        backoff: RegistryBackoff,
        levels: impl Iterator<Item = (BTreeSet<String>, LookupGate)>,
    ) -> Self {
        let level =
            |(topics, gate)| Level { topics, gate, lead: InputReader::default(), trailing: InputReader::default() };
        Self {
            broker,
            feeder: Feeder { clock, replicas, backoff },
            messages: InputReader::default(),
            levels: levels.map(level).collect(),
            is_assigned: false,
            stopping_offsets: None,
        }
    }

    /// Call when tasks have started, or committed.
    pub fn reconsider(&mut self) {
        self.is_assigned = false;
    }

    /// Says whether anything was read.
    pub fn read_messages(&mut self, tasks: &mut Tasks, poll_bytes: usize) -> Result<bool, Failure> {
        self.assign(tasks)?;
        if tasks.values().any(Task::has_waiting_messages) {
            return Ok(false);
        }
        self.messages.read(&mut self.feeder, tasks, |_| true, &Offsets::new(), poll_bytes)
    }

    /// Says whether anything was read. Unless it `may_ask`, it asks neither the broker nor the registry a question.
    pub fn read_sources(
        &mut self,
        tasks: &mut Tasks,
        checkpoints: &[Option<Arc<Checkpoint>>],
        poll_bytes: usize,
        may_ask: bool,
    ) -> Result<bool, Failure> {
        self.feeder.backoff.is_held_off = !may_ask;
        self.assign(tasks)?;
        let mut has_read = false;
        for level in &mut self.levels {
            if may_ask && level.is_blocked() {
                level.open_gate(tasks, checkpoints)?;
            }
            let Level { gate, lead, trailing, .. } = level;
            has_read |= lead.read(&mut self.feeder, tasks, |batch| gate.admits(batch), &Offsets::new(), poll_bytes)?;
            has_read |= trailing.read(&mut self.feeder, tasks, |_| true, &lead.offsets, poll_bytes)?;
        }
        Ok(has_read)
    }

    /// Whether many of the sources' records are still to come, and wait for nothing but their fetch.
    pub fn has_backlog(&self) -> bool {
        let readers = self.levels.iter().flat_map(|level| [&level.lead, &level.trailing]);
        let mut unhindered = readers.filter(|input| input.held.is_empty()).filter_map(|input| input.reader.as_ref());
        unhindered.any(|reader| reader.has_backlog())
    }

    /// How soon to read again even if nothing arrives.
    pub fn pause(&self) -> Duration {
        let blocked = self.levels.iter().filter(|level| !level.lead.held.is_empty());
        blocked.map(|level| level.gate.pause()).min().unwrap_or(Duration::MAX)
    }

    fn assign(&mut self, tasks: &Tasks) -> Result<(), Failure> {
        let has_backoff_changed = self.feeder.backoff.has_changed();
        let stopping_offsets = tasks.values().next().and_then(Task::stopping_offsets);
        let have_stops_changed = stopping_offsets != self.stopping_offsets.as_ref();
        if self.is_assigned && !has_backoff_changed && !have_stops_changed {
            return Ok(());
        }
        self.stopping_offsets = stopping_offsets.cloned();
        self.is_assigned = true;
        self.messages.assign(&*self.broker, tasks.values().map(Task::wanted_messages).collect(), false)?;
        let wanted = tasks.values().flat_map(Task::wanted);
        let wanted = Vec::from_iter(wanted.filter(|(partition, _)| !self.feeder.backoff.is_paused(partition)));
        for Level { topics, gate, lead, trailing } in &mut self.levels {
            if have_stops_changed {
                let stopping = self.stopping_offsets.iter().flat_map(|offsets| offsets.keys());
                gate.note_stopping_topics(topics, stopping.map(|partition| &*partition.topic).collect());
            }
            let own = wanted.iter().filter(|(partition, _)| topics.contains(&*partition.topic));
            let furthest = own.clone().map(|(partition, [_, greatest])| (partition.clone(), *greatest));
            lead.assign(&*self.broker, furthest.collect(), have_stops_changed)?;
            let behind = own.filter(|(partition, [least, _])| *least < lead.offsets[partition]);
            trailing.assign(
                &*self.broker,
                behind.map(|(partition, [least, _])| (partition.clone(), *least)).collect(),
                true,
            )?;
        }
        Ok(())
    }
}
