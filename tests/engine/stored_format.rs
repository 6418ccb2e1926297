//! `tests/fixtures/format-N/` holds what that format stores: a topology, a dump of its internal
//! topics and a state directory. `VIEWSTREAM_WRITE_FIXTURE=1` writes the current format's anew.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::cluster::{Cluster, deploy};
use super::plan;
use crate::broker::{Broker, GroupEvent, Partition, ProduceBatch, ProducerRecord, TopicSpec};
use crate::format::EventHeaders;
use crate::plan::InternalTopics;
use crate::runtime::{Accepted, Agreement, DeployRequest, Manifest};
use crate::task::FORMAT;

fn fixture(format: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}/{name}"))
}

fn text(format: u32, name: &str) -> String {
    fs::read_to_string(fixture(format, name)).unwrap()
}

fn copy_folder(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if !["LOG", "LOCK", "lock", "OPTIONS"].iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
        {
            fs::create_dir_all(target.parent().unwrap()).and_then(|()| fs::copy(entry.path(), target)).unwrap();
        }
    }
}

/// A cluster whose sources hold the fixture's input.
fn with_input(format: u32) -> Cluster {
    let cluster = Cluster::new(plan(&text(format, "topology.yaml")), &[("items", 2), ("ledger", 1)], 1);
    let event = ProducerRecord {
        timestamp: Some(1),
        headers: EventHeaders { version: Some(1), id: Some("first".to_owned()) }.into_headers(),
        ..ProducerRecord::new(Some("a".into()), Some(r#"{"amount": 5}"#.into()))
    };
    cluster.broker.append(ProduceBatch::to(Partition::new(&"ledger".into(), 0), vec![event])).unwrap();
    for (index, line) in text(format, "input.jsonl").lines().enumerate() {
        let record = ProducerRecord { timestamp: Some(index as i64), ..ProducerRecord::new(None, Some(line.into())) };
        cluster.broker.append(ProduceBatch::to(Partition::new(&"items".into(), index % 2), vec![record])).unwrap();
    }
    cluster
}

fn second_epoch(format: u32) -> String {
    text(format, "topology.yaml").replace("#+ ", "")
}

/// A line for each record: topic, partition, offset, key and value.
fn dump(cluster: &Cluster, topics: &InternalTopics) -> String {
    let mut lines = String::new();
    for topic in [&topics.control, &topics.repartition]
        .into_iter()
        .chain(topics.changelogs.iter().map(|changelog| &changelog.topic))
    {
        for (index, stored) in (0..)
            .zip(cluster.broker.partitions(topic))
            .flat_map(|(index, records)| std::iter::repeat(index).zip(records))
        {
            let [key, value] = [&stored.record.key, &stored.record.value]
                .map(|bytes| bytes.as_ref().map_or("-".to_owned(), hex::encode));
            lines += &format!("{topic} {index} {} {key} {value}\n", stored.offset);
        }
    }
    lines
}

fn rows(cluster: &mut Cluster) -> String {
    let plan = cluster.plan.clone();
    let tables = plan.relations.iter().filter(|relation| relation.table.is_some());
    cluster.fresh(0, &tables.map(|table| table.name.as_str()).collect::<Vec<_>>()).unwrap().concat().join("\n") + "\n"
}

#[test]
fn the_engine_still_writes_the_same_bytes() {
    let mut cluster = with_input(FORMAT);
    cluster.start(0).unwrap();
    cluster.catch_up(0).unwrap();
    cluster.plan = plan(&second_epoch(FORMAT));
    cluster.start(0).unwrap();
    let rows = rows(&mut cluster);
    let running = cluster.nodes[&0].instance.plan.clone();
    cluster.stop(0);
    let dump = dump(&cluster, &running.topics);
    if std::env::var_os("VIEWSTREAM_WRITE_FIXTURE").is_some() {
        _ = fs::remove_dir_all(fixture(FORMAT, "state"));
        copy_folder(&cluster.folder(0), &fixture(FORMAT, "state"));
        fs::write(fixture(FORMAT, "topics.txt"), &dump)
            .and_then(|()| fs::write(fixture(FORMAT, "rows.jsonl"), &rows))
            .unwrap();
    }
    // How commits fall is not part of the format, so only each key's last record is compared.
    let last_values = |dump: &str| {
        let records = dump
            .lines()
            .map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>())
            .filter(|parts| parts[0].ends_with("-changelog"));
        let mut values: std::collections::BTreeMap<_, _> =
            records.map(|parts| ([0, 1, 3].map(|at| parts[at].clone()), parts[4].clone())).collect();
        values.retain(|_, value| value != "-");
        values
    };
    assert_eq!((rows, last_values(&dump)), (text(FORMAT, "rows.jsonl"), last_values(&text(FORMAT, "topics.txt"))));
}

/// A cluster with the fixture's internal topics, and sources that no longer have its input.
fn with_stored_topics(format: u32) -> Cluster {
    let mut cluster = with_input(format);
    let request = DeployRequest { instance: "a", agreement: Agreement::Unknown, accepted: Accepted::default() };
    deploy(&cluster.plan, &cluster.broker, request).unwrap();
    let dump = text(format, "topics.txt");
    let mut values = dump.lines().rev().filter_map(|line| hex::decode(line.rsplit(' ').next()?).ok());
    let manifest = values.find_map(|value| serde_json::from_slice::<Manifest>(&value).ok()).unwrap();
    for (name, topic) in manifest.topics.iter().chain(&manifest.retired) {
        let policy = if name.ends_with(".expiring-changelog") { "compact,delete" } else { "compact" };
        cluster
            .broker
            .create_topics(&[TopicSpec::new(name.as_str(), manifest.tasks).requiring("cleanup.policy", policy)])
            .unwrap();
        cluster.broker.set_topic_id(name, &topic.id);
    }
    cluster.broker.trim(&[0, 1].map(|index| (Partition::new(&"items".into(), index), i64::MAX))).unwrap();
    cluster.broker.trim(&[(Partition::new(&cluster.plan.topics.control, 0), i64::MAX)]).unwrap();
    for line in dump.lines() {
        let [topic, index, offset, key, value] = *line.split(' ').collect::<Vec<_>>() else { panic!("{line}") };
        let partition = Partition::new(&topic.into(), index.parse::<u32>().unwrap());
        let record = ProducerRecord::new(hex::decode(key).ok(), hex::decode(value).ok());
        cluster.broker.load(&partition, offset.parse().unwrap(), record);
    }
    cluster.plan = plan(&second_epoch(format));
    cluster
}

#[test]
fn stored_topics_and_state_still_open() {
    for format in 1..=FORMAT {
        for has_state in [false, true] {
            let mut cluster = with_stored_topics(format);
            if has_state {
                copy_folder(&fixture(format, "state"), &cluster.folder(0));
            }
            // With another text, the stored fingerprints are compared. The sources are empty, so a rebuild would show.
            cluster.plan = plan(&(second_epoch(format) + "\n"));
            let instance = cluster.start(0).unwrap();
            assert_eq!(rows(&mut cluster), text(format, "rows.jsonl"));
            assert_eq!(
                (instance.manifest.format, instance.monitoring.metrics.restored.get() == 0),
                (FORMAT, has_state)
            );
        }
    }
}

#[test]
fn the_format_moves_on_only_when_the_last_instance_of_format_1_has_gone() {
    let mut cluster = with_stored_topics(1);
    let topics = &cluster.plan.topics;
    let report = json!({
        "at_ms": 0, "address": "", "threads": 1, "topology": cluster.plan.definition.digest(), "progress": {}, "warm": [],
        "has_left": false
    });
    let record = ProducerRecord::new(Some("report/old".into()), Some(report.to_string().into()));
    cluster.broker.append(ProduceBatch::to(Partition::new(&topics.control, 0), vec![record])).unwrap();
    let mut old = cluster.broker.join("old", [&topics.control, topics.checkpoints()]).unwrap();
    let first = cluster.start(0).unwrap();
    for _ in 0..2000 {
        if old.poll().unwrap() == Some(GroupEvent::Revoked) {
            old.release().unwrap();
        }
        cluster.step().unwrap();
    }
    let format = |cluster: &Cluster| cluster.nodes[&0].instance.manifest.format;
    assert!(format(&cluster) == 1 && first.is_ready());
    drop(first);
    old.leave();
    cluster.run_until(|cluster| (format(cluster) == FORMAT).then_some(())).unwrap();
    assert_eq!(rows(&mut cluster), text(1, "rows.jsonl"));
}
