//! Builds an instance's parts, and answers for them to readers and commands. An actor gets only the parts that it uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use typed_index_collections::TiVec;

use super::append::batcher::OffsetTrust;
use super::append::submit::submit;
use super::cluster::state::ClusterState;
use super::cluster::worker_assignments::WorkerAssignments;
use super::deploy::Deployment;
use super::deploy::manifest::Manifest;
use super::lifecycle::Lifecycle;
use super::local::lease;
use super::local::replica::TaskReplica;
use super::local::replicas::Replicas;
use super::monitoring::gauges::Gauges;
use super::monitoring::health::{Health, Subject};
use super::monitoring::metrics::Metrics;
use super::monitoring::sizes::Sizes;
use super::monitoring::source_warnings::SourceWarnings;
use super::monitoring::sources;
use super::topic_state::TopicState;
use super::waker::Waker;
use super::{Clock, PartitionStatus, Role, Settings, SinkStatus};
use crate::broker::{Broker, Partition, ProduceBatch, ProducerRecord};
use crate::exchange::Partitioner;
use crate::plan::{Plan, RelationId, Settlement};
use crate::sql;
use crate::state::{StateDirectory, Storage};
use crate::task::{Append, Backfill, DeadLetter, Destination, Failure, Halt, HistorySettings, Outcome};

/// Kafka is asked every two seconds.
const USUAL_SILENCE: Duration = Duration::from_secs(5);

