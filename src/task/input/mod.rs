//! One source, as one task reads it: records in, rows out. Each record is taken once, as its position moves past it.

mod data_loss;
mod decode;
pub mod journal_filter;
mod role;
mod tombstones;

use std::ops::Range;
use std::sync::Arc;

use typed_index_collections::TiVec;

pub use data_loss::SourcePartition;

use self::journal_filter::{JournalFilter, keep_indexed};
use self::role::InputRole;
use super::checkpoint::Position;
use super::output::PendingOutput;
use super::output::restamp::AsPublished;
use super::{Checkpoint, Failure, TaskSettings};
use crate::broker::{FetchedBatch, Partition, Record};
use crate::format::RecordDecoder;
use crate::operator::Dataflow;
use crate::plan::{NodeId, Op, Plan, RelationId, RelationRole};
use crate::row::PackedRows;
use crate::state::Overlay;
use crate::topology::OnError;

pub struct Input {
    pub topic: Arc<str>,
    pub decoder: RecordDecoder,
    /// While the table of a lookup that it feeds is being loaded.
    pub is_held: bool,
    role: InputRole,
    pub source: RelationId,
    node: NodeId,
    name: String,
    id: String,
    /// Whether it came with a change of the topology, and so makes do with the history that is left.
    is_added_later: bool,
    /// Whether a revision is to take its place.
    is_outgoing: bool,
    /// Whether a view of this topology writes its topic.
    is_published: bool,
    fails_on_truncate: bool,
    accept_data_loss: bool,
}

/// The parts of a task that an input's rows go through.
pub struct Downstream<'a> {
    pub dataflow: &'a mut Dataflow,
    pub state: &'a mut Overlay,
    pub output: &'a mut PendingOutput,
}

impl Downstream<'_> {
    fn apply(&mut self, node: NodeId, rows: &mut PackedRows) -> Result<(), Failure> {
        Ok(self.dataflow.apply(node, rows, self.state, &mut *self.output)?)
    }
}

impl Input {
    /// In the order of the plan's sources.
    pub fn for_each_source(plan: &Plan, settings: &TaskSettings, now_ms: i64) -> TiVec<RelationId, Self> {
        let mut inputs = Vec::new();
        for (id, node) in plan.nodes.iter_enumerated() {
            if matches!(node.op, Op::Source) {
                inputs.push(Self::new(plan, id, settings, now_ms));
            }
        }
        inputs.sort_by_key(|input| input.source);
        inputs.into()
    }

    fn new(plan: &Plan, node: NodeId, settings: &TaskSettings, now_ms: i64) -> Self {
        let index = plan.nodes[node].owner;
        let source = &plan.sources[index];
        let relation = &plan.relations[index];
        Self {
            topic: source.topic.as_str().into(),
            decoder: RecordDecoder::new(source, &plan.nodes[node].kept),
            is_held: false,
            role: InputRole::new(plan, index, settings, now_ms),
            source: index,
            node,
            name: relation.name.clone(),
            id: relation.id.clone(),
            is_added_later: relation.epoch > 0,
            is_outgoing: relation.role == RelationRole::Outgoing,
            is_published: plan.publisher(&source.topic).is_some(),
            fails_on_truncate: source.debezium.is_some_and(|debezium| debezium.on_truncate == OnError::Fail),
            accept_data_loss: settings.accept_data_loss,
        }
    }

    pub fn is_declared(&self) -> bool {
        self.role.is_declared()
    }

    /// For a journal that takes appends.
    pub fn journal_filter(&self) -> Option<&JournalFilter> {
        match &self.role {
            InputRole::Journal(filter) => Some(filter.as_ref()),
            _ => None,
        }
    }

