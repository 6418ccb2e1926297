//! Backups of an application at work, and what a restore makes of them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::cluster::Cluster;
use super::flaky::{Faults, Flaky};
use super::journal::{LEDGER, append_all, submit};
use super::oracle::{Oracle, assert_rows, comparable};
use super::prefixes::Auditor;
use super::rescaling::move_to;
use super::shop::*;
use super::simulation::check_fresh;
use super::suite::{AGGREGATES, ANALYTICS, JOINS, TIME};
use super::{plan, seeds};
use crate::broker::{Broker, Partition};
use crate::runtime::{Archive, Clock, Restoration, Services, save};
use crate::task::Failure;

#[derive(Default)]
pub struct Files {
    pub files: RefCell<BTreeMap<String, Vec<u8>>>,
    is_down: Cell<bool>,
}

impl Archive for Files {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        self.files.borrow_mut().insert(name.to_owned(), bytes);
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        if self.is_down.get() {
            Err(Failure::Fatal("down".to_owned()))
        } else {
            Ok(self.files.borrow().get(name).cloned())
        }
    }
}

/// The application works whenever a backup or a restore waits.
fn with_services<T>(
    cluster: &mut Cluster,
    files: &Files,
    meanwhile: impl FnMut(&mut Cluster),
    work: impl FnOnce(Services) -> T,
) -> T {
    let broker = cluster.broker.clone();
    let clock = cluster.clock.clone();
    let shared = RefCell::new((cluster, meanwhile));
    let pause = || {
        let (cluster, meanwhile) = &mut *shared.borrow_mut();
        meanwhile(cluster);
        cluster.step().unwrap();
    };
    work(Services { broker: &broker, archive: files, clock: &*clock, pause: &pause })
}

pub fn back_up(cluster: &mut Cluster, meanwhile: impl FnMut(&mut Cluster)) -> Files {
    let files = Files::default();
    let plan = cluster.plan.clone();
    with_services(cluster, &files, meanwhile, |services| save(&plan, services)).unwrap();
    files
}

/// Gives what it says of the sources, and of what it will publish again.
pub fn restore(cluster: &mut Cluster, files: &Files) -> Result<(Vec<String>, Vec<String>), String> {
    let plan = cluster.plan.clone();
    let outcome = with_services(
        cluster,
        files,
        |_| {},
        |services| {
            let restoration = Restoration::check(&plan, services)?;
            let said = (Vec::from_iter(restoration.misfits.clone()), restoration.repeats.clone());
            restoration.write().map(|()| said)
        },
    );
    outcome.map_err(|failure| failure.to_string())
}

/// The state directories stay.
pub fn lose_state(cluster: &mut Cluster) {
    cluster.nodes.clear();
    cluster.pass(120_000);
    for topic in cluster.broker.topic_names().iter().filter(|topic| topic.starts_with("app-vs-")) {
        cluster.broker.delete_topic(topic);
    }
}

/// As a consumer of its topic has it.
pub fn replayed(cluster: &Cluster, topic: &str) -> Vec<String> {
    let records = cluster.broker.committed(topic);
    let rows =
        BTreeMap::from_iter(records.iter().map(|stored| (stored.record.key.clone(), stored.record.value.clone())));
    comparable(rows.into_values().flatten().map(|json| String::from_utf8(json).unwrap()))
}

