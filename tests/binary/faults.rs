//! Exactly once, against real Kafka, with the process killed, wiped and frozen while input flows.

use std::fs;

use nix::sys::signal::Signal;
use rlimit::{INFINITY, Resource};
use serde_json::{Value, json};

use crate::access::write_access;
use crate::harness::{App, eventually};

pub const TOPOLOGY: &str = "
application: APP
sources:
  payments: {topic: APP-payments, columns: {id: int, account: text, amount: bigint}}
  copy: {kind: table, topic: APP-balances, key: account, columns: {account: text, payments: bigint, total: bigint}}
views:
  balances:
    sql: SELECT account, count(*) AS payments, sum(amount) AS total FROM payments GROUP BY account
    topic: APP-balances
  ids: {sql: SELECT id FROM payments, topic: APP-ids}
";
const BATCH: usize = 10_000;

/// Keyed by id, so that most rows have to cross to another task.
pub fn send(app: &App, batch: usize) {
    let payment = |id: usize| json!({"id": id, "account": format!("a{:02}", id % 50), "amount": id}).to_string();
    app.send("payments", (batch * BATCH..(batch + 1) * BATCH).map(|id| (Some(id.to_string()), Some(payment(id)))));
}

pub fn balances(batches: usize) -> Vec<Value> {
    let ids = |account: usize| (account..batches * BATCH).step_by(50);
    (0..50).map(|account| json!({"account": format!("a{account:02}"), "payments": ids(account).count(), "total": ids(account).sum::<usize>()})).collect()
}

pub fn check_topics(app: &App, batches: usize) {
    eventually("the last transaction's markers", || (app.committed("ids").len() >= batches * BATCH).then_some(()));
    assert_eq!(app.committed("ids").len(), batches * BATCH);
    eventually("the balances", || (app.replayed("balances") == balances(batches)).then_some(()));
}

#[test]
fn kills_and_a_lost_disk() {
    let app = App::new(TOPOLOGY);
    app.create_topic("payments", 3);
    let start = || app.start("state", &["--commit-interval", "5ms", "--threads", "2"]);
    for batch in 0..4 {
        let instance = start();
        assert_eq!(instance.rows("balances").len(), if batch == 0 { 0 } else { 50 });
        std::thread::scope(|scope| {
            let before = instance.metric("viewstream_records_in_total");
            scope.spawn(|| send(&app, batch));
            eventually("some of the batch", || (instance.metric("viewstream_records_in_total") > before).then_some(()));
            drop(instance);
        });
        if batch == 2 {
            fs::remove_dir_all(app.folder.path().join("state")).unwrap();
        }
    }
    let instance = start();
    assert_eq!((instance.rows("copy"), instance.rows("balances")), (balances(4), balances(4)));
    instance.stop();
    check_topics(&app, 4);

    // A clean stop leaves nothing to replay.
    let instance = start();
    assert_eq!((instance.rows("balances"), instance.metric("viewstream_restored_records_total")), (balances(4), 0.0));
}

#[test]
fn a_frozen_instance_commits_nothing_and_rejoins() {
    let app = App::new(TOPOLOGY);
    app.create_topic("payments", 2);
    // With so long an interval, the batch is still uncommitted when the instance freezes.
    let frozen = app.start("a", &["--commit-interval", "3s"]);
    frozen.rows("balances");
    send(&app, 0);
    frozen.signal(Signal::SIGSTOP);
    let other = app.start("b", &[]);
    send(&app, 1);
    eventually("the takeover", || (other.request("/readyz").status() == 200).then_some(()));
    assert_eq!(other.rows("balances"), balances(2));
    frozen.signal(Signal::SIGCONT);
    assert_eq!(frozen.rows("balances"), balances(2));
    other.stop();
    send(&app, 2);
    assert_eq!(frozen.rows("copy"), balances(3));
    check_topics(&app, 3);
}

#[test]
fn a_full_disk_stalls_the_run_until_there_is_room() {
    let app = App::new(&TOPOLOGY.replace("payments: {", "payments: {kind: table, key: id, "));
    app.create_topic("payments", 1);
    (0..5).for_each(|batch| send(&app, batch));
    // A write past this size fails as it does on a full disk, and needs no privilege to set up.
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -S -f 100; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_viewstream")]);
    let access = write_access(&app, "tokens: {audit: {token: auditor, read: ['*']}}");
    let mut instance = app.start_with(limited, "state", &["--memory", "32MiB", "--token", "root", "--access", &access]);
    instance.token = Some("auditor");
    let status = eventually("the stall", || Some(instance.get("/v1/status").1).filter(|it| it["state"] == "stalled"));
    assert!(!status.to_string().contains("state directory"), "{status}");
    instance.token = Some("root");
    let reason = eventually("its reason", || instance.stall());
    assert!(reason.contains("cannot use the state directory"), "{reason}");
    assert_eq!((instance.get("/healthz").0, instance.metric("viewstream_stalled{cause=\"disk\"}")), (200, 1.0));
    rlimit::prlimit(instance.id() as i32, Resource::FSIZE, Some((INFINITY, INFINITY)), None).unwrap();
    assert_eq!((instance.rows("balances"), instance.stall()), (balances(5), None));
    assert!(app.committed("dead-letters").is_empty());
}