    pub fn position<'a>(&self, checkpoint: &'a mut Checkpoint, partition: i32) -> Option<&'a mut Position> {
        checkpoint.sources.get_mut(&self.id)?.partitions.get_mut(&partition)
    }

    /// The partitions that it still reads, each with its next offset.
    pub fn positions(&self, checkpoint: &Checkpoint) -> impl Iterator<Item = (Partition, i64)> {
        let has_more = |position: &Position| !self.role.is_pruner() || position.is_before_initial_end();
        let partitions = checkpoint.positions_of(&self.id).filter(move |(_, position)| has_more(position));
        partitions.map(|(index, position)| (Partition::new(&self.topic, index), position.next))
    }

    /// Takes the records from its position to the end of `offsets`, if its position is in that range.
    pub fn process(
        &mut self,
        fetched: &FetchedBatch,
        offsets: &Range<i64>,
        now_ms: i64,
        checkpoint: &mut Checkpoint,
        downstream: &mut Downstream,
    ) -> Result<(), Failure> {
        let Some(position) = self.position(checkpoint, fetched.partition.index) else { return Ok(()) };
        if !offsets.contains(&position.next) {
            return Ok(());
        }
        let end = if self.role.stops_at_initial_end() {
            position.initial_end_offset.clamp(position.next, offsets.end)
        } else {
            offsets.end
        };
        let from = fetched.records.partition_point(|record| record.offset() < position.next);
        let to = fetched.records.partition_point(|record| record.offset() < end);
        let mut batch = FetchedBatch {
            partition: fetched.partition,
            records: fetched.records[from..to].to_vec(),
            next: fetched.next.min(offsets.end),
        };
        self.check_tombstones(&batch, position, now_ms)?;

        let mut published: Vec<AsPublished> = Vec::new();
        if self.is_published {
            published.extend(batch.records.iter().map(|&record| AsPublished(record)));
            batch.records = published.iter().map(|record| record as &dyn Record).collect();
        }
        match &mut self.role {
            InputRole::Journal(filter) => {
                filter.screen(&mut batch, position.initial_end_offset, downstream.state, downstream.output)?;
            }
            InputRole::JournalCopy { original, .. } => keep_indexed(original, &mut batch, downstream.state)?,
            InputRole::Stream | InputRole::Table { .. } | InputRole::Copy { .. } | InputRole::Pruner => {}
        }
        if self.role.is_pruner() {
            let mut keys = self.key_rows(&batch);
            downstream.apply(self.node, &mut keys)?;
        } else {
            self.emit_rows(&batch, position, downstream)?;
        }
        position.next = position.next.max(batch.next);
        Ok(())
    }

    /// The offsets of the events that a journal has indexed from its topic since the last call.
    pub fn take_readmitted(&mut self) -> Vec<i64> {
        if let InputRole::Journal(filter) = &mut self.role {
            std::mem::take(&mut filter.readmitted)
        } else {
            Vec::new()
        }
    }

    /// After a restore, a journal finds events beyond where its copy stops reading. The copy takes them as appends.
    pub fn take_found(
        &mut self,
        fetched: &FetchedBatch,
        readmitted: &[i64],
        checkpoint: &mut Checkpoint,
        downstream: &mut Downstream,
    ) -> Result<(), Failure> {
        let position = self.position(checkpoint, fetched.partition.index);
        let (InputRole::JournalCopy { .. }, Some(position)) = (&self.role, position) else { return Ok(()) };
        let is_found = |record: &&dyn Record| {
            record.offset() >= position.initial_end_offset && readmitted.binary_search(&record.offset()).is_ok()
        };
        let records = Vec::from_iter(fetched.records.iter().copied().filter(is_found));
        let Some(next) = records.last().map(|last| last.offset() + 1) else { return Ok(()) };
        self.take_appended(&FetchedBatch { partition: fetched.partition, records, next }, checkpoint, downstream)
    }

    /// Takes records that have just been appended. A copy that is still behind will read them from the topic.
    pub fn take_appended(
        &mut self,
        batch: &FetchedBatch,
        checkpoint: &mut Checkpoint,
        downstream: &mut Downstream,
    ) -> Result<(), Failure> {
        let Some(position) = self.position(checkpoint, batch.partition.index) else { return Ok(()) };
        match self.role {
            InputRole::JournalCopy { .. } if position.is_before_initial_end() => {
                position.initial_end_offset = batch.next
            }
            InputRole::Journal(_) | InputRole::JournalCopy { .. } => self.emit_rows(batch, position, downstream)?,
            InputRole::Stream | InputRole::Table { .. } | InputRole::Copy { .. } | InputRole::Pruner => {}
        }
        Ok(())
    }
}
