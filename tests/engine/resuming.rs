//! A follower who comes back with the id of any event gets exactly what it has missed, or is told that it cannot.

use fastrand::Rng;

use super::follower::{Follower, follow, resuming};
use super::following::{TABLE, assert_copy, set};
use super::oracle::{Oracle, published};
use super::suite::{AGGREGATES, ANALYTICS, JOINS, Suite, TIME};
use super::{plan, random_queries, seeds};
use crate::broker::{Broker, Partition};
use crate::read::QueryError;
use crate::read::follow::{Follow, Start};
use crate::runtime::{Embedded, moment_at};

const MINUTE_MS: i64 = 60_000;

fn resumable(view: &str) -> Follow {
    Follow { is_resumable: true, needs_history: true, ..follow(view) }
}

fn begin_histories(engine: &mut Embedded, follows: &[Follow]) {
    for follow in follows {
        assert!(matches!(Follower::of_all_tasks(&engine.instance, follow), Err(QueryError::Unrecorded)));
    }
    engine.settle().unwrap();
}

/// Each client takes only some of its events each time, and the state is lost in between.
fn check(suite: &Suite, seed: u64) {
    let mut dice = Rng::with_seed(seed);
    let mut oracle = Oracle::default();
    let mut engine = Embedded::start(&suite.plan, dice.u32(1..4), moment_at(0)).unwrap();
    // So that a history outlasts the suite's hours.
    engine.broker.set_topic_config("app-vs-history", "retention.ms", &i64::MAX.to_string());
    engine = engine.restart().unwrap();
    oracle.load(suite, &engine.broker, &mut dice);
    let mut round = |engine: &mut Embedded, dice: &mut Rng| {
        (0..dice.u8(..30)).for_each(|_| oracle.send(&engine.broker, dice));
        engine.set_clock(|moment| moment.now_ms = oracle.now_ms());
        engine.settle().unwrap();
    };
    round(&mut engine, &mut dice);
    let views =
        Vec::from_iter(suite.plan.relations.iter().filter(|view| follow(&view.name).locate(&suite.plan).is_ok()));
    let mut follows = Vec::from_iter(views.iter().map(|view| resumable(&view.name)));
    begin_histories(&mut engine, &follows);
    let mut copies = vec![Vec::new(); views.len()];
    let mut missed = vec![Vec::new(); views.len()];
    for (place, view) in views.iter().enumerate().filter(|(_, view)| view.table.is_none()) {
        let mut follower = Follower::of_all_tasks(&engine.instance, &follows[place]).unwrap();
        assert!(follower.events().is_empty());
        follows[place] = resuming(&follows[place], &follower.cursor.to_string());
        missed[place] = published(&engine.broker, view).unwrap();
    }
    for turn in 0..7 {
        let mut followers =
            Vec::from_iter(follows.iter().map(|it| Follower::of_all_tasks(&engine.instance, it).unwrap()));
        round(&mut engine, &mut dice);
        for (place, view) in views.iter().enumerate() {
            let events = followers[place].events();
            let taken = if turn == 6 { events.len() } else { dice.usize(..=events.len()) };
            for event in &events[..taken] {
                event.apply(view, &mut copies[place]);
                follows[place] = resuming(&follows[place], &event.id);
            }
            if taken == events.len() {
                assert_copy(&engine, view, &copies[place], &missed[place], seed);
            }
        }
        drop(followers);
        round(&mut engine, &mut dice);
        if turn % 3 == 1 {
            engine = engine.restart().unwrap();
        }
    }
}

#[test]
fn a_follower_can_leave_after_any_event() {
    for seed in seeds(2) {
        let suites = [&*AGGREGATES, &*TIME, &*JOINS, &*ANALYTICS, &random_queries::suite(seed)];
        suites.into_iter().for_each(|suite| check(suite, seed));
    }
}

/// With the id of a follower who has had both rows.
fn followed_table(follow: &Follow) -> (Embedded, String) {
    let mut engine = Embedded::start(&plan(TABLE), 2, moment_at(MINUTE_MS)).unwrap();
    set(&mut engine, [(1, "a1".into()), (2, "b".into())]);
    begin_histories(&mut engine, std::slice::from_ref(follow));
    let mut follower = Follower::of_all_tasks(&engine.instance, follow).unwrap();
    follower.events();
    (engine, follower.cursor.to_string())
}

