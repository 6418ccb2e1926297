//! Reads assigned partitions in batches, which costs half as much as polling for each record.
//!
//! All partitions feed one queue of our own, by [`FairFetch`]. So one limit bounds the memory of them all, and the
//! consumer's own queue is left with only errors and logs.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::thread::{self, Thread};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, bindings as sys};

use super::config::KafkaConfig;
use super::error::{Context, classify, failed};
use super::fair_fetch::FairFetch;
use super::fetch_size::FetchSize;
use super::message::{Message, RECORD_OVERHEAD};
use super::raw::{next_error, offset_list, partition_list};
use crate::broker::{BrokerError, FetchedBatch, MAX_BATCH_BYTES, Partition, Reader, Record, Result};
use crate::row::BATCH_ROWS;

/// librdkafka wants its limit on a response to be this much above that on a fetch.
const RESPONSE_OVERHEAD: usize = 512;
/// A broker has one fetch to answer at a time. So fetches and the queue grow by their least size for each such round trip.
const ROUND_TRIP_STEP: Duration = Duration::from_millis(5);
const MOST_GROWTH: usize = 4;
/// This keeps a core busy from 20 ms away.
const MOST_GROWN_BUDGET: usize = 64 << 20;
const LEAST_BUDGET: usize = 2 << 20;
/// A lag of fewer offsets may be only markers, or a transaction that is still open.
const BACKLOG_OFFSETS: i64 = 4 * BATCH_ROWS as i64;
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_PAUSE: Duration = Duration::from_millis(5);

/// Fields drop in order: messages and queues must go before their consumer.
pub struct KafkaReader {
    messages: Vec<Message>,
    /// How many of them the last poll gave.
    given: usize,
    fair_fetch: FairFetch,
    /// `None` if the user has fixed it.
    fetch_size: Option<FetchSize>,
    consumer: BaseConsumer<Context>,
    waiter: Box<Thread>,
    config: KafkaConfig,
}

unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, thread: *mut c_void) {
    // SAFETY: it is the reader's `waiter`, which outlives the consumer.
    unsafe { &*thread.cast::<Thread>() }.unpark();
}

fn new_consumer(config: &KafkaConfig, queued_bytes: usize, largest_fetch: usize) -> Result<BaseConsumer<Context>> {
    let queued_kilobytes = (queued_bytes / 1024).to_string();
    let queued_records = (queued_bytes / RECORD_OVERHEAD).to_string();
    let response_bytes = MAX_BATCH_BYTES.max(largest_fetch + RESPONSE_OVERHEAD).to_string();
    let fetch_bytes = largest_fetch.to_string();
    let partition_fetch_bytes = (largest_fetch / 4).clamp(1, 1 << 29).to_string();
    let settings = [
        // Assigning needs a group id. This consumer never joins the group, nor commits to it.
        ("group.id", config.group.as_str()),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("isolation.level", "read_committed"),
        ("auto.offset.reset", "error"),
        ("enable.partition.eof", "true"),
        ("fetch.wait.max.ms", "100"),
        ("fetch.queue.backoff.ms", "2"),
        ("fetch.error.backoff.ms", "100"),
        ("queued.max.messages.kbytes", &queued_kilobytes),
        ("queued.min.messages", &queued_records),
        ("receive.message.max.bytes", &response_bytes),
        ("fetch.max.bytes", &fetch_bytes),
        // Records of one time, from several partitions, then meet in one commit.
        ("max.partition.fetch.bytes", &partition_fetch_bytes),
    ];
    config.consumer(&settings).create_with_context(config.context()).map_err(failed("make a consumer"))
}

fn is_unreadable(message: &Message) -> bool {
    message.code() == Code::BadCompression
}

fn is_same_partition(first: &Message, second: &Message) -> bool {
    first.fields().rkt == second.fields().rkt && first.fields().partition == second.fields().partition
}

