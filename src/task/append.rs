//! Appends to a journal, at the task that owns the entity.
//!
//! They get their versions, then their offsets, and then go through the views as any input does. Every answer
//! waits for the commit, a refusal too: only a commit shows that this task still owned the entity.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::input::Downstream;
use super::input::journal_filter::JournalFilter;
use super::{Failure, Task};
use crate::broker::{FetchedBatch, Partition, Placed, ProduceBatch, ProducerRecord, Record};
use crate::format::{EventHeaders, RowWriter};
use crate::operator::widened;
use crate::plan::{Event, Relation, RelationId, RelationRole};
use crate::row::packed;
use crate::state;
use crate::state::Overlay;

/// Events that have been checked against the columns.
#[derive(Clone, Debug)]
pub struct Append {
    pub source: RelationId,
    pub partition: i32,
    /// The packed key.
    pub entity: Vec<u8>,
    pub record_key: Vec<u8>,
    pub expected_version: Option<i64>,
    /// Each one's id, and its record's value.
    pub events: Vec<(Option<String>, Vec<u8>)>,
    /// It was in a commit that failed, and must now have one to itself.
    pub is_suspect: bool,
}

impl Append {
    /// An estimate of what it takes until its commit, in the queue, the overlay and the producer.
    pub fn bytes(&self) -> usize {
        self.events.iter().map(|(_, value)| 3 * value.len() + 6 * self.entity.len() + 1024).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The version and the place of the last event.
    Stored { version: i64, partition: i32, offset: i64 },
    /// The entity is at `version`, and not at the expected one.
    Conflict { version: i64 },
    /// An id belongs to an event of some other append, or to one with other values.
    IdTaken { version: i64 },
    /// A view cannot take it, and would have stopped the instance.
    Unfit { reason: String },
    /// The task is still reading the journal's earlier events, or a table that its views look up. Or the journal is being replaced.
    NotReady,
}

/// What is known of an append before the offsets are.
pub enum Verdict {
    /// If the events from this version on are the append's own, it is stored.
    From(i64),
    /// The same, for events that were stored earlier, whose values may differ.
    Repeated(i64),
    Refused(Outcome),
}

impl Task {
    /// Whether a journal that takes appends has earlier events that are not yet in its indexes and views.
    pub fn is_indexing(&self) -> bool {
        let journals = self.plan.served_sources().filter(|(_, source)| source.append);
        let mut positions =
            journals.flat_map(|(index, _)| self.checkpoint.positions_of(&self.plan.relations[index].id));
        positions.any(|(_, position)| position.is_before_initial_end())
    }

    /// Whether a journal's copy lacks only the last appends. Under a steady flow of them it always would, so the next must wait.
    pub fn awaits_appended(&self) -> bool {
        for (source, copy) in self.plan.sources.iter().zip(&self.plan.relations) {
            let RelationRole::CopyOf(original) = copy.role else { continue };
            if !source.append {
                continue;
            }
            let original_id = &self.plan.relations[original].id;
            for (partition, position) in self.checkpoint.positions_of(&copy.id) {
                let has_caught_up = Some(position.next) == self.checkpoint.position(original_id, partition);
                if has_caught_up && position.is_before_initial_end() {
                    return true;
                }
            }
        }
        false
    }

    /// Gives an append its versions, and adds a batch for each record, so that each one's offset comes back.
    pub fn check_append(
        &mut self,
        append: &Append,
        now_ms: i64,
        batches: &mut Vec<ProduceBatch>,
    ) -> Result<Verdict, Failure> {
        let epoch_of = |relation: RelationId| self.plan.relations[relation].epoch;
        let is_loading = self.loading().any(|lookup| epoch_of(lookup.owner) <= epoch_of(append.source));
        let input = &self.inputs[append.source];
        // An event that fits an outgoing journal need not fit its successor.
        let mut journals =
            self.inputs.iter().filter(|other| other.topic == input.topic && other.journal_filter().is_some());
        let is_outgoing = journals.any(|other| self.plan.relations[other.source].role == RelationRole::Outgoing);
        let position = input.position(&mut self.checkpoint, append.partition);
        let is_ready =
            !is_loading && !is_outgoing && position.is_some_and(|position| !position.is_before_initial_end());
        let Some(journal_filter) = input.journal_filter().filter(|_| is_ready) else {
            return Ok(Verdict::Refused(Outcome::NotReady));
        };
        let head = journal_filter.journal.head(&append.entity, &mut self.state)?;
        if let Some(first) = find_earlier_attempt(journal_filter, append, &mut self.state)? {
            // Only the expected version tells an event with no id from another's.
            let is_known =
                append.events.iter().all(|(id, _)| id.is_some()) || append.expected_version == Some(first - 1);
            return Ok(if is_known {
                Verdict::Repeated(first)
            } else {
                Verdict::Refused(Outcome::IdTaken { version: head })
            });
        }
        if append.expected_version.is_some_and(|expected| expected != head) {
            return Ok(Verdict::Refused(Outcome::Conflict { version: head }));
        }
        for (version, (id, value)) in (head + 1..).zip(&append.events) {
            journal_filter.admit(&append.entity, version, id.as_deref(), &mut self.state);
            let record = ProducerRecord {
                timestamp: Some(now_ms),
                headers: EventHeaders { version: Some(version), id: id.clone() }.into_headers(),
                ..ProducerRecord::new(Some(append.record_key.clone()), Some(value.clone()))
            };
            batches.push(ProduceBatch::to(Partition::new(&input.topic, append.partition), vec![record]));
        }
        Ok(Verdict::From(head + 1))
    }