pub struct Instance {
    /// What the manifest says to run.
    pub plan: Arc<Plan>,
    /// What the instance was started with.
    pub own: Arc<Plan>,
    pub settings: Arc<Settings>,
    pub manifest: Arc<Manifest>,
    pub partitioner: Partitioner,
    pub broker: Arc<dyn Broker>,
    pub clock: Arc<dyn Clock>,
    pub metrics: Arc<Metrics>,
    pub replicas: Arc<Replicas>,
    pub storage: Arc<Storage>,
    pub directory: Arc<StateDirectory>,
    pub cluster: Arc<ClusterState>,
    pub lifecycle: Arc<Lifecycle>,
    pub health: Arc<Health>,
    pub sizes: Sizes,
    /// Those that run here.
    pub sinks: Mutex<BTreeMap<RelationId, SinkStatus>>,
    /// The same instance in its last epoch, for the reads that have begun there.
    pub predecessor: Mutex<Option<Arc<Self>>>,
    pub successor: OnceLock<Weak<Self>>,
    /// It has no more than there are tasks.
    wanted_threads: usize,
    is_own: bool,
    has_settlement: bool,
    pub(super) destination: Option<Arc<Destination>>,
    pub(super) waker: Arc<Waker>,
    pub(super) workers: Arc<WorkerAssignments>,
    pub(super) topics: Arc<TopicState>,
    pub(super) offset_trust: Arc<OffsetTrust>,
    /// By source.
    pub(super) source_warnings: Arc<TiVec<RelationId, SourceWarnings>>,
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
            LocalState { directory: self.directory.clone(), storage: self.storage.clone(), replicas, metrics: None }
        } else if manifest.tasks > self.tasks() && plan.epoch > self.plan.epoch {
            LocalState::open(&deployment, &self.settings, self.directory.clone())?
        } else {
            return Err(Failure::Fatal("the application was reset while it was changing its topology".to_owned()));
        };
        local.metrics = Some(self.metrics.clone());
        let settings = Settings { threads: self.wanted_threads, ..(*self.settings).clone() };
        let successor = Self::assemble(deployment, settings, local, self.broker.clone(), self.clock.clone())?;
        if self.health.has_worked() {
            successor.health.note_commit();
        }
        *self.predecessor.lock() = None;
        *successor.predecessor.lock() = Some(self.clone());
        _ = self.successor.set(Arc::downgrade(&successor));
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
        let source_warnings = plan.declared_sources().iter().zip(&plan.relations).map(SourceWarnings::new).collect();
        let replicas = Arc::new(Replicas::new(replicas, partitioner.clone(), storage.clone()));
        Ok(Arc::new(Self {
            sizes: Sizes::new(plan.clone(), clock.clone(), replicas.clone()),
            sinks: Mutex::default(),
            destination: destination(&plan, &manifest)?,
            predecessor: Mutex::default(),
            successor: OnceLock::new(),
            wanted_threads,
            is_own: own.definition == plan.definition,
            has_settlement: plan.settlement().is_some(),
            metrics: Arc::new(metrics.map_or_else(|| Metrics::new(&plan), |earlier| earlier.continued(&plan))),
            replicas,
            lifecycle: Arc::new(Lifecycle::new(clock.clone(), waker.clone(), health.clone(), cluster.clone())),
            workers: Arc::new(WorkerAssignments::new(settings.threads, waker.clone())),
            topics: Arc::new(TopicState::new(plan.clone(), broker.clone(), clock.clone(), topic_settings)),
            offset_trust: Arc::default(),
            source_warnings: Arc::new(source_warnings),
            manifest: Arc::new(manifest),
            plan,
            own,
            settings,
            partitioner,
            broker,
            clock,
            storage,
            directory,
            cluster,
            health,
            waker,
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

    /// Why it cannot work, if it is stalled.
    pub fn stall(&self) -> Option<String> {
        self.health.stalls(self.clock.uptime()).into_values().next()
    }

    pub fn flush_stores(&self) {
        self.replicas.flush_stores();
    }

    pub fn runs_own_topology(&self) -> bool {
        self.is_own
    }

    /// After a settlement, the predecessor has the newest state to show until every task has started again.
    pub fn stand_in(&self) -> Option<Arc<Self>> {
        let has_settled =
            |earlier: &Arc<Self>| earlier.has_settlement && earlier.plan.definition == self.plan.definition;
        let predecessor = self.predecessor.lock().clone();
        predecessor.filter(has_settled).filter(|_| !self.cluster.have_all_started())
    }

    /// `None` if the relation has no backfill under way.
    pub fn backfill(&self, relation: RelationId) -> Option<Backfill> {
        Backfill::of(&self.plan, relation, &self.cluster.checkpoints())
    }

    /// For how long there has been input that a relation does not show. `None` while it shows nothing at all.
    pub fn freshness(&self, relation: RelationId) -> Option<Duration> {
        if !self.cluster.have_all_started() || self.backfill(relation).is_some() {
            return None;
        }
        let since_ms = sources::unread_since_ms(&self.plan, &self.partitioner, &self.topics, &self.cluster, relation);
        let unread_ms = since_ms.map_or(0, |since_ms| (self.clock.now_ms() - since_ms).max(0));
        // Nothing is known of what has arrived while Kafka is silent.
        let silence = Some(self.health.kafka_silence(self.clock.uptime())).filter(|&silence| silence > USUAL_SILENCE);
        let unshown = self.cluster.round_status().age;
        Some(Duration::from_millis(unread_ms as u64).max(unshown).max(silence.unwrap_or_default()))
    }

    pub fn missing_history(&self, relation: RelationId) -> BTreeSet<&str> {
        sources::missing_history(&self.plan, &self.manifest, &self.cluster, relation)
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
        self.is_leaving() || self.health.has(&Subject::Disk)
    }

    /// Whether it is between two assignments.
    pub fn is_rebalancing(&self) -> bool {
        self.lifecycle.is_stopping() || self.health.has(&Subject::Group)
    }

    pub fn partitions(&self) -> Vec<PartitionStatus> {
        sources::partition_statuses(&self.plan, &self.partitioner, &self.topics, &self.cluster)
    }

    pub fn refresh_source_ends(&self, topics: &[Arc<str>]) -> Result<Vec<(Partition, i64)>, Failure> {
        self.topics.refresh_source_ends(topics)
    }

    pub fn lapse_of_lease(&self, task: u32) -> Option<Duration> {
        lease::lapse(&self.replicas[task as usize], self.clock.uptime(), &self.waker)
    }

    /// `None` if no history can be recorded.
    pub fn history_settings(&self) -> Option<HistorySettings> {
        self.topics.settings().history.filter(|_| self.has_rounds())
    }

    /// Has a task begin to record a view's history.
    pub fn request_history(&self, task: u32, relation: RelationId) {
        self.replicas[task as usize].followers.lock().await_history(relation);
        self.waker.wake_workers();
    }

    /// For rows that a view has, and that could not be put somewhere else. Each is JSON, with its reason. It blocks.
    pub fn write_dead_letters(&self, view: RelationId, rows: Vec<(String, String)>) -> Result<(), Failure> {
        let topic = self.plan.topics.dead_letters.clone();
        let limits = self.topics.settings().limits.of(&topic);
        let record_of = |(row, reason): (String, String)| {
            DeadLetter::new(&self.plan, view, None, &reason)
                .into_record(ProducerRecord::new(None, Some(row.into())), &limits)
        };
        let count = rows.len();
        self.broker.append(ProduceBatch {
            topic,
            partition: None,
            records: rows.into_iter().map(record_of).collect(),
        })?;
        self.metrics.count_dead_letters(view, count as u64);
        Ok(())
    }

    pub fn submit(&self, append: Append) -> Result<oneshot::Receiver<Outcome>, String> {
        let replica = self.replicas.of_partition(append.partition);
        let has_halted =
            self.cluster.checkpoints()[replica.task as usize].as_ref().is_some_and(|it| it.halt > Halt::None);
        if has_halted || self.lifecycle.is_stopping() {
            return Err("the instance is stopping, or changing its topology".to_owned());
        }
        submit(append, replica, self.settings.pending_budget(), &self.waker)
    }

    pub fn render_metrics(&self) -> String {
        let partitions = self.partitions();
        let freshness = Vec::from_iter(self.plan.served().map(|(relation, _)| (relation, self.freshness(relation))));
        let sinks = Vec::from_iter(self.sinks.lock().values().cloned());
        let gauges = Gauges {
            freshness: &freshness,
            sizes: &self.sizes,
            sinks: &sinks,
            plan: &self.plan,
            clock: &*self.clock,
            replicas: &self.replicas,
            cluster: &self.cluster,
            health: &self.health,
            partitions: &partitions,
            runs_own_topology: self.runs_own_topology(),
        };
        gauges.render_with(&self.metrics)
    }
}
