//! Particular changes of a topology, one small case each.

use std::sync::Arc;

use serde_json::json;

use super::cluster::Cluster;
use super::plan;
use super::shop::*;
use crate::broker::{Broker, Partition};
use crate::plan::{BackfillSource, DeployAction, Lineage, Plan, RelationId};
use crate::read::{EntityRead, Query, Read, Scope, row_texts};
use crate::runtime::ManifestLog;
use crate::task::Checkpoint;

/// The first word of each action that is not `Keep`, after its name.
fn actions(old: &Plan, new: &Plan) -> String {
    let changed = Lineage::first(old).evolve(new).1.into_iter().filter(|(_, action)| *action != DeployAction::Keep);
    Vec::from_iter(changed.map(|(name, action)| format!("{name} {}", format!("{action:?}").split('(').next().unwrap())))
        .join(", ")
}

#[test]
fn only_a_changed_meaning_needs_a_revision() {
    let big = "big: SELECT shop FROM totals WHERE total > 9";
    let named = "named: SELECT id, city FROM orders o JOIN shops s ON o.shop = s.shop";
    let old = topology(&[ORDERS, SHOPS], &[TOTALS, big, named]);
    let with = |from: &str, to: &str| plan(&old.definition.text.replace(from, to));
    assert_eq!(actions(&old, &topology(&[SHOPS, ORDERS], &[named, big, TOTALS])), "");
    for (from, to, expected) in [
        (
            "SELECT shop, sum(amount) AS total FROM orders",
            "select  SHOP,SUM( amount ) as total /* all */ from Orders",
            "",
        ),
        ("{id: int,", "{total: int, id: int, note: text,", ""),
        ("shop: text, city: text}", "shop: text, note: text, city: text, zip: int}", ""),
        ("sum(amount)", "max(amount)", "totals Refuse, big Rebuild"),
        ("topic: totals", "topic: other", "totals Refuse, big Rebuild"),
        ("topic: totals", "topic: totals, revision: 2", "totals Rebuild, big Rebuild"),
        ("amount: int", "amount: double", "totals Refuse, big Rebuild"),
        ("id: int, shop: text", "shop: text, id: int", "named Refuse"),
        ("kind: table,", "kind: table, topic: stores,", "shops Rebuild, named Refuse"),
        ("city: text", "city: bytes", "shops Rebuild, named Refuse"),
        ("big:", "large:", "large Backfill, big Remove"),
    ] {
        assert_eq!(actions(&old, &with(from, to)), expected, "{to}");
    }
    let revised = with("topic: totals", "topic: totals, revision: 2");
    assert_eq!(actions(&revised, &old), "totals Refuse, big Rebuild");
}

#[test]
fn a_stored_table_is_scanned_and_a_stream_that_has_lost_records_says_so() {
    let named = "named: SELECT t.shop, city, total FROM totals t JOIN shops s ON t.shop = s.shop";
    let mut cluster = started(topology(&[ORDERS, SHOPS], &[TOTALS, named]));
    for (id, shop) in ["a", "b", "c"].into_iter().enumerate() {
        order(&cluster, id, shop, 10);
        send(&cluster, "shops", id, json!({"shop": shop, "city": if id == 0 { "oslo" } else { "rome" }}));
    }
    ["orders", "shops"].into_iter().for_each(|topic| forget_history(&mut cluster, topic));
    let later = [
        "of_aggregate: SELECT sum(total) AS n FROM totals",
        "of_join: SELECT city, sum(total) AS n FROM named GROUP BY city",
        "of_source: SELECT count(*) AS n FROM shops",
        "of_stream: SELECT count(*) AS n FROM orders",
    ];
    redeploy(&mut cluster, topology(&[ORDERS, SHOPS], &[&[TOTALS, named], &later[..]].concat()));
    order(&cluster, 3, "a", 1);
    let views = later.map(|view| view.split(':').next().unwrap());
    assert_eq!(
        views.map(|view| rows(&mut cluster, view)),
        ["{n:31}", "{city:oslo,n:11}{city:rome,n:20}", "{n:3}", "{n:1}"]
    );
    let builds = &cluster.nodes[&0].instance.manifest.lineage.builds;
    assert_eq!(views.map(|view| builds[view].missing_history.concat()), ["", "", "", "orders"]);
}

#[test]
fn a_reader_of_log_order_gets_a_copy_of_a_table_that_does_not_store_it() {
    let some = "some: SELECT shop, city FROM shops WHERE city <> 'x'";
    let supply = |sql: &str| {
        let old = topology(&[SHOPS], &[some]);
        let new = topology(&[SHOPS], &[some, &format!("new: {sql}")]);
        Lineage::first(&old).evolve(&new).0.supplies[&1]["some"]
    };
    assert_eq!(supply("SELECT city, count(*) AS n FROM some GROUP BY city"), BackfillSource::Scan);
    assert_eq!(supply("SELECT city, first_value(shop) AS n FROM some GROUP BY city"), BackfillSource::Copy);
}

