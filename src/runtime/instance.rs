//! Builds an instance's parts. An actor gets only those that it uses.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::append::batcher::OffsetTrust;
use super::cluster::state::ClusterState;
use super::cluster::worker_assignments::WorkerAssignments;
use super::deploy::Deployment;
use super::deploy::manifest::Manifest;
use super::lifecycle::Lifecycle;
use super::local::lease;
use super::local::replica::TaskReplica;
use super::local::replicas::Replicas;
use super::monitoring::health::{Health, Subject};
use super::monitoring::metrics::Metrics;
use super::monitoring::report::{Monitored, Monitoring};
use super::topic_state::TopicState;
use super::waker::Waker;
use super::{Clock, Role, Settings};
use crate::broker::Broker;
use crate::exchange::Partitioner;
use crate::plan::{Plan, RelationId, Settlement};
use crate::sql;
use crate::state::{StateDirectory, Storage};
use crate::task::{Backfill, Destination, Failure, HistorySettings};

pub struct Instance {
    /// What the manifest says to run.
    pub plan: Arc<Plan>,
    /// What the instance was started with.
    pub requested_plan: Arc<Plan>,
    pub settings: Arc<Settings>,
    pub manifest: Arc<Manifest>,
    pub partitioner: Partitioner,
    pub broker: Arc<dyn Broker>,
    pub clock: Arc<dyn Clock>,
    pub directory: Arc<StateDirectory>,
    pub replicas: Arc<Replicas>,
    pub cluster: Arc<ClusterState>,
    pub topics: Arc<TopicState>,
    pub lifecycle: Arc<Lifecycle>,
    pub monitoring: Monitoring,
    pub epochs: Epochs,
    pub(super) workers: Workers,
}

/// The same instance before and after a change of topology.
pub struct Epochs {
    /// For the reads that have begun there.
    pub predecessor: Mutex<Option<Arc<Instance>>>,
    pub successor: OnceLock<Weak<Instance>>,
    ends_in_settlement: bool,
}

/// What the workers share with each other.
pub(super) struct Workers {
    /// There are no more than there are tasks.
    wanted: usize,
    pub waker: Arc<Waker>,
    pub assignments: Arc<WorkerAssignments>,
    pub offset_trust: Arc<OffsetTrust>,
    pub destination: Option<Arc<Destination>>,
}

/// What an instance keeps on disk, and passes on to its successor.
struct LocalState {
    directory: Arc<StateDirectory>,
    storage: Arc<Storage>,
    replicas: Vec<TaskReplica>,
    metrics: Option<Arc<Metrics>>,
}

impl LocalState {
    fn open(
        Deployment { plan, manifest, .. }: &Deployment,
        settings: &Settings,
        directory: Arc<StateDirectory>,
    ) -> Result<Self, Failure> {
        let (root, others) = directory.incarnation(&manifest.incarnation(plan));
        for other in others.iter().filter(|other| manifest.obsolete_incarnations().all(|id| !other.ends_with(id))) {
            tracing::warn!(
                "{} holds state whose topics no longer exist; it is not used, and can be deleted",
                other.display()
            );
        }
        let storage = Arc::new(Storage::new(root, settings.storage_budget(), manifest.tasks)?);
        Ok(Self { directory, storage, replicas: (0..manifest.tasks).map(TaskReplica::new).collect(), metrics: None })
    }
}

fn destination(plan: &Plan, manifest: &Manifest) -> Result<Option<Arc<Destination>>, Failure> {
    let Some(Settlement::Move(tasks)) = plan.settlement() else { return Ok(None) };
    let plan = sql::settled(plan).map_err(Failure::Fatal)?;
    Ok(Some(Arc::new(Destination { partitioner: Partitioner { tasks, ..manifest.partitioner(&plan) }, plan })))
}