    /// Gives the indexes and the views the records in `batches`, each of which ends at its offset in `ends`.
    pub fn feed_appended(&mut self, batches: &[ProduceBatch], ends: &[i64], event_limit: i64) -> Result<(), Failure> {
        self.output.reading.limit = event_limit;
        let mut by_partition: BTreeMap<Partition, Vec<Placed<&ProducerRecord>>> = BTreeMap::new();
        for (batch, end) in batches.iter().zip(ends) {
            let partition = Partition::new(&batch.topic, batch.partition.unwrap_or(0));
            by_partition.entry(partition).or_default().push(Placed { offset: end - 1, record: &batch.records[0] });
        }
        for (partition, records) in &by_partition {
            let next = records.last().map_or(0, |last| last.offset + 1);
            let records = records.iter().map(|placed| placed as &dyn Record).collect();
            let appended = FetchedBatch { partition, records, next };
            let mut downstream =
                Downstream { dataflow: &mut self.dataflow, state: &mut self.state, output: &mut self.output };
            for input in self.inputs.iter_mut().filter(|input| input.topic == partition.topic) {
                input.take_appended(&appended, &mut self.checkpoint, &mut downstream)?;
            }
        }
        Ok(())
    }

    /// The answer, to be given once the transaction has committed.
    pub fn outcome(&mut self, append: &Append, verdict: Verdict) -> Result<Outcome, Failure> {
        let journal = &self.plan.relations[append.source];
        let (first, compared) = match verdict {
            Verdict::From(first) => (first, None),
            Verdict::Repeated(first) => (first, Some(journal)),
            Verdict::Refused(outcome) => return Ok(outcome),
        };
        let Some(journal_filter) = self.inputs[append.source].journal_filter() else { return Ok(Outcome::NotReady) };
        match find_stored(journal_filter, append, first, compared, &mut self.state)? {
            Some(stored) => Ok(stored),
            None => Ok(Outcome::IdTaken { version: journal_filter.journal.head(&append.entity, &mut self.state)? }),
        }
    }
}

/// If one of the ids is stored already: the version that the first event would then have.
fn find_earlier_attempt(
    journal_filter: &JournalFilter,
    append: &Append,
    state: &mut Overlay,
) -> state::Result<Option<i64>> {
    for (index, (id, _)) in (0..).zip(&append.events) {
        let Some(id) = id else { continue };
        if let Some(version) = state.get(&journal_filter.journal.id_key(&append.entity, id))? {
            let version = packed::take_integer::<i64>(&mut &*version)?;
            return Ok(Some(version - index));
        }
    }
    Ok(None)
}

/// The append's answer, if the events from `first` on have its ids, and its values in the columns of `compared`.
fn find_stored(
    journal_filter: &JournalFilter,
    append: &Append,
    first: i64,
    compared: Option<&Relation>,
    state: &mut Overlay,
) -> state::Result<Option<Outcome>> {
    let mut last = None;
    for (version, (id, value)) in (first..).zip(&append.events) {
        let Some(stored) = state.get(&journal_filter.journal.event_key(&append.entity, version))? else {
            return Ok(None);
        };
        let Event { partition, offset, id: mut stored_id, columns, .. } = Event::read(stored)?;
        let given = id.as_ref().map_or(packed::Value::Null, |id| packed::Value::Bytes(id.as_bytes().into()));
        if packed::take(&mut stored_id)? != given {
            return Ok(None);
        }
        if let Some(journal) = compared {
            let row = widened(columns, journal, 0, journal.columns.len())?;
            if RowWriter::new(&journal.columns).text(&row)?.as_bytes() != value {
                return Ok(None);
            }
        }
        last = Some(Outcome::Stored { version, partition, offset });
    }
    Ok(last)
}
