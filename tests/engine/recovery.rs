//! Faults that engines of this kind have shipped, each as one small case.

use std::sync::Arc;

use super::cluster::Cluster;
use super::plan;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord, ProducerSettings, TopicSpec};
use crate::read::{Query, Read, Scope};
use crate::runtime::Instance;

const TOPOLOGY: &str = "
application: app
sources:
  input: {key: k, columns: {k: text, v: int, note: text}}
views:
  sums: {sql: 'SELECT k, sum(v) AS total FROM input WHERE v <> 0 GROUP BY k', topic: sums}
";
const CHANGELOG: &str = "app-vs-sums-changelog";

fn started(topology: &str, partitions: u32) -> Cluster {
    let mut cluster = Cluster::new(plan(topology), &[("input", partitions)], 1);
    cluster.start(0).unwrap();
    cluster
}

fn partition(topic: &str, index: u32) -> Partition {
    Partition::new(&topic.into(), index)
}

fn send(cluster: &Cluster, index: u32, key: &str, value: Option<&str>) {
    let record = ProducerRecord::new(Some(key.into()), value.map(Vec::from));
    cluster.broker.append(ProduceBatch::to(partition("input", index), vec![record])).unwrap();
}

fn add(cluster: &Cluster, key: &str, v: i32) {
    send(cluster, 0, key, Some(&format!("{{\"v\": {v}}}")));
}

fn sums(cluster: &mut Cluster, node: usize) -> Result<String, String> {
    Ok(cluster.fresh(node, &["sums"])?[0]
        .concat()
        .replace("{\"k\":", "")
        .replace("\"total\":", "")
        .replace('"', "")
        .replace('}', " "))
}

/// One instance that has committed `a = 1`, and has stopped.
fn stopped(topology: &str) -> Cluster {
    let mut cluster = started(topology, 1);
    add(&cluster, "a", 1);
    assert_eq!(sums(&mut cluster, 0).unwrap(), "a,1 ");
    cluster.stop(0);
    cluster
}

fn restart_fails(cluster: &mut Cluster) -> String {
    cluster.start(0).map(drop).map_err(|failure| failure.to_string()).and_then(|()| sums(cluster, 0)).unwrap_err()
}

#[test]
fn a_restore_ends_by_position_and_waits_out_an_open_transaction() {
    let mut cluster = stopped(TOPOLOGY);
    let junk = ProduceBatch::to(
        partition(CHANGELOG, 0),
        vec![ProducerRecord::new(Some(b"\0junk".into()), Some(b"junk".into()))],
    );
    cluster.start(0).unwrap();
    sums(&mut cluster, 0).unwrap();
    // A dead owner's transaction stays open, and the next owner commits behind it.
    cluster.broker.producer("dead", ProducerSettings::USUAL).unwrap().send(std::slice::from_ref(&junk)).unwrap();
    add(&cluster, "a", 2);
    cluster.stop_when(0, |cluster| cluster.broker.committed("sums").len() == 2);
    cluster.broker.producer("aborted", ProducerSettings::USUAL).unwrap().send(&[junk]).unwrap();
    cluster.broker.fence(&["aborted".to_owned()]).unwrap();
    cluster.broker.compact("app-vs-", false);
    cluster.start(1).unwrap();
    assert_eq!(sums(&mut cluster, 1).unwrap(), "a,3 ");
}

#[test]
fn local_state_that_may_have_missed_a_delete_is_rebuilt() {
    for is_trimmed in [false, true] {
        let mut cluster = stopped(&TOPOLOGY.replace("{key: k", "{kind: table, key: k"));
        cluster.start(1).unwrap();
        send(&cluster, 0, "a", None);
        assert_eq!(sums(&mut cluster, 1).unwrap(), "");
        cluster.stop(1);
        if is_trimmed {
            // The changelog is now empty, and starts where it ends.
            cluster.broker.trim(&[(partition(CHANGELOG, 0), i64::MAX)]).unwrap();
        } else {
            cluster.pass(8 * 86_400_000);
            cluster.broker.compact("app-vs-", true);
        }
        cluster.start(0).unwrap();
        assert_eq!(sums(&mut cluster, 0).unwrap(), "", "trimmed: {is_trimmed}");
    }
}

