//! Journals over topics that others write, the rules for ids, and the topics that a journal refuses.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::sync::oneshot::Receiver;

use super::cluster::Cluster;
use super::{plan, seeds};
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord, TopicSpec};
use crate::read::{AppendRequest, EntityRead, LogRead, Read, event_texts, row_texts};
use crate::runtime::Instance;
use crate::task::Outcome;

const READ_ONLY: &str = "
application: app
tasks: 3
sources: {events: {kind: journal, key: [a, b], columns: {a: int, b: text, n: int}}}
views:
  last: SELECT b, a, max(_version) AS version, count(*) AS events FROM events GROUP BY a, b
";
pub const LEDGER: &str =
    "{application: app, sources: {ledger: {kind: journal, append: true, key: k, columns: {k: text, n: int}}}}";

/// Adds the log's next page, which may come while events are still on their way between tasks.
fn read_on(cluster: &Cluster, sequences: &[u64], cursor: &mut Option<String>, log: &mut Vec<Value>) -> Option<usize> {
    let read = LogRead::new("events".into(), cursor.as_deref(), 7).unwrap();
    let page = cluster.answer(&read, sequences)?;
    *cursor = Some(read.cursor_after(&page));
    log.extend(event_texts(&page, usize::MAX).iter().map(|json| serde_json::from_str::<Value>(json).unwrap()));
    Some(page.entries.len())
}

#[test]
fn any_partitioning_gives_each_entity_its_versions_and_the_log_no_gap() {
    for seed in seeds(12) {
        let mut dice = fastrand::Rng::with_seed(seed);
        let partitions = dice.u32(1..6);
        let mut cluster = Cluster::new(plan(READ_ONLY), &[("events", partitions)], seed);
        cluster.faults.set().failures_per_thousand = 20;
        let mut cursor = None;
        let mut log = Vec::new();
        let mut sent = BTreeMap::<i32, Vec<i64>>::new();
        for n in 0..120 {
            if n % 40 == 0 {
                cluster.wipe(0);
                (0..2).for_each(|node| _ = cluster.start(node).unwrap());
            }
            let partition = Partition::new(&"events".into(), dice.u32(..partitions));
            sent.entry(partition.index).or_default().push(n);
            let value = json!({"a": dice.u8(..4), "b": "x", "n": n}).to_string();
            cluster
                .broker
                .append(ProduceBatch::to(partition, vec![ProducerRecord::new(None, Some(value.into()))]))
                .unwrap();
            (0..dice.u8(..40)).try_for_each(|_| cluster.step()).unwrap();
            read_on(&cluster, &[0; 3], &mut cursor, &mut log);
        }
        cluster.faults.set().failures_per_thousand = 0;
        let sequences = cluster.catch_up(0).unwrap();
        cluster
            .run_until(|cluster| read_on(cluster, &sequences, &mut cursor, &mut log).filter(|&count| count == 0))
            .unwrap();

        let mut read = BTreeMap::<i32, Vec<i64>>::new();
        for event in &log {
            let partition = event["position"].as_str().unwrap().split(':').nth(1).unwrap().parse().unwrap();
            read.entry(partition).or_default().push(event["value"]["n"].as_i64().unwrap());
        }
        assert_eq!(read, sent, "seed {seed}");
        let rows = cluster.fresh(0, &["last"]).unwrap().remove(0);
        assert_eq!(rows.len(), 4);
        for (a, row) in rows.iter().enumerate() {
            let mut own: Vec<&Value> = log.iter().filter(|event| event["value"]["a"] == a).collect();
            own.sort_by_key(|event| event["version"].as_i64());
            assert!(own.iter().zip(1..).all(|(event, version)| event["version"] == version), "seed {seed}");
            assert!(partitions > 1 || own.is_sorted_by_key(|event| event["value"]["n"].as_i64()), "seed {seed}");
            let read =
                EntityRead { journal: "events".into(), key: vec![a.to_string(), "x".into()], from: 3, limit: 1000 };
            let events = cluster.answer(&read, &sequences).unwrap();
            let listed: Vec<Value> =
                event_texts(&events, usize::MAX).iter().map(|json| serde_json::from_str(json).unwrap()).collect();
            assert_eq!((events.version, listed.iter().collect()), (own.len() as i64, own[2..].to_vec()), "seed {seed}");
            for (from, limit, count) in [(1, 2, 2), (own.len() as i64 + 1, 9, 0)] {
                let page = cluster.answer(&EntityRead { from, limit, ..read.clone() }, &sequences).unwrap();
                assert_eq!((page.version, page.entries.len()), (own.len() as i64, count), "seed {seed}");
            }
            assert_eq!(*row, json!({"b": "x", "a": a, "version": own.len(), "events": own.len()}).to_string());
        }
    }
}

