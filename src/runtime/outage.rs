//! While the schema registry is down, a partition waits at the first records whose schema is not at hand.
//! The others go on, and so do commits and reads.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Instance;
use super::commit::Tasks;
use crate::broker::{Partition, Reader, Run};
use crate::task::{Failure, Task};

const LEAST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outage {
    /// Until then, the registry is not asked.
    until: Duration,
    /// Those that have had to wait, and are still assigned to the reader.
    stalled: BTreeSet<Partition>,
    waiting: Vec<Partition>,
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
        Ok(is_ready)
    }

    /// Stops reading the partitions that must wait, and reads them again when it is time.
    pub fn tend(&mut self, instance: &Instance, tasks: &Tasks, reader: &mut dyn Reader) -> Result<(), Failure> {
        if !self.stalled.is_empty() {
            let stalled = Vec::from_iter(std::mem::take(&mut self.stalled));
            reader.unassign(&stalled)?;
            self.waiting.extend(stalled);
        } else if !self.waiting.is_empty() && instance.clock.uptime() >= self.until {
            let (waiting, positions) = (std::mem::take(&mut self.waiting), tasks.values().flat_map(Task::positions));
            reader.assign(&positions.filter(|(partition, _)| waiting.contains(partition)).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
