//! State that another version has numbered or ordered otherwise goes on, with no need of its input.
//!
//! SQL that is written in another order stands for the other version's planner.

use serde_json::json;

use super::cluster::Cluster;
use super::layouts::{manifest, rewrite_manifest};
use super::shop::*;
use crate::runtime::{Accepted, preview};

/// Has the state that `then` builds recorded as that of `now`. No input is left.
fn upgraded(then: &str, now: &str) -> Cluster {
    let mut cluster = started(topology(&[ORDERS, SHOPS], &[then]));
    send(&cluster, "shops", 0, json!({"shop": "a", "city": "oslo"}));
    for (id, amount) in [(1, 20), (2, 50), (3, 30)] {
        order(&cluster, id, "a", amount);
    }
    forget_history(&mut cluster, "orders");
    cluster.stop(0);
    cluster.plan = topology(&[ORDERS, SHOPS], &[now]);
    rewrite_manifest(&cluster, |manifest| manifest.definition = Some(cluster.plan.definition.clone()));
    assert_ne!(manifest(&cluster).layouts["v"].digest, cluster.plan.layouts()["v"].digest, "{now}");
    cluster
}

/// `rows_after` are the view's after one more order.
fn assert_goes_on(sql: &str, parts: [&str; 2], separator: &str, rows_after: &str) {
    let [first, second] = parts;
    let then = format!("v: {}", sql.replace("PARTS", &[first, second].join(separator)));
    let now = format!("v: {}", sql.replace("PARTS", &[second, first].join(separator)));
    let mut cluster = upgraded(&then, &now);
    cluster.start(0).unwrap();
    order(&cluster, 4, "a", 40);
    assert_eq!(rows(&mut cluster, "v"), rows_after);

    // The order lasts through a change of topology, and through the view's removal.
    cluster.settings.accept_data_loss = true;
    redeploy(&mut cluster, topology(&[ORDERS, SHOPS], &["other: SELECT count(*) AS n FROM shops"]));
    redeploy(&mut cluster, topology(&[ORDERS, SHOPS], &[&now]));
    assert_eq!(rows(&mut cluster, "v"), rows_after);
}

#[test]
fn an_aggregate_keeps_the_order_of_its_calls() {
    let sql = "SELECT n, total FROM (SELECT PARTS FROM orders GROUP BY shop)";
    assert_goes_on(sql, ["count(DISTINCT id) AS n", "sum(amount) AS total"], ", ", "{n:4,total:140}");
}

#[test]
fn a_join_keeps_the_order_of_its_columns() {
    let sql = "SELECT sum(a.id * b.amount - a.amount) AS n FROM (SELECT shop, PARTS FROM orders) a JOIN orders b USING (shop)";
    assert_goes_on(sql, ["id", "amount"], ", ", "{n:840}");
}

#[test]
fn a_ranking_keeps_the_order_of_its_columns() {
    let sql =
        "SELECT sum(id) AS ids, sum(amount) AS total FROM (SELECT PARTS FROM orders ORDER BY amount DESC LIMIT 2)";
    assert_goes_on(sql, ["id", "amount"], ", ", "{ids:6,total:90}");
}

#[test]
fn window_functions_keep_their_order() {
    let sql = "SELECT sum(so_far) AS a, sum(place) AS b FROM (SELECT PARTS FROM orders WINDOW w AS (ORDER BY amount))";
    assert_goes_on(sql, ["sum(amount) OVER w AS so_far", "count(*) OVER w AS place"], ", ", "{a:300,b:10}");
}

#[test]
fn stores_keep_their_numbers() {
    let parts = ["SELECT count(*) AS n FROM orders", "SELECT sum(amount) AS n FROM orders GROUP BY shop"];
    assert_goes_on("SELECT sum(n) AS n FROM (PARTS)", parts, " UNION ALL ", "{n:144}");
}

#[test]
fn a_view_keeps_its_order_while_its_revision_is_built() {
    let view = |calls: &str| format!("SELECT n, total FROM (SELECT {calls} FROM orders GROUP BY shop)");
    let then = view("count(DISTINCT id) AS n, sum(amount) AS total");
    let now = view("sum(amount) AS total, count(DISTINCT id) AS n");
    let mut cluster = upgraded(&format!("v: {then}"), &format!("v: {now}"));
    cluster.start(0).unwrap();
    cluster.catch_up(0).unwrap();
    let revised = topology(&[ORDERS, SHOPS], &["v: {sql: SELECT count(*) AS n FROM shops, revision: 2}"]);
    let accepted = Accepted { data_loss: true, ..Accepted::default() };
    let previews = preview(&revised, &cluster.broker, accepted).unwrap().unwrap();
    assert!(previews.iter().any(|preview| preview.name == "v" && preview.has_outgoing));
}

#[test]
fn columns_that_cannot_be_told_apart_are_not_guessed_at() {
    let view = |calls: &str| format!("v: SELECT a, b, n FROM (SELECT {calls} FROM orders)");
    let then = view("sum(id + 1) AS a, count(*) AS n, sum(amount + 1) AS b");
    let now = view("sum(amount + 1) AS b, sum(id + 1) AS a, count(*) AS n");
    let mut cluster = upgraded(&then, &now);
    let plan = cluster.plan.clone();
    assert!(refusal(&mut cluster, plan).contains("stores it otherwise"));
}

#[test]
fn a_store_keeps_a_column_that_is_no_longer_needed() {
    for (sql, rows_after) in [
        ("SELECT sum(SUMMED) AS n FROM orders a JOIN orders b ON a.shop = b.shop AND b.amount > 35", "{n:20}"),
        ("SELECT sum(SUMMED) AS n FROM (SELECT * FROM orders ORDER BY id DESC LIMIT 2) a", "{n:7}"),
    ] {
        let [then, now] = ["a.id + 0 * a.amount", "a.id + 0"].map(|it| format!("v: {}", sql.replace("SUMMED", it)));
        let mut cluster = upgraded(&then, &now);
        cluster.start(0).unwrap();
        order(&cluster, 4, "a", 40);
        assert_eq!(rows(&mut cluster, "v"), rows_after);
    }
}

#[test]
fn a_store_that_lacks_a_column_or_has_other_rows_is_not_read() {
    let view = |summed: &str, condition: &str| {
        format!("v: SELECT sum({summed}) AS n FROM orders a JOIN shops USING (shop) {condition}")
    };
    for (then, now) in [
        (view("a.id + 0", ""), view("a.id + 0 * a.amount", "")),
        (view("a.amount", ""), view("a.amount", "WHERE a.amount > 25")),
        (view("a.id", "WHERE a.amount > 25 OR city IS NULL"), view("a.id", "WHERE a.amount > 25")),
    ] {
        let mut cluster = upgraded(&then, &now);
        let plan = cluster.plan.clone();
        assert!(refusal(&mut cluster, plan).contains("stores it otherwise"), "{now}");
    }
}
