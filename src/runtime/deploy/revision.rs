//! Keeps the old topology answering and publishing while a revision is built, wherever that can be done.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Draft, Obstacles};
use super::manifest::Manifest;
use super::stream_delay::StreamDelay;
use super::topics::bounds_of;
use crate::broker::Broker;
use crate::plan::{Build, DeployAction, Lineage, Plan, Relation, RelationId, RelationRole};
use crate::sql;
use crate::task::Failure;

impl Manifest {
    /// Goes back to the state before the revision under way. Gives the names whose successors are given up.
    pub(super) fn abandon_revision(&mut self, own: &Plan) -> Vec<String> {
        let Some(outgoing) = self.lineage.outgoing.clone() else { return Vec::new() };
        let replaced = outgoing.builds.keys().filter(|name| self.lineage.builds.contains_key(*name)).cloned().collect();
        self.lineage = self.lineage.without_revision();
        let mut muted = outgoing.muted;
        let mut definition = outgoing.definition;
        let is_old_file = definition.text == own.definition.text && definition.variables == own.definition.variables;
        if is_old_file && definition.renames.keys().all(|old| !self.lineage.builds.contains_key(old)) {
            let renames = std::mem::take(&mut definition.renames);
            self.lineage.undo_renames(&renames, own);
            let was_muted = renames.into_iter().filter(|(_, new)| muted.contains(&new.to_lowercase()));
            muted.extend(Vec::from_iter(was_muted.map(|(old, _)| old)));
        }
        self.definition = Some(definition);
        let saved = self.before_revision.take().unwrap_or_default();
        put_back(&mut self.first_offsets, saved.first_offsets, &outgoing.builds);
        put_back(&mut self.journal_partitions, saved.journal_partitions, &outgoing.builds);
        // A restore during the build has left this to the switch.
        let epoch = self.lineage.next_epoch();
        for (name, action) in self.actions(own) {
            let name = name.to_lowercase();
            let is_table = own.find(&name).is_some_and(|view| own.relations[view].table.is_some());
            if action == DeployAction::Keep && is_table && muted.contains(&name) {
                self.lineage.builds.entry(name).or_default().compare_in(epoch);
            }
        }
        replaced
    }

    /// Gives the state the names that `own` has for it.
    pub(super) fn rename(&mut self, own: &Plan) {
        self.lineage.rename(own);
        for (new, old) in self.lineage.coming_renames() {
            for topic in self.topics.values_mut().chain(self.retired.values_mut()) {
                if topic.serves.remove(old) {
                    topic.serves.insert(new.clone());
                }
            }
        }
    }
}

/// Gives the names of the `outgoing` builds what they had before.
fn put_back<T>(now: &mut BTreeMap<String, T>, before: BTreeMap<String, T>, outgoing: &BTreeMap<String, Build>) {
    now.retain(|name, _| !outgoing.contains_key(name));
    now.extend(before.into_iter().filter(|(name, _)| outgoing.contains_key(name)));
}

fn topic_of(relation: &Relation) -> Option<&str> {
    relation.output.as_ref().map(|output| &*output.name)
}

/// The views that take over a topic at the switch, and the other streams that have a predecessor.
#[derive(Default)]
struct Takeovers {
    muted: BTreeSet<String>,
    obstacles: Obstacles,
}

fn takeovers(draft: &Draft, old: &Plan, own: &Plan) -> Takeovers {
    let mut takeovers = Takeovers::default();
    for (name, action) in &draft.actions {
        let Some(index) = own.find(name) else { continue };
        let new = &own.relations[index];
        let Some(topic) = topic_of(new) else { continue };
        let is_kept = *action == DeployAction::Keep;
        let predecessor = old.find(&new.name).filter(|&index| topic_of(&old.relations[index]) == Some(topic));
        if new.table.is_some() {
            // One that is kept can be from a revision that has been begun again.
            if old.publisher(topic).is_some() && !(is_kept && predecessor.is_some()) {
                takeovers.muted.insert(new.id.clone());
            }
        } else if let Some(predecessor) = predecessor.filter(|_| !is_kept && !new.build.republishes) {
            match obstacle(draft, (old, predecessor), (own, index)) {
                Some(reason) => _ = takeovers.obstacles.insert(name.to_lowercase(), reason),
                None => _ = takeovers.muted.insert(new.id.clone()),
            }
        }
    }
    takeovers
}

/// Why rows would be lost or repeated, if a revised stream went on from its predecessor.
fn obstacle(
    draft: &Draft,
    (old, predecessor): (&Plan, RelationId),
    (own, successor): (&Plan, RelationId),
) -> Option<String> {
    let kept = draft.actions.iter().filter(|(_, action)| *action == DeployAction::Keep);
    let kept = BTreeSet::from_iter(kept.map(|(name, _)| name.to_lowercase()));
    let delay = StreamDelay::of(own, successor);
    if let Some(source) = delay.awaited_sources.difference(&kept).next() {
        return Some(format!("its rows wait for the event time of `{source}`, which is read anew"));
    }
    if let Some(difference) = delay.difference_from(&StreamDelay::of(old, predecessor)) {
        return Some(difference.to_owned());
    }
    // The switch aligns the clocks of what the two revisions read. Rows would become late for a kept view's other readers.
    let read = own.upstream_of(successor).map(|view| own.relations[view].name.to_lowercase());
    let read = read.filter(|name| kept.contains(name)).filter_map(|name| old.find(&name));
    let moved = old.views_with_like_clocks(&old.upstream_of(predecessor).chain(read).collect());
    let view = moved.intersection(&kept).next()?;
    Some(format!("the switch would move the event time of the `UNION ALL` in `{view}`, which is not revised"))
}

