//! Reads the settings of a plan's topics from the broker.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::compaction_lag::has_lag;
use crate::broker::{Broker, TopicLimits, WriteLimits};
use crate::plan::Plan;
use crate::task::{Failure, HistorySettings, TopicSettings};
use crate::topology::SourceKind;

/// Kafka's default, for a table's topic whose settings may not be read.
const DEFAULT_DELETE_RETENTION_MS: i64 = 86_400_000;

pub fn read(plan: &Plan, broker: &dyn Broker) -> Result<TopicSettings, Failure> {
    let mut written = vec![plan.topics.repartition.clone(), plan.topics.dead_letters.clone()];
    let history = broker.describe_topics(std::slice::from_ref(&plan.topics.history))?.remove(0);
    written.extend(history.iter().map(|_| plan.topics.history.clone()));
    written.extend(plan.topics.changelogs.iter().map(|changelog| changelog.topic.clone()));
    written.extend(plan.outputs().map(|(_, output)| output.name.clone()));
    written.extend(plan.sources.iter().filter(|source| source.append).map(|source| source.topic.as_str().into()));
    let tables = plan.declared_sources().iter().filter(|source| source.kind == SourceKind::Table);
    let tables: Vec<Arc<str>> = tables.map(|source| source.topic.as_str().into()).collect();

    let configs = broker.topic_configs(&[&written[..], &tables].concat())?;
    let history_config = written.iter().zip(&configs).find(|(topic, _)| **topic == plan.topics.history);
    let retention_ms = history_config.and_then(|(_, config)| config.get("retention.ms")?.parse().ok());
    let retention_ms = retention_ms.filter(|&ms| ms > 0).unwrap_or(HistorySettings::USUAL_RETENTION_MS);
    let history = history.map(|info| HistorySettings { partitions: info.partitions, retention_ms });
    let is_changelog = |topic: &Arc<str>| plan.topics.changelogs.iter().any(|changelog| changelog.topic == *topic);
    let has_compaction_lag =
        written.iter().zip(&configs).all(|(topic, config)| !is_changelog(topic) || has_lag(config));
    let mut configs = configs.into_iter();
    let limits = written.into_iter().zip(&mut configs);
    let limits = limits.map(|(topic, config)| (topic, TopicLimits::new(&config, broker.max_record_bytes())));
    let limits = WriteLimits::new(limits.collect());
    let lives =
        tables.into_iter().zip(configs).filter_map(|(topic, config)| Some((topic, tombstone_life_ms(&config)?)));
    Ok(TopicSettings { limits, tombstone_lives: lives.collect(), history, has_compaction_lag })
}

/// `None` if the topic never removes a tombstone by itself.
pub fn tombstone_life_ms(config: &BTreeMap<String, String>) -> Option<i64> {
    if config.is_empty() {
        return Some(DEFAULT_DELETE_RETENTION_MS);
    }
    let is_compacted = config.get("cleanup.policy")?.contains("compact");
    let retention_ms: i64 = config.get("delete.retention.ms")?.parse().ok()?;
    // Redpanda says -1 for "never".
    (is_compacted && retention_ms >= 0).then_some(retention_ms)
}
