//! While records flow: the time from a record's production to its committed output, and point reads.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rdkafka::Message;
use rdkafka::consumer::Consumer;
use serde::Deserialize;

use super::Settings;
use super::heat::Heat;
use super::inputs::{HOT_KEYS, Loader, Place, RECORDS_PER_SECOND};
use super::report::Report;
use super::topics::{self, Topics};
use super::workloads::{self, Workload};
use crate::connection::{Connection, runtime};
use crate::events::{self, EPOCH_MS};
use crate::harness::{Instance, PATIENCE};
use crate::statistics::{median, percentiles};

const WARM_UP_SECONDS: u64 = 30;
const MEASURED_SECONDS: u64 = 20;
/// Kafka's default linger. With less, the broker spends a core on the producer's requests alone.
const PRODUCER_PAUSE: Duration = Duration::from_millis(5);
const READERS: u64 = 16;
const READING: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Total<'a> {
    account: &'a str,
    events: u64,
}

/// A time counts from when the record was due, so a producer that is held up hides nothing.
fn due(number: u64) -> Duration {
    Duration::from_micros(number * 1_000_000 / RECORDS_PER_SECOND)
}

/// The accounts take turns.
fn produce(input: &str, records: u64, began: Instant) {
    let loader = Loader::new(input, "1");
    let mut dice = fastrand::Rng::with_seed(1);
    for number in 0..records {
        if let Some(early) = due(number).checked_sub(began.elapsed()) {
            std::thread::sleep(early.max(PRODUCER_PAUSE));
        }
        let account = events::account(number % HOT_KEYS);
        let at_ms = EPOCH_MS + due(number).as_millis() as u64;
        loader.send("events", Place::Key(&account), &events::json(number, &account, 1, at_ms, &mut dice), at_ms);
    }
    loader.flush();
}

/// The median and p99, with the engine that `start` gives. The workload must count each account's events.
pub fn latency_of<Engine>(
    workload: &Workload,
    commit_ms: u64,
    warm_up_seconds: u64,
    start: impl Fn(&mut Heat) -> Engine,
) -> [f64; 2] {
    let input = format!("live-{}", fastrand::u32(..));
    let topics = Topics::new();
    topics.create(&format!("{input}-events"));
    let mut heat = Heat::new(workload, &input, commit_ms);
    let consumer = topics::consumer("latency");
    consumer.assign(&topics::partitions(&[heat.app.topic("output")])).unwrap();
    let engine = start(&mut heat);
    let records = (warm_up_seconds + MEASURED_SECONDS) * RECORDS_PER_SECOND;
    let began = Instant::now();
    let mut counted = vec![0; HOT_KEYS as usize];
    let mut times = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| produce(&input, records, began));
        while (times.len() as u64) < MEASURED_SECONDS * RECORDS_PER_SECOND {
            let Ok(record) = consumer.poll(PATIENCE).unwrap() else { continue };
            let Total { account, events } = serde_json::from_slice(record.payload().unwrap()).unwrap();
            let account: u64 = account["account-".len()..].parse().unwrap();
            let rounds = std::mem::replace(&mut counted[account as usize], events)..events;
            let dues = rounds.map(|round| due(round * HOT_KEYS + account));
            times.extend(dues.filter(|due| due.as_secs() >= warm_up_seconds).map(|due| began.elapsed() - due));
        }
    });
    drop(engine);
    topics.delete(&input);
    percentiles(times)
}

pub fn latency(settings: &Settings, report: &mut Report) {
    let workload = workloads::named("hot-keys");
    for commit_ms in [100, 10].into_iter().filter(|&commit_ms| settings.wants_interval(commit_ms)) {
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..settings.runs {
            ours.push(latency_of(&workload, commit_ms, WARM_UP_SECONDS, |heat| heat.start_viewstream("state")));
            if settings.has_peers {
                theirs.push(latency_of(&workload, commit_ms, WARM_UP_SECONDS, |heat| heat.start_peer("live", None)));
            }
        }
        let print_p99 = |engine: &str, runs: &[[f64; 2]]| {
            let [usual, p99] = [0, 1].map(|figure| median(runs.iter().map(|run| run[figure])));
            println!("{engine}, committing every {commit_ms} ms: a median of {usual:.0} ms, p99 {p99:.0} ms");
            p99
        };
        let own_p99 = print_p99("viewstream", &ours);
        let mut goal = (commit_ms == 10).then_some(50.0);
        if settings.has_peers {
            goal = goal.or(Some(print_p99("Kafka Streams", &theirs)));
        }
        if let Some(goal) = goal {
            report.at_most(&format!("p99 in ms at {commit_ms} ms"), own_p99, goal);
        }
    }
}

/// Reads a second, and their median and p99. Each reader asks again as soon as it is answered.
fn read_keys(instance: &Instance) -> [f64; 3] {
    let began = Instant::now();
    let reader = async |seed| {
        let mut connection = Connection::to(instance).await;
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut times = Vec::new();
        while began.elapsed() < READING {
            let account = events::account(dice.u64(..HOT_KEYS));
            let request = format!("GET /v1/views/output/rows/{account} HTTP/1.1\r\nhost: localhost\r\n\r\n");
            times.push(connection.time(&request, "200").await);
        }
        times
    };
    let times = runtime().block_on(join_all((0..READERS).map(reader))).concat();
    let rate = times.len() as f64 / began.elapsed().as_secs_f64();
    let [median, slowest] = percentiles(times);
    [rate, median, slowest]
}

pub fn reads(settings: &Settings, report: &mut Report) {
    let workload = workloads::named("hot-keys");
    let input = workload.input.preload(settings.scaled(workload.records));
    let run = |_| {
        let heat = Heat::new(&workload, &input, 100);
        let instance = heat.start_viewstream("state");
        let await_rows = |freshness: &str| {
            let last = format!("/v1/views/output/rows?limit={HOT_KEYS}{freshness}");
            while instance.get(&last).1["rows"].as_array().map(Vec::len) != Some(HOT_KEYS as usize) {}
        };
        await_rows("");
        let busy = read_keys(&instance);
        let was_busy = instance.metric("viewstream_records_in_total") < settings.scaled(workload.records) as f64;
        assert!(was_busy, "the input ran out while it was being read under");
        await_rows("&fresh=true&timeout=100s");
        [read_keys(&instance), busy]
    };
    let runs: Vec<_> = (0..settings.runs).map(run).collect();
    let [idle, busy] = [0, 1].map(|load| [0, 1, 2].map(|figure| median(runs.iter().map(|run| run[load][figure]))));
    println!("point reads a second, and their median and p99 in ms: idle {idle:.2?}, under full ingest {busy:.2?}");
    report.at_least("point reads a second", idle[0], 20_000.0);
    report.at_most("their p99 in ms", idle[2], 5.0);
}
