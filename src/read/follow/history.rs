//! Reads a view's changes in one task from the history topic.

use std::ops::Range;
use std::time::Duration;

use crate::broker::{BrokerError, Partition, Reader};
use crate::read::QueryError;
use crate::runtime::Instance;
use crate::task::HistoryKey;

/// All that is read has been committed, so only trouble keeps it away for this long.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_PAUSE: Duration = Duration::from_millis(20);

/// Where a task's history can be read from.
#[derive(Clone)]
pub struct HistoryStart {
    task: u32,
    partition: Partition,
    offset: i64,
}

pub fn expired() -> QueryError {
    QueryError::gone("the changes since then are no longer kept")
}

fn unreadable(error: BrokerError) -> QueryError {
    QueryError::unavailable(format!("the view's history cannot be read: {error}"))
}

impl HistoryStart {
    /// For the changes after a position. It asks the broker.
    pub fn find(instance: &Instance, task: u32, position: i64) -> Result<Self, QueryError> {
        let partition = instance.history_settings().ok_or_else(expired)?.partition_of(&instance.plan, task);
        let partitions = std::slice::from_ref(&partition);
        let offset = instance.broker.offsets_at(partitions, position + 1).map_err(unreadable)?[0];
        let first = instance.broker.bounds(partitions).map_err(unreadable)?[0].start;
        // The position has a record of its own. If Kafka has dropped that, it may have dropped the next too.
        let offset = offset.filter(|&offset| first == 0 || offset > first).ok_or_else(expired)?;
        Ok(Self { task, partition, offset })
    }
}

/// Takes a position, and a chunk of the changes that led to it.
pub type VisitChunk<'a> = dyn FnMut(i64, &[u8]) -> Result<(), QueryError> + 'a;

pub struct HistoryReader<'a> {
    instance: &'a Instance,
    name: String,
    reader: Box<dyn Reader>,
    /// Says whether anyone is still waiting for the changes.
    is_wanted: &'a dyn Fn() -> bool,
}

impl<'a> HistoryReader<'a> {
    pub fn new(instance: &'a Instance, name: String, is_wanted: &'a dyn Fn() -> bool) -> Result<Self, QueryError> {
        Ok(Self { instance, name, reader: instance.broker.reader().map_err(unreadable)?, is_wanted })
    }

    /// Visits the changes after the first position, up to and including the second. Fails if any are missing.
    pub fn read(&mut self, start: &HistoryStart, span: Range<i64>, visit: &mut VisitChunk) -> Result<(), QueryError> {
        if span.is_empty() {
            return Ok(());
        }
        let partitions = std::slice::from_ref(&start.partition);
        let end = self.instance.broker.bounds(partitions).map_err(unreadable)?[0].end;
        self.reader.assign(&[(start.partition.clone(), start.offset)]).map_err(unreadable)?;
        let mut sequence = Sequence { reached: span.start, last: span.end, number: 0, chunk: Vec::new() };
        let mut heard_at = self.instance.clock.uptime();
        while !sequence.is_complete() {
            let batches = self.reader.poll().map_err(unreadable)?;
            if !(self.is_wanted)() || self.instance.clock.uptime() > heard_at + SILENCE_TIMEOUT {
                return Err(QueryError::unavailable("Kafka has not given the view's history in time"));
            }
            if batches.is_empty() {
                std::thread::park_timeout(POLL_PAUSE);
            }
            for batch in batches {
                for record in &batch.records {
                    let key = HistoryKey::read(record.key().unwrap_or_default()).ok();
                    if let Some(key) = key.filter(|key| key.task == start.task && key.name == self.name.as_bytes()) {
                        sequence.take(key, record.value().unwrap_or_default(), visit)?;
                    }
                }
                if batch.next >= end && !sequence.is_complete() {
                    return Err(expired());
                }
                heard_at = self.instance.clock.uptime();
            }
        }
        self.reader.unassign(partitions).map_err(unreadable)
    }
}

/// Checks that each record follows the last, and puts chunks together.
struct Sequence {
    /// The last position that has been read whole, and the last that is wanted.
    reached: i64,
    last: i64,
    /// That of the next record.
    number: usize,
    chunk: Vec<u8>,
}

impl Sequence {
    fn is_complete(&self) -> bool {
        self.reached == self.last
    }

    fn take(&mut self, key: HistoryKey, value: &[u8], visit: &mut VisitChunk) -> Result<(), QueryError> {
        if self.is_complete() || key.position <= self.reached {
            return Ok(());
        }
        if key.previous != self.reached || key.number != self.number || key.position > self.last {
            return Err(expired());
        }
        self.number += 1;
        self.chunk.extend_from_slice(value);
        if key.ends_chunk {
            visit(key.position, &std::mem::take(&mut self.chunk))?;
        }
        if key.ends_position {
            self.reached = key.position;
            self.number = 0;
        }
        Ok(())
    }
}
