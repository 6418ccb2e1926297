//! Ownership and errors for librdkafka's C objects.

use std::ffi::{CStr, CString, c_char};
use std::time::Duration;

use rdkafka::client::{Client, ClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList, bindings as sys};

use super::error::{classify, failed};
use crate::broker::{Partition, Result};

/// A pointer, and the function that destroys it.
pub struct Owned<T>(pub *mut T, pub unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the pointer came from the matching constructor, and nothing else frees it.
            unsafe { (self.1)(self.0) }
        }
    }
}

pub fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// # Safety
/// `text` is null, or a C string.
pub unsafe fn text(text: *const c_char) -> String {
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `first` points to `count` items that outlive the slice, or `count` is 0.
pub unsafe fn slice<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
/// `error` is null, or a live error object.
pub unsafe fn check_borrowed(doing: &str, error: *const sys::rd_kafka_error_t) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    Err(unsafe { classify(doing, sys::rd_kafka_error_code(error).into(), &text(sys::rd_kafka_error_string(error))) })
}

/// # Safety
/// `error` is null, or an error object that the caller owns.
pub unsafe fn check(doing: &str, error: *mut sys::rd_kafka_error_t) -> Result<()> {
    let error = Owned(error, sys::rd_kafka_error_destroy);
    unsafe { check_borrowed(doing, error.0) }
}

pub fn partition_list<'a>(offsets: impl IntoIterator<Item = (&'a Partition, Offset)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition(&partition.topic, partition.index).set_offset(offset).map_err(failed("list partitions"))?;
    }
    Ok(list)
}

pub fn offset_list(offsets: &[(Partition, i64)]) -> Result<TopicPartitionList> {
    partition_list(offsets.iter().map(|(partition, offset)| (partition, Offset::Offset(*offset))))
}

/// Asks for the metadata of the brokers and of the topics that the client uses. Says whether the answer came.
pub fn fetch_brokers<C: ClientContext>(client: &Client<C>, timeout: Duration) -> bool {
    let mut metadata = std::ptr::null();
    let timeout_ms = timeout.as_millis() as i32;
    // SAFETY: the client is alive, and a call that succeeds gives us metadata of our own.
    unsafe {
        let code = sys::rd_kafka_metadata(client.native_ptr(), 0, std::ptr::null_mut(), &raw mut metadata, timeout_ms);
        let has_answer = Code::from(code) == Code::NoError;
        if has_answer {
            sys::rd_kafka_metadata_destroy(metadata);
        }
        has_answer
    }
}

/// Serves a consumer's own queue up to its next error, or until it is empty.
///
/// A poll takes one event, and looks the same whether that was a log line or there was none. An outage leaves
/// thousands, and the news of a rebalance waits behind them.
pub fn next_error<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Option<KafkaError> {
    let client = consumer.client().native_ptr();
    // SAFETY: the client is alive, and the queue is a reference of our own.
    let queue = unsafe {
        let of_group = sys::rd_kafka_queue_get_consumer(client);
        let queue = if of_group.is_null() { sys::rd_kafka_queue_get_main(client) } else { of_group };
        Owned(queue, sys::rd_kafka_queue_destroy)
    };
    loop {
        if let Some(Err(error)) = consumer.poll(Duration::ZERO) {
            return Some(error);
        }
        // SAFETY: the queue is alive.
        if unsafe { sys::rd_kafka_queue_length(queue.0) } == 0 {
            return None;
        }
    }
}
