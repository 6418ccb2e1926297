//! The transactional producer.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{Producer as _, ThreadedProducer};

use super::config::KafkaConfig;
use super::delivery::{Deliveries, enqueue, flush};
use super::error::{classify, failed};
use super::raw::{Owned, c_string, check, fetch_brokers, offset_list};
use super::waiting::while_working;
use crate::broker::{
    BrokerError, MAX_RECORD_BYTES, Membership, OtherWork, Partition, ProduceBatch, Producer, ProducerSettings, Result,
};

/// Starting takes a few small requests, however long a transaction may be.
const START_TIMEOUT: Duration = Duration::from_secs(10);
const METADATA_TIMEOUT: Duration = Duration::from_millis(500);

pub struct KafkaProducer {
    producer: Arc<ThreadedProducer<Deliveries>>,
    group: String,
    is_in_transaction: bool,
    timeout_ms: i32,
}

/// librdkafka asks for a producer id as metadata arrives, but waits half a second if no broker is up just then. The first
/// answer can come from a bootstrap connection, which it then closes. A failure here only loses the short cut.
fn await_broker(producer: &ThreadedProducer<Deliveries>) {
    for _ in 0..2 {
        if !fetch_brokers(producer.client(), METADATA_TIMEOUT) {
            return;
        }
    }
}

/// librdkafka wants a transaction to outlast these, so ours gives way to the user's.
fn transaction_timeout_ms(config: &KafkaConfig, wanted: Duration) -> usize {
    let linger_ms = config.number("linger.ms").map(|linger| 2 * linger);
    let others = [config.number("message.timeout.ms"), config.number("socket.timeout.ms"), linger_ms];
    let least = others.into_iter().flatten().fold(wanted.as_millis() as usize, usize::max);
    config.number("transaction.timeout.ms").unwrap_or(least)
}

impl KafkaProducer {
    pub fn new(config: &KafkaConfig, transactional_id: Option<&str>, settings: ProducerSettings) -> Result<Self> {
        let timeout_ms = transaction_timeout_ms(config, settings.transaction_timeout);
        let timeout = timeout_ms.to_string();
        let max_bytes = MAX_RECORD_BYTES.to_string();
        let mut defaults = vec![
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("compression.codec", "lz4"),
            ("linger.ms", "50"),
            // What a commit sends is bounded already.
            ("queue.buffering.max.messages", "0"),
            ("message.max.bytes", &max_bytes),
            ("message.timeout.ms", &timeout),
            ("transaction.timeout.ms", &timeout),
        ];
        if let Some(id) = transactional_id {
            defaults.push(("transactional.id", id));
        }
        let mut client = config.client(&defaults);
        // The user's is an upper bound too. A batch that is larger than its topic takes could never be sent.
        let is_usual = settings.batch_bytes == ProducerSettings::USUAL.batch_bytes;
        if !is_usual && config.number("batch.size").is_none_or(|own| own > settings.batch_bytes) {
            client.set("batch.size", settings.batch_bytes.to_string());
        }
        let deliveries = Deliveries::new(config.context(), 2 * Duration::from_millis(timeout_ms as u64));
        let producer: ThreadedProducer<_> =
            client.create_with_context(deliveries).map_err(failed("make a producer"))?;
        await_broker(&producer);
        if let Some(id) = transactional_id {
            producer.init_transactions(START_TIMEOUT).map_err(failed(&format!("start transactions as {id}")))?;
        }
        Ok(Self {
            producer: Arc::new(producer),
            group: config.group.clone(),
            is_in_transaction: false,
            timeout_ms: timeout_ms.try_into().unwrap_or(i32::MAX),
        })
    }

    /// Sends, and waits for every acknowledgement. Gives the offset after each batch.
    pub fn write(&self, batches: &[ProduceBatch]) -> Result<Vec<i64>> {
        self.write_while(batches, None)
    }

