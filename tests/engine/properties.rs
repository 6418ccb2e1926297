//! The one rule: a view equals its batch answer, whatever the batches, partitions and restarts.

use fastrand::Rng;

use super::oracle::{Oracle, assert_rows, comparable, published};
use super::suite::{AGGREGATES, ANALYTICS, JOINS, Suite, TIME};
use super::{random_queries, seeds};
use crate::read::{QueryError, read_all};
use crate::runtime::{Embedded, moment_at};

pub fn rows(engine: &Embedded, view: &str) -> Vec<String> {
    let mut rows = Vec::new();
    let keep = |row| {
        rows.push(row);
        Ok::<_, QueryError>(())
    };
    read_all(&engine.instance, view, keep).unwrap();
    comparable(rows)
}

/// Gives the views that never had a row.
fn check(suite: &Suite, rounds: usize, seed: u64) -> Vec<String> {
    let mut dice = Rng::with_seed(seed);
    let mut oracle = Oracle::default();
    let mut engine = Embedded::start(&suite.plan, dice.u32(1..5), moment_at(0)).unwrap();
    let mut empty: Vec<String> = oracle.answers(suite).iter().map(|(view, ..)| view.name.clone()).collect();
    oracle.load(suite, &engine.broker, &mut dice);
    for round in 0..=rounds {
        engine.set_clock(|moment| moment.now_ms = oracle.now_ms());
        engine.settle().unwrap_or_else(|failure| panic!("seed {seed}, round {round}: {failure}"));
        if dice.u8(..5) == 0 {
            engine = engine.restart().unwrap();
        }
        for (view, relation, expected) in oracle.answers(suite) {
            let what = format!("{}, seed {seed}, round {round}: {}", view.name, view.sql);
            if relation.table.is_some() {
                assert_rows(&rows(&engine, &view.name), &expected, &what);
            }
            if let Some(rows) = published(&engine.broker, relation) {
                assert_rows(&rows, &expected, &format!("the topic of {what}"));
            }
            empty.retain(|name| *name != view.name || expected.is_empty());
        }
        engine.broker.set_poll_limit(1 << dice.u8(..6));
        (0..dice.u8(..30)).for_each(|_| oracle.send(&engine.broker, &mut dice));
    }
    empty
}

fn check_all(suite: &Suite) {
    let always_empty = seeds(12).map(|seed| check(suite, 12, seed)).reduce(|mut all, these| {
        all.retain(|view| these.contains(view));
        all
    });
    assert_eq!(always_empty, Some(Vec::new()), "these views check nothing");
}

#[test]
fn aggregates_equal_the_batch_answer() {
    check_all(&AGGREGATES);
}

#[test]
fn windows_equal_the_batch_answer() {
    check_all(&TIME);
}

#[test]
fn joins_and_rankings_equal_the_batch_answer() {
    check_all(&JOINS);
}

#[test]
fn statistics_and_window_functions_equal_the_batch_answer() {
    check_all(&ANALYTICS);
}

#[test]
fn random_queries_equal_the_batch_answer() {
    let empty: usize = seeds(10).map(|seed| check(&random_queries::suite(seed), 5, seed).len()).sum();
    assert!(empty < seeds(10).count() * random_queries::QUERIES / 3, "{empty} queries check nothing");
}
