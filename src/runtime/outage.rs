//! While the schema registry is down, a partition waits at the first records whose schema is not at hand.
//! The others go on, and so do commits and reads.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Instance;
use crate::broker::{Partition, Run};
use crate::task::{Failure, Task};

const LEAST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outage {
    /// Until then, the registry is not asked.
    until: Duration,
    stalled: BTreeSet<Partition>,
    has_news: bool,
}

impl Outage {
    /// Whether the task can read these records now. If not, they will be read again.
    pub fn admits(&mut self, instance: &Instance, task: &mut Task, run: &Run) -> Result<bool, Failure> {
        if self.stalled.contains(run.partition) {
            return Ok(false);
        }
        let began = instance.clock.uptime();
        let is_ready = match task.get_schemas(run, &instance.settings.schemas, began >= self.until) {
            Err(Failure::Retry(reason)) => {
                tracing::warn!("{reason}; {} waits for it", run.partition);
                instance.metrics.registry_failures.inc();
                // Asking holds the worker up, so it must not take most of its time.
                let now = instance.clock.uptime();
                self.until = now + LEAST_PAUSE + (now - began) * 3;
                false
            }
            outcome => outcome?,
        };
        self.stalled.extend((!is_ready).then(|| run.partition.clone()));
        self.has_news |= !is_ready;
        Ok(is_ready)
    }

    pub fn stalls(&self, partition: &Partition) -> bool {
        self.stalled.contains(partition)
    }

    /// Whether a partition has begun to wait since the last call, or it is time to read them all again.
    pub fn has_changed(&mut self, instance: &Instance) -> bool {
        if std::mem::take(&mut self.has_news) {
            return true;
        }
        !self.stalled.is_empty()
            && instance.clock.uptime() >= self.until
            && !std::mem::take(&mut self.stalled).is_empty()
    }
}
