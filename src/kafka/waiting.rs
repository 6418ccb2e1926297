//! Lets a thread work while a call of librdkafka's waits for the broker.

use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::Duration;

use crate::broker::{BrokerError, OtherWork, Result};

/// Some work comes due with nothing to announce it.
const LONGEST_SLEEP: Duration = Duration::from_millis(25);

/// Gives `call` a thread of its own. With nothing else to do, this one sleeps until that or a reader wakes it.
pub fn while_working<T: Send>(call: impl FnOnce() -> T + Send, other_work: &mut OtherWork) -> Result<T> {
    let unavailable = |cause: &dyn std::fmt::Display| BrokerError::Unavailable(format!("cannot commit: {cause}"));
    let caller = thread::current();
    let (reply, outcome) = mpsc::channel();
    thread::scope(|scope| {
        let spawned = thread::Builder::new().spawn_scoped(scope, move || {
            _ = reply.send(call());
            caller.unpark();
        });
        spawned.map_err(|error| unavailable(&error))?;
        loop {
            match outcome.try_recv() {
                Ok(result) => return Ok(result),
                Err(error @ TryRecvError::Disconnected) => return Err(unavailable(&error)),
                Err(TryRecvError::Empty) if other_work() => {}
                Err(TryRecvError::Empty) => thread::park_timeout(LONGEST_SLEEP),
            }
        }
    })
}
