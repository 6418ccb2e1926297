//! Counts and sums 200-byte JSON records over 10,000 keys, exactly once, beside the floor: a loop
//! that only consumes and parses the same topic.
//!
//! Both are child processes, measured whole by the kernel, start-up included. The floor has the
//! engine's allocator and reads in batches as the engine does, so it is not an easy mark.

use std::process::{Child, Command};
use std::time::Instant;

use nix::libc;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList, bindings as sys};

use crate::events::{self, PARTITIONS, TOPOLOGY};
use crate::harness::{App, brokers, client_config};

const KEYS: u64 = 10_000;
const RUNS: usize = 3;
#[derive(serde::Deserialize)]
struct Event<'a> {
    account: &'a str,
    amount: u64,
    region: &'a str,
}

struct Cost {
    cpu_seconds: f64,
    wall_seconds: f64,
    peak_mib: f64,
}

pub fn run(records: u64) {
    let input = App::new(TOPOLOGY);
    let (topic, total) = (input.create_topic("events", PARTITIONS), events::load(&input, 0..records, KEYS));

    let (mut floors, mut engines) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let started = Instant::now();
        floors.push(measure(
            Command::new(std::env::current_exe().unwrap())
                .args(["floor", &topic, &records.to_string()])
                .spawn()
                .unwrap(),
            started,
        ));

        let (app, started) = (App::new(&TOPOLOGY.replace("APP-events", &topic)), Instant::now());
        let instance = app.start("state", &[]);
        let rows = instance.rows("totals");
        let sum = |column: &str| rows.iter().map(|row| row[column].as_u64().unwrap()).sum::<u64>();
        assert_eq!((sum("events"), sum("total")), (records, total), "the view is wrong");
        engines.push(measure(instance.begin_stopping(), started));
    }

    println!("{records} records, {KEYS} keys, {PARTITIONS} partitions; medians of {RUNS} interleaved runs");
    let [floor, engine] = [("consume and parse", floors), ("viewstream", engines)].map(|(name, costs)| {
        let median = |of: fn(&Cost) -> f64| {
            let mut values: Vec<f64> = costs.iter().map(of).collect();
            values.sort_by(f64::total_cmp);
            values[RUNS / 2]
        };
        let (rate, peak) = (
            records as f64 / median(|cost| cost.cpu_seconds),
            costs.iter().map(|cost| cost.peak_mib).fold(0.0, f64::max),
        );
        println!(
            "{name:>17}: {rate:9.0} records per CPU-second, {:5.1} s wall, {peak:4.0} MiB at most",
            median(|cost| cost.wall_seconds)
        );
        (rate, peak)
    });
    println!("viewstream reaches {:.0}% of the floor", 100.0 * engine.0 / floor.0);
    assert!(engine.0 >= floor.0 / 2.0 && engine.1 < 256.0, "the goal is half the floor, in under 256 MiB");
}

fn measure(child: Child, started: Instant) -> Cost {
    let mut status = 0;
    // SAFETY: `rusage` is plain data, and the child is ours.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &raw mut status, 0, &raw mut usage);
        usage
    };
    assert_eq!(status, 0, "the process failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_seconds = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Cost { cpu_seconds, wall_seconds: started.elapsed().as_secs_f64(), peak_mib: usage.ru_maxrss as f64 / 1024.0 }
}

pub fn floor(topic: &str, records: u64) {
    let settings = [
        ("group.id", "floor"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("fetch.queue.backoff.ms", "2"),
        ("queued.min.messages", "8192"),
        ("message.max.bytes", "100000"),
        ("fetch.max.bytes", "524288"),
    ];
    let consumer: BaseConsumer = client_config(&brokers(), &settings).create().unwrap();
    let mut partitions = TopicPartitionList::new();
    (0..PARTITIONS).for_each(|partition| partitions.add_partition_offset(topic, partition, Offset::Beginning).unwrap());
    consumer.assign(&partitions).unwrap();
    let (mut batch, mut seen) = ([std::ptr::null_mut(); 2048], 0);
    // SAFETY: each message is read, and then destroyed, once.
    unsafe {
        let queue = sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        while seen < records {
            let count = sys::rd_kafka_consume_batch_queue(queue, 10, batch.as_mut_ptr(), batch.len());
            for &message in &batch[..count as usize] {
                let event: Event =
                    serde_json::from_slice(std::slice::from_raw_parts((*message).payload.cast(), (*message).len))
                        .unwrap();
                std::hint::black_box((event.account, event.amount, event.region));
                sys::rd_kafka_message_destroy(message);
                seen += 1;
            }
        }
        sys::rd_kafka_queue_destroy(queue);
    }
}
