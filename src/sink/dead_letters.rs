//! Writes the rows that a table has refused to the dead-letter topic.

use crate::broker::{ProduceBatch, ProducerRecord};
use crate::plan::RelationId;
use crate::runtime::Instance;
use crate::task::{DeadLetter, Failure};

/// Each row is JSON, with its reason. It blocks.
pub fn write_dead_letters(instance: &Instance, view: RelationId, rows: Vec<(String, String)>) -> Result<(), Failure> {
    let topic = instance.plan.topics.dead_letters.clone();
    let limits = instance.topics.settings().limits.of(&topic);
    let record_of = |(row, reason): (String, String)| {
        let record = ProducerRecord::new(None, Some(row.into()));
        DeadLetter::new(&instance.plan, view, None, &reason).into_record(record, &limits)
    };
    let count = rows.len();
    instance.broker.append(ProduceBatch {
        topic,
        partition: None,
        records: rows.into_iter().map(record_of).collect(),
    })?;
    instance.monitoring.metrics.count_dead_letters(view, count as u64);
    Ok(())
}
