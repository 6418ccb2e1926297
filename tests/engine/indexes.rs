//! An index has the entries that its table's rows give, and a listing is the same with it and without.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::cluster::Cluster;
use super::oracle::Oracle;
use super::shop::*;
use super::suite::{AGGREGATES, JOINS, Suite, TIME};
use super::{plan, seeds};
use crate::operator::StoredRows;
use crate::plan::{DeployAction, Index, Lineage, Plan, Table};
use crate::read::{AppendRequest, Read, Views, row_texts};
use crate::row::packed;
use crate::runtime::Cadence;
use crate::sql::{self, Streams};
use crate::state::{Scan, StoreId};
use crate::task::{Outcome, Pin};
use crate::topology::Diagnostics;

/// The orders' topic as a table.
fn orders(name: &str, indexes: &str) -> String {
    let columns = "{id: int, shop: text, amount: int}";
    format!("{name}: {{kind: table, topic: orders, key: id, columns: {columns}, indexes: {indexes}}}")
}

fn orders_with(indexes: &str) -> Arc<Plan> {
    topology(&[&orders("orders", indexes)], &[COUNT])
}

fn running_index(cluster: &Cluster, table: &str) -> Index {
    let plan = &cluster.nodes[&0].instance.plan;
    plan.relations[plan.find(table).unwrap()].indexes[0].clone()
}

fn reads_of(cluster: &Cluster, index: &str) -> u64 {
    cluster.nodes[&0].instance.monitoring.metrics.index_reads.with_label_values(&[index]).get()
}

/// Those that have not expired, without the store's id.
fn live_entries(plan: &Plan, pin: &Pin, store: StoreId) -> Vec<(Vec<u8>, Vec<u8>)> {
    let horizon = pin.checkpoint.horizons(plan).into_iter().find(|(expiry, _)| expiry.store == store);
    let mut entries = Vec::new();
    let scanned = pin.snapshot().scan(&store.0, &store.key(&[packed::AFTER]), &mut |key, value| {
        let key = &key[store.0.len()..];
        if horizon.is_none_or(|(expiry, horizon)| expiry.of(key, value) > horizon) {
            entries.push((key.to_vec(), value.to_vec()));
        }
        Ok(true)
    });
    scanned.unwrap();
    entries
}

fn entries_of_rows(plan: &Plan, pin: &Pin, table: &Table, index: &Index) -> BTreeSet<Vec<u8>> {
    let store = plan.nodes[table.stored_by].op.keyed().unwrap().store;
    let mut entries = BTreeSet::new();
    for (key, value) in live_entries(plan, pin, store) {
        let mut rows = StoredRows::new(plan, table);
        rows.push(0, &key, &value, pin.snapshot()).unwrap();
        let finished = rows.finish(|rows| {
            for row in 0..rows.len() {
                let mut entry = Vec::new();
                rows.packer(&index.columns).put(row, &mut entry);
                entry.extend_from_slice(&key);
                entries.insert(entry);
            }
            Ok(())
        });
        finished.unwrap();
    }
    entries
}

/// Checks each built index of what node 0 shows. Gives the number of their entries, if all are shown and built.
fn check_entries(cluster: &Cluster) -> Option<usize> {
    let instance = &cluster.nodes[&0].instance;
    let plan = &instance.plan;
    let mut count = 0;
    let mut is_complete = true;
    for replica in instance.replicas.iter() {
        let pin = replica.pins.lock().readable(Cadence::Round).next().cloned()?;
        for relation in &plan.relations {
            for index in &relation.indexes {
                if !pin.checkpoint.has_built(index) {
                    is_complete = false;
                    continue;
                }
                let found = BTreeSet::from_iter(live_entries(plan, &pin, index.store).into_iter().map(|(key, _)| key));
                let expected = entries_of_rows(plan, &pin, relation.table.as_ref().unwrap(), index);
                assert_eq!(found, expected, "{}, at task {}", index.name, replica.task);
                count += found.len();
            }
        }
    }
    is_complete.then_some(count)
}

/// The same, once all input is shown.
fn settled_entries(cluster: &mut Cluster) -> usize {
    let sequences = cluster.catch_up(0).unwrap();
    let is_shown = |cluster: &Cluster| {
        cluster.nodes[&0].instance.replicas.iter().zip(&sequences).all(|(replica, &sequence)| {
            let newest = replica.pins.lock().readable(Cadence::Round).next().cloned();
            newest.is_some_and(|pin| pin.checkpoint.sequence >= sequence)
        })
    };
    cluster.run_until(|cluster| is_shown(cluster).then_some(())).unwrap();
    check_entries(cluster).expect("a fresh status waits for every index")
}

