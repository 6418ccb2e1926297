//! Runs each actor on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use super::step::{COORDINATOR, HELPERS};
use super::{Activity, Instance, actor, actor_count};
use crate::sql::STACK_BYTES;
use crate::task::Failure;

/// Returns once the instance has stopped, with the reason if it failed.
pub fn run_on_threads(instance: &Arc<Instance>) -> Result<(), String> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for number in 0..actor_count(instance) {
            let builder = thread::Builder::new().name(thread_name(number)).stack_size(STACK_BYTES);
            match builder.spawn_scoped(scope, move || drive(instance, number)) {
                Ok(handle) => threads.push(handle.thread().clone()),
                Err(error) => instance.lifecycle.fail(Failure::Fatal(format!("cannot start a thread: {error}"))),
            }
        }
        instance.workers.waker.set_threads(threads);
    });
    match instance.lifecycle.failure() {
        Some(reason) => Err(reason.to_string()),
        None => Ok(()),
    }
}

fn thread_name(number: usize) -> String {
    match HELPERS.get(number) {
        Some(&name) => name.to_owned(),
        None => format!("worker-{}", number - HELPERS.len()),
    }
}

fn drive(instance: &Arc<Instance>, number: usize) {
    let run = || {
        let mut actor = actor(instance.clone(), number);
        // Only the coordinator and the workers are watched for hangs: the others can compact or flush for long.
        let is_watched = number == COORDINATOR || number >= HELPERS.len();
        loop {
            if is_watched {
                instance.monitoring.health.note_step(number, instance.clock.uptime());
            }
            match actor.step() {
                Activity::Busy => {}
                Activity::Idle(timeout) => thread::park_timeout(timeout),
                Activity::Finished => return,
            }
        }
    };
    if catch_unwind(AssertUnwindSafe(run)).is_err() {
        instance
            .lifecycle
            .fail(Failure::Fatal("a thread has panicked, which is a bug; all that was committed is safe".to_owned()));
    }
}
