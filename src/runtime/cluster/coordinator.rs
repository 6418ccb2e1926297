//! Keeps an instance in its group, and gives its workers their assignments.
//!
//! ```text
//! Joining --joined--> Awaiting --assignment--> Working
//!    ^                    |  revoked              |
//!    +--released-- Pausing <----------------------+
//! ```

use std::sync::Arc;
use std::time::Duration;

use super::control_follower::ControlFollower;
use super::disk_recovery::DiskRecovery;
use super::leader::Leader;
use super::local_tasks::LocalTasks;
use super::reporter::Reporter;
use crate::broker::{Broker, GroupEvent, Member, Membership};
use crate::plan::Plan;
use crate::runtime::clock::Every;
use crate::runtime::deploy::{Agreement, ManifestLog};
use crate::runtime::lifecycle::Lifecycle;
use crate::runtime::monitoring::health::{Health, Subject};
use crate::runtime::{Activity, Actor, Clock};
use crate::task::{Failure, is_settled};

/// How long a member waits for its generation's assignment before it asks for another generation.
const ASSIGNMENT_TIMEOUT: Duration = Duration::from_secs(10);
/// Two processes with one id keep replacing each other; a change of coordinator does it once.
const MAX_REPLACEMENTS: usize = 3;
const REPLACEMENT_WINDOW: Duration = Duration::from_secs(60);
/// How long a member may take to join before a new client takes its place.
const JOINING_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const WORKING_PAUSE: Duration = Duration::from_millis(50);
const REBALANCING_PAUSE: Duration = Duration::from_millis(5);

pub struct CoordinatorParts {
    /// The instance's.
    pub id: String,
    pub plan: Arc<Plan>,
    pub broker: Arc<dyn Broker>,
    pub clock: Arc<dyn Clock>,
    pub health: Arc<Health>,
    pub lifecycle: Arc<Lifecycle>,
    pub tasks: LocalTasks,
    pub reporter: Reporter,
    pub leader: Leader,
}

pub struct Coordinator {
    parts: CoordinatorParts,
    control: ControlFollower,
    member: Option<Box<dyn Member>>,
    stage: GroupStage,
    warnings: Every,
    /// When its member was replaced, within the last `REPLACEMENT_WINDOW`.
    replacements: Vec<Duration>,
    disk_recovery: DiskRecovery,
    /// How many outages of Kafka had ended when its clients were made.
    kafka_returns: u64,
}

enum GroupStage {
    Joining { since: Duration },
    Awaiting { membership: Membership, leader_work: LeaderWork, since: Duration },
    Working { warming: Vec<u32>, awaits_change: bool },
    Pausing,
}

enum LeaderWork {
    None,
    Lead,
    /// Members report before they join, so their reports all lie before this offset.
    LeadOnceRead(i64),
}

impl Actor for Coordinator {
    fn step(&mut self) -> Activity {
        if self.parts.lifecycle.is_stopping() {
            return self.finish();
        }
        match self.try_step() {
            Ok(step) => step,
            Err(_) if self.is_left_behind() => {
                self.parts.lifecycle.redeploy(Agreement::Unknown);
                Activity::Busy
            }
            Err(failure) => {
                let will_retry = self.parts.lifecycle.take_failure(Subject::Group, self.parts.clock.uptime(), &failure);
                if will_retry && self.warnings.is_due(&*self.parts.clock) {
                    tracing::warn!("cannot coordinate with the group, and will keep trying: {failure}");
                }
                Activity::Idle(RETRY_PAUSE)
            }
        }
    }
}

/// Also after a panic, so that the monitor does not wait for it.
impl Drop for Coordinator {
    fn drop(&mut self) {
        self.parts.lifecycle.note_left();
    }
}

impl Coordinator {
    pub fn new(parts: CoordinatorParts, control: ControlFollower, disk_recovery: DiskRecovery) -> Self {
        Self {
            parts,
            control,
            disk_recovery,
            kafka_returns: 0,
            member: None,
            stage: GroupStage::Joining { since: Duration::ZERO },
            warnings: Every::seconds(10),
            replacements: Vec::new(),
        }
    }

