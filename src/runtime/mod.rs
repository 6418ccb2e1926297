//! An instance at work.
//!
//! It has four kinds of actor: a [`Coordinator`] that deals with the group, [`Worker`]s that own
//! tasks, a [`Housekeeper`] and a [`Sweeper`]. Each is a state machine with a `step`, so the same code
//! runs on threads against Kafka, and on one thread against the broker in memory.

mod advice;
mod appender;
mod assignment;
mod assignor;
mod clock;
mod commit;
mod control;
mod coordinator;
mod deployment;
mod embedded;
mod followers;
mod fullness;
mod housekeeper;
mod instance;
mod intake;
mod journal_topics;
mod mailbox;
mod manifest;
mod metrics;
mod outage;
mod shift;
mod slot;
mod sweeper;
mod takeover;
mod threads;
mod topics;
mod worker;

use std::time::Duration;

pub use advice::ADVICE;
pub use assignment::{Assignment, Seat};
pub use clock::{Clock, SystemClock, moment_at};
pub use deployment::{Consent, Deployment, ManifestLog, Preview, prepare, preview};
pub use embedded::Embedded;
pub use followers::Feed;
pub use instance::{Instance, PartitionStatus, Settings};
pub use slot::{Readable, Role};
pub use threads::run_on_threads;
#[cfg(test)]
pub use {assignment::Report, assignor::assign};

use self::coordinator::Coordinator;
use self::housekeeper::Housekeeper;
use self::sweeper::Sweeper;
use self::worker::Worker;

/// The actors that come before the workers.
const HELPERS: [&str; 3] = ["coordinator", "housekeeper", "sweeper"];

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
        2 => Box::new(Sweeper::new(instance)),
        _ => Box::new(Worker::new(instance, number - HELPERS.len())),
    }
}

pub fn actor_count(instance: &Instance) -> usize {
    HELPERS.len() + instance.desks.len()
}
