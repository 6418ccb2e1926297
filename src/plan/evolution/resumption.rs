//! Which suspended sources and views a topology brings back.
//!
//! A view can go on only if it can be given just the input that it has missed. So each of its inputs must come back with
//! it, or be a stateless stream, of which a copy can start at any offset. A table that ran on has lost the rows that the
//! view would have to take back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use typed_index_collections::TiSlice;

use super::action::{DeployAction, action_of_source};
use super::lineage::Resumption;
use crate::plan::{BackfillSource, Build, Lineage, Plan, RelationId};
use crate::topology::SourceKind;

/// Collects the relations that come back in one change.
pub struct Resumer<'a> {
    lineage: &'a Lineage,
    /// Compiled with no lineage.
    plan: &'a Plan,
    /// By relation: the suspension that it comes back from.
    found: BTreeMap<RelationId, u32>,
}

impl<'a> Resumer<'a> {
    pub fn new(lineage: &'a Lineage, plan: &'a Plan) -> Self {
        Self { lineage, plan, found: BTreeMap::new() }
    }

    /// The build that a relation takes up again, if there is one. Call in the plan's order, with the `actions` so far.
    pub fn find(
        &mut self,
        index: RelationId,
        new: &Build,
        actions: &TiSlice<RelationId, (String, DeployAction)>,
    ) -> Option<&'a Build> {
        let relation = &self.plan.relations[index];
        for (&epoch, suspension) in self.lineage.suspensions.iter().rev() {
            if !suspension.names.contains(&relation.id) {
                continue;
            }
            let Some(old) = suspension.builds.get(&relation.id) else { continue };
            let is_same = match self.plan.sources.get(index) {
                Some(source) => action_of_source(source.kind, old, new) == DeployAction::Keep,
                None => old.fingerprint == new.fingerprint && old.revision == new.revision,
            };
            let own_topic = match self.plan.sources.get(index) {
                Some(source) => source.append.then_some(source.topic.as_str()),
                None => relation.output.as_ref().filter(|_| relation.table.is_some()).map(|output| &*output.name),
            };
            let has_lost_topic = own_topic.is_some_and(|topic| suspension.published_since.contains(topic));
            if is_same
                && !has_lost_topic
                && relation.reads.iter().all(|&input| self.can_replay_since(input, epoch, actions))
            {
                self.found.insert(index, epoch);
                return Some(old);
            }
        }
        None
    }

    /// Whether a relation can give what it has had since a suspension, and nothing from before.
    fn can_replay_since(
        &self,
        index: RelationId,
        suspended_in: u32,
        actions: &TiSlice<RelationId, (String, DeployAction)>,
    ) -> bool {
        let relation = &self.plan.relations[index];
        let comes_back_from = self.found.get(&index).copied();
        if comes_back_from == Some(suspended_in) {
            return true;
        }
        let has_run_on = actions[index].1 == DeployAction::Keep || comes_back_from > Some(suspended_in);
        let then = self.lineage.suspensions[&suspended_in].builds.get(&relation.id);
        has_run_on
            && self.is_stateless(index)
            && then.is_some_and(|then| then.fingerprint == relation.fingerprint)
            && relation.reads.iter().all(|&input| self.can_replay_since(input, suspended_in, actions))
    }

    fn is_stateless(&self, index: RelationId) -> bool {
        self.plan.relations[index].table.is_none()
            && self.plan.topics.changelogs_of(index).next().is_none()
            && self.plan.sources.get(index).is_none_or(|source| source.kind == SourceKind::Stream)
    }

    /// Whether a copy of the relation of this name can start at any offset.
    fn can_be_copied(&self, name: &str) -> bool {
        self.plan.find(name).is_none_or(|index| self.plan.upstream_of(index).all(|input| self.is_stateless(input)))
    }

    /// Gives each group that comes back its epoch in `next`. Returns the backfill sources that each was
    /// built on, by that epoch.
    pub fn resume_in(self, next: &mut Lineage) -> BTreeMap<u32, BTreeMap<String, BackfillSource>> {
        let name_of = |index: RelationId| &self.plan.relations[index].id;
        // Inputs must have the earlier epochs. They were built no later than their readers, and suspended no earlier.
        let mut groups: BTreeMap<_, Vec<RelationId>> = BTreeMap::new();
        for (&index, &suspended_in) in &self.found {
            let former_epoch = next.builds[name_of(index)].epoch;
            groups.entry((Reverse(suspended_in), former_epoch)).or_default().push(index);
        }
        let mut chosen = BTreeMap::new();
        for (epoch, ((Reverse(suspended_in), former_epoch), members)) in (self.lineage.epoch + 1..).zip(groups) {
            let mut resumption = Resumption { suspended_in, former_epoch, ..Resumption::default() };
            for input in members.iter().flat_map(|&index| self.plan.upstream_of(index)) {
                let is_resumed = self.found.get(&input) == Some(&suspended_in);
                let names = if is_resumed { &mut resumption.resumed } else { &mut resumption.copied };
                names.insert(name_of(input).clone());
                let then = &self.lineage.suspensions[&suspended_in];
                let supply = then.supplies.get(&former_epoch).and_then(|supplies| supplies.get(name_of(input)));
                if supply.is_none_or(|supply| *supply == BackfillSource::Original)
                    && let Some(build) = then.builds.get(name_of(input)).filter(|build| build.epoch < former_epoch)
                {
                    resumption.direct.insert(name_of(input).clone(), build.epoch);
                }
            }
            for name in members.into_iter().map(name_of) {
                if let Some(build) = next.builds.get_mut(name) {
                    build.first_epoch.get_or_insert(build.epoch);
                    build.epoch = epoch;
                    // It may not have come to the end of that.
                    build.compared_in = build.compared_in.map(|_| next.epoch);
                }
                if let Some(suspension) = next.suspensions.get_mut(&suspended_in) {
                    suspension.release(name);
                }
            }
            next.resumptions.insert(epoch, resumption);
            if let Some(sources) = self.lineage.suspensions[&suspended_in].supplies.get(&former_epoch) {
                let mut sources = sources.clone();
                // An input that has state has come back too, and gives just what its readers have missed.
                sources.retain(|name, source| *source != BackfillSource::Original || !self.can_be_copied(name));
                chosen.insert(epoch, sources);
            }
        }
        chosen
    }
}
