//! What a backup or a restore works with.

use std::time::Duration;

use crate::broker::Broker;
use crate::runtime::clock::Clock;
use crate::task::Failure;

pub type Result<T> = std::result::Result<T, Failure>;

/// How long to wait for Kafka, or for the application, when nothing happens.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The folder of one backup.
pub trait Archive {
    /// The file appears whole, or not at all.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()>;
    fn get(&self, name: &str) -> Result<Option<Vec<u8>>>;
}

#[derive(Clone, Copy)]
pub struct Services<'a> {
    pub broker: &'a dyn Broker,
    pub archive: &'a dyn Archive,
    pub clock: &'a dyn Clock,
    /// Lets a moment pass.
    pub pause: &'a dyn Fn(),
}

impl Services<'_> {
    /// For a step that can safely be repeated. Topics that were just created or deleted take a moment to be known as such.
    pub fn retried<T>(&self, step: impl Fn() -> Result<T>) -> Result<T> {
        let deadline = self.clock.uptime() + PATIENCE;
        loop {
            match step() {
                Err(Failure::Retry(_)) if self.clock.uptime() < deadline => (self.pause)(),
                outcome => return outcome,
            }
        }
    }
}
