//! A revision beside the view that it replaces, and a rename.

use std::sync::Arc;

use serde_json::json;

use super::cluster::Cluster;
use super::follower::{Follower, follow};
use super::journal::append_all;
use super::shop::*;
use crate::broker::Broker;
use crate::plan::{DeployAction, Plan, RelationRole};
use crate::read::{Goal, Query, Read, Scope, Wait, row_texts};
use crate::runtime::{Accepted, FollowerQueue, Instance, preview};

const LARGE: &str = "totals: {sql: 'SELECT shop, sum(amount) AS total FROM orders WHERE amount > 1 GROUP BY shop', topic: totals, revision: 2}";
const BEST: &str = "best: SELECT max(total) AS total FROM totals";
const COPIES: &str = "copies: {sql: SELECT id FROM orders, topic: copies}";
const DOUBLED: &str = "copies: {sql: SELECT id + id AS id FROM orders, topic: copies, revision: 2}";

/// `totals` is a=2, b=4 and c=1; its revision is a=2 and b=3.
fn shop(views: &[&str]) -> Cluster {
    let mut cluster = started(topology(&[ORDERS], views));
    [("a", 2), ("b", 3), ("b", 1), ("c", 1)]
        .into_iter()
        .enumerate()
        .for_each(|(id, (shop, amount))| order(&cluster, id, shop, amount));
    cluster.catch_up(0).unwrap();
    cluster
}

fn both_tasks() -> Scope {
    Scope { tasks: vec![(0, 0), (1, 0)], ..Scope::default() }
}

fn read(instance: &Instance, view: &str) -> Option<String> {
    let page = Read { view: view.to_owned(), limit: 9, ..Read::default() }.answer_here(instance, &both_tasks()).ok()?;
    Some(row_texts(&page.rows).collect::<String>().replace('"', ""))
}

fn values(cluster: &Cluster, topic: &str) -> Vec<String> {
    let text = |bytes: &Option<Vec<u8>>| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).replace('"', "");
    let mut values = Vec::from_iter(
        cluster.broker.committed(topic).iter().map(|it| format!("{}={}", text(&it.record.key), text(&it.record.value))),
    );
    values.sort();
    values
}

fn run_until_begun(cluster: &mut Cluster) -> Arc<Instance> {
    let has_begun =
        |cluster: &Cluster| read(&cluster.nodes[&0].instance, "totals").map(|_| cluster.nodes[&0].instance.clone());
    cluster.run_until(has_begun).unwrap()
}

#[test]
fn the_old_view_answers_and_publishes_until_it_and_its_readers_switch_together() {
    let mut cluster = shop(&[TOTALS, BEST]);
    (0..600).for_each(|id| order(&cluster, id, "a", 0));
    redeploy(&mut cluster, topology(&[ORDERS], &[LARGE, BEST]));
    cluster.broker.set_poll_limit(2);
    run_until_begun(&mut cluster);
    order(&cluster, 0, "c", 1);
    let mut seen = Vec::new();
    let has_switched = |cluster: &Cluster| {
        let instance = cluster.nodes[&0].instance.clone();
        let answering = instance.stand_in().unwrap_or(instance);
        seen.extend(read(&answering, "totals").zip(read(&answering, "best")).map(|(totals, best)| totals + &best));
        seen.dedup();
        (seen.len() == 3).then_some(())
    };
    cluster.run_until(has_switched).unwrap();
    let expected = [
        "{shop:a,total:2}{shop:b,total:4}{shop:c,total:1}{total:4}",
        "{shop:a,total:2}{shop:b,total:4}{shop:c,total:2}{total:4}",
        "{shop:a,total:2}{shop:b,total:3}{total:3}",
    ];
    assert_eq!(seen, expected);
    cluster.catch_up(0).unwrap();
    assert!(values(&cluster, "totals").contains(&"c={shop:c,total:2}".to_owned()));
}

