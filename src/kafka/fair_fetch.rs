//! Makes partitions with a backlog take turns.
//!
//! Whenever its queue has been full, librdkafka asks for partitions in the same order again, and the first
//! few fill the fetch. Under load the others would wait for ever, and event time with them. Pausing a partition
//! throws away what has been fetched of it, so one that is ahead feeds a parked queue instead, until that is full.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::CString;
use std::ptr;
use std::time::{Duration, Instant};

use rdkafka::bindings as sys;

use super::raw::{Owned, c_string};
use crate::broker::{BrokerError, Partition, Result};

/// How long the reader waits for the partitions that are behind. A broker may be down, or a transaction open.
const MAX_WAIT: Duration = Duration::from_millis(300);
/// After such a wait none is held for this long, so that waiting costs a tenth of the time at most.
const PAUSE_AFTER_WAIT: Duration = Duration::from_secs(3);

type Queue = Owned<sys::rd_kafka_queue_t>;

/// It must be dropped before its client.
pub struct FairFetch {
    fetches: HashMap<Partition, PartitionFetch>,
    parked_queue: Queue,
    /// The only one that is read.
    pub queue: Queue,
    client: *mut sys::rd_kafka_t,
    /// How many bytes a partition may be ahead of another that has a backlog.
    lead: u64,
    /// A partition that has been served more than this is ahead.
    limit: u64,
    unreviewed_bytes: Cell<u64>,
    /// Until this many more messages have been taken, the parked queue is not emptied again. That bounds the queue.
    owed_messages: usize,
    /// Since when there has been nothing to read but what is parked.
    waiting_since: Option<Instant>,
    holds_from: Instant,
}

struct PartitionFetch {
    queue: Queue,
    topic: CString,
    next: Cell<i64>,
    served_bytes: Cell<u64>,
    /// Whether the last thing read was the notice of its end. An open transaction may lie beyond that.
    is_at_end: Cell<bool>,
    is_held: bool,
}

/// What `from` has goes to the end of `to`, and so does all that comes to it later.
fn forward(from: &Queue, to: Option<&Queue>) {
    // SAFETY: both queues are alive.
    unsafe { sys::rd_kafka_queue_forward(from.0, to.map_or(ptr::null_mut(), |to| to.0)) }
}

#[expect(clippy::disallowed_methods, reason = "it times a real broker")]
fn now() -> Instant {
    Instant::now()
}

fn length(queue: &Queue) -> usize {
    // SAFETY: the queue is alive.
    unsafe { sys::rd_kafka_queue_length(queue.0) }
}

impl FairFetch {
    /// # Safety
    /// `client` is a consumer that outlives this.
    pub unsafe fn new(client: *mut sys::rd_kafka_t, lead: usize) -> Self {
        let queue = || Owned(unsafe { sys::rd_kafka_queue_new(client) }, sys::rd_kafka_queue_destroy);
        Self {
            fetches: HashMap::new(),
            parked_queue: queue(),
            queue: queue(),
            client,
            lead: lead as u64,
            limit: lead as u64,
            unreviewed_bytes: Cell::new(0),
            owed_messages: 0,
            waiting_since: None,
            holds_from: now(),
        }
    }

    /// Call before the partition is assigned, or its first records would go to the consumer's own queue.
    pub fn add(&mut self, partition: &Partition, next: i64) -> Result<()> {
        let topic = c_string(&partition.topic);
        // SAFETY: the client is alive.
        let queue = unsafe { sys::rd_kafka_queue_get_partition(self.client, topic.as_ptr(), partition.index) };
        if queue.is_null() {
            return Err(BrokerError::Unavailable(format!("cannot read {partition}")));
        }
        let queue = Owned(queue, sys::rd_kafka_queue_destroy);
        forward(&queue, Some(&self.queue));
        let next = Cell::new(next);
        let served_bytes = Cell::new(self.limit - self.lead);
        let fetch = PartitionFetch { queue, topic, next, served_bytes, is_at_end: Cell::new(false), is_held: false };
        self.fetches.insert(partition.clone(), fetch);
        Ok(())
    }

    /// Call once it is assigned. If it was unassigned just before, that may have undone the forwarding since.
    pub fn confirm(&self, partition: &Partition) {
        forward(&self.fetches[partition].queue, Some(&self.queue));
    }

    pub fn remove(&mut self, partition: &Partition) {
        if self.fetches.get(partition).is_some_and(|fetch| fetch.is_held) {
            self.release();
        }
        self.fetches.remove(partition);
    }

    pub fn assigned(&self, partition: &Partition) -> Option<&Partition> {
        self.fetches.get_key_value(partition).map(|(partition, _)| partition)
    }

