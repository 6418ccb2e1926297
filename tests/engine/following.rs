//! A follower who applies what it is told has the view, from whatever moment it subscribes.

use fastrand::Rng;

use super::follower::{Follower, follow};
use super::oracle::{Oracle, assert_rows, comparable, published};
use super::properties::rows;
use super::suite::{AGGREGATES, JOINS, Suite, TIME};
use super::{plan, random_queries, seeds};
use crate::broker::{Broker, ProduceBatch, ProducerRecord};
use crate::plan::{Relation, RelationId};
use crate::read::follow::Follow;
use crate::runtime::{Embedded, moment_at};

/// `missed` is what a stream had before its follower came.
pub fn assert_copy(engine: &Embedded, view: &Relation, copy: &[String], missed: &[String], seed: u64) {
    let mut held = [&comparable(copy.to_vec())[..], missed].concat();
    let what = format!("{}, seed {seed}", view.name);
    held.sort();
    let Some(table) = &view.table else { return assert_rows(&held, &published(&engine.broker, view).unwrap(), &what) };
    let listed = rows(engine, &view.name);
    // Expiry retracts nothing.
    if table.expiry(&engine.instance.plan).is_some() {
        held.retain(|row| listed.contains(row));
    }
    assert_rows(&held, &listed, &what);
}

fn check(suite: &Suite, seed: u64) {
    let mut dice = Rng::with_seed(seed);
    let mut oracle = Oracle::default();
    let mut engine = Embedded::start(&suite.plan, dice.u32(1..4), moment_at(0)).unwrap();
    oracle.load(suite, &engine.broker, &mut dice);
    let mut round = |engine: &mut Embedded| {
        (0..dice.u8(..30)).for_each(|_| oracle.send(&engine.broker, &mut dice));
        engine.set_clock(|moment| moment.now_ms = oracle.now_ms());
        engine.settle().unwrap();
    };
    (0..seed % 3).for_each(|_| round(&mut engine));

    let mut followers = Vec::new();
    for view in suite.plan.relations.iter().filter(|view| follow(&view.name).locate(&suite.plan).is_ok()) {
        // A stream's follower starts after the rows so far.
        let missed = published(&engine.broker, view).filter(|_| view.table.is_none()).unwrap_or_default();
        let follower = Follower::of_all_tasks(&engine.instance, &follow(&view.name)).unwrap();
        followers.push((follower, view, Vec::new(), missed));
    }
    for _ in 0..6 {
        round(&mut engine);
        for (follower, view, copy, missed) in &mut followers {
            follower.update(view, copy);
            assert_copy(&engine, view, copy, missed, seed);
        }
    }
}

#[test]
fn a_follower_has_what_a_listing_gives() {
    for seed in seeds(6) {
        [&*AGGREGATES, &*TIME, &*JOINS, &random_queries::suite(seed)].into_iter().for_each(|suite| check(suite, seed));
    }
}

pub const TABLE: &str = "{application: app, sources: {t: {kind: table, key: k, columns: {k: int, v: text}}}}";

pub fn set(engine: &mut Embedded, rows: impl IntoIterator<Item = (u32, String)>) {
    let record = |(key, value): (u32, String)| {
        ProducerRecord::new(Some(key.to_string().into()), Some(format!("{{\"v\":\"{value}\"}}").into()))
    };
    engine
        .broker
        .append(ProduceBatch { topic: "t".into(), partition: None, records: rows.into_iter().map(record).collect() })
        .unwrap();
    engine.settle().unwrap();
}

#[test]
fn a_row_enters_and_leaves_a_filtered_subscription() {
    let mut engine = Embedded::start(&plan(TABLE), 2, moment_at(0)).unwrap();
    set(&mut engine, [(1, "a1".into()), (2, "b".into())]);
    let filtered = Follow { filter: Some("v LIKE 'a%'".into()), ..follow("t") };
    let mut follower = Follower::of_all_tasks(&engine.instance, &filtered).unwrap();
    [(1, "a2"), (2, "c"), (2, "a3"), (1, "d")]
        .into_iter()
        .for_each(|(key, value)| set(&mut engine, [(key, value.into())]));
    assert_eq!(follower.texts(), ["insert {k:1,v:a1}", "update {k:1,v:a2}", "insert {k:2,v:a3}", "delete {k:1,v:a2}"]);
}

#[test]
fn a_row_with_no_key_is_deleted_and_inserted_instead_of_updated() {
    let plan = plan(
        &TABLE.replace("sources:", "views: {lengths: \"SELECT max(length(v)) AS n FROM t GROUP BY k\"}, sources:"),
    );
    let mut engine = Embedded::start(&plan, 1, moment_at(0)).unwrap();
    let mut copy = Vec::new();
    let mut follower = Follower::of_all_tasks(&engine.instance, &follow("lengths")).unwrap();
    [(1, "a"), (2, "b"), (1, "cc")].into_iter().for_each(|(key, value)| set(&mut engine, [(key, value.into())]));
    follower.update(&plan.relations[RelationId(1)], &mut copy);
    assert_eq!(comparable(copy), rows(&engine, "lengths"));
}

#[test]
fn a_follower_who_stalls_is_dropped_and_the_others_are_not() {
    let mut engine = Embedded::start(&plan(TABLE), 1, moment_at(0)).unwrap();
    let instance = engine.instance.clone();
    let mut copy = Vec::new();
    let [mut stalled, mut keen] = [(); 2].map(|()| Follower::of_all_tasks(&instance, &follow("t")).unwrap());
    let megabytes = instance.settings.follower_budget() >> 20;
    for round in 0..megabytes + 2 {
        set(&mut engine, [(0, round.to_string() + &"x".repeat(1 << 20))]);
        keen.update(&instance.plan.relations[RelationId(0)], &mut copy);
    }
    assert!(stalled.messages().is_err_and(|error| error.to_string().contains("too far behind")));
    assert_eq!(comparable(copy), rows(&engine, "t"));
}
