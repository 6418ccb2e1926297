//! Instances on one thread, stepped in an order that the dice choose.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::flaky::{Faults, Flaky};
use crate::broker::memory::MemoryBroker;
use crate::broker::{Broker, TopicSpec};
use crate::plan::Plan;
use crate::read::{Goal, Query, Read, Scope, Wait, row_texts};
use crate::runtime::{
    Accepted, Activity, Actor, Agreement, Clock, DeployRequest, Deployment, Instance, Settings, actor, actor_count,
    moment_at, prepare,
};
use crate::state::StateDirectory;
use crate::task::{Failure, Moment};

/// Milliseconds since the epoch: for the runtime, and for `now()` in views where that is set apart.
#[derive(Default)]
pub struct ManualClock(AtomicI64, pub Mutex<Option<i64>>);

impl ManualClock {
    /// Gives the time after it.
    pub fn pass(&self, millis: i64) -> i64 {
        self.0.fetch_add(millis, Ordering::Relaxed) + millis
    }
}

impl Clock for ManualClock {
    fn now_ms(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.now_ms() as u64)
    }

    fn moment(&self) -> Moment {
        moment_at(self.1.lock().unwrap_or(self.now_ms()))
    }
}

pub struct Node {
    actors: Vec<Box<dyn Actor>>,
    pub instance: Arc<Instance>,
    pub frozen_until_ms: i64,
}

type Check = Box<dyn FnMut(&Cluster)>;

pub struct Cluster {
    /// Removing one is `kill -9`.
    pub nodes: BTreeMap<usize, Node>,
    pub plan: Arc<Plan>,
    pub settings: Settings,
    pub broker: MemoryBroker,
    pub clock: Arc<ManualClock>,
    pub faults: Faults,
    pub dice: Rng,
    /// Is called after every step.
    pub after_step: Option<Check>,
    folder: TempDir,
}

impl Cluster {
    pub fn new(plan: Arc<Plan>, topics: &[(&str, u32)], seed: u64) -> Self {
        let broker = MemoryBroker::default();
        let mut dice = Rng::with_seed(seed);
        let topics = topics.iter().map(|&(name, partitions)| TopicSpec::new(name, partitions));
        broker.create_topics(&Vec::from_iter(topics)).unwrap();
        let settings = Settings {
            schemas: Arc::default(),
            threads: 2,
            memory: 64 << 20,
            commit_interval: Duration::from_millis(100),
            step_bytes: None,
            standbys: 0,
            accept_data_loss: false,
            address: String::new(),
        };
        let clock = Arc::<ManualClock>::default();
        let faults = Faults::new(dice.fork(), clock.clone(), broker.clone());
        Self {
            nodes: BTreeMap::new(),
            plan,
            settings,
            broker,
            clock,
            faults,
            dice,
            after_step: None,
            folder: TempDir::new().unwrap(),
        }
    }

    pub fn folder(&self, node: usize) -> PathBuf {
        self.folder.path().join(node.to_string())
    }

    pub fn wipe(&mut self, node: usize) {
        self.nodes.remove(&node);
        _ = std::fs::remove_dir_all(self.folder(node));
    }

    pub fn start(&mut self, node: usize) -> Result<Arc<Instance>, Failure> {
        self.nodes.remove(&node);
        let broker = Arc::new(Flaky(self.broker.clone(), self.faults.clone()));
        let directory = StateDirectory::lock(&self.folder(node), "app", &format!("i{}", self.dice.u32(..)))?;
        let deployment = self.deploy(&self.plan, &*broker, self.request(&directory.instance, Agreement::Unknown))?;
        Ok(self.run(node, Instance::new(deployment, self.settings.clone(), directory, broker, self.clock.clone())?))
    }

    pub fn deploy(&self, plan: &Arc<Plan>, broker: &dyn Broker, request: DeployRequest) -> Result<Deployment, Failure> {
        for _ in 0..1000 {
            match prepare(plan, broker, request, &|_| Ok(())) {
                // It has waited in real time for a dead instance's transaction, which times out only in ours.
                Err(Failure::Retry(reason)) if reason.ends_with("read to its end") => {
                    self.broker.wait(self.clock.pass(11_000));
                }
                Err(Failure::Retry(_)) => {}
                outcome => return outcome,
            }
        }
        panic!("the deployment never succeeds")
    }

