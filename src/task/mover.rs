//! Writes a halted task's state to the changelogs of the tasks that come after it.
//!
//! Their number is a multiple of today's, so each has one *parent*, whose partitions and most of whose keys it gets.
//! The writes are part of the task's own commits, with a cursor, so a crash or a former owner repeats none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::changelog::parts::Splitter;
use super::changelog::trim::LIST_STORE;
use super::settings::Destination;
use super::{Checkpoint, Halt, RECORD_OVERHEAD, Stage};
use crate::broker::{Partition, ProduceBatch, ProducerRecord, WriteLimits};
use crate::exchange::Counts;
use crate::operator::{CURSOR_STORES, is_broadcast};
use crate::plan::{EntryPlacement, Journal, Plan};
use crate::row::{Corrupt, packed};
use crate::state::{self, Namespace, Overlay, Scan, StoreId};

/// In [`Namespace::CHECKPOINT`]. Under the epoch, it has the key to go on from.
const CURSOR_STORE: u8 = 7;
const LEAST_STEP_BYTES: usize = 4 << 10;

pub struct Mover {
    destination: Arc<Destination>,
    task: u32,
    /// Today's.
    tasks: u32,
    placements: BTreeMap<StoreId, EntryPlacement>,
    /// By namespace.
    changelogs: BTreeMap<Namespace, (Arc<str>, Splitter)>,
}

impl Mover {
    pub fn new(destination: Arc<Destination>, task: u32, tasks: u32, limits: &WriteLimits) -> Self {
        let mut placements = destination.plan.placements();
        placements.extend(CURSOR_STORES.map(|store| (Namespace::CHECKPOINT.store(store), EntryPlacement::Everywhere)));
        let changelogs = destination.plan.topics.changelogs.iter().map(|changelog| {
            let splitter = Splitter::empty(changelog.namespace, limits.of(&changelog.topic).part_bytes());
            (changelog.namespace, (changelog.topic.clone(), splitter))
        });
        Self { changelogs: changelogs.collect(), destination, task, tasks, placements }
    }

    fn children(&self) -> impl Iterator<Item = u32> + use<> {
        (self.task..self.destination.partitioner.tasks).step_by(self.tasks as usize)
    }

    /// Whether a lookup's table is broadcast is final only once the task has halted.
    fn settle_lookups(&mut self, state: &mut Overlay) -> state::Result<()> {
        for home in self.placements.values_mut() {
            if let EntryPlacement::OfLookup { size, .. } = home
                && is_broadcast(state.get(&size.key(&[]))?)
            {
                *home = EntryPlacement::Everywhere;
            }
        }
        Ok(())
    }

    /// Adds the tasks that get an entry. `key` is as in its changelog.
    fn add_receivers(
        &self,
        namespace: Namespace,
        key: &[u8],
        scratch: &mut Vec<u8>,
        tasks: &mut Vec<u32>,
    ) -> state::Result<()> {
        let Some((&store, mut key)) = key.split_first() else { return Ok(()) };
        let partitioner = &self.destination.partitioner;
        match self.placements.get(&namespace.store(store)) {
            None if store == LIST_STORE && key.first() != Some(&LIST_STORE) => {
                self.add_receivers(namespace, key, scratch, tasks)?
            }
            None => {}
            Some(EntryPlacement::OfKey { keyed, skipped }) => {
                packed::take_values(&mut key, *skipped)?;
                tasks.push(partitioner.of(keyed, key, scratch)?);
            }
            // A task can have other tasks' rows, from when the table was broadcast.
            Some(EntryPlacement::OfLookup { keyed, .. }) => {
                tasks.extend(Some(partitioner.of(keyed, key, scratch)?).filter(|home| home % self.tasks == self.task));
            }
            Some(EntryPlacement::OfLog(_)) => tasks.push(partitioner.reader_of(packed::take_integer(&mut key)?)),
            Some(EntryPlacement::Everywhere) => tasks.extend(self.children()),
        }
        Ok(())
    }

    /// A journal's log has an event itself only if that is at another task, as it can now come to be.
    fn with_event(
        &self,
        journal: &Journal,
        entry: &[u8],
        reader: u32,
        state: &Overlay,
    ) -> state::Result<Option<Vec<u8>>> {
        let mut rest = entry;
        let entity = packed::take_values(&mut rest, journal.keyed.key_columns.len())?;
        let version = packed::take_integer(&mut rest)?;
        if !rest.is_empty() || self.destination.partitioner.of(&journal.keyed, entity, &mut Vec::new())? == reader {
            return Ok(None);
        }
        let event =
            state.store().get(&journal.event_key(entity, version))?.ok_or(Corrupt("a journal has lost an event"))?;
        Ok(Some([entry, &event].concat()))
    }

