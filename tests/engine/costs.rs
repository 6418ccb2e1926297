//! What windows and joins may hold, send and wait for, beyond giving the right rows.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::plan;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::row::packed::AFTER;

const SOURCES: &str = "
application: app
sources:
  events: {time: at, idle_after: 5s, columns: {k: int, at: timestamp}}
  names: {kind: table, key: k, columns: {k: int, name: text}}
views:
";
const WINDOWS: &str = "SELECT k, window_start, count(*) AS n FROM TUMBLE(events, at, INTERVAL '1 second') GROUP BY ALL";
const LOOKUP: &str = "SELECT e.k FROM events e JOIN names FOR SYSTEM_TIME AS OF PROCTIME() AS n ON n.k = e.k";

fn with_view(sql: &str, settings: &str, partitions: u32) -> Cluster {
    let topology = format!("{SOURCES}  out: {{sql: {}, topic: out, {settings}}}", json!(sql));
    Cluster::new(plan(&topology), &[("events", partitions), ("names", partitions)], 1)
}

fn send(cluster: &Cluster, topic: &str, partition: u32, rows: impl IntoIterator<Item = Value>) {
    let records = rows.into_iter().map(|row| ProducerRecord::new(None, Some(row.to_string().into())));
    cluster.broker.append(ProduceBatch::to(Partition::new(&topic.into(), partition), records.collect())).unwrap();
}

