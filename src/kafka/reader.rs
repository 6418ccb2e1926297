//! Reads assigned partitions in batches, which costs half as much as polling for each record.
//!
//! All partitions feed one queue of our own, by [`Turns`]. So one limit bounds the memory of them all, and the
//! consumer's own queue is left with only errors and logs.

use std::ffi::c_void;
use std::ptr;
use std::thread::{self, Thread};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, bindings as sys};

use super::config::KafkaConfig;
use super::error::{Context, classify, failed};
use super::raw::{offset_list, partition_list, slice, text};
use super::turns::Turns;
use crate::broker::{Headers, Partition, Reader, Record, Result, Run};
use crate::change::BATCH_ROWS;

/// What librdkafka keeps for each queued record, which its limit in bytes does not count.
const RECORD_OVERHEAD: usize = 512;
/// A poll gives about this much at most. A few records of the repartition topic can hold a commit's worth of keys.
const POLL_BYTES: usize = 512 << 10;

/// Fields drop in order: messages and queues must go before their consumer.
pub struct KafkaReader {
    messages: Vec<Message>,
    /// How many of them the last poll gave.
    given: usize,
    turns: Turns,
    consumer: BaseConsumer<Context>,
    waiter: Box<Thread>,
    group: String,
}

#[repr(transparent)]
struct Message(*mut sys::rd_kafka_message_t);

impl Message {
    fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message lives until this is dropped.
        unsafe { &*self.0 }
    }

    fn partition(&self) -> Partition {
        let topic = self.fields().rkt;
        // SAFETY: a message holds a reference to its topic.
        let topic = if topic.is_null() { String::new() } else { unsafe { text(sys::rd_kafka_topic_name(topic)) } };
        Partition::new(&topic.into(), self.fields().partition)
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: the batch call gave it to us.
        unsafe { sys::rd_kafka_message_destroy(self.0) }
    }
}

// SAFETY (each method): what a message points to lives as long as it does.
impl Record for Message {
    fn offset(&self) -> i64 {
        self.fields().offset
    }

    fn timestamp(&self) -> Option<i64> {
        Some(unsafe { sys::rd_kafka_message_timestamp(self.0, ptr::null_mut()) }).filter(|millis| *millis >= 0)
    }

    fn key(&self) -> Option<&[u8]> {
        let fields = self.fields();
        (!fields.key.is_null()).then(|| unsafe { slice(fields.key.cast(), fields.key_len) })
    }

    fn value(&self) -> Option<&[u8]> {
        let fields = self.fields();
        (!fields.payload.is_null()).then(|| unsafe { slice(fields.payload.cast(), fields.len) })
    }

    fn headers(&self) -> Headers {
        let (mut list, mut headers) = (ptr::null_mut(), Vec::new());
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        unsafe {
            if Code::from(sys::rd_kafka_message_headers(self.0, &raw mut list)) == Code::NoError {
                while Code::from(sys::rd_kafka_header_get_all(
                    list,
                    headers.len(),
                    &raw mut name,
                    &raw mut value,
                    &raw mut size,
                )) == Code::NoError
                {
                    headers.push((text(name), (!value.is_null()).then(|| slice(value.cast::<u8>(), size).to_vec())));
                }
            }
        }
        headers
    }
}

unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, thread: *mut c_void) {
    // SAFETY: it is the reader's `waiter`, which outlives the consumer.
    unsafe { &*thread.cast::<Thread>() }.unpark();
}