    /// Adds the next entries from `cursor` on. Gives where to go on, unless that was all.
    fn add_entries(
        &self,
        cursor: &[u8],
        mut allowance: usize,
        state: &Overlay,
        records: &mut Records,
    ) -> state::Result<Option<Vec<u8>>> {
        let mut next = None;
        let mut scratch = Vec::new();
        let mut receivers = Vec::new();
        let lists = self.changelogs.keys().map(|namespace| namespace.store(LIST_STORE));
        for store in BTreeSet::from_iter(self.placements.keys().copied().chain(lists)) {
            let namespace = store.namespace();
            let end = store.key(&[packed::AFTER]);
            let Some((_, splitter)) = self.changelogs.get(&namespace).filter(|_| cursor < &end[..]) else { continue };
            state.scan(cursor.max(&store.0), &end, &mut |whole_key, value| {
                if allowance == 0 {
                    next = Some(whole_key.to_vec());
                    return Ok(false);
                }
                let key = &whole_key[namespace.0.len()..];
                self.add_receivers(namespace, key, &mut scratch, &mut receivers)?;
                let longer = match self.placements.get(&store) {
                    Some(EntryPlacement::OfLog(journal)) => self.with_event(journal, value, receivers[0], state)?,
                    _ => None,
                };
                let value = longer.as_deref().unwrap_or(value);
                allowance =
                    allowance.saturating_sub(receivers.len().max(1) * (key.len() + value.len() + RECORD_OVERHEAD));
                for task in receivers.drain(..) {
                    splitter.add_first_records(key, value, records.entry((namespace, task)).or_default());
                }
                Ok(true)
            })?;
            if next.is_some() {
                break;
            }
        }
        Ok(next)
    }

    /// `others` are the other tasks' checkpoints, since delayed rows can come from any of them.
    fn checkpoint_of(&self, child: u32, parent: &Checkpoint, others: &[&Checkpoint], today: &Plan) -> Checkpoint {
        let mut own = Checkpoint { repartition: 0, sent: Counts::new(), received: Counts::new(), ..parent.clone() };
        own.forget_own_offsets();
        own.stage = Stage::Ended;
        own.unpublished_since = None;
        for progress in own.sources.values_mut() {
            progress.partitions.retain(|&partition, _| self.destination.partitioner.reader_of(partition) == child);
        }
        let renamed = today.topics.changelogs.iter().filter_map(|changelog| {
            let (topic, _) = self.changelogs.get(&changelog.namespace)?;
            let mut trim = own.trims.get(&*changelog.topic)?.clone();
            others.iter().filter_map(|other| other.trims.get(&*changelog.topic)).for_each(|other| trim.cover(other));
            Some((topic.to_string(), trim))
        });
        own.trims = renamed.collect();
        own
    }

    /// Gives one commit's share of the move. After the last, `checkpoint` says that the task has moved.
    pub fn step(
        &mut self,
        today: &Plan,
        step_bytes: usize,
        others: &[&Checkpoint],
        checkpoint: &mut Checkpoint,
        state: &mut Overlay,
    ) -> state::Result<Vec<ProduceBatch>> {
        self.settle_lookups(state)?;
        let cursor_key = Namespace::CHECKPOINT.store(CURSOR_STORE).key(&packed::integer(today.epoch.into()));
        let cursor = state.get(&cursor_key)?.unwrap_or_default().to_vec();
        let mut records = Records::new();
        let next = self.add_entries(&cursor, step_bytes.max(LEAST_STEP_BYTES), state, &mut records)?;
        state.set(&cursor_key, next.as_deref());
        if next.is_none() {
            checkpoint.halt = Halt::Moved;
            for child in self.children() {
                let value = self.checkpoint_of(child, checkpoint, others, today).to_bytes();
                let record = ProducerRecord::new(Some(Checkpoint::RECORD_KEY.into()), Some(value));
                records.entry((Namespace::CHECKPOINT, child)).or_default().push(record);
            }
        }
        let batch = |((namespace, task), records)| {
            ProduceBatch::to(Partition::new(&self.changelogs[&namespace].0, task), records)
        };
        Ok(records.into_iter().map(batch).collect())
    }
}

type Records = BTreeMap<(Namespace, u32), Vec<ProducerRecord>>;
