//! The preloaded topics. Their names follow from their contents, so every engine and run shares them.

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use rdkafka::message::ToBytes;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use serde_json::{Value, json};

use super::topics::Topics;
use crate::events::{self, EPOCH_MS, PARTITIONS};
use crate::harness::{PATIENCE, brokers, client_config, eventually};

pub const HOT_KEYS: u64 = 10_000;
/// In event time, for the preloaded topics.
pub const RECORDS_PER_SECOND: u64 = 20_000;
/// Each Nexmark partition ends with an event of this time, which closes every window before it.
pub const LAST_MS: u64 = EPOCH_MS + 86_400_000;

#[derive(Clone, Copy)]
pub enum Input {
    /// Over [`HOT_KEYS`] accounts, with the table of those.
    Events,
    /// Each account has two.
    SpreadEvents,
    /// A table whose every row is written twice, the second time with another account.
    Orders,
    Nexmark,
}

impl Input {
    pub fn sources(self) -> &'static [&'static str] {
        match self {
            Self::Events => &["accounts", "events"],
            Self::SpreadEvents => &["events"],
            Self::Orders => &["accounts", "orders"],
            Self::Nexmark => &["person", "auction", "bid"],
        }
    }

    /// Loads the topics, unless they are there. Gives what their names start with.
    pub fn preload(self, records: u64) -> String {
        let topics = Topics::new();
        let prefix = format!("input-{}-{records}", self as u8);
        // It is made last, so a load that was cut short is begun again.
        let marker = format!("{prefix}-loaded");
        if topics.named(&marker).is_empty() {
            topics.delete(&format!("{prefix}-"));
            self.sources().iter().for_each(|source| topics.create(&format!("{prefix}-{source}")));
            let loader = Loader::new(&prefix, "50");
            self.generate(records, &loader);
            loader.flush();
            topics.create(&marker);
        }
        prefix
    }

    fn generate(self, records: u64, loader: &Loader) {
        if let Self::Nexmark = self {
            return generate_nexmark(records, loader);
        }
        for number in (0..HOT_KEYS).filter(|_| self.sources().contains(&"accounts")) {
            let account = events::account(number);
            let value = json!({"account": account, "tier": format!("tier-{}", number % 7)}).to_string();
            loader.send("accounts", Place::Key(&account), &value, EPOCH_MS - 1);
        }
        let mut dice = fastrand::Rng::with_seed(1);
        let keys = records / 2;
        for number in 0..records {
            let (id, account) = match self {
                Self::Orders => (events::scattered(number, keys), dice.u64(..HOT_KEYS)),
                Self::SpreadEvents => (number, events::scattered(number, keys)),
                _ => (number, events::scattered(number, HOT_KEYS)),
            };
            let account = events::account(account);
            let at_ms = EPOCH_MS + number * 1000 / RECORDS_PER_SECOND;
            let value = events::json(id, &account, dice.u64(1..10_000), at_ms, &mut dice);
            match self {
                Self::Orders => loader.send("orders", Place::Key(&id.to_string()), &value, at_ms),
                _ => loader.send("events", Place::Key(&account), &value, at_ms),
            }
        }
    }
}

fn generate_nexmark(records: u64, loader: &Loader) {
    let config = NexmarkConfig { base_time: EPOCH_MS, ..NexmarkConfig::default() };
    let mut last_of_each = std::collections::BTreeMap::<_, Value>::new();
    for (number, event) in (0..records).zip(EventGenerator::new(config)) {
        let (source, value) = match &event {
            Event::Person(person) => ("person", json!(person)),
            Event::Auction(auction) => ("auction", json!(auction)),
            Event::Bid(bid) => ("bid", json!(bid)),
        };
        // The kinds take turns in rounds of 50, so a plain remainder would leave some partitions without people.
        let partition = ((number + number / 100) % PARTITIONS as u64) as i32;
        loader.send(source, Place::Partition(partition), &value.to_string(), event.timestamp());
        last_of_each.insert(source, value);
    }
    for (source, mut value) in last_of_each {
        for partition in 0..PARTITIONS {
            for field in ["id", "auction"] {
                value.get_mut(field).into_iter().for_each(|id| *id = json!(-1 - partition));
            }
            value["date_time"] = json!(LAST_MS);
            loader.send(source, Place::Partition(partition), &value.to_string(), LAST_MS);
        }
    }
}

pub enum Place<'a> {
    Key(&'a str),
    Partition(i32),
}

pub struct Loader<'a> {
    prefix: &'a str,
    producer: ThreadedProducer<DefaultProducerContext>,
}

impl<'a> Loader<'a> {
    pub fn new(prefix: &'a str, linger_ms: &str) -> Self {
        let settings = [
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("compression.codec", "lz4"),
            ("linger.ms", linger_ms),
            ("batch.size", "131072"),
        ];
        Self { prefix, producer: client_config(&brokers(), &settings).create().unwrap() }
    }

    pub fn flush(self) {
        self.producer.flush(PATIENCE).unwrap();
    }

    pub fn send(&self, source: &str, place: Place, value: &(impl ToBytes + ?Sized), at_ms: u64) {
        let topic = format!("{}-{source}", self.prefix);
        let record = || {
            let record = BaseRecord::to(&topic).payload(value).timestamp(at_ms as i64);
            match place {
                Place::Key(key) => record.key(key),
                Place::Partition(partition) => record.partition(partition),
            }
        };
        eventually("room in the producer's queue", || self.producer.send(record()).ok());
    }
}
