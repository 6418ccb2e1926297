//! Makes each of an instance's actors, from the parts that it uses.

use std::sync::Arc;

use super::append::batcher::AppendBatcher;
use super::cluster::assignment::transactional_id;
use super::cluster::control_follower::ControlFollower;
use super::cluster::coordinator::{Coordinator, CoordinatorParts};
use super::cluster::disk_recovery::DiskRecovery;
use super::cluster::leader::Leader;
use super::cluster::local_tasks::LocalTasks;
use super::cluster::reporter::Reporter;
use super::cluster::worker_assignments::WorkerAssignment;
use super::maintenance::expiry::ExpiryCleaner;
use super::maintenance::leftovers::Leftovers;
use super::maintenance::monitor::Monitor;
use super::maintenance::stores::StoreMaintainer;
use super::monitoring::report::Monitoring;
use super::step::{COORDINATOR, HELPERS};
use super::worker::commit::CommitObservers;
use super::worker::connection::{Connection, Connector};
use super::worker::input::InputReaders;
use super::worker::lookup_gate::{GateParts, LookupGate};
use super::worker::pacing::Pacing;
use super::worker::registry_backoff::RegistryBackoff;
use super::worker::restore::{Restorer, RestorerParts};
use super::worker::session::{SessionParts, WorkerSession};
use super::worker::start::TaskStarter;
use super::worker::{Worker, WorkerParts};
use super::{Actor, Instance};
use crate::task::{FORMAT, Failure, Pinning, TaskSettings};

/// The instance's actor with this number, from 0 to [`actor_count`].
pub fn actor(instance: Arc<Instance>, number: usize) -> Box<dyn Actor> {
    match number {
        COORDINATOR => Box::new(coordinator(&instance)),
        1 => Box::new(store_maintainer(&instance)),
        2 => Box::new(expiry_cleaner(&instance)),
        3 => Box::new(monitor(&instance)),
        _ => Box::new(worker(instance, number - HELPERS.len())),
    }
}

pub fn actor_count(instance: &Instance) -> usize {
    HELPERS.len() + instance.settings.threads
}

fn coordinator(instance: &Instance) -> Coordinator {
    let Instance { plan, settings, broker, clock, replicas, cluster, lifecycle, .. } = instance;
    let health = &instance.monitoring.health;
    let own_topology = instance.requested_plan.definition.digest();
    let tasks = LocalTasks {
        clock: clock.clone(),
        replicas: replicas.clone(),
        workers: instance.workers.assignments.clone(),
        cluster: cluster.clone(),
        rebalances: instance.monitoring.metrics.rebalances.clone(),
    };
    let reporter = Reporter {
        id: instance.id().to_owned(),
        address: settings.address.clone(),
        threads: settings.threads,
        own_topology: own_topology.clone(),
        plan: plan.clone(),
        broker: broker.clone(),
        clock: clock.clone(),
        replicas: replicas.clone(),
    };
    let leader = Leader {
        plan: plan.clone(),
        own_topology,
        wants_change: !instance.runs_own_topology() || instance.manifest.format < FORMAT,
        tasks: instance.tasks(),
        standbys: settings.standbys,
        broker: broker.clone(),
        clock: clock.clone(),
        lifecycle: lifecycle.clone(),
    };
    let parts = CoordinatorParts {
        id: instance.id().to_owned(),
        plan: plan.clone(),
        broker: broker.clone(),
        clock: clock.clone(),
        health: health.clone(),
        lifecycle: lifecycle.clone(),
        tasks,
        reporter,
        leader,
    };
    let control = ControlFollower::new(plan.clone(), instance.partitioner.clone(), broker.clone(), cluster.clone());
    Coordinator::new(parts, control, DiskRecovery::new(clock.clone(), replicas.clone(), health.clone()))
}

fn store_maintainer(instance: &Arc<Instance>) -> StoreMaintainer {
    let Instance { plan, broker, clock, replicas, cluster, lifecycle, .. } = &**instance;
    StoreMaintainer::new(
        plan.clone(),
        broker.clone(),
        clock.clone(),
        replicas.clone(),
        cluster.clone(),
        lifecycle.clone(),
        Leftovers::new(instance.clone()),
    )
}

fn expiry_cleaner(instance: &Instance) -> ExpiryCleaner {
    let Instance { plan, broker, clock, replicas, lifecycle, .. } = instance;
    ExpiryCleaner::new(plan.clone(), broker.clone(), clock.clone(), replicas.clone(), lifecycle.clone())
}