impl Instance {
    pub fn new(
        deployment: Deployment,
        settings: Settings,
        directory: StateDirectory,
        broker: Arc<dyn Broker>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Self>, Failure> {
        let local = LocalState::open(&deployment, &settings, Arc::new(directory))?;
        Self::assemble(deployment, settings, local, broker, clock)
    }

    /// The same instance in a later epoch, once its actors have finished. Its stores stay open, unless the state has moved.
    pub fn successor(self: &Arc<Self>, deployment: Deployment) -> Result<Arc<Self>, Failure> {
        let Deployment { plan, manifest, .. } = &deployment;
        let mut local = if manifest.incarnation(plan) == self.manifest.incarnation(&self.plan) {
            let replicas = self.replicas.iter().map(|replica| replica.successor(&self.plan, plan)).collect();
            LocalState {
                directory: self.directory.clone(),
                storage: self.replicas.storage().clone(),
                replicas,
                metrics: None,
            }
        } else if manifest.tasks > self.tasks() && plan.epoch > self.plan.epoch {
            LocalState::open(&deployment, &self.settings, self.directory.clone())?
        } else {
            return Err(Failure::Fatal("the application was reset while it was changing its topology".to_owned()));
        };
        local.metrics = Some(self.monitoring.metrics.clone());
        let settings = Settings { threads: self.workers.wanted, ..(*self.settings).clone() };
        let successor = Self::assemble(deployment, settings, local, self.broker.clone(), self.clock.clone())?;
        if self.monitoring.health.has_worked() {
            successor.monitoring.health.note_commit();
        }
        *self.epochs.predecessor.lock() = None;
        *successor.epochs.predecessor.lock() = Some(self.clone());
        _ = self.epochs.successor.set(Arc::downgrade(&successor));
        Ok(successor)
    }

    fn assemble(
        Deployment { plan, own, manifest, topic_settings }: Deployment,
        settings: Settings,
        LocalState { directory, storage, replicas, metrics }: LocalState,
        broker: Arc<dyn Broker>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Self>, Failure> {
        let wanted_threads = settings.threads;
        let settings = Arc::new(Settings { threads: wanted_threads.clamp(1, manifest.tasks as usize), ..settings });
        let partitioner = manifest.partitioner(&plan);
        let waker = Arc::new(Waker::default());
        let health = Arc::new(Health::new(clock.uptime()));
        let cluster = Arc::new(ClusterState::new(&plan, manifest.tasks, clock.clone(), waker.clone()));
        let replicas = Arc::new(Replicas::new(replicas, partitioner.clone(), storage));
        let topics = Arc::new(TopicState::new(plan.clone(), broker.clone(), clock.clone(), topic_settings));
        let manifest = Arc::new(manifest);
        let monitored = Monitored {
            plan: plan.clone(),
            manifest: manifest.clone(),
            partitioner: partitioner.clone(),
            clock: clock.clone(),
            replicas: replicas.clone(),
            cluster: cluster.clone(),
            topics: topics.clone(),
            runs_own_topology: own.definition == plan.definition,
        };
        let metrics = metrics.map_or_else(|| Metrics::new(&plan), |earlier| earlier.continued(&plan));
        Ok(Arc::new(Self {
            lifecycle: Arc::new(Lifecycle::new(clock.clone(), waker.clone(), health.clone(), cluster.clone())),
            monitoring: Monitoring::new(monitored, metrics, health),
            epochs: Epochs {
                predecessor: Mutex::default(),
                successor: OnceLock::new(),
                ends_in_settlement: plan.settlement().is_some(),
            },
            workers: Workers {
                wanted: wanted_threads,
                assignments: Arc::new(WorkerAssignments::new(settings.threads, waker.clone())),
                waker,
                offset_trust: Arc::default(),
                destination: destination(&plan, &manifest)?,
            },
            plan,
            requested_plan: own,
            settings,
            manifest,
            partitioner,
            broker,
            clock,
            directory,
            replicas,
            cluster,
            topics,
        }))
    }

    pub fn id(&self) -> &str {
        &self.directory.instance
    }

    pub fn tasks(&self) -> u32 {
        self.manifest.tasks
    }

    /// Instances that read only format 1 know nothing of rounds, and may still be in the group.
    pub fn has_rounds(&self) -> bool {
        self.manifest.format > 1
    }

    pub fn task_of(&self, partition: i32) -> u32 {
        self.partitioner.reader_of(partition)
    }

    pub fn stop(&self) {
        self.lifecycle.stop();
    }

    pub fn runs_own_topology(&self) -> bool {
        self.requested_plan.definition == self.plan.definition
    }

    /// After a settlement, the predecessor has the newest state to show until every task has started again.
    pub fn stand_in(&self) -> Option<Arc<Self>> {
        let has_settled =
            |earlier: &Arc<Self>| earlier.epochs.ends_in_settlement && earlier.plan.definition == self.plan.definition;
        let predecessor = self.epochs.predecessor.lock().clone();
        predecessor.filter(has_settled).filter(|_| !self.cluster.have_all_started())
    }

    /// `None` if the relation has no backfill under way.
    pub fn backfill(&self, relation: RelationId) -> Option<Backfill> {
        Backfill::of(&self.plan, relation, &self.cluster.checkpoints())
    }

    /// Whether it has joined the group, and all its own tasks are running.
    pub fn is_ready(&self) -> bool {
        let is_waiting = |replica: &TaskReplica| {
            let status = replica.status();
            status.role == Role::Active && !status.is_current
        };
        !self.has_withdrawn() && self.cluster.assignment().is_some() && !self.replicas.iter().any(is_waiting)
    }

    /// Whether it is stopping for good.
    pub fn is_leaving(&self) -> bool {
        self.lifecycle.is_stopping() && self.lifecycle.succession().is_none()
    }

    pub fn has_withdrawn(&self) -> bool {
        self.is_leaving() || self.monitoring.health.has(&Subject::Disk)
    }

    /// Whether it is between two assignments.
    pub fn is_rebalancing(&self) -> bool {
        self.lifecycle.is_stopping() || self.monitoring.health.has(&Subject::Group)
    }

    pub fn lapse_of_lease(&self, task: u32) -> Option<Duration> {
        lease::lapse(&self.replicas[task as usize], self.clock.uptime(), &self.workers.waker)
    }

    /// `None` if no history can be recorded.
    pub fn history_settings(&self) -> Option<HistorySettings> {
        self.topics.settings().history.filter(|_| self.has_rounds())
    }

    /// Has a task begin to record a view's history.
    pub fn request_history(&self, task: u32, relation: RelationId) {
        self.replicas[task as usize].followers.lock().await_history(relation);
        self.workers.waker.wake_workers();
    }
}
