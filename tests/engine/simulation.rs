//! Several instances under crashes between any two steps, lost disks, freezes, failed calls, unknown
//! commit outcomes and rebalances. Safety is checked throughout, and convergence at the end.

use super::cluster::Cluster;
use super::oracle::{Oracle, PLAN, VIEWS, comparable, published};
use super::seeds;
use crate::broker::Record;
use crate::query::{Read, Selection};
use crate::runtime::Clock;

const NODES: usize = 3;

/// Gives every record on the views' topics.
fn simulate(seed: u64) -> Vec<(i64, Option<Vec<u8>>)> {
    let mut dice = fastrand::Rng::with_seed(!seed);
    let (mut cluster, mut oracle) =
        (Cluster::new(PLAN.clone(), &[("s", dice.u32(1..5)), ("t", dice.u32(1..4))], seed), Oracle::default());
    (cluster.settings.standbys, cluster.settings.threads) = (dice.usize(..2), dice.usize(1..3));
    cluster.faults.0.lock().1 = dice.u32(..60);
    cluster.start(0).unwrap();
    for _ in 0..14 {
        cluster.broker.set_poll_limit(1 << dice.u8(..8));
        for _ in 0..dice.u32(..500) {
            cluster.step().unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
            if dice.u8(..25) == 0 {
                oracle.send(&cluster.broker, &mut dice);
            }
            check_reads_are_committed(&cluster, seed);
        }
        let node = dice.usize(..NODES);
        match (dice.u8(..8), cluster.nodes.get_mut(&node)) {
            (_, None) | (0, _) => _ = cluster.start(node).unwrap(),
            (1, _) => _ = cluster.nodes.remove(&node),
            (2, _) => cluster.wipe(node),
            (3 | 4, Some(node)) => node.frozen_until_ms = cluster.clock.now_ms() + dice.i64(0..15_000),
            (5, Some(node)) => node.instance.stop(),
            (6, _) => cluster.broker.compact("app-vs-", false),
            (_, Some(running)) if !running.instance.is_stopping() => check_fresh(&mut cluster, node, &oracle, seed),
            _ => {}
        }
    }
    cluster.faults.0.lock().1 = 0;
    cluster.start(0).unwrap();
    check_fresh(&mut cluster, 0, &oracle, seed);
    for (view, expected) in oracle.answers().into_iter().filter(|(view, _)| *view != "keyless") {
        assert_eq!(published(&cluster.broker, view), expected, "the topic of {view}, seed {seed}");
    }
    let letters = cluster.broker.committed("app-dead-letters");
    assert_eq!(
        letters.iter().filter(|letter| letter.headers().iter().all(|(name, _)| name != "view")).count(),
        oracle.malformed,
        "seed {seed}"
    );
    VIEWS
        .iter()
        .flat_map(|[view, ..]| cluster.broker.committed(view))
        .map(|stored| (stored.offset, stored.record.value.clone()))
        .collect()
}

fn check_fresh(cluster: &mut Cluster, node: usize, oracle: &Oracle, seed: u64) {
    let (tables, expected): (Vec<_>, Vec<_>) =
        oracle.answers().into_iter().filter(|(view, _)| *view != "rows_s").unzip();
    let found = cluster.fresh(node, &tables).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    for ((view, expected), rows) in tables.iter().zip(expected).zip(found) {
        assert_eq!(comparable(rows), expected, "{view}, seed {seed}");
    }
}

/// Whatever any instance serves, a standby or a zombie too, was committed to the view's topic.
fn check_reads_are_committed(cluster: &Cluster, seed: u64) {
    let mut read =
        Read { view: "everything_s".to_owned(), key: Some(Vec::new()), limit: 1, allow_stale: true, ..Read::default() };
    let selection = Selection::new(&cluster.plan, &read).unwrap();
    for node in cluster.nodes.values() {
        read.tasks = selection.tasks(node.instance.tasks()).map(|task| (task, 0)).collect();
        for (_, row) in selection.read_here(&node.instance, &read).unwrap_or_default().rows {
            let is_committed = cluster
                .broker
                .partitions(&read.view)
                .concat()
                .iter()
                .any(|stored| stored.value() == Some(row.as_bytes()));
            assert!(is_committed, "seed {seed}: {row} was served, and never committed");
        }
    }
}

#[test]
fn nothing_is_lost_or_counted_twice() {
    seeds(40).for_each(|seed| _ = simulate(seed));
}

#[test]
fn a_seed_repeats_its_run() {
    assert_eq!(simulate(7), simulate(7));
}
