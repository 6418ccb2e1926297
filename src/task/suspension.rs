//! What a task keeps for the sources and views that a topology has lost, so that they can go on if they come back.
//!
//! Their stores stay in their changelogs. The rest is kept beside the checkpoint: a copy of it from when they were
//! suspended, and the summaries that were on their way from other tasks then.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checkpoint, Failure, Halt};
use crate::operator::Dataflow;
use crate::plan::{PRUNING_SUFFIX, Plan, RelationRole, SCAN_SUFFIX};
use crate::row::packed;
use crate::state;
use crate::state::{Namespace, Overlay, Scan, StoreId};

const CHECKPOINTS_STORE: u8 = 3;
const SUMMARIES_STORE: u8 = 4;

/// Keys are without the store's id.
fn entries(state: &Overlay, store: StoreId) -> state::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut entries = Vec::new();
    state.scan(&store.0, &store.key(&[packed::AFTER]), &mut |key, value| {
        entries.push((key[store.0.len()..].to_vec(), value.to_vec()));
        Ok(true)
    })?;
    Ok(entries)
}

/// The task's last checkpoint before each suspension, by the suspension's epoch.
#[derive(Clone, Default)]
pub struct SuspendedProgress(BTreeMap<u32, Checkpoint>);

impl SuspendedProgress {
    pub(super) fn load(state: &Overlay) -> Result<Self, Failure> {
        let mut this = Self::default();
        for (key, value) in entries(state, Namespace::CHECKPOINT.store(CHECKPOINTS_STORE))? {
            this.read_record(&[&[CHECKPOINTS_STORE], key.as_slice()].concat(), Some(&value))?;
        }
        Ok(this)
    }

    /// Whether the record of the checkpoints topic with this key has one.
    pub fn is_in(key: &[u8]) -> bool {
        key.first() == Some(&CHECKPOINTS_STORE)
    }

