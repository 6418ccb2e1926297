//! Turns the time that a worker's tasks were busy into CPU time.
//!
//! The thread's own CPU clock is too slow to read for each batch. So the tasks go by the wall, and once in a commit
//! that is cut down to what the thread has really used.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// It must stay on one thread.
pub struct CpuMeter {
    last: Duration,
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl CpuMeter {
    pub fn start() -> Self {
        Self { last: thread_time() }
    }

    /// The most of `busy_time`, since the last call, that the thread can have been running: from 0 to 1.
    pub fn share_of(&mut self, busy_time: Duration) -> f64 {
        let now = thread_time();
        let used = now.saturating_sub(std::mem::replace(&mut self.last, now));
        if used < busy_time { used.div_duration_f64(busy_time) } else { 1.0 }
    }
}