/// The plan of a lineage that has outgoing relations, or the reason why those cannot go on beside `own`.
fn with_outgoing(lineage: &Lineage, old: &Plan, before: &Manifest, own: &Plan) -> Result<Plan, String> {
    for name in lineage.outgoing.iter().flat_map(|outgoing| outgoing.builds.keys()) {
        old.find(name).ok_or_else(|| format!("`{name}` was added beside another revision"))?;
    }
    let other_input = "the old views do not fit the sources' columns as they are now";
    let plan = sql::recompile(&own.definition, lineage, own).map_err(|_| other_input)?;
    // Format 1 recorded none.
    let stored = match before.layouts.clone() {
        layouts if layouts.is_empty() => sql::recompile(&old.definition, &before.lineage, own)?.layouts(),
        layouts => layouts,
    };
    let mut layouts = plan.layouts();
    // A source's layout changes when it gains a column.
    let mut old_views =
        plan.relations[plan.sources.next_key()..].iter().filter(|view| view.epoch <= before.lineage.epoch);
    if old_views.any(|view| layouts.remove(&view.id).is_some_and(|now| stored.get(&view.id) != Some(&now))) {
        return Err(other_input.to_owned());
    }
    for outgoing in plan.relations.iter().filter(|relation| relation.role == RelationRole::Outgoing) {
        if old.find(&outgoing.name).is_none_or(|index| old.relations[index].columns != outgoing.columns) {
            return Err(other_input.to_owned());
        }
        // Streams can share a topic for a while, but a table deletes the keys that it lacks.
        let is_rival = |view: &Relation| {
            view.is_declared() && view.table.is_some() && !view.name.eq_ignore_ascii_case(&outgoing.name)
        };
        if let Some((view, output)) =
            plan.outputs().find(|(view, _)| is_rival(view) && topic_of(view) == topic_of(outgoing))
        {
            return Err(format!("`{}` takes over the topic {}", view.name, output.name));
        }
    }
    Ok(plan)
}

/// Whether a topology can go on with the revision under way.
pub fn keeps_revision(before: &Manifest, own: &Plan) -> bool {
    let Some(outgoing) = before.lineage.outgoing.as_ref().filter(|_| before.lineage.is_revision_wanted_by(own)) else {
        return false;
    };
    let old = sql::recompile(&outgoing.definition, &Lineage::default(), own);
    old.and_then(|old| with_outgoing(&before.lineage.evolve(own).0, &old, before, own)).is_ok()
}

/// The plan in which the old sources and views go on, or the reason why they cannot.
fn beside_old_topology(draft: &Draft, before: &Manifest, own: &Plan) -> Result<(Plan, Obstacles), String> {
    let definition = before.definition.as_ref().ok_or("a view has been reset")?;
    if let Some(reason) = before.lineage.builds.values().find_map(|build| build.stale_reason.clone()) {
        return Err(reason);
    }
    let definition = &definition.renamed(&before.lineage, own);
    let old = sql::recompile(definition, &Lineage::default(), own).map_err(|_| "this version refuses the old SQL")?;
    let mut lineage = draft.manifest.lineage.clone();
    let Takeovers { muted, obstacles } = takeovers(draft, &old, own);
    lineage.keep_until_switch(&before.lineage, &old, muted, own);
    lineage.stored_orders.extend(before.lineage.stored_orders.clone());
    let plan = with_outgoing(&lineage, &old, before, own).or_else(|_| {
        lineage.keep_former_columns(&old, own);
        with_outgoing(&lineage, &old, before, own)
    })?;
    Ok((plan, obstacles))
}

/// If the draft rebuilds anything, has the old topology go on until that is done. Gives the reason if it cannot.
pub fn avoid_gap(
    draft: &mut Draft,
    before: &Manifest,
    own: &Plan,
    broker: &dyn Broker,
) -> Result<Option<String>, Failure> {
    if !draft.actions.iter().any(|(_, action)| matches!(action, DeployAction::Rebuild(_))) {
        return Ok(None);
    }
    let (plan, obstacles) = match beside_old_topology(draft, before, own) {
        Ok(found) => found,
        Err(reason) => return Ok(Some(reason)),
    };
    for (source, _) in plan.sources.iter().zip(&plan.relations).filter(|(_, it)| it.role == RelationRole::Outgoing) {
        if bounds_of(&source.topic, broker)?.is_none() {
            return Ok(Some(format!("the old views read {}, which has been deleted", source.topic)));
        }
    }
    let manifest = &mut draft.manifest;
    manifest.lineage = plan.lineage.clone();
    manifest.before_suspensions.remove(&(before.lineage.epoch + 1));
    manifest.before_revision = Some(before.as_saved());
    manifest.record(&plan, broker)?;
    draft.plan = plan;
    draft.obstacles = obstacles;
    Ok(None)
}
