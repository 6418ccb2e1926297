//! A revision that is built beside what it replaces: how it begins, and how it is abandoned.

use std::collections::BTreeSet;

use super::lineage::Outgoing;
use crate::plan::{DeployAction, Lineage, Plan, RelationId};
use crate::topology::SourceKind;

impl Lineage {
    /// Has all that this epoch rebuilds or removes go on as it was `before`, in the `old` topology.
    /// Both plans must be compiled with no lineage.
    pub fn keep_until_switch(&mut self, before: &Self, old: &Plan, muted: BTreeSet<String>, plan: &Plan) {
        let mut builds = before.builds.clone();
        builds.retain(|name, old| self.builds.get(name).is_none_or(|new| new.epoch != old.epoch));
        // A view's fingerprint has the names of those that it reads.
        for view in old.relations.iter().filter(|_| !old.definition.renames.is_empty()) {
            builds.entry(view.id.clone()).and_modify(|build| build.fingerprint.clone_from(&view.fingerprint));
        }
        for (_, build) in self.builds.iter_mut().filter(|(name, _)| muted.contains(*name)) {
            build.prunes = false;
            build.compared_in = None;
        }
        let since = before.epoch + 1;
        let suspension = self.suspensions.remove(&since);
        let definition = old.definition.clone();
        self.outgoing = Some(Outgoing { definition, since, builds, muted, suspension, ..Outgoing::default() });
        self.keep_outgoing_going(before, plan);
    }

    /// Has the outgoing views read each kept stream that has lost or changed a column as the `old` topology declares it.
    pub fn keep_former_columns(&mut self, old: &Plan, plan: &Plan) {
        let Some(outgoing) = &mut self.outgoing else { return };
        for stream in old.sources.iter().filter(|source| source.kind == SourceKind::Stream) {
            let name = stream.name.to_lowercase();
            let now = plan.find(&name).and_then(|index| plan.sources.get(index));
            let has_changed = now.is_some_and(|now| now.columns != stream.columns);
            if has_changed && !outgoing.builds.contains_key(&name) {
                outgoing.former_streams.insert(name);
            }
        }
    }

    /// Keeps the backfill sources that the outgoing views read, and notes the new views that read a successor.
    pub(super) fn keep_outgoing_going(&mut self, before: &Self, plan: &Plan) {
        let Some(outgoing) = &mut self.outgoing else { return };
        for (&epoch, supplies) in before.supplies.range(..outgoing.since) {
            self.supplies.entry(epoch).or_default().extend(supplies.clone());
        }
        let is_successor = |input: RelationId| outgoing.builds.contains_key(&plan.relations[input].id);
        let readers =
            plan.relations.keys().filter(|&view| !is_successor(view) && plan.upstream_of(view).any(is_successor));
        outgoing.dependants = readers.map(|view| plan.relations[view].id.clone()).collect();
    }

    /// Whether a topology goes on with the revision under way. It does if it only adds to it.
    pub fn is_revision_wanted_by(&self, plan: &Plan) -> bool {
        let Some(outgoing) = &self.outgoing else { return false };
        self.evolve(plan).1.iter().all(|(name, action)| match action {
            DeployAction::Keep | DeployAction::Move(_) => true,
            DeployAction::Backfill => !outgoing.builds.contains_key(&name.to_lowercase()),
            DeployAction::Resume | DeployAction::Rebuild(_) | DeployAction::Refuse(_) | DeployAction::Remove => false,
        })
    }

    /// As it is without the revision under way.
    pub fn without_revision(&self) -> Self {
        let mut lineage = self.clone();
        if let Some(outgoing) = lineage.outgoing.take() {
            for (name, build) in lineage.builds.iter_mut().filter(|(name, _)| outgoing.dependants.contains(*name)) {
                build.stale_reason = Some(format!("`{name}` has read a revision that is abandoned"));
            }
            lineage.builds.extend(outgoing.builds);
        }
        lineage
    }

    /// The outgoing relation of this name is the one that the views of this epoch read.
    pub fn reads_outgoing(&self, name: &str, epoch: u32) -> bool {
        let has_it = |outgoing: &Outgoing| epoch < outgoing.since && outgoing.builds.contains_key(&name.to_lowercase());
        self.outgoing.as_ref().is_some_and(has_it)
    }
}