    fn try_step(&mut self) -> Result<Activity, Failure> {
        let kafka_returns = self.parts.health.kafka_returns();
        let is_kafka_back = self.kafka_returns < kafka_returns;
        self.kafka_returns = kafka_returns;
        if is_kafka_back {
            tracing::info!("Kafka is back; joining the group again");
            self.control.disconnect();
            self.drop_member();
        }
        if self.parts.health.has(&Subject::Disk) {
            return self.stay_out_of_group();
        }
        let has_read = self.control.read()?;
        let has_advanced = self.advance()?;
        let health = &self.parts.health;
        let is_working = matches!(self.stage, GroupStage::Working { .. });
        if is_working {
            health.clear(|subject| *subject == Subject::Group);
        } else if !health.has(&Subject::Group) {
            health.note(Subject::Group, self.parts.clock.uptime(), "the group is rebalancing".to_owned());
        }
        let pause = if is_working { WORKING_PAUSE } else { REBALANCING_PAUSE };
        Ok(if has_read || has_advanced { Activity::Busy } else { Activity::Idle(pause) })
    }

    /// It reads the manifest together with the checkpoints, whose topic a move deletes.
    fn is_left_behind(&self) -> bool {
        let CoordinatorParts { plan, broker, .. } = &self.parts;
        let is_deleted = || {
            broker
                .describe_topics(std::slice::from_ref(plan.topics.checkpoints()))
                .is_ok_and(|found| found[0].is_none())
        };
        self.control.log().is_none() && is_deleted() && ManifestLog::is_past(plan, &**broker)
    }

    fn drop_member(&mut self) {
        self.parts.tasks.pause();
        self.member = None;
        self.stage = GroupStage::Joining { since: self.parts.clock.uptime() };
    }

    /// While the disk cannot be written. Reads are still passed on to the instances that have the tasks.
    fn stay_out_of_group(&mut self) -> Result<Activity, Failure> {
        if self.parts.tasks.pause() {
            self.leave();
            self.disk_recovery.step();
            self.control.adopt_latest_assignment()?;
        }
        Ok(Activity::Idle(RETRY_PAUSE))
    }

    fn leave(&mut self) {
        let Some(member) = self.member.take() else { return };
        let CoordinatorParts { clock, health, lifecycle, reporter, .. } = &self.parts;
        let may_have_open_transaction = lifecycle.failure().is_some() || health.has(&Subject::Disk);
        if !may_have_open_transaction && let Some(log) = self.control.log() {
            reporter.report_departure(log);
        }
        member.leave();
        self.stage = GroupStage::Joining { since: clock.uptime() };
    }

    fn finish(&mut self) -> Activity {
        if !self.parts.tasks.pause() {
            return Activity::Idle(REBALANCING_PAUSE);
        }
        // A successor takes this member's place, so that its tasks stay where they are.
        if self.parts.lifecycle.succession().is_none() {
            self.parts.tasks.invalidate();
            self.leave();
        }
        self.member = None;
        self.parts.tasks.replicas.flush_stores();
        Activity::Finished
    }

    /// Says whether anything happened.
    fn advance(&mut self) -> Result<bool, Failure> {
        let parts = &self.parts;
        let Some(log) = self.control.log() else { return Ok(false) };
        if log.contents.epoch() > Some(parts.plan.epoch) {
            parts.lifecycle.redeploy(Agreement::Unknown);
            return Ok(true);
        }
        let checkpoints = parts.tasks.cluster.checkpoints().clone();
        if is_settled(&parts.plan, &checkpoints, parts.clock.moment()) {
            parts.lifecycle.redeploy(Agreement::Settled(parts.plan.epoch));
            return Ok(true);
        }
        let Some(member) = &mut self.member else {
            parts.reporter.report(log)?;
            let topics = &parts.plan.topics;
            self.member = Some(parts.broker.join(&parts.id, [&topics.control, topics.checkpoints()])?);
            self.stage = GroupStage::Joining { since: parts.clock.uptime() };
            return Ok(true);
        };
        let polled = member.poll();
        if polled.is_err() {
            self.drop_member();
        }
        match polled? {
            Some(event) => {
                self.handle_event(event)?;
                Ok(true)
            }
            None => self.advance_stage(),
        }
    }

