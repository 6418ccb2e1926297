//! Where the records that a state holds begin, in each of its topics.

use std::collections::BTreeMap;
use std::ops::Range;

use super::topics::{TopicBounds, bounds_of};
use crate::broker::Partition;
use crate::broker::{Broker, NO_TOPIC_ID, is_same_topic};
use crate::plan::TopicStart;
use crate::task::Failure;
use crate::topology::{Source, Start};

/// By topic.
pub type Starts = BTreeMap<String, TopicStart>;

pub fn log_start(topic: &str, broker: &dyn Broker) -> Result<TopicStart, Failure> {
    let Some(TopicBounds { id, partitions }) = bounds_of(topic, broker)? else {
        return Ok(TopicStart { topic_id: NO_TOPIC_ID.to_owned(), offsets: Vec::new() });
    };
    Ok(TopicStart { topic_id: id, offsets: partitions.iter().map(|bounds| bounds.start).collect() })
}

/// Keeps the later offset of each partition.
pub fn add_start(starts: &mut Starts, topic: &str, start: &TopicStart) {
    let known = starts.entry(topic.to_owned()).or_insert_with(|| start.clone());
    if is_same_topic(&known.topic_id, &start.topic_id) {
        known.offsets.resize(known.offsets.len().max(start.offsets.len()), 0);
        for (known, &offset) in known.offsets.iter_mut().zip(&start.offsets) {
            *known = offset.max(*known);
        }
    }
}

/// Where a source with a `start` begins, in a topic whose partitions have these bounds.
pub fn first_offsets(source: &Source, bounds: &[Range<i64>], broker: &dyn Broker) -> Result<Vec<i64>, Failure> {
    let partitions =
        Vec::from_iter((0..bounds.len()).map(|index| Partition::new(&source.topic.as_str().into(), index)));
    let found = match source.start {
        Start::At(millis) => broker.offsets_at(&partitions, millis)?,
        Start::Earliest | Start::Latest => vec![None; bounds.len()],
    };
    Ok(found.into_iter().zip(bounds).map(|(offset, bounds)| offset.unwrap_or(bounds.end)).collect())
}
