//! Clients append and read through any instance, a frozen or deposed one too, under every fault of the simulation.
//! Meanwhile the view can be revised, and the state can move to more tasks.
//!
//! The topic gives each entity's one order of events. The history is linearizable if every answer agrees
//! with that order, and none shows less than an answer that was given before its request was made.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::sync::oneshot::{Receiver, error::TryRecvError};

use super::cluster::Cluster;
use super::upgrades::is_outdated;
use super::{plan, seeds};
use crate::broker::{Broker, ProduceBatch, ProducerRecord, Record};
use crate::format::EventHeaders;
use crate::read::{AppendRequest, EntityRead, LogRead, Query, Read, Scope, row_texts};
use crate::runtime::{Clock, Instance};
use crate::task::Outcome;

const NODES: usize = 3;
const ENTITIES: [&str; 3] = ["b", "b/c", "Zoë"];

struct Client {
    entity: usize,
    expected: Option<i64>,
    ids: Vec<String>,
    /// What had been shown of the entity before the first try.
    floor: i64,
    answer: Option<Receiver<Outcome>>,
}

#[derive(Default)]
struct History {
    /// By entity: the greatest version that any answer has shown.
    shown: [i64; 3],
    /// Entities, versions and ids that answers have paired.
    claims: Vec<(usize, i64, String)>,
    /// The ids of refused appends.
    refused: Vec<String>,
}

impl History {
    fn show(&mut self, entity: usize, version: i64, floor: i64) {
        assert!(version >= floor, "{} was at {version} after it was at {floor}", ENTITIES[entity]);
        self.shown[entity] = version.max(self.shown[entity]);
    }

    fn read(&mut self, instance: &Instance, entity: usize) {
        let key = vec![ENTITIES[entity].to_owned()];
        let from = (self.shown[entity] - 1).max(1);
        if let Some(events) = ask(instance, &EntityRead { journal: "ledger".into(), key: key.clone(), from, limit: 3 })
        {
            self.show(entity, events.version, self.shown[entity]);
            assert_eq!(events.entries.len() as i64, (events.version + 1 - from).clamp(0, 3));
            for (version, entry) in (from..).zip(events.entries) {
                assert_eq!(entry.version, version);
                self.claims.push((entity, version, entry.id.unwrap()));
            }
        }
        if let Some(page) =
            ask(instance, &Read { view: "balances".into(), key: Some(key), limit: 1, ..Read::default() })
        {
            let row = row_texts(&page.rows).next();
            let row = row.map_or(json!({"events": 0, "version": 0}), |row| serde_json::from_str(&row).unwrap());
            assert_eq!(row["events"], row["version"]);
            self.show(entity, row["version"].as_i64().unwrap(), self.shown[entity]);
        }
    }

    /// Says whether the client has its answer.
    fn hear(&mut self, client: &mut Client) -> bool {
        match client.answer.as_mut().map(Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => return false,
            Some(Ok(Outcome::Stored { version, .. })) => {
                let before = version - client.ids.len() as i64;
                assert_eq!(before, client.expected.unwrap_or(before));
                self.show(client.entity, before, client.floor);
                self.show(client.entity, version, 0);
                self.claims
                    .extend((before + 1..).zip(&client.ids).map(|(version, id)| (client.entity, version, id.clone())));
            }
            Some(Ok(Outcome::Conflict { version })) => {
                assert!(client.expected.is_some_and(|expected| expected != version));
                self.show(client.entity, version, client.floor);
                self.refused.extend(client.ids.clone());
            }
            Some(Ok(wrong @ (Outcome::IdTaken { .. } | Outcome::Unfit { .. }))) => panic!("{wrong:?}"),
            None | Some(Ok(Outcome::NotReady) | Err(TryRecvError::Closed)) => {
                client.answer = None;
                return false;
            }
        }
        client.answer = None;
        true
    }
}

fn ask<Q: Query>(instance: &Instance, query: &Q) -> Option<Q::Answer> {
    let tasks = query.locate(instance).unwrap().1.map(|task| (task, 0)).collect();
    query.answer_here(instance, &Scope { allow_stale: false, tasks, ..Scope::default() }).ok()
}

impl Client {
    fn try_at(&mut self, instance: &Instance) {
        let events: Value = self.ids.iter().map(|id| json!({"id": id, "value": {"amount": 1}})).collect();
        let body = json!({"expected_version": self.expected, "events": events}).to_string();
        let request = AppendRequest { journal: "ledger".into(), key: vec![ENTITIES[self.entity].into()], body };
        self.answer = crate::runtime::submit(instance, request.check(instance).unwrap()).ok();
    }
}

