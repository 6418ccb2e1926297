//! Writes and opens `tests/fixtures/format-2`, whose README says what it holds. `VIEWSTREAM_WRITE_FIXTURE=1` writes it anew.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::backups::{Files, back_up, lose_state, restore};
use super::cluster::Cluster;
use super::dumped_topics::{all_rows, copy_folder, dump, with_dumped_topics};
use super::follower::{Event, Follower, follow, resuming};
use super::plan;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::format::EventHeaders;
use crate::plan::Plan;
use crate::read::follow::Follow;
use crate::read::{QueryError, Read, row_texts};
use crate::sink::Definition;

/// A view's history is named for the version that records it.
const WRITTEN_BY: &str = "0.2.0";
/// The variants of `Op`.
const OPERATOR_COUNT: usize = 23;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

fn second_epoch() -> String {
    text("topology.yaml").replace("#+ ", "")
}

/// As a sink follows its view.
fn following_stock() -> Follow {
    Follow { is_resumable: true, needs_history: true, ..follow("stock") }
}

fn send_item(cluster: &Cluster, index: usize, line: &str) {
    let record = ProducerRecord { timestamp: Some(index as i64), ..ProducerRecord::new(None, Some(line.into())) };
    cluster.broker.append(ProduceBatch::to(Partition::new(&"items".into(), index % 2), vec![record])).unwrap();
}

fn assert_has_everything(plans: &[&Plan]) {
    let operators = plans.iter().flat_map(|plan| &plan.nodes).map(|node| std::mem::discriminant(&node.op));
    assert_eq!(HashSet::<_>::from_iter(operators).len(), OPERATOR_COUNT);
    let specs = plans.iter().flat_map(|plan| plan.relations.keys().flat_map(|relation| plan.store_specs(relation)));
    let kinds = BTreeSet::from_iter(specs.map(|spec| spec.kind));
    for line in include_str!("store_specs.txt").lines().filter(|line| line.starts_with(' ')) {
        let (_, kind) = line.trim().split_once(':').unwrap().0.split_once(' ').unwrap();
        assert!(kinds.contains(kind), "it has no store of {kind}");
    }
}

/// What its row in PostgreSQL would have.
fn sink_row(cluster: &mut Cluster) -> Value {
    let subscribe = |cluster: &Cluster| Follower::of_all_tasks(&cluster.nodes[&0].instance, &following_stock()).ok();
    let mut follower = cluster.run_until(subscribe).unwrap();
    follower.events();
    let plan = &cluster.plan;
    json!({"position": follower.cursor, "definition": Definition::of(&plan.relations[plan.find("stock").unwrap()])})
}

/// How commits fall is not part of the format, so only each key's last record counts.
fn last_values(records: &str) -> BTreeMap<[&str; 3], &str> {
    let records = records.lines().map(|line| Vec::from_iter(line.split(' ')));
    let changelogs = records.filter(|fields| fields[0].ends_with("-changelog"));
    let mut values = BTreeMap::from_iter(changelogs.map(|fields| ([0, 1, 4].map(|at| fields[at]), fields[5])));
    values.retain(|_, value| *value != "-");
    values
}

