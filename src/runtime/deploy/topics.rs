//! The topics that an application makes, and how to look a topic up.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::compaction_lag::{COMPACTION_LAG, COMPACTION_LAG_MS};
use super::topic_settings::tombstone_life_ms;
use crate::broker::{Broker, MAX_RECORD_BYTES, Partition, TopicInfo, TopicSpec};
use crate::plan::{Plan, Relation};
use crate::task::{Failure, HistorySettings};

const WEEK_MS: i64 = 7 * 86_400_000;
/// Small, because the cleaner never touches the segment being written. Confluent Cloud allows no less.
const SEGMENT_BYTES: usize = 50 << 20;

/// One that takes the largest records.
fn spec(name: &Arc<str>, partitions: u32) -> TopicSpec {
    TopicSpec::new(name.clone(), partitions).preferring("max.message.bytes", MAX_RECORD_BYTES)
}

/// Kafka deletes nothing from it by age or size.
fn without_retention(spec: TopicSpec, policy: &str) -> TopicSpec {
    spec.requiring("cleanup.policy", policy).requiring("retention.ms", -1).requiring("retention.bytes", -1)
}

fn compacted(name: &Arc<str>, partitions: u32) -> TopicSpec {
    spec(name, partitions)
        .requiring("cleanup.policy", "compact")
        .preferring("delete.retention.ms", WEEK_MS)
        .preferring("segment.bytes", SEGMENT_BYTES)
        .preferring(COMPACTION_LAG, COMPACTION_LAG_MS)
}

pub fn control_topic(plan: &Plan) -> TopicSpec {
    compacted(&plan.topics.control, 1)
}

/// The repartition topic, then the changelogs.
pub fn state_topics(plan: &Plan, tasks: u32) -> Vec<TopicSpec> {
    let changelogs = plan.topics.changelogs.iter().map(|changelog| &changelog.topic);
    [&plan.topics.repartition].into_iter().chain(changelogs).map(|name| state_topic(plan, name, tasks)).collect()
}

/// It may be one that the plan no longer uses.
pub fn state_topic(plan: &Plan, name: &Arc<str>, tasks: u32) -> TopicSpec {
    if *name == plan.topics.repartition {
        return without_retention(spec(name, tasks).preferring("segment.bytes", SEGMENT_BYTES), "delete");
    }
    let topic = compacted(name, tasks);
    // Kafka lets only a topic with `delete` be trimmed. Its own retention goes by the wall clock, and would lose state.
    if name.ends_with(".expiring-changelog") { without_retention(topic, "compact,delete") } else { topic }
}

pub fn history_topic(plan: &Plan, tasks: u32) -> TopicSpec {
    // Kafka deletes only whole segments.
    const SEGMENT_MS: i64 = 4 * 3_600_000;
    spec(&plan.topics.history, tasks)
        .requiring("cleanup.policy", "delete")
        .preferring("retention.ms", HistorySettings::USUAL_RETENTION_MS)
        .preferring("segment.bytes", SEGMENT_BYTES)
        .preferring("segment.ms", SEGMENT_MS)
        .preferring("message.timestamp.type", "CreateTime")
}

pub fn journal_topic(name: &Arc<str>, partitions: u32) -> TopicSpec {
    without_retention(spec(name, partitions), "delete").preferring("message.timestamp.type", "CreateTime")
}

pub fn output_topics(plan: &Plan, tasks: u32) -> Vec<TopicSpec> {
    let mut specs = vec![spec(&plan.topics.dead_letters, 1)];
    for (relation, output) in plan.outputs() {
        let topic = spec(&output.name, output.partitions.unwrap_or(tasks));
        let mut topic = match relation.table {
            Some(_) => topic.requiring("cleanup.policy", "compact"),
            // Its records have their input's timestamps, so retention would delete a backfill as it is written.
            None => topic.requiring("cleanup.policy", "delete").preferring("retention.ms", -1),
        };
        for (key, value) in &output.config {
            topic = topic.requiring(key, value);
        }
        specs.push(topic);
    }
    specs
}