/// Gives how many events were stored, and whether a move ended under the faults.
fn simulate(seed: u64) -> (usize, bool) {
    let mut dice = fastrand::Rng::with_seed(!seed);
    let mut topology = json!({
        "application": "app",
        "tasks": dice.u8(1..4),
        "sources": {"ledger": {
            "kind": "journal", "append": true, "partitions": dice.u8(1..5), "key": "account",
            "key_format": if dice.bool() { "text" } else { "json" }, "columns": {"account": "text", "amount": "int"},
        }},
        "views": {"balances": {
            "sql": "SELECT account, count(*) AS events, max(_version) AS version FROM ledger GROUP BY account",
            "indexes": [["events"]],
        }},
    });
    let mut cluster = Cluster::new(plan(&topology.to_string()), &[], seed);
    cluster.settings.standbys = dice.usize(..2);
    cluster.settings.threads = dice.usize(1..3);
    cluster.faults.set().failures_per_thousand = dice.u32(..40);
    cluster.start(0).unwrap();
    let first_tasks = cluster.nodes[&0].instance.tasks();
    let mut history = History::default();
    let mut clients = Vec::<Client>::new();
    let mut foreign = 0;
    for round in 0..16 {
        // The snapshots are then rebuilt from the topic while appends go on.
        if round == 5 && seed % 2 == 1 {
            topology["views"]["balances"]["revision"] = json!(2);
            cluster.plan = plan(&topology.to_string());
        }
        if round == 8 && seed % 4 < 2 {
            topology["tasks"] = json!(2 * topology["tasks"].as_u64().unwrap());
            cluster.plan = plan(&topology.to_string());
            (0..NODES).for_each(|node| _ = cluster.start(node).unwrap());
        }
        for _ in 0..dice.u32(..1200) {
            assert_eq!(cluster.step().err().filter(|failure| !is_outdated(failure)), None);
            // A client sometimes asks again although it has its answer, or gives up waiting for one.
            clients.retain_mut(|client| !history.hear(client) || dice.u8(..5) == 0);
            let Some(node) = cluster.nodes.get(&dice.usize(..3 * NODES)) else { continue };
            history.read(&node.instance, dice.usize(..3));
            for client in clients.iter_mut().filter(|client| client.answer.is_none() || dice.u8(..) == 0) {
                client.try_at(&node.instance);
            }
            if clients.len() < 4 && dice.u8(..6) == 0 {
                let entity = dice.usize(..3);
                let ids = (0..dice.u8(1..4)).map(|_| dice.u64(..).to_string()).collect();
                let floor = history.shown[entity];
                clients.push(Client {
                    entity,
                    expected: (dice.u8(..4) > 0).then_some(floor),
                    ids,
                    floor,
                    answer: None,
                });
            }
        }
        let node = dice.usize(..NODES);
        match (dice.u8(..8), cluster.nodes.get_mut(&node)) {
            (_, None) | (0, _) => _ = cluster.start(node).unwrap(),
            (1, _) => _ = cluster.nodes.remove(&node),
            (2, _) => cluster.wipe(node),
            (3..=5, Some(node)) => node.frozen_until_ms = cluster.clock.now_ms() + dice.i64(0..25_000),
            (6, Some(node)) => node.instance.stop(),
            _ => {
                let record = ProducerRecord::new(Some(ENTITIES[round % 3].into()), Some(r#"{"amount": 1}"#.into()));
                cluster
                    .broker
                    .append(ProduceBatch { topic: "ledger".into(), partition: None, records: vec![record] })
                    .unwrap();
                foreign += 1;
            }
        }
    }
    drop(clients);
    let has_moved = cluster.nodes.values().any(|node| node.instance.tasks() > first_tasks);
    cluster.faults.set().failures_per_thousand = 0;
    (0..NODES).for_each(|node| cluster.wipe(node));
    cluster.start(0).unwrap();
    (check_against_the_topic(&mut cluster, &history, foreign), has_moved)
}

fn check_against_the_topic(cluster: &mut Cluster, history: &History, foreign: usize) -> usize {
    let sequences = cluster.catch_up(0).unwrap();
    let mut ids = BTreeMap::<usize, Vec<String>>::new();
    let mut positions = Vec::new();
    for (partition, records) in (0..).zip(cluster.broker.partitions("ledger")) {
        for record in records {
            let EventHeaders { version: Some(version), id: Some(id) } = EventHeaders::of(&record.placed) else {
                continue;
            };
            let account = &serde_json::from_slice::<Value>(record.value().unwrap()).unwrap()["account"];
            let own = ids.entry(ENTITIES.iter().position(|entity| account == entity).unwrap()).or_default();
            assert!(!own.contains(&id) && !history.refused.contains(&id), "{id} is stored twice, or was refused");
            own.push(id);
            assert_eq!(version, own.len() as i64);
            positions.push((partition, record.offset));
        }
    }
    history.claims.iter().for_each(|(entity, version, id)| assert_eq!(ids[entity][*version as usize - 1], *id));
    assert_eq!(cluster.broker.committed("app-dead-letters").len(), foreign);

    let read = LogRead::new("ledger".into(), None, 10_000).unwrap();
    let log = cluster.run_until(|cluster| cluster.answer(&read, &sequences)).unwrap();
    let mut listed: Vec<_> = log.entries.iter().map(|entry| (entry.partition, entry.offset)).collect();
    listed.sort_by_key(|(partition, _)| *partition);
    assert_eq!(listed, positions);
    for (entity, own) in &ids {
        let mut last = History::default();
        last.read(&cluster.nodes[&0].instance, *entity);
        assert!(last.shown[*entity] == own.len() as i64 && last.shown[*entity] >= history.shown[*entity]);
    }
    let indexed = Read { view: "balances".into(), filter: Some("events > 0".to_owned()), limit: 9, ..Read::default() };
    assert_eq!(
        row_texts(&cluster.run_until(|cluster| cluster.answer(&indexed, &sequences)).unwrap().rows).count(),
        ids.len()
    );
    assert!(
        cluster.nodes[&0].instance.monitoring.metrics.index_reads.with_label_values(&["balances_events_idx"]).get() > 0
    );
    positions.len()
}

#[test]
fn appends_and_reads_are_linearizable() {
    let run = |seed| std::panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|_| panic!("seed {seed}"));
    let (stored, moves): (Vec<usize>, Vec<bool>) = seeds(8).map(run).unzip();
    let stored: usize = stored.iter().sum();
    assert!(moves.contains(&true) || moves.len() < 8);
    assert!(stored > 50 * seeds(8).count(), "only {stored} events were stored");
}
