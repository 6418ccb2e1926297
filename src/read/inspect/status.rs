//! How the application is doing. The comments on fields are also their descriptions in the OpenAPI document.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat};
use schemars::JsonSchema;
use serde::de::value::{Error as NameError, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::plan::{Plan, Settlement};
use crate::read::Grant;
use crate::runtime::{
    Cadence, Instance, MemberAssignment, PartitionStatus, Role, RoundStatus, SinkStatus, TaskReplica,
};
use crate::task::Outstanding;

/// In place of a stall's reason, which can name any view or topic, and quote a record.
const WITHHELD_REASON: &str = "only the log, and a request with --token, say why";

#[derive(Serialize, JsonSchema)]
pub struct Status {
    application: String,
    /// The version of the instance that answers.
    version: &'static str,
    /// The id of the instance that answers.
    instance: String,
    state: ApplicationState,
    /// Why it is stalled.
    reason: Option<String>,
    topology: TopologyStatus,
    /// Source offsets not yet committed, in all.
    lag: i64,
    round: Round,
    members: Vec<Member>,
    tasks: Vec<TaskStatus>,
    partitions: Vec<SourcePartition>,
    sinks: Vec<SinkStatus>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ApplicationState {
    Running,
    Restoring,
    Stalled,
}

#[derive(Serialize, JsonSchema)]
struct TopologyStatus {
    /// Rises with each change of topology.
    epoch: u32,
    /// False while the instance still runs the previous topology, in a rolling upgrade.
    is_own: bool,
    /// What follows when the backfills have ended.
    #[schemars(extend("enum" = ["switch", "drop_copies", "move", null]))]
    next_step: Option<&'static str>,
}

fn name_of(settlement: Settlement) -> &'static str {
    match settlement {
        Settlement::Switch => "switch",
        Settlement::DropCopies => "drop_copies",
        Settlement::Move(_) => "move",
    }
}

/// What reads and published tables show.
#[derive(Serialize, JsonSchema)]
struct Round {
    /// The last round that has ended.
    shown: u64,
    /// For how long input has been taken that is not shown yet.
    age_ms: u64,
    waits_for: Vec<AwaitedTask>,
}

#[derive(Serialize, JsonSchema)]
struct AwaitedTask {
    task: u32,
    #[schemars(extend("enum" = Outstanding::REASONS))]
    reason: &'static str,
}

impl From<RoundStatus> for Round {
    fn from(RoundStatus { shown, age, waits_for, .. }: RoundStatus) -> Self {
        let waits_for = waits_for.into_iter().map(|(task, what)| AwaitedTask { task, reason: what.reason() });
        Self { shown, age_ms: age.as_millis() as u64, waits_for: waits_for.collect() }
    }
}

#[derive(Serialize, JsonSchema)]
struct Member {
    instance: String,
    /// The URL at which other instances reach it.
    address: String,
    /// The tasks that it runs.
    active: BTreeSet<u32>,
    /// The tasks that it keeps a copy of.
    standby: BTreeSet<u32>,
}

/// One instance's copy of a task.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskStatus {
    pub task: u32,
    instance: String,
    state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    restore: Option<RestoreProgress>,
    /// The number of the last commit that reads of it see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<u64>,
    /// Why its instance is stalled, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum TaskState {
    Running,
    Restoring,
    Standby,
    Unreachable,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct RestoreProgress {
    /// Changelog offsets still to replay.
    remaining: i64,
    /// How many there were at first.
    total: i64,
}

#[derive(Serialize, JsonSchema)]
struct SourcePartition {
    source: String,
    partition: i32,
    /// The task that reads it.
    task: u32,
    /// Offsets not yet committed.
    lag: i64,
    /// The greatest so far.
    #[schemars(extend("format" = "date-time"))]
    event_time: Option<String>,
    /// Whether it is silent, and no longer holds windows open.
    idle: bool,
    /// Whether the source's event time is waiting for it.
    holds_time_back: bool,
}

pub fn are_all_running(instance: &Instance, tasks: &[TaskStatus]) -> bool {
    tasks.iter().filter(|status| status.state == TaskState::Running).count() == instance.tasks() as usize
}

/// One for each sink of a view that `grant` may read, whether or not an instance has reported it.
pub fn sink_statuses(plan: &Plan, reported: &[SinkStatus], grant: &Grant) -> Vec<SinkStatus> {
    let mut statuses = Vec::new();
    for (relation, sink) in plan.sinks() {
        let view = &plan.relations[relation].name;
        if !grant.may_read(view) {
            continue;
        }
        let known = reported.iter().find(|status| status.view == *view).cloned();
        let mut status = known.unwrap_or_else(|| SinkStatus::connecting(view, sink));
        if let Some(reason) = status.reason.as_mut().filter(|_| !grant.is_unlimited()) {
            WITHHELD_REASON.clone_into(reason);
        }
        statuses.push(status);
    }
    statuses
}

impl Status {
    /// `tasks` are those of every instance.
    pub fn of(instance: &Instance, tasks: Vec<TaskStatus>, sinks: Vec<SinkStatus>) -> Self {
        let of_peer =
            |status: &TaskStatus| Some(format!("at instance {}, {}", status.instance, status.reason.as_ref()?));
        let reason = instance.monitoring.stall().or_else(|| tasks.iter().find_map(of_peer));
        let state = match reason {
            Some(_) => ApplicationState::Stalled,
            None if are_all_running(instance, &tasks) => ApplicationState::Running,
            None => ApplicationState::Restoring,
        };
        let member =
            |MemberAssignment { instance, address, active, standby, .. }| Member { instance, address, active, standby };
        let partitions = instance.monitoring.partitions();
        Self {
            application: instance.plan.application.clone(),
            version: env!("CARGO_PKG_VERSION"),
            instance: instance.id().to_owned(),
            state,
            reason,
            topology: TopologyStatus {
                epoch: instance.plan.epoch,
                is_own: instance.runs_own_topology(),
                next_step: instance.plan.settlement().map(name_of),
            },
            lag: partitions.iter().map(|status| status.lag).sum(),
            round: instance.cluster.round_status().into(),
            members: instance.cluster.members().into_iter().map(member).collect(),
            tasks,
            sinks,
            partitions: partitions.iter().map(|status| SourcePartition::of(instance, status)).collect(),
        }
    }

    /// Leaves out the sources that `grant` may not read. What is left of instances and tasks names no data.
    pub fn limit_to(&mut self, grant: &Grant) {
        if grant.is_unlimited() {
            return;
        }
        self.partitions.retain(|partition| grant.may_read(&partition.source));
        let of_tasks = self.tasks.iter_mut().filter_map(|task| task.reason.as_mut());
        for reason in of_tasks.chain(self.reason.as_mut()) {
            WITHHELD_REASON.clone_into(reason);
        }
    }
}

impl TaskStatus {
    pub fn all_of(instance: &Instance) -> Vec<Self> {
        let stall = instance.monitoring.stall();
        instance.replicas.iter().filter_map(|replica| Self::of(instance, replica, stall.as_deref())).collect()
    }

    fn of(instance: &Instance, replica: &TaskReplica, stall: Option<&str>) -> Option<Self> {
        let status = replica.status();
        let name = StrDeserializer::<NameError>::new(status.state()?);
        let state = TaskState::deserialize(name).expect("each state of a replica is one of a task");
        let is_active = status.role == Role::Active;
        Some(Self {
            task: replica.task,
            instance: instance.id().to_owned(),
            state,
            restore: Some(RestoreProgress { remaining: status.restore_remaining, total: status.restore_total }),
            commit: is_active
                .then(|| replica.pins.lock().readable(Cadence::Round).next().map_or(0, |pin| pin.checkpoint.sequence)),
            reason: stall.filter(|_| is_active).map(str::to_owned),
        })
    }

    pub fn unreachable(member: &MemberAssignment) -> Vec<Self> {
        let status = |&task: &u32| Self {
            task,
            instance: member.instance.clone(),
            state: TaskState::Unreachable,
            restore: None,
            commit: None,
            reason: None,
        };
        member.active.iter().map(status).collect()
    }

    pub fn is_standby(&self) -> bool {
        self.state == TaskState::Standby
    }
}

impl SourcePartition {
    fn of(instance: &Instance, status: &PartitionStatus) -> Self {
        let event_time = status.position.event_time.and_then(DateTime::from_timestamp_micros);
        Self {
            source: instance.plan.sources[status.source].name.clone(),
            partition: status.partition,
            task: instance.task_of(status.partition),
            lag: status.lag,
            event_time: event_time.map(|at| at.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            idle: status.position.is_idle,
            holds_time_back: status.holds_time_back,
        }
    }
}