fn missed(engine: &Embedded, follow: &Follow, id: &str) -> Result<Vec<String>, String> {
    let follow = Follow { needs_history: false, ..resuming(follow, id) };
    match Follower::of_all_tasks(&engine.instance, &follow) {
        Ok(mut follower) => Ok(follower.texts()),
        Err(QueryError::Gone(reason)) => Err(reason),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn only_what_has_changed_for_its_filter_is_given() {
    let follow = Follow { filter: Some("v LIKE 'a%'".into()), ..resumable("t") };
    let (mut engine, id) = followed_table(&follow);
    assert_eq!(missed(&engine, &follow, &id), Ok(Vec::new()));
    for (key, value) in [(1, "a2"), (1, "c"), (2, "a"), (2, "d"), (3, "e"), (3, "a3")] {
        set(&mut engine, [(key, value.into())]);
    }
    let mut texts = missed(&engine, &follow, &id).unwrap();
    texts.sort();
    assert_eq!(texts, ["delete {k:1,v:a1}", "insert {k:3,v:a3}"]);
    assert!(missed(&engine, &resumable("t"), &id).unwrap_err().contains("another `where`"));
    let from_now = Follow { start: Start::Now, ..follow };
    assert!(Follower::of_all_tasks(&engine.instance, &from_now).unwrap().events().is_empty());
}

#[test]
fn a_history_outlasts_its_last_follower_by_an_hour_and_then_ends() {
    let follow = resumable("t");
    let (mut engine, id) = followed_table(&follow);
    engine.set_clock(|moment| moment.now_ms += 71 * MINUTE_MS);
    set(&mut engine, [(1, "late".into())]);
    assert_eq!(missed(&engine, &follow, &id), Ok(vec!["update {k:1,v:late}".to_owned()]));

    engine.set_clock(|moment| moment.now_ms += 20 * MINUTE_MS);
    let recorded = engine.broker.committed("app-vs-history").len();
    set(&mut engine, (0..9).map(|key| (key, "later".into())));
    assert_eq!(engine.broker.committed("app-vs-history").len(), recorded);
    begin_histories(&mut engine, std::slice::from_ref(&follow));
    assert!(missed(&engine, &follow, &id).unwrap_err().contains("no longer kept"));
}

#[test]
fn a_quiet_followers_id_is_renewed_and_one_that_kafka_has_dropped_is_refused() {
    let follow = resumable("t");
    let (mut engine, old_id) = followed_table(&follow);
    let mut follower = Follower::of_all_tasks(&engine.instance, &resuming(&follow, &old_id)).unwrap();
    set(&mut engine, (0..9).map(|key| (key, "unseen".into())));
    let partitions = [0, 1].map(|index| Partition::new(&"app-vs-history".into(), index));
    let ends = engine.broker.bounds(&partitions).unwrap().into_iter().map(|bounds| bounds.end - 1);
    let ends = Vec::from_iter(partitions.into_iter().zip(ends));
    engine.set_clock(|moment| moment.now_ms += 11 * MINUTE_MS);
    engine.settle().unwrap();
    follower.events();
    engine.broker.trim(&ends).unwrap();
    set(&mut engine, [(1, "seen".into())]);
    assert!(missed(&engine, &follow, &old_id).unwrap_err().contains("no longer kept"));
    assert_eq!(missed(&engine, &follow, &follower.cursor.to_string()), Ok(vec!["update {k:1,v:seen}".to_owned()]));
}

#[test]
fn a_history_that_begins_in_an_emptied_topic_can_be_resumed() {
    let follow = resumable("t");
    let (mut engine, _) = followed_table(&follow);
    engine.set_clock(|moment| moment.now_ms += 100 * MINUTE_MS);
    set(&mut engine, (0..9).map(|key| (key, "unfollowed".into())));
    let partitions = [0, 1].map(|index| Partition::new(&"app-vs-history".into(), index));
    let ends = engine.broker.bounds(&partitions).unwrap().into_iter().map(|bounds| bounds.end);
    engine.broker.trim(&Vec::from_iter(partitions.into_iter().zip(ends))).unwrap();
    begin_histories(&mut engine, std::slice::from_ref(&follow));
    let mut follower = Follower::of_all_tasks(&engine.instance, &follow).unwrap();
    follower.events();
    set(&mut engine, [(1, "seen".into())]);
    assert_eq!(missed(&engine, &follow, &follower.cursor.to_string()), Ok(vec!["update {k:1,v:seen}".to_owned()]));
}

#[test]
fn a_row_that_is_larger_than_the_topic_takes_is_recorded_in_parts() {
    let follow = resumable("t");
    let (engine, id) = followed_table(&follow);
    engine.broker.set_topic_config("app-vs-history", "max.message.bytes", "2000");
    let mut engine = engine.restart().unwrap();
    let value = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(50_000));
    set(&mut engine, [(1, value.clone())]);
    assert_eq!(missed(&engine, &follow, &id), Ok(vec![format!("update {{k:1,v:{value}}}")]));
}
