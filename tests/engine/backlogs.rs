//! A backlog gives what a live run would have given: to lookups, to views that follow the clock, and to lateness.

use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::instances::{listing, send_at, start_all, values_on};
use super::ledger::{BALANCES, TRANSFERS, send_transfer};
use super::seeds;
use super::shop::{ORDERS, SHOPS, order, send, topology};
use crate::runtime::Clock;

/// A whole minute in 2027.
const START_MS: i64 = 1_800_000_000_000;
const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 24 * 60 * MINUTE_MS;
pub const LOCATED: &str = "located: {topic: located, sql: 'SELECT o.id, s.city FROM orders o \
    LEFT JOIN shops FOR SYSTEM_TIME AS OF PROCTIME() AS s ON s.shop = o.shop'}";

pub fn stop_both(cluster: &mut Cluster) {
    cluster.catch_up(0).unwrap();
    (0..2).for_each(|node| cluster.stop(node));
}

pub fn by_id(cluster: &Cluster, topic: &str) -> Vec<Value> {
    let mut values = values_on(cluster, topic).concat();
    values.sort_by_key(|value| value["id"].as_u64());
    values
}

#[test]
fn after_a_stop_a_lookup_finds_the_rows_that_were_written_before_its_events() {
    for seed in seeds(2) {
        let mut cluster = Cluster::new(topology(&[ORDERS, SHOPS], &[LOCATED]), &[("orders", 2), ("shops", 2)], seed);
        start_all(&mut cluster, 2);
        // Events wait for a table's first load in any case, so that must be over.
        send(&cluster, "shops", 0, json!({"shop": "s0", "city": "rome"}));
        stop_both(&mut cluster);
        for id in 0..20 {
            let shop = format!("s{id}");
            send(&cluster, "shops", id, json!({"shop": shop, "city": "oslo"}));
            order(&cluster, id + 1, &shop, 1);
        }
        cluster.broker.stall(Some("shops"));
        start_all(&mut cluster, 2);
        cluster.run_for(3000);
        cluster.broker.set_poll_limit(2);
        cluster.broker.stall(None);
        cluster.catch_up(0).unwrap();
        let expected = (1..=20).map(|id| json!({"id": id, "city": "oslo"}));
        assert_eq!(by_id(&cluster, "located"), Vec::from_iter(expected), "seed {seed}");
    }
}

#[test]
fn a_lookup_in_a_view_takes_no_value_from_the_middle_of_a_round() {
    // Every account is in the book `a`.
    let books = "books: SELECT left(account, 1) AS book, sum(balance) AS total FROM balances GROUP BY left(account, 1)";
    let seen = "seen: {topic: seen, sql: 'SELECT o.id, b.total FROM orders o \
        LEFT JOIN books FOR SYSTEM_TIME AS OF PROCTIME() AS b ON b.book = o.shop'}";
    let plan = topology(&[ORDERS, TRANSFERS], &[BALANCES, books, seen]);
    for seed in seeds(2) {
        let mut dice = Rng::with_seed(!seed);
        let mut cluster = Cluster::new(plan.clone(), &[("orders", 2), ("transfers", 3)], seed);
        start_all(&mut cluster, 3);
        send_transfer(&cluster, 0, &mut dice);
        cluster.catch_up(0).unwrap();
        for id in 0..100 {
            send_transfer(&cluster, id % 3, &mut dice);
            order(&cluster, id, "a", 1);
            cluster.run_for(dice.i64(0..500));
        }
        cluster.catch_up(0).unwrap();
        let expected = (0..100).map(|id| json!({"id": id, "total": 0}));
        assert_eq!(by_id(&cluster, "seen"), Vec::from_iter(expected), "seed {seed}");
    }
}

/// Four orders that were placed just now, and no instance yet.
fn with_deadlines() -> Cluster {
    let sources =
        ["orders: {kind: table, key: id, columns: {id: int, at: timestamp}}", "payments: {columns: {id: int}}"];
    let sql = "SELECT id FROM orders o WHERE at + INTERVAL '20 seconds' < now() \
        AND NOT EXISTS (SELECT 1 FROM payments p WHERE p.id = o.id)";
    let unpaid = format!("unpaid: {{sql: \"{sql}\", topic: unpaid}}");
    let mut cluster = Cluster::new(topology(&sources, &[&unpaid]), &[("orders", 2), ("payments", 2)], 1);
    cluster.pass(START_MS);
    (0..4).for_each(|id| send_at(&cluster, "orders", id % 2, START_MS, &json!({"id": id, "at": START_MS})));
    cluster
}