#[test]
fn others_go_on_while_a_view_backfills_and_it_is_not_served_until_it_is_whole() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    (0..3000).for_each(|id| order(&cluster, id, "a", 1));
    redeploy(&mut cluster, topology(&[ORDERS], &[TOTALS, COUNT]));
    cluster.broker.set_poll_limit(2);
    order(&cluster, 0, "a", 1);
    let read = |cluster: &Cluster, view: &str| {
        let scope = Scope { allow_stale: true, tasks: vec![(0, 0), (1, 0)], ..Scope::default() };
        let page = Read { view: view.to_owned(), limit: 9, ..Read::default() }
            .answer_here(&cluster.nodes[&0].instance, &scope);
        page.map(|page| row_texts(&page.rows).next().unwrap()).map_err(|error| error.to_string())
    };
    cluster.run_until(|cluster| read(cluster, "totals").ok().filter(|row| row.contains("3001"))).unwrap();
    let instance = cluster.nodes[&0].instance.clone();
    let backfill = instance.backfill(instance.plan.find("n").unwrap()).unwrap();
    assert!(backfill.remaining > 2000 && backfill.remaining <= backfill.total, "{backfill:?}");
    assert!(read(&cluster, "n").unwrap_err().contains("is backfilling"));
    assert_eq!(cluster.run_until(|cluster| read(cluster, "n").ok()).unwrap(), r#"{"n":3001}"#);
}

#[test]
fn a_table_gains_columns() {
    let cities = "cities: SELECT city, count(*) AS n FROM shops GROUP BY city";
    let mut cluster = started(topology(&[SHOPS], &[cities]));
    let shop = |cluster: &Cluster, shop, city| {
        send(cluster, "shops", 0, json!({"shop": shop, "city": city, "size": 5, "zip": 7}))
    };
    ["a", "b", "c"].into_iter().for_each(|name| shop(&cluster, name, "oslo"));
    let wider = SHOPS.replace("city: text", "city: text, zip: int");
    redeploy(&mut cluster, topology(&[&wider], &[cities]));
    shop(&cluster, "b", "rome");
    let widest = wider.replace("city: text", "size: int, city: text");
    redeploy(&mut cluster, topology(&[&widest], &[cities, "sizes: SELECT sum(size) AS n FROM shops"]));
    shop(&cluster, "c", "rome");
    assert_eq!(rows(&mut cluster, "cities"), "{city:oslo,n:1}{city:rome,n:2}");
    assert_eq!(rows(&mut cluster, "sizes"), "{n:15}");
    assert_eq!(
        rows(&mut cluster, "shops"),
        "{shop:a,size:null,city:oslo,zip:null}{shop:b,size:null,city:rome,zip:7}{shop:c,size:5,city:rome,zip:7}"
    );
}

#[test]
fn a_journal_gains_a_column_and_a_view_of_its_versions() {
    let journal = "orders: {kind: journal, key: shop, columns: {shop: text, amount: int}}";
    let mut cluster = started(topology(&[journal], &[TOTALS]));
    (0..2).for_each(|id| order(&cluster, 2 * id, "a", 1));
    let last = "last: SELECT shop, max(_version) AS v, sum(id) AS ids FROM orders GROUP BY shop";
    redeploy(&mut cluster, topology(&[&journal.replace("shop: text", "shop: text, id: int")], &[TOTALS, last]));
    order(&cluster, 4, "a", 1);
    assert_eq!(rows(&mut cluster, "last"), "{shop:a,v:3,ids:6}");
    let read = EntityRead { journal: "orders".to_owned(), key: vec!["a".to_owned()], from: 2, limit: 9 };
    let events = cluster.answer(&read, &[0, 0]).unwrap();
    let values: Vec<String> = row_texts(&events.values).map(|value| value.replace('"', "")).collect();
    assert_eq!(values, ["{shop:a,id:null,amount:1}", "{shop:a,id:4,amount:1}"]);
}

#[test]
fn a_topic_with_other_keys_is_pruned() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    [("a", 1), ("1", 2)].into_iter().for_each(|(shop, id)| order(&cluster, id, shop, 3));
    let by_id = "totals: {sql: 'SELECT id, sum(amount) AS total FROM orders GROUP BY id', topic: totals, revision: 2}";
    redeploy(&mut cluster, topology(&[ORDERS], &[by_id]));
    cluster.catch_up(0).unwrap();
    let deleted = cluster.broker.committed("totals").into_iter().filter(|stored| stored.record.value.is_none());
    assert_eq!(Vec::from_iter(deleted.map(|stored| stored.record.key.clone().unwrap())), [b"a"]);
}