#[test]
fn a_recreated_changelog_stops_the_run() {
    let mut cluster = stopped(TOPOLOGY);
    cluster.broker.delete_topic(CHANGELOG);
    assert!(restart_fails(&mut cluster).contains("app-vs-sums-changelog has been deleted"));
    cluster.broker.create_topics(&[TopicSpec::new(CHANGELOG, 1)]).unwrap();
    assert!(restart_fails(&mut cluster).contains("may hold the last copy"));
}

#[test]
fn an_internal_topic_that_would_expire_state_is_refused() {
    let mut cluster = Cluster::new(plan(TOPOLOGY), &[("input", 1), (CHANGELOG, 1)], 1);
    assert!(restart_fails(&mut cluster).contains("app-vs-sums-changelog has cleanup.policy=delete"));
}

#[test]
fn retention_that_overtakes_the_position_stops_the_run_unless_accepted() {
    let mut cluster = stopped(TOPOLOGY);
    [10, 100, 1000].into_iter().for_each(|v| add(&cluster, "a", v));
    cluster.broker.trim(&[(partition("input", 0), 3)]).unwrap();
    assert!(
        restart_fails(&mut cluster)
            .contains("input:0 now starts at offset 3, but was read only up to 1: up to 2 records are lost")
    );
    cluster.settings.accept_data_loss = true;
    cluster.start(0).unwrap();
    assert_eq!(sums(&mut cluster, 0).unwrap(), "a,1001 ");
}

fn can_read(instance: &Instance) -> bool {
    let read = Read { view: "sums".to_owned(), limit: 1, ..Read::default() };
    read.answer_here(instance, &Scope { allow_stale: true, tasks: vec![(0, 0)], ..Scope::default() }).is_ok()
}

#[test]
fn a_restore_that_is_stopped_goes_on_from_there_and_its_half_is_never_served() {
    let mut cluster = started(TOPOLOGY, 1);
    (0..100).for_each(|key| add(&cluster, &key.to_string(), 1));
    let whole = sums(&mut cluster, 0).unwrap();
    cluster.stop(0);
    cluster.broker.compact("app-vs-", false);
    cluster.broker.set_poll_limit(1);
    let first = cluster.start(1).unwrap();
    let is_half_done = |_: &Cluster| {
        assert!(!can_read(&first));
        first.monitoring.metrics.restored.get() >= 50
    };
    cluster.stop_when(1, is_half_done);
    let replayed = Arc::into_inner(first).unwrap().monitoring.metrics.restored.get();
    let second = cluster.start(1).unwrap();
    assert_eq!(sums(&mut cluster, 1).unwrap(), whole);
    assert_eq!(replayed + second.monitoring.metrics.restored.get(), 100 + 1, "each row, and the checkpoint, once");
}

/// Until then it may be a former owner, which has restored while the real one was writing.
#[test]
fn a_restored_store_is_served_only_after_its_tasks_first_commit() {
    let mut cluster = stopped(TOPOLOGY);
    let instance = cluster.start(1).unwrap();
    cluster.run_until(|_| instance.replicas[0].status().is_current.then_some(())).unwrap();
    assert_eq!(instance.monitoring.metrics.commit_duration.get_sample_count(), 1);
}

#[test]
fn lag_reaches_zero_past_gaps_and_filtered_records() {
    let mut cluster = started(TOPOLOGY, 1);
    add(&cluster, "a", 1);
    add(&cluster, "a", 0);
    cluster
        .broker
        .producer("upstream", ProducerSettings::USUAL)
        .unwrap()
        .send(&[ProduceBatch::to(partition("input", 0), vec![ProducerRecord::new(None, Some(b"{\"v\": 5}".into()))])])
        .unwrap();
    cluster.broker.fence(&["upstream".to_owned()]).unwrap();
    assert_eq!(sums(&mut cluster, 0).unwrap(), "a,1 ");
    assert_eq!(
        Vec::from_iter(cluster.nodes[&0].instance.monitoring.partitions().iter().map(|partition| partition.lag)),
        [0]
    );
}

#[test]
fn a_changed_meaning_is_refused_and_a_changed_spelling_is_not() {
    let mut cluster = stopped(TOPOLOGY);
    cluster.plan = plan(&TOPOLOGY.replace("v <> 0", "v > 0"));
    assert!(restart_fails(&mut cluster).contains("`sums`: its meaning has changed"));
    cluster.plan =
        plan(&TOPOLOGY.replace("WHERE v <> 0", "where /* why */  V != 0").replace("note: text", "other: date"));
    cluster.start(0).unwrap();
    assert_eq!(sums(&mut cluster, 0).unwrap(), "a,1 ");
}