impl KafkaReader {
    pub fn new(config: &KafkaConfig) -> Result<Self> {
        let budget = config.fetch_budget.max(2 << 20);
        // A fetch is counted compressed, and can grow tenfold.
        let (queued, fetch) = (budget / 4, (budget / 16).max(1 << 18));
        let [kilobytes, records, fetch, fetch_of_one] =
            [queued / 1024, queued / RECORD_OVERHEAD, fetch, fetch / 4].map(|n| n.to_string());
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
            ("queued.max.messages.kbytes", &kilobytes),
            ("queued.min.messages", &records),
            ("message.max.bytes", "100000"),
            ("fetch.max.bytes", &fetch),
            // Records of one time, from several partitions, then meet in one commit.
            ("max.partition.fetch.bytes", &fetch_of_one),
        ];
        let consumer: BaseConsumer<_> =
            config.client(&settings).create_with_context(Context::default()).map_err(failed("make a consumer"))?;
        let waiter = Box::new(thread::current());
        // SAFETY: the consumer is dropped after the queues, and the box keeps the thread's address fixed.
        let turns = unsafe {
            let turns = Turns::new(consumer.client().native_ptr(), budget / 2);
            sys::rd_kafka_queue_cb_event_enable(turns.queue.0, Some(wake), ptr::from_ref(&*waiter).cast_mut().cast());
            turns
        };
        Ok(Self {
            messages: Vec::with_capacity(BATCH_ROWS),
            given: 0,
            turns,
            consumer,
            waiter,
            group: config.group.clone(),
        })
    }

    fn refill(&mut self) {
        while self.messages.is_empty() {
            // SAFETY: the vector has room for the batch, and a `Message` is just its pointer.
            unsafe {
                let (queue, room) = (self.turns.queue.0, self.messages.as_mut_ptr().cast());
                self.messages.set_len(sys::rd_kafka_consume_batch_queue(queue, 0, room, BATCH_ROWS).max(0) as usize);
            }
            if !self.turns.review(self.messages.len()) {
                return;
            }
        }
    }
}

impl Reader for KafkaReader {
    fn assign(&mut self, partitions: &[(Partition, i64)]) -> Result<()> {
        partitions.iter().try_for_each(|(partition, offset)| self.turns.add(partition, *offset))?;
        self.consumer.incremental_assign(&offset_list(partitions)?).map_err(failed("assign partitions"))?;
        partitions.iter().for_each(|(partition, _)| self.turns.confirm(partition));
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        let list = partition_list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
        self.consumer.incremental_unassign(&list).map_err(failed("unassign partitions"))?;
        partitions.iter().for_each(|partition| self.turns.remove(partition));
        // Were the partition assigned again, what is left of it would come ahead of its turn.
        self.messages.drain(..std::mem::take(&mut self.given));
        self.messages.retain(|message| !partitions.contains(&message.partition()));
        Ok(())
    }

    fn poll(&mut self) -> Result<Vec<Run<'_>>> {
        self.messages.drain(..self.given);
        self.refill();
        let mut bytes = 0;
        let fits = |message: &&Message| {
            bytes += message.fields().len;
            bytes - message.fields().len < POLL_BYTES
        };
        self.given = self.messages.iter().take_while(fits).count();
        if self.given < self.messages.len() {
            self.waiter.unpark();
        }
        // librdkafka gets over connection errors by itself.
        if let Some(Err(error)) = self.consumer.poll(Duration::ZERO) {
            self.consumer.context().explain(&format!("read as group {}", self.group), error)?;
        }
        let mut runs = Vec::new();
        for messages in self.messages[..self.given]
            .chunk_by(|a, b| (a.fields().rkt, a.fields().partition) == (b.fields().rkt, b.fields().partition))
        {
            let Some(partition) = self.turns.assigned(&messages[0].partition()) else {
                continue;
            };
            let mut run = Run { partition, records: Vec::with_capacity(messages.len()), next: 0 };
            for message in messages {
                match Code::from(message.fields().err) {
                    Code::NoError => {
                        run.records.push(message);
                        run.next = message.offset() + 1;
                    }
                    // Only this says that markers and gaps at the end have been passed.
                    Code::PartitionEOF => run.next = run.next.max(message.offset()),
                    // SAFETY: the message is an error, so it has a text.
                    code => {
                        return Err(classify(&format!("read {partition}"), code, &unsafe {
                            text(sys::rd_kafka_message_errstr(message.0))
                        }));
                    }
                }
            }
            let bytes = messages.iter().map(|message| message.fields().len + RECORD_OVERHEAD).sum();
            run.next = self.turns.note(partition, run.next, bytes, run.records.len() < messages.len());
            runs.push(run);
        }
        Ok(runs)
    }
}
