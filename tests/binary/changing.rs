//! Changing the topology of a running application, with a kill in the middle of each change.

use std::collections::BTreeMap;
use std::ops::Range;

use rdkafka::Message;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use rdkafka::message::OwnedMessage;
use serde_json::{Value, json};

use crate::harness::{App, Instance, brokers, eventually, viewstream};

const SHOP: &str = "
application: APP
sources:
  orders: {topic: APP-orders, columns: {id: int, shop: int, amount: int}}
views:
  totals: {sql: 'SELECT shop, sum(amount) AS total FROM orders GROUP BY shop', topic: APP-totals}
";
const OF_STREAM: &str = "  counted: SELECT count(*) AS n FROM orders\n";
const OF_TABLE: &str = "  summed: SELECT sum(total) AS n, count(*) AS shops FROM totals\n";
const SHOPS: u32 = 5000;
/// Small steps, so that a backfill takes many commits.
const SLOW: [&str; 4] = ["--memory", "32MiB", "--threads", "1"];

fn send(app: &App, ids: Range<u32>) {
    let order = |id: u32| json!({"id": id, "shop": id % SHOPS, "amount": 2}).to_string();
    app.send("orders", ids.map(|id| (Some(id.to_string()), Some(order(id)))));
}

fn shop_with(orders: u32) -> App {
    let app = App::new(SHOP);
    app.create_topic("orders", 3);
    send(&app, 0..orders);
    let instance = app.start("a", &[]);
    assert_eq!(instance.rows("totals").len(), orders.min(SHOPS) as usize);
    instance.stop();
    app
}

fn described(instance: &Instance, name: &str) -> Value {
    instance.get("/v1/views").1["views"].as_array().unwrap().iter().find(|view| view["name"] == name).unwrap().clone()
}

fn await_midway(instance: &Instance, name: &str) {
    eventually("a part of the backfill", || {
        let view = described(instance, name);
        assert!(!view["backfill"].is_null(), "it ended too soon to be interrupted");
        let [remaining, total] = ["remaining", "total"].map(|figure| view["backfill"][figure].as_i64());
        (view["status"] != "restoring" && remaining > Some(0) && remaining < total).then_some(())
    });
}

/// Its exit code, and its output with single spaces.
fn command(app: &App, arguments: &[&str]) -> (i32, String) {
    let output = viewstream().args(arguments).arg(app.file()).args(["--brokers", &brokers()]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), Vec::from_iter(text.split_whitespace()).join(" "))
}

#[test]
fn new_views_backfill_while_the_others_serve() {
    let app = shop_with(200_000);
    app.set_topology(&[SHOP, OF_STREAM, OF_TABLE].concat());
    let instance = app.start("a", &SLOW);
    await_midway(&instance, "counted");
    assert_eq!(instance.get("/v1/views/totals/rows/7").1["total"], 80);
    let early = instance.request("/v1/views/counted/rows");
    assert_eq!(early.status(), 503);
    assert!(early.text().unwrap().contains("backfilling"));
    assert_eq!(instance.metric("viewstream_backfilling{name=\"counted\"}"), 1.0);
    drop(instance);

    send(&app, 200_000..205_000);
    let instance = app.start("a", &[]);
    assert_eq!(instance.rows("counted"), [json!({"n": 205_000})]);
    assert_eq!(instance.rows("summed"), [json!({"n": 410_000, "shops": SHOPS})]);
    assert_eq!(described(&instance, "counted")["missing_history"], json!([]));
    assert_eq!(app.replayed("totals").len(), SHOPS as usize);
}

