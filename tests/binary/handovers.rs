//! Restarts, revisions and moves to more tasks, under steady reads and input. No read may fail, or go back in time.

use std::io::{BufRead, BufReader};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{App, Instance, brokers, eventually, viewstream};

const SHOP: &str = "
application: APP
tasks: 3
sources:
  orders: {topic: APP-orders, columns: {shop: int}}
  shops: {kind: table, topic: APP-shops, key: shop, columns: {shop: int, city: int}}
views:
  counts: {sql: 'SELECT shop, count(*) AS n FROM orders GROUP BY shop', topic: APP-counts}
  cities: {sql: 'SELECT city, count(*) AS n FROM shops GROUP BY city', topic: APP-cities}
";
const SHOPS: u64 = 12;
const FLAGS: [&str; 4] = ["--standbys", "1", "--threads", "1"];
const STATES: [&str; 3] = ["a", "b", "c"];

/// An instance is taken out of it before it is stopped, as a load balancer's would be.
type Pool = [RwLock<Option<Instance>>; 3];

fn order(app: &App) {
    app.send("orders", (0..SHOPS).map(|shop| (Some(shop.to_string()), Some(json!({"shop": shop}).to_string()))));
}

/// With `stores` rows in `shops`, whose topic has been trimmed.
fn start(stores: u64) -> (App, Pool) {
    let app = App::new(SHOP);
    app.create_topic("orders", 6);
    app.create_topic("shops", 3);
    order(&app);
    app.send("shops", (0..stores).map(|shop| (Some(shop.to_string()), Some(json!({"city": shop % 4}).to_string()))));
    let instances = STATES.map(|state| app.start(state, &FLAGS));
    instances[0].await_tasks_at(3);
    assert_eq!(instances[0].rows("cities").len(), 4);
    assert_eq!(instances[0].rows("counts").len(), SHOPS as usize);
    app.trim("shops", 3);
    (app, instances.map(|instance| RwLock::new(Some(instance))))
}

fn with_first<T>(pool: &Pool, look: impl FnOnce(&Instance) -> T) -> T {
    look(pool[0].read().unwrap().as_ref().unwrap())
}

fn restart_each(app: &App, pool: &Pool) {
    for (place, state) in pool.iter().zip(STATES) {
        let stopped = place.write().unwrap().take();
        stopped.unwrap().stop();
        let instance = app.start(state, &FLAGS);
        eventually("it to be ready", || (instance.request("/readyz").status() == 200).then_some(()));
        instance.await_tasks_at(3);
        *place.write().unwrap() = Some(instance);
    }
}

/// How many orders an instance shows in all, through a listing or through SQL.
fn orders_at(instance: &Instance, is_sql: bool) -> u64 {
    let response = if is_sql {
        let by_keys = "SELECT n FROM counts WHERE shop IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)";
        instance.call(Method::POST, "/v1/sql").json(&json!({"sql": by_keys})).send().unwrap()
    } else {
        instance.request("/v1/views/counts/rows")
    };
    let status = response.status();
    let answer: Value = response.json().unwrap();
    assert_eq!(status, 200, "{answer}");
    answer["rows"].as_array().unwrap().iter().map(|row| row["n"].as_u64().unwrap()).sum()
}

/// Gives how often each shop has had an order.
fn under_load(app: &App, pool: &Pool, work: impl FnOnce() + Send) -> u64 {
    let is_done = AtomicBool::new(false);
    let reads = AtomicUsize::new(0);
    let goes_on = |_: &usize| !is_done.load(Ordering::Relaxed);
    let sent = std::thread::scope(|scope| {
        let sender = scope.spawn(|| (0..).take_while(goes_on).map(|_| order(app)).count());
        scope.spawn(|| {
            let mut seen = 0;
            for turn in (0..).take_while(goes_on) {
                let Some(instance) = &*pool[turn % 3].read().unwrap() else { continue };
                let orders = orders_at(instance, turn % 2 == 0);
                assert!(orders >= seen, "a read has gone back from {seen} to {orders}");
                seen = orders;
                reads.fetch_add(1, Ordering::Relaxed);
            }
        });
        let outcome = scope.spawn(work).join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        sender.join().unwrap()
    });
    assert!(reads.into_inner() > 20);
    sent as u64 + 1
}

fn await_settlement(instance: &Instance) -> Value {
    eventually("the change", || (instance.get("/v1/status").1["topology"]["is_own"] == true).then_some(()));
    let (code, status) = instance.get("/v1/status?fresh=true&timeout=100s");
    assert_eq!(code, 200, "{status}");
    status
}

