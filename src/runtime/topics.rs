//! The topics that an application makes.

use std::sync::Arc;

use crate::broker::{Broker, MAX_RECORD_BYTES, TopicInfo, TopicSpec};
use crate::plan::Plan;
use crate::task::Failure;

const WEEK_MS: i64 = 7 * 86_400_000;

pub fn spec(name: &Arc<str>, partitions: u32, config: &[(&str, &dyn ToString)]) -> TopicSpec {
    let config = config.iter().map(|(key, value)| ((*key).to_owned(), value.to_string())).collect();
    TopicSpec { name: name.clone(), partitions, config }
}

/// Small segments, because the cleaner never touches the one being written.
fn compacted(name: &Arc<str>, partitions: u32, segment_bytes: usize) -> TopicSpec {
    let (policy, size) = (("cleanup.policy", &"compact" as _), ("max.message.bytes", &MAX_RECORD_BYTES as _));
    spec(name, partitions, &[policy, size, ("delete.retention.ms", &WEEK_MS), ("segment.bytes", &segment_bytes)])
}

pub fn control_topic(plan: &Plan) -> TopicSpec {
    compacted(&plan.topics.control, 1, 8 << 20)
}

/// The repartition topic, then the changelogs.
pub fn state_topics(plan: &Plan, tasks: u32) -> Vec<TopicSpec> {
    let keep_until_purged: [(&str, &dyn ToString); 4] = [
        ("cleanup.policy", &"delete"),
        ("retention.ms", &-1),
        ("retention.bytes", &-1),
        ("segment.bytes", &(50 << 20)),
    ];
    let changelogs = plan.topics.changelogs.iter();
    let changelogs = changelogs.map(|changelog| {
        let is_small = changelog.relation.is_none() || changelog.is_expiring;
        let mut topic = compacted(&changelog.topic, tasks, if is_small { 8 << 20 } else { 64 << 20 });
        if changelog.is_expiring {
            // Kafka lets only a topic with `delete` be trimmed. Its own retention goes by the wall clock, and would lose state.
            let settings = [("cleanup.policy", "compact,delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
            topic.config.extend(settings.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        topic
    });
    [spec(&plan.topics.repartition, tasks, &keep_until_purged)].into_iter().chain(changelogs).collect()
}

pub fn output_topics(plan: &Plan, tasks: u32) -> Vec<TopicSpec> {
    let mut specs = vec![spec(&plan.topics.dead_letters, 1, &[("max.message.bytes", &MAX_RECORD_BYTES)])];
    for (relation, output) in plan.outputs() {
        let policy = if relation.table.is_some() { "compact" } else { "delete" };
        let topic =
            specs.push_mut(spec(&output.name, output.partitions.unwrap_or(tasks), &[("cleanup.policy", &policy)]));
        topic.config.extend(output.config.clone());
    }
    specs
}

/// Creates those that are missing, and describes them all.
pub fn ensure(broker: &dyn Broker, specs: &[TopicSpec]) -> Result<Vec<TopicInfo>, Failure> {
    let names: Vec<Arc<str>> = specs.iter().map(|spec| spec.name.clone()).collect();
    let found = specs.iter().zip(broker.describe_topics(&names)?);
    broker
        .create_topics(&found.filter(|(_, info)| info.is_none()).map(|(spec, _)| spec.clone()).collect::<Vec<_>>())?;
    let described = names.iter().zip(broker.describe_topics(&names)?);
    described.map(|(name, info)| info.ok_or_else(|| Failure::Retry(format!("topic {name} is not there yet")))).collect()
}

/// Refuses settings under which Kafka would delete state. Gives how long tombstones are kept.
pub fn verify_configs(broker: &dyn Broker, specs: &[TopicSpec]) -> Result<i64, Failure> {
    let configs = broker.topic_configs(&specs.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>())?;
    let mut tombstone_life_ms = i64::MAX;
    for (spec, actual) in specs.iter().zip(&configs) {
        for key in ["cleanup.policy", "retention.ms", "retention.bytes"] {
            if let Some((wanted, found)) =
                spec.config.get(key).zip(actual.get(key)).filter(|(wanted, found)| wanted != found)
            {
                return Err(Failure::Fatal(format!(
                    "the internal topic {} has {key}={found}, which would lose state; set it to {wanted}",
                    spec.name
                )));
            }
        }
        let life = actual.get("delete.retention.ms").filter(|_| spec.name.ends_with("-changelog"));
        tombstone_life_ms = tombstone_life_ms.min(life.and_then(|life| life.parse().ok()).unwrap_or(i64::MAX));
    }
    Ok(tombstone_life_ms)
}
