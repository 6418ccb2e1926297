//! What `validate --brokers` says of a deployment.

use super::change::Change;
use super::checks::{check_first_start, check_sources};
use super::deployment::Accepted;
use super::draft::TASKS;
use super::manifest::Manifest;
use super::manifest_log::ManifestLog;
use super::stale;
use crate::broker::Broker;
use crate::plan::{DeployAction, Lineage, Plan, Relation};
use crate::sql;
use crate::task::Failure;

/// What a deployment would do with one source or view.
pub struct Preview {
    pub name: String,
    pub action: DeployAction,
    /// The topics that it would read, and that have lost their oldest records.
    pub missing_history: Vec<String>,
    /// What it would lose, if that is accepted.
    pub loss: Option<String>,
    /// What else a user would want to know, such as the old results that it would keep.
    pub notes: Vec<String>,
    /// Whether it would delete from its topic the keys that it does not have.
    pub prunes: bool,
    /// Whether what has its name now would go on until a switch.
    pub has_outgoing: bool,
    /// Whether it would publish nothing until then.
    pub is_muted: bool,
}

/// What deploying a topology would do, or `None` if that would be the application's first start. Nothing is written.
pub fn preview(own: &Plan, broker: &dyn Broker, accepted: Accepted) -> Result<Option<Vec<Preview>>, Failure> {
    check_sources(own, broker, |source| own.sources[source].append)?;
    let manifest = match ManifestLog::find(own, broker)? {
        Some(log) => log.manifest()?,
        None => None,
    };
    let Some(mut manifest) = manifest else {
        check_first_start(own, broker)?;
        return Ok(None);
    };
    manifest.verify_topics(broker)?;
    let (differences, _) = stale::examine(&mut manifest, own)?;
    let Change { mut actions, before, draft, mut losses, mut warnings, .. } =
        Change::new(&manifest, &differences, own, broker, accepted)?;
    let next = draft.map(|draft| draft.manifest);
    if let Some(tasks) = manifest.lineage.next_tasks
        && next.as_ref().is_some_and(|next| next.lineage.next_tasks.is_none())
    {
        actions.push((TASKS.to_owned(), DeployAction::Keep));
        warnings.insert(TASKS.to_owned(), format!("the move to {tasks} tasks is abandoned"));
    }
    let old = before.definition.as_ref().filter(|_| next.is_some()).map(|old| old.renamed(&before.lineage, own));
    let old = old.and_then(|old| sql::recompile(&old, &Lineage::default(), own).ok());
    let Manifest { lineage: Lineage { mut builds, outgoing, .. }, first_offsets, .. } = next.unwrap_or_default();
    let outgoing = outgoing.unwrap_or_default();
    let mut previews = Vec::new();
    for (name, action) in actions {
        let id = name.to_lowercase();
        let is_kept = action == DeployAction::Keep;
        let is_built = matches!(action, DeployAction::Backfill | DeployAction::Rebuild(_));
        let build = builds.remove(&id).filter(|_| is_built).unwrap_or_default();
        let mut notes = Vec::from_iter(warnings.remove(&id));
        if let Some(old) = &old
            && let Some((was, is)) = old.find(&name).zip(own.find(&name))
        {
            let has_other_start =
                old.sources.get(was).zip(own.sources.get(is)).is_some_and(|(a, b)| a.start != b.start);
            let keeps_beginning = is_kept || (is_built && before.first_offsets.get(&id) == first_offsets.get(&id));
            if has_other_start && keeps_beginning {
                notes.push("it has begun, so another `start` has no effect".to_owned());
            }
            if is_kept {
                notes.extend(index_changes(&old.relations[was], &own.relations[is]));
            }
        }
        previews.push(Preview {
            missing_history: build.missing_history,
            prunes: build.prunes,
            has_outgoing: outgoing.builds.contains_key(&id),
            is_muted: outgoing.muted.contains(&id),
            loss: losses.remove(&id),
            notes,
            name,
            action,
        });
    }
    Ok(Some(previews))
}

fn index_changes(before: &Relation, after: &Relation) -> Vec<String> {
    let mut changes = Vec::new();
    for (table, other, verb) in [(after, before, "built"), (before, after, "dropped")] {
        let is_in_other = |signature: &str| other.indexes.iter().any(|index| index.signature == signature);
        let changed = table.indexes.iter().filter(|index| !is_in_other(&index.signature));
        changes.extend(changed.map(|index| format!("the index {} is {verb}", index.name)));
    }
    changes
}