    /// Takes any record of the checkpoints topic.
    pub fn read_record(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Failure> {
        let Some(mut key) = key.strip_prefix(&[CHECKPOINTS_STORE]) else { return Ok(()) };
        let epoch = packed::take_integer(&mut key).map_err(state::StateError::from)?;
        match value {
            Some(value) => self.0.insert(epoch, Checkpoint::parse(value)?),
            None => self.0.remove(&epoch),
        };
        Ok(())
    }

    /// Writes those that `stored` lacks, and deletes those that nothing can go on from any more.
    pub(super) fn save(&self, stored: &Self, plan: &Plan, state: &mut Overlay) {
        for (&epoch, checkpoint) in &self.0 {
            let key = Namespace::CHECKPOINT.store(CHECKPOINTS_STORE).key(&packed::integer(epoch.into()));
            let is_needed = plan.lineage.suspensions.get(&epoch).is_some_and(|suspension| !suspension.names.is_empty());
            let is_stored = stored.0.contains_key(&epoch);
            if is_needed && !is_stored {
                state.set(&key, Some(checkpoint.to_bytes().as_slice()));
            } else if is_stored && !is_needed {
                state.set(&key, None);
            }
        }
    }

    /// Moves a checkpoint on to a plan's epoch, and forgets what that no longer has.
    pub fn advance(&mut self, checkpoint: &mut Checkpoint, plan: &Plan) -> Result<(), Failure> {
        if checkpoint.epoch > plan.epoch {
            return Err(Failure::Retry("the task has been run with a newer topology".to_owned()));
        }
        self.follow_lineage(checkpoint, plan)?;
        start_former_streams(checkpoint, plan);
        if checkpoint.epoch < plan.epoch {
            checkpoint.halt = Halt::None;
        }
        checkpoint.epoch = plan.epoch;
        checkpoint.sources.retain(|id, progress| {
            let is_read = plan.relations[..plan.sources.next_key()].iter().any(|source| source.id == *id);
            if !is_read {
                progress.partitions.clear();
            }
            // The views that a copy has backfilled outlast it, and so does what they lack.
            is_read || progress.has_gap
        });
        checkpoint.times.retain(|name, _| plan.timings().any(|(_, timing)| timing.name == *name));
        let indexes = plan.relations.iter().flat_map(|relation| &relation.indexes);
        checkpoint.backfilled_indexes.retain(|id| indexes.clone().any(|index| index.id == *id));
        checkpoint.trims.retain(|topic, _| plan.topics.changelogs.iter().any(|changelog| *changelog.topic == **topic));
        Ok(())
    }

    /// Takes a checkpoint through each epoch that it has missed. A task may have made no commit in several.
    fn follow_lineage(&mut self, checkpoint: &mut Checkpoint, plan: &Plan) -> Result<(), Failure> {
        let lineage = &plan.lineage;
        for epoch in checkpoint.epoch + 1..=plan.epoch {
            if lineage.suspensions.contains_key(&epoch) {
                self.0.insert(epoch, checkpoint.clone());
            }
            let Some(resumption) = lineage.resumptions.get(&epoch) else { continue };
            let earlier = self.0.get(&resumption.suspended_in).ok_or_else(|| {
                let names = Vec::from_iter(resumption.resumed.iter().map(String::as_str)).join(", ");
                Failure::Fatal(format!(
                    "an older version removed {names} without noting its progress; `reset --view` it"
                ))
            })?;
            for name in resumption.resumed.iter().chain(&resumption.copied) {
                let old_id = lineage.state_id(name, *resumption.direct.get(name).unwrap_or(&resumption.former_epoch));
                let new_id = lineage.state_id(name, epoch);
                for suffix in ["", SCAN_SUFFIX, PRUNING_SUFFIX] {
                    copy_progress(
                        earlier,
                        checkpoint,
                        &format!("{old_id}{suffix}"),
                        &format!("{new_id}{suffix}"),
                        plan,
                    );
                }
            }
        }
        Ok(())
    }
}

/// When a revision begins, each of those goes on from where its stream is.
fn start_former_streams(checkpoint: &mut Checkpoint, plan: &Plan) {
    if plan.lineage.outgoing.as_ref().is_none_or(|outgoing| checkpoint.epoch >= outgoing.since) {
        return;
    }
    let earlier = checkpoint.clone();
    for former in &plan.relations {
        if let RelationRole::FormerOf(stream) = former.role {
            copy_progress(&earlier, checkpoint, &plan.relations[stream].id, &former.id, plan);
        }
    }
}

fn copy_progress(earlier: &Checkpoint, checkpoint: &mut Checkpoint, old_id: &str, new_id: &str, plan: &Plan) {
    if let Some(progress) = earlier.sources.get(old_id) {
        checkpoint.sources.insert(new_id.to_owned(), progress.clone());
    }
    for (name, watermark) in &earlier.times {
        if let Some((id, number)) = name.split_once('/')
            && id == old_id
        {
            checkpoint.times.insert(format!("{new_id}/{number}"), *watermark);
        }
    }
    let topic = plan.topics.changelog_name(old_id, true);
    if let Some(trim) = earlier.trims.get(&topic) {
        checkpoint.trims.insert(topic, trim.clone());
    }
}

/// Summaries from other tasks for operators that are suspended, in the order of their arrival.
pub struct ParkedSummaries {
    suspended: BTreeSet<Namespace>,
    next_number: i64,
}

impl ParkedSummaries {
    /// Hands those whose operators are back to them, and deletes those that can never be used.
    pub fn open(plan: &Plan, dataflow: &mut Dataflow, state: &mut Overlay) -> state::Result<Self> {
        let ids = plan.lineage.suspended_ids();
        let namespaces =
            |id: &String| [Namespace::of(id), Namespace::expiring(id), Namespace::of(&format!("{id}{PRUNING_SUFFIX}"))];
        let mut this = Self { suspended: ids.iter().flat_map(namespaces).collect(), next_number: 0 };
        let parked = Namespace::CHECKPOINT.store(SUMMARIES_STORE);
        for (number, entry) in entries(state, parked)? {
            this.next_number = packed::take_integer::<i64>(&mut number.as_slice())? + 1;
            let (store, mut rest) = entry.split_first_chunk().ok_or(packed::WRONG_TYPE)?;
            let key = packed::take_blob(&mut rest)?;
            let store = StoreId(*store);
            let is_taken = dataflow.receive(store, key, rest)?;
            if is_taken || !this.suspended.contains(&store.namespace()) {
                state.delete(&parked.key(&number));
            }
        }
        Ok(this)
    }

    /// Does nothing if the operator's view was rebuilt or reset, and not suspended.
    pub fn park(&mut self, store: StoreId, key: &[u8], summary: &[u8], state: &mut Overlay) {
        if self.suspended.contains(&store.namespace()) {
            let mut entry = store.0.to_vec();
            packed::put_blob(&mut entry, key);
            entry.extend_from_slice(summary);
            state.put(&Namespace::CHECKPOINT.store(SUMMARIES_STORE).key(&packed::integer(self.next_number)), &entry);
            self.next_number += 1;
        }
    }
}