#[test]
fn a_tables_topic_gets_only_the_difference() {
    let mut cluster = shop(&[TOTALS]);
    let before = values(&cluster, "totals");
    redeploy(&mut cluster, topology(&[ORDERS], &[LARGE]));
    cluster.catch_up(0).unwrap();
    let mut expected = [before, vec!["b={shop:b,total:3}".to_owned(), "c=".to_owned()]].concat();
    expected.sort();
    assert_eq!(values(&cluster, "totals"), expected);
}

#[test]
fn a_row_that_changes_right_after_the_switch_is_published_once() {
    let mut cluster = shop(&[TOTALS]);
    (0..300).for_each(|id| order(&cluster, id, &id.to_string(), 2));
    redeploy(&mut cluster, topology(&[ORDERS], &[LARGE]));
    cluster.run_until(|cluster| cluster.nodes[&0].instance.plan.settlement().is_none().then_some(())).unwrap();
    cluster.broker.set_poll_limit(2);
    cluster.run_until(|cluster| cluster.nodes[&0].instance.cluster.have_all_started().then_some(())).unwrap();
    order(&cluster, 0, "a", 5);
    cluster.catch_up(0).unwrap();
    assert_eq!(values(&cluster, "totals").iter().filter(|value| *value == "a={shop:a,total:7}").count(), 1);
}

#[test]
fn subscribers_get_only_the_difference() {
    let mut cluster = shop(&[TOTALS, COPIES]);
    redeploy(&mut cluster, topology(&[ORDERS], &[LARGE, DOUBLED]));
    let instance = run_until_begun(&mut cluster);
    let told = |follower: &mut Follower| {
        let mut texts = follower.texts();
        texts.sort();
        texts
    };
    let mut followers = ["totals", "copies"].map(|view| Follower::of_all_tasks(&instance, &follow(view)).unwrap());
    assert_eq!(followers.each_mut().map(|follower| told(follower).len()), [3, 0]);
    cluster.catch_up(0).unwrap();
    order(&cluster, 7, "a", 0);
    rows(&mut cluster, "totals");
    let later = followers.into_iter().map(|mut follower| {
        let successor = follower.subscription.successor().unwrap().unwrap();
        follower.subscription = follower.subscription.hand_over(&successor).unwrap();
        told(&mut follower)
    });
    assert_eq!(
        Vec::from_iter(later),
        [vec!["delete {shop:c,total:1}", "update {shop:b,total:3}"], vec!["insert {id:14}"]]
    );
}

/// Gives a topology without a source whose topic has been deleted, so that the old views cannot go on.
fn revision_with_a_gap(cluster: &mut Cluster, revised: &str) -> Arc<Plan> {
    redeploy(cluster, topology(&[ORDERS, SHOPS], &[COPIES]));
    cluster.catch_up(0).unwrap();
    cluster.stop(0);
    cluster.broker.delete_topics(&["shops"]).unwrap();
    topology(&[ORDERS], &[revised])
}

#[test]
fn a_streams_subscription_ends_where_the_stream_is_built_again_with_a_gap() {
    let mut cluster = shop(&[COPIES]);
    let old = cluster.nodes[&0].instance.plan.clone();
    cluster.plan = revision_with_a_gap(&mut cluster, &DOUBLED.replace("topic: copies", "topic: doubled"));
    cluster.start(0).unwrap();
    let rebuilt = cluster.nodes[&0].instance.plan.clone();
    let stream = old.find_served("copies").unwrap();
    assert_eq!(rebuilt.lineage.outgoing, None);
    assert!(old.continuation(stream, &rebuilt).is_some());
    let queue = FollowerQueue::new(1, false);
    let goes_on = |next: &Plan| {
        let mut followers = cluster.nodes[&0].instance.replicas[0].followers.lock();
        followers.add(stream, None, &queue);
        !followers.take_streams(&old, next).relations().is_empty()
    };
    assert_eq!([goes_on(&old), goes_on(&rebuilt)], [true, false]);
}

