//! The only source of time.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime};

pub trait Clock: Send + Sync {
    /// Milliseconds since the epoch. It can jump.
    fn now_ms(&self) -> i64;
    /// For timers: it never goes back.
    fn uptime(&self) -> Duration;
}

pub struct SystemClock(Instant);

#[expect(clippy::disallowed_methods, reason = "this is where ambient time enters")]
impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

#[expect(clippy::disallowed_methods, reason = "this is where ambient time enters")]
impl Clock for SystemClock {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }

    fn uptime(&self) -> Duration {
        self.0.elapsed()
    }
}

/// Milliseconds, which move only when they are set.
#[derive(Default)]
pub struct ManualClock(pub AtomicI64);

impl Clock for ManualClock {
    fn now_ms(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.now_ms().unsigned_abs())
    }
}

/// Says yes at most once in each period, and the first time it is asked.
pub struct Every {
    period: Duration,
    next: Duration,
}

impl Every {
    pub fn seconds(seconds: u64) -> Self {
        Self { period: Duration::from_secs(seconds), next: Duration::ZERO }
    }

    pub fn is_due(&mut self, clock: &dyn Clock) -> bool {
        let now = clock.uptime();
        let is_due = now >= self.next;
        if is_due {
            self.next = now + self.period;
        }
        is_due
    }
}
