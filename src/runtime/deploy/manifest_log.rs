//! Reads and proposes the manifest in the control topic, for callers that can block.

use std::time::Duration;

use super::manifest::Manifest;
use crate::broker::{Broker, TopicInfo};
use crate::plan::Plan;
use crate::runtime::cluster::control::ControlLog;
use crate::task::Failure;

const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// An application's record in Kafka.
pub struct ManifestLog<'a> {
    broker: &'a dyn Broker,
    log: ControlLog,
}

impl<'a> ManifestLog<'a> {
    /// `None` if the application has never started.
    pub fn find(own: &Plan, broker: &'a dyn Broker) -> Result<Option<Self>, Failure> {
        let info = broker.describe_topics(std::slice::from_ref(&own.topics.control))?.remove(0);
        info.map(|info| Self::open(own, broker, &info)).transpose()
    }

    /// Whether the application has gone on to a later epoch, which may have deleted the plan's topics.
    pub fn is_past(plan: &Plan, broker: &'a dyn Broker) -> bool {
        Self::find(plan, broker).ok().flatten().is_some_and(|found| found.log.contents.epoch() > Some(plan.epoch))
    }

    pub(super) fn open(own: &Plan, broker: &'a dyn Broker, control: &TopicInfo) -> Result<Self, Failure> {
        if control.partitions != 1 {
            return Err(Failure::Fatal(format!("the internal topic {} must have one partition", own.topics.control)));
        }
        let mut log = ControlLog::open(broker, &own.topics.control)?;
        log.catch_up(broker, READ_TIMEOUT)?;
        Ok(Self { broker, log })
    }

    pub fn manifest(&self) -> Result<Option<Manifest>, Failure> {
        self.log.manifest()
    }

    /// Gives the manifest that counts, which is another if someone got there first.
    pub fn propose(&mut self, manifest: &Manifest) -> Result<Manifest, Failure> {
        self.log.write_manifest(self.broker, manifest)?;
        self.log.catch_up(self.broker, READ_TIMEOUT)?;
        self.manifest()?.ok_or_else(|| Failure::Retry("the manifest is not there yet".to_owned()))
    }
}
