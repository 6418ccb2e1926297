//! Which revisions of a stream go on from the old one, where rows can wait for event time.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::shop::*;

const TIMED: &str = "orders: {time: at, timestamp_unit: millis, columns: {id: int, at: timestamp}}";
const RATES: &str = "rates: {kind: table, topic: shops, key: id, columns: {id: int, n: int}}";
const OUT: &str = "out: {sql: SELECT id FROM input, topic: out}";
const OTHER_WAIT: &str = "its rows would wait for event time in other steps";
const ORDERS_APART_MS: i64 = 20 * 60_000;

/// The view `input`, which gives one row for each order.
fn input(sql: &str, settings: &str) -> String {
    format!("input: {{sql: \"{sql}\", {settings}}}")
}

fn hourly(sql: &str) -> String {
    input(sql, "grace: 1h")
}

fn final_windows(arguments: &str) -> String {
    input(&format!("SELECT id FROM TUMBLE(orders, at, {arguments})"), "grace: 1h, emit: final")
}

fn join(name: &str, minutes: u32) -> String {
    let near = format!("{name}.at BETWEEN a.at AND a.at + INTERVAL '{minutes} minutes'");
    format!("JOIN orders {name} ON a.id = {name}.id AND {near}")
}

fn pairs(minutes: u32) -> String {
    format!("SELECT a.id, a.at FROM orders a {}", join("b", minutes))
}

fn outer(sql: &str) -> String {
    sql.replace("JOIN", "LEFT JOIN")
}

fn ranked(sql: &str) -> String {
    format!("SELECT id, at, count(*) OVER (ORDER BY at) AS n FROM ({sql}) AS events")
}

fn send_orders(cluster: &mut Cluster, ids: impl Iterator<Item = i64>) {
    ids.for_each(|id| send(cluster, "orders", id as usize, json!({"id": id, "at": id * ORDERS_APART_MS})));
    cluster.catch_up(0).unwrap();
}

/// Gives the refusal, or else checks that each order is published once. Some are still waiting at the switch.
fn revise(sources: [&[&str]; 2], views: [&[&str]; 2]) -> Option<String> {
    let revised = Vec::from_iter(views[1].iter().map(|view| view.replace("{sql", "{revision: 2, sql")));
    let revised = Vec::from_iter(revised.iter().map(String::as_str).chain([OUT]));
    let old = topology(sources[0], &[views[0], &[OUT]].concat());
    let mut cluster = Cluster::new(old, &[("orders", 2), ("shops", 2)], 1);
    // An order from the future would not move time.
    cluster.pass(2000 * ORDERS_APART_MS);
    cluster.start(0).unwrap();
    send_orders(&mut cluster, 0..12);
    cluster.plan = topology(sources[1], &revised);
    if let Err(refusal) = cluster.start(0) {
        return Some(refusal.to_string());
    }
    cluster.catch_up(0).unwrap();
    send_orders(&mut cluster, (12..16).chain(1000..1002));
    let id_of = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap()["id"].as_i64().unwrap();
    let published = cluster.broker.committed("out");
    let mut ids = Vec::from_iter(published.iter().map(|it| id_of(it.record.value.as_ref().unwrap())));
    ids.retain(|&id| id < 1000);
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..16), "{views:?}");
    None
}

fn assert_is_refused(refusal: Option<String>, cause: &str, what: &str) {
    let refusal = refusal.expect(what);
    assert!(refusal.contains("a second time") && refusal.contains(cause), "{what}: {refusal}");
}

#[test]
fn it_goes_on_if_its_rows_wait_as_before() {
    let halves = "SELECT * FROM orders WHERE id < 5 UNION ALL SELECT * FROM orders WHERE id >= 5";
    for [old, new] in [
        [hourly(&pairs(1)), hourly(&pairs(2))],
        [hourly(&pairs(1)), hourly(&outer(&pairs(1)))],
        [hourly(&ranked(&pairs(1))), hourly(&ranked(&pairs(1)).replace("count(*)", "sum(id)"))],
        [hourly(&ranked("SELECT * FROM orders")), hourly(&ranked(halves))],
        ["'1 minute'", "'2 hours'"].map(|size| final_windows(&format!("INTERVAL {size}")).replace(", emit: final", "")),
        ["id", "id + 0 AS id"]
            .map(|id| final_windows("INTERVAL '1 hour'").replace("SELECT id", &format!("SELECT {id}"))),
    ] {
        assert_eq!(revise([&[TIMED]; 2], [&[&old], &[&new]]), None, "{new}");
    }
}