    fn request<'a>(&self, instance: &'a str, agreement: Agreement) -> DeployRequest<'a> {
        let accepted = Accepted { data_loss: self.settings.accept_data_loss, old_results: false };
        DeployRequest { instance, agreement, accepted }
    }

    fn run(&mut self, node: usize, instance: Arc<Instance>) -> Arc<Instance> {
        let actors = (0..actor_count(&instance)).map(|number| actor(instance.clone(), number)).collect();
        self.nodes.insert(node, Node { actors, instance: instance.clone(), frozen_until_ms: 0 });
        instance
    }

    pub fn pass(&mut self, millis: i64) {
        self.broker.set_time(self.clock.pass(millis));
    }

    /// One step of one actor. Gives the reason if its instance has just ended in failure.
    pub fn step(&mut self) -> Result<(), String> {
        self.pass(8);
        let Some(id) = self.dice.choice(self.nodes.keys().copied().collect::<Vec<_>>()) else { return Ok(()) };
        let node = self.nodes.get_mut(&id).unwrap();
        let at = self.dice.usize(..node.actors.len());
        if node.frozen_until_ms <= self.clock.now_ms() && node.actors[at].step() == Activity::Finished {
            node.actors.remove(at);
        }
        let ended = node.actors.is_empty().then(|| self.nodes.remove(&id)).flatten();
        if let Some(mut after_step) = self.after_step.take() {
            after_step(self);
            self.after_step = Some(after_step);
        }
        if let Some((old, agreement)) =
            ended.as_ref().and_then(|node| Some((&node.instance, node.instance.lifecycle.succession()?)))
        {
            let next = self
                .deploy(&old.requested_plan, &*old.broker, self.request(old.id(), agreement))
                .and_then(|next| old.successor(next));
            self.run(id, next.map_err(|failure| failure.to_string())?);
        }
        ended.and_then(|node| node.instance.lifecycle.failure().map(ToString::to_string)).map_or(Ok(()), Err)
    }

    pub fn run_for(&mut self, millis: i64) {
        let end_ms = self.clock.now_ms() + millis;
        while self.clock.now_ms() < end_ms {
            self.step().unwrap();
        }
    }

    pub fn run_until<T>(&mut self, mut done: impl FnMut(&Self) -> Option<T>) -> Result<T, String> {
        // Injected failures and the least step slow the cluster down without stopping it.
        let is_slow = self.faults.set().failures_per_thousand > 0 || self.settings.step_bytes == Some(1);
        let most_steps = if is_slow { 1_000_000 } else { 100_000 };
        for _ in 0..most_steps {
            match done(self) {
                Some(value) => return Ok(value),
                None => self.step()?,
            }
        }
        let cluster = self.nodes.values().next().map(|node| &node.instance.cluster);
        let state = cluster.map(|cluster| (cluster.round_status().waits_for, cluster.checkpoints().clone()));
        Err(format!("the cluster did not converge: {state:?}"))
    }

    pub fn stop_when(&mut self, node: usize, condition: impl Fn(&Self) -> bool) {
        self.run_until(|cluster| condition(cluster).then_some(())).unwrap();
        self.stop(node);
    }

    pub fn stop(&mut self, node: usize) {
        self.nodes[&node].instance.stop();
        self.run_until(|cluster| (!cluster.nodes.contains_key(&node)).then_some(())).unwrap();
    }

    /// `fresh=true` reads through `node`, in small pages. Each task is read from any instance that will answer.
    pub fn fresh(&mut self, node: usize, views: &[&str]) -> Result<Vec<Vec<String>>, String> {
        let sequences = self.catch_up(node)?;
        self.run_until(|cluster| views.iter().map(|view| cluster.list(view, &sequences)).collect())
    }

    /// Gives the least sequence at which a fresh read may see each task.
    pub fn catch_up(&mut self, node: usize) -> Result<Vec<u64>, String> {
        loop {
            let instance = self.nodes[&node].instance.clone();
            let mut wait = Wait::new(&instance, None, Goal { fresh: true, after: Vec::new() }).unwrap();
            let is_succeeded = |cluster: &Self| !Arc::ptr_eq(&instance, &cluster.nodes[&node].instance);
            let outcome =
                |cluster: &Self| if is_succeeded(cluster) { Some(None) } else { wait.poll(&instance).ok()?.map(Some) };
            if let Some(sequences) = self.run_until(outcome)? {
                return Ok(sequences);
            }
        }
    }

    pub fn answer<Q: Query>(&self, query: &Q, sequences: &[u64]) -> Option<Q::Answer> {
        let (_, tasks) = query.locate(&self.nodes.values().next()?.instance).unwrap();
        let share = |task: u32| {
            let scope = Scope { allow_stale: false, tasks: vec![(task, sequences[task as usize])], ..Scope::default() };
            self.nodes.values().find_map(|node| query.answer_here(&node.instance, &scope).ok())
        };
        query.merge(tasks.map(share).collect::<Option<_>>()?).ok()
    }

    fn list(&self, view: &str, sequences: &[u64]) -> Option<Vec<String>> {
        let mut read = Read { view: view.to_owned(), limit: 4, ..Read::default() };
        let mut rows = Vec::new();
        loop {
            let page = self.answer(&read, sequences)?;
            read.cursor = page.cursors.last().cloned();
            rows.extend(row_texts(&page.rows));
            if !page.has_more {
                return Some(rows);
            }
        }
    }
}
