//! A record that a topic will not take costs that record alone, whether or not the topic's settings can be read.

use serde_json::json;

use super::cluster::Cluster;
use super::shop::*;
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord, TopicSpec};
use crate::runtime::Clock;

const COPY: &str = "copy: {sql: SELECT * FROM orders, topic: copy}";

/// Once with the settings known, and once with them hidden.
fn with_existing(topic: &str, (key, value): (&str, &str), views: &[&str], test: impl Fn(&mut Cluster)) {
    for hides_configs in [false, true] {
        let mut cluster = Cluster::new(topology(&[ORDERS, SHOPS], views), &[("orders", 2), ("shops", 2)], 1);
        cluster.faults.set().hides_configs = hides_configs;
        let spec =
            TopicSpec::new(topic, 2).requiring("cleanup.policy", if topic == "copy" { "delete" } else { "compact" });
        cluster.broker.create_topics(&[spec.requiring(key, value)]).unwrap();
        cluster.start(0).unwrap();
        test(&mut cluster);
    }
}

#[test]
fn a_row_too_large_to_publish_is_a_dead_letter_and_other_views_count_it() {
    with_existing("copy", ("max.message.bytes", "2000"), &[COPY, COUNT], |cluster| {
        (0..200).for_each(|id| order(cluster, id, &noise(if id == 100 { 3000 } else { 300 }), 1));
        assert_eq!(rows(cluster, "n"), "{n:200}");
        assert_eq!(cluster.broker.committed("copy").len(), 199);
        let letters = dead_letters(cluster);
        let place = "source=orders topic=orders partition=0 offset=50 view=copy reason=";
        assert!(matches!(&*letters, [letter] if letter.starts_with(place)), "{letters:?}");
    });
}

#[test]
fn a_row_with_no_key_is_a_dead_letter_if_its_topic_is_compacted() {
    let keyed = "copy: {sql: SELECT * FROM orders, topic: copy, key: shop}";
    with_existing("copy", ("cleanup.policy", "compact"), &[keyed], |cluster| {
        for shop in [json!("a"), json!(null), json!("b")] {
            send(cluster, "orders", 0, json!({"shop": shop}));
        }
        cluster.catch_up(0).unwrap();
        assert_eq!(cluster.broker.committed("copy").len(), 2);
        assert!(
            matches!(&*dead_letters(cluster), [letter] if letter.contains("offset=1 view=copy") && letter.contains("no key"))
        );
    });
}

/// The timestamp of each record that is published for inputs with these, and whether it has another in a header.
fn published_times(cluster: &mut Cluster, timestamps: [i64; 2]) -> Vec<(Option<i64>, bool)> {
    let records =
        timestamps.map(|at| ProducerRecord { timestamp: Some(at), ..ProducerRecord::new(None, Some("{}".into())) });
    cluster.broker.append(ProduceBatch::to(Partition::new(&"orders".into(), 0), records.into())).unwrap();
    cluster.catch_up(0).unwrap();
    assert!(dead_letters(cluster).is_empty());
    let published = cluster.broker.committed("copy");
    published.iter().map(|stored| (stored.record.timestamp, !stored.record.headers.is_empty())).collect()
}

#[test]
fn a_timestamp_that_a_topic_would_refuse_moves_to_a_header() {
    with_existing("copy", ("message.timestamp.after.max.ms", "3600000"), &[COPY], |cluster| {
        let times = published_times(cluster, [5, 86_400_000]);
        assert!(matches!(*times, [(Some(5), false), (Some(..3_600_000), true)]), "{times:?}");
    });
}

#[test]
fn a_backfill_is_not_published_with_timestamps_that_expire_at_once() {
    const WEEK_MS: i64 = 7 * 86_400_000;
    let mut cluster = Cluster::new(topology(&[ORDERS], &[COPY]), &[("orders", 2)], 1);
    cluster.broker.create_topics(&[TopicSpec::new("copy", 1).requiring("retention.ms", WEEK_MS)]).unwrap();
    cluster.pass(2 * WEEK_MS);
    cluster.start(0).unwrap();
    let times = published_times(&mut cluster, [5, 2 * WEEK_MS]);
    assert!(times[0].0 >= Some(2 * WEEK_MS) && times[0].1 && times[1] == (Some(2 * WEEK_MS), false), "{times:?}");
}

#[test]
fn a_table_is_not_published_to_a_topic_that_expires_its_rows() {
    let mut cluster = Cluster::new(topology(&[ORDERS], &[TOTALS]), &[("orders", 2)], 1);
    cluster.broker.create_topics(&[TopicSpec::new("totals", 1).requiring("retention.ms", 604_800_000)]).unwrap();
    let refusal = refusal(&mut cluster, topology(&[ORDERS], &[TOTALS]));
    assert!(refusal.contains("totals") && refusal.contains("cleanup.policy"), "{refusal}");
}

#[test]
fn a_stored_row_that_is_larger_than_its_changelog_takes_is_restored_whole() {
    with_existing("app-vs-shops-changelog", ("max.message.bytes", "2000"), &[], |cluster| {
        for length in [9000, 5000, 10, 7000] {
            send(cluster, "shops", 0, json!({"shop": "a", "city": noise(length)}));
            cluster.catch_up(0).unwrap();
            cluster.broker.compact("app-vs-", length == 10);
            cluster.wipe(0);
            cluster.start(0).unwrap();
            assert_eq!(rows(cluster, "shops"), format!("{{shop:a,city:{}}}", noise(length)));
        }
        let delete = ProducerRecord { timestamp: Some(1), ..ProducerRecord::new(Some("a".into()), None) };
        cluster.broker.append(ProduceBatch::to(Partition::new(&"shops".into(), 0), vec![delete])).unwrap();
        cluster.catch_up(0).unwrap();
        cluster.wipe(0);
        cluster.start(0).unwrap();
        assert_eq!(rows(cluster, "shops"), "");
        assert!(dead_letters(cluster).is_empty());
    });
}

#[test]
fn an_array_that_outgrows_its_topic_leaves_the_other_groups_alone() {
    let lists = "lists: {sql: 'SELECT amount, array_agg(shop) AS shops FROM orders GROUP BY amount', topic: lists}";
    with_existing("lists", ("max.message.bytes", "2000"), &[lists, COUNT], |cluster| {
        (0..10).for_each(|id| order(cluster, id, &noise(500 + id), 1));
        order(cluster, 10, "small", 2);
        assert_eq!(rows(cluster, "n"), "{n:11}");
        assert!(cluster.broker.committed("lists").iter().any(|stored| stored.record.key.as_deref() == Some(b"2")));
        assert!(dead_letters(cluster).last().unwrap().contains("view=lists"));
    });
}

#[test]
fn a_changelog_s_hidden_limit_is_found_in_a_few_tries() {
    let mut cluster = started(topology(&[ORDERS, SHOPS], &[COUNT]));
    cluster.faults.set().hides_configs = true;
    cluster.broker.set_topic_config("app-vs-shops-changelog", "max.message.bytes", "20000");
    let instance = cluster.start(0).unwrap();
    send(&cluster, "shops", 0, json!({"shop": "a", "city": noise(300_000)}));
    cluster
        .run_until(|_| (instance.monitoring.partitions().iter().any(|it| it.position.next > 0)).then_some(()))
        .unwrap();
    assert!(rows(&mut cluster, "shops").len() > 300_000);
    assert!(cluster.clock.now_ms() < 60_000);
}