#[test]
fn a_stream_publishes_its_past_again_only_if_it_is_asked_to() {
    let published = |revised: &str| {
        let mut cluster = shop(&[COPIES]);
        redeploy(&mut cluster, topology(&[ORDERS], &[revised]));
        cluster.catch_up(0).unwrap();
        order(&cluster, 7, "a", 0);
        cluster.catch_up(0).unwrap();
        values(&cluster, "copies").concat().replace("={id:", "").replace('}', " ")
    };
    assert_eq!(published(DOUBLED), "0 14 1 2 3 ");
    assert_eq!(published(&DOUBLED.replace("revision", "republish: true, revision")), "0 0 14 1 2 2 3 4 6 ");

    let mut cluster = shop(&[COPIES]);
    let with_a_gap = revision_with_a_gap(&mut cluster, DOUBLED);
    let refusal = refusal(&mut cluster, with_a_gap);
    assert!(refusal.contains("a second time") && refusal.contains("republish: true"), "{refusal}");
}

pub fn notes(cluster: &Cluster, plan: &Plan) -> Vec<String> {
    let previews = preview(plan, &cluster.broker, Accepted::default()).unwrap().unwrap().into_iter();
    let noted = previews.filter(|it| it.action != DeployAction::Keep || !it.notes.is_empty());
    noted.map(|it| format!("{} {} {}", it.name, it.has_outgoing, it.notes.join("; "))).collect()
}

#[test]
fn a_preview_tells_of_indexes_and_of_a_start_that_has_no_effect() {
    let indexed = |column: &str| TOTALS.replace("topic:", &format!("indexes: [[{column}]], topic:"));
    let cluster = shop(&[&indexed("total")]);
    let later = ORDERS.replace("{columns", "{start: latest, columns");
    assert_eq!(
        notes(&cluster, &topology(&[&later], &[&indexed("total, shop")])),
        [
            "orders false it has begun, so another `start` has no effect",
            "totals false the index totals_total_shop_idx is built; the index totals_total_idx is dropped"
        ]
    );
    let renamed = TOTALS.replace("totals: {", "sums: {renamed_from: totals, ");
    assert!(notes(&cluster, &topology(&[ORDERS], &[&renamed]))[0].ends_with("total_idx is dropped"));
}

#[test]
fn the_old_file_abandons_a_build() {
    let mut cluster = shop(&[TOTALS, BEST, COPIES]);
    let old = cluster.plan.clone();
    let new = topology(&[ORDERS], &[LARGE, BEST]);
    assert_eq!(notes(&cluster, &new), ["totals true ", "best true ", "copies true "]);
    let before = values(&cluster, "totals");
    redeploy(&mut cluster, new);
    run_until_begun(&mut cluster);
    assert!(notes(&cluster, &old).iter().all(|note| note.ends_with("is abandoned")));
    cluster.plan = old;
    cluster.start(0).unwrap();
    forget_history(&mut cluster, "orders");
    assert_eq!(rows(&mut cluster, "best"), "{total:4}");
    assert_eq!((values(&cluster, "totals"), values(&cluster, "copies").len()), (before, 4));
}

#[test]
fn a_view_that_was_removed_beside_a_revision_can_resume() {
    let mut cluster = shop(&[TOTALS, COUNT]);
    redeploy(&mut cluster, topology(&[ORDERS], &[LARGE]));
    order(&cluster, 0, "a", 1);
    forget_history(&mut cluster, "orders");
    order(&cluster, 0, "a", 1);
    cluster.settings.accept_data_loss = true;
    redeploy(&mut cluster, topology(&[ORDERS], &[LARGE, COUNT]));
    assert_eq!(rows(&mut cluster, "n"), "{n:6}");
}

