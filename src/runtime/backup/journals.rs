//! Writes a journal's events to a new topic, each at the offset that it had. State and clients' positions name those.
//!
//! The offsets between them were taken by transactions' markers. Here they are taken by records of a transaction that
//! is aborted, which no consumer of committed records sees.

use std::ops::Range;
use std::time::Duration;

use super::services::{PATIENCE, Result, Services};
use crate::broker::{Partition, Placed, ProduceBatch, Producer, ProducerRecord, ProducerSettings};
use crate::task::Failure;

/// Within what brokers allow by default.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(600);
const FILLERS_AT_ONCE: i64 = 10_000;

pub struct JournalWriter<'a> {
    services: Services<'a>,
    transactional_id: &'a str,
    pub partition: Partition,
    next: i64,
    producer: Box<dyn Producer>,
    /// When its transaction began.
    open_since: Option<Duration>,
}

fn new_producer(transactional_id: &str, services: Services) -> Result<Box<dyn Producer>> {
    let settings = ProducerSettings { transaction_timeout: TRANSACTION_TIMEOUT, ..ProducerSettings::USUAL };
    Ok(services.broker.producer(transactional_id, settings)?)
}

impl<'a> JournalWriter<'a> {
    /// The partition must be empty.
    pub fn new(partition: Partition, transactional_id: &'a str, services: Services<'a>) -> Result<Self> {
        let producer = new_producer(transactional_id, services)?;
        Ok(Self { services, transactional_id, partition, next: 0, producer, open_since: None })
    }

    pub fn write(&mut self, events: &[Placed<ProducerRecord>]) -> Result<()> {
        for run in events.chunk_by(|event, next| event.offset + 1 == next.offset) {
            self.fill_to(run[0].offset)?;
            let records = run.iter().map(|event| event.record.clone()).collect();
            self.services.broker.append(ProduceBatch::to(self.partition.clone(), records))?;
            self.next += run.len() as i64;
        }
        Ok(())
    }

    fn fill_to(&mut self, offset: i64) -> Result<()> {
        while self.next < offset {
            let now = self.services.clock.uptime();
            // Its marker must fall in a gap, so it cannot be left to time out.
            if now > *self.open_since.get_or_insert(now) + TRANSACTION_TIMEOUT / 2 {
                self.abort()?;
                continue;
            }
            let count = FILLERS_AT_ONCE.min(offset - self.next);
            let fillers = vec![ProducerRecord::default(); count as usize];
            self.producer.send(&[ProduceBatch::to(self.partition.clone(), fillers)])?;
            self.next += count;
        }
        Ok(())
    }

    fn abort(&mut self) -> Result<()> {
        let Services { broker, clock, pause, .. } = self.services;
        if self.open_since.take().is_some() {
            self.producer = new_producer(self.transactional_id, self.services)?;
            self.next += 1;
        }
        let deadline = clock.uptime() + PATIENCE;
        loop {
            let end = broker.bounds(std::slice::from_ref(&self.partition))?[0].end;
            if end == self.next {
                return Ok(());
            }
            if end > self.next || clock.uptime() > deadline {
                return Err(Failure::Fatal(format!(
                    "{} ends at offset {end}, and should end at {}; stop any other writer, delete the topic, and restore again",
                    self.partition, self.next
                )));
            }
            pause();
        }
    }

    /// `bounds` are those that the partition had.
    pub fn finish(mut self, bounds: &Range<i64>) -> Result<()> {
        self.fill_to(bounds.end)?;
        self.abort()?;
        if bounds.start > 0 {
            self.services.broker.trim(&[(self.partition, bounds.start)])?;
        }
        Ok(())
    }
}