    fn handle_event(&mut self, event: GroupEvent) -> Result<(), Failure> {
        let now = self.parts.clock.uptime();
        match event {
            GroupEvent::Revoked => self.stage = GroupStage::Pausing,
            GroupEvent::Replaced => {
                self.replacements.retain(|&at| now < at + REPLACEMENT_WINDOW);
                self.replacements.push(now);
                if self.replacements.len() > MAX_REPLACEMENTS {
                    return Err(Failure::Fatal(
                        "another process has this instance id; was the state directory copied?".to_owned(),
                    ));
                }
                tracing::warn!("the group has replaced this instance's member; joining again");
                self.member = None;
                self.stage = GroupStage::Joining { since: self.parts.clock.uptime() };
            }
            GroupEvent::Joined { membership, is_leader } => {
                let leader_work = if is_leader { LeaderWork::Lead } else { LeaderWork::None };
                self.stage = GroupStage::Awaiting { membership, leader_work, since: now };
            }
        }
        Ok(())
    }

    /// Does what the present stage waits to do, if it now can. Says whether anything happened.
    fn advance_stage(&mut self) -> Result<bool, Failure> {
        let parts = &self.parts;
        let is_working = matches!(self.stage, GroupStage::Working { .. });
        // In every other stage, the workers must let go of their tasks.
        let is_paused = !is_working && parts.tasks.pause();
        let (Some(log), Some(member)) = (self.control.log(), &mut self.member) else { return Ok(false) };
        match &mut self.stage {
            GroupStage::Joining { since } if parts.clock.uptime() > *since + JOINING_TIMEOUT => {
                tracing::warn!("the group has not admitted this instance yet; asking again");
                self.member = None;
            }
            GroupStage::Pausing if is_paused => {
                parts.reporter.report(log)?;
                member.release()?;
                self.stage = GroupStage::Joining { since: parts.clock.uptime() };
            }
            GroupStage::Awaiting { .. } if is_paused => return self.await_assignment(),
            // The last instance can restart while the leader is assigning, and so be assigned by its old report.
            GroupStage::Working { awaits_change, .. } if *awaits_change && parts.leader.is_change_agreed(log) => {
                member.rebalance()?;
                *awaits_change = false;
            }
            GroupStage::Working { warming, .. }
                if !warming.is_empty() && warming.iter().all(|&task| parts.reporter.is_warm(task)) =>
            {
                tracing::info!("tasks {warming:?} are warm; asking to take them over");
                member.rebalance()?;
                warming.clear();
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies this generation's assignment once it is in the log. The leader must write it first.
    /// Says whether anything happened.
    fn await_assignment(&mut self) -> Result<bool, Failure> {
        let parts = &self.parts;
        let (Some(log), Some(member)) = (self.control.log(), &mut self.member) else { return Ok(false) };
        let GroupStage::Awaiting { membership, leader_work, since } = &mut self.stage else { return Ok(false) };
        let assignment = log.contents.assignment_for(membership.generation);
        if let Some(assignment) = assignment
            && let Some(assigned) = assignment.of_member(&parts.id)
            && assigned.member == membership.member
        {
            parts.tasks.apply(assignment, assigned, membership);
            let warming = assigned.warming.iter().copied().collect();
            self.stage = GroupStage::Working { warming, awaits_change: parts.leader.wants_change };
            return Ok(true);
        }
        // A restarted instance lands in its predecessor's generation, whose assignment does not name its member.
        if assignment.is_some() || parts.clock.uptime() > *since + ASSIGNMENT_TIMEOUT {
            member.rebalance()?;
            self.stage = GroupStage::Joining { since: parts.clock.uptime() };
            return Ok(true);
        }
        match *leader_work {
            LeaderWork::Lead => *leader_work = LeaderWork::LeadOnceRead(log.end(&*parts.broker)?),
            LeaderWork::LeadOnceRead(end) if log.contents.position >= end => {
                parts.leader.lead(log, membership)?;
                *leader_work = LeaderWork::None;
            }
            LeaderWork::LeadOnceRead(_) | LeaderWork::None => return Ok(false),
        }
        Ok(true)
    }
}
