//! Several instances under crashes between any two steps, lost disks, freezes, failed calls, unknown
//! commit outcomes, rebalances, outages, slow sends, full disks and refused records.
//! Every read, every published record and a subscription's every step are checked as they happen, and convergence at the end.

use std::cell::RefCell;
use std::rc::Rc;

use super::cluster::Cluster;
use super::oracle::{Oracle, assert_rows, comparable, published};
use super::prefixes::Auditor;
use super::steps::StepAuditor;
use super::suite::{AGGREGATES, ANALYTICS, JOINS, OWN_TOPIC, Suite, TIME};
use super::{random_queries, seeds};
use crate::broker::Record;
use crate::runtime::Clock;

const NODES: usize = 3;

struct Outcome {
    /// Every record on the views' topics.
    records: Vec<(i64, Option<Vec<u8>>)>,
    checked_partial_rounds: usize,
}

fn simulate(seed: u64) -> Outcome {
    let (suite, rarity) = match seed % 5 {
        0 => (&*AGGREGATES, 25),
        1 => (&*TIME, 25),
        2 => (&*JOINS, 25),
        3 => (&*ANALYTICS, 25),
        _ => (&random_queries::suite(seed), 50),
    };
    simulate_suite(suite, rarity, seed)
}

/// A record is sent after one step in `rarity`.
fn simulate_suite(suite: &Suite, rarity: u8, seed: u64) -> Outcome {
    let mut dice = fastrand::Rng::with_seed(!seed);
    let oracle = Rc::new(RefCell::new(Oracle::default()));
    let topics = [("s", dice.u32(1..5)), ("t", dice.u32(1..4)), ("fixed", dice.u32(1..4))];
    let mut cluster = Cluster::new(suite.plan.clone(), &topics, seed);
    cluster.settings.standbys = dice.usize(..2);
    cluster.settings.threads = dice.usize(1..3);
    // The least step leaves work over at many commits.
    cluster.settings.step_bytes = dice.bool().then_some(1);
    cluster.faults.set().failures_per_thousand = dice.u32(..60);
    oracle.borrow_mut().load(suite, &cluster.broker, &mut dice);
    *cluster.clock.1.lock() = Some(oracle.borrow().now_ms());
    cluster.start(0).unwrap();
    let auditor = Rc::new(RefCell::new(Auditor::new(suite, &cluster, seed)));
    let step_auditor = Rc::new(RefCell::new(StepAuditor::new(suite.plan.clone(), seed)));
    cluster.after_step = Some(Box::new({
        let auditor = auditor.clone();
        let step_auditor = step_auditor.clone();
        let oracle = oracle.clone();
        move |cluster| {
            auditor.borrow_mut().check(cluster, &oracle.borrow());
            step_auditor.borrow_mut().check(cluster, &mut auditor.borrow_mut(), &oracle.borrow());
        }
    }));
    if dice.u8(..3) == 0 {
        limit_changelogs(&cluster, dice.bool());
    }
    for _ in 0..14 {
        if dice.u8(..5) == 0 {
            make_trouble(&mut cluster, &mut dice, seed);
        }
        cluster.broker.set_poll_limit(1 << dice.u8(..8));
        for _ in 0..dice.u32(..500) {
            cluster.step().unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
            if dice.u8(..rarity) == 0 {
                oracle.borrow_mut().send(&cluster.broker, &mut dice);
                *cluster.clock.1.lock() = Some(oracle.borrow().now_ms());
            }
        }
        let node = dice.usize(..NODES);
        let fault = dice.u8(..8);
        if fault <= 2 {
            step_auditor.borrow_mut().leave(node);
        }
        match (fault, cluster.nodes.get_mut(&node)) {
            (_, None) | (0, _) => _ = cluster.start(node).unwrap(),
            (1, _) => _ = cluster.nodes.remove(&node),
            (2, _) => cluster.wipe(node),
            (3 | 4, Some(node)) => node.frozen_until_ms = cluster.clock.now_ms() + dice.i64(0..15_000),
            (5, Some(node)) => node.instance.stop(),
            (6, _) => {
                cluster.broker.compact("app-vs-", false);
                auditor.borrow_mut().note_compaction();
            }
            (_, Some(running)) if !running.instance.lifecycle.is_stopping() => {
                check_fresh(&mut cluster, node, suite, &oracle.borrow(), false, seed)
            }
            _ => {}
        }
    }
    cluster.faults.set().failures_per_thousand = 0;
    step_auditor.borrow_mut().leave(0);
    cluster.start(0).unwrap();
    // A fresh read waits for records, and not for the wall clock. After one, every task is at work.
    check_fresh(&mut cluster, 0, suite, &oracle.borrow(), false, seed);
    (0..1000).try_for_each(|_| cluster.step()).unwrap();
    check_fresh(&mut cluster, 0, suite, &oracle.borrow(), true, seed);
    for (view, relation, expected) in oracle.borrow().answers(suite) {
        let what = format!("the topic of {}, seed {seed}", view.name);
        if let Some(rows) = published(&cluster.broker, relation) {
            assert_rows(&rows, &expected, &what);
        }
    }
    let is_malformed = |headers: &Vec<(String, Option<Vec<u8>>)>| {
        headers
            .iter()
            .all(|(name, value)| name != "view" && (name != "source" || matches!(value.as_deref(), Some(b"s" | b"t"))))
    };
    let letters = cluster.broker.committed("app-dead-letters");
    assert_eq!(
        letters.iter().map(|letter| letter.headers()).filter(is_malformed).count(),
        oracle.borrow().malformed,
        "seed {seed}"
    );
    assert!(auditor.borrow().checked_reads > 0 && auditor.borrow().checked_records > 0, "seed {seed} checks nothing");
    assert!(step_auditor.borrow().checked_steps > 0, "seed {seed} checks no subscription");
    let records = suite.views.iter().flat_map(|view| cluster.broker.committed(&view.name));
    let records = records.map(|stored| (stored.offset, stored.record.value.clone())).collect();
    Outcome { records, checked_partial_rounds: auditor.borrow().checked_partial_rounds }
}