/// The tables whose topics exist and would lose rows that do not change, each with the reason.
pub fn expiring_tables<'a>(plan: &'a Plan, broker: &dyn Broker) -> Result<Vec<(&'a Relation, String)>, Failure> {
    let tables =
        plan.outputs().filter(|(view, output)| view.table.is_some() && !output.config.contains_key("cleanup.policy"));
    let names = Vec::from_iter(tables.clone().map(|(_, output)| output.name.clone()));
    let existing = tables.zip(broker.describe_topics(&names)?).filter(|(_, info)| info.is_some());
    let (views, names): (Vec<_>, Vec<_>) = existing.map(|((view, output), _)| (view, output.name.clone())).unzip();
    let mut expiring = Vec::new();
    for ((view, topic), config) in views.into_iter().zip(&names).zip(broker.topic_configs(&names)?) {
        let is_set = |key: &str| config.get(key).is_some_and(|value| value != "-1");
        if let Some(policy) = config.get("cleanup.policy")
            && policy.contains("delete")
            && (is_set("retention.ms") || is_set("retention.bytes"))
        {
            let reason = format!(
                "its topic {topic} has cleanup.policy={policy}, so rows that do not change would expire from it. Make it \
                 compact; or, if that is meant, say so with `topic_config: {{cleanup.policy: '{policy}'}}`"
            );
            expiring.push((view, reason));
        }
    }
    Ok(expiring)
}

/// Creates those that are missing, and describes them all.
pub fn ensure(broker: &dyn Broker, specs: &[TopicSpec]) -> Result<Vec<TopicInfo>, Failure> {
    let names: Vec<Arc<str>> = specs.iter().map(|spec| spec.name.clone()).collect();
    let mut missing = Vec::new();
    for (spec, info) in specs.iter().zip(broker.describe_topics(&names)?) {
        if info.is_none() {
            missing.push(spec.clone());
        }
    }
    broker.create_topics(&missing)?;
    let described = names.iter().zip(broker.describe_topics(&names)?);
    described.map(|(name, info)| info.ok_or_else(|| Failure::Retry(format!("topic {name} is not there yet")))).collect()
}

/// Refuses settings under which Kafka would delete state. Gives how long tombstones are kept.
pub fn verify_configs(broker: &dyn Broker, specs: &[TopicSpec]) -> Result<i64, Failure> {
    let configs = broker.topic_configs(&specs.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>())?;
    let mut least_retention_ms = i64::MAX;
    let words = |value: &str| BTreeSet::from_iter(value.split(',').map(|word| word.trim().to_owned()));
    for (spec, actual) in specs.iter().zip(&configs) {
        for (key, wanted) in &spec.config {
            if let Some(found) = actual.get(key)
                && words(found) != words(wanted)
            {
                return Err(Failure::Fatal(format!(
                    "the internal topic {} has {key}={found}, which would lose state; set it to {wanted}",
                    spec.name
                )));
            }
        }
        if spec.name.ends_with("-changelog")
            && let Some(retention_ms) = tombstone_life_ms(actual)
        {
            least_retention_ms = least_retention_ms.min(retention_ms);
        }
    }
    Ok(least_retention_ms)
}

#[derive(Default)]
pub struct TopicBounds {
    pub id: String,
    /// The offsets that each partition has.
    pub partitions: Vec<Range<i64>>,
}

/// `None` if the topic does not exist.
pub fn bounds_of(topic: &str, broker: &dyn Broker) -> Result<Option<TopicBounds>, Failure> {
    let topic: Arc<str> = topic.into();
    let Some(info) = broker.describe_topics(std::slice::from_ref(&topic))?.remove(0) else { return Ok(None) };
    let partitions = Vec::from_iter((0..info.partitions).map(|index| Partition::new(&topic, index)));
    Ok(Some(TopicBounds { id: info.id, partitions: broker.bounds(&partitions)? }))
}

/// A topic of the application's checkpoints that has records. Its name depends on the last move to more tasks.
pub fn checkpoints_in_use(plan: &Plan, broker: &dyn Broker) -> Result<Option<String>, Failure> {
    let first = format!("{}checkpoints", plan.topics.prefix);
    let is_after_move = |name: &String| name.strip_prefix(&first).is_some_and(is_topic_suffix);
    let moved = Vec::from_iter(broker.list_topics()?.into_iter().filter(is_after_move));
    for topic in std::iter::once(first).chain(moved) {
        if bounds_of(&topic, broker)?.is_some_and(|found| found.partitions.iter().any(|bounds| bounds.end > 0)) {
            return Ok(Some(topic));
        }
    }
    Ok(None)
}

/// Such as `.t8e3`.
fn is_topic_suffix(text: &str) -> bool {
    let numbers = text.strip_prefix(".t").and_then(|rest| rest.split_once('e'));
    numbers.is_some_and(|(tasks, epoch)| tasks.parse::<u32>().is_ok() && epoch.parse::<u32>().is_ok())
}
