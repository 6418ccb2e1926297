//! In a backlog, input is taken while a commit is under way. That commit must have none of it.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::instances::{shown_round, start_all};
use super::shop::*;

const IDS: &str = "ids: {sql: SELECT id FROM orders, topic: ids}";
const ORDER_COUNT: usize = 400;

/// The offsets that the checkpoints have passed, and the rows that are published.
fn progress(cluster: &Cluster) -> [usize; 2] {
    let checkpoints = cluster.nodes[&0].instance.cluster.checkpoints().clone();
    let passed: i64 = checkpoints.iter().flatten().filter_map(|checkpoint| checkpoint.position("orders", 0)).sum();
    [passed as usize, cluster.broker.committed("ids").len()]
}

#[test]
fn a_checkpoint_is_never_ahead_of_what_its_commit_has_published() {
    let mut cluster = started(topology(&[ORDERS], &[IDS, COUNT]));
    cluster.broker.set_poll_limit(1);
    (0..ORDER_COUNT).for_each(|id| order(&cluster, 2 * id, "a", 1));
    let is_done = |cluster: &Cluster| {
        let [passed, published] = progress(cluster);
        assert!(passed <= published, "{passed} offsets are passed, and {published} rows published");
        (passed == ORDER_COUNT).then_some(())
    };
    cluster.run_until(is_done).unwrap();
    assert_eq!(rows(&mut cluster, "n"), format!("{{n:{ORDER_COUNT}}}"));
}

/// The first of these orders will be committed as soon as it has been read.
fn with_orders(source: &str, orders: &[Value]) -> Cluster {
    let mut cluster = started(topology(&[source], &[IDS]));
    cluster.catch_up(0).unwrap();
    cluster.run_for(2000);
    cluster.broker.set_poll_limit(1);
    orders.iter().for_each(|order| send(&cluster, "orders", 0, order.clone()));
    cluster
}

#[test]
fn input_that_is_read_meanwhile_is_committed_though_no_more_comes() {
    let mut cluster = with_orders(ORDERS, &vec![json!({"id": 1}); 9]);
    cluster.run_until(|cluster| (cluster.broker.committed("ids").len() == 1).then_some(())).unwrap();
    cluster.broker.stall(Some("orders"));
    cluster.run_for(2000);
    assert_eq!(cluster.broker.committed("ids").len(), 3, "one more in each of the commit's two waits");
}

#[test]
fn a_bad_record_that_is_read_meanwhile_does_not_undo_the_commit() {
    let mut orders = vec![json!({"id": 1}); 9];
    orders[1] = json!({"id": "none"});
    let mut cluster = with_orders(&ORDERS.replace("{columns", "{on_error: fail, columns"), &orders);
    let failure = cluster.run_until(|_| None::<()>).unwrap_err();
    assert!(failure.contains("offset 1"), "{failure}");
    assert_eq!(cluster.broker.committed("ids").len(), 1);
}

#[test]
fn rounds_end_in_a_backlog_though_each_commit_is_full_before_it_begins() {
    let mut cluster = Cluster::new(topology(&[ORDERS], &[IDS, TOTALS]), &[("orders", 2)], 1);
    cluster.settings.memory = 32 << 10;
    start_all(&mut cluster, 2);
    cluster.broker.set_poll_limit(10);
    (0..4 * ORDER_COUNT).for_each(|id| order(&cluster, id, &(id % 9).to_string(), 1));
    let first_round = shown_round(&cluster);
    cluster.run_until(|cluster| (shown_round(cluster) > first_round + 1).then_some(())).unwrap();
    assert!(cluster.broker.committed("ids").len() < 2 * ORDER_COUNT);
}
