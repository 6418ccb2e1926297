//! Writes this instance's reports, by which the leader assigns the tasks.

use std::sync::Arc;

use super::assignment::Report;
use super::control::ControlLog;
use crate::broker::Broker;
use crate::plan::Plan;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::{Clock, Role};
use crate::task::{FORMAT, Failure};

/// A standby is warm if it held everything this recently.
const WARM_MS: i64 = 3_000;

pub struct Reporter {
    pub id: String,
    pub address: String,
    pub threads: usize,
    /// The digest of the topology that this instance was started with.
    pub own_topology: String,
    pub plan: Arc<Plan>,
    pub broker: Arc<dyn Broker>,
    pub clock: Arc<dyn Clock>,
    pub replicas: Arc<Replicas>,
}

impl Reporter {
    pub fn is_warm(&self, task: u32) -> bool {
        let status = self.replicas[task as usize].status();
        status.role == Role::Standby && status.complete_as_of_ms.is_some_and(|at| self.clock.now_ms() - at < WARM_MS)
    }

    pub fn report(&self, log: &ControlLog) -> Result<(), Failure> {
        let mut report = Report {
            at_ms: self.clock.now_ms(),
            address: self.address.clone(),
            threads: self.threads,
            topology: self.own_topology.clone(),
            format: FORMAT,
            ..Report::default()
        };
        for replica in self.replicas.iter() {
            match replica.progress(&self.plan, self.replicas.storage()) {
                Ok(0) | Err(Failure::Corrupt(_) | Failure::Retry(_)) => {}
                Ok(progress) => {
                    report.progress.insert(replica.task, progress);
                }
                Err(fatal) => return Err(fatal),
            }
            if self.is_warm(replica.task) {
                report.warm.insert(replica.task);
            }
        }
        log.write_report(&*self.broker, &self.id, &report)
    }

    /// It only spares the leader some fencing, so it may fail.
    pub fn report_departure(&self, log: &ControlLog) {
        let report = Report { at_ms: self.clock.now_ms(), has_left: true, ..Report::default() };
        _ = log.write_report(&*self.broker, &self.id, &report);
    }
}
