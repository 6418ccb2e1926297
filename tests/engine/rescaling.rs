//! Particular moves to more tasks. `settlements` has them in the simulation.

use std::sync::Arc;

use serde_json::json;

use super::cluster::Cluster;
use super::journal::append_all;
use super::plan;
use super::revisions::notes;
use super::shop::*;
use crate::plan::Plan;
use crate::read::{LogRead, Read, row_texts};
use crate::task::Halt;

fn with_tasks(like: &Plan, tasks: u32) -> Arc<Plan> {
    let lines = like.definition.text.lines().filter(|line| !line.starts_with("tasks:"));
    plan(&format!("tasks: {tasks}\n{}\n", Vec::from_iter(lines).join("\n")))
}

pub fn move_to(cluster: &mut Cluster, tasks: u32) {
    redeploy(cluster, with_tasks(&cluster.plan, tasks));
    cluster.catch_up(0).unwrap();
    assert_eq!(cluster.nodes[&0].instance.tasks(), tasks);
}

#[test]
fn only_a_multiple_will_do_and_only_if_no_removed_view_loses_history() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS, COUNT]));
    order(&cluster, 0, "a", 1);
    forget_history(&mut cluster, "orders");
    let smaller = topology(&[ORDERS], &[TOTALS]);
    for tasks in [1, 3] {
        assert!(refusal(&mut cluster, with_tasks(&smaller, tasks)).contains("only to a multiple of that, such as 4"));
    }
    assert!(refusal(&mut cluster, with_tasks(&smaller, 4)).contains("the state of `n`, which is removed, cannot move"));
    cluster.settings.accept_data_loss = true;
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:1}");
}

#[test]
fn indexes_large_entries_and_lookup_tables_move_and_the_old_state_is_deleted() {
    let shops = SHOPS.replace("key: shop", "key: shop, indexes: [[city]]");
    let sold = "sold: SELECT city, count(*) AS n FROM orders o JOIN shops FOR SYSTEM_TIME AS OF PROCTIME() s ON o.shop = s.shop WHERE length(city) < 9 GROUP BY city";
    // The longer makes entries in parts, and the table too large to broadcast.
    for length in [10, 1_500_000] {
        let mut cluster = started(topology(&[ORDERS, &shops], &[sold]));
        for shop in 0..24 {
            let city = if shop % 2 == 0 { "oslo".to_owned() } else { noise(length + shop) };
            send(&cluster, "shops", shop, json!({"shop": shop.to_string(), "city": city}));
        }
        forget_history(&mut cluster, "shops");
        let before = rows(&mut cluster, "shops");
        move_to(&mut cluster, 6);
        (0..24).for_each(|shop| order(&cluster, shop / 2, &shop.to_string(), 1));
        assert_eq!(rows(&mut cluster, "sold"), "{city:oslo,n:12}");
        assert!(rows(&mut cluster, "shops") == before);
        let read =
            Read { view: "shops".to_owned(), filter: Some("city = 'oslo'".to_owned()), limit: 99, ..Read::default() };
        assert_eq!(row_texts(&cluster.answer(&read, &[0; 6]).unwrap().rows).count(), 12);
        assert!(
            cluster.nodes[&0].instance.monitoring.metrics.index_reads.with_label_values(&["shops_city_idx"]).get() > 0
        );

        cluster.run_for(70_000);
        let is_old = |topic: &&String| topic.starts_with("app-vs-") && !topic.contains(".t6e");
        assert_eq!(
            Vec::from_iter(cluster.broker.topic_names().iter().filter(is_old)),
            ["app-vs-control", "app-vs-history"]
        );
        assert_eq!(
            cluster.folder(0).join("app").read_dir().unwrap().filter(|it| it.as_ref().unwrap().path().is_dir()).count(),
            1
        );
    }
}

#[test]
fn a_journal_keeps_its_versions_and_ids() {
    let mut cluster = Cluster::new(
        topology(&["ledger: {kind: journal, append: true, key: k, columns: {k: text, n: int}}"], &[]),
        &[],
        1,
    );
    let tasks = cluster.start(0).unwrap().tasks();
    append_all(&mut cluster, &[(None, &[Some("a"), Some("b")])]);
    for (times, version) in [(2, 2), (6, 3)] {
        move_to(&mut cluster, tasks * times);
        let appends = [(Some(0), &[Some("a"), Some("b")][..]), (Some(0), &[None]), (Some(version), &[None])];
        assert_eq!(append_all(&mut cluster, &appends), [("stored", 2), ("conflict", version), ("stored", version + 1)]);
    }
    assert_eq!(dead_letters(&cluster), [""; 0]);
}

