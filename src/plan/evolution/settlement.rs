//! What an application still has to do about a deployment, once its backfills have ended.
//!
//! Each of these needs a moment at which nothing is under way. So every task halts its input, the last round ends, and
//! the next epoch goes on from there.

use std::collections::BTreeSet;

use super::lineage::Suspension;
use crate::plan::{Lineage, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// The revised views take the place of the outgoing ones. Copies are dropped with them.
    Switch,
    /// The views that have read needless copies read the originals.
    DropCopies,
    /// The state moves to this many tasks.
    Move(u32),
}

impl Plan {
    /// The first, if there are several.
    pub fn settlement(&self) -> Option<Settlement> {
        if self.lineage.outgoing.is_some() {
            Some(Settlement::Switch)
        } else if !self.needless_copies().is_empty() {
            Some(Settlement::DropCopies)
        } else {
            self.lineage.next_tasks.map(Settlement::Move)
        }
    }

    /// The lineage after its settlement. `fresh` is its topology, compiled with no lineage.
    pub fn settled_lineage(&self, fresh: &Self) -> Lineage {
        let lineage = &self.lineage;
        let mut before = lineage.clone();
        let outgoing = before.outgoing.take();
        for copy in self.needless_copies() {
            let supplies = before.supplies.entry(copy.epoch).or_default();
            supplies.entry(copy.name.to_lowercase()).and_modify(|supply| *supply = supply.without_copy());
        }
        for relation in &fresh.relations {
            let build = before.builds.entry(relation.id.clone()).or_default();
            build.fingerprint.clone_from(&relation.fingerprint);
            // Tasks halt only when they have done with these.
            build.prunes = false;
            build.compared_in = None;
        }
        let (mut next, _) = before.evolve(fresh);
        let mut to_compare = BTreeSet::new();
        if let Some(outgoing) = outgoing {
            to_compare = outgoing.muted;
            if let Some(mut suspension) = outgoing.suspension {
                suspension.published_since.extend(fresh.written_topics());
                next.suspensions.insert(lineage.epoch + 1, suspension);
            }
        }
        if let Some(Settlement::Move(tasks)) = self.settlement() {
            next.next_tasks = None;
            next.suspensions.values_mut().for_each(|suspension| *suspension = Suspension::default());
            next.topic_suffix = format!(".t{tasks}e{}", lineage.epoch);
            // These can have changes that wait for the clock, which do not move.
            let waiting = fresh.declared().filter(|(index, _)| fresh.follows_clock(*index));
            to_compare = waiting.map(|(_, view)| view.id.clone()).collect();
        }
        for (view, _) in fresh.outputs().filter(|(view, _)| view.table.is_some() && to_compare.contains(&view.id)) {
            next.builds.entry(view.id.clone()).or_default().compare_in(next.epoch);
        }
        next
    }
}
