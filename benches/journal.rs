//! A journal: reading one entity as the journal grows, and appending.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::connection::{Connection, runtime};
use crate::events::{self, PARTITIONS};
use crate::harness::{App, Instance, eventually};
use crate::statistics::percentiles;

const EVENTS_PER_ENTITY: u64 = 5;
const CLIENTS: usize = 64;
const READS: usize = 5000;
const LONE_APPENDS: usize = 500;
const APPENDING: Duration = Duration::from_secs(30);

const INDEXED: &str = "
application: APP
sources:
  events: {kind: journal, topic: APP-events, key: account, columns: {account: text, amount: bigint, region: text}}
";
const LEDGER: &str = "
application: APP
sources:
  ledger: {kind: journal, append: true, topic: APP-ledger, key: account, columns: {account: text, amount: bigint}}
views:
  balances: SELECT account, sum(amount) AS balance, max(_version) AS version FROM ledger GROUP BY account
";

pub fn entity_reads(size: u64) {
    let [small, large] = [size / 100, size].map(measure_journal);
    let [at_once, settled] = [0, 1].map(|moment| large[moment] / small[moment]);
    println!("the larger journal takes {at_once:.2} times as long at once, and {settled:.2} once compaction has ended");
    assert!(at_once.max(settled) <= 2.0, "the goal is at most twice as long");
}

/// An entity's events lie a fifth of the topic apart. Gives a read's median time, just after indexing and when idle.
fn measure_journal(size: u64) -> [f64; 2] {
    let app = App::new(INDEXED);
    let entities = size / EVENTS_PER_ENTITY;
    app.create_topic("events", PARTITIONS);
    events::load(&app, 0..size, entities);
    let instance = app.start("state", &[]);
    let began = Instant::now();
    while instance.get("/v1/journals/events/events?limit=1&fresh=true&timeout=1m").0 == 504 {}
    let indexing = began.elapsed().as_secs_f64();
    let mut dice = fastrand::Rng::with_seed(1);

    // After a bulk load, reads queue for a core behind RocksDB's compaction and the broker's.
    let at_once = read_entities(&instance, entities, &mut dice);
    eventually("compaction to end", || (instance.load_over(Duration::from_secs(1)) < 0.05).then_some(()));
    let settled = read_entities(&instance, entities, &mut dice);
    let peak = instance.peak_mib();
    // This tells the index's cost from the disk's, on a machine that has not kept the files in memory.
    walkdir::WalkDir::new(app.folder.path()).into_iter().flatten().for_each(|file| _ = std::fs::read(file.path()));
    let cached = read_entities(&instance, entities, &mut dice);
    drop(instance);
    println!(
        "{size} events, indexed in {indexing:.1} s and {peak:.0} MiB; a partition's scan takes {:.2} s",
        scan(&app)
    );
    println!("a read's median and p99 in ms: {at_once:.3?} at once, {settled:.3?} once compaction has ended");
    println!("and with every file in the page cache: {cached:.3?}");
    [at_once[0], settled[0]]
}

/// The median and p99 of reads of random entities.
fn read_entities(instance: &Instance, entities: u64, dice: &mut fastrand::Rng) -> [f64; 2] {
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let times = (0..READS).map(|_| {
        let url = format!("{}/v1/journals/events/streams/{}", instance.url, events::account(dice.u64(..entities)));
        let began = Instant::now();
        let body = client.get(url).send().unwrap().bytes().unwrap();
        let time = began.elapsed();
        assert_eq!(
            serde_json::from_slice::<Value>(&body).unwrap()["events"].as_array().unwrap().len() as u64,
            EVENTS_PER_ENTITY
        );
        time
    });
    percentiles(times.collect())
}

/// What a consumer must do with no index: read the entity's whole partition, comparing keys.
fn scan(app: &App) -> f64 {
    let settings = [
        ("group.id", "scan"),
        ("enable.partition.eof", "true"),
        ("fetch.queue.backoff.ms", "2"),
        ("fetch.wait.max.ms", "10"),
    ];
    let consumer = app.client(&settings).create::<BaseConsumer>().unwrap();
    let mut partition = TopicPartitionList::new();
    partition.add_partition_offset(&app.topic("events"), 0, Offset::Beginning).unwrap();
    let began = Instant::now();
    let mut entity = None;
    consumer.assign(&partition).unwrap();
    let records = consumer.iter().map_while(Result::ok);
    let found =
        records.filter(|record| entity.get_or_insert_with(|| record.key().unwrap().to_vec()) == record.key().unwrap());
    assert_eq!(found.count() as u64, EVENTS_PER_ENTITY);
    began.elapsed().as_secs_f64()
}

/// Appends one event at a time to an entity of its own, with the expected version. Gives how long each took.
async fn append_while(
    instance: &Instance,
    account: String,
    pause: Duration,
    goes_on: impl Fn(usize) -> bool,
) -> Vec<Duration> {
    let mut connection = Connection::to(instance).await;
    let mut times = Vec::new();
    let head = format!(
        "POST /v1/journals/ledger/streams/{account} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json"
    );
    while goes_on(times.len()) {
        let version = times.len();
        let id = fastrand::u128(..);
        let body =
            format!(r#"{{"expected_version":{version},"events":[{{"id":"{id:032x}","value":{{"amount":1}}}}]}}"#);
        let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        times.push(connection.time(&request, "201").await);
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }
    times
}

/// A new broker speeds up for minutes, as its JIT compiler gets to each kind of request.
pub fn appends(warming: Duration) {
    let app = App::new(LEDGER);
    let runtime = runtime();
    let instance = app.start("state", &[]);
    assert_eq!(
        instance.post("/v1/journals/ledger/streams/first", &json!({"events": [{"value": {"amount": 1}}]})).0,
        201
    );
    let crowd = |name: &str, length: Duration| {
        let began = Instant::now();
        let each = |client| {
            append_while(&instance, format!("{name}-{client}"), Duration::ZERO, move |_| began.elapsed() < length)
        };
        (runtime.block_on(join_all((0..CLIENTS).map(each))).concat(), began.elapsed().as_secs_f64())
    };
    let warming = crowd("warming", warming).0.len();
    let commits = || instance.metric("viewstream_commit_duration_seconds_count");
    let before = commits();
    let (times, seconds) = crowd("crowd", APPENDING);
    let count = times.len();
    let per_commit = times.len() as f64 / (commits() - before);
    let rate = count as f64 / seconds;
    let [median, slowest] = percentiles(times);
    println!(
        "{CLIENTS} clients: {rate:.0} appends a second, {per_commit:.0} to a commit; each takes {median:.1} ms (p99 {slowest:.1})"
    );

    let lone = [0, 37].map(|pause| {
        let times =
            append_while(&instance, format!("lone-{pause}"), Duration::from_millis(pause), |done| done < LONE_APPENDS);
        let [median, slowest] = percentiles(runtime.block_on(times));
        println!("one client, {pause} ms between appends: {median:.1} ms (p99 {slowest:.1})");
        median
    });
    let stored: u64 = instance.rows("balances").iter().map(|row| row["balance"].as_u64().unwrap()).sum();
    assert_eq!(stored as usize, 1 + warming + count + 2 * LONE_APPENDS);
    assert!(rate >= 5000.0 && lone.iter().all(|&median| median < 25.0), "the goals are 5,000 a second, and 25 ms");
}