#[test]
fn the_topology_changes_only_when_every_instance_wants_it() {
    let old = topology(&[ORDERS], &[TOTALS]);
    let new = topology(&[ORDERS], &[TOTALS, COUNT]);
    let mut cluster = started(old.clone());
    cluster.start(1).unwrap();
    order(&cluster, 0, "a", 1);
    let mut roll = |node, plan: &Arc<Plan>| {
        cluster.plan = plan.clone();
        cluster.start(node).unwrap();
        (0..2000).try_for_each(|_| cluster.step()).unwrap();
        assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:1}");
        let has_work =
            |node: usize| cluster.nodes[&node].instance.replicas.iter().any(|replica| replica.status().is_current);
        assert!(has_work(0) && has_work(1));
        [0, 1].map(|node| cluster.nodes[&node].instance.plan.epoch)
    };
    assert_eq!(
        [roll(0, &old), roll(1, &new), roll(1, &old), roll(0, &new), roll(1, &new)],
        [[0; 2], [0; 2], [0; 2], [0; 2], [2; 2]]
    );
    assert_eq!(rows(&mut cluster, "n"), "{n:1}");
}

#[test]
fn a_removed_view_keeps_its_changelog_and_a_reset_one_is_built_again() {
    let big = "big: SELECT shop FROM totals WHERE total > 1";
    let gone = "gone: SELECT count(*) AS n FROM orders";
    let mut cluster = started(topology(&[ORDERS], &[TOTALS, big, gone]));
    order(&cluster, 0, "a", 2);
    redeploy(&mut cluster, topology(&[ORDERS], &[TOTALS, big]));
    forget_history(&mut cluster, "orders");
    assert_eq!(rows(&mut cluster, "big"), "{shop:a}");
    cluster.stop(0);
    for (name, topic) in [("gone", "app-vs-gone-changelog"), ("Totals", "app-vs-totals-changelog")] {
        let mut log = ManifestLog::find(&cluster.plan, &cluster.broker).unwrap().unwrap();
        let mut manifest = log.manifest().unwrap().unwrap();
        assert_eq!(manifest.forget(name), [topic]);
        log.propose(&manifest).unwrap();
    }
    order(&cluster, 0, "b", 2);
    cluster.settings.accept_data_loss = true;
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "big"), "{shop:b}");
}

#[test]
fn a_rebuilt_table_leaves_its_expired_windows_on_its_topic() {
    let orders = "orders: {time: at, idle_after: never, columns: {at: timestamp}}";
    let daily = |revision| {
        let sql = "SELECT window_start, count(*) AS n FROM TUMBLE(orders, at, INTERVAL '1 day') GROUP BY window_start";
        format!("daily: {{sql: \"{sql}\", grace: 1s, retention: 1h, topic: daily, revision: {revision}}}")
    };
    let mut cluster = started(topology(&[orders], &[&daily(1)]));
    (2..20).for_each(|at| send(&cluster, "orders", at, json!({"at": format!("2020-01-0{}T12:00:00Z", at / 2)})));
    redeploy(&mut cluster, topology(&[orders], &[&daily(2)]));
    let mut compacted = vec![Vec::new(); 2];
    let compact_until_whole = |cluster: &Cluster| {
        let instance = &cluster.nodes[&0].instance;
        for (replica, compacted) in instance.replicas.iter().zip(&mut compacted) {
            let store = replica.store()?;
            let horizons = Checkpoint::load(&store.snapshot()).unwrap().horizons(&instance.plan);
            let times = Vec::from_iter(horizons.iter().map(|(_, time)| *time));
            if std::mem::replace(compacted, times) != *compacted {
                store.horizons.set(horizons.clone());
                horizons.iter().for_each(|(expiry, _)| store.compact(expiry.store.namespace()));
            }
        }
        instance.backfill(instance.plan.find("daily")?).is_none().then_some(())
    };
    cluster.run_until(compact_until_whole).unwrap();
    cluster.catch_up(0).unwrap();
    assert!(cluster.broker.committed("daily").iter().all(|stored| stored.record.value.is_some()));
}

