//! The topics of journals. One that takes appends is the only copy of its events.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::topics::{ensure, journal_topic};
use crate::broker::Broker;
use crate::plan::Plan;
use crate::task::Failure;
use crate::topology::{Source, SourceKind};

/// Well over what an append lets an event have.
const LEAST_MESSAGE_BYTES: usize = 1_000_000;

/// Creates those that are missing, and refuses any that would lose events.
pub fn prepare(plan: &Plan, broker: &dyn Broker) -> Result<(), Failure> {
    for Source { name, topic, partitions, .. } in plan.sources.iter().filter(|source| source.append) {
        let topic: Arc<str> = topic.as_str().into();
        let wanted = partitions.unwrap_or(1);
        let new = journal_topic(&topic, wanted);
        let required = new.config.clone();
        let refuse =
            |problem: String| Err(Failure::Fatal(format!("the topic {topic} of the journal `{name}` {problem}")));
        let found = ensure(broker, &[new])?[0].partitions;
        if found < wanted {
            return refuse(format!("has {found} partitions, and `partitions` is {wanted}"));
        }
        let config = broker.topic_configs(std::slice::from_ref(&topic))?.remove(0);
        for (key, wanted) in &required {
            if let Some(found) = config.get(key)
                && found != wanted
            {
                return refuse(format!("has {key}={found}, which would lose events; set it to {wanted}"));
            }
        }
        if let Some(found) = config.get("max.message.bytes")
            && found.parse::<usize>().is_ok_and(|bytes| bytes < LEAST_MESSAGE_BYTES)
        {
            return refuse(format!("has max.message.bytes={found}; set it to at least {LEAST_MESSAGE_BYTES}"));
        }
    }
    Ok(())
}

/// How many partitions each journal's entities are spread over, by its name in lower case.
pub fn partitions(plan: &Plan, broker: &dyn Broker, tasks: u32) -> Result<BTreeMap<String, u32>, Failure> {
    let mut counts = BTreeMap::new();
    for source in plan.declared_sources().iter().filter(|source| source.kind == SourceKind::Journal) {
        let found = broker.describe_topics(&[source.topic.as_str().into()])?.remove(0).map(|info| info.partitions);
        // A view's topic is created later.
        let planned = plan.publisher(&source.topic).and_then(|view| plan.relations[view].output.as_ref()?.partitions);
        counts.insert(source.name.to_lowercase(), source.partitions.or(found).or(planned).unwrap_or(tasks));
    }
    Ok(counts)
}
