//! The floor: a loop that only consumes and parses. It has the engine's allocator and reads in batches
//! as the engine does, so it is not an easy mark.

use std::io::Read;
use std::process::Command;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList, bindings as sys};

use super::heat::{Cost, Peer};
use crate::events::PARTITIONS;
use crate::harness::{brokers, client_config};

/// Small fetches stay in the processor's cache, and so cost the least CPU time.
pub const SMALL_FETCH_BYTES: usize = 512 << 10;
/// librdkafka's own limit. Large fetches take the least wall time from a broker that is far away.
pub const DEFAULT_FETCH_BYTES: usize = 50 << 20;
const FETCH_BYTES_PER_QUEUED_RECORD: usize = 64;

#[derive(serde::Deserialize)]
struct Event<'a> {
    account: &'a str,
    amount: u64,
    region: &'a str,
}

pub fn cost(brokers: &str, input: &str, records: u64, fetch_bytes: usize) -> Cost {
    let arguments = ["floor", &format!("{input}-events"), &records.to_string(), &fetch_bytes.to_string()];
    let mut command = Command::new(std::env::current_exe().unwrap());
    Peer::start(command.args(arguments).env("VIEWSTREAM_TEST_BROKERS", brokers)).finish()
}

/// Runs in a process of its own, and speaks as a peer does.
pub fn run(topic: &str, records: u64, fetch_bytes: usize) {
    let queued_records = (fetch_bytes / FETCH_BYTES_PER_QUEUED_RECORD).to_string();
    let fetch_bytes = fetch_bytes.to_string();
    let settings = [
        ("group.id", "floor"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("fetch.queue.backoff.ms", "2"),
        ("queued.min.messages", &queued_records),
        ("message.max.bytes", "100000"),
        ("fetch.max.bytes", &fetch_bytes),
    ];
    let consumer: BaseConsumer = client_config(&brokers(), &settings).create().unwrap();
    let mut partitions = TopicPartitionList::new();
    (0..PARTITIONS).for_each(|partition| partitions.add_partition_offset(topic, partition, Offset::Beginning).unwrap());
    println!("started");
    consumer.assign(&partitions).unwrap();
    let mut batch = [std::ptr::null_mut(); 2048];
    let mut seen = 0;
    // SAFETY: each message is read, and then destroyed, once.
    unsafe {
        let queue = sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        while seen < records {
            let count = sys::rd_kafka_consume_batch_queue(queue, 10, batch.as_mut_ptr(), batch.len());
            for &message in &batch[..count as usize] {
                let json = std::slice::from_raw_parts((*message).payload.cast(), (*message).len);
                let event: Event = serde_json::from_slice(json).unwrap();
                std::hint::black_box((event.account, event.amount, event.region));
                sys::rd_kafka_message_destroy(message);
                seen += 1;
            }
        }
        sys::rd_kafka_queue_destroy(queue);
    }
    println!("finished");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}