#[test]
fn the_old_file_abandons_a_move_and_a_later_one_begins_afresh() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    cluster.settings.step_bytes = Some(1);
    (0..200).for_each(|id| order(&cluster, id, &id.to_string(), 1));
    let old = cluster.plan.clone();
    redeploy(&mut cluster, with_tasks(&old, 4));
    let is_moving = |cluster: &Cluster| {
        cluster.nodes[&0].instance.cluster.checkpoints().iter().flatten().any(|it| it.halt == Halt::Moving)
    };
    cluster.run_until(|cluster| is_moving(cluster).then_some(())).unwrap();
    assert_eq!(notes(&cluster, &old), ["tasks false the move to 4 tasks is abandoned"]);
    cluster.plan = old;
    cluster.start(0).unwrap();
    (0..200).for_each(|id| order(&cluster, id, &id.to_string(), 1));
    move_to(&mut cluster, 4);
    assert_eq!(rows(&mut cluster, "totals").matches("total:2}").count(), 200);
}

#[test]
fn a_move_needs_no_topic_ids() {
    let mut cluster = Cluster::new(topology(&[ORDERS], &[TOTALS]), &[("orders", 2)], 1);
    cluster.broker.set_has_topic_ids(false);
    cluster.start(0).unwrap();
    order(&cluster, 0, "a", 1);
    forget_history(&mut cluster, "orders");
    move_to(&mut cluster, 4);
    cluster.run_for(70_000);
    order(&cluster, 0, "a", 1);
    assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:2}");
    assert_eq!(cluster.start(0).unwrap().tasks(), 4);
}

#[test]
fn the_log_of_a_journal_with_another_partitioner_keeps_its_events() {
    let journal = "orders: {kind: journal, key: shop, columns: {shop: text, amount: int}}";
    let mut cluster = started(with_tasks(&topology(&[journal], &[]), 1));
    (0..16).for_each(|id| order(&cluster, id, &(id / 2).to_string(), 1));
    forget_history(&mut cluster, "orders");
    move_to(&mut cluster, 2);
    let log = LogRead::new("orders".to_owned(), None, 99).unwrap();
    assert_eq!(row_texts(&cluster.answer(&log, &[0; 2]).unwrap().values).count(), 16);
}

#[test]
fn a_row_that_waits_for_the_clock_meets_its_retraction() {
    let shops = SHOPS.replace("city: text", "until: timestamp");
    let mut cluster = started(topology(&[&shops], &["open: SELECT count(*) AS n FROM shops WHERE until > now()"]));
    let set = |cluster: &Cluster, until: &str| {
        (0..16).for_each(|shop| send(cluster, "shops", shop, json!({"shop": shop.to_string(), "until": until})))
    };
    set(&cluster, "1971-01-01T00:00:00Z");
    move_to(&mut cluster, 6);
    assert_eq!(rows(&mut cluster, "open"), "{n:16}");
    set(&cluster, "1969-01-01T00:00:00Z");
    assert_eq!(rows(&mut cluster, "open"), "{n:0}");
}

#[test]
fn delayed_rows_keep_their_columns() {
    let recent = "recent: SELECT shop, count(*) AS n FROM orders GROUP BY shop \
        HAVING count(DISTINCT id) > 1 AND max(_timestamp) > now() - INTERVAL '30000 days'";
    let mut cluster = started(topology(&[ORDERS], &[recent]));
    let stored_rows = |cluster: &Cluster| {
        let plan = &cluster.nodes[&0].instance.plan;
        Vec::from_iter(plan.store_specs(plan.find("recent").unwrap()).into_iter().map(|spec| (spec.key, spec.value)))
    };
    let before = stored_rows(&cluster);
    (0..3).for_each(|id| order(&cluster, id, "a", 1));
    assert_eq!(rows(&mut cluster, "recent"), "{shop:a,n:3}");
    move_to(&mut cluster, 4);
    assert_eq!(stored_rows(&cluster), before);
    order(&cluster, 3, "a", 1);
    assert_eq!(rows(&mut cluster, "recent"), "{shop:a,n:4}");
}