impl KafkaReader {
    pub fn new(config: &KafkaConfig, round_trip: Duration) -> Result<Self> {
        let least_budget = LEAST_BUDGET.max(config.fetch_budget);
        let growth = MOST_GROWTH.min(1 + round_trip.div_duration_f64(ROUND_TRIP_STEP) as usize);
        let budget = least_budget.max(MOST_GROWN_BUDGET.min(growth * config.fetch_budget));
        let largest_fetch = config.number("fetch.max.bytes").unwrap_or((budget / 16).max(1 << 18));
        let largest_response = config.number("receive.message.max.bytes").unwrap_or(usize::MAX);
        let largest_fetch = largest_fetch.min(largest_response - RESPONSE_OVERHEAD);
        let consumer = new_consumer(config, budget / 4, largest_fetch)?;
        let waiter = Box::new(thread::current());
        // SAFETY: the consumer is dropped after the queues, and the box keeps the thread's address fixed.
        let fair_fetch = unsafe {
            let fair_fetch = FairFetch::new(consumer.client().native_ptr(), budget / 2);
            sys::rd_kafka_queue_cb_event_enable(
                fair_fetch.queue.0,
                Some(wake),
                ptr::from_ref(&*waiter).cast_mut().cast(),
            );
            fair_fetch
        };
        let fetch_size = if config.number("fetch.max.bytes").is_some() {
            None
        } else {
            // SAFETY: the consumer is dropped after it.
            Some(unsafe { FetchSize::new(consumer.client().native_ptr(), largest_fetch, budget + 3 * least_budget) })
        };
        Ok(Self {
            fetch_size,
            messages: Vec::with_capacity(BATCH_ROWS),
            given: 0,
            fair_fetch,
            consumer,
            waiter,
            config: config.clone(),
        })
    }

    fn drop_given(&mut self) {
        self.messages.drain(..self.given);
        self.given = 0;
    }

    /// Also tells [`FairFetch`] that these messages have been read.
    fn batch_of<'a>(&self, partition: &'a Partition, messages: &'a [Message]) -> Result<FetchedBatch<'a>> {
        let mut batch = FetchedBatch { partition, records: Vec::with_capacity(messages.len()), next: 0 };
        for message in messages {
            match message.code() {
                Code::NoError => {
                    batch.records.push(message);
                    batch.next = message.offset() + 1;
                }
                // Only this says that markers and gaps at the end have been passed.
                Code::PartitionEOF => batch.next = batch.next.max(message.offset()),
                code => return Err(classify(&format!("read {partition}"), code, &message.reason())),
            }
        }
        let bytes = messages.iter().map(|message| message.size() + RECORD_OVERHEAD).sum();
        let is_at_end = batch.records.len() < messages.len();
        batch.next = self.fair_fetch.note(partition, batch.next, bytes, is_at_end);
        Ok(batch)
    }

    fn refill(&mut self) {
        while self.messages.is_empty() {
            let mut taken = [ptr::null_mut(); BATCH_ROWS];
            // SAFETY: the array has room for the batch, whose messages are then ours.
            unsafe {
                let count =
                    sys::rd_kafka_consume_batch_queue(self.fair_fetch.queue.0, 0, taken.as_mut_ptr(), BATCH_ROWS);
                self.messages.extend(taken[..count.max(0) as usize].iter().map(|&raw| Message::new(raw)));
            }
            if let Some(fetch_size) = &mut self.fetch_size {
                fetch_size.review(&self.messages, &self.fair_fetch);
            }
            let may_have_more = self.fair_fetch.review(self.messages.len());
            if !may_have_more {
                return;
            }
        }
    }