#[test]
fn a_partition_added_to_a_source_is_read_and_start_latest_applies_only_at_first() {
    let mut cluster = Cluster::new(plan(&TOPOLOGY.replace("{key: k", "{start: latest, key: k")), &[("input", 1)], 1);
    add(&cluster, "a", 100);
    cluster.start(0).unwrap();
    add(&cluster, "a", 1);
    assert_eq!(sums(&mut cluster, 0).unwrap(), "a,1 ");
    cluster.broker.add_partition("input");
    send(&cluster, 1, "a", Some("{\"v\": 2}"));
    assert_eq!(sums(&mut cluster, 0).unwrap(), "a,3 ");
}

#[test]
fn a_corrupt_store_is_rebuilt() {
    let mut cluster = stopped(TOPOLOGY);
    let files = walkdir::WalkDir::new(cluster.folder(0)).into_iter().map(|entry| entry.unwrap().into_path());
    let tables: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "sst")).collect();
    assert!(!tables.is_empty());
    tables.iter().for_each(|path| std::fs::write(path, "damaged").unwrap());
    cluster.start(0).unwrap();
    assert_eq!(sums(&mut cluster, 0).unwrap(), "a,1 ");
}

#[test]
fn a_message_of_many_records_is_applied_whole() {
    let mut cluster = started(&TOPOLOGY.replace("sum(v)", "count(DISTINCT note)"), 2);
    sums(&mut cluster, 0).unwrap();
    let away = 1 - crate::broker::partition_for(b"a", 2);
    (0..2).for_each(|n| {
        send(&cluster, away, "a", Some(&format!("{{\"v\": 1, \"note\": \"{n}{}\"}}", "x".repeat(450_000))))
    });
    cluster.run_until(|cluster| (cluster.broker.committed("app-vs-repartition").len() == 4).then_some(())).unwrap();
    cluster.broker.set_poll_limit(1);
    cluster.settings.commit_interval = std::time::Duration::ZERO;
    let instance = cluster.start(0).unwrap();
    cluster.run_until(|_| (instance.monitoring.metrics.commit_duration.get_sample_count() >= 4).then_some(())).unwrap();
    drop(instance);
    cluster.start(0).unwrap();
    assert_eq!((sums(&mut cluster, 0).unwrap().as_str(), cluster.broker.committed("sums").len()), ("a,2 ", 1));
}

#[test]
fn rows_that_are_home_skip_the_repartition_topic() {
    let mut cluster = started(TOPOLOGY, 4);
    for key in (0..50).map(|key| key.to_string()) {
        send(&cluster, crate::broker::partition_for(key.as_bytes(), 4), &key, Some("{\"v\": 1}"));
    }
    assert_eq!(cluster.fresh(0, &["sums"]).unwrap()[0].len(), 50);
    assert!(cluster.broker.committed("app-vs-repartition").is_empty());
}

#[test]
fn a_standby_answers_only_if_compaction_waits_for_it() {
    for may_alter in [true, false] {
        let mut cluster = stopped(TOPOLOGY);
        for changelog in &cluster.plan.topics.changelogs {
            cluster.broker.set_topic_config(&changelog.topic, "min.compaction.lag.ms", "0");
        }
        cluster.faults.set().refuses_alterations = !may_alter;
        cluster.settings.standbys = 1;
        let instances = [0, 1].map(|node| cluster.start(node).unwrap());
        add(&cluster, "a", 1);
        cluster.catch_up(0).unwrap();
        let has_copy = |instance: &Arc<Instance>| instance.replicas[0].store().is_some();
        cluster.run_until(|_| instances.iter().all(has_copy).then_some(())).unwrap();
        for _ in 0..30 {
            cluster.pass(100);
            (0..100).try_for_each(|_| cluster.step()).unwrap();
        }
        assert_eq!(instances.iter().all(|instance| can_read(instance)), may_alter);
        let lag = cluster.broker.topic_configs(std::slice::from_ref(cluster.plan.topics.checkpoints())).unwrap();
        assert_eq!(lag[0]["min.compaction.lag.ms"] == "60000", may_alter);
    }
}
