//! Keeps compaction away from the newest records of the changelogs.
//!
//! A standby or a backup reads a consistent state while later commits replace it. Were those compacted at once, it
//! could miss a record of that state. The first release's topics have no such delay, so they are given one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::broker::Broker;
use crate::plan::Plan;
use crate::task::Failure;

pub const COMPACTION_LAG: &str = "min.compaction.lag.ms";
pub const COMPACTION_LAG_MS: i64 = 60_000;

/// Settings that may not be read count as having none.
pub fn has_lag(config: &BTreeMap<String, String>) -> bool {
    config.get(COMPACTION_LAG).and_then(|lag| lag.parse().ok()) >= Some(COMPACTION_LAG_MS)
}

pub fn changelogs_without_lag(plan: &Plan, broker: &dyn Broker) -> Result<Vec<Arc<str>>, Failure> {
    let topics = Vec::from_iter(plan.topics.changelogs.iter().map(|changelog| changelog.topic.clone()));
    let configs = broker.topic_configs(&topics)?;
    Ok(topics.into_iter().zip(configs).filter(|(_, config)| !has_lag(config)).map(|(topic, _)| topic).collect())
}

/// Only warns if it cannot, since nothing that needs the lag is offered without it.
pub fn add_lag(plan: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
    let lag = COMPACTION_LAG_MS.to_string();
    let topics = changelogs_without_lag(plan, broker)?;
    if let Err(error) = topics.iter().try_for_each(|topic| broker.alter_topic(topic, COMPACTION_LAG, &lag)) {
        tracing::warn!(
            "{error}. Until the checkpoints and changelogs have {COMPACTION_LAG}={lag}, and DescribeConfigs shows it, \
             standbys answer no stale reads, and a backup needs the input to pause"
        );
    }
    Ok(())
}