#[test]
fn a_revised_view_is_rebuilt_and_its_topic_replays_to_the_new_rows() {
    let app = shop_with(200_000);
    let fewer = [SHOP, OF_TABLE].concat().replace("FROM orders", "FROM orders WHERE shop < 3000");
    app.set_topology(&fewer);
    let (code, preview) = command(&app, &["validate"]);
    assert!(
        code == 2 && preview.contains("refuse totals its meaning has changed; to rebuild it, set `revision: 2`"),
        "{preview}"
    );

    app.set_topology(
        &fewer.replace("sum(amount)", "count(*)").replace("topic: APP-totals", "topic: APP-totals, revision: 2"),
    );
    let (code, preview) = command(&app, &["validate"]);
    assert!(
        code == 0
            && preview.contains("keep orders rebuild totals its revision goes from 1 to 2; the old one goes on until")
            && preview.ends_with("backfill summed"),
        "{preview}"
    );
    let killed = app.start("a", &SLOW);
    await_midway(&killed, "totals");
    let view = described(&killed, "totals");
    assert_eq!([&view["status"], &view["revision"], &view["next_revision"]], [&json!("running"), &json!(1), &json!(2)]);
    assert_eq!(killed.request("/v1/views/totals/rows/4000").json::<Value>().unwrap()["total"], 80);
    drop(killed);

    let instance = app.start("elsewhere", &[]);
    assert_eq!(instance.get("/v1/status?fresh=true&timeout=100s").0, 200);
    assert_eq!(instance.rows("summed"), [json!({"n": 120_000, "shops": 3000})]);
    let mut replayed = BTreeMap::new();
    for record in app.committed("totals") {
        let shop: u32 = str::from_utf8(record.key().unwrap()).unwrap().parse().unwrap();
        assert!(record.payload().is_some() || shop >= 3000, "a row that stays was deleted");
        replayed.insert(shop, record.payload().map(|row| serde_json::from_slice::<Value>(row).unwrap()));
    }
    assert_eq!(Vec::from_iter(replayed.into_values().flatten()), instance.rows("totals"));
}

#[test]
fn a_revision_over_a_trimmed_table_survives_a_kill() {
    let of_table = SHOP.replace("orders: {", "orders: {kind: table, key: id, ");
    let app = App::new(&of_table);
    app.create_topic("orders", 3);
    send(&app, 0..100_000);
    let instance = app.start("a", &[]);
    assert_eq!(instance.rows("totals").len(), SHOPS as usize);
    instance.stop();
    app.trim("orders", 3);

    app.set_topology(&of_table.replace("sum(amount)", "count(*)").replace("APP-totals", "APP-totals, revision: 2"));
    let killed = app.start("a", &SLOW);
    eventually("the scan", || {
        let view = described(&killed, "totals");
        (view["status"] == "running" && view["backfill"]["scanning"] == json!(["orders"])).then_some(())
    });
    assert_eq!(killed.request("/v1/views/totals/rows/7").json::<Value>().unwrap()["total"], 40);
    drop(killed);

    let instance = app.start("elsewhere", &[]);
    assert_eq!(instance.get("/v1/status?fresh=true&timeout=100s").0, 200);
    let rows = instance.rows("totals");
    assert!(rows.iter().map(|row| &row["total"]).eq([&json!(20); SHOPS as usize]));
    let last_of_each: BTreeMap<_, _> = app.committed("totals").iter().map(key_and_total).collect();
    assert!(last_of_each.values().eq([&20; SHOPS as usize]));
}

fn key_and_total(record: &OwnedMessage) -> (Vec<u8>, i64) {
    let row: Value = serde_json::from_slice(record.payload().unwrap()).unwrap();
    (record.key().unwrap().to_vec(), row["total"].as_i64().unwrap())
}

