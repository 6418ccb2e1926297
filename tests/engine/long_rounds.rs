//! What is published, and what subscribers are told, when one change takes many commits.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::cluster::{Cluster, Node};
use super::follower::{Event, Follower, follow, resuming};
use super::instances::{home, listing, running_tasks, shown_round, start_all, values_on};
use super::seeds;
use super::shop::{ORDERS, TOTALS, order, send, topology};
use crate::read::follow::{EditKind, Follow, Start};

const SHOP_COUNT: usize = 120;
/// Each shop has an order in each bucket.
const BUCKETS: usize = 8;
/// More than the runs in which a table keeps its unpublished changes.
const MANY_COMMITS: u64 = 20;

fn commit_counts(cluster: &Cluster) -> Vec<u64> {
    let checkpoints = cluster.nodes[&0].instance.cluster.checkpoints();
    checkpoints.iter().flatten().map(|checkpoint| checkpoint.sequence).collect()
}

/// Every order's price is the rate of one city, which is 1. A commit can do little more than one shop's orders.
fn priced_orders(seed: u64) -> Cluster {
    let sources = [
        "orders: {kind: table, key: id, columns: {id: int, shop: int}}",
        "shops: {kind: table, key: shop, columns: {shop: int, city: text}}",
        "cities: {kind: table, key: city, columns: {city: text, rate: int}}",
    ];
    let views = [
        "rates: SELECT s.shop, c.rate FROM shops s JOIN cities c ON c.city = s.city",
        "prices: {sql: 'SELECT o.id, r.rate AS price FROM orders o \
            LEFT JOIN rates r ON r.shop = o.shop', topic: prices}",
        "sums: {sql: 'SELECT id % 8 AS bucket, sum(price) AS price FROM prices GROUP BY id % 8', topic: sums}",
    ];
    let mut cluster = Cluster::new(topology(&sources, &views), &[("orders", 2), ("shops", 2), ("cities", 2)], seed);
    cluster.settings.step_bytes = Some(1);
    start_all(&mut cluster, 2);
    send(&cluster, "cities", 0, json!({"city": "oslo", "rate": 1}));
    (0..SHOP_COUNT).for_each(|shop| send(&cluster, "shops", shop, json!({"shop": shop, "city": "oslo"})));
    (0..SHOP_COUNT * BUCKETS).for_each(|id| send(&cluster, "orders", id, json!({"id": id, "shop": id / BUCKETS})));
    cluster.catch_up(0).unwrap();
    cluster
}

/// Doubles the rate, and stops in the middle of that round, once every task has made this many commits.
fn begin_doubling(cluster: &mut Cluster, commits: u64) {
    let shown = shown_round(cluster);
    let before = commit_counts(cluster);
    send(cluster, "cities", 0, json!({"city": "oslo", "rate": 2}));
    let has_made_them = |cluster: &Cluster| {
        assert_eq!(shown_round(cluster), shown, "the round has taken too few commits");
        commit_counts(cluster).iter().zip(&before).all(|(now, then)| *now >= then + commits).then_some(())
    };
    cluster.run_until(has_made_them).unwrap();
}

fn doubled_sums() -> Vec<Value> {
    (0..BUCKETS).map(|bucket| json!({"bucket": bucket, "price": 2 * SHOP_COUNT})).collect()
}

/// Applies all that the subscription has to a copy of `sums`.
fn apply_events(follower: &mut Follower, copy: &mut BTreeMap<u64, Value>) {
    for Event { kind, row: text, .. } in follower.events() {
        let row: Value = serde_json::from_str(&text).unwrap();
        let expected = match kind {
            EditKind::Insert => SHOP_COUNT,
            EditKind::Update => 2 * SHOP_COUNT,
            EditKind::Delete => panic!("{} {row}", kind.name()),
        };
        assert_eq!(row["price"], expected, "{} {row}", kind.name());
        copy.insert(row["bucket"].as_u64().unwrap(), row);
    }
}

#[test]
fn a_subscription_that_begins_within_a_round_is_told_only_of_its_ends() {
    let mut cluster = priced_orders(1);
    begin_doubling(&mut cluster, 8);
    let follower_at = |node: &Node| Follower::new(&node.instance, &follow("sums"), running_tasks(node)).unwrap();
    let mut followers = Vec::from_iter(cluster.nodes.values().map(follower_at));
    let mut copy = BTreeMap::new();
    let expected = doubled_sums();
    let has_all_changes = |_: &Cluster| {
        for follower in &mut followers {
            apply_events(follower, &mut copy);
        }
        copy.values().eq(&expected).then_some(())
    };
    cluster.run_until(has_all_changes).unwrap();
    assert_eq!(cluster.run_until(|cluster| listing(cluster, "sums", false)).unwrap().rows, expected);
}

