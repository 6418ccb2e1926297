//! A thread's worth of tasks. It has one answer to every failure: drop all that is not committed,
//! make new clients, and start again from the changelogs. That is also right when a commit's
//! outcome is unknown, since the changelogs then say what happened.

mod catch_up;
pub mod commit;
pub mod commit_size;
pub mod connection;
mod cpu_meter;
pub mod input;
pub mod lookup_gate;
pub mod observer;
pub mod pacing;
mod read_ahead;
pub mod registry_backoff;
pub mod restore;
pub mod schedule;
pub mod session;
pub mod start;

use std::sync::Arc;
use std::time::Duration;

use prometheus::IntCounter;

use self::connection::{Connection, Connector, SessionProducer};
use self::pacing::Pacing;
use self::session::WorkerSession;
use super::cluster::worker_assignments::{WorkerAssignment, WorkerAssignments};
use super::lifecycle::Lifecycle;
use super::monitoring::health::{Health, Subject};
use super::topic_state::TopicState;
use super::{Activity, Actor, Clock};
use crate::task::Failure;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A session that has lasted this long is out of trouble. Its first commit does not show that, as it carries no input.
const SETTLING_TIME: Duration = Duration::from_secs(3);

/// Makes a session and all that is inside it, and begins to restore its tasks.
pub type BeginSession = Box<dyn Fn(Arc<WorkerAssignment>, Connection) -> Result<WorkerSession, Failure>>;

pub struct WorkerParts {
    pub clock: Arc<dyn Clock>,
    pub assignments: Arc<WorkerAssignments>,
    pub topics: Arc<TopicState>,
    pub health: Arc<Health>,
    pub lifecycle: Arc<Lifecycle>,
    pub recoveries: IntCounter,
    pub connector: Connector,
    pub begin_session: BeginSession,
}

pub struct Worker {
    parts: WorkerParts,
    thread: usize,
    assigned: Option<Arc<WorkerAssignment>>,
    session: Option<WorkerSession>,
    /// Kept from one session to the next, unless something has failed.
    producer: Option<SessionProducer>,
    pacing: Pacing,
    retry_at: Duration,
    /// Before the next try. `None` while all is well.
    pause: Option<Duration>,
}

impl Worker {
    pub fn new(parts: WorkerParts, thread: usize, pacing: Pacing) -> Self {
        Self {
            parts,
            thread,
            assigned: None,
            session: None,
            producer: None,
            pacing,
            retry_at: Duration::ZERO,
            pause: None,
        }
    }

    fn try_step(&mut self) -> Result<Activity, Failure> {
        let mut cell = self.parts.assignments.lock(self.thread);
        let wanted = if self.parts.lifecycle.is_stopping() { None } else { cell.assigned.clone() };
        let is_reassigned = self.assigned.as_ref().map(Arc::as_ptr) != wanted.as_ref().map(Arc::as_ptr);
        if is_reassigned && self.session.as_ref().is_none_or(WorkerSession::can_end) {
            cell.is_busy = wanted.is_some();
            drop(cell);
            self.parts.assignments.notify();
            // Closing its clients takes a while, and the group need not wait for that.
            self.assigned = wanted;
            self.retry_at = Duration::ZERO;
            // Reads go on at this instance until its successor has started, and need every task at the same round.
            if let Some(session) = self.session.as_mut().filter(|_| self.parts.lifecycle.succession().is_some()) {
                session.follow_rounds(false)?;
            }
            self.end_session();
            return Ok(Activity::Busy);
        }
        drop(cell);
        let now = self.parts.clock.uptime();
        match (&mut self.session, &self.assigned) {
            (Some(session), _) => {
                let is_outdated = session.is_outdated(&self.pacing);
                if is_outdated && session.can_end() {
                    self.end_session();
                    return Ok(Activity::Busy);
                }
                let step = session.step(is_reassigned || is_outdated, &mut self.pacing)?;
                if now > session.began_at + SETTLING_TIME && !session.is_committing() {
                    self.clear_trouble();
                }
                Ok(step)
            }
            (None, Some(_)) if now < self.retry_at => Ok(Activity::Idle(self.retry_at - now)),
            (None, Some(assigned)) if assigned.active.is_empty() && assigned.standby.is_empty() => {
                self.clear_trouble();
                Ok(Activity::Idle(LONGEST_PAUSE))
            }
            (None, Some(assigned)) => {
                // First the producer, since making it commits or aborts whatever its predecessor left open.
                let connection = self.parts.connector.connect(self.producer.take(), &self.pacing)?;
                self.session = Some((self.parts.begin_session)(assigned.clone(), connection)?);
                Ok(Activity::Busy)
            }
            (None, None) if self.parts.lifecycle.is_stopping() => Ok(Activity::Finished),
            (None, None) => Ok(Activity::Idle(LONGEST_PAUSE)),
        }
    }

    fn end_session(&mut self) {
        if let Some(session) = self.take_session() {
            self.producer = Some(session.end());
        }
    }

    fn take_session(&mut self) -> Option<WorkerSession> {
        self.parts.health.clear(|subject| matches!(subject, Subject::Partition(thread, _) if *thread == self.thread));
        self.session.take()
    }

    fn clear_trouble(&mut self) {
        if self.pause.is_some() {
            self.pause = None;
            self.parts.health.clear(|subject| *subject == Subject::Worker(self.thread));
        }
    }

    /// Adjusts the limits after a failure. Says whether that has removed its cause, so that the next try need not wait.
    fn adapt(&mut self, session: Option<&WorkerSession>, failure: &Failure) -> bool {
        if let Some(cost) = session.and_then(WorkerSession::commit_cost) {
            self.pacing.note_failure(cost, self.parts.clock.uptime());
        }
        match failure {
            Failure::Overfull => {
                self.pacing.note_overfull();
                true
            }
            Failure::RecordRefused(refusal) => {
                session.is_some_and(|session| self.parts.topics.learn_from(refusal, session.topic_settings()))
            }
            Failure::Denied(_) => {
                self.pacing.reset_timeout();
                false
            }
            Failure::Retry(_)
            | Failure::Corrupt(_)
            | Failure::Disk(_)
            | Failure::BadData { .. }
            | Failure::Fatal(_) => false,
        }
    }
}

impl Actor for Worker {
    fn step(&mut self) -> Activity {
        let began_at = self.parts.clock.uptime();
        let failure = match self.try_step() {
            Ok(step) => return step,
            Err(failure) => failure,
        };
        let session = self.take_session();
        if self.adapt(session.as_ref(), &failure) {
            tracing::info!("going back to the last commit, to go on with more care: {failure}");
        } else {
            self.parts.recoveries.inc();
            if self.parts.lifecycle.take_failure(Subject::Worker(self.thread), began_at, &failure) {
                tracing::warn!("going back to the last commit: {failure}");
            }
            let pause = self.pause.map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(2 * pause));
            self.pause = Some(pause);
            self.retry_at = self.parts.clock.uptime() + pause;
        }
        if session.is_some_and(|session| session.is_committing()) {
            // Readers wait behind an open transaction, and this worker may get no next session.
            self.parts.connector.fence();
        }
        Activity::Busy
    }
}

/// A worker that panics must not leave the coordinator waiting for it.
impl Drop for Worker {
    fn drop(&mut self) {
        self.parts.assignments.lock(self.thread).is_busy = false;
    }
}