/// Most entries must then be written in parts.
fn limit_changelogs(cluster: &Cluster, is_hidden: bool) {
    cluster.faults.set().hides_configs = is_hidden;
    for changelog in cluster.plan.topics.changelogs.iter().filter(|changelog| changelog.topic.ends_with("-changelog")) {
        cluster.broker.set_topic_config(&changelog.topic, "max.message.bytes", if is_hidden { "100" } else { "200" });
    }
}

/// Runs the cluster under one kind of trouble for a while, and then ends that.
fn make_trouble(cluster: &mut Cluster, dice: &mut fastrand::Rng, seed: u64) {
    let disk =
        dice.choice(Vec::from_iter(cluster.nodes.values())).map(|node| node.instance.replicas.storage().disk.clone());
    match (dice.u8(..4), &disk) {
        (0, Some(disk)) => disk.set_full(true),
        (1, _) => cluster.faults.set().bytes_per_second = Some(dice.usize(200..5000)),
        (2, _) => cluster.faults.set().delay_ms = dice.i64(0..12_000),
        _ => cluster.faults.set().down_until_ms = i64::MAX,
    }
    for _ in 0..dice.u32(..300) {
        if cluster.faults.is_down() {
            cluster.pass(200);
        }
        cluster.step().unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    if let Some(disk) = disk {
        disk.set_full(false);
    }
    let mut faults = cluster.faults.set();
    faults.bytes_per_second = None;
    faults.delay_ms = 0;
    faults.down_until_ms = 0;
}

pub fn check_fresh(
    cluster: &mut Cluster,
    node: usize,
    suite: &Suite,
    oracle: &Oracle,
    has_clock_settled: bool,
    seed: u64,
) {
    let mut answers = oracle.answers(suite);
    answers
        .retain(|(view, relation, _)| relation.table.is_some() && (has_clock_settled || !view.sql.contains("now()")));
    let tables: Vec<&str> = answers.iter().map(|(view, ..)| view.name.as_str()).collect();
    let found = cluster.fresh(node, &tables).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    for ((view, _, expected), rows) in answers.iter().zip(found) {
        assert_rows(&comparable(rows), expected, &format!("{}, seed {seed}: {}", view.name, view.sql));
    }
}

#[test]
fn nothing_is_lost_or_counted_twice() {
    seeds(25).step_by(2).for_each(|seed| _ = simulate(seed));
}

/// The seeds are shared out, since this is the longest test, and among the last to start.
#[test]
fn nothing_is_lost_or_counted_twice_in_the_other_seeds() {
    seeds(25).skip(1).step_by(2).for_each(|seed| _ = simulate(seed));
}

#[test]
fn a_partial_round_shows_no_view_that_it_leaves_out() {
    let partial_rounds = seeds(4).map(|seed| simulate_suite(&OWN_TOPIC, 6, seed).checked_partial_rounds);
    assert!(partial_rounds.sum::<usize>() > 0, "no round was partial");
}

/// In this seed, a standby offers a state from before a commit that moved only its task's time.
#[test]
fn a_stale_read_has_one_time_for_all_tasks() {
    simulate(171);
}

/// In this one, a frozen owner wakes to a message that follows some which its successor was handed in memory.
#[test]
fn a_former_owner_does_not_take_handed_messages_for_lost() {
    simulate(2368);
}

#[test]
fn a_seed_repeats_its_run() {
    assert_eq!(simulate(7).records, simulate(7).records);
}
