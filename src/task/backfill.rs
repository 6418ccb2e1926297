//! How far the views of later epochs have come, and when they are backfilled.

use std::sync::Arc;

use serde::Serialize;

use super::{Checkpoint, PropagationWait};
use crate::plan::{Plan, RelationId, RelationRole};

#[derive(Debug, Default, Serialize, schemars::JsonSchema)]
pub struct Backfill {
    /// Source offsets.
    pub remaining: i64,
    pub total: i64,
    /// The tables that are still being scanned.
    pub scanning: Vec<String>,
}

impl Backfill {
    /// `None` once a relation is backfilled at every task.
    pub fn of(plan: &Plan, relation: RelationId, checkpoints: &[Option<Arc<Checkpoint>>]) -> Option<Self> {
        let epoch = plan.relations[relation].epoch;
        let mut backfilled_epochs =
            checkpoints.iter().map(|checkpoint| checkpoint.as_ref().map_or(0, |known| known.backfilled_epoch));
        if backfilled_epochs.all(|backfilled_epoch| backfilled_epoch >= epoch) {
            return None;
        }
        let inputs = plan.upstream_of(relation).filter(|&index| plan.relations[index].epoch == epoch);
        let known = Vec::from_iter(checkpoints.iter().flatten().cloned());
        Some(Self::of_inputs(plan, inputs, &known))
    }

    fn of_inputs(plan: &Plan, relations: impl Iterator<Item = RelationId>, checkpoints: &[Arc<Checkpoint>]) -> Self {
        let mut backfill = Self::default();
        for index in relations {
            let relation = &plan.relations[index];
            // A view can read a source both as a copy and through an older view, and the two must agree.
            // A journal's copy takes appends as they come, and so never reads to its original's position.
            let original = plan.original_of_copy(index).filter(|&of| plan.is_source(of) && !plan.sources[of].append);
            let original = original.map(|of| &plan.relations[of].id);
            for checkpoint in checkpoints {
                for (partition, position) in checkpoint.positions_of(&relation.id) {
                    let read_by_original = original.and_then(|id| checkpoint.position(id, partition));
                    let end = position.initial_end_offset.max(read_by_original.unwrap_or(0));
                    backfill.remaining += (end - position.next).max(0);
                    backfill.total += end;
                }
            }
            if matches!(relation.role, RelationRole::ScanOf(_))
                && checkpoints.iter().any(|checkpoint| checkpoint.scans.contains(&relation.id))
            {
                backfill.scanning.push(relation.name.clone());
            }
        }
        backfill
    }
}

/// Watches every task's checkpoints until the plan's last epoch is backfilled.
#[derive(Default)]
pub struct Completion(Option<PropagationWait>);

impl Completion {
    /// Epochs up to `backfilled_epoch` are known to be backfilled.
    pub fn is_reached(&mut self, plan: &Plan, backfilled_epoch: u32, checkpoints: &[Option<Arc<Checkpoint>>]) -> bool {
        let mut later = plan.relations.keys().filter(|&index| plan.relations[index].epoch > backfilled_epoch);
        let Some(checkpoints) = checkpoints.iter().cloned().collect::<Option<Vec<_>>>() else { return false };
        let Backfill { remaining, scanning, .. } = Backfill::of_inputs(plan, later.clone(), &checkpoints);
        if remaining != 0 || !scanning.is_empty() {
            return false;
        }
        let wait = self.0.get_or_insert_with(|| {
            let hops = later.clone().map(|relation| plan.exchanges_to(relation)).max().unwrap_or(0);
            PropagationWait::new(hops, later.any(|relation| plan.is_lagging(relation)))
        });
        wait.poll(plan, &checkpoints)
    }
}
