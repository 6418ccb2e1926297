//! Compares the topics that an application reads and publishes to with what a backup has of them.

use std::collections::BTreeSet;

use super::index::Index;
use super::services::Result;
use crate::broker::{Broker, is_same_topic};
use crate::plan::{Plan, RelationId, RelationRole};
use crate::runtime::deploy::topics::{TopicBounds, bounds_of};
use crate::task::Checkpoint;
use crate::topology::SourceKind;

/// Why going on from the saved offsets would miss records, or count some twice. `recreated` are the journals' topics
/// that the restore writes.
pub fn misfits(
    index: &Index,
    plan: &Plan,
    recreated: &BTreeSet<String>,
    broker: &dyn Broker,
) -> Result<BTreeSet<String>> {
    let mut misfits = BTreeSet::new();
    for (id, source) in plan.sources.iter_enumerated() {
        let relation = &plan.relations[id];
        if relation.role == RelationRole::Pruning || recreated.contains(&source.topic) {
            continue;
        }
        let topic = bounds_of(&source.topic, broker)?;
        let checkpoints = index.checkpoints.iter().flatten();
        misfits.extend(
            checkpoints.filter_map(|checkpoint| misfit(checkpoint, &relation.id, &source.topic, topic.as_ref())),
        );
        if let Some(view) = plan.publisher(&source.topic)
            && would_count_twice(view, source.kind, index, plan, broker)?
        {
            let view = &plan.relations[view].name;
            misfits.insert(format!(
                "`{}` reads {}, and would take the rows that `{view}` publishes again for new ones",
                source.name, source.topic
            ));
        }
    }
    Ok(misfits)
}

/// For one task's partitions of the source with this id.
fn misfit(checkpoint: &Checkpoint, id: &str, name: &str, topic: Option<&TopicBounds>) -> Option<String> {
    let progress = checkpoint.sources.get(id).filter(|progress| !progress.partitions.is_empty())?;
    let Some(topic) = topic else { return Some(format!("the topic {name} does not exist")) };
    if !is_same_topic(&progress.topic_id, &topic.id) {
        return Some(format!(
            "{name} is another topic than the one that was read, so the saved offsets say nothing of it"
        ));
    }
    progress.partitions.iter().find_map(|(&index, position)| {
        let bounds = topic.partitions.get(index as usize).cloned().unwrap_or_default();
        let is_within = (bounds.start..=bounds.end).contains(&position.next);
        (!is_within).then(|| {
            format!(
                "{name}:{index} has offsets {} to {}, and the backup goes on from {}",
                bounds.start, bounds.end, position.next
            )
        })
    })
}

fn would_count_twice(
    view: RelationId,
    reader: SourceKind,
    index: &Index,
    plan: &Plan,
    broker: &dyn Broker,
) -> Result<bool> {
    let view = &plan.relations[view];
    match &view.output {
        Some(output) if view.table.is_none() => Ok(growth(&output.name, index, broker)? > 0),
        _ => Ok(reader != SourceKind::Table),
    }
}

/// By how many offsets a view's topic has grown since the backup began.
fn growth(topic: &str, index: &Index, broker: &dyn Broker) -> Result<i64> {
    let partitions = bounds_of(topic, broker)?.unwrap_or_default().partitions;
    Ok(partitions.iter().map(|bounds| bounds.end).sum::<i64>() - index.published.get(topic).unwrap_or(&0))
}

/// What the restored application will publish a second time, a sentence for each view.
pub fn repeats(index: &Index, plan: &Plan, broker: &dyn Broker) -> Result<Vec<String>> {
    let mut repeats = Vec::new();
    for (view, output) in plan.outputs() {
        let name = &view.name;
        let topic = &output.name;
        if view.table.is_some() {
            repeats.push(format!(
                "`{name}` will publish the rows that {topic} has otherwise, and delete the keys that it does not have"
            ));
        } else if let count @ 1.. = growth(topic, index, broker)? {
            repeats.push(format!("`{name}` will publish up to {count} records to {topic} a second time"));
        }
    }
    Ok(repeats)
}
