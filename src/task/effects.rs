//! What a task has to send at its next commit, besides changelogs: view records, messages to other
//! tasks, and dead letters.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Failure;
use crate::broker::{MAX_RECORD_BYTES, Outgoing, Parcel, Partition, Record, Run};
use crate::change::{ChangeList, Origin};
use crate::exchange::{Counts, Homes, Outbox};
use crate::format::Sample;
use crate::operator::{Reading, Rejected, Surroundings};
use crate::plan::{Keyed, Plan};
use crate::state;
use crate::topology::OnError;

/// What a record costs beyond its bytes, here and then in the producer's queue.
pub const RECORD_OVERHEAD: usize = 200;

/// What is kept of the key and the value of a record that is too large to be a dead letter.
const CUT_BYTES: usize = 64 << 10;

/// What a transaction did. It is counted only once it has committed.
#[derive(Default)]
pub struct Tally {
    pub relations: Vec<RelationTally>,
    pub exchanged: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
    /// Of the first record of each batch read.
    pub sampled_timestamps: Vec<i64>,
    pub first_dead_letter: Option<String>,
}

#[derive(Clone, Default)]
pub struct RelationTally {
    pub records_in: u64,
    pub skipped: u64,
    pub records_out: u64,
    pub changelog: u64,
    pub dead_letters: u64,
    pub late: u64,
    pub sample: Sample,
}

impl Tally {
    fn new(plan: &Plan) -> Self {
        Self { relations: vec![RelationTally::default(); plan.relations.len()], ..Self::default() }
    }
}

/// Why there is a dead letter. Only the first is subject to `on_error`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Bad,
    Late,
    Excused,
}

pub struct Effects {
    pub task: u32,
    pub tally: Tally,
    pub reading: Reading,
    pub homes: Homes,
    pub whole: u32,
    /// The new rows of each stream that is followed.
    pub followed: BTreeMap<usize, ChangeList>,
    pub outbox: Outbox,
    plan: Arc<Plan>,
    /// By relation.
    published: Vec<Vec<Outgoing>>,
    rejected: Vec<Rejected>,
    dead_letters: Vec<Outgoing>,
    bytes: usize,
    scratch: Vec<u8>,
}

