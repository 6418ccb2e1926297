//! `backup` and `restore`, to a directory and to MinIO.

use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::Message;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use serde_json::{Value, json};

use crate::harness::{App, Instance, brokers, eventually, noise, viewstream};
use crate::journal::bank;
use crate::service::{Service, free_address};

const SHOP: &str = "
application: APP
sources:
  orders: {topic: APP-orders, columns: {shop: int, note: text}}
views:
  counts: {sql: 'SELECT shop, count(*) AS n FROM orders GROUP BY shop', topic: APP-counts}
  notes: SELECT note, count(*) AS n FROM orders GROUP BY note
";
const SHOPS: usize = 5;

fn command(app: &App, arguments: &[&str]) -> Command {
    let mut command = viewstream();
    command.arg(arguments[0]).arg(app.file()).args(&arguments[1..]).args(["--brokers", &brokers()]);
    command
}

/// Gives what it has printed.
fn succeeded(Output { status, stdout, stderr }: Output) -> String {
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn refusal(Output { status, stderr, .. }: Output) -> String {
    assert_eq!(status.code(), Some(1));
    String::from_utf8(stderr).unwrap()
}

fn admin(app: &App) -> AdminClient<DefaultClientContext> {
    app.client(&[]).create().unwrap()
}

fn lose_state(app: &App, instances: impl IntoIterator<Item = Instance>) {
    instances.into_iter().for_each(Instance::stop);
    eventually("the reset", || {
        command(app, &["reset", "--yes", "--accept-data-loss"]).output().unwrap().status.success().then_some(())
    });
    await_deletion(app, "vs-");
}

fn await_deletion(app: &App, prefix: &str) {
    eventually("the topics to go", || {
        let metadata = admin(app).inner().fetch_metadata(None, std::time::Duration::from_secs(30)).unwrap();
        metadata.topics().iter().all(|topic| !topic.name().starts_with(&app.topic(prefix))).then_some(())
    });
}

fn has_records(app: &App, suffix: &str) -> bool {
    let bounds = admin(app).inner().fetch_watermarks(&app.topic(suffix), 0, std::time::Duration::from_secs(1));
    bounds.is_ok_and(|(_, end)| end > 0)
}

/// One for each shop.
fn order(app: &App, note: &str) {
    app.send(
        "orders",
        (0..SHOPS)
            .map(|shop| (Some(format!("{shop}{note:.9}")), Some(json!({"shop": shop, "note": note}).to_string()))),
    );
}

#[test]
fn a_backup_under_load_restores_what_the_sources_have_lost() {
    let app = App::new(SHOP);
    app.create_topic("orders", 3);
    // Enough for a restore to be killed in its middle.
    let mut sent = 40;
    (0..sent).for_each(|number| order(&app, &noise(200_000 + number)));
    let instances = ["a", "b"].map(|state| app.start(state, &[]));
    instances[0].await_tasks_at(2);
    assert_eq!(instances[0].rows("counts").len(), SHOPS);
    app.trim("orders", 3);

    let folder = app.folder.path().join("new/backup").display().to_string();
    let is_done = AtomicBool::new(false);
    sent += std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            (0..)
                .take_while(|_| !is_done.load(Ordering::Relaxed))
                .map(|number| order(&app, &number.to_string()))
                .count()
        });
        let output = command(&app, &["backup", "--to", &folder]).output().unwrap();
        is_done.store(true, Ordering::Relaxed);
        succeeded(output);
        sender.join().unwrap()
    });
    assert!(refusal(command(&app, &["backup", "--to", &folder]).output().unwrap()).contains("already"));
    assert!(refusal(command(&app, &["restore", "--from", &folder]).output().unwrap()).contains("overwrites nothing"));
    order(&app, "after the backup");
    instances[0].rows("counts");
    lose_state(&app, instances);

    // A restore can end before the kill reaches it, and is then tried anew.
    let again = eventually("a kill in the middle of a restore", || {
        let mut killed = command(&app, &["restore", "--from", &folder]).stdout(Stdio::null()).spawn().unwrap();
        eventually("the restore to write state", || has_records(&app, "vs-notes-changelog").then_some(()));
        killed.kill().and_then(|()| killed.wait()).unwrap();
        let again = command(&app, &["restore", "--from", &folder]).output().unwrap();
        if String::from_utf8_lossy(&again.stderr).contains("-vs-control, and a restore overwrites nothing") {
            lose_state(&app, []);
            return None;
        }
        Some(again)
    });
    assert!(succeeded(again).contains("`counts` will publish the rows"));

    let instance = app.start("a", &[]);
    let expected = Vec::from_iter((0..SHOPS).map(|shop| json!({"shop": shop, "n": sent + 1})));
    assert_eq!(instance.rows("counts"), expected);
    let notes = instance.post("/v1/sql", &json!({"sql": "SELECT count(*) AS n FROM notes"})).1;
    assert_eq!(notes["rows"], json!([{"n": sent + 1}]));
    eventually("the topic to have the restored rows", || {
        let records = app.committed("counts");
        let latest =
            |row: &Value| records.iter().rfind(|record| record.key() == Some(row["shop"].to_string().as_bytes()));
        expected
            .iter()
            .all(|row| latest(row).and_then(Message::payload) == Some(row.to_string().as_bytes()))
            .then_some(())
    });
}