#[test]
fn a_topic_changes_hands_at_the_switch() {
    for is_begun_again in [false, true] {
        let mut cluster = shop(&[TOTALS, COPIES]);
        let before = values(&cluster, "totals");
        let heir = LARGE.replace("totals: {", "large: {");
        let other = "other: {sql: SELECT id FROM orders WHERE id = 0, topic: copies}";
        let moved = DOUBLED.replace("topic: copies", "topic: doubled");
        let new = topology(&[ORDERS], &[&heir, &moved, other]);
        assert!(notes(&cluster, &new).contains(&"copies true ".to_owned()));
        redeploy(&mut cluster, new);
        if is_begun_again {
            let moved = moved.replace("id + id", "id * 2").replace("revision: 2", "revision: 3");
            cluster.plan = topology(&[ORDERS], &[&heir, &moved, other]);
            assert!(cluster.start(0).unwrap().plan.lineage.outgoing.is_some());
        }
        assert_eq!(read(&run_until_begun(&mut cluster), "totals").unwrap().matches("shop").count(), 3);
        cluster.catch_up(0).unwrap();
        let mut expected = [before, vec!["b={shop:b,total:3}".to_owned(), "c=".to_owned()]].concat();
        expected.sort();
        assert_eq!(values(&cluster, "totals"), expected);
        assert_eq!(values(&cluster, "copies"), [0, 0, 1, 2, 3].map(|id| format!("={{id:{id}}}")));
    }
}

#[test]
fn the_old_views_answer_while_their_journal_is_rebuilt_or_removed() {
    let wider = LEDGER.replace("n: int", "n: bigint");
    let totals = "totals: SELECT k, sum(n) AS total FROM ledger GROUP BY k";
    let doubled = "totals: {sql: 'SELECT k, sum(n + n) AS total FROM ledger GROUP BY k', revision: 2}";
    let of_orders = "totals: {sql: SELECT count(*) AS total FROM orders, revision: 2}";
    let event: &[_] = &[(None, &[None][..])];
    for (sources, revised, expected) in
        [(&[ORDERS, &wider][..], doubled, "{k:a,total:62}"), (&[ORDERS], of_orders, "{total:600}")]
    {
        for is_abandoned in [false, true] {
            let mut cluster = started(topology(&[ORDERS, LEDGER], &[COUNT]));
            append_all(&mut cluster, event);
            // This one reads a copy of the journal, which must not take the events again with the successor.
            let old = topology(&[ORDERS, LEDGER], &[COUNT, totals]);
            redeploy(&mut cluster, old.clone());
            cluster.catch_up(0).unwrap();
            append_all(&mut cluster, &[(None, &[None; 30])]);
            (0..600).for_each(|id| order(&cluster, id, "a", 0));
            let recount = "n: {sql: SELECT count(id) AS n FROM orders, revision: 2}";
            redeploy(&mut cluster, topology(sources, &[recount, revised]));
            cluster.broker.set_poll_limit(2);
            run_until_begun(&mut cluster);
            assert_eq!(append_all(&mut cluster, event), [("not ready", 0)]);
            let after = Goal { fresh: false, after: vec![("ledger".to_owned(), 0, 0)] };
            let instance = &cluster.nodes[&0].instance;
            assert!(Wait::new(instance, instance.plan.find_served("totals"), after).is_ok());
            for _ in 0..50 {
                cluster.run_for(100);
                let instance = &cluster.nodes[&0].instance;
                assert!(instance.plan.lineage.outgoing.is_some());
                assert_eq!(read(instance, "totals").as_deref(), Some("{k:a,total:31}"));
            }
            if is_abandoned {
                cluster.plan = old;
                cluster.start(0).unwrap();
            }
            cluster.catch_up(0).unwrap();
            assert_eq!(rows(&mut cluster, "totals"), if is_abandoned { "{k:a,total:31}" } else { expected });
            if is_abandoned || sources.len() == 2 {
                assert_eq!(append_all(&mut cluster, event), [("stored", 32)]);
            }
            assert_eq!(dead_letters(&cluster), [""; 0]);
        }
    }
}

