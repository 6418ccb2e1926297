//! `hot-keys` over the same records as JSON, as Avro and as Protobuf.

use reqwest::blocking::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Settings;
use super::heat::Heat;
use super::inputs::{HOT_KEYS, Loader, Place};
use super::report::{Report, medians, print_row};
use super::topics::Topics;
use super::workloads::{self, Workload};
use crate::events::{self, EPOCH_MS};
use crate::harness::eventually;
use crate::service::{Service, free_address};

const COMMIT_MS: u64 = 100;
const FORMATS: [&str; 3] = ["json", "avro", "protobuf"];
const PROTO: &str = r#"syntax = "proto3";
message Event {
  int64 id = 1; string account = 2; int64 amount = 3; string region = 4; int64 at = 5; string session = 6; string note = 7;
}"#;
const AVRO: &str = r#"{"type": "record", "name": "Event", "fields": [
  {"name": "id", "type": "long"}, {"name": "account", "type": "string"}, {"name": "amount", "type": "long"},
  {"name": "region", "type": "string"}, {"name": "at", "type": "long"}, {"name": "session", "type": "string"},
  {"name": "note", "type": "string"}]}"#;

#[derive(Deserialize)]
struct Event<'a> {
    id: u64,
    account: &'a str,
    amount: u64,
    region: &'a str,
    at: u64,
    session: &'a str,
    note: &'a str,
}

enum Field<'a> {
    Number(u64),
    Text(&'a str),
}

impl Event<'_> {
    fn fields(&self) -> [Field<'_>; 7] {
        use Field::{Number, Text};
        let Self { id, account, amount, region, at, session, note } = *self;
        [Number(id), Text(account), Number(amount), Text(region), Number(at), Text(session), Text(note)]
    }

    fn avro(&self, schema: u32) -> Vec<u8> {
        let mut out = header(schema);
        for field in self.fields() {
            // Zigzag doubles a number that is not negative.
            match field {
                Field::Number(number) => put_varint(2 * number, &mut out),
                Field::Text(text) => {
                    put_varint(2 * text.len() as u64, &mut out);
                    out.extend(text.as_bytes());
                }
            }
        }
        out
    }

    fn protobuf(&self, schema: u32) -> Vec<u8> {
        const FIRST_MESSAGE: u8 = 0;
        const LENGTH_DELIMITED: u8 = 2;
        let mut out = header(schema);
        out.push(FIRST_MESSAGE);
        for (tag, field) in (1_u8..).zip(self.fields()) {
            match field {
                Field::Number(number) => {
                    out.push(tag << 3);
                    put_varint(number, &mut out);
                }
                Field::Text(text) => {
                    out.push(tag << 3 | LENGTH_DELIMITED);
                    put_varint(text.len() as u64, &mut out);
                    out.extend(text.as_bytes());
                }
            }
        }
        out
    }
}

fn header(schema: u32) -> Vec<u8> {
    [&[0], &schema.to_be_bytes()[..]].concat()
}

fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn register(registry: &str, kind: &str, schema: &str) -> u32 {
    let client = Client::builder().no_proxy().build().unwrap();
    let body = json!({"schemaType": kind, "schema": schema});
    eventually("the registry", || {
        let response = client.post(format!("{registry}/subjects/{kind}/versions")).json(&body).send().ok()?;
        Some(response.json::<Value>().ok()?["id"].as_u64()? as u32)
    })
}

/// Fills the topic `{prefix}-{format}-events` for each format.
fn load(prefix: &str, registry: &str, records: u64) {
    let avro = register(registry, "AVRO", AVRO);
    let protobuf = register(registry, "PROTOBUF", PROTO);
    FORMATS.iter().for_each(|format| Topics::new().create(&format!("{prefix}-{format}-events")));
    let loader = Loader::new(prefix, "50");
    let mut dice = fastrand::Rng::with_seed(1);
    for number in 0..records {
        let account = events::account(events::scattered(number, HOT_KEYS));
        let at_ms = EPOCH_MS + number;
        let json = events::json(number, &account, dice.u64(1..10_000), at_ms, &mut dice);
        let event: Event = serde_json::from_str(&json).unwrap();
        loader.send("json-events", Place::Key(&account), &json, at_ms);
        loader.send("avro-events", Place::Key(&account), &event.avro(avro), at_ms);
        loader.send("protobuf-events", Place::Key(&account), &event.protobuf(protobuf), at_ms);
    }
    loader.flush();
}

pub fn run(settings: &Settings, report: &mut Report) {
    let address = free_address();
    let _registry = Service::start("scripts/registry", &[address.replace("127.0.0.1:", "")], &address);
    let registry = format!("http://{address}/apis/ccompat/v6");
    let hot_keys = workloads::named("hot-keys");
    let records = settings.scaled(hot_keys.records);
    let prefix = format!("formats-{}", fastrand::u32(..));
    load(&prefix, &registry, records);

    let run = |format: &str| {
        let topology = hot_keys.topology.replace("key: account", &format!("key: account, format: {format}"));
        let workload = Workload { topology, ..hot_keys.clone() };
        let mut heat = Heat::new(&workload, &format!("{prefix}-{format}"), COMMIT_MS);
        heat.registry = Some(registry.clone());
        (heat.run_viewstream(), heat.answer())
    };
    let runs = Vec::from_iter((0..settings.runs).map(|_| FORMATS.map(run)));
    Topics::new().delete(&prefix);
    assert!(runs.iter().flatten().all(|(_, answer)| *answer == runs[0][0].1), "the formats give different answers");
    let costs = [0, 1, 2].map(|place| medians(&Vec::from_iter(runs.iter().map(|run| run[place].0))));
    for (format, cost) in FORMATS.into_iter().zip(costs) {
        print_row(hot_keys.name, COMMIT_MS, format, records, cost);
    }
    for (format, cost) in FORMATS.into_iter().zip(costs).skip(1) {
        report.at_least(&format!("{format}, times JSON"), costs[0].cpu_seconds / cost.cpu_seconds, 1.0);
    }
}