/// Gives how many records it has checked as they were published after the restore.
fn simulate(seed: u64) -> usize {
    let suite = [&*AGGREGATES, &*TIME, &*JOINS, &*ANALYTICS][seed as usize % 4];
    let mut dice = Rng::with_seed(!seed);
    let mut oracle = Oracle::default();
    let topics = [("s", dice.u32(1..5)), ("t", dice.u32(1..4)), ("fixed", dice.u32(1..4))];
    let mut cluster = Cluster::new(suite.plan.clone(), &topics, seed);
    cluster.settings.threads = dice.usize(1..3);
    cluster.settings.step_bytes = dice.bool().then_some(1);
    oracle.load(suite, &cluster.broker, &mut dice);
    let mut work = |cluster: &mut Cluster, oracle: &mut Oracle, steps: u32| {
        for _ in 0..dice.u32(1..=steps) {
            if dice.u8(..20) == 0 {
                oracle.send(&cluster.broker, &mut dice);
            }
            *cluster.clock.1.lock() = Some(oracle.now_ms());
            cluster.step().unwrap();
        }
    };
    (0..2).for_each(|node| _ = cluster.start(node).unwrap());
    work(&mut cluster, &mut oracle, 1000);
    check_fresh(&mut cluster, 0, suite, &oracle, false, seed);
    for (topic, count) in &topics[..2] {
        cluster
            .broker
            .trim(&Vec::from_iter((0..*count).map(|index| (Partition::new(&(*topic).into(), index), i64::MAX))))
            .unwrap();
    }
    work(&mut cluster, &mut oracle, 600);
    cluster.broker.compact("app-vs-", false);
    // Then it is most likely within a round.
    let is_killed = seed.is_multiple_of(3);
    if is_killed {
        cluster.nodes.clear();
    }
    let files = back_up(&mut cluster, |cluster| work(cluster, &mut oracle, 30));
    if is_killed {
        cluster.start(0).unwrap();
    }
    work(&mut cluster, &mut oracle, 1500);

    lose_state(&mut cluster);
    work(&mut cluster, &mut oracle, 300);
    assert_eq!(restore(&mut cluster, &files).unwrap().0, [""; 0], "seed {seed}");
    (0..2).for_each(|node| _ = cluster.start(node).unwrap());
    let mut auditor = Auditor::new(suite, &cluster, seed);
    auditor.reads_standbys = false;
    auditor.skip_published(&cluster);
    for step in 0..1200 {
        work(&mut cluster, &mut oracle, 1);
        auditor.check(&cluster, &oracle);
        if step % 400 == 200 {
            cluster.start(1).unwrap();
        }
    }
    check_fresh(&mut cluster, 0, suite, &oracle, false, seed);
    cluster.run_for(8000);
    check_fresh(&mut cluster, 0, suite, &oracle, true, seed);
    for (view, relation, expected) in oracle.answers(suite) {
        if relation.table.is_some() && relation.output.is_some() {
            assert_rows(
                &replayed(&cluster, &view.name),
                &expected,
                &format!("the topic of {}, seed {seed}", view.name),
            );
        }
    }
    auditor.checked_records
}

#[test]
fn a_restored_application_ends_as_if_nothing_had_happened() {
    assert!(seeds(8).map(simulate).sum::<usize>() > 0);
}

const COPIES: &str = "copies: {sql: SELECT id FROM orders, topic: copies}";

fn saved_shop() -> (Cluster, Files) {
    let mut cluster = started(topology(&[ORDERS], &[TOTALS, COPIES]));
    order(&cluster, 0, "a", 2);
    order(&cluster, 1, "b", 3);
    forget_history(&mut cluster, "orders");
    let files = back_up(&mut cluster, |_| {});
    (cluster, files)
}

#[test]
fn a_tables_topic_is_made_equal_to_the_restored_table() {
    let nonzero = "totals: {sql: 'SELECT shop, sum(amount) AS total FROM orders GROUP BY shop HAVING sum(amount) <> 0', topic: totals}";
    for is_topic_lost in [false, true] {
        let mut cluster = started(topology(&[ORDERS], &[nonzero, COPIES]));
        order(&cluster, 0, "a", 2);
        forget_history(&mut cluster, "orders");
        let files = back_up(&mut cluster, |_| {});
        order(&cluster, 0, "a", 1);
        order(&cluster, 1, "b", 1);
        cluster.catch_up(0).unwrap();
        lose_state(&mut cluster);
        // Read together with those before, they change no row.
        order(&cluster, 0, "a", -1);
        order(&cluster, 1, "b", -1);
        if is_topic_lost {
            cluster.broker.delete_topic("totals");
        }
        let (_, repeats) = restore(&mut cluster, &files).unwrap();
        assert!(
            repeats[0].contains("`copies` will publish up to") && repeats[1].contains("`totals` will publish the rows"),
            "{repeats:?}"
        );
        cluster.start(0).unwrap();
        assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:2}");
        cluster.run_for(3000);
        assert_eq!(replayed(&cluster, "totals"), comparable([json!({"shop": "a", "total": 2}).to_string()]));
    }
}