#[test]
fn a_rolling_upgrade_changes_the_topology_with_its_last_instance() {
    let app = shop_with(1000);
    let [a, b] = ["a", "b"].map(|state| app.start(state, &[]));
    [&a, &b].into_iter().for_each(|instance| instance.await_members(2));
    app.set_topology(&[SHOP, OF_STREAM].concat());
    b.stop();
    // The first to be upgraded is killed as soon as it has joined.
    app.start("b", &[]).await_members(2);
    send(&app, 1000..2000);
    let b = app.start("b", &[]);
    assert_eq!(b.rows("totals").len(), 2000);
    assert_eq!(b.get("/v1/status").1["topology"], json!({"epoch": 0, "is_own": false, "next_step": null}));
    assert_eq!(b.get("/v1/views/counted/rows").0, 404);

    drop(a);
    send(&app, 2000..3000);
    let a = app.start("a", &[]);
    eventually("the change", || {
        (b.get("/v1/status").1["topology"] == json!({"epoch": 2, "is_own": true, "next_step": null})).then_some(())
    });
    for instance in [&a, &b] {
        assert_eq!(instance.rows("counted"), [json!({"n": 3000})]);
    }
    assert!(app.replayed("totals").iter().map(|row| &row["total"]).eq([&json!(2); 3000]));
}

#[test]
fn a_source_gains_partitions_during_a_backfill() {
    let app = shop_with(200_000);
    app.set_topology(&[SHOP, OF_STREAM, OF_TABLE].concat());
    let instance = app.start("a", &SLOW);
    await_midway(&instance, "counted");
    let topic = app.topic("orders");
    let admin = app.client(&[]).create::<AdminClient<DefaultClientContext>>().unwrap();
    let more = [NewPartitions::new(&topic, 7)];
    let options = AdminOptions::new();
    futures_executor::block_on(admin.create_partitions(&more, &options)).unwrap().remove(0).unwrap();
    eventually("the new partitions", || {
        (instance.get("/v1/status").1["partitions"].as_array()?.len() == 7).then_some(())
    });
    send(&app, 200_000..210_000);
    drop(instance);

    let instance = app.start("a", &[]);
    assert_eq!(instance.rows("counted"), [json!({"n": 210_000})]);
    assert_eq!(instance.rows("summed")[0]["n"], 420_000);
}

#[test]
fn a_removed_view_keeps_its_state_until_it_is_reset() {
    let app = shop_with(10);
    app.set_topology(&[SHOP, OF_STREAM].concat());
    let instance = app.start("a", &[]);
    assert_eq!(instance.rows("counted"), [json!({"n": 10})]);
    instance.stop();
    app.set_topology(SHOP);
    assert!(command(&app, &["validate"]).1.ends_with("remove counted its state is kept until `reset --view counted`"));
    let instance = app.start("a", &[]);
    assert_eq!((instance.rows("totals").len(), instance.get("/v1/views/counted/rows").0), (10, 404));
    assert!(command(&app, &["reset", "--view", "counted", "--yes"]).1.contains("still has running instances"));
    instance.stop();

    let changelog = app.topic("vs-counted.e1-changelog");
    assert_eq!(command(&app, &["reset", "--view", "counted"]), (0, format!("--yes would delete topic {changelog}")));
    assert_eq!(command(&app, &["reset", "--view", "counted", "--yes"]), (0, format!("deleted topic {changelog}")));
    assert_eq!(command(&app, &["reset", "--view", "counted"]).0, 2);
    assert_eq!(command(&app, &["reset", "--view", "totals", "--yes"]).0, 0);
    let instance = app.start("a", &[]);
    assert_eq!(instance.rows("totals").len(), 10);
    assert!(instance.log().contains("`totals` is new"));
}

#[test]
fn a_topic_that_cannot_be_made_stops_only_the_upgraded_instance() {
    let app = shop_with(10);
    let old = app.start("a", &[]);
    old.await_members(1);
    let view = "  n: {sql: 'SELECT count(*) AS n FROM orders', topic: APP-n, topic_config: {retention.millis: '1'}}\n";
    app.set_topology(&[SHOP, view].concat());
    let (code, log) = app.start("b", &[]).exit();
    assert!(code == Some(1) && log.contains(&app.topic("n")), "{log}");
    assert_eq!(old.rows("totals").len(), 10);
}