/// Each row with its cursor, from small pages.
fn list(cluster: &mut Cluster, view: &str, filter: &str, sequences: &[u64]) -> Vec<(String, String)> {
    let mut read = Read { view: view.to_owned(), filter: Some(filter.to_owned()), limit: 3, ..Read::default() };
    let mut rows = Vec::new();
    loop {
        let page = cluster.run_until(|cluster| cluster.answer(&read, sequences)).unwrap();
        read.cursor = page.cursors.last().cloned();
        rows.extend(page.cursors.iter().cloned().zip(row_texts(&page.rows)));
        if !page.has_more {
            return rows;
        }
    }
}

/// Every table that can have one gets an index on its last two columns, the last first.
fn with_indexes(suite: &Suite) -> Arc<Plan> {
    let mut text = suite.plan.definition.text.clone();
    for (_, relation) in suite.plan.declared() {
        if relation.table.as_ref().is_some_and(|table| !table.may_collide && !table.may_share_any_key) {
            let columns = Vec::from_iter(relation.columns.iter().rev().take(2).map(|column| &column.name));
            let start = format!("\n  {}: {{", relation.name);
            assert!(text.contains(&start), "{start}");
            text = text.replace(&start, &format!("{start}indexes: [{}], ", json!(columns)));
        }
    }
    plan(&text)
}

#[test]
fn every_kind_of_table_has_the_entries_of_its_rows() {
    for seed in seeds(6) {
        let suite: &Suite = [&*AGGREGATES, &*TIME, &*JOINS][seed as usize % 3];
        let indexed = with_indexes(suite);
        let first = if seed % 2 == 0 { indexed.clone() } else { suite.plan.clone() };
        let mut dice = fastrand::Rng::with_seed(!seed);
        let mut oracle = Oracle::default();
        let mut cluster = Cluster::new(first, &[("s", 2), ("t", 3), ("fixed", 1)], seed);
        cluster.settings.step_bytes = Some(2000);
        oracle.load(suite, &cluster.broker, &mut dice);
        *cluster.clock.1.lock() = Some(oracle.now_ms());
        for turn in 0..8 {
            if turn == 4 {
                redeploy(&mut cluster, indexed.clone());
            } else {
                cluster.start(0).unwrap();
            }
            for step in 1..=300 {
                cluster.step().unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
                if dice.u8(..20) == 0 {
                    oracle.send(&cluster.broker, &mut dice);
                    *cluster.clock.1.lock() = Some(oracle.now_ms());
                }
                if step % 100 == 0 {
                    check_entries(&cluster);
                }
            }
        }
        assert!(settled_entries(&mut cluster) > 0, "seed {seed}");
        cluster.wipe(0);
        cluster.start(0).unwrap();
        assert!(settled_entries(&mut cluster) > 0, "seed {seed}");
    }
}

#[test]
fn an_index_changes_no_meaning_and_no_other_store() {
    for suite in [&*AGGREGATES, &*TIME, &*JOINS] {
        let indexed = with_indexes(suite);
        for (old, new) in [(&suite.plan, &indexed), (&indexed, &suite.plan)] {
            let (_, actions) = Lineage::first(old).evolve(new);
            assert!(actions.iter().all(|(_, action)| *action == DeployAction::Keep), "{actions:?}");
        }
        let digests = |plan: &Plan| Vec::from_iter(plan.layouts().into_iter().map(|(id, layout)| (id, layout.digest)));
        assert_eq!(digests(&indexed), digests(&suite.plan));
    }
}

/// A difference is a change of the stored format.
#[test]
fn an_index_has_the_id_and_the_store_that_it_had() {
    let plan = orders_with("[[amount, shop]]");
    let table = plan.find("orders").unwrap();
    assert_eq!(plan.relations[table].indexes[0].id, "orders.index-0a9e89eacb");
    assert_eq!(plan.store_specs(table)[1].to_string(), "0 index: (amount int, shop text, id int); by key (id)");
}