pub fn submit(instance: &Instance, body: Value) -> Receiver<Outcome> {
    let request = AppendRequest { journal: "ledger".into(), key: vec!["a".into()], body: body.to_string() };
    crate::runtime::submit(instance, request.check(instance).unwrap()).unwrap()
}

/// Sends these appends at once, so that they share a commit. Gives each one's status and version.
pub fn append_all(cluster: &mut Cluster, appends: &[(Option<i64>, &[Option<&str>])]) -> Vec<(&'static str, i64)> {
    cluster.run_until(|cluster| cluster.nodes[&0].instance.is_ready().then_some(())).unwrap();
    let instance = cluster.nodes[&0].instance.clone();
    let send = |(expected, ids): &(Option<i64>, &[Option<&str>])| {
        let events: Value = ids.iter().map(|id| json!({"id": id, "value": {"n": 1}})).collect();
        submit(&instance, json!({"expected_version": expected, "events": events}))
    };
    let answers: Vec<_> = appends.iter().map(send).collect();
    let outcomes = answers.into_iter().map(|mut answer| match cluster.run_until(|_| answer.try_recv().ok()).unwrap() {
        Outcome::Stored { version, .. } => ("stored", version),
        Outcome::Conflict { version } => ("conflict", version),
        Outcome::IdTaken { version } => ("taken", version),
        Outcome::Unfit { .. } => ("unfit", 0),
        Outcome::NotReady => ("not ready", 0),
    });
    outcomes.collect()
}

#[test]
fn an_id_is_stored_once_and_only_its_own_append_passes_for_a_retry() {
    let mut cluster = Cluster::new(plan(LEDGER), &[], 0);
    cluster.start(0).unwrap();
    let a = Some("a");
    let b = Some("b");
    let c = Some("c");
    let first: [(_, &[_]); 4] = [(Some(0), &[a, None]), (Some(0), &[c]), (Some(0), &[a, None]), (None, &[b])];
    assert_eq!(append_all(&mut cluster, &first), [("stored", 2), ("conflict", 2), ("stored", 2), ("stored", 3)]);
    assert_eq!(
        cluster.nodes[&0].instance.cluster.checkpoints()[0].as_ref().unwrap().sequence,
        2,
        "they share a commit"
    );
    let second: [(_, &[_]); 4] = [(Some(3), &[b]), (Some(3), &[b, c]), (None, &[b, None]), (None, &[None, None, a])];
    assert_eq!(append_all(&mut cluster, &second), [("stored", 3), ("taken", 3), ("taken", 3), ("taken", 3)]);
    assert_eq!(append_all(&mut cluster, &[(Some(3), &[a, None])]), [("taken", 3)]);
    assert_eq!(cluster.broker.committed("ledger").len(), 3);
}

#[test]
fn a_topic_that_would_lose_events_is_refused() {
    for (key, value) in [
        ("cleanup.policy", "compact"),
        ("retention.ms", "604800000"),
        ("retention.bytes", "9"),
        ("max.message.bytes", "9"),
    ] {
        let mut cluster = Cluster::new(plan(LEDGER), &[], 0);
        let config = BTreeMap::from([(key.to_owned(), value.to_owned())]);
        cluster.broker.create_topics(&[TopicSpec { config, ..TopicSpec::new("ledger", 1) }]).unwrap();
        assert!(cluster.start(0).err().unwrap().to_string().contains(&format!("`ledger` has {key}={value}")));
    }
}

#[test]
fn an_existing_topic_keeps_its_partitions_and_entities_stay_when_it_gains_more() {
    let mut cluster = Cluster::new(plan(LEDGER), &[("ledger", 5)], 0);
    assert_eq!(cluster.start(0).unwrap().tasks(), 5);
    assert_eq!(append_all(&mut cluster, &[(Some(0), &[None])]), [("stored", 1)]);
    (0..2).for_each(|_| cluster.broker.add_partition("ledger"));
    cluster.start(0).unwrap();
    assert_eq!(append_all(&mut cluster, &[(Some(1), &[None])]), [("stored", 2)]);
    assert!(cluster.broker.partitions("ledger").iter().any(|records| records.len() == 2));
}

