//! Dumps and loads the topics and state that a release has written. `tests/fixtures/format-1-under-way/README.md` describes the files.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use crate::broker::{Broker, Partition, Placed, ProducerRecord, TopicSpec};
use crate::plan::Plan;

/// From the last record to the upgrade.
const DOWNTIME_MS: i64 = 60_000;

/// A line of `topics.jsonl`.
#[derive(Serialize, Deserialize)]
struct DumpedTopic {
    name: String,
    id: String,
    config: BTreeMap<String, String>,
    partitions: Vec<Range<i64>>,
}

pub fn parse_partition(topic: &str, index: &str) -> Partition {
    let index: u32 = index.parse().unwrap();
    Partition::new(&topic.into(), index)
}

/// A line of `records.txt`.
fn parse_record(line: &str) -> (Partition, Placed<ProducerRecord>) {
    let fields: Vec<&str> = line.split(' ').collect();
    let [topic, index, offset, timestamp, key, value] = fields[..6] else { panic!("{line}") };
    let mut record = ProducerRecord::new(hex::decode(key).ok(), hex::decode(value).ok());
    record.timestamp = Some(timestamp.parse().unwrap());
    for header in &fields[6..] {
        let (name, value) = header.split_once('=').unwrap();
        record.headers.push((name.to_owned(), hex::decode(value).ok()));
    }
    (parse_partition(topic, index), Placed { offset: offset.parse().unwrap(), record })
}

/// A cluster with a fixture's topics, and a clock that is just past their records.
pub fn with_dumped_topics(fixture: &Path, own: Arc<Plan>) -> Cluster {
    let text = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    let mut cluster = Cluster::new(own, &[], 1);
    let mut records: BTreeMap<Partition, Vec<Placed<ProducerRecord>>> = BTreeMap::new();
    let mut last_ms = 0;
    for line in text("records.txt").lines() {
        let (partition, placed) = parse_record(line);
        last_ms = placed.record.timestamp.unwrap().max(last_ms);
        records.entry(partition).or_default().push(placed);
    }
    for line in text("topics.jsonl").lines() {
        let topic: DumpedTopic = serde_json::from_str(line).unwrap();
        let name: Arc<str> = topic.name.into();
        let mut spec = TopicSpec::new(name.clone(), topic.partitions.len() as u32);
        spec.config = topic.config;
        cluster.broker.create_topics(&[spec]).unwrap();
        cluster.broker.set_topic_id(&name, &topic.id);
        for (index, bounds) in topic.partitions.into_iter().enumerate() {
            let partition = Partition::new(&name, index);
            let placed = records.remove(&partition).unwrap_or_default();
            cluster.broker.load_partition(&partition, bounds, placed);
        }
    }
    cluster.pass(last_ms + DOWNTIME_MS);
    cluster
}

/// The texts of `topics.jsonl` and `records.txt`.
pub fn dump(cluster: &Cluster) -> [String; 2] {
    let broker = &cluster.broker;
    let [mut topics, mut records] = [const { String::new() }; 2];
    let field = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or("-".to_owned(), hex::encode);
    for name in broker.topic_names() {
        let names: [Arc<str>; 1] = [name.as_str().into()];
        for (index, partition) in broker.partitions(&name).iter().enumerate() {
            for stored in partition {
                let ProducerRecord { key, value, timestamp, headers } = &stored.record;
                let headers: String = headers.iter().map(|(name, value)| format!(" {name}={}", field(value))).collect();
                let place = format!("{name} {index} {} {}", stored.offset, timestamp.unwrap());
                records += &format!("{place} {} {}{headers}\n", field(key), field(value));
            }
        }
        let info = broker.describe_topics(&names).unwrap().remove(0).unwrap();
        let partitions = Vec::from_iter((0..info.partitions).map(|index| Partition::new(&names[0], index)));
        let config = broker.topic_configs(&names).unwrap().remove(0);
        let topic = DumpedTopic { name, id: info.id, config, partitions: broker.bounds(&partitions).unwrap() };
        topics += &(serde_json::to_string(&topic).unwrap() + "\n");
    }
    [topics, records]
}

/// Without RocksDB's locks, log and options.
pub fn copy_folder(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if !["LOG", "LOCK", "lock", "OPTIONS"].iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
        {
            fs::create_dir_all(target.parent().unwrap()).and_then(|()| fs::copy(entry.path(), target)).unwrap();
        }
    }
}

/// Of every table, a line each.
pub fn all_rows(cluster: &mut Cluster) -> String {
    let plan = cluster.plan.clone();
    let tables = plan.relations.iter().filter(|relation| relation.table.is_some());
    cluster.fresh(0, &tables.map(|table| table.name.as_str()).collect::<Vec<_>>()).unwrap().concat().join("\n") + "\n"
}