    /// librdkafka would fetch a batch that it cannot decompress for ever. This moves the partition past it.
    fn pass_batch(&mut self, partition: Partition, first_offset: i64) -> Result<Range<i64>> {
        let start = self.fair_fetch.next_offset(&partition).max(first_offset);
        let mut candidates = start..self.fair_fetch.end_offset(&partition);
        // The error does not say where the batch ends, but it names the same batch from any offset within it.
        let mut stride = 1;
        while !candidates.is_empty() {
            let offset = (candidates.start + stride - 1).min(candidates.start.midpoint(candidates.end - 1));
            if self.unreadable_batch_at(&partition, offset)? == Some(first_offset) {
                candidates.start = offset + 1;
                stride *= 2;
            } else {
                candidates.end = offset;
            }
        }
        if candidates.start == start {
            return Err(BrokerError::Unavailable(format!("a batch of {partition} was damaged on its way")));
        }
        self.unassign(std::slice::from_ref(&partition))?;
        self.assign(&[(partition, candidates.start)])?;
        Ok(start..candidates.start)
    }

    /// The first offset of the batch that holds `offset`, if that batch cannot be read.
    fn unreadable_batch_at(&self, partition: &Partition, offset: i64) -> Result<Option<i64>> {
        let mut probe = Self::new(&self.config, Duration::ZERO)?;
        probe.assign(&[(partition.clone(), offset)])?;
        for _ in 0..PROBE_TIMEOUT.as_millis() / PROBE_PAUSE.as_millis() {
            while next_error(&probe.consumer).is_some() {}
            probe.refill();
            match probe.messages.first().map(|message| (message.code(), message)) {
                None => thread::sleep(PROBE_PAUSE),
                Some((Code::BadCompression, message)) => return Ok(Some(message.offset())),
                Some((Code::NoError | Code::PartitionEOF, _)) => return Ok(None),
                Some((code, message)) => return Err(classify(&format!("read {partition}"), code, &message.reason())),
            }
        }
        Err(classify(&format!("read {partition}"), Code::OperationTimedOut, ""))
    }
}

impl Reader for KafkaReader {
    fn assign(&mut self, partitions: &[(Partition, i64)]) -> Result<()> {
        for (partition, offset) in partitions {
            self.fair_fetch.add(partition, *offset)?;
        }
        self.consumer.incremental_assign(&offset_list(partitions)?).map_err(failed("assign partitions"))?;
        for (partition, _) in partitions {
            self.fair_fetch.confirm(partition);
        }
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        let list = partition_list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        self.consumer.incremental_unassign(&list).map_err(failed("unassign partitions"))?;
        for partition in partitions {
            self.fair_fetch.remove(partition);
        }
        // Were the partition assigned again, what is left of it would come ahead of its turn.
        self.drop_given();
        self.messages.retain(|message| !partitions.contains(&message.partition()));
        Ok(())
    }

    fn poll_up_to(&mut self, limit_bytes: usize) -> Result<Vec<FetchedBatch<'_>>> {
        self.drop_given();
        // librdkafka gets over connection errors by itself.
        while let Some(error) = next_error(&self.consumer) {
            self.consumer.context().explain(&format!("read as group {}", self.config.group), error)?;
        }
        self.refill();
        if let Some(message) = self.messages.first()
            && is_unreadable(message)
            && let Some(partition) = self.fair_fetch.assigned(&message.partition()).cloned()
        {
            let offsets = self.pass_batch(partition.clone(), message.offset())?;
            return Err(BrokerError::UnreadableBatch { partition, offsets });
        }
        let mut bytes = 0;
        for message in &self.messages {
            if self.given > 0 && (bytes >= limit_bytes || is_unreadable(message)) {
                self.waiter.unpark();
                break;
            }
            bytes += 1 + message.size();
            self.given += 1;
        }
        let mut batches = Vec::new();
        for messages in self.messages[..self.given].chunk_by(is_same_partition) {
            if let Some(partition) = self.fair_fetch.assigned(&messages[0].partition()) {
                batches.push(self.batch_of(partition, messages)?);
            }
        }
        Ok(batches)
    }

    fn has_backlog(&self) -> bool {
        self.fair_fetch.lag() > BACKLOG_OFFSETS
    }
}