#[test]
fn a_listing_is_that_of_a_table_with_no_index() {
    let sources = [orders("orders", "[shop, [amount, shop]]"), orders("twin", "[]")];
    let views = [
        "copies: {sql: 'SELECT amount, shop FROM orders', indexes: [shop]}",
        "twin_copies: SELECT amount, shop FROM orders",
    ];
    let mut cluster = started(topology(&[&sources[0], &sources[1]], &views));
    (0..60).for_each(|id| order(&cluster, id, &format!("s{}", id % 3), id as i32 % 5));
    cluster.catch_up(0).unwrap();
    (0..20).for_each(|id| order(&cluster, id, &format!("s{}", (id + 1) % 3), id as i32 % 5));
    send(&cluster, "orders", 0, json!({"id": 100, "amount": 3}));
    let sequences = cluster.catch_up(0).unwrap();
    let names = ["orders_shop_idx", "orders_amount_shop_idx", "copies_shop_idx"];
    for (table, filter, index) in [
        ("orders", "shop = 's1'", Some(names[0])),
        ("orders", "shop = 's1' AND id > 20 AND id < 50", Some(names[0])),
        ("orders", "shop IS NULL", Some(names[0])),
        ("orders", "shop LIKE 's%'", Some(names[0])),
        ("orders", "amount = 3", Some(names[1])),
        ("orders", "amount = 3 AND shop = 's1'", Some(names[1])),
        ("orders", "amount = 3 AND shop > 's0' AND id >= 10", Some(names[1])),
        ("orders", "amount BETWEEN 2 AND 4", Some(names[1])),
        ("orders", "id = 7 AND shop = 's2'", None),
        ("orders", "id > 7 AND amount > 2", None),
        ("orders", "amount <> 3 AND shop LIKE '%1'", None),
        ("copies", "shop = 's1'", Some(names[2])),
        ("copies", "shop >= 's1'", Some(names[2])),
    ] {
        let twin = if table == "orders" { "twin" } else { "twin_copies" };
        let expected = list(&mut cluster, twin, filter, &sequences);
        assert!(!expected.is_empty(), "{filter}");
        let before = names.map(|name| reads_of(&cluster, name));
        assert_eq!(list(&mut cluster, table, filter, &sequences), expected, "{filter}");
        let used = names.into_iter().zip(before).filter(|&(name, before)| reads_of(&cluster, name) > before);
        assert_eq!(Vec::from_iter(used.map(|(name, _)| name)), Vec::from_iter(index), "{filter}");
    }
    assert!(list(&mut cluster, "orders", "amount > 4 AND amount < 2", &sequences).is_empty());
}

#[test]
fn a_table_answers_without_an_index_until_that_is_built() {
    let mut cluster = started(orders_with("[]"));
    (0..400).for_each(|id| order(&cluster, id, if id < 398 { "a" } else { "b" }, 1));
    cluster.settings.step_bytes = Some(1);
    redeploy(&mut cluster, orders_with("[shop]"));
    let is_built = |cluster: &Cluster| {
        let views = json!(Views::of(&cluster.nodes[&0].instance, true));
        views["views"][0]["indexes"][0]["is_built"].as_bool().unwrap()
    };
    let changelog = cluster.plan.topics.changelog_name(&running_index(&cluster, "orders").id, false);
    cluster.run_until(|cluster| (cluster.broker.committed(&changelog).len() > 20).then_some(())).unwrap();
    assert_eq!(list(&mut cluster, "orders", "shop = 'b'", &[0, 0]).len(), 2);
    assert_eq!((is_built(&cluster), reads_of(&cluster, "orders_shop_idx")), (false, 0));

    cluster.start(0).unwrap();
    let sequences = cluster.catch_up(0).unwrap();
    assert_eq!(list(&mut cluster, "orders", "shop = 'b'", &sequences).len(), 2);
    assert!(is_built(&cluster) && reads_of(&cluster, "orders_shop_idx") > 0);
    // The crash made it repeat nothing.
    assert_eq!(cluster.broker.committed(&changelog).len(), 400);
}

#[test]
fn only_a_changed_value_is_written_however_long_it_is() {
    let mut cluster = started(orders_with("[shop]"));
    let changelog = cluster.plan.topics.changelog_name(&running_index(&cluster, "orders").id, false);
    for (shop, amount, records) in [("a", 1, 1), ("a", 2, 1), ("b", 2, 3)] {
        order(&cluster, 0, shop, amount);
        cluster.catch_up(0).unwrap();
        assert_eq!(cluster.broker.committed(&changelog).len(), records);
    }
    cluster.broker.set_topic_config(&changelog, "max.message.bytes", "1000");
    cluster.start(0).unwrap();
    for length in [5000, 6000] {
        order(&cluster, 0, &noise(length), 2);
        assert_eq!(settled_entries(&mut cluster), 1);
    }
    cluster.wipe(0);
    cluster.start(0).unwrap();
    assert_eq!(settled_entries(&mut cluster), 1);
}