    pub fn next_offset(&self, partition: &Partition) -> i64 {
        self.fetches[partition].next.get()
    }

    pub fn end_offset(&self, partition: &Partition) -> i64 {
        self.end_of(&self.fetches[partition], partition.index)
    }

    /// How many messages have been fetched, and not yet taken.
    pub fn queued(&self) -> usize {
        length(&self.queue) + length(&self.parked_queue)
    }

    /// How many offsets lie between what has been read and the partitions' ends.
    pub fn lag(&self) -> i64 {
        self.fetches
            .iter()
            .filter(|(_, fetch)| !fetch.is_at_end.get())
            .map(|(partition, fetch)| (self.end_of(fetch, partition.index) - fetch.next.get()).max(0))
            .sum()
    }

    /// Notes a batch that has been read. Gives the partition's next offset: the notice of an end can come late.
    pub fn note(&self, partition: &Partition, next: i64, bytes: usize, is_at_end: bool) -> i64 {
        let fetch = &self.fetches[partition];
        fetch.next.update(|known| known.max(next));
        fetch.served_bytes.update(|served| served + bytes as u64);
        self.unreviewed_bytes.update(|unreviewed| unreviewed + bytes as u64);
        fetch.is_at_end.set(is_at_end);
        // One that keeps up is not ahead, however much it is given.
        if is_at_end {
            fetch.served_bytes.set(self.limit - self.lead);
        }
        fetch.next.get()
    }

    /// Call when `messages` have been taken from the queue. If there were none, says whether there may be some now.
    pub fn review(&mut self, messages: usize) -> bool {
        self.owed_messages = self.owed_messages.saturating_sub(messages);
        // The notice of an end can reach the parked queue just after its partition was released.
        let is_any_held = self.fetches.values().any(|fetch| fetch.is_held) || length(&self.parked_queue) > 0;
        if is_any_held || self.unreviewed_bytes.get() > self.lead / 4 {
            self.unreviewed_bytes.set(0);
            self.hold_those_ahead();
        }
        if messages > 0 || !is_any_held {
            self.waiting_since = None;
            return false;
        }
        if self.fetches.values().any(|fetch| fetch.is_held) {
            if now() < *self.waiting_since.get_or_insert_with(now) + MAX_WAIT {
                return length(&self.queue) > 0;
            }
            self.holds_from = now() + PAUSE_AFTER_WAIT;
        }
        self.waiting_since = None;
        self.release();
        true
    }

    fn hold_those_ahead(&mut self) {
        if now() < self.holds_from {
            for fetch in self.fetches.values() {
                fetch.served_bytes.set(self.limit - self.lead);
            }
            return;
        }
        let least = self.least_served_bytes();
        let limit = least + self.lead;
        self.limit = limit;
        if self.owed_messages == 0
            && self.fetches.values().any(|fetch| fetch.is_held && fetch.served_bytes.get() <= limit)
        {
            self.release();
        }
        for fetch in self.fetches.values_mut() {
            // An idle partition earns no credit for later.
            fetch.served_bytes.update(|served| served.max(least));
            if fetch.served_bytes.get() > limit && !fetch.is_held {
                fetch.is_held = true;
                forward(&fetch.queue, Some(&self.parked_queue));
            }
        }
    }

    /// Among the partitions that have a backlog. If none has, it is the most served, so that none is held.
    fn least_served_bytes(&self) -> u64 {
        let behind =
            self.fetches.iter().filter(|(partition, fetch)| self.end_of(fetch, partition.index) > fetch.next.get());
        match behind.map(|(_, fetch)| fetch.served_bytes.get()).min() {
            Some(least) => least,
            None => self.fetches.values().map(|fetch| fetch.served_bytes.get()).max().unwrap_or(0),
        }
    }

    /// The parked queue goes first, so that each partition stays in order.
    fn release(&mut self) {
        forward(&self.parked_queue, Some(&self.queue));
        for fetch in self.fetches.values_mut().filter(|fetch| fetch.is_held) {
            forward(&fetch.queue, Some(&self.queue));
            fetch.is_held = false;
        }
        forward(&self.parked_queue, None);
        self.owed_messages = length(&self.queue);
    }

    /// As the last fetch gave it.
    fn end_of(&self, fetch: &PartitionFetch, index: i32) -> i64 {
        let mut start = 0;
        let mut end = 0;
        // SAFETY: the client is alive, and the call only reads what it has cached.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(self.client, fetch.topic.as_ptr(), index, &raw mut start, &raw mut end)
        };
        end
    }
}
