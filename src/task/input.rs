//! One source, as one task reads it: positions in, rows out.

use std::ops::Range;
use std::sync::Arc;

use super::checkpoint::Position;
use super::effects::Effects;
use super::gate::Gate;
use super::{Checkpoint, Failure};
use crate::broker::{Partition, Run};
use crate::change::{Origin, PackedRows};
use crate::format::{RecordDecoder, Skipped};
use crate::operator::Dataflow;
use crate::plan::{Op, Plan};
use crate::state::Overlay;
use crate::topology::OnError;

const TRUNCATED: &str = "the table was truncated, and Debezium sends no deletes for its rows";

/// A source's partition, as the broker has it now.
pub struct SourcePartition {
    pub source: usize,
    pub index: i32,
    pub topic_id: String,
    pub bounds: Range<i64>,
    /// Where `start: latest` began, if it applies to this partition.
    pub first_offset: Option<i64>,
}

pub struct Input {
    pub topic: Arc<str>,
    /// For a journal that takes appends.
    pub gate: Option<Gate>,
    source: usize,
    /// Its name in the checkpoint.
    name: String,
    node: usize,
    pub decoder: RecordDecoder,
    fails_on_truncate: bool,
}

impl Input {
    pub fn for_each_source(plan: &Plan) -> Vec<Self> {
        let nodes = plan.nodes.iter().enumerate().filter(|(_, node)| matches!(node.op, Op::Source));
        let input = |(id, node): (usize, &crate::plan::Node)| {
            let source = &plan.sources[node.owner];
            let decoder = RecordDecoder::new(source, &node.kept, !plan.reads_history(node.owner));
            Self {
                topic: source.topic.as_str().into(),
                gate: Gate::new(plan, node.owner),
                source: node.owner,
                name: source.name.to_lowercase(),
                node: id,
                decoder,
                fails_on_truncate: source.debezium.is_some_and(|settings| settings.on_truncate == OnError::Fail),
            }
        };
        nodes.map(input).collect()
    }

    pub fn attach(
        &self,
        partition: &SourcePartition,
        accept_data_loss: bool,
        checkpoint: &mut Checkpoint,
    ) -> Result<(), Failure> {
        let SourcePartition { index, topic_id, bounds, first_offset, .. } = partition;
        let lose = |loss: String| {
            if !accept_data_loss {
                return Err(Failure::Fatal(format!("{loss}. To go on regardless, run with --accept-data-loss")));
            }
            tracing::warn!("{loss}; going on, as --accept-data-loss allows");
            Ok(())
        };
        let progress = checkpoint.sources.entry(self.name.clone()).or_default();
        if progress.topic_id != *topic_id && !progress.partitions.is_empty() {
            lose(format!(
                "topic {} was deleted and created again, so what was not yet read from the old one is lost",
                self.topic
            ))?;
            progress.partitions.clear();
        }
        progress.topic_id.clone_from(topic_id);
        let first =
            Position { next: first_offset.unwrap_or(bounds.start), first_end: bounds.end, ..Position::default() };
        let Position { next, first_end, is_idle, .. } = progress.partitions.entry(*index).or_insert(first);
        let place = Partition::new(&self.topic, *index);
        if *next < bounds.start {
            let lost = bounds.start - *next;
            lose(format!(
                "{place} now starts at offset {}, but was read only up to {next}: up to {lost} records are lost",
                bounds.start
            ))?;
        } else if *next > bounds.end {
            lose(format!(
                "{place} now ends at offset {}, but was read up to {next}: the broker has lost records",
                bounds.end
            ))?;
        }
        (*next, *first_end) = ((*next).clamp(bounds.start, bounds.end), bounds.end.min(*first_end));
        *is_idle &= *next == bounds.end;
        Ok(())
    }

    pub fn positions(&self, checkpoint: &Checkpoint) -> impl Iterator<Item = (Partition, i64)> {
        let partitions = checkpoint.sources.get(&self.name).into_iter().flat_map(|progress| &progress.partitions);
        partitions.map(|(&index, position)| (Partition::new(&self.topic, index), position.next))
    }

    pub fn process(
        &mut self,
        run: &Run,
        checkpoint: &mut Checkpoint,
        dataflow: &mut Dataflow,
        state: &mut Overlay,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        let Some(position) = self.position(checkpoint, run.partition.index) else { return Ok(()) };
        let unseen = &run.records[run.records.partition_point(|record| record.offset() < position.next)..];
        let mut run = Run { records: unseen.to_vec(), ..*run };
        if let Some(gate) = &mut self.gate {
            gate.screen(&mut run, position.first_end, state, effects)?;
        }
        self.feed(&run, position, dataflow, state, effects)?;
        position.next = position.next.max(run.next);
        Ok(())
    }

    pub fn position<'a>(&self, checkpoint: &'a mut Checkpoint, partition: i32) -> Option<&'a mut Position> {
        checkpoint.sources.get_mut(&self.name)?.partitions.get_mut(&partition)
    }

    /// Gives the views these records. Of the position, only the times move.
    pub fn feed(
        &mut self,
        run: &Run,
        position: &mut Position,
        dataflow: &mut Dataflow,
        state: &mut Overlay,
        effects: &mut Effects,
    ) -> Result<(), Failure> {
        let (partition, source, records) = (run.partition.index, self.source as u32, &run.records);
        effects.tally.relations[self.source].records_in += records.len() as u64;
        effects.tally.sampled_timestamps.extend(records.first().and_then(|record| record.timestamp()));

        if !records.is_empty() {
            (position.heard_at_ms, position.is_idle) = (None, false);
        }
        effects.reading.greatest = position.event_time;
        let mut rows = PackedRows::default();
        for (count, &record) in (1..).zip(records) {
            position.log_time = position.log_time.max(record.timestamp().unwrap_or(0));
            let origin = Origin { source, partition, offset: record.offset() };
            match rows.try_push(1, Some(origin), |out| self.decoder.decode(record, partition, position.log_time, out)) {
                Ok(()) if self.decoder.displaced.is_empty() => {}
                Ok(()) => rows.push(1, Some(origin), &[&std::mem::take(&mut self.decoder.displaced)]),
                Err(Skipped::NoRow) => effects.tally.relations[self.source].skipped += 1,
                Err(Skipped::Truncate) if self.fails_on_truncate => {
                    return Err(Failure::Fatal(format!(
                        "source {}, partition {partition}, offset {}: {TRUNCATED}. To go on with the old rows in place, set `on_truncate: dead_letter`",
                        self.name, origin.offset
                    )));
                }
                Err(Skipped::Truncate) => effects.reject_regardless(origin, record, TRUNCATED)?,
                // Going on would leave a hole among acknowledged events.
                Err(Skipped::Malformed(reason)) if self.gate.is_some() => {
                    return Err(Failure::Fatal(format!(
                        "the event at {}:{} does not fit the journal's columns: {reason}. Declare columns that hold every event, and `reset`",
                        run.partition, origin.offset
                    )));
                }
                Err(Skipped::Malformed(reason)) => effects.reject_record(origin, record, &reason.0)?,
            }
            if rows.is_full() || count == records.len() {
                dataflow.apply(self.node, &mut rows, state, effects)?;
                effects.settle_rejections(Some(run))?;
            }
        }
        position.event_time = effects.reading.greatest;
        let sample = std::mem::take(&mut self.decoder.columns.sample);
        effects.tally.relations[self.source].sample.add(sample.records, sample.has_seen);
        Ok(())
    }
}
