//! From one epoch to the next: what a topology can keep of the state that another has built.

pub mod action;
mod copies;
pub mod lineage;
mod renaming;
pub mod resumption;
mod revision;
pub mod settlement;

use std::collections::{BTreeMap, BTreeSet};

use typed_index_collections::TiVec;

use self::action::{DeployAction, action_of_source, action_of_view};
use self::lineage::{Suspension, required_columns};
use self::resumption::Resumer;
use super::{BackfillSource, Build, ColumnId, Lineage, NodeId, Op, Plan, RelationId};

impl Lineage {
    pub fn first(plan: &Plan) -> Self {
        let builds =
            plan.relations.iter_enumerated().map(|(index, relation)| (relation.id.clone(), build(plan, index, 0)));
        Self { builds: builds.collect(), ..Self::default() }
    }

    /// The next epoch, and each relation's action in it. `plan` must be compiled with no lineage.
    pub fn evolve(&self, plan: &Plan) -> (Self, Vec<(String, DeployAction)>) {
        let epoch = self.next_epoch();
        let mut next = Self { epoch, builds: BTreeMap::new(), supplies: BTreeMap::new(), ..self.clone() };
        let mut actions: TiVec<RelationId, (String, DeployAction)> = TiVec::new();
        let mut resumer = Resumer::new(self, plan);
        let mut ended = BTreeSet::new();
        for (index, relation) in plan.relations.iter_enumerated() {
            let new = build(plan, index, epoch);
            let mut old = self.builds.get(&relation.id);
            let mut action = match old {
                None => DeployAction::Backfill,
                Some(old) if plan.is_source(index) => action_of_source(plan.sources[index].kind, old, &new),
                Some(old) => action_of_view(plan, index, old, &actions),
            };
            let is_replaced_source = plan.is_source(index) && matches!(action, DeployAction::Rebuild(_));
            if is_replaced_source {
                ended.insert(relation.id.clone());
            }
            if (is_replaced_source || action == DeployAction::Backfill)
                && let Some(suspended) = resumer.find(index, &new, &actions)
            {
                old = Some(suspended);
                action = DeployAction::Resume;
            }
            let build = match (old, &action) {
                (Some(old), DeployAction::Keep) => continued(old, with_kept_indexes(old, new)),
                // A suspension keeps no index.
                (Some(old), DeployAction::Resume) => continued(old, new),
                _ => new,
            };
            next.builds.insert(relation.id.clone(), build);
            actions.push((relation.name.clone(), action));
        }
        let resumed_sources = resumer.resume_in(&mut next);
        let mut actions = Vec::from(actions);
        for name in self.builds.keys().filter(|name| !next.builds.contains_key(*name)) {
            ended.insert(name.clone());
            actions.push((name.clone(), DeployAction::Remove));
        }
        // This binary could not resume them.
        ended.retain(|name| self.builds[name].stale_reason.is_none());
        if !ended.is_empty() {
            let suspension = Suspension {
                names: ended,
                builds: self.builds.clone(),
                supplies: self.supplies.clone(),
                ..Suspension::default()
            };
            next.suspensions.insert(self.epoch + 1, suspension);
        }
        for suspension in next.suspensions.values_mut().filter(|suspension| !suspension.names.is_empty()) {
            suspension.published_since.extend(plan.written_topics());
        }
        for epoch in BTreeSet::from_iter(next.builds.values().map(|build| build.epoch)) {
            let earlier = self.supplies.get(&epoch).or(resumed_sources.get(&epoch));
            let sources = next.backfill_sources(epoch, plan, earlier);
            if !sources.is_empty() {
                next.supplies.insert(epoch, sources);
            }
        }
        if next.outgoing.is_some() {
            next.keep_outgoing_going(self, plan);
        }
        (next, actions)
    }

    /// Has each published table that is older than this epoch compare its topic with its rows. A muted one does that
    /// at its switch.
    pub fn compare_topics(&mut self, plan: &Plan) {
        for (view, _) in plan.outputs().filter(|(view, _)| view.table.is_some()) {
            if self.outgoing.as_ref().is_none_or(|outgoing| !outgoing.muted.contains(&view.id))
                && let Some(build) = self.builds.get_mut(&view.id).filter(|build| build.epoch < self.epoch)
            {
                build.compare_in(self.epoch);
            }
        }
    }

