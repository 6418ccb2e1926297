//! Rolling upgrades under the simulation's faults. Views are added, removed and rebuilt while input flows, and must
//! end as if they had been there from the start.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::cluster::Cluster;
use super::oracle::{Oracle, assert_rows, comparable, published};
use super::suite::{AGGREGATES, COUNTER, JOINS, Suite, TIME, View};
use super::{random_queries, seeds};
use crate::broker::memory::MemoryBroker;
use crate::runtime::Clock;

const NODES: usize = 3;

fn reads(view: &View, name: &str) -> bool {
    let read = if name == "totals_t" { ["again", name] } else { [name; 2] };
    view.sql.split([' ', ',', '(', ')']).any(|word| read.contains(&word))
}

/// Leaves some of the views to SQLite alone, and with them those that read them.
fn some_of(views: &[View], dice: &mut Rng) -> Vec<View> {
    let mut views = views.to_vec();
    views.iter_mut().filter(|_| dice.u8(..4) == 0).for_each(|view| view.sql = "-".to_owned());
    let lacks_input = |view: &View, all: &[View]| all.iter().any(|other| other.sql == "-" && reads(view, &other.name));
    while let Some(at) = views.iter().position(|view| lacks_input(view, &views)) {
        views[at].sql = "-".to_owned();
    }
    views
}

/// Three topologies, the last of which has a reader of every view, and a second revision of some.
fn topologies(seed: u64, dice: &mut Rng) -> [Suite; 3] {
    let suite = match seed % 4 {
        0 => AGGREGATES.clone(),
        1 => TIME.clone(),
        2 => JOINS.clone(),
        _ => random_queries::suite(seed),
    };
    let mut views = some_of(&suite.views[..suite.views.len() - 1], dice);
    // Expiry frees a view's rows, and leaves them in the views that read it.
    for view in views.clone().iter().filter(|view| view.sql != "-" && !view.settings.contains("retention")) {
        let name = &view.name;
        let columns = dice.choice(["*", "*", "count(*) AS n"]).unwrap();
        views.push(View::plain(&format!("{name}_read"), &format!("SELECT {columns} FROM {name}")));
    }
    let mut earlier = views.clone();
    let is_revisable = |view: &View| view.sql.contains("FROM s ") && !view.sql.contains(" _");
    for (old, new) in earlier.iter_mut().zip(&mut views).filter(|(view, _)| is_revisable(view) && dice.bool()) {
        let alias = if old.sql.contains(" s.") { "s " } else { "" };
        let skewed = format!("FROM (SELECT id + 1 AS id, w AS g, g AS w, v + 1 AS v, d, at FROM s) {alias}");
        old.sql = old.sql.replace("FROM s ", &skewed);
        new.settings = format!("revision: 2, {}", new.settings);
    }
    let second = some_of(&earlier, dice);
    let is_first = dice.bool();
    [some_of(if is_first { &second } else { &earlier }, dice), second, views].map(Suite::new)
}

/// What a table's topic replays to. A rebuild may repeat a row, or a delete, but deletes no row that was never published.
fn replayed(broker: &MemoryBroker, topic: &str) -> Vec<String> {
    let mut table = BTreeMap::new();
    for stored in broker.committed(topic) {
        let row = stored.record.value.clone().map(|row| String::from_utf8(row).unwrap());
        let before = table.insert(stored.record.key.clone().unwrap(), row.clone());
        assert!(row.is_some() || before.is_some(), "{topic} deletes a key that it never had");
    }
    comparable(table.into_values().flatten())
}

/// An instance that was away can come back with a revision that is no longer allowed.
pub fn is_outdated(failure: &str) -> bool {
    failure.contains("its state is of revision 2")
}

fn upgrade(seed: u64) {
    let mut dice = Rng::with_seed(!seed);
    let mut oracle = Oracle::default();
    let suites = topologies(seed, &mut dice);
    let last = &suites[2];
    let topics = [("s", dice.u32(1..5)), ("t", dice.u32(1..4)), ("fixed", dice.u32(1..4))];
    let mut cluster = Cluster::new(suites[0].plan.clone(), &topics, seed);
    cluster.settings.standbys = dice.usize(..2);
    cluster.settings.threads = dice.usize(1..3);
    cluster.settings.step_bytes = dice.bool().then_some(1);
    cluster.faults.set().failures_per_thousand = dice.u32(..40);
    oracle.load(last, &cluster.broker, &mut dice);
    *cluster.clock.1.lock() = Some(oracle.now_ms());
    cluster.start(0).unwrap();
    let mut builds = BTreeSet::new();
    for round in 0..18 {
        cluster.plan = suites[round / 6].plan.clone();
        cluster.broker.set_poll_limit(1 << dice.u8(..8));
        let node = dice.usize(..NODES);
        match (dice.u8(..6), cluster.nodes.get_mut(&node)) {
            (_, None) | (0..3, _) => _ = cluster.start(node).unwrap(),
            (3, _) => cluster.wipe(node),
            (4, Some(node)) => node.frozen_until_ms = cluster.clock.now_ms() + dice.i64(0..15_000),
            (_, Some(node)) => node.instance.stop(),
        }
        for _ in 0..dice.u32(..600) {
            assert_eq!(cluster.step().err().filter(|failure| !is_outdated(failure)), None, "seed {seed}");
            if dice.u8(..40) == 0 {
                oracle.send(&cluster.broker, &mut dice);
                *cluster.clock.1.lock() = Some(oracle.now_ms());
            }
            for plan in cluster.nodes.values().map(|node| &node.instance.plan) {
                if builds.insert((String::new(), plan.epoch)) {
                    builds.extend(plan.declared().map(|(_, relation)| (relation.name.clone(), relation.epoch)));
                }
            }
        }
    }
    cluster.faults.set().failures_per_thousand = 0;
    cluster.nodes.retain(|_, node| node.instance.requested_plan.definition == last.plan.definition);
    cluster.start(0).unwrap();
    let has_changed = |cluster: &Cluster| cluster.nodes.values().all(|node| node.instance.runs_own_topology());
    cluster.run_until(|cluster| has_changed(cluster).then_some(())).unwrap();
    cluster.fresh(0, &[COUNTER]).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    (0..1000).try_for_each(|_| cluster.step()).unwrap();

    let plan = cluster.nodes[&0].instance.plan.clone();
    builds.extend(plan.declared().map(|(_, relation)| (relation.name.clone(), relation.epoch)));
    for (view, relation, expected) in oracle.answers(last) {
        let what = format!("{}, seed {seed}: {}", view.name, view.sql);
        if relation.table.is_some() {
            assert_rows(&comparable(cluster.fresh(0, &[&view.name]).unwrap().remove(0)), &expected, &what);
        }
        let rows = match (&relation.output, &relation.table) {
            _ if builds.iter().filter(|(name, _)| *name == view.name).count() == 1 => {
                published(&cluster.broker, relation)
            }
            (Some(output), Some(_)) => Some(replayed(&cluster.broker, &output.name)),
            _ => None,
        };
        if let Some(rows) = rows {
            assert_rows(&rows, &expected, &format!("the topic of {what}"));
        }
    }
}

#[test]
fn views_that_come_later_end_as_if_they_had_been_there() {
    seeds(8).for_each(upgrade);
}
