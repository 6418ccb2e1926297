//! What an actor is, and how an instance's actors are numbered.

use std::time::Duration;

/// The thread names of the actors that are numbered before the workers.
pub const HELPERS: [&str; 4] = ["coordinator", "housekeeper", "sweeper", "monitor"];
pub const COORDINATOR: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Step again at once.
    Busy,
    /// Nothing to do for this long, unless the thread is unparked.
    Idle(Duration),
    Finished,
}

pub trait Actor {
    fn step(&mut self) -> Activity;
}
