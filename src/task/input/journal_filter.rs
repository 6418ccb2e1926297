//! Tells a journal's own records from those of other writers, as its topic is read.
//!
//! An append is indexed in its own transaction, so its records are known when they are read back. The
//! records that a partition held before it was first read are not: after a `reset`, a restore or a change
//! of its columns, their headers rebuild the indexes. Any other record is a dead letter.

use crate::broker::{FetchedBatch, Record};
use crate::format::{EventHeaders, KeyReader, LocalSchemas, Part};
use crate::plan::{Journal, Plan, RelationId};
use crate::row::{Origin, packed};
use crate::state::Overlay;
use crate::task::Failure;
use crate::task::output::PendingOutput;

const FOREIGN: &str = "another writer put it in the topic of a journal that takes appends";

pub struct JournalFilter {
    pub journal: Journal,
    source: RelationId,
    key: KeyReader,
    /// The offsets of the events that it has just indexed from the topic.
    pub readmitted: Vec<i64>,
}

impl JournalFilter {
    pub fn new(plan: &Plan, index: RelationId) -> Option<Self> {
        let source = &plan.sources[index];
        if !source.append {
            return None;
        }
        let key = KeyReader::new(source);
        Some(Self { journal: plan.journal(index)?.clone(), source: index, key, readmitted: Vec::new() })
    }

    /// Makes an event its entity's last.
    pub fn admit(&self, entity: &[u8], version: i64, id: Option<&str>, state: &mut Overlay) {
        self.journal.set_head(entity, version, state);
        if let Some(id) = id {
            state.put(&self.journal.id_key(entity, id), &packed::integer(version));
        }
    }

    /// Leaves in `batch` the events that the views have not had yet.
    pub fn screen(
        &mut self,
        batch: &mut FetchedBatch,
        initial_end_offset: i64,
        state: &mut Overlay,
        output: &mut PendingOutput,
    ) -> Result<(), Failure> {
        let partition = batch.partition.index;
        for record in std::mem::take(&mut batch.records) {
            let refusal = if state.get(&self.journal.log_key(partition, record.offset()))?.is_some() {
                // The views had it when it was appended.
                continue;
            } else if record.offset() < initial_end_offset {
                self.readmit(record, partition, state, output)?
            } else {
                Some(FOREIGN.to_owned())
            };
            let Some(reason) = refusal else {
                self.readmitted.push(record.offset());
                batch.records.push(record);
                continue;
            };
            output.stats.relations[self.source].records_in += 1;
            let origin = Origin { source: self.source.0 as u32, partition, offset: record.offset() };
            output.reject_regardless(origin, record, &reason)?;
        }
        Ok(())
    }

    /// Gives the reason if the record is not an earlier append.
    fn readmit(
        &mut self,
        record: &dyn Record,
        partition: i32,
        state: &mut Overlay,
        output: &PendingOutput,
    ) -> Result<Option<String>, Failure> {
        let EventHeaders { version, id } = EventHeaders::of(record);
        let mut entity = Vec::new();
        let Some(key) = record.key() else { return Ok(Some(FOREIGN.to_owned())) };
        let schemas = LocalSchemas::default();
        if record.value().is_none() || self.key.read(key, schemas.of(Part::Key, record), &mut entity).is_err() {
            return Ok(Some(FOREIGN.to_owned()));
        }
        let Some(version) = version else { return Ok(Some(FOREIGN.to_owned())) };
        let home = output.partitioner.partition(self.source, key);
        let head = self.journal.head(&entity, state)?;
        if home != partition {
            return Ok(Some(format!(
                "its key belongs in partition {home}; if the topic has gained partitions, set `partitions` to the first count"
            )));
        }
        if version != head + 1 {
            return Ok(Some(format!("it has version {version}, and its entity is at {head}")));
        }
        self.admit(&entity, version, id.as_deref(), state);
        Ok(None)
    }
}

/// For a journal's copy, which reads no further than the original has: leaves in `batch` what that admitted.
pub fn keep_indexed(journal: &Journal, batch: &mut FetchedBatch, state: &mut Overlay) -> Result<(), Failure> {
    for record in std::mem::take(&mut batch.records) {
        if state.get(&journal.log_key(batch.partition.index, record.offset()))?.is_some() {
            batch.records.push(record);
        }
    }
    Ok(())
}
