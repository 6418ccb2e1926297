//! Records into librdkafka's queue, and its reports of what became of them.

use std::ffi::c_void;
use std::ptr;

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message, bindings as sys};

use super::error::{Context, classify};
use super::raw::{Owned, c_string};
use crate::broker::{BrokerError, Outgoing, Parcel, Result};

/// The topic is locked while a batch is queued.
const BATCH_RECORDS: usize = 1024;
const ANY_PARTITION: i32 = -1;

type Topic = Owned<sys::rd_kafka_topic_t>;

#[derive(Default)]
pub struct Deliveries {
    pub ends: Mutex<Vec<i64>>,
    pub failure: Mutex<Option<BrokerError>>,
}

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        Context::default().error(error, reason);
    }

    fn log(&self, level: rdkafka::config::RDKafkaLogLevel, facility: &str, message: &str) {
        Context::default().log(level, facility, message);
    }
}

impl ProducerContext for Deliveries {
    /// For a parcel's last record, the parcel's number from 1; for the others, 0.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, parcel: usize) {
        match result {
            Ok(_) if parcel == 0 => {}
            Ok(record) => _ = self.ends.lock().get_mut(parcel - 1).map(|end| *end = record.offset() + 1),
            Err((error, record)) => {
                // One refusal fails the records behind it too, and it is the one worth telling.
                let mut failure = self.failure.lock();
                if matches!(*failure, None | Some(BrokerError::Unavailable(_))) {
                    *failure = Some(undelivered(error, record.topic(), record.key(), record.payload_len()));
                }
            }
        }
    }
}

fn undelivered(error: &KafkaError, topic: &str, key: Option<&[u8]>, size: usize) -> BrokerError {
    match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
        code @ (Code::MessageSizeTooLarge
        | Code::MessageBatchTooLarge
        | Code::InvalidRecord
        | Code::InvalidTimestamp) => BrokerError::RecordRefused {
            topic: topic.to_owned(),
            key: key.map(<[u8]>::to_vec),
            size,
            reason: code.to_string(),
        },
        code => classify(&format!("write to topic {topic}"), code, ""),
    }
}

/// The parcel's last record is tagged with its `number`.
pub fn enqueue(producer: &ThreadedProducer<Deliveries>, parcel: &Parcel, number: usize) -> Result<()> {
    let Some((last, others)) = parcel.records.split_last() else { return Ok(()) };
    // SAFETY: the client is alive.
    let topic = unsafe {
        sys::rd_kafka_topic_new(producer.client().native_ptr(), c_string(&parcel.topic).as_ptr(), ptr::null_mut())
    };
    let topic = Owned(topic, sys::rd_kafka_topic_destroy);
    if topic.0.is_null() || others.iter().any(|record| !record.headers.is_empty()) {
        others.iter().try_for_each(|record| enqueue_one(producer, parcel, record, 0))?;
    } else if others.iter().any(|record| record.timestamp.is_some()) {
        others.iter().try_for_each(|record| enqueue_timed(producer, &topic, parcel, record))?;
    } else {
        others.chunks(BATCH_RECORDS).try_for_each(|records| enqueue_batch(&topic, parcel, records))?;
    }
    enqueue_one(producer, parcel, last, number)
}

fn refused(error: &KafkaError, parcel: &Parcel, record: &Outgoing) -> BrokerError {
    undelivered(error, &parcel.topic, record.key.as_deref(), record.size())
}

fn enqueue_one(producer: &ThreadedProducer<Deliveries>, parcel: &Parcel, record: &Outgoing, tag: usize) -> Result<()> {
    let add = |headers: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
        headers.insert(Header { key, value: value.as_ref() })
    };
    let message = BaseRecord {
        topic: &parcel.topic,
        partition: parcel.partition,
        payload: record.value.as_ref(),
        key: record.key.as_ref(),
        timestamp: record.timestamp,
        headers: (!record.headers.is_empty()).then(|| record.headers.iter().fold(OwnedHeaders::new(), add)),
        delivery_opaque: tag,
    };
    producer.send(message).map_err(|(error, _)| refused(&error, parcel, record))
}

fn raw(bytes: &Option<Vec<u8>>) -> (*mut c_void, usize) {
    bytes.as_ref().map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}

/// This saves looking the topic up by its name.
fn enqueue_timed(
    producer: &ThreadedProducer<Deliveries>,
    topic: &Topic,
    parcel: &Parcel,
    record: &Outgoing,
) -> Result<()> {
    use sys::rd_kafka_vtype_t::*;
    let ((key, key_length), (value, length)) = (raw(&record.key), raw(&record.value));
    // SAFETY: the client is alive, each argument has the type that its tag names, and the call copies the bytes.
    let code = unsafe {
        sys::rd_kafka_producev(
            producer.client().native_ptr(),
            RD_KAFKA_VTYPE_RKT,
            topic.0,
            RD_KAFKA_VTYPE_PARTITION,
            parcel.partition.unwrap_or(ANY_PARTITION),
            RD_KAFKA_VTYPE_MSGFLAGS,
            sys::RD_KAFKA_MSG_F_COPY,
            RD_KAFKA_VTYPE_KEY,
            key,
            key_length,
            RD_KAFKA_VTYPE_VALUE,
            value,
            length,
            RD_KAFKA_VTYPE_TIMESTAMP,
            record.timestamp.unwrap_or(0),
            RD_KAFKA_VTYPE_END,
        )
    };
    check(code, parcel, record)
}

/// This also saves each record several locks and clock readings, but takes no timestamp.
fn enqueue_batch(topic: &Topic, parcel: &Parcel, records: &[Outgoing]) -> Result<()> {
    let message = |record: &Outgoing| {
        let ((key, key_len), (payload, len)) = (raw(&record.key), raw(&record.value));
        let (err, rkt, _private) =
            (sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR, ptr::null_mut(), ptr::null_mut());
        sys::rd_kafka_message_t { err, rkt, partition: 0, payload, len, key, key_len, offset: 0, _private }
    };
    let (mut messages, partition) =
        (Vec::from_iter(records.iter().map(message)), parcel.partition.unwrap_or(ANY_PARTITION));
    // SAFETY: the topic is alive, and the call copies what the messages point to.
    unsafe {
        sys::rd_kafka_produce_batch(
            topic.0,
            partition,
            sys::RD_KAFKA_MSG_F_COPY,
            messages.as_mut_ptr(),
            records.len() as i32,
        )
    };
    messages.iter().zip(records).try_for_each(|(message, record)| check(message.err, parcel, record))
}

fn check(code: sys::rd_kafka_resp_err_t, parcel: &Parcel, record: &Outgoing) -> Result<()> {
    match Code::from(code) {
        Code::NoError => Ok(()),
        code => Err(refused(&KafkaError::MessageProduction(code), parcel, record)),
    }
}
