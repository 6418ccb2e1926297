//! An instance at work.
//!
//! It has three kinds of actor: a [`Coordinator`] that deals with the group, [`Worker`]s that own
//! tasks, and a [`Housekeeper`]. Each is a state machine with a `step`, so the same code runs on
//! threads against Kafka, and on one thread against the broker in memory.

mod assignment;
mod assignor;
mod clock;
mod control;
mod coordinator;
mod embedded;
mod housekeeper;
mod instance;
mod manifest;
mod metrics;
mod shift;
mod slot;
mod takeover;
mod threads;
mod worker;

use std::time::Duration;

pub use assignment::{Assignment, Seat};
pub use clock::{Clock, ManualClock, SystemClock};
pub use embedded::Embedded;
pub use instance::{Instance, Settings};
pub use manifest::prepare;
pub use slot::{Readable, Role};
pub use threads::run_on_threads;
#[cfg(test)]
pub use {assignment::Report, assignor::assign};

use self::coordinator::Coordinator;
use self::housekeeper::Housekeeper;
use self::worker::Worker;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Step again at once.
    Busy,
    /// Nothing to do for this long, unless the thread is unparked.
    Idle(Duration),
    Finished,
}

pub trait Actor {
    fn step(&mut self) -> Step;
}

/// The instance's actor with this number, from 0 to [`actor_count`].
pub fn actor(instance: std::sync::Arc<Instance>, number: usize) -> Box<dyn Actor> {
    match number {
        0 => Box::new(Coordinator::new(instance)),
        1 => Box::new(Housekeeper::new(instance)),
        _ => Box::new(Worker::new(instance, number - 2)),
    }
}

pub fn actor_count(instance: &Instance) -> usize {
    2 + instance.desks.len()
}