#[test]
fn sources_that_no_longer_fit_are_refused_unless_the_loss_is_accepted() {
    let app = App::new(SHOP);
    app.create_topic("orders", 3);
    order(&app, "saved");
    let instance = app.start("a", &[]);
    instance.rows("counts");
    let folder = app.folder.path().join("backup").display().to_string();
    succeeded(command(&app, &["backup", "--to", &folder]).output().unwrap());
    lose_state(&app, [instance]);
    order(&app, "lost");
    app.trim("orders", 3);

    let restore = || command(&app, &["restore", "--from", &folder]);
    assert!(refusal(restore().output().unwrap()).contains("the sources no longer fit the backup"));
    await_deletion(&app, "vs-");
    succeeded(restore().arg("--accept-data-loss").output().unwrap());
    order(&app, "later");
    let expected = Vec::from_iter((0..SHOPS).map(|shop| json!({"shop": shop, "n": 2})));
    assert_eq!(app.start("a", &["--accept-data-loss"]).rows("counts"), expected);
}

fn start_minio(folder: &Path) -> (Service, [(&'static str, String); 5]) {
    let address = free_address();
    let secret = noise(20);
    std::fs::create_dir_all(folder.join("bucket")).unwrap();
    let service = Service::start(
        "scripts/minio",
        &[folder.display().to_string(), address.clone(), "backups".into(), secret.clone()],
        &address,
    );
    let variables = [
        ("AWS_ENDPOINT", format!("http://{address}")),
        ("AWS_ALLOW_HTTP", "true".into()),
        ("AWS_ACCESS_KEY_ID", "backups".into()),
        ("AWS_SECRET_ACCESS_KEY", secret),
        ("AWS_REGION", "us-east-1".into()),
    ];
    (service, variables)
}

#[test]
fn a_journal_comes_back_from_s3_with_its_positions() {
    const ACCOUNT: &str = "/v1/journals/ledger/streams/a";
    let app = bank(2);
    let (_minio, variables) = start_minio(&app.folder.path().join("minio"));
    let with_s3 = |arguments: &[&str]| {
        let mut command = command(&app, arguments);
        command.envs(variables.clone());
        command
    };
    let deposit = |version: u32| json!({"expected_version": version, "events": [{"id": version.to_string(), "value": {"kind": "deposit", "amount": 10}}]});
    let instance = app.start("a", &[]);
    instance.rows("balances");
    let answers = [0, 1, 2].map(|version| instance.post(ACCOUNT, &deposit(version)));
    let events = || {
        Vec::from_iter(app.committed("ledger").iter().map(|record| {
            (record.partition(), record.offset(), record.timestamp(), record.payload().map(<[u8]>::to_vec))
        }))
    };
    let saved = (events(), instance.get(ACCOUNT));
    succeeded(with_s3(&["backup", "--to", "s3://bucket/of bank/1"]).output().unwrap());
    lose_state(&app, [instance]);
    futures_executor::block_on(admin(&app).delete_topics(&[&app.topic("ledger")], &AdminOptions::new())).unwrap();
    await_deletion(&app, "ledger");

    let restore = ["restore", "--from", "s3://bucket/of bank/1"];
    let denied = refusal(with_s3(&restore).env("AWS_SECRET_ACCESS_KEY", "a-wrong-secret").output().unwrap());
    assert!(denied.contains("cannot read backup.json") && !denied.contains("a-wrong-secret"), "{denied}");
    assert!(refusal(with_s3(&["restore", "--from", "s3://bucket/other"]).output().unwrap()).contains("no backup"));
    assert!(succeeded(with_s3(&restore).arg("--dry-run").output().unwrap()).contains("would restore"));
    assert!(succeeded(with_s3(&restore).output().unwrap()).contains("will be written from the backup"));

    let instance = app.start("a", &[]);
    assert_eq!(instance.rows("balances"), [json!({"account": "a", "balance": 30.0, "version": 3})]);
    assert_eq!((events(), instance.get(ACCOUNT)), saved);
    assert_eq!(instance.post(ACCOUNT, &deposit(2)), answers[2]);
    assert_eq!(instance.post(ACCOUNT, &deposit(3)).1["version"], 4);
}