#[test]
fn a_journal_takes_appends_while_a_stream_on_its_topic_is_replaced() {
    let [old, new] =
        ["n", "k"].map(|time| format!("raw: {{topic: ledger, key: {time}, columns: {{k: text, n: int}}}}"));
    let mut cluster = started(topology(&[ORDERS, LEDGER], &[TOTALS]));
    redeploy(&mut cluster, topology(&[ORDERS, LEDGER, &old], &[TOTALS]));
    (0..600).for_each(|id| order(&cluster, id, "a", 0));
    redeploy(&mut cluster, topology(&[ORDERS, LEDGER, &new], &[LARGE]));
    cluster.broker.set_poll_limit(2);
    run_until_begun(&mut cluster);
    assert_eq!(append_all(&mut cluster, &[(None, &[None])]), [("stored", 1)]);
}

#[test]
fn a_journal_that_gets_its_old_columns_back_has_the_events_in_between() {
    let mut cluster = started(topology(&[ORDERS, LEDGER], &[COUNT]));
    for (version, ledger) in (1..).zip([LEDGER, &LEDGER.replace("n: int", "n: bigint"), LEDGER]) {
        redeploy(&mut cluster, topology(&[ORDERS, ledger], &[COUNT]));
        cluster.catch_up(0).unwrap();
        assert_eq!(append_all(&mut cluster, &[(None, &[None])]), [("stored", version)]);
    }
    assert_eq!(dead_letters(&cluster), [""; 0]);
}

#[test]
fn the_old_view_keeps_its_columns_and_its_source() {
    let all = "totals: SELECT * FROM shops";
    let mut cluster = started(topology(&[SHOPS], &[all]));
    send(&cluster, "shops", 0, json!({"shop": "a", "city": "oslo", "zip": 7}));
    let mut before = "{shop:a,city:oslo}";
    for (revision, columns, after) in
        [(2, "zip: int, city: text", "{shop:a,zip:7,city:oslo}"), (3, "zip: text", "{shop:a,zip:7}")]
    {
        let revised = format!("totals: {{sql: SELECT * FROM shops, revision: {revision}}}");
        redeploy(&mut cluster, topology(&[&SHOPS.replace("city: text", columns)], &[&revised]));
        assert_eq!(read(&run_until_begun(&mut cluster), "totals").unwrap(), before);
        assert_eq!(rows(&mut cluster, "totals"), after);
        before = after;
    }
}

#[test]
fn the_old_view_reads_a_stream_with_the_columns_that_it_had() {
    let old_totals = "{shop:a,total:2}{shop:b,total:4}{shop:c,total:6}";
    for is_abandoned in [false, true] {
        let mut cluster = shop(&[TOTALS, COUNT]);
        let old = cluster.plan.clone();
        (0..600).for_each(|id| order(&cluster, id, "a", 0));
        let counts =
            "totals: {sql: 'SELECT shop, count(*) AS n FROM orders GROUP BY shop', topic: totals, revision: 2}";
        let new = topology(&[&ORDERS.replace(", amount: int", "")], &[counts, COUNT]);
        assert_eq!(notes(&cluster, &new), ["totals true "]);
        redeploy(&mut cluster, new);
        cluster.broker.set_poll_limit(2);
        run_until_begun(&mut cluster);
        order(&cluster, 0, "c", 5);
        let has_taken_it =
            |cluster: &Cluster| read(&cluster.nodes[&0].instance, "totals").filter(|it| it == old_totals);
        cluster.run_until(has_taken_it).unwrap();
        if is_abandoned {
            cluster.plan = old;
            cluster.start(0).unwrap();
        }
        assert_eq!(rows(&mut cluster, "n"), "{n:605}");
        cluster.catch_up(0).unwrap();
        let expected = if is_abandoned { old_totals } else { "{shop:a,n:601}{shop:b,n:2}{shop:c,n:2}" };
        assert_eq!(rows(&mut cluster, "totals"), expected);
    }
}

