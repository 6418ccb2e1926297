//! A record, or a notice, as librdkafka has fetched it.

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;

use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::raw::{slice, text};
use crate::broker::{Headers, Partition, Record};

/// What librdkafka keeps for each queued record, which its limit in bytes does not count.
pub const RECORD_OVERHEAD: usize = 512;

pub struct Message {
    raw: *mut sys::rd_kafka_message_t,
    /// librdkafka keeps headers that it has parsed, but would look again each time if there are none.
    lacks_headers: Cell<bool>,
}

impl Message {
    /// # Safety
    /// `raw` is a consumed message that the caller owns.
    pub unsafe fn new(raw: *mut sys::rd_kafka_message_t) -> Self {
        Self { raw, lacks_headers: Cell::new(false) }
    }

    /// It lives as long as the message.
    fn header_list(&self) -> Option<*mut sys::rd_kafka_headers_t> {
        if self.lacks_headers.get() {
            return None;
        }
        let mut list = ptr::null_mut();
        // SAFETY: the message is alive.
        let code = unsafe { sys::rd_kafka_message_headers(self.raw, &raw mut list) };
        self.lacks_headers.set(Code::from(code) != Code::NoError);
        (!self.lacks_headers.get()).then_some(list)
    }

    pub fn fields(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message lives until this is dropped.
        unsafe { &*self.raw }
    }

    pub fn code(&self) -> Code {
        self.fields().err.into()
    }

    /// For a message that is an error.
    pub fn reason(&self) -> String {
        // SAFETY: the text lives as long as the message.
        unsafe { text(sys::rd_kafka_message_errstr(self.raw)) }
    }

    pub fn size(&self) -> usize {
        self.fields().key_len + self.fields().len
    }

    pub fn partition(&self) -> Partition {
        let topic = self.fields().rkt;
        // SAFETY: a message holds a reference to its topic.
        let topic = if topic.is_null() { String::new() } else { unsafe { text(sys::rd_kafka_topic_name(topic)) } };
        Partition::new(&topic.into(), self.fields().partition)
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: the batch call gave it to us.
        unsafe { sys::rd_kafka_message_destroy(self.raw) }
    }
}

// SAFETY (each method): what a message points to lives as long as it does.
impl Record for Message {
    fn offset(&self) -> i64 {
        self.fields().offset
    }

    fn timestamp(&self) -> Option<i64> {
        let millis = unsafe { sys::rd_kafka_message_timestamp(self.raw, ptr::null_mut()) };
        (millis >= 0).then_some(millis)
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
        let mut headers = Vec::new();
        let Some(list) = self.header_list() else { return headers };
        loop {
            let mut name = ptr::null();
            let mut value = ptr::null();
            let mut size = 0;
            let code = unsafe {
                sys::rd_kafka_header_get_all(list, headers.len(), &raw mut name, &raw mut value, &raw mut size)
            };
            if Code::from(code) != Code::NoError {
                return headers;
            }
            let name = unsafe { text(name) };
            let value = (!value.is_null()).then(|| unsafe { slice(value.cast::<u8>(), size) }.to_vec());
            headers.push((name, value));
        }
    }

    fn last_header(&self, name: &CStr) -> Option<&[u8]> {
        let list = self.header_list()?;
        let mut value = ptr::null();
        let mut size = 0;
        let code = unsafe { sys::rd_kafka_header_get_last(list, name.as_ptr(), &raw mut value, &raw mut size) };
        if Code::from(code) != Code::NoError || value.is_null() {
            return None;
        }
        Some(unsafe { slice(value.cast::<u8>(), size) })
    }
}