fn monitor(instance: &Instance) -> Monitor {
    let Instance { topics, clock, monitoring, lifecycle, .. } = instance;
    Monitor::new(topics.clone(), clock.clone(), monitoring.health.clone(), lifecycle.clone())
}

fn worker(instance: Arc<Instance>, thread: usize) -> Worker {
    let pacing = Pacing::new(instance.settings.pending_budget());
    let connector = Connector {
        transactional_id: transactional_id(&instance.plan.topics, instance.id(), thread),
        plan: instance.plan.clone(),
        manifest: instance.manifest.clone(),
        broker: instance.broker.clone(),
        topics: instance.topics.clone(),
        health: instance.monitoring.health.clone(),
    };
    let parts = WorkerParts {
        clock: instance.clock.clone(),
        assignments: instance.workers.assignments.clone(),
        topics: instance.topics.clone(),
        health: instance.monitoring.health.clone(),
        lifecycle: instance.lifecycle.clone(),
        recoveries: instance.monitoring.metrics.recoveries.clone(),
        connector,
        begin_session: Box::new(move |assigned, connection| begin_session(&instance, thread, assigned, connection)),
    };
    Worker::new(parts, thread, pacing)
}

fn begin_session(
    instance: &Instance,
    thread: usize,
    assigned: Arc<WorkerAssignment>,
    connection: Connection,
) -> Result<WorkerSession, Failure> {
    let restorer = Restorer::begin(restorer_parts(instance, &connection), &assigned)?;
    let parts = SessionParts {
        plan: instance.plan.clone(),
        settings: instance.settings.clone(),
        clock: instance.clock.clone(),
        replicas: instance.replicas.clone(),
        cluster: instance.cluster.clone(),
        topics: instance.topics.clone(),
        health: instance.monitoring.health.clone(),
        starter: task_starter(instance, &connection),
        observers: CommitObservers {
            metrics: instance.monitoring.metrics.clone(),
            cluster: instance.cluster.clone(),
            health: instance.monitoring.health.clone(),
            source_warnings: instance.monitoring.source_warnings.clone(),
        },
    };
    let batcher = AppendBatcher::new(instance.workers.offset_trust.clone());
    Ok(WorkerSession::new(parts, assigned, connection, restorer, input_readers(instance, thread), batcher))
}

fn restorer_parts(instance: &Instance, connection: &Connection) -> RestorerParts {
    let pinning = match instance.has_rounds() {
        true if connection.topic_settings.has_compaction_lag => Pinning::Consistent,
        true => Pinning::Never,
        false => Pinning::Latest,
    };
    RestorerParts {
        plan: instance.plan.clone(),
        broker: instance.broker.clone(),
        clock: instance.clock.clone(),
        replicas: instance.replicas.clone(),
        restored_records: instance.monitoring.metrics.restored.clone(),
        pinning,
        tombstone_life_ms: instance.manifest.tombstone_life_ms,
        step_bytes: instance.settings.restore_step_bytes(instance.replicas.len()),
    }
}

fn task_starter(instance: &Instance, connection: &Connection) -> TaskStarter {
    TaskStarter {
        plan: instance.plan.clone(),
        manifest: instance.manifest.clone(),
        settings: TaskSettings {
            partitioner: instance.partitioner.clone(),
            topics: connection.topic_settings.clone(),
            accept_data_loss: instance.settings.accept_data_loss,
            destination: instance.workers.destination.clone(),
            keeps_to_format_1: !instance.has_rounds(),
        },
        broker: instance.broker.clone(),
        clock: instance.clock.clone(),
        replicas: instance.replicas.clone(),
        topics: instance.topics.clone(),
    }
}

fn input_readers(instance: &Instance, thread: usize) -> InputReaders {
    let Instance { plan, settings, broker, clock, replicas, topics, .. } = instance;
    let Monitoring { metrics, health, .. } = &instance.monitoring;
    let schemas = settings.schemas.clone();
    let failures = metrics.registry_failures.clone();
    let backoff = RegistryBackoff::new(thread, schemas, clock.clone(), topics.clone(), health.clone(), failures);
    let levels = plan.reading_levels().into_iter().map(|level| {
        let parts =
            GateParts { plan: plan.clone(), broker: broker.clone(), clock: clock.clone(), topics: topics.clone() };
        (level.topics, LookupGate::new(parts, level.tables, settings.commit_interval))
    });
    InputReaders::new(broker.clone(), clock.clone(), replicas.clone(), backoff, levels)
}