#[test]
fn an_old_view_that_is_being_backfilled_goes_on_with_the_columns_that_it_had() {
    for is_abandoned in [false, true] {
        let mut cluster = shop(&[TOTALS]);
        (0..600).for_each(|id| order(&cluster, id, "a", 1));
        cluster.catch_up(0).unwrap();
        cluster.broker.set_poll_limit(2);
        let sum = "sum: SELECT sum(amount) AS n FROM orders";
        redeploy(&mut cluster, topology(&[ORDERS], &[TOTALS, COUNT, sum]));
        run_until_begun(&mut cluster);
        let old = cluster.plan.clone();

        let counts =
            "totals: {sql: 'SELECT shop, count(*) AS n FROM orders GROUP BY shop', topic: totals, revision: 2}";
        let highest = "sum: {sql: SELECT max(amount) AS n FROM orders, revision: 2}";
        let new = topology(&[&ORDERS.replace("amount: int", "amount: text")], &[counts, COUNT, highest]);
        assert_eq!(notes(&cluster, &new), ["sum true ", "totals true "]);
        cluster.plan = new;
        cluster.start(0).unwrap();
        let instance = run_until_begun(&mut cluster);
        let formers = instance.plan.relations.iter().filter(|it| matches!(it.role, RelationRole::FormerOf(_)));
        assert_eq!(formers.count(), 2, "of the stream, and of its copy");
        assert_eq!(read(&instance, "totals").unwrap(), "{shop:a,total:602}{shop:b,total:4}{shop:c,total:1}");
        drop(instance);
        if is_abandoned {
            cluster.plan = old;
            cluster.start(0).unwrap();
        } else {
            // The view that is kept must not lose what only the former columns refuse.
            send(&cluster, "orders", 0, json!({"id": 0, "shop": "a", "amount": "many"}));
        }
        cluster.catch_up(0).unwrap();
        let expected = if is_abandoned { ["{n:604}", "{n:607}"] } else { ["{n:605}", "{n:many}"] };
        assert_eq!([rows(&mut cluster, "n"), rows(&mut cluster, "sum")], expected);
    }
}

#[test]
fn a_stream_keeps_its_time_while_only_its_former_columns_need_that() {
    let windows = |call: &str, revision: u32| {
        let sql =
            format!("SELECT {call} AS n FROM TUMBLE(orders, _timestamp, INTERVAL '1 hour') GROUP BY window_start");
        format!("totals: {{sql: \"{sql}\", grace: 1s, revision: {revision}}}")
    };
    let mut cluster = shop(&[&windows("sum(amount)", 1)]);
    redeploy(&mut cluster, topology(&[&ORDERS.replace(", amount: int", "")], &[&windows("count(*)", 2)]));
    let plan = &cluster.nodes[&0].instance.plan;
    let clocks = Vec::from_iter(plan.timings().map(|(_, timing)| timing.name.as_str()));
    assert!(clocks.contains(&"orders/0") && clocks.contains(&"orders.former/0"), "{clocks:?}");
}

#[test]
fn a_view_that_is_renamed_and_revised_at_once_has_no_gap() {
    for is_abandoned in [false, true] {
        let mut cluster = shop(&[TOTALS, "best: SELECT max(totals.total) AS total FROM totals"]);
        let old = cluster.plan.clone();
        (0..600).for_each(|id| order(&cluster, id, "a", 0));
        let revised = LARGE.replacen("totals: {", "Sums: {renamed_from: totals, ", 1);
        redeploy(&mut cluster, topology(&[ORDERS], &[&revised, "best: SELECT max(sums.total) AS total FROM sums"]));
        cluster.broker.set_poll_limit(2);
        order(&cluster, 0, "c", 9);
        let has_taken_it = |cluster: &Cluster| {
            let instance = &cluster.nodes[&0].instance;
            read(instance, "sums").zip(read(instance, "best")).filter(|(_, best)| best != "{total:4}")
        };
        let old_rows = "{shop:a,total:2}{shop:b,total:4}{shop:c,total:10}";
        assert_eq!(cluster.run_until(has_taken_it).unwrap(), (old_rows.to_owned(), "{total:10}".to_owned()));
        if is_abandoned {
            let previews = preview(&old, &cluster.broker, Accepted::default()).unwrap().unwrap();
            assert!(previews.iter().all(|preview| preview.action == DeployAction::Keep));
            cluster.plan = old;
            cluster.start(0).unwrap();
        }
        cluster.catch_up(0).unwrap();
        let new_rows = "{shop:a,total:2}{shop:b,total:3}{shop:c,total:9}";
        let (name, expected) = if is_abandoned { ("totals", old_rows) } else { ("sums", new_rows) };
        assert_eq!(rows(&mut cluster, name), expected);
        assert_eq!(rows(&mut cluster, "best"), if is_abandoned { "{total:10}" } else { "{total:9}" });
    }
}

