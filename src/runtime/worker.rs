//! A thread's worth of tasks. It has one answer to every failure: drop all that is not committed,
//! make new clients, and start again from the changelogs. That is also right when a commit's
//! outcome is unknown, since the changelogs then say what happened.

use std::sync::Arc;
use std::time::Duration;

use super::instance::Order;
use super::shift::Shift;
use super::{Actor, Instance, Step};
use crate::broker::Producer;
use crate::task::Failure;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Worker {
    instance: Arc<Instance>,
    thread: usize,
    order: Option<Arc<Order>>,
    shift: Option<Shift>,
    /// Kept from one shift to the next, unless something has failed.
    producer: Option<Box<dyn Producer>>,
    retry_at: Duration,
    pause: Duration,
}

impl Worker {
    pub fn new(instance: Arc<Instance>, thread: usize) -> Self {
        Self {
            instance,
            thread,
            order: None,
            shift: None,
            producer: None,
            retry_at: Duration::ZERO,
            pause: FIRST_PAUSE,
        }
    }

    fn try_step(&mut self) -> Result<Step, Failure> {
        let instance = &self.instance;
        let mut desk = instance.desks[self.thread].lock();
        let wanted = desk.order.clone().filter(|_| !instance.is_stopping());
        let is_relieved = self.order.as_ref().map(Arc::as_ptr) != wanted.as_ref().map(Arc::as_ptr);
        if is_relieved && self.shift.as_ref().is_none_or(Shift::can_end) {
            desk.is_busy = wanted.is_some();
            drop(desk);
            instance.wake();
            // Closing its clients takes a while, and the group need not wait for that.
            (self.order, self.retry_at) = (wanted, Duration::ZERO);
            self.producer = self.shift.take().map(Shift::end).or(self.producer.take());
            return Ok(Step::Busy);
        }
        drop(desk);
        let now = instance.clock.uptime();
        match (&mut self.shift, &self.order) {
            (Some(shift), _) if shift.has_missed_partitions() && shift.can_end() => {
                self.producer = self.shift.take().map(Shift::end);
                Ok(Step::Busy)
            }
            (Some(shift), _) => {
                let step = shift.step(is_relieved || shift.has_missed_partitions())?;
                if shift.has_committed() {
                    self.pause = FIRST_PAUSE;
                }
                Ok(step)
            }
            (None, Some(_)) if now < self.retry_at => Ok(Step::Idle(self.retry_at - now)),
            (None, Some(order)) if !(order.active.is_empty() && order.standby.is_empty()) => {
                self.shift = Some(Shift::begin(instance.clone(), self.thread, order.clone(), self.producer.take())?);
                Ok(Step::Busy)
            }
            (None, None) if instance.is_stopping() => Ok(Step::Finished),
            (None, _) => Ok(Step::Idle(LONGEST_PAUSE)),
        }
    }
}

impl Actor for Worker {
    fn step(&mut self) -> Step {
        let failure = match self.try_step() {
            Ok(step) => return step,
            Err(failure) => failure,
        };
        let was_committing = self.shift.take().is_some_and(|shift| shift.is_committing());
        self.instance.metrics.recoveries.inc();
        if was_committing {
            // Readers wait behind an open transaction, and this worker may get no next shift.
            _ = self.instance.broker.fence(&[Shift::transactional_id(&self.instance, self.thread)]);
        }
        match failure {
            Failure::Fatal(reason) => self.instance.fail(reason),
            failure => tracing::warn!("going back to the last commit: {failure}"),
        }
        self.retry_at = self.instance.clock.uptime() + self.pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Step::Busy
    }
}

/// A worker that panics must not leave the coordinator waiting for it.
impl Drop for Worker {
    fn drop(&mut self) {
        self.instance.desks[self.thread].lock().is_busy = false;
    }
}