#[test]
fn reordered_journals_move_no_key() {
    let orders = "orders: {kind: journal, key: id, columns: {id: int, shop: text}}";
    let shops = "shops: {kind: journal, key: city, columns: {shop: text, city: text}}";
    let pairs = "pairs: SELECT id, city, count(*) AS n FROM orders o JOIN shops s ON o.shop = s.shop GROUP BY id, city";
    let placed_by = |plan: Arc<Plan>| {
        let mut placements = plan.nodes.iter().filter_map(|node| node.op.keyed()?.placement.as_ref());
        placements.next_back().map(|placement| plan.sources[placement.source].name.clone()).unwrap()
    };
    assert_eq!(placed_by(topology(&[orders, shops], &[pairs])), placed_by(topology(&[shops, orders], &[pairs])));
}

#[test]
fn a_literal_in_a_sources_time_is_part_of_its_meaning() {
    let timed = |time: &str| topology(&[&format!("orders: {{time: \"{time}\", columns: {{t: text}}}}")], &[COUNT]);
    let old = timed("to_timestamp(t, '%Y-%M-%d %H:%m')");
    assert_eq!(actions(&old, &timed("TO_TIMESTAMP( T,'%Y-%M-%d %H:%m' )")), "");
    assert_eq!(actions(&old, &timed("to_timestamp(t, '%Y-%m-%d %H:%M')")), "orders Rebuild, n Refuse");
}

#[test]
fn a_source_that_is_read_again_begins_where_it_first_did() {
    let orders = ORDERS.replace("{columns", "{start: latest, columns");
    let mut cluster = Cluster::new(topology(&[&orders], &[COUNT]), &[("orders", 2)], 1);
    order(&cluster, 0, "a", 1);
    cluster.start(0).unwrap();
    (1..3).for_each(|id| order(&cluster, id, "a", 1));
    let revised = "n: {sql: 'SELECT count(*) AS n FROM orders', revision: 2}";
    redeploy(&mut cluster, topology(&[&orders.replace("start:", "timestamp_unit: seconds, start:")], &[revised]));
    assert_eq!(cluster.nodes[&0].instance.plan.relations[RelationId(0)].epoch, 1);
    assert_eq!(rows(&mut cluster, "n"), "{n:2}");
}

#[test]
fn retention_that_overtakes_a_backfill_stops_nothing() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    (0..3000).for_each(|id| order(&cluster, id, "a", 1));
    redeploy(&mut cluster, topology(&[ORDERS], &[TOTALS, COUNT]));
    cluster.broker.set_poll_limit(2);
    let view = cluster.nodes[&0].instance.plan.find("n").unwrap();
    cluster
        .run_until(|cluster| cluster.nodes[&0].instance.backfill(view).filter(|so_far| so_far.total == 3000))
        .unwrap();
    cluster.broker.trim(&[0, 1].map(|index| (Partition::new(&"orders".into(), index), 1490))).unwrap();
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:3000}");
    assert_ne!(rows(&mut cluster, "n"), "{n:3000}");
    let instance = &cluster.nodes[&0].instance;
    assert_eq!(instance.monitoring.missing_history(instance.plan.find("n").unwrap()), ["orders"].into());
}

#[test]
fn a_backfill_reports_what_a_later_not_null_rejects() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    order(&cluster, 0, "a", 1);
    send(&cluster, "orders", 0, json!({"id": 1}));
    redeploy(&mut cluster, topology(&[&ORDERS.replace("shop: text", "shop: text not null")], &[TOTALS, COUNT]));
    assert_eq!(rows(&mut cluster, "n"), "{n:1}");
    assert_eq!(cluster.broker.committed("app-dead-letters").len(), 1);
}

#[test]
fn a_source_can_start_at_a_time() {
    let orders = ORDERS.replace("{columns", "{start: '1970-01-01 00:00:02', columns");
    let mut cluster = Cluster::new(topology(&[&orders], &[COUNT]), &[("orders", 2)], 1);
    for (partition, at_ms) in [(0, 1000), (0, 2000), (0, 1500), (1, 1999)] {
        super::instances::send_at(&cluster, "orders", partition, at_ms, &serde_json::json!({"id": 1}));
    }
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "n"), "{n:2}");
    redeploy(&mut cluster, topology(&[&orders], &[COUNT, "later: SELECT count(*) AS n FROM orders"]));
    assert_eq!(rows(&mut cluster, "later"), "{n:2}");
}

#[test]
fn counters_go_on_through_a_change_of_topology() {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS]));
    cluster.start(1).unwrap();
    cluster.catch_up(0).unwrap();
    cluster.plan = topology(&[ORDERS], &[TOTALS, COUNT]);
    let first = cluster.start(0).unwrap();
    first.monitoring.metrics.recoveries.inc_by(1000);
    cluster.start(1).unwrap();
    let next =
        cluster.run_until(|cluster| Some(cluster.nodes[&0].instance.clone()).filter(|now| now.plan.epoch > 0)).unwrap();
    assert!(next.monitoring.metrics.recoveries.get() >= 1000);
}