#[test]
fn a_backup_that_is_damaged_or_cut_short_is_refused_before_anything_is_written() {
    let (mut cluster, files) = saved_shop();
    lose_state(&mut cluster);
    let whole = files.files.borrow().clone();
    let topics = cluster.broker.topic_names();
    for (name, bytes) in &whole {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [None, Some(bytes[..bytes.len() - 1].to_vec()), Some(flipped)] {
            let mut rest = whole.clone();
            rest.remove(name);
            rest.extend(damaged.map(|bytes| (name.clone(), bytes)));
            files.files.replace(rest);
            let refusal = restore(&mut cluster, &files).unwrap_err();
            assert!(refusal.contains(name), "{refusal}");
            assert_eq!(cluster.broker.topic_names(), topics);
        }
    }
}

#[test]
fn a_restore_overwrites_no_state_but_that_of_its_own_last_try() {
    let (mut cluster, files) = saved_shop();
    assert!(restore(&mut cluster, &files).unwrap_err().contains("running instances"));
    cluster.stop(0);
    cluster.pass(120_000);
    assert!(restore(&mut cluster, &files).unwrap_err().contains("overwrites nothing"));
    cluster.broker.delete_topic("app-vs-control");
    assert!(restore(&mut cluster, &files).unwrap_err().contains("overwrites nothing"));

    lose_state(&mut cluster);
    let plan = cluster.plan.clone();
    with_services(
        &mut cluster,
        &files,
        |_| {},
        |services| {
            let restoration = Restoration::check(&plan, services).unwrap();
            files.is_down.set(true);
            restoration.write().unwrap_err();
        },
    );
    let started = crate::runtime::Manifest::first(&plan, &cluster.broker, 2);
    assert!(started.unwrap_err().to_string().contains("has no manifest"));
    files.is_down.set(false);
    restore(&mut cluster, &files).unwrap();
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "totals"), "{shop:a,total:2}{shop:b,total:3}");
}

#[test]
fn a_restore_waits_until_kafka_can_describe_and_create_its_topics() {
    let (mut cluster, files) = saved_shop();
    lose_state(&mut cluster);
    let faults = Faults::new(Rng::with_seed(0), cluster.clock.clone(), cluster.broker.clone());
    let broker = Flaky(cluster.broker.clone(), faults.clone());
    let pause = || _ = cluster.clock.pass(100);
    let services = Services { broker: &broker, archive: &files, clock: &*cluster.clock, pause: &pause };
    let go_down = |millis: i64| faults.set().down_until_ms = cluster.clock.now_ms() + millis;
    go_down(90_000);
    assert!(matches!(Restoration::check(&cluster.plan, services), Err(Failure::Retry(_))));
    go_down(3000);
    let restoration = Restoration::check(&cluster.plan, services).unwrap();
    go_down(3000);
    restoration.write().unwrap();
    assert!(restore(&mut cluster, &files).unwrap_err().contains("has state"));
}

#[test]
fn sources_that_no_longer_fit_are_named() {
    let (mut cluster, files) = saved_shop();
    order(&cluster, 0, "a", 1);
    forget_history(&mut cluster, "orders");
    lose_state(&mut cluster);
    assert_eq!(
        restore(&mut cluster, &files).unwrap().0,
        ["orders:0 has offsets 2 to 2, and the backup goes on from 1"]
    );
    lose_state(&mut cluster);
    cluster.broker.delete_topic("orders");
    cluster.broker.create_topics(&[crate::broker::TopicSpec::new("orders", 2)]).unwrap();
    assert!(restore(&mut cluster, &files).unwrap().0[0].contains("another topic"));
}

