//! The steps of `docs/erasure.md`, and what they leave.

use serde_json::json;

use super::cluster::Cluster;
use super::shop::*;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};

const SECRET: &str = "ada@example.com";

/// The topics, besides a table's source, that still have these bytes, after the repartition topic's purge and a compaction of the tables' topics.
fn holders(cluster: &mut Cluster, text: &str) -> Vec<String> {
    cluster.catch_up(0).unwrap();
    cluster.run_for(65_000);
    let has_text = |bytes: &Option<Vec<u8>>| {
        bytes.iter().any(|bytes| bytes.windows(text.len()).any(|part| part == text.as_bytes()))
    };
    let mut topics = cluster.broker.topic_names();
    for topic in
        topics.iter().filter(|topic| !["orders", "app-vs-repartition", "app-dead-letters"].contains(&topic.as_str()))
    {
        cluster.broker.compact(topic, true);
    }
    topics.retain(|topic| topic != "shops");
    topics.retain(|topic| {
        cluster.broker.committed(topic).iter().any(|it| has_text(&it.record.key) || has_text(&it.record.value))
    });
    topics
}

#[test]
fn a_deleted_row_of_a_table_leaves_only_its_key() {
    let shops = SHOPS.replace("key: shop", "key: shop, indexes: [[city]]");
    let views = [
        "cities: {sql: 'SELECT city, count(*) AS n, max(city) AS last FROM shops GROUP BY city', topic: cities}",
        "pairs: SELECT a.shop, b.n FROM shops a JOIN cities b USING (city)",
    ];
    let mut cluster = started(topology(&[&shops], &views));
    cluster.start(1).unwrap();
    let set = |cluster: &Cluster, value: Option<String>| {
        let record = ProducerRecord::new(Some("shop-7".into()), value.map(Into::into));
        cluster.broker.append(ProduceBatch::to(Partition::new(&"shops".into(), 0), vec![record])).unwrap();
    };
    set(&cluster, Some(json!({"city": SECRET}).to_string()));
    assert_eq!(holders(&mut cluster, SECRET).len(), 5);
    set(&cluster, None);
    assert_eq!(holders(&mut cluster, SECRET), [""; 0]);
    assert_eq!(holders(&mut cluster, "shop-7"), ["app-vs-shops-changelog"]);
}

#[test]
fn a_streams_record_goes_with_a_revision_and_the_old_changelog() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    order(&cluster, 0, SECRET, 1);
    forget_history(&mut cluster, "orders");
    order(&cluster, 0, "a", 1);
    assert_eq!(holders(&mut cluster, SECRET), ["app-vs-totals-changelog", "totals"]);
    cluster.settings.accept_data_loss = true;
    redeploy(&mut cluster, topology(&[ORDERS], &[&TOTALS.replace("topic:", "revision: 2, topic:")]));
    assert_eq!(holders(&mut cluster, SECRET), ["app-vs-totals-changelog"]);
    cluster.broker.delete_topic("app-vs-totals-changelog");
    cluster.wipe(0);
    cluster.start(0).unwrap();
    assert_eq!((rows(&mut cluster, "totals").as_str(), holders(&mut cluster, SECRET).len()), ("{shop:a,total:1}", 0));
}
