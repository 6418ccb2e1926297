//! Trouble with Kafka or a disk is reported and outlasted, and costs no record.

use serde_json::json;

use super::cluster::Cluster;
use super::shop::*;
use crate::broker::{Broker, NO_TOPIC_ID, TopicSpec};
use crate::runtime::Clock;

const COPY: &str = "copy: {sql: SELECT * FROM orders, topic: copy}";

fn counting_one_order() -> Cluster {
    let mut cluster = started(topology(&[ORDERS], &[COUNT]));
    order(&cluster, 0, "a", 1);
    assert_eq!(rows(&mut cluster, "n"), "{n:1}");
    cluster
}

fn stall(cluster: &Cluster) -> Option<String> {
    cluster.nodes[&0].instance.monitoring.stall()
}

#[test]
fn an_outage_is_reported_and_work_goes_on_soon_after_it() {
    for outage_ms in [20_000, 900_000] {
        let mut cluster = counting_one_order();
        cluster.faults.set().down_until_ms = cluster.clock.now_ms() + outage_ms;
        order(&cluster, 1, "a", 1);
        cluster.run_for(outage_ms - 100);
        assert!(stall(&cluster).unwrap().starts_with("Kafka has been out of reach"));
        assert!(
            !cluster.nodes[&0].instance.monitoring.health.is_hung(cluster.clock.uptime()),
            "a restart would not help"
        );
        let returned_at_ms = cluster.clock.now_ms();
        assert_eq!(rows(&mut cluster, "n"), "{n:2}");
        cluster.run_until(|cluster| stall(cluster).is_none().then_some(())).unwrap();
        assert!(cluster.clock.now_ms() - returned_at_ms < 15_000);
    }
}

#[test]
fn a_throttled_broker_sets_the_pace() {
    const RATE: usize = 20_000;
    let mut cluster = started(topology(&[ORDERS], &[COPY]));
    cluster.faults.set().bytes_per_second = Some(RATE);
    (0..3000).for_each(|id| order(&cluster, id, &noise(1000), 1));
    cluster.catch_up(0).unwrap();
    assert_eq!(cluster.broker.committed("copy").len(), 3000);
    let least_ms = (3000 * 1000 * 1000 / RATE) as i64;
    assert!(cluster.clock.now_ms() < 2 * least_ms, "{} ms", cluster.clock.now_ms());
}

#[test]
fn a_broker_that_is_slower_than_a_transaction_may_last_gets_longer_ones() {
    let mut cluster = counting_one_order();
    cluster.faults.set().delay_ms = 12_000;
    order(&cluster, 1, "a", 1);
    assert_eq!(rows(&mut cluster, "n"), "{n:2}");
}

#[test]
fn an_instance_with_a_full_disk_hands_its_tasks_over_and_comes_back() {
    let mut cluster = counting_one_order();
    let full = cluster.nodes[&0].instance.clone();
    cluster.start(1).unwrap();
    cluster.catch_up(1).unwrap();
    full.replicas.storage().disk.set_full(true);
    (1..3).for_each(|id| order(&cluster, id, "a", 1));
    assert!(cluster.run_until(stall).unwrap().contains("no space left"));
    order(&cluster, 4, "a", 1);
    assert_eq!(cluster.fresh(1, &["n"]).unwrap(), [[r#"{"n":4}"#]]);
    full.replicas.storage().disk.set_full(false);
    cluster.stop(1);
    assert_eq!((rows(&mut cluster, "n"), stall(&cluster)), ("{n:4}".to_owned(), None));
    assert!(dead_letters(&cluster).is_empty());
}

#[test]
fn a_store_that_is_found_corrupt_commits_no_more_of_a_backlog() {
    let mut cluster = counting_one_order();
    (0..5000).for_each(|id| order(&cluster, id, "a", 1));
    cluster.broker.set_poll_limit(10);
    let instance = cluster.nodes[&0].instance.clone();
    cluster.run_for(500);
    instance
        .replicas
        .iter()
        .for_each(|replica| replica.update(|status| status.corruption = Some("a read failed".to_owned())));
    cluster.run_until(|_| (instance.monitoring.metrics.recoveries.get() >= 2).then_some(())).unwrap();
    assert!(instance.monitoring.partitions().iter().all(|partition| partition.position.next < 1000));
    assert_eq!(rows(&mut cluster, "n"), "{n:5001}");
}

#[test]
fn a_source_that_is_created_again_is_noticed_while_it_is_read() {
    for (partitions, is_accepted) in [(2, false), (1, false), (1, true)] {
        let mut cluster = Cluster::new(topology(&[ORDERS], &[COUNT]), &[("orders", 2)], 1);
        cluster.settings.accept_data_loss = is_accepted;
        cluster.start(0).unwrap();
        (0..2).for_each(|id| order(&cluster, id, "a", 1));
        assert_eq!(rows(&mut cluster, "n"), "{n:2}");
        cluster.broker.delete_topic("orders");
        cluster.broker.create_topics(&[TopicSpec::new("orders", partitions)]).unwrap();
        (0..3).for_each(|_| order(&cluster, 0, "a", 1));
        if is_accepted {
            // Until the topic's id has been asked for again, its records pass for the old one's.
            cluster.broker.stall(Some("orders"));
            cluster.run_for(3000);
            cluster.broker.stall(None);
            cluster.run_for(10_000);
            assert_eq!(rows(&mut cluster, "n"), "{n:5}");
        } else {
            let failure = cluster.run_until(|_| None::<()>).unwrap_err();
            assert!(failure.contains("created again"), "{failure}");
        }
    }
}

#[test]
fn topics_that_are_given_ids_by_an_upgrade_are_the_same_topics() {
    let mut cluster = Cluster::new(topology(&[ORDERS], &[COUNT]), &[("orders", 2)], 1);
    cluster.broker.set_has_topic_ids(false);
    assert_eq!(cluster.broker.describe_topics(&["orders".into()]).unwrap()[0].as_ref().unwrap().id, NO_TOPIC_ID);
    cluster.start(0).unwrap();
    order(&cluster, 0, "a", 1);
    assert_eq!(rows(&mut cluster, "n"), "{n:1}");
    cluster.broker.set_has_topic_ids(true);
    cluster.run_for(5000);
    cluster.start(0).unwrap();
    order(&cluster, 0, "a", 1);
    assert_eq!(rows(&mut cluster, "n"), "{n:2}");
}

#[test]
fn records_in_a_partition_that_is_not_yet_known_are_not_late() {
    let orders = "orders: {time: at, idle_after: never, columns: {at: timestamp}}";
    let sql = "SELECT window_start, count(*) AS n FROM TUMBLE(orders, at, INTERVAL '1 second') GROUP BY window_start";
    let mut cluster =
        Cluster::new(topology(&[orders], &[&format!("w: {{sql: \"{sql}\", grace: 0s}}")]), &[("orders", 1)], 1);
    cluster.start(0).unwrap();
    send(&cluster, "orders", 0, json!({"at": 100}));
    cluster.catch_up(0).unwrap();
    cluster.broker.add_partition("orders");
    send(&cluster, "orders", 1, json!({"at": 200}));
    send(&cluster, "orders", 0, json!({"at": 9000}));
    cluster.run_for(10_000);
    assert!(rows(&mut cluster, "w").starts_with("{window_start:1970-01-01T00:00:00Z,n:2}"));
}