#[test]
fn a_source_that_would_count_republished_rows_is_named() {
    for (reader, has_grown, is_named) in [
        ("{topic: copies, columns: {id: int}}", false, false),
        ("{topic: copies, columns: {id: int}}", true, true),
        ("{topic: totals, columns: {total: int}}", false, true),
        ("{topic: totals, kind: table, key: shop, columns: {shop: text, total: int}}", true, false),
    ] {
        let views = [TOTALS, COPIES, "n: SELECT count(*) AS n FROM again"];
        let mut cluster = started(topology(&[ORDERS, &format!("again: {reader}")], &views));
        order(&cluster, 0, "a", 1);
        cluster.catch_up(0).unwrap();
        let files = back_up(&mut cluster, |_| {});
        if has_grown {
            order(&cluster, 1, "a", 1);
            cluster.catch_up(0).unwrap();
        }
        lose_state(&mut cluster);
        let (misfits, _) = restore(&mut cluster, &files).unwrap();
        assert_eq!(misfits.concat().contains("publishes again for new ones"), is_named, "{reader}: {misfits:?}");
    }
}

#[test]
fn a_journals_events_come_back_at_their_offsets() {
    let mut cluster = Cluster::new(plan(LEDGER), &[], 1);
    cluster.start(0).unwrap();
    for ids in [&[Some("a"), Some("b")][..], &[Some("c")], &[Some("d")]] {
        append_all(&mut cluster, &[(None, ids)]);
    }
    let events = |cluster: &Cluster| {
        Vec::from_iter(cluster.broker.committed("ledger").iter().map(|stored| (stored.offset, stored.record.clone())))
    };
    let saved = events(&cluster);
    let files = back_up(&mut cluster, |_| {});
    lose_state(&mut cluster);
    cluster.broker.delete_topic("ledger");
    restore(&mut cluster, &files).unwrap();
    assert_eq!(events(&cluster), saved);
    cluster.start(0).unwrap();
    cluster.catch_up(0).unwrap();
    assert_eq!(
        append_all(&mut cluster, &[(Some(2), &[Some("c")]), (Some(4), &[Some("e")])]),
        [("stored", 3), ("stored", 5)]
    );
}

#[test]
fn events_that_were_appended_after_a_backup_reach_every_view_once() {
    let with_views = |views: &str| plan(&LEDGER.replace("sources:", &format!("views: {{{views}}}, sources:")));
    let count = "n: SELECT count(*) AS n FROM ledger";
    let mut cluster = Cluster::new(with_views(count), &[], 1);
    cluster.start(0).unwrap();
    append_all(&mut cluster, &[(None, &[None])]);
    redeploy(&mut cluster, with_views(&format!("{count}, later: SELECT sum(_version) AS n FROM ledger")));
    cluster.catch_up(0).unwrap();
    append_all(&mut cluster, &[(None, &[None])]);
    let files = back_up(&mut cluster, |_| {});
    append_all(&mut cluster, &[(None, &[None, None])]);
    lose_state(&mut cluster);
    restore(&mut cluster, &files).unwrap();
    cluster.start(0).unwrap();
    assert_eq!([rows(&mut cluster, "n"), rows(&mut cluster, "later")], ["{n:4}", "{n:10}"]);
    assert_eq!(append_all(&mut cluster, &[(Some(4), &[None])]), [("stored", 5)]);
    assert_eq!([rows(&mut cluster, "n"), rows(&mut cluster, "later")], ["{n:5}", "{n:15}"]);
    assert_eq!(dead_letters(&cluster), [""; 0]);
}