fn assert_counts(app: &App, instance: &Instance, each: u64) {
    let expected = Vec::from_iter((0..SHOPS).map(|shop| json!({"shop": shop, "n": each})));
    assert_eq!(instance.rows("counts"), expected);
    await_settlement(instance);
    let mut replayed = app.replayed("counts");
    replayed.sort_by_key(|row| row["shop"].as_u64());
    assert_eq!(replayed, expected);
}

#[test]
fn a_rolling_restart_fails_no_read() {
    let (app, pool) = start(4);
    let each = under_load(&app, &pool, || restart_each(&app, &pool));
    with_first(&pool, |instance| assert_counts(&app, instance, each));
}

#[test]
fn a_rollout_of_a_revision_and_more_tasks_fails_no_read() {
    let (app, pool) = start(4);
    app.set_topology(
        &SHOP.replace("tasks: 3", "tasks: 6").replace("topic: APP-counts", "topic: APP-counts, revision: 2"),
    );
    let each = under_load(&app, &pool, || {
        restart_each(&app, &pool);
        let status = with_first(&pool, await_settlement);
        assert_eq!(status["tasks"].as_array().unwrap().last().unwrap()["task"], 5);
    });
    with_first(&pool, |instance| assert_counts(&app, instance, each));
}

#[test]
fn a_subscription_lasts_through_a_revision_of_a_table_whose_source_is_trimmed() {
    let (app, pool) = start(100_000);
    drop(pool);
    let revised = "WHERE city > 0 AND shop <> 1 GROUP BY city', revision: 2";
    app.set_topology(&SHOP.replace("GROUP BY city'", revised));
    let instance = app.start("a", &["--memory", "32MiB", "--threads", "1"]);
    eventually("the build", || (instance.get("/v1/status").1["topology"]["next_step"] == "switch").then_some(()));
    let events = eventually("a subscription", || {
        Some(instance.request("/v1/views/cities/changes")).filter(|it| it.status() == 200)
    });
    let lines = BufReader::new(events).lines().map(Result::unwrap).filter(|line| line.starts_with(['e', 'd']));
    let lines = Vec::from_iter(lines.skip_while(|line| line != "event: ready").skip(2).take(4));
    let mut changes = Vec::from_iter(lines.chunks(2).map(|event| event.join(" ").replace('"', "")));
    changes.sort();
    assert_eq!(changes, ["event: delete data: {city:0,n:25000}", "event: update data: {city:1,n:24999}"]);
}

#[test]
fn a_move_needs_no_source_and_survives_a_kill() {
    let (app, pool) = start(200_000);
    app.trim("orders", 6);
    pool.into_iter().for_each(|place| place.into_inner().unwrap().unwrap().stop());
    app.set_topology(&SHOP.replace("tasks: 3", "tasks: 9"));
    let preview = viewstream().arg("validate").arg(app.file()).args(["--brokers", &brokers()]).output().unwrap();
    assert!(String::from_utf8(preview.stdout).unwrap().contains("input pauses while the state moves to 9 tasks"));
    let killed = app.start("a", &["--memory", "32MiB", "--threads", "1"]);
    eventually("a part of the move", || {
        let usage = killed.get("/v1/usage").1;
        let has_begun = |topic: &Value| topic["role"] == "copy" && topic["offsets"].as_i64() > Some(0);
        assert!(!killed.log().contains("has moved"), "it ended too soon to be interrupted");
        usage["topics"].as_array()?.iter().any(has_begun).then_some(())
    });
    drop(killed);

    let instance = app.start("a", &[]);
    order(&app);
    app.send("shops", [(Some("1".to_owned()), None)]);
    assert_counts(&app, &instance, 2);
    assert_eq!(await_settlement(&instance)["tasks"].as_array().unwrap().len(), 9);
    assert_eq!(
        Vec::from_iter(instance.rows("cities").iter().map(|row| row["n"].clone())),
        [50_000, 49_999, 50_000, 50_000]
    );
    assert_eq!(
        instance.post("/v1/sql", &json!({"sql": "SELECT count(*) AS n FROM shops"})).1["rows"],
        json!([{"n": 199_999}])
    );
    eventually("the old topics to go, and the new state to be flushed", || {
        let usage = viewstream().args(["usage", "--output", "jsonl", "--url", &instance.url]).output().unwrap();
        let rows =
            Vec::from_iter(usage.stdout.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()));
        let has_shops = rows.iter().any(|row| row["name"] == "shops" && row["disk_bytes"].as_u64() > Some(100_000));
        (has_shops && rows.iter().all(|row| row["role"] != "leftover" && row["path"].is_null())).then_some(())
    });
}