#[test]
fn an_append_is_stored_once_although_another_writer_takes_its_offset() {
    let mut cluster = Cluster::new(plan(LEDGER), &[], 0);
    let instance = cluster.start(0).unwrap();
    assert_eq!(append_all(&mut cluster, &[(None, &[None])]), [("stored", 1)]);
    cluster.broker.stall(Some("ledger"));
    for version in 2..5 {
        cluster
            .broker
            .append(ProduceBatch::to(Partition::new(&"ledger".into(), 0), vec![ProducerRecord::default()]))
            .unwrap();
        assert_eq!(append_all(&mut cluster, &[(None, &[None])]), [("stored", version)]);
    }
    cluster.broker.stall(None);
    cluster.catch_up(0).unwrap();
    let counts = ["ledger", "app-dead-letters"].map(|topic| cluster.broker.committed(topic).len());
    assert_eq!((counts, instance.monitoring.metrics.recoveries.get()), ([7, 3], 1));
}

/// Gives what three appends come to, and the records in the journal and in the dead letters.
fn append_under(on_error: &str, view: &str) -> (Vec<(&'static str, i64)>, [usize; 2]) {
    let more = format!(
        "on_error: {on_error}, views: {{v: {{sql: \"{view}\", topic: v, topic_config: {{max.message.bytes: 500}}}}}}, sources:"
    );
    let mut cluster = Cluster::new(plan(&LEDGER.replace("sources:", &more)), &[], 0);
    cluster.start(0).unwrap();
    cluster
        .broker
        .append(ProduceBatch::to(Partition::new(&"ledger".into(), 0), vec![ProducerRecord::default()]))
        .unwrap();
    cluster.catch_up(0).unwrap();
    let outcomes = append_all(&mut cluster, &[(None, &[None]), (None, &[None, None]), (None, &[None])]);
    (outcomes, ["ledger", "app-dead-letters"].map(|topic| cluster.broker.committed(topic).len()))
}

#[test]
fn an_append_that_would_stop_the_instance_is_refused_and_its_neighbours_are_not() {
    let found = append_under("fail", "SELECT k, sum(1 / (3 - _version)) AS n FROM ledger GROUP BY k");
    assert_eq!(found, (vec![("stored", 1), ("unfit", 0), ("stored", 2)], [3, 1]));
}

#[test]
fn an_append_whose_row_cannot_be_published_is_stored() {
    let found =
        append_under("dead_letter", "SELECT k, repeat('x', 9000000 * (count(*) / 4)) AS text FROM ledger GROUP BY k");
    assert_eq!(found, (vec![("stored", 1), ("stored", 3), ("stored", 4)], [5, 2]));
}

#[test]
fn a_good_append_is_not_blamed_for_a_record_that_shares_its_commit() {
    let more = "on_error: fail, views: {v: 'SELECT sum(1 / n) AS n FROM notes'}, sources: {notes: {columns: {n: int}},";
    for seed in seeds(4) {
        let mut cluster = Cluster::new(plan(&LEDGER.replace("sources: {", more)), &[("notes", 1)], seed);
        let instance = cluster.start(0).unwrap();
        append_all(&mut cluster, &[(None, &[None])]);
        let note = ProducerRecord::new(None, Some(json!({"n": 0}).to_string().into()));
        cluster.broker.append(ProduceBatch::to(Partition::new(&"notes".into(), 0), vec![note])).unwrap();
        let mut answer = submit(&instance, json!({"events": [{"value": {"n": 1}}]}));
        assert!(cluster.run_until(|_| None::<()>).unwrap_err().contains("division by zero"), "seed {seed}");
        assert!(!matches!(answer.try_recv(), Ok(Outcome::Unfit { .. })), "seed {seed}");
    }
}

#[test]
fn a_full_disk_is_not_the_fault_of_an_append() {
    let mut cluster = Cluster::new(plan(LEDGER), &[], 0);
    let instance = cluster.start(0).unwrap();
    append_all(&mut cluster, &[(None, &[None])]);
    instance.replicas.storage().disk.set_full(true);
    let mut answer = submit(&instance, json!({"events": [{"id": "x", "value": {"n": 1}}]}));
    cluster.run_until(|_| instance.monitoring.stall()).unwrap();
    assert!(!matches!(answer.try_recv(), Ok(Outcome::Unfit { .. })));
    instance.replicas.storage().disk.set_full(false);
    cluster
        .run_until(|_| {
            (instance.monitoring.stall().is_none() && instance.replicas[0].status().is_current).then_some(())
        })
        .unwrap();
    assert_eq!(append_all(&mut cluster, &[(None, &[Some("x")])]), [("stored", 2)]);
}

#[test]
fn an_id_that_comes_again_with_other_values_is_no_retry() {
    let mut cluster = Cluster::new(plan(LEDGER), &[], 0);
    let instance = cluster.start(0).unwrap();
    append_all(&mut cluster, &[(None, &[Some("x")])]);
    let mut answer = submit(&instance, json!({"events": [{"id": "x", "value": {"n": 2}}]}));
    assert!(matches!(cluster.run_until(|_| answer.try_recv().ok()).unwrap(), Outcome::IdTaken { version: 1 }));
}

/// A new application over the topic of one that has stored two events, as after a `reset`.
fn rebuilding(topology: &str) -> Cluster {
    let mut cluster = Cluster::new(plan(LEDGER), &[], 0);
    cluster.start(0).unwrap();
    append_all(&mut cluster, &[(None, &[None, None])]);
    cluster.stop(0);
    cluster.wipe(0);
    cluster.plan = plan(&topology.replace("application: app", "application: again"));
    cluster.broker.stall(Some("ledger"));
    cluster.start(0).unwrap();
    cluster.run_until(|cluster| cluster.nodes[&0].instance.is_ready().then_some(())).unwrap();
    cluster
}

#[test]
fn nothing_is_served_from_a_half_rebuilt_journal() {
    let mut cluster = rebuilding(
        &LEDGER.replace("sources:", "views: {v: \"SELECT k, count(*) AS n FROM ledger GROUP BY k\"}, sources:"),
    );
    let snapshot = Read { view: "v".into(), key: Some(vec!["a".into()]), limit: 1, ..Read::default() };
    assert!(cluster.answer(&snapshot, &[0]).is_none());
    assert_eq!(append_all(&mut cluster, &[(Some(0), &[None])]), [("not ready", 0)]);
    cluster.broker.stall(None);
    let page = cluster.run_until(|cluster| cluster.answer(&snapshot, &[0])).unwrap();
    assert_eq!(Vec::from_iter(row_texts(&page.rows)), [r#"{"k":"a","n":2}"#]);
}

#[test]
fn a_rebuild_stops_at_an_event_that_the_columns_cannot_hold() {
    let mut cluster = rebuilding(&LEDGER.replace("n: int", "n: array<int>"));
    cluster.broker.stall(None);
    let reason = cluster.run_until(|_| None::<()>).unwrap_err();
    assert!(reason.contains("the event at ledger:0:0 does not fit the journal's columns: `n`"), "{reason}");
}

#[test]
fn an_event_is_refused_unless_all_of_it_is_kept() {
    let columns = "at: timestamp, parts: 'array<map<text, struct<size int>>>'";
    let mut cluster = Cluster::new(plan(&LEDGER.replace("n: int", columns)), &[], 0);
    let instance = cluster.start(0).unwrap();
    for (value, refusal) in [
        (json!({"parts": [{"x": {"SIZE": 1}}, null]}), None),
        (json!({"parts": [{"x": {"sise": 1}}]}), Some("`parts`: `sise` is not a column")),
        (json!({"at": 1, "AT": 2}), Some("`at` is given twice")),
        (json!({"at": "9999-12-31T23:59:59-10:00"}), Some("event 1: `at`")),
    ] {
        let body = json!({"events": [{"value": value}]}).to_string();
        let error = AppendRequest { journal: "ledger".into(), key: vec!["a".into()], body }.check(&instance).err();
        assert_eq!(
            error.as_ref().map(|error| error.to_string().contains(refusal.unwrap())),
            refusal.map(|_| true),
            "{error:?}"
        );
    }
}
