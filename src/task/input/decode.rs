//! Turns a source's records into rows for the dataflow, and decides what becomes of those that give none.

use std::ops::Range;

use super::role::InputRole;
use super::{Downstream, Input};
use crate::broker::{FetchedBatch, Placed, ProducerRecord, Record};
use crate::format::Skipped;
use crate::operator::record_digest;
use crate::row::{Origin, PackedRows, packed};
use crate::task::output::PendingOutput;
use crate::task::{Checkpoint, Failure, Position};

const TRUNCATED: &str = "the table was truncated, and Debezium sends no deletes for its rows";

impl Input {
    /// Gives the views these records. Of the position, only the times move.
    pub(super) fn emit_rows(
        &mut self,
        batch: &FetchedBatch,
        position: &mut Position,
        downstream: &mut Downstream,
    ) -> Result<(), Failure> {
        let partition = batch.partition.index;
        let records = &batch.records;
        downstream.output.stats.relations[self.source].records_in += records.len() as u64;
        if let Some(first) = records.first() {
            position.heard_at_ms = None;
            position.is_idle = false;
            if self.role.is_declared()
                && let Some(timestamp) = first.timestamp()
            {
                downstream.output.stats.sampled_timestamps.push(timestamp);
            }
        }

        downstream.output.reading.begin(position.event_time, position.ahead_count);
        let mut rows = PackedRows::default();
        for (count, &record) in (1..).zip(records) {
            position.log_time = position.log_time.max(record.timestamp().unwrap_or(0));
            let origin = Origin { source: self.source.0 as u32, partition, offset: record.offset() };
            downstream.output.reading.note_record(origin.offset, position.log_time);
            let decoded =
                rows.try_push(1, Some(origin), |out| self.decoder.decode(record, partition, position.log_time, out));
            match decoded {
                Ok(()) if self.decoder.displaced.is_empty() => {}
                Ok(()) => {
                    let displaced = std::mem::take(&mut self.decoder.displaced);
                    rows.push(1, Some(origin), &[&displaced]);
                }
                Err(skipped) => self.skip_record(skipped, record, origin, position, downstream.output)?,
            }
            if rows.is_full() || count == records.len() {
                downstream.apply(self.node, &mut rows)?;
                downstream.output.settle_rejections(Some(batch))?;
            }
        }
        position.event_time = downstream.output.reading.greatest;
        position.ahead_count = downstream.output.reading.ahead_count;

        let sample = std::mem::take(&mut self.decoder.columns.sample);
        downstream.output.stats.relations[self.source].sample.add(sample.records, sample.has_seen);
        Ok(())
    }

    /// Counts a record that gave no row, makes it a dead letter, or stops at it.
    fn skip_record(
        &self,
        skipped: Skipped,
        record: &dyn Record,
        origin: Origin,
        position: &Position,
        output: &mut PendingOutput,
    ) -> Result<(), Failure> {
        let Origin { partition, offset, .. } = origin;
        // A copy leaves bad records to its original, but for those that the original passed under laxer rules.
        let is_copy = !self.role.is_declared();
        let may_have_passed = self.role.is_stricter_copy() && offset < position.initial_end_offset;
        match skipped {
            Skipped::NoRow => {
                output.stats.relations[self.source].skipped += 1;
                Ok(())
            }
            Skipped::Truncate if is_copy => Ok(()),
            Skipped::Truncate if self.fails_on_truncate => Err(Failure::BadData {
                reason: format!(
                    "source {}, partition {partition}, offset {offset}: {TRUNCATED}. To go on with the old rows in place, set `on_truncate: dead_letter`",
                    self.name
                ),
                origin: Some(origin),
            }),
            Skipped::Truncate => output.reject_regardless(origin, record, TRUNCATED),
            Skipped::Malformed(_) if is_copy && !may_have_passed => Ok(()),
            // After a restore from the middle of a revision, it meets the events that were appended to its successor.
            Skipped::Malformed(reason) if self.is_outgoing && matches!(self.role, InputRole::Journal(_)) => {
                if self.accept_data_loss {
                    return output.reject_regardless(origin, record, &reason.0);
                }
                Err(Failure::Fatal(format!(
                    "the event at {}:{partition}:{offset} does not fit the journal's former columns: {reason}. Its revision has every event. --accept-data-loss leaves such events out of the old journal and its views, so do not abandon the revision after that",
                    self.topic
                )))
            }
            // Going on would leave a hole among acknowledged events.
            Skipped::Malformed(reason) if matches!(self.role, InputRole::Journal(_)) => Err(Failure::Fatal(format!(
                "the event at {}:{partition}:{offset} does not fit the journal's columns: {reason}. Declare columns that hold every event, and `reset`",
                self.topic
            ))),
            Skipped::Malformed(reason) => output.reject_record(origin, record, &reason.0),
        }
    }

    /// One dead letter stands for all the records of a batch that cannot be read.
    pub fn reject_batch(
        &self,
        partition: i32,
        offsets: &Range<i64>,
        reason: &str,
        checkpoint: &mut Checkpoint,
        output: &mut PendingOutput,
    ) -> Result<(), Failure> {
        let is_unread = self.position(checkpoint, partition).is_some_and(|position| position.next < offsets.end);
        if is_unread && self.role.is_declared() {
            let origin = Origin { source: self.source.0 as u32, partition, offset: offsets.start };
            let empty_record = Placed { offset: offsets.start, record: ProducerRecord::default() };
            output.reject_record(origin, &empty_record, reason)?;
        }
        Ok(())
    }

    /// The rows for a [`crate::plan::Prune`]: the record's key, that key decoded, whether it is a tombstone, and its digest.
    pub(super) fn key_rows(&mut self, batch: &FetchedBatch) -> PackedRows {
        let mut rows = PackedRows::default();
        for &record in &batch.records {
            let Some(key) = record.key() else { continue };
            let mut row = Vec::new();
            packed::put_bytes(&mut row, key);
            match self.decoder.read_key(key, record) {
                Ok(decoded) => packed::put_bytes(&mut row, decoded),
                Err(_) => packed::put_null(&mut row),
            }
            packed::put_integer(&mut row, record.value().is_none());
            let digest = record.value().map(|value| record_digest(key, value));
            packed::put_bytes(&mut row, digest.as_ref().map_or(&[], |digest| digest));
            rows.push(1, None, &[&row]);
        }
        rows
    }
}