    /// How the views of an epoch get the older relations that they read. A source that was `chosen` earlier stays as it
    /// is, since state has been built on it.
    fn backfill_sources(
        &self,
        epoch: u32,
        plan: &Plan,
        chosen: Option<&BTreeMap<String, BackfillSource>>,
    ) -> BTreeMap<String, BackfillSource> {
        let mut sources = BTreeMap::new();
        let mut needs = Needs::default();
        for (index, relation) in plan.relations.iter_enumerated().rev() {
            let build = &self.builds[&relation.id];
            if build.epoch < epoch && needs.relations.contains(&index) {
                let earlier = chosen.and_then(|chosen| chosen.get(&relation.id)).copied();
                let source = earlier.unwrap_or_else(|| needs.backfill_source(plan, index, build));
                sources.insert(relation.id.clone(), source);
            }
            if build.epoch == epoch || sources.get(&relation.id) == Some(&BackfillSource::Copy) {
                needs.relations.extend(&relation.reads);
                needs.columns.extend(&relation.usage.read);
                needs.nodes.extend(plan.nodes.iter().filter(|node| node.owner == index).flat_map(|node| &node.inputs));
            }
        }
        sources
    }
}

fn build(plan: &Plan, index: RelationId, epoch: u32) -> Build {
    let relation = &plan.relations[index];
    let columns = plan.sources.get(index).into_iter().flat_map(|source| &source.columns);
    let units = plan.sources.get(index).into_iter().flat_map(|source| &source.column_units);
    Build {
        epoch,
        revision: relation.revision,
        fingerprint: relation.fingerprint.clone(),
        columns: columns.map(|column| (column.to_string().to_lowercase(), epoch)).collect(),
        units: units.map(|(column, unit)| (column.to_lowercase(), unit.name().to_owned())).collect(),
        required: plan.sources.get(index).map(required_columns).unwrap_or_default(),
        prunes: epoch > 0 && relation.table.is_some() && relation.output.is_some(),
        compared_in: None,
        missing_history: Vec::new(),
        first_epoch: None,
        starts: None,
        indexes: relation.indexes.iter().map(|index| (index.signature.clone(), epoch)).collect(),
        join_orders: relation.build.join_orders.clone(),
        stale_reason: None,
    }
}

/// The indexes that the old build has too go on from the epochs that added them.
fn with_kept_indexes(old: &Build, mut new: Build) -> Build {
    for (signature, since) in &mut new.indexes {
        if let Some(old_since) = old.indexes.get(signature) {
            *since = *old_since;
        }
    }
    new
}

/// The old build, with the columns, units and indexes that the new one declares.
fn continued(old: &Build, mut new: Build) -> Build {
    for (column, since) in &mut new.columns {
        if let Some((_, old_since)) = old.columns.iter().find(|(known, _)| known == column) {
            *since = *old_since;
        }
    }
    let required = &old.required & &new.required;
    Build { columns: new.columns, units: new.units, required, indexes: new.indexes, ..old.clone() }
}

/// What an epoch's views, and the copies made for them, read.
#[derive(Default)]
struct Needs {
    relations: BTreeSet<RelationId>,
    columns: BTreeSet<ColumnId>,
    nodes: BTreeSet<NodeId>,
}

impl Needs {
    /// A scan, wherever the store has all that is needed: it does not depend on what a topic has retained.
    fn backfill_source(&self, plan: &Plan, index: RelationId, build: &Build) -> BackfillSource {
        let relation = &plan.relations[index];
        let is_source = plan.is_source(index);
        let Some(table) = &relation.table else {
            let is_index = |&node: &NodeId| plan.nodes[node].owner == index && plan.nodes[node].op.keyed().is_some();
            return if is_source && !self.nodes.iter().any(is_index) {
                BackfillSource::Records
            } else {
                BackfillSource::Copy
            };
        };
        let store = &plan.nodes[table.stored_by];
        let lacks_columns = match store.op {
            Op::Latest(_) => build.added_columns().iter().any(|&at| self.columns.contains(&relation.usage.columns[at])),
            Op::Materialize { .. } => !self.columns.is_disjoint(&relation.usage.unselected),
            Op::Aggregate(_)
            | Op::Session(..)
            | Op::TopN(_)
            | Op::Source
            | Op::TrackEventTime(_)
            | Op::Journal(_)
            | Op::Window(_)
            | Op::Delay(_)
            | Op::Join(_)
            | Op::First(_)
            | Op::Over(_)
            | Op::Compute(_)
            | Op::Filter(_)
            | Op::Unnest(_)
            | Op::Union(_)
            | Op::Publish(_)
            | Op::Notify(_)
            | Op::Scan(_)
            | Op::Prune(_)
            | Op::Compare(_)
            | Op::Index(_) => false,
        };
        let is_expiring_view = !is_source && !store.expiries.is_empty();
        let lacks_key = relation.build.has_planned_key && build.join_orders.is_none();
        if lacks_columns || lacks_key || is_expiring_view {
            BackfillSource::Copy
        } else if is_source && self.nodes.contains(&store.inputs[0]) {
            BackfillSource::ScanAndRecords
        } else {
            BackfillSource::Scan
        }
    }
}
