//! `tests/fixtures/format-1/` holds what the first release stored: a topology, a dump of its internal topics and a state directory.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::cluster::Cluster;
use super::dumped_topics::{all_rows, copy_folder};
use super::plan;
use crate::broker::{Broker, GroupEvent, Partition, ProduceBatch, ProducerRecord, TopicSpec};
use crate::format::EventHeaders;
use crate::runtime::{Accepted, Agreement, DeployRequest, Manifest};
use crate::task::FORMAT;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-1/{name}"))
}

fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// A cluster whose sources hold the fixture's input.
fn with_input() -> Cluster {
    let cluster = Cluster::new(plan(&text("topology.yaml")), &[("items", 2), ("ledger", 1)], 1);
    let event = ProducerRecord {
        timestamp: Some(1),
        headers: EventHeaders { version: Some(1), id: Some("first".to_owned()) }.into_headers(),
        ..ProducerRecord::new(Some("a".into()), Some(r#"{"amount": 5}"#.into()))
    };
    cluster.broker.append(ProduceBatch::to(Partition::new(&"ledger".into(), 0), vec![event])).unwrap();
    for (index, line) in text("input.jsonl").lines().enumerate() {
        let record = ProducerRecord { timestamp: Some(index as i64), ..ProducerRecord::new(None, Some(line.into())) };
        cluster.broker.append(ProduceBatch::to(Partition::new(&"items".into(), index % 2), vec![record])).unwrap();
    }
    cluster
}

fn second_epoch() -> String {
    text("topology.yaml").replace("#+ ", "")
}

/// A cluster with the fixture's internal topics, and sources that no longer have its input.
fn with_stored_topics() -> Cluster {
    let mut cluster = with_input();
    let request = DeployRequest { instance: "a", agreement: Agreement::Unknown, accepted: Accepted::default() };
    cluster.deploy(&cluster.plan, &cluster.broker, request).unwrap();
    let dump = text("topics.txt");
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
    cluster.plan = plan(&second_epoch());
    cluster
}

#[test]
fn stored_topics_and_state_still_open() {
    for has_state in [false, true] {
        let mut cluster = with_stored_topics();
        if has_state {
            copy_folder(&fixture("state"), &cluster.folder(0));
        }
        // With another text, the stored fingerprints are compared. The sources are empty, so a rebuild would show.
        cluster.plan = plan(&(second_epoch() + "\n"));
        let instance = cluster.start(0).unwrap();
        assert_eq!(all_rows(&mut cluster), text("rows.jsonl"));
        assert_eq!((instance.manifest.format, instance.monitoring.metrics.restored.get() == 0), (FORMAT, has_state));
    }
}

#[test]
fn the_format_moves_on_only_when_the_last_instance_of_format_1_has_gone() {
    let mut cluster = with_stored_topics();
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
    assert_eq!(all_rows(&mut cluster), text("rows.jsonl"));
}