impl Effects {
    pub fn new(plan: Arc<Plan>, task: u32, homes: Homes) -> Self {
        Self {
            task,
            tally: Tally::new(&plan),
            reading: Reading::default(),
            homes,
            whole: 0,
            followed: BTreeMap::new(),
            outbox: Outbox::default(),
            published: vec![Vec::new(); plan.relations.len()],
            rejected: Vec::new(),
            dead_letters: Vec::new(),
            bytes: 0,
            scratch: Vec::new(),
            plan,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.outbox.bytes() + self.followed.values().map(ChangeList::bytes).sum::<usize>()
    }

    pub fn reject_record(&mut self, origin: Origin, record: &dyn Record, reason: &str) -> Result<(), Failure> {
        self.dead_letter(origin.source as usize, Some(origin), Outgoing::copy_of(record), reason, Cause::Bad)
    }

    /// Even under `on_error: fail`.
    pub fn reject_regardless(&mut self, origin: Origin, record: &dyn Record, reason: &str) -> Result<(), Failure> {
        self.dead_letter(origin.source as usize, Some(origin), Outgoing::copy_of(record), reason, Cause::Excused)
    }

    /// Turns rejected rows into dead letters: of their own records, where those are in `run`.
    pub fn settle_rejections(&mut self, run: Option<&Run>) -> Result<(), Failure> {
        for Rejected { relation, origin, row_json, reason, is_late } in std::mem::take(&mut self.rejected) {
            let record = origin.zip(run).and_then(|(origin, run)| {
                let at = run.records.binary_search_by_key(&origin.offset, |record| record.offset()).ok()?;
                Some(Outgoing::copy_of(run.records[at]))
            });
            self.dead_letter(
                relation,
                origin,
                record.unwrap_or_else(|| Outgoing::new(None, Some(row_json.into()))),
                &reason,
                if is_late { Cause::Late } else { Cause::Bad },
            )?;
        }
        Ok(())
    }

    fn dead_letter(
        &mut self,
        relation: usize,
        origin: Option<Origin>,
        mut letter: Outgoing,
        reason: &str,
        cause: Cause,
    ) -> Result<(), Failure> {
        let relations = &self.plan.relations;
        let mut facts = Vec::new();
        if let Some(Origin { source, partition, offset }) = origin {
            let source = relations[source as usize].name.clone();
            facts.extend([("source", source), ("partition", partition.to_string()), ("offset", offset.to_string())]);
        }
        if !self.plan.is_source(relation) {
            facts.push(("view", relations[relation].name.clone()));
        }
        let summary = || {
            let place: Vec<String> = facts.iter().map(|(name, value)| format!("{name} {value}")).collect();
            format!("{}: {reason}", place.join(", "))
        };
        if cause == Cause::Bad
            && relations[origin.map_or(relation, |origin| origin.source as usize)].on_error == OnError::Fail
        {
            return Err(Failure::Fatal(format!("{} (not passed over, as `on_error: fail` asks)", summary())));
        }
        self.tally.first_dead_letter.get_or_insert_with(summary);
        self.tally.relations[relation].dead_letters += 1;
        self.tally.relations[relation].late += u64::from(cause == Cause::Late);
        if letter.size() > MAX_RECORD_BYTES - CUT_BYTES {
            facts.push(("cut-from-bytes", letter.size().to_string()));
            [&mut letter.key, &mut letter.value].into_iter().flatten().for_each(|bytes| bytes.truncate(CUT_BYTES));
            letter.headers.clear();
        }
        facts.push(("reason", reason.to_owned()));
        letter.headers.extend(facts.into_iter().map(|(name, value)| (name.to_owned(), Some(value.into_bytes()))));
        self.bytes += letter.size() + RECORD_OVERHEAD * (1 + letter.headers.len());
        self.dead_letters.push(letter);
        Ok(())
    }

    /// Counts the messages to other tasks in `sent`.
    pub fn take_parcels(&mut self, sent: &mut Counts) -> Vec<Parcel> {
        let topics = &self.plan.topics;
        let messages = self.outbox.seal(self.task, sent).into_iter();
        let mut parcels: Vec<Parcel> =
            messages.map(|(task, records)| Parcel::to(Partition::new(&topics.repartition, task), records)).collect();
        let outputs = self.plan.relations.iter().zip(&mut self.published);
        let outputs = outputs.filter_map(|(relation, records)| Some((&relation.output.as_ref()?.name, records)));
        for (topic, records) in
            outputs.chain([(&topics.dead_letters, &mut self.dead_letters)]).filter(|(_, records)| !records.is_empty())
        {
            parcels.push(Parcel { topic: topic.clone(), partition: None, records: std::mem::take(records) });
        }
        self.bytes = 0;
        parcels
    }

    pub fn take_tally(&mut self) -> Tally {
        std::mem::replace(&mut self.tally, Tally::new(&self.plan))
    }
}

impl Surroundings for Effects {
    fn home_elsewhere(&mut self, keyed: &Keyed, key: &[u8]) -> state::Result<Option<u32>> {
        let home = self.homes.of(keyed, key, &mut self.scratch)?;
        Ok((home != self.task).then_some(home))
    }

    fn other_tasks(&self) -> Vec<u32> {
        (0..self.homes.tasks).filter(|&task| task != self.task).collect()
    }

    fn reader_of(&self, partition: i32) -> u32 {
        self.homes.reader_of(partition)
    }

    fn reading(&mut self) -> &mut Reading {
        &mut self.reading
    }

    fn whole(&self) -> u32 {
        self.whole
    }

    fn send(&mut self, task: u32, keyed: &Keyed, key: &[u8], summary: &[u8]) {
        self.tally.exchanged += 1;
        self.outbox.add(task, keyed.store, key, summary);
    }

    fn publish(&mut self, relation: usize, record: Outgoing) {
        self.tally.relations[relation].records_out += 1;
        self.bytes += record.size() + RECORD_OVERHEAD;
        self.published[relation].push(record);
    }

    fn followed(&mut self, relation: usize) -> Option<&mut ChangeList> {
        self.followed.get_mut(&relation)
    }

    fn reject(&mut self, rejected: Rejected) {
        // A copy only repeats what its original has reported.
        self.rejected.extend(self.plan.relations[rejected.relation].is_declared().then_some(rejected));
    }
}
