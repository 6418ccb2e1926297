//! The manifest of the epoch that follows when every task has halted.

use std::collections::BTreeSet;

use super::manifest::Manifest;
use crate::broker::Broker;
use crate::plan::{PRUNING_SUFFIX, Plan, RelationId, Settlement};
use crate::sql;
use crate::task::Failure;

/// `plan` is the one that `manifest` has. Its topics are created.
pub fn settled(manifest: &Manifest, plan: &Plan, broker: &dyn Broker) -> Result<Manifest, Failure> {
    let next_plan = sql::settled(plan).map_err(Failure::Fatal)?;
    let mut next = Manifest { lineage: next_plan.lineage.clone(), ..manifest.clone() };
    let suspended_in = manifest.lineage.epoch + 1;
    if let Some(saved) = next.before_revision.take()
        && next.lineage.suspensions.get(&suspended_in).is_some_and(|suspension| !suspension.names.is_empty())
    {
        next.before_suspensions.insert(suspended_in, saved);
    }
    if let Some(Settlement::Move(tasks)) = plan.settlement() {
        next.tasks = tasks;
        next.before_suspensions.clear();
        next.obsolete.append(&mut next.topics);
        next.topics.append(&mut next.next_topics);
    }
    next.record(&next_plan, broker)?;
    let suspended = next.suspended_topics();
    let has_pruned = |name: &String| name.contains(&format!("{PRUNING_SUFFIX}{}-", plan.lineage.topic_suffix));
    let is_copy = |relation: RelationId| plan.original_of_copy(relation).is_some();
    let of_copies = plan.topics.changelogs.iter().filter(|changelog| changelog.relation.is_some_and(is_copy));
    let of_copies = BTreeSet::from_iter(of_copies.map(|changelog| &*changelog.topic));
    let is_obsolete =
        |name: &String| (has_pruned(name) || of_copies.contains(name.as_str())) && !suspended.contains(name);
    next.obsolete.extend(next.retired.extract_if(.., |name, _| is_obsolete(name)));
    next.create_topics(&next_plan, broker)?;
    Ok(next)
}

pub fn describe(settlement: Settlement) -> String {
    match settlement {
        Settlement::Switch => "the revised views have taken the place of the old ones".to_owned(),
        Settlement::DropCopies => "the backfilled views now read their inputs directly".to_owned(),
        Settlement::Move(tasks) => format!("the state has moved to {tasks} tasks"),
    }
}