#[test]
fn the_engine_still_writes_the_same_bytes() {
    let mut cluster = Cluster::new(plan(&text("topology.yaml")), &[("items", 2), ("ledger", 1)], 1);
    let event = ProducerRecord {
        timestamp: Some(1),
        headers: EventHeaders { version: Some(1), id: Some("first".to_owned()) }.into_headers(),
        ..ProducerRecord::new(Some("a".into()), Some(r#"{"amount": 5}"#.into()))
    };
    cluster.broker.append(ProduceBatch::to(Partition::new(&"ledger".into(), 0), vec![event])).unwrap();
    let input = text("input.jsonl");
    let mut lines = Vec::from_iter(input.lines().enumerate());
    let (last_index, last_line) = lines.pop().unwrap();
    lines.into_iter().for_each(|(index, line)| send_item(&cluster, index, line));
    cluster.start(0).unwrap();
    cluster.catch_up(0).unwrap();
    cluster.plan = plan(&second_epoch());
    let revising = cluster.start(0).unwrap().plan.clone();
    cluster.catch_up(0).unwrap();
    assert_has_everything(&[&revising, &cluster.nodes[&0].instance.plan]);
    let backup = back_up(&mut cluster, |_| {});
    let sink = sink_row(&mut cluster);
    send_item(&cluster, last_index, last_line);
    let rows = all_rows(&mut cluster);
    cluster.stop(0);
    let [topics, records] = dump(&cluster);

    if std::env::var_os("VIEWSTREAM_WRITE_FIXTURE").is_some() {
        ["state", "backup"].into_iter().for_each(|folder| _ = fs::remove_dir_all(fixture(folder)));
        copy_folder(&cluster.folder(0), &fixture("state"));
        fs::create_dir(fixture("backup")).unwrap();
        backup
            .files
            .take()
            .into_iter()
            .for_each(|(name, bytes)| fs::write(fixture("backup").join(name), bytes).unwrap());
        let sink = format!("{sink}\n");
        let files = [("topics.jsonl", &topics), ("records.txt", &records), ("rows.jsonl", &rows), ("sink.json", &sink)];
        files.into_iter().for_each(|(name, text)| fs::write(fixture(name), text).unwrap());
    }
    assert_eq!(rows, text("rows.jsonl"));
    assert_eq!(last_values(&records), last_values(&text("records.txt")));
}

/// Its source of items has only the records from these offsets on, so a rebuild would show.
fn stored(first_offsets: [i64; 2]) -> Cluster {
    let cluster = with_dumped_topics(&fixture(""), plan(&second_epoch()));
    let trims = [0, 1].map(|index| (Partition::new(&"items".into(), index), first_offsets[index]));
    cluster.broker.trim(&trims).unwrap();
    cluster
}

#[test]
fn stored_topics_and_state_still_open() {
    for has_state in [false, true] {
        let mut cluster = stored([i64::MAX; 2]);
        if has_state {
            copy_folder(&fixture("state"), &cluster.folder(0));
        }
        // With another text, the stored fingerprints are compared.
        cluster.plan = plan(&(second_epoch() + "\n"));
        let metrics = cluster.start(0).unwrap().monitoring.metrics.clone();
        assert_eq!(all_rows(&mut cluster), text("rows.jsonl"));
        assert_eq!(metrics.restored.get() == 0, has_state);
        let read = Read { view: "items".to_owned(), filter: Some("shelf = 1".to_owned()), limit: 9, ..Read::default() };
        assert_eq!(row_texts(&cluster.answer(&read, &[0; 2]).unwrap().rows).count(), 2);
        assert!(metrics.index_reads.with_label_values(&["items_shelf_name_idx"]).get() > 0);
    }
}

#[test]
fn a_sink_goes_on_from_its_position_unless_the_version_has_changed() {
    let row: Value = serde_json::from_str(&text("sink.json")).unwrap();
    let mut cluster = stored([i64::MAX; 2]);
    let instance = cluster.start(0).unwrap();
    let view = &instance.plan.relations[instance.plan.find("stock").unwrap()];
    assert_eq!(serde_json::from_value::<Definition>(row["definition"].clone()).unwrap(), Definition::of(view));
    let resumed = resuming(&following_stock(), row["position"].as_str().unwrap());
    let answer = |_: &Cluster| match Follower::of_all_tasks(&instance, &resumed) {
        Ok(mut follower) => Some(follower.events().iter().map(Event::text).collect()),
        Err(QueryError::Gone(_)) => Some("load again".to_owned()),
        Err(_) => None,
    };
    let expected =
        if env!("CARGO_PKG_VERSION") == WRITTEN_BY { "update {shelf:2,n:1,worth:null}" } else { "load again" };
    assert_eq!(cluster.run_until(answer).unwrap(), expected);
}

#[test]
fn the_backup_is_restored() {
    let mut cluster = stored([2, 2]);
    lose_state(&mut cluster);
    let backup = Files::default();
    for entry in fs::read_dir(fixture("backup")).unwrap().map(Result::unwrap) {
        backup.files.borrow_mut().insert(entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap());
    }
    let (misfits, _) = restore(&mut cluster, &backup).unwrap();
    assert_eq!(misfits, [""; 0]);
    cluster.start(0).unwrap();
    assert_eq!(all_rows(&mut cluster), text("rows.jsonl"));
}