#[test]
fn a_partition_with_a_backlog_is_not_idle() {
    let mut cluster = with_view(WINDOWS, "grace: 0s, emit: final", 2);
    cluster.start(0).unwrap();
    send(&cluster, "events", 0, [json!({"k": 1, "at": 0}), json!({"k": 1, "at": 9000})]);
    cluster.fresh(0, &[]).unwrap();
    send(&cluster, "events", 1, [json!({"k": 1, "at": 500}), json!({"k": 1, "at": 9000})]);
    cluster.broker.stall(Some("events"));
    cluster.run_for(30_000);
    assert_eq!(cluster.broker.committed("out").len(), 0);
    cluster.broker.stall(None);
    assert_eq!(cluster.fresh(0, &["out"]).unwrap(), [[r#"{"k":1,"window_start":"1970-01-01T00:00:00Z","n":2}"#]]);
}

#[test]
fn expiry_trims_the_changelog_and_keeps_every_live_row() {
    let mut cluster = with_view(WINDOWS, "grace: 0s, retention: 3s", 1);
    cluster.start(0).unwrap();
    // This one outlives all the others, and must not hold the trimming up.
    send(&cluster, "events", 0, [json!({"k": 0, "at": "2099-01-01T00:00:00Z"})]);
    for second in 0..60 {
        send(&cluster, "events", 0, (0..10).map(|k| json!({"k": k, "at": second * 1000})));
        cluster.fresh(0, &[]).unwrap();
    }
    cluster.run_for(12_000);
    let held = cluster.broker.committed("app-vs-out.expiring-changelog").len();
    assert!(held < 120, "the changelog has {held} of 601 rows");

    let rows = cluster.fresh(0, &["out"]).unwrap();
    cluster.wipe(0);
    cluster.start(0).unwrap();
    assert_eq!((rows[0].len(), &cluster.fresh(0, &["out"]).unwrap()), (41, &rows));
}

/// Gives how many commits it took to publish `rows` more rows.
fn commits_after(cluster: &mut Cluster, rows: usize, cause: impl FnOnce(&Cluster)) -> u64 {
    cluster.settings.step_bytes = Some(1);
    let instance = cluster.start(0).unwrap();
    cluster.fresh(0, &[]).unwrap();
    let before =
        (cluster.broker.committed("out").len(), instance.monitoring.metrics.commit_duration.get_sample_count());
    cause(cluster);
    cluster.fresh(0, &[]).unwrap();
    assert_eq!(cluster.broker.committed("out").len(), before.0 + rows);
    instance.monitoring.metrics.commit_duration.get_sample_count() - before.1
}

#[test]
fn many_windows_close_over_several_commits() {
    let mut cluster = with_view(WINDOWS, "grace: 0s, emit: final", 1);
    send(&cluster, "events", 0, (0..20_000).map(|k| json!({"k": k, "at": 0})));
    let commits = commits_after(&mut cluster, 20_000, |cluster| send(cluster, "events", 0, [json!({"at": 1000})]));
    assert!(commits > 5, "{commits}");
}

#[test]
fn an_update_fans_out_over_several_commits() {
    let mut cluster = with_view("SELECT a.k, b.name FROM names a JOIN names b ON b.k = a.k / 100000", "", 1);
    send(&cluster, "names", 0, (0..20_000).map(|k| json!({"k": k})));
    let commits =
        commits_after(&mut cluster, 20_000, |cluster| send(cluster, "names", 0, [json!({"k": 0, "name": "x"})]));
    assert!(commits > 5, "{commits}");
}

/// Gives how many of 300 events crossed to another task, to meet a table with names of this length.
fn crossings(name_length: usize) -> usize {
    let mut cluster = with_view(&LOOKUP.replace("e.k FROM", "e.k, length(n.name) AS length FROM"), "", 3);
    send(&cluster, "names", 0, (0..300).map(|k| json!({"k": k, "name": "x".repeat(name_length)})));
    let instance = cluster.start(0).unwrap();
    cluster.fresh(0, &[]).unwrap();
    let exchanged = || {
        let metrics = instance.monitoring.render_metrics();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("viewstream_exchanged_keys_total ")?.parse::<usize>().ok())
            .unwrap()
    };
    let before = exchanged();
    send(&cluster, "events", 0, (0..300).map(|k| json!({"k": k})));
    cluster.fresh(0, &[]).unwrap();
    assert_eq!(cluster.broker.committed("out").len(), 300);
    exchanged() - before
}

#[test]
fn only_a_large_table_makes_its_stream_cross_to_other_tasks() {
    assert_eq!(crossings(10), 0);
    assert!(crossings(50_000) > 100);
}

#[test]
fn a_lookup_waits_for_its_table() {
    let mut cluster = with_view(LOOKUP, "", 2);
    send(&cluster, "events", 0, (0..10).map(|k| json!({"k": k})));
    send(&cluster, "names", 1, (0..10).map(|k| json!({"k": k})));
    cluster.broker.stall(Some("names"));
    cluster.start(0).unwrap();
    cluster.run_for(30_000);
    cluster.broker.stall(None);
    cluster.fresh(0, &[]).unwrap();
    assert_eq!(cluster.broker.committed("out").len(), 10);
}

#[test]
fn events_that_all_come_to_one_task_are_looked_up_without_being_stored() {
    let mut cluster = with_view(LOOKUP, "", 8);
    send(&cluster, "names", 0, [json!({"k": 1})]);
    cluster.start(0).unwrap();
    cluster.fresh(0, &[]).unwrap();
    let stored = |cluster: &Cluster| cluster.broker.committed("app-vs-out-changelog").len();
    let before = stored(&cluster);
    send(&cluster, "events", 0, (0..30_000).map(|_| json!({"k": 1})));
    cluster.fresh(0, &[]).unwrap();
    assert_eq!((cluster.broker.committed("out").len(), stored(&cluster)), (30_000, before));
    assert!(before > 0);
}

#[test]
fn tasks_of_one_thread_hand_keys_over_within_a_commit() {
    let counts = "SELECT n, count(*) AS keys FROM (SELECT k, count(*) AS n FROM events GROUP BY k) GROUP BY n";
    for threads in [1, 2] {
        let mut cluster = with_view(counts, "", 4);
        cluster.settings.threads = threads;
        let instance = cluster.start(0).unwrap();
        cluster.fresh(0, &[]).unwrap();
        cluster.run_for(1000);
        let before = instance.monitoring.metrics.commit_duration.get_sample_count();
        send(&cluster, "events", 0, (0..100).map(|k| json!({"k": k})));
        assert_eq!(cluster.fresh(0, &["out"]).unwrap(), [[r#"{"n":1,"keys":100}"#]]);
        let commits = instance.monitoring.metrics.commit_duration.get_sample_count() - before;
        let is_direct = cluster.broker.committed("app-vs-repartition").is_empty();
        assert_eq!((is_direct, commits == 1), (threads == 1, threads == 1), "{commits} commits");
    }
}

#[test]
fn the_latest_row_of_each_key_is_stored_once_and_its_update_is_one_record() {
    let latest = "SELECT k, at FROM events QUALIFY row_number() OVER (PARTITION BY k ORDER BY at DESC) = 1";
    let mut cluster = with_view(latest, "", 1);
    cluster.start(0).unwrap();
    // The first key's single change puts the two halves of an update on either side of a batch's end.
    for (at, keys) in [(0, 1..3000), (1000, 0..3000)] {
        send(&cluster, "events", 0, keys.map(|k| json!({"k": k, "at": at})));
        cluster.fresh(0, &[]).unwrap();
    }
    let [stored, published] = ["app-vs-out-changelog", "out"].map(|topic| cluster.broker.committed(topic).len());
    assert_eq!((stored, published), (5999, 5999));
}

#[test]
fn the_rows_of_a_ranking_stay_at_its_task() {
    let best = "SELECT k, at, row_number() OVER (PARTITION BY k ORDER BY at) AS place FROM events QUALIFY place <= 20";
    let mut cluster = with_view(best, "", 4);
    cluster.start(0).unwrap();
    send(&cluster, "events", crate::broker::partition_for(b"7", 4), (0..30).map(|at| json!({"k": 7, "at": at})));
    assert_eq!(cluster.fresh(0, &["out"]).unwrap()[0].len(), 20);
    let changelogs = cluster.broker.partitions("app-vs-out-changelog");
    assert_eq!(changelogs.iter().filter(|records| !records.is_empty()).count(), 1);
}

#[test]
fn a_task_that_reads_nothing_judges_a_ttl_by_the_times_it_is_handed() {
    let first = "SELECT k, at FROM events QUALIFY row_number() OVER (PARTITION BY k) = 1";
    let mut cluster = with_view(first, "ttl: 10s", 2);
    cluster.settings.threads = 1;
    cluster.start(0).unwrap();
    for at in [1000, 5000, 20_000] {
        send(&cluster, "events", 1 - crate::broker::partition_for(b"7", 2), [json!({"k": 7, "at": at})]);
        cluster.fresh(0, &[]).unwrap();
    }
    assert_eq!(cluster.broker.committed("out").len(), 2);
}

#[test]
fn joins_on_a_tables_key_store_no_copy_of_it() {
    let twice = "SELECT DISTINCT a.name, b.name AS next FROM events e JOIN names a ON a.k = e.k LEFT JOIN names b ON b.k = abs(e.k)";
    let mut cluster = with_view(twice, "", 2);
    cluster.start(0).unwrap();
    send(&cluster, "names", 0, (0..100).map(|k| json!({"k": k, "name": k.to_string()})));
    cluster.fresh(0, &[]).unwrap();
    assert_eq!(cluster.broker.committed("app-vs-out-changelog").len(), 0);
    send(&cluster, "events", 0, [json!({"k": 7})]);
    assert_eq!(cluster.fresh(0, &["out"]).unwrap(), [[r#"{"name":"7","next":"7"}"#]]);
}

#[test]
fn expiry_leaves_the_rows_of_a_commit_that_is_still_being_read() {
    let journal = "tasks: 1\nsources:\n  ledger: {kind: journal, append: true, key: k, columns: {k: text}}";
    let view = format!("  out: {{sql: {}, grace: 0s, retention: 3s}}", json!(WINDOWS));
    let mut cluster =
        Cluster::new(plan(&(SOURCES.replace("sources:", journal) + &view)), &[("events", 1), ("names", 1)], 1);
    let instance = cluster.start(0).unwrap();
    send(&cluster, "events", 0, [json!({"k": 1, "at": 0})]);
    cluster.fresh(0, &["out"]).unwrap();
    let pin = instance.replicas[0].pins.lock().readable(crate::runtime::Cadence::Commit).next().cloned().unwrap();
    assert_eq!(pin.checkpoint.sequence, instance.cluster.checkpoints()[0].as_ref().unwrap().sequence);
    let (_, out) = instance.plan.declared().find(|(_, view)| view.name == "out").unwrap();
    let store = out.table.as_ref().unwrap().store(&instance.plan);
    let has_row = || pin.snapshot().cursor(&store.0, &store.key(&[AFTER])).entry().unwrap().is_some();
    assert!(has_row());
    send(&cluster, "events", 0, [json!({"k": 1, "at": 60_000})]);
    cluster.run_for(30_000);
    pin.store().compact(store.namespace());
    assert!(has_row());
}