/// All but the last order are paid in time, but the payments cannot be read.
fn pay_unread(cluster: &Cluster) {
    let now_ms = cluster.clock.now_ms();
    assert!(now_ms < START_MS + 20_000);
    cluster.broker.stall(Some("payments"));
    (0..3).for_each(|id| send_at(cluster, "payments", id % 2, now_ms, &json!({"id": id})));
}

fn check_only_the_last_order_fires(cluster: &mut Cluster) {
    cluster.broker.stall(None);
    cluster.run_until(|cluster| values_on(cluster, "unpaid").concat().pop()).unwrap();
    cluster.catch_up(0).unwrap();
    assert_eq!(by_id(cluster, "unpaid"), [json!({"id": 3})]);
}

#[test]
fn a_deadline_does_not_pass_while_the_payment_waits_in_its_topic() {
    let mut cluster = with_deadlines();
    start_all(&mut cluster, 2);
    cluster.catch_up(0).unwrap();
    pay_unread(&cluster);
    cluster.run_for(30_000);
    let found = cluster.run_until(|cluster| listing(cluster, "unpaid", false)).unwrap();
    assert!(found.rows.is_empty(), "{:?}", found.rows);
    check_only_the_last_order_fires(&mut cluster);
}

#[test]
fn a_first_start_publishes_no_deadline_whose_payment_waits_in_its_topic() {
    let mut cluster = with_deadlines();
    pay_unread(&cluster);
    cluster.pass(MINUTE_MS);
    start_all(&mut cluster, 2);
    cluster.run_for(10_000);
    check_only_the_last_order_fires(&mut cluster);
}

const SALES: &str = "sales: {time: at, idle_after: never, columns: {at: timestamp}}";

#[test]
fn after_a_stop_a_rolling_count_publishes_no_more_than_its_period_ever_held() {
    let recent =
        "recent: {sql: \"SELECT count(*) AS n FROM sales WHERE at > now() - INTERVAL '100 minutes'\", topic: recent}";
    let sell = |cluster: &Cluster, number: usize| {
        let now_ms = cluster.clock.now_ms();
        send_at(cluster, "sales", number % 2, now_ms, &json!({"at": now_ms}));
    };
    for seed in seeds(2) {
        let mut cluster = Cluster::new(topology(&[SALES], &[recent]), &[("sales", 2)], seed);
        cluster.pass(START_MS);
        start_all(&mut cluster, 2);
        sell(&cluster, 0);
        stop_both(&mut cluster);
        for number in 0..80 {
            cluster.pass(10 * MINUTE_MS);
            sell(&cluster, number);
        }
        cluster.pass(MINUTE_MS);
        // The backlog then takes several rounds.
        cluster.broker.set_poll_limit(1);
        start_all(&mut cluster, 2);
        cluster.catch_up(0).unwrap();
        let published = values_on(&cluster, "recent").concat();
        assert!(published.iter().all(|row| row["n"].as_u64().unwrap() <= 10), "seed {seed}: {published:?}");
        assert_eq!(published.last(), Some(&json!({"n": 10})), "seed {seed}");
    }
}

#[test]
fn times_far_ahead_of_their_records_move_no_watermark_until_a_hundred_come_running() {
    let sql = "SELECT window_start, count(*) AS n FROM TUMBLE(sales, at, INTERVAL '1 minute') GROUP BY window_start";
    let minutes = format!("minutes: {{sql: \"{sql}\", grace: 0s}}");
    let mut cluster = Cluster::new(topology(&[SALES], &[&minutes]), &[("sales", 2)], 1);
    // By the wall clock, even the times that were a day ahead are in the past.
    cluster.pass(START_MS + 2 * DAY_MS);
    start_all(&mut cluster, 2);
    let sell = |cluster: &Cluster, count: usize, at: i64| {
        (0..count).for_each(|_| send_at(cluster, "sales", 0, START_MS, &json!({"at": at})));
    };
    for (ahead, late) in [(1, 0), (99, 0), (100, 1)] {
        sell(&cluster, ahead / 2, START_MS + DAY_MS);
        // The count of them outlasts a kill.
        cluster.catch_up(0).unwrap();
        start_all(&mut cluster, 2);
        sell(&cluster, ahead - ahead / 2, START_MS + DAY_MS);
        sell(&cluster, 1, START_MS);
        cluster.catch_up(0).unwrap();
        assert_eq!(cluster.broker.committed("app-dead-letters").len(), late, "after {ahead} that were ahead");
    }
    let windows = cluster.fresh(0, &["minutes"]).unwrap().concat();
    let counts = windows.iter().map(|text| serde_json::from_str::<Value>(text).unwrap()["n"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(counts), [2, 200]);
}
