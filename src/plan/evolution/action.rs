//! Whether one source or view keeps its state in a deployment.

use typed_index_collections::TiSlice;

use crate::plan::{Build, Plan, RelationId};
use crate::topology::SourceKind;

/// What a deployment does with one source or view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeployAction {
    Keep,
    Backfill,
    /// It was suspended, and goes on where it left off.
    Resume,
    /// With the reason.
    Rebuild(String),
    /// With the reason.
    Refuse(String),
    Remove,
    /// Of `tasks`: the state moves to this many.
    Move(u32),
}

pub(super) fn action_of_source(kind: SourceKind, old: &Build, new: &Build) -> DeployAction {
    // The stored columns must be among the declared ones, in the same order.
    let mut declared = new.columns.iter();
    let has_only_gained = old.columns.iter().all(|(stored, _)| declared.any(|(column, _)| column == stored));
    let has_other_unit = old.units.iter().any(|(column, unit)| new.units.get(column).is_some_and(|now| now != unit));
    if old.fingerprint != new.fingerprint || has_other_unit {
        DeployAction::Rebuild("its settings have changed".to_owned())
    } else if let Some(reason) = &old.stale_reason {
        DeployAction::Rebuild(reason.clone())
    } else if kind != SourceKind::Stream && !has_only_gained {
        DeployAction::Rebuild("a stored column has changed, moved or gone".to_owned())
    } else {
        DeployAction::Keep
    }
}

/// `actions` are those of the relations before it.
pub(super) fn action_of_view(
    plan: &Plan,
    index: RelationId,
    old: &Build,
    actions: &TiSlice<RelationId, (String, DeployAction)>,
) -> DeployAction {
    let view = &plan.relations[index];
    let find_input = |is_source: bool, wanted: fn(&DeployAction) -> bool| {
        let reads = view.reads.iter().filter(|&&read| plan.is_source(read) == is_source);
        reads.map(|&read| &actions[read]).find(|(_, action)| wanted(action)).map(|(name, _)| name)
    };
    let find_view = |wanted: fn(&DeployAction) -> bool| find_input(false, wanted);
    let find_source = |wanted: fn(&DeployAction) -> bool| find_input(true, wanted);
    let is_changed: fn(&DeployAction) -> bool =
        |action| matches!(action, DeployAction::Rebuild(_) | DeployAction::Refuse(_) | DeployAction::Resume);
    let is_new: fn(&DeployAction) -> bool = |action| *action == DeployAction::Backfill;
    let raise = format!("to rebuild it, set `revision: {}`", old.revision.saturating_add(1));
    if view.revision < old.revision {
        DeployAction::Refuse(format!(
            "it has revision {}, and its state is of revision {}; {raise}",
            view.revision, old.revision
        ))
    } else if view.revision > old.revision {
        DeployAction::Rebuild(format!("its revision goes from {} to {}", old.revision, view.revision))
    } else if let Some(input) = find_view(is_changed) {
        DeployAction::Rebuild(format!("it reads `{input}`"))
    } else if view.fingerprint != old.fingerprint {
        DeployAction::Refuse(format!("its meaning has changed; {raise}"))
    } else if let Some(reason) = &old.stale_reason {
        DeployAction::Rebuild(reason.clone())
    } else if let Some(source) = find_source(is_changed) {
        DeployAction::Refuse(format!("its source `{source}` has changed; {raise}"))
    } else if let Some(input) = find_view(is_new).or(find_source(is_new)) {
        DeployAction::Rebuild(format!("it reads `{input}`, which was reset"))
    } else {
        DeployAction::Keep
    }
}