#[test]
fn a_renamed_view_keeps_its_state_and_so_do_its_readers() {
    let indexed = TOTALS.replace("topic:", "indexes: [[total]], topic:");
    let mut cluster = shop(&[&indexed, "best: SELECT max(totals.total) AS sums FROM totals"]);
    forget_history(&mut cluster, "orders");
    let changelogs = |cluster: &Cluster| cluster.nodes[&0].instance.manifest.topics.keys().cloned().collect::<Vec<_>>();
    let before = changelogs(&cluster);
    let renamed = indexed.replacen("totals: {", "sums: {renamed_from: Totals, ", 1);
    let best = "best: SELECT max(sums.total) AS sums FROM sums";
    assert_eq!(
        notes(&cluster, &topology(&[ORDERS], &[&renamed, best])),
        ["sums false it takes over the state of `totals`"]
    );
    for view in [renamed.clone(), renamed.replace("renamed_from: Totals, ", "")] {
        redeploy(&mut cluster, topology(&[ORDERS], &[&view, best]));
        order(&cluster, 0, "b", 1);
        assert_eq!(changelogs(&cluster), before);
    }
    assert_eq!(rows(&mut cluster, "best"), "{sums:6}");
    assert_eq!(values(&cluster, "totals").iter().filter(|value| value.starts_with("a=")).count(), 1);
}

#[test]
fn a_new_stream_that_has_begun_to_publish_is_not_built_again() {
    let mut cluster = shop(&[COPIES]);
    (0..600).for_each(|id| order(&cluster, id, "a", 0));
    let reader = "reader: {sql: SELECT id FROM copies, topic: reader}";
    redeploy(&mut cluster, topology(&[ORDERS], &[DOUBLED, reader]));
    cluster.broker.set_poll_limit(2);
    cluster.run_until(|cluster| cluster.broker.committed("reader").first().map(drop)).unwrap();
    let restarted = refusal(&mut cluster, topology(&[ORDERS], &[&DOUBLED.replace("id + id", "id - id"), reader]));
    assert!(restarted.contains("to reader a second time"), "{restarted}");
}

#[test]
fn an_old_view_that_cannot_go_on_does_not_hold_up_its_revision() {
    let mut cluster = shop(&[TOTALS]);
    cluster.stop(0);
    cluster.broker.delete_topic("orders");
    cluster.settings.accept_data_loss = true;
    send(&cluster, "shops", 0, json!({"shop": "d", "amount": 2}));
    cluster.plan = topology(&[&ORDERS.replace("columns", "topic: shops, columns")], &[LARGE]);
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "totals"), "{shop:d,total:2}");

    let orders = ORDERS.replace("columns", "on_error: fail, columns");
    let mut cluster = started(topology(&[&orders], &["n: SELECT sum(6 / amount) AS n FROM orders"]));
    [2, 0].into_iter().for_each(|amount| order(&cluster, 0, "a", amount));
    cluster.catch_up(0).unwrap_err();
    cluster.plan =
        topology(&[&orders], &["n: {sql: 'SELECT sum(6 / nullif(amount, 0)) AS n FROM orders', revision: 2}"]);
    cluster.start(0).unwrap();
    assert!(cluster.run_until(|_| None::<()>).unwrap_err().contains("--accept-data-loss passes over"));
    cluster.settings.accept_data_loss = true;
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "n"), "{n:3}");
}