#[test]
fn a_backup_from_a_journals_revision_goes_on_past_events_that_fit_only_the_new_columns() {
    let ledger = |ty: &str, revision: u32| {
        let source = format!("ledger: {{kind: journal, append: true, key: k, columns: {{k: text, n: {ty}}}}}");
        let total = format!("total: {{sql: SELECT sum(n) AS n FROM ledger, revision: {revision}}}");
        let count = format!("n: {{sql: SELECT count(*) AS n FROM orders, revision: {revision}}}");
        topology(&[ORDERS, &source], &[&total, &count])
    };
    let mut cluster = started(ledger("int", 1));
    append_all(&mut cluster, &[(None, &[None])]);
    (0..600).for_each(|id| order(&cluster, id, "a", 0));
    redeploy(&mut cluster, ledger("bigint", 2));
    cluster.broker.set_poll_limit(1);
    cluster.run_for(2000);
    let files = back_up(&mut cluster, |_| {});
    cluster.broker.set_poll_limit(1000);
    cluster.catch_up(0).unwrap();
    append_all(&mut cluster, &[(None, &[None])]);
    let mut answer = submit(&cluster.nodes[&0].instance, json!({"events": [{"value": {"n": 5_000_000_000_i64}}]}));
    cluster.run_until(|_| answer.try_recv().ok()).unwrap();

    lose_state(&mut cluster);
    restore(&mut cluster, &files).unwrap();
    assert!(cluster.start(0).unwrap().plan.lineage.outgoing.is_some());
    let failure = cluster.run_until(|_| None::<()>).unwrap_err();
    assert!(failure.contains("--accept-data-loss"), "{failure}");
    cluster.settings.accept_data_loss = true;
    cluster.start(0).unwrap();
    assert_eq!(rows(&mut cluster, "total"), "{n:5000000002}");
    assert_eq!(append_all(&mut cluster, &[(Some(3), &[None])]), [("stored", 4)]);
}

#[test]
fn state_that_has_moved_to_more_tasks_is_not_taken_for_none() {
    let (mut cluster, files) = saved_shop();
    move_to(&mut cluster, 4);
    cluster.stop(0);
    cluster.pass(120_000);
    let is_lost = |topic: &&String| topic.starts_with("app-vs-") && !topic.contains(".t4");
    cluster.broker.topic_names().iter().filter(is_lost).for_each(|topic| cluster.broker.delete_topic(topic));
    let refusal = restore(&mut cluster, &files).unwrap_err();
    assert!(refusal.contains("has state in app-vs-checkpoints.t4"), "{refusal}");
    let started = crate::runtime::Manifest::first(&cluster.plan, &cluster.broker, 4);
    assert!(started.unwrap_err().to_string().contains("has no manifest"));
}

#[test]
fn a_window_past_its_retention_is_not_published_again() {
    let events = "events: {time: at, idle_after: never, columns: {at: timestamp, n: int}}";
    let sql =
        "SELECT window_start, array_agg(n) AS ns FROM tumble(events, at, INTERVAL '1 hour') GROUP BY window_start";
    let hourly = format!("hourly: {{sql: \"{sql}\", grace: 1s, retention: 2h, topic: hourly}}");
    let mut cluster = Cluster::new(topology(&[events], &[&hourly]), &[("events", 1)], 1);
    cluster.pass(10 * 3_600_000);
    cluster.start(0).unwrap();
    for (n, at) in ["1970-01-01T01:00:00Z", "1970-01-01T09:00:00Z"].into_iter().enumerate() {
        send(&cluster, "events", 0, json!({"at": at, "n": n}));
        cluster.catch_up(0).unwrap();
    }
    let files = back_up(&mut cluster, |_| {});
    lose_state(&mut cluster);
    cluster.broker.delete_topic("hourly");
    restore(&mut cluster, &files).unwrap();
    cluster.start(0).unwrap();
    cluster.run_for(3000);
    // Some of its entries may be gone already.
    let published = replayed(&cluster, "hourly");
    assert!(matches!(&published[..], [row] if row.contains("[1]")), "{published:?}");
}