#[test]
fn it_goes_on_whatever_waits_behind_a_lookups_table() {
    let lookup = "SELECT o.id FROM orders o LEFT JOIN usual FOR SYSTEM_TIME AS OF PROCTIME() AS u ON u.id = o.id";
    let lookup = format!("input: {lookup}");
    let usual = "usual: SELECT id, avg(n) AS n FROM counts GROUP BY id";
    let [old, new] = [1, 2].map(|hours| {
        let sql = format!(
            "SELECT id, count(*) AS n FROM TUMBLE(orders, at, INTERVAL '{hours} hours') GROUP BY id, window_start"
        );
        format!("counts: {{sql: \"{sql}\", grace: {hours}h, emit: final}}")
    });
    assert_eq!(revise([&[TIMED]; 2], [&[&old, usual, &lookup], &[&new, usual, &lookup]]), None);
}

#[test]
fn it_is_refused_if_its_rows_would_wait_otherwise() {
    let both = |first, second| format!("SELECT a.id FROM orders a LEFT {} {}", join("b", first), join("c", second));
    let with_orders = format!("{} UNION ALL SELECT * FROM orders WHERE id < 0", pairs(1));
    let revisions = [
        [hourly(&outer(&pairs(1))), hourly(&outer(&pairs(2)))],
        [hourly(&pairs(1)), hourly(&ranked(&pairs(1)))],
        [hourly(&ranked(&pairs(1))), hourly(&pairs(1))],
        [hourly(&ranked(&pairs(1))), hourly(&ranked(&ranked(&pairs(1))))],
        [hourly(&both(1, 2)), hourly(&both(2, 1))],
        // While both are idle, a union has the time of the input that is ahead.
        [hourly(&ranked(&with_orders)), hourly(&ranked(&pairs(1)))],
        [hourly(&ranked(&pairs(1))), hourly(&ranked(&pairs(1).replace("a.id, a.at", "a.id, b.at")))],
        ["INTERVAL '1 minute'", "INTERVAL '2 hours'"].map(final_windows),
    ];
    let other_grace = [hourly(&pairs(1)), input(&pairs(1), "grace: 1m")];
    let zones = ["INTERVAL '1 day', 'Europe/Oslo'", "INTERVAL '1 day', 'America/New_York'"].map(final_windows);
    let of_other_causes = [(other_grace, "its `grace` has changed"), (zones, "a time zone")];
    for ([old, new], cause) in revisions.map(|it| (it, OTHER_WAIT)).into_iter().chain(of_other_causes) {
        assert_is_refused(revise([&[TIMED]; 2], [&[&old], &[&new]]), cause, &new);
    }
}

#[test]
fn it_is_refused_if_its_rows_take_their_time_from_the_other_side_of_a_join() {
    let shops = TIMED.replace("orders", "shops");
    let near = |left: &str, right: &str, time: &str| {
        let bounds = "b.at BETWEEN a.at - INTERVAL '1 hour' AND a.at + INTERVAL '1 hour'";
        format!("SELECT a.id, {time}.at FROM {left} a JOIN {right} b ON a.id = b.id AND {bounds}")
    };
    let union = |[first, second]: [&str; 2]| {
        let [first, second] = [first, second].map(|time| near("orders", "orders", time));
        format!("{first} WHERE a.id < 5 UNION ALL {second} WHERE a.id >= 5")
    };
    for revisions in [[near("orders", "shops", "a"), near("shops", "orders", "a")], [["a", "b"], ["b", "a"]].map(union)]
    {
        let [old, new] = revisions.map(|sql| hourly(&ranked(&sql)));
        assert_is_refused(revise([&[TIMED, &shops]; 2], [&[&old], &[&new]]), OTHER_WAIT, &new);
    }
}

#[test]
fn it_is_refused_if_its_time_comes_from_another_source_or_one_that_is_read_again() {
    let over = hourly(&ranked("SELECT * FROM orders"));
    let shops = TIMED.replace("orders", "shops");
    let keyed = TIMED.replace("time:", "key: id, time:");
    assert_is_refused(revise([&[TIMED], &[&keyed]], [&[&over]; 2]), "`orders`, which is read anew", "keyed");
    assert_is_refused(
        revise([&[TIMED, &shops]; 2], [&[&over], &[&over.replace("orders", "shops")]]),
        OTHER_WAIT,
        "shops",
    );

    let as_of = hourly("SELECT o.id FROM orders o LEFT JOIN rates FOR SYSTEM_TIME AS OF o.at AS r ON r.id = o.id");
    let wider = RATES.replace("n: int", "n: bigint");
    assert_is_refused(
        revise([&[TIMED, RATES], &[TIMED, &wider]], [&[&as_of]; 2]),
        "`rates`, which is read anew",
        "rates",
    );
}
