//! Upgrades an application that the first release left in the middle of a backfill, a join and a rollout.
//! `tests/fixtures/format-1-under-way/README.md` says what it holds.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cluster::Cluster;
use super::dumped_topics::{copy_folder, parse_partition, with_dumped_topics};
use super::plan;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::runtime::{Manifest, ManifestLog};
use crate::task::{Backfill, FORMAT};

/// The only source whose old records a backfill still needs.
const BACKFILLED_SOURCE: &str = "ticks";
const PUBLISHED_TABLES: [&str; 2] = ["cities", "digits"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1-under-way").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// The topology of the manifest.
fn running_topology() -> String {
    text("topology.yaml").replace("#1 ", "")
}

/// The topology that one of the two instances wanted.
fn pending_topology() -> String {
    running_topology().replace("#2 ", "")
}

/// Deletes the records that every view has read, so that a rebuild would show in the rows.
fn trim_sources(cluster: &Cluster) {
    for source in cluster.plan.declared_sources().iter().filter(|source| source.topic != BACKFILLED_SOURCE) {
        let topic: Arc<str> = source.topic.as_str().into();
        let ends = [0, 1].map(|index| (Partition::new(&topic, index), i64::MAX));
        cluster.broker.trim(&ends).unwrap();
    }
}

fn send_further_input(cluster: &Cluster) {
    let bytes = |field: &str| (field != "-").then(|| field.as_bytes().to_vec());
    for line in text("input.txt").lines() {
        let fields: Vec<&str> = line.splitn(4, ' ').collect();
        let [topic, index, key, value] = fields[..] else { panic!("{line}") };
        let record = ProducerRecord::new(bytes(key), bytes(value));
        let batch = ProduceBatch::to(parse_partition(topic, index), vec![record]);
        cluster.broker.append(batch).unwrap();
    }
}

fn stored_manifest(cluster: &Cluster) -> Manifest {
    let log = ManifestLog::find(&cluster.plan, &cluster.broker).unwrap().unwrap();
    log.manifest().unwrap().unwrap()
}

fn is_backfilled(cluster: &Cluster) -> bool {
    let instance = &cluster.nodes[&0].instance;
    let checkpoints = instance.cluster.checkpoints().clone();
    instance.plan.declared().all(|(relation, _)| Backfill::of(&instance.plan, relation, &checkpoints).is_none())
}

/// In the order of their text.
fn expected_rows(table: &str) -> Vec<String> {
    let prefix = format!("{table} ");
    text("rows.txt").lines().filter_map(|line| line.strip_prefix(&prefix)).map(str::to_owned).collect()
}

/// What a table's topic replays to, in the order of the text.
fn published_rows(cluster: &Cluster, topic: &str) -> Vec<String> {
    let mut last_values = BTreeMap::new();
    for stored in cluster.broker.committed(topic) {
        last_values.insert(stored.record.key.clone(), stored.record.value.clone());
    }
    let values = last_values.into_values().flatten();
    let mut rows: Vec<String> = values.map(|value| String::from_utf8(value).unwrap()).collect();
    rows.sort();
    rows
}

fn check_tables(cluster: &mut Cluster) {
    let own = cluster.plan.clone();
    let tables = own.relations.iter().filter(|relation| relation.table.is_some());
    let names: Vec<&str> = tables.map(|table| table.name.as_str()).collect();
    let listings = cluster.fresh(0, &names).unwrap();
    for (name, mut rows) in names.into_iter().zip(listings) {
        rows.sort();
        assert_eq!(rows, expected_rows(name), "the table {name}");
    }
    for name in PUBLISHED_TABLES {
        assert_eq!(published_rows(cluster, name), expected_rows(name), "the topic {name}");
    }
}

/// Starts one instance with a topology, and checks the outcome. Gives how many changelog records it replayed.
fn upgrade(topology: &str, has_state: bool) -> u64 {
    let mut cluster = with_dumped_topics(&fixture(""), plan(topology));
    trim_sources(&cluster);
    if has_state {
        copy_folder(&fixture("state"), &cluster.folder(0));
    }
    let before = stored_manifest(&cluster);
    assert_eq!(before.format, 1);

    let instance = cluster.start(0).unwrap();
    cluster.run_until(|cluster| is_backfilled(cluster).then_some(())).unwrap();
    let after = stored_manifest(&cluster);
    assert_eq!(after.format, FORMAT);
    assert_eq!(after.definition.as_ref(), Some(&cluster.plan.definition));
    for (name, build) in &before.lineage.builds {
        assert_eq!(after.lineage.builds[name].epoch, build.epoch, "{name} was rebuilt");
    }

    send_further_input(&cluster);
    check_tables(&mut cluster);
    instance.monitoring.metrics.restored.get()
}

#[test]
fn work_under_way_in_format_1_is_finished_after_an_upgrade() {
    let replayed_without_state = upgrade(&running_topology(), false);
    let replayed_with_state = upgrade(&running_topology(), true);
    assert!(replayed_with_state < replayed_without_state, "the state directory was not used");
}

#[test]
fn a_rollout_under_way_in_format_1_takes_effect_with_an_upgrade() {
    for has_state in [false, true] {
        upgrade(&pending_topology(), has_state);
    }
}