    fn write_while(&self, batches: &[ProduceBatch], other_work: Option<&mut OtherWork>) -> Result<Vec<i64>> {
        let deliveries = self.producer.context();
        *deliveries.ends.lock() = vec![0; batches.len()];
        let sent = (1..).zip(batches).try_for_each(|(number, batch)| enqueue(&self.producer, batch, number));
        let flushed = match other_work {
            Some(other_work) => while_working(|| flush(&self.producer), other_work)?,
            None => flush(&self.producer),
        };
        if let Some(failure) = deliveries.failure.lock().take() {
            return Err(failure);
        }
        sent?;
        if flushed != Code::NoError {
            return Err(classify("write to Kafka", flushed, ""));
        }
        Ok(std::mem::take(&mut deliveries.ends.lock()))
    }

    fn write_in_transaction(
        &mut self,
        batches: &[ProduceBatch],
        other_work: Option<&mut OtherWork>,
    ) -> Result<Vec<i64>> {
        if !self.is_in_transaction {
            self.is_in_transaction = true;
            self.producer.begin_transaction().map_err(failed("begin a transaction"))?;
        }
        self.write_while(batches, other_work).map_err(|error| match error {
            BrokerError::Unavailable(_) => self.denial().unwrap_or(error),
            error => error,
        })
    }

    /// When a transaction is denied, its records only report that they were purged. The next call on it gives the reason.
    fn denial(&self) -> Option<BrokerError> {
        let error = self.producer.begin_transaction().map_err(failed("write to Kafka")).err()?;
        matches!(error, BrokerError::Refused(_)).then_some(error)
    }

    /// librdkafka does not keep this call's timeout while it looks for the group's coordinator, and if that broker
    /// has just died, it may never look again. So the call gets a thread that can be left behind.
    fn send_offsets(&self, offsets: &[(Partition, i64)], membership: &Membership) -> Result<()> {
        let group = c_string(&self.group);
        let member = c_string(&membership.member);
        let generation = membership.generation;
        let producer = self.producer.clone();
        let offsets = offset_list(offsets)?;
        let (reply, outcome) = mpsc::channel();
        let timeout_ms = self.timeout_ms;
        // SAFETY: every pointer outlives the call, which returns an error that we own.
        let call = move || unsafe {
            let metadata = Owned(
                sys::rd_kafka_consumer_group_metadata_new_with_genid(
                    group.as_ptr(),
                    generation,
                    member.as_ptr(),
                    std::ptr::null(),
                ),
                sys::rd_kafka_consumer_group_metadata_destroy,
            );
            let client = producer.client().native_ptr();
            check(
                "commit offsets",
                sys::rd_kafka_send_offsets_to_transaction(client, offsets.ptr(), metadata.0, timeout_ms),
            )
        };
        let unavailable =
            |cause: &dyn std::fmt::Display| BrokerError::Unavailable(format!("cannot commit offsets: {cause}"));
        let spawned = thread::Builder::new().spawn(move || {
            // The caller may have stopped waiting.
            _ = reply.send(call());
        });
        spawned.map_err(|error| unavailable(&error))?;
        match outcome.recv_timeout(Duration::from_millis(timeout_ms.unsigned_abs().into())) {
            Ok(result) => result,
            Err(_) => Err(unavailable(&"the group's coordinator does not answer")),
        }
    }
}

impl Producer for KafkaProducer {
    fn send(&mut self, batches: &[ProduceBatch]) -> Result<Vec<i64>> {
        self.write_in_transaction(batches, None)
    }

    fn send_while(&mut self, batches: &[ProduceBatch], other_work: &mut OtherWork) -> Result<Vec<i64>> {
        self.write_in_transaction(batches, Some(other_work))
    }

    fn commit_while(
        &mut self,
        offsets: &[(Partition, i64)],
        membership: &Membership,
        other_work: &mut OtherWork,
    ) -> Result<()> {
        while_working(|| self.commit(offsets, membership), other_work)?
    }

    fn commit(&mut self, offsets: &[(Partition, i64)], membership: &Membership) -> Result<()> {
        // In each of these cases the broker would skip its check of the generation.
        if offsets.is_empty() || membership.generation < 0 || membership.member.is_empty() {
            return Err(BrokerError::Unavailable("the commit would not be fenced".to_owned()));
        }
        self.is_in_transaction = false;
        self.send_offsets(offsets, membership)?;
        // SAFETY: the client is alive, and the call returns an error that we own.
        unsafe {
            check("commit", sys::rd_kafka_commit_transaction(self.producer.client().native_ptr(), self.timeout_ms))
        }
    }
}