#[test]
fn a_follower_who_was_away_during_a_round_and_a_kill_is_told_only_of_its_end() {
    let mut cluster = priced_orders(1);
    let request = Follow { start: Start::Now, is_resumable: true, needs_history: true, ..follow("sums") };
    // Each task has a client of its own, since tasks change hands.
    let follower_of = |cluster: &Cluster, request: &Follow, task: u32| {
        cluster.nodes.values().find_map(|node| Follower::new(&node.instance, request, [task]).ok())
    };
    let mut requests = Vec::new();
    for task in 0..cluster.nodes[&0].instance.tasks() {
        let mut follower = cluster.run_until(|cluster| follower_of(cluster, &request, task)).unwrap();
        assert!(follower.events().is_empty());
        requests.push((task, resuming(&request, &follower.cursor.to_string())));
    }
    begin_doubling(&mut cluster, MANY_COMMITS);
    cluster.start(1).unwrap();
    cluster.catch_up(0).unwrap();
    let mut copy = BTreeMap::new();
    for (task, request) in requests {
        apply_events(&mut cluster.run_until(|cluster| follower_of(cluster, &request, task)).unwrap(), &mut copy);
    }
    assert_eq!(Vec::from_iter(copy.into_values()), doubled_sums());
}

/// The values that a topic has gained since it had the `earlier` ones, in the order of a column.
fn gained(cluster: &Cluster, topic: &str, earlier: &[Vec<Value>], column: &str) -> Vec<Value> {
    let partitions = values_on(cluster, topic).into_iter().zip(earlier);
    let mut values = Vec::from_iter(partitions.flat_map(|(now, then)| now.into_iter().skip(then.len())));
    values.sort_by_key(|value| value[column].as_u64());
    values
}

#[test]
fn a_fan_out_with_a_kill_in_it_publishes_each_key_once() {
    for seed in seeds(2) {
        let mut cluster = priced_orders(seed);
        let [prices, sums] = ["prices", "sums"].map(|topic| values_on(&cluster, topic));
        begin_doubling(&mut cluster, MANY_COMMITS);
        cluster.start((seed % 2) as usize).unwrap();
        cluster.catch_up(0).unwrap();
        assert_eq!(gained(&cluster, "sums", &sums, "bucket"), doubled_sums(), "seed {seed}");
        let doubled_prices = (0..SHOP_COUNT * BUCKETS).map(|id| json!({"id": id, "price": 2}));
        assert_eq!(gained(&cluster, "prices", &prices, "id"), Vec::from_iter(doubled_prices), "seed {seed}");
    }
}

#[test]
fn a_task_publishes_the_windows_of_a_round_in_the_order_of_their_starts() {
    let sales = "sales: {time: at, timestamp_unit: millis, columns: {shop: text, at: timestamp}}";
    let sql = "SELECT shop, window_start, count(*) AS n FROM TUMBLE(sales, at, INTERVAL '1 minute') \
        GROUP BY shop, window_start";
    let view = format!("minutes: {{sql: \"{sql}\", topic: minutes}}");
    let mut cluster = Cluster::new(topology(&[sales], &[&view]), &[("sales", 2)], 1);
    start_all(&mut cluster, 2);
    cluster.catch_up(0).unwrap();
    // Neither the log nor the view's key has them in that order. One poll gives them all.
    for shop in ["a", "b", "c", "d", "e", "f"] {
        (0..6).rev().for_each(|minute| send(&cluster, "sales", 0, json!({"shop": shop, "at": minute * 60_000})));
    }
    cluster.catch_up(0).unwrap();
    let partitions = values_on(&cluster, "minutes");
    assert_eq!(partitions.concat().len(), 36);
    for rows in &partitions {
        let mut starts = BTreeMap::<u32, Vec<&str>>::new();
        for row in rows {
            let key = ["shop", "window_start"].map(|column| row[column].as_str().unwrap());
            starts.entry(home(&cluster, "minutes", &key)).or_default().push(key[1]);
        }
        assert!(starts.values().all(|own| own.is_sorted()), "{starts:?}");
    }
}

#[test]
fn a_new_view_publishes_no_gap_between_a_source_and_an_older_view_of_it() {
    let gaps = "gaps: {topic: gaps, sql: 'SELECT t.shop, t.total - coalesce(d.total, 0) AS gap FROM totals t \
        LEFT JOIN (SELECT shop, sum(amount) AS total FROM orders GROUP BY shop) d ON d.shop = t.shop'}";
    let shops = ["a", "b", "c", "d", "e"];
    for seed in seeds(2) {
        let mut cluster = Cluster::new(topology(&[ORDERS], &[TOTALS]), &[("orders", 2)], seed);
        start_all(&mut cluster, 2);
        (0..400).for_each(|id| order(&cluster, id, shops[id % 5], 1));
        cluster.catch_up(0).unwrap();

        cluster.broker.set_poll_limit(4);
        cluster.plan = topology(&[ORDERS], &[TOTALS, gaps]);
        (0..2).for_each(|node| _ = cluster.start(node).unwrap());
        let has_changed = |cluster: &Cluster| cluster.nodes.values().all(|node| node.instance.plan.epoch == 1);
        cluster.run_until(|cluster| has_changed(cluster).then_some(())).unwrap();
        let instance = cluster.nodes[&0].instance.clone();
        let view = instance.plan.find("gaps").unwrap();
        let mut sent_in_backfill = 0;
        for id in 400..460 {
            order(&cluster, id, shops[id % 5], 1);
            sent_in_backfill += usize::from(instance.backfill(view).is_some());
            cluster.run_for(200);
        }
        assert!(sent_in_backfill > 5, "seed {seed}: the backfill was over too soon");
        cluster.catch_up(0).unwrap();
        let mut published = values_on(&cluster, "gaps").concat();
        published.sort_by_key(|row| row["shop"].to_string());
        assert_eq!(published, shops.map(|shop| json!({"shop": shop, "gap": 0})), "seed {seed}");
    }
}
