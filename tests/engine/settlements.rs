//! Revisions and moves to more tasks, under the simulation's faults and with its check of every read and published record.
//!
//! A revision here has the SQL that it had, so the answers stay the same, and so must every stream's topic.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;

use super::backups::replayed;
use super::cluster::Cluster;
use super::oracle::{Oracle, assert_rows, published};
use super::prefixes::Auditor;
use super::simulation::check_fresh;
use super::suite::{AGGREGATES, ANALYTICS, COUNTER, JOINS, OWN_TOPIC, Suite, TIME};
use super::{plan, random_queries, seeds};
use crate::broker::{Broker, Partition};
use crate::plan::Plan;
use crate::runtime::Clock;

const NODES: usize = 3;

struct Run {
    seed: u64,
    dice: Rng,
    suite: Suite,
    oracle: Rc<RefCell<Oracle>>,
    cluster: Cluster,
    auditor: Rc<RefCell<Auditor>>,
    topics: [(&'static str, u32); 3],
    is_input_paused: bool,
}

impl Run {
    fn start(seed: u64) -> Self {
        let suite = match seed % 6 {
            0 => AGGREGATES.clone(),
            1 => TIME.clone(),
            2 => JOINS.clone(),
            3 => ANALYTICS.clone(),
            4 => OWN_TOPIC.clone(),
            _ => random_queries::suite(seed),
        };
        let mut dice = Rng::with_seed(!seed);
        let mut oracle = Oracle::default();
        let topics = [("s", dice.u32(1..5)), ("t", dice.u32(1..4)), ("fixed", dice.u32(1..4))];
        let mut cluster = Cluster::new(with_tasks(&suite.plan, dice.u32(1..3)), &topics, seed);
        cluster.settings.standbys = dice.usize(..2);
        cluster.settings.threads = dice.usize(1..3);
        cluster.settings.step_bytes = dice.bool().then_some(1);
        oracle.load(&suite, &cluster.broker, &mut dice);
        *cluster.clock.1.lock() = Some(oracle.now_ms());
        (0..2).for_each(|node| _ = cluster.start(node).unwrap());
        let mut auditor = Auditor::new(&suite, &cluster, seed);
        auditor.reads_standbys = false;
        let auditor = Rc::new(RefCell::new(auditor));
        let oracle = Rc::new(RefCell::new(oracle));
        cluster.after_step = Some(Box::new({
            let auditor = auditor.clone();
            let oracle = oracle.clone();
            move |cluster| auditor.borrow_mut().check(cluster, &oracle.borrow())
        }));
        let mut run = Self { seed, dice, suite, oracle, cluster, auditor, topics, is_input_paused: false };
        run.work(1500);
        run
    }

    fn work(&mut self, steps: u32) {
        for _ in 0..steps {
            self.cluster.step().unwrap_or_else(|failure| panic!("seed {}: {failure}", self.seed));
            if self.dice.u8(..40) == 0 && !self.is_input_paused {
                self.oracle.borrow_mut().send(&self.cluster.broker, &mut self.dice);
                *self.cluster.clock.1.lock() = Some(self.oracle.borrow().now_ms());
            }
        }
    }

    /// Restarts every instance with a plan, and makes trouble until the application has settled on it.
    fn deploy(&mut self, plan: Arc<Plan>) {
        self.cluster.plan = plan;
        self.cluster.faults.set().failures_per_thousand = self.dice.u32(..20);
        for node in 0..NODES {
            self.cluster.start(node).unwrap();
        }
        let is_settled = |cluster: &Cluster| {
            cluster
                .nodes
                .values()
                .any(|node| node.instance.runs_own_topology() && node.instance.plan.settlement().is_none())
        };
        for trouble in 0.. {
            assert!(trouble < 400, "seed {} does not settle", self.seed);
            // With the least step, a table can gain rows faster than it is compared with its topic.
            self.is_input_paused = trouble > 30;
            let steps = self.dice.u32(..500);
            self.work(steps);
            if is_settled(&self.cluster) {
                break;
            }
            let node = self.dice.usize(..NODES);
            match self.dice.u8(..6 + trouble.min(60) as u8) {
                0 => self.cluster.wipe(node),
                1 => {
                    self.cluster.nodes.get_mut(&node).unwrap().frozen_until_ms =
                        self.cluster.clock.now_ms() + self.dice.i64(0..12_000)
                }
                2 => _ = self.cluster.nodes.remove(&node),
                _ => {}
            }
            if !self.cluster.nodes.contains_key(&node) {
                self.cluster.start(node).unwrap();
            }
        }
        self.cluster.faults.set().failures_per_thousand = 0;
        self.is_input_paused = false;
        let checked_reads = self.auditor.borrow().checked_reads;
        self.work(1500);
        check_fresh(&mut self.cluster, 0, &self.suite, &self.oracle.borrow(), false, self.seed);
        self.work(300);
        assert!(self.auditor.borrow().checked_reads > checked_reads, "seed {} checks nothing", self.seed);
    }

    fn trim_sources(&mut self) {
        self.cluster.catch_up(0).unwrap();
        for (topic, count) in self.topics {
            let ends = (0..count).map(|index| (Partition::new(&topic.into(), index), i64::MAX));
            self.cluster.broker.trim(&Vec::from_iter(ends)).unwrap();
        }
    }

    fn check_end(mut self) {
        let Self { seed, suite, oracle, cluster, .. } = &mut self;
        let oracle = &*oracle.borrow();
        check_fresh(cluster, 0, suite, oracle, false, *seed);
        cluster.run_for(8000);
        check_fresh(cluster, 0, suite, oracle, true, *seed);
        for (view, relation, expected) in oracle.answers(suite).into_iter().filter(|(_, it, _)| it.output.is_some()) {
            let rows = match relation.table {
                Some(_) => replayed(cluster, &view.name),
                None => published(&cluster.broker, relation).unwrap(),
            };
            assert_rows(&rows, &expected, &format!("the topic of {}, seed {seed}: {}", view.name, view.sql));
        }
    }
}

fn with_tasks(like: &Plan, tasks: u32) -> Arc<Plan> {
    plan(&format!("tasks: {tasks}\n{}", like.definition.text))
}

#[test]
fn state_moves_to_more_tasks_with_no_need_of_the_sources() {
    for seed in seeds(6) {
        let mut run = Run::start(seed);
        let mut tasks = run.cluster.nodes[&0].instance.tasks();
        for _ in 0..run.dice.u8(1..3) {
            run.trim_sources();
            tasks *= run.dice.u32(2..4);
            run.deploy(with_tasks(&run.suite.plan, tasks));
            assert_eq!(run.cluster.nodes[&0].instance.tasks(), tasks);
        }
        run.check_end();
    }
}

#[test]
fn a_revision_takes_over_with_no_row_lost_or_published_twice() {
    for seed in seeds(6) {
        let mut run = Run::start(seed);
        let mut views = run.suite.views.clone();
        views.retain(|view| view.name != COUNTER);
        // The old views then need the stream's former columns.
        let widens_column = run.dice.bool();
        for view in views.iter_mut().filter(|_| widens_column || run.dice.u8(..3) > 0) {
            view.settings = format!("revision: 2, {}", view.settings);
        }
        let tasks = run.cluster.nodes[&0].instance.tasks() * run.dice.u32(1..3);
        let mut text = Suite::new(views).plan.definition.text.clone();
        if widens_column {
            text = text.replacen("v: int", "v: bigint", 1);
        }
        run.deploy(with_tasks(&plan(&text), tasks));
        run.check_end();
    }
}
