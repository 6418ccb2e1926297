//! Orders in shops: the input of the tests of one change or one fault each.

use std::sync::Arc;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::plan;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::plan::Plan;

pub const ORDERS: &str = "orders: {columns: {id: int, shop: text, amount: int}}";
pub const SHOPS: &str = "shops: {kind: table, key: shop, columns: {shop: text, city: text}}";
pub const LEDGER: &str = "ledger: {kind: journal, append: true, partitions: 2, key: k, columns: {k: text, n: int}}";
pub const TOTALS: &str = "totals: {sql: 'SELECT shop, sum(amount) AS total FROM orders GROUP BY shop', topic: totals}";
pub const COUNT: &str = "n: SELECT count(*) AS n FROM orders";

pub fn topology(sources: &[&str], views: &[&str]) -> Arc<Plan> {
    let indented = |lines: &[&str]| lines.iter().map(|line| format!("  {line}\n")).collect::<String>();
    plan(&format!("application: app\nsources:\n{}views:\n{}", indented(sources), indented(views)))
}

pub fn started(plan: Arc<Plan>) -> Cluster {
    let mut cluster = Cluster::new(plan, &[("orders", 2), ("shops", 2)], 1);
    cluster.start(0).unwrap();
    cluster
}

pub fn send(cluster: &Cluster, topic: &str, partition: usize, value: Value) {
    let record = ProducerRecord { timestamp: Some(1), ..ProducerRecord::new(None, Some(value.to_string().into())) };
    cluster.broker.append(ProduceBatch::to(Partition::new(&topic.into(), partition % 2), vec![record])).unwrap();
}

pub fn order(cluster: &Cluster, id: usize, shop: &str, amount: i32) {
    send(cluster, "orders", id, json!({"id": id, "shop": shop, "amount": amount}));
}

pub fn rows(cluster: &mut Cluster, view: &str) -> String {
    cluster.fresh(0, &[view]).unwrap().concat().concat().replace('"', "")
}

pub fn redeploy(cluster: &mut Cluster, plan: Arc<Plan>) {
    cluster.catch_up(0).unwrap();
    cluster.plan = plan;
    assert!(cluster.start(0).unwrap().runs_own_topology());
}

pub fn forget_history(cluster: &mut Cluster, topic: &str) {
    cluster.catch_up(0).unwrap();
    cluster.broker.trim(&[0, 1].map(|index| (Partition::new(&topic.into(), index), i64::MAX))).unwrap();
}

/// Why the instance will not start with this plan.
pub fn refusal(cluster: &mut Cluster, plan: Arc<Plan>) -> String {
    cluster.plan = plan;
    cluster.start(0).err().expect("it has started").to_string()
}

/// The headers of each dead letter.
pub fn dead_letters(cluster: &Cluster) -> Vec<String> {
    let header = |(name, value): &(String, Option<Vec<u8>>)| {
        format!("{name}={}", String::from_utf8_lossy(value.as_ref().unwrap()))
    };
    let letters = cluster.broker.committed("app-dead-letters");
    letters.iter().map(|letter| Vec::from_iter(letter.record.headers.iter().map(header)).join(" ")).collect()
}

/// It does not compress.
pub fn noise(length: usize) -> String {
    let mut dice = fastrand::Rng::with_seed(length as u64);
    std::iter::repeat_with(|| dice.alphanumeric()).take(length).collect()
}