#[test]
fn a_dropped_index_is_freed_and_comes_back_without_its_old_entries() {
    let mut cluster = started(orders_with("[shop]"));
    (0..9).for_each(|id| order(&cluster, id, "a", 1));
    let dropped = running_index(&cluster, "orders");
    forget_history(&mut cluster, "orders");
    redeploy(&mut cluster, orders_with("[]"));
    (0..5).for_each(|id| order(&cluster, id, "b", 1));
    cluster.catch_up(0).unwrap();
    let instance = cluster.nodes[&0].instance.clone();
    for replica in instance.replicas.iter() {
        assert!(!replica.store().unwrap().namespaces().unwrap().contains(&dropped.store.namespace()));
    }
    let changelog = instance.plan.topics.changelog_name(&dropped.id, false);
    assert_eq!(Vec::from_iter(instance.manifest.retired_indexes()), [changelog.as_str()]);
    drop(instance);

    redeploy(&mut cluster, orders_with("[shop]"));
    assert_eq!(settled_entries(&mut cluster), 9);
}

#[test]
fn an_index_stays_when_its_source_gains_a_column_which_can_have_one_too() {
    let mut cluster = started(orders_with("[amount]"));
    (0..9).for_each(|id| order(&cluster, id, "a", 1));
    let id = running_index(&cluster, "orders").id;
    let wider = orders("orders", "[amount, note]").replace("shop: text", "note: text, shop: text");
    redeploy(&mut cluster, topology(&[&wider], &[COUNT]));
    send(&cluster, "orders", 0, json!({"id": 0, "note": "x", "amount": 2}));
    assert_eq!(settled_entries(&mut cluster), 18);
    assert_eq!(running_index(&cluster, "orders").id, id);
}

#[test]
fn a_view_that_resumes_or_is_rebuilt_gets_a_new_index() {
    // The key is not selected, and some groups have no row: by HAVING, or by a division by zero.
    let sql = "SELECT 12 / (sum(amount) - 2) AS share FROM orders GROUP BY shop HAVING sum(amount) < 5";
    let shares = |revision: u32| format!("shares: {{sql: '{sql}', indexes: [share], revision: {revision}}}");
    let mut cluster = started(topology(&[ORDERS], &[COUNT, &shares(1)]));
    [("a", 1), ("b", 2), ("c", 3)].into_iter().for_each(|(shop, amount)| order(&cluster, 0, shop, amount));
    assert_eq!(settled_entries(&mut cluster), 2);
    redeploy(&mut cluster, topology(&[ORDERS], &[COUNT]));
    [("b", 1), ("c", 3), ("d", 4)].into_iter().for_each(|(shop, amount)| order(&cluster, 0, shop, amount));
    for (revision, needs_backfill) in [(1, true), (2, false)] {
        redeploy(&mut cluster, topology(&[ORDERS], &[COUNT, &shares(revision)]));
        assert_eq!(running_index(&cluster, "shares").needs_backfill, needs_backfill);
        assert_eq!(settled_entries(&mut cluster), 3);
    }
}

#[test]
fn an_append_shows_in_its_snapshots_index_at_once() {
    let ledger = "ledger: {kind: journal, append: true, key: k, columns: {k: text, n: int}}";
    let views = [
        "balances: {sql: 'SELECT k, sum(n) AS total FROM ledger GROUP BY k', indexes: [total]}",
        "events: SELECT count(*) AS n FROM ledger",
    ];
    let mut cluster = started(topology(&[ledger], &views));
    cluster.run_until(|cluster| cluster.nodes[&0].instance.is_ready().then_some(())).unwrap();
    let instance = cluster.nodes[&0].instance.clone();
    for total in 1..6 {
        let body = json!({"events": [{"value": {"n": 1}}]}).to_string();
        let request = AppendRequest { journal: "ledger".into(), key: vec!["a".into()], body };
        let mut answer = crate::runtime::submit(&instance, request.check(&instance).unwrap()).unwrap();
        assert!(matches!(cluster.run_until(|_| answer.try_recv().ok()).unwrap(), Outcome::Stored { .. }));
        assert_eq!(list(&mut cluster, "balances", &format!("total = {total}"), &[0]).len(), 1);
    }
    assert!(reads_of(&cluster, "balances_total_idx") > 0);
}

#[test]
fn rows_that_can_share_a_key_are_not_indexed() {
    let errors = |join: &str| {
        let sql = format!("SELECT s.shop, o.id, city FROM shops s {join} JOIN orders o ON s.shop = o.shop");
        let sources = format!("sources:\n  {SHOPS}\n  {}", orders("orders", "[]"));
        let text = format!("application: app\n{sources}\nviews:\n  v: {{sql: '{sql}', indexes: [city]}}");
        let mut diagnostics = Diagnostics::default();
        let topology = crate::topology::read(&text, &|_| None, &mut diagnostics);
        sql::compile(&topology, &text, Streams::AsDeclared, &mut diagnostics);
        diagnostics.errors()
    };
    assert_eq!([errors("LEFT"), errors("FULL")], [0, 1]);
}
