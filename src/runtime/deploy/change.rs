//! Works out what deploying a topology would do to each source and view. Nothing here writes to Kafka.

use std::collections::{BTreeMap, BTreeSet};

use super::checks::check_readable;
use super::data_loss::{self, Losses};
use super::deployment::Accepted;
use super::draft::{Draft, TASKS};
use super::manifest::Manifest;
use super::revision::{avoid_gap, keeps_revision};
use super::stale::{Differences, Stale};
use super::topics::expiring_tables;
use super::unrequested::{UnrequestedRebuilds, repeated_streams};
use crate::broker::Broker;
use crate::plan::{DeployAction, Plan, RelationId};
use crate::task::Failure;

/// What a deployment would do.
pub struct Change {
    pub actions: Vec<(String, DeployAction)>,
    /// What it goes on from: the manifest without a revision that is abandoned, and with the renames under way.
    pub before: Manifest,
    /// `None` if the definitions alone are refused.
    pub draft: Option<Draft>,
    /// Those that are accepted.
    pub losses: Losses,
    /// What else a user would want to know, such as the old results that a view would keep. By the name in lower case.
    pub warnings: BTreeMap<String, String>,
    /// The streams that would be published again unrequested, each with its topic.
    repeated: BTreeMap<String, String>,
    /// Why what is rebuilt cannot be read meanwhile.
    gap: Option<String>,
}

impl Change {
    /// `manifest` must have been examined, which gave the `differences`.
    pub fn new(
        manifest: &Manifest,
        differences: &Differences,
        own: &Plan,
        broker: &dyn Broker,
        accepted: Accepted,
    ) -> Result<Self, Failure> {
        let mut before = manifest.clone();
        data_loss::assume_starts(&mut before, own, broker)?;
        before.abandon_deleted(broker)?;
        let is_revision_kept = differences.is_empty() && keeps_revision(&before, own);
        let abandoned = if is_revision_kept { Vec::new() } else { before.abandon_revision(own) };
        before.rename(own);
        let unrequested = UnrequestedRebuilds::new(&before, own);
        // Those that are rebuilt only if that loses nothing.
        let mut optional = BTreeSet::new();
        let differences = &differences.renamed(before.lineage.coming_renames());
        for (name, stale) in &differences.stale {
            set_stale_reason(&mut before, name, Some(stale.reason.clone()));
            if stale.can_be_kept && accepted.old_results {
                optional.insert(name.as_str());
            }
        }
        for (name, reason) in &differences.outdated_topics {
            if can_publish_again(name, own, broker)? {
                set_stale_reason(&mut before, name, Some(format!("{reason}, and its topic has the old ones")));
                optional.insert(name.as_str());
            }
        }

        let mut change = Self::with_every_loss(&before, &unrequested, own, broker)?;
        while let Some(spared) = change.optional_rebuilds_that_lose(&optional, own) {
            for name in spared {
                optional.remove(name.as_str());
                set_stale_reason(&mut before, &name, None);
            }
            change = Self::with_every_loss(&before, &unrequested, own, broker)?;
        }
        if change.draft.is_none() {
            return Ok(change);
        }

        for name in abandoned {
            change.warnings.insert(name, "the revision that is being built is abandoned".to_owned());
        }
        for (new, old) in before.lineage.coming_renames() {
            change.warnings.insert(new.clone(), format!("it takes over the state of `{old}`"));
        }
        let expiring = expiring_tables(own, broker)?;
        for (name, action) in &mut change.actions {
            let id = name.to_lowercase();
            let refused_loss = if accepted.data_loss { None } else { change.losses.remove(&id) };
            if let Some(topic) = change.repeated.get(&id)
                && let Some(stream) = own.find(name)
                && let DeployAction::Rebuild(reason) = &*action
            {
                let obstacle = change.gap.as_ref().or(change.draft.as_ref().and_then(|draft| draft.obstacles.get(&id)));
                let reason =
                    reason_not_to_repeat(reason, obstacle.map(String::as_str), topic, stream, own, differences);
                *action = DeployAction::Refuse(reason);
            } else if before.lineage.coming_renames().any(|(new, _)| *new == id)
                && before.lineage.suspended_build(&id).is_some()
            {
                *action = DeployAction::Refuse(format!(
                    "a removed view has this name; run `viewstream reset --view {name}` first"
                ));
            } else if let Some(loss) = refused_loss {
                let stale = differences.stale.get(&id).filter(|_| is_unedited(&id, &before, own));
                *action = DeployAction::Refuse(reason_to_refuse(&loss, stale));
            } else if *action == DeployAction::Backfill
                && let Some((_, reason)) = expiring.iter().find(|(view, _)| view.name == *name)
            {
                *action = DeployAction::Refuse(reason.clone());
            } else if let (DeployAction::Rebuild(_), Some(gap)) = (&*action, &change.gap) {
                change.warnings.insert(id, format!("it cannot be read until it is built, since {gap}"));
            } else if *action == DeployAction::Keep
                && let Some(warning) = describe_old_results(&id, differences)
            {
                change.warnings.insert(id, warning);
            } else if *action == DeployAction::Remove
                && let Some(Stale { reason, .. }) = differences.stale.get(&id)
            {
                change.warnings.insert(id, format!("{reason}, so it cannot resume, and would come back as a new one"));
            }
        }
        Ok(change)
    }

    fn with_every_loss(
        before: &Manifest,
        unrequested: &UnrequestedRebuilds,
        own: &Plan,
        broker: &dyn Broker,
    ) -> Result<Self, Failure> {
        let actions = before.actions(own);
        let mut change = Self {
            actions,
            before: before.clone(),
            draft: None,
            losses: Losses::new(),
            warnings: BTreeMap::new(),
            repeated: BTreeMap::new(),
            gap: None,
        };
        if !change.actions.iter().any(|(_, action)| matches!(action, DeployAction::Refuse(_))) {
            let mut draft = before.draft(own, broker)?;
            change.losses = unrequested.losses_to_lookups(&draft.plan);
            change.losses.extend(data_loss::losses_of_change(before, &draft, broker)?);
            if draft.plan.lineage.next_tasks.is_some() {
                change
                    .losses
                    .extend(data_loss::loss_of_moving(before, own, broker)?.map(|loss| (TASKS.to_owned(), loss)));
            }
            change.gap = avoid_gap(&mut draft, before, own, broker)?;
            change.repeated = repeated_streams(&draft, broker)?;
            change.draft = Some(draft);
        }
        Ok(change)
    }

    /// A rebuild also rebuilds its readers, so their losses and repeats count as its own. `None` if there are none.
    fn optional_rebuilds_that_lose(&self, optional: &BTreeSet<&str>, own: &Plan) -> Option<Vec<String>> {
        let losing = self.losses.keys().chain(self.repeated.keys()).filter_map(|name| own.find(name));
        let inputs = losing.flat_map(|index| own.upstream_of(index)).map(|input| &own.relations[input].id);
        let names = Vec::from_iter(inputs.filter(|name| optional.contains(name.as_str())).cloned());
        if names.is_empty() { None } else { Some(names) }
    }
}

fn set_stale_reason(manifest: &mut Manifest, name: &str, reason: Option<String>) {
    if let Some(build) = manifest.lineage.builds.get_mut(name) {
        build.stale_reason = reason;
    }
}

/// Whether a rebuild could correct a table's topic.
fn can_publish_again(name: &str, own: &Plan, broker: &dyn Broker) -> Result<bool, Failure> {
    let Some(table) = own.find(name) else { return Ok(false) };
    let Some(output) = &own.relations[table].output else { return Ok(false) };
    match check_readable(&BTreeSet::from([&*output.name]), broker) {
        Ok(()) => Ok(true),
        Err(Failure::Denied(_)) => Ok(false),
        Err(failure) => Err(failure),
    }
}

/// Whether the file has a source or view just as it was built.
fn is_unedited(name: &str, manifest: &Manifest, own: &Plan) -> bool {
    let Some(build) = manifest.lineage.builds.get(name) else { return false };
    let Some(relation) = own.find(name).map(|index| &own.relations[index]) else { return false };
    relation.revision == build.revision && relation.fingerprint == build.fingerprint
}

fn reason_to_refuse(loss: &str, stale: Option<&Stale>) -> String {
    let Some(Stale { reason, can_be_kept }) = stale else {
        return format!("{loss}. To go ahead regardless, run with --accept-data-loss");
    };
    let keep = if *can_be_kept { "run with --accept-old-results to go on with its state as it is, " } else { "" };
    format!(
        "{reason}, and {loss}. Stay on the earlier version, {keep}or run with --accept-data-loss to build it from \
         what is left"
    )
}

fn reason_not_to_repeat(
    reason: &str,
    obstacle: Option<&str>,
    topic: &str,
    stream: RelationId,
    own: &Plan,
    differences: &Differences,
) -> String {
    let causes =
        Vec::from_iter(own.upstream_of(stream).filter_map(|input| differences.stale.get(&own.relations[input].id)));
    let (context, choices) = match obstacle {
        _ if !causes.is_empty() && causes.iter().all(|stale| stale.can_be_kept) => (
            String::new(),
            "Stay on the earlier version, run with --accept-old-results to go on with the state as it is, give",
        ),
        _ if !causes.is_empty() => (String::new(), "Stay on the earlier version, give"),
        Some(obstacle) => (format!(" It cannot go on from the old one, since {obstacle}."), "Give"),
        None => (" It can go on from the old one only with the same `topic`.".to_owned(), "Give"),
    };
    format!(
        "{reason}, and building it again would publish its rows to {topic} a second time.{context} {choices} it a new \
         `topic`, or set `republish: true` to publish them again"
    )
}

/// For what is not rebuilt.
fn describe_old_results(name: &str, differences: &Differences) -> Option<String> {
    if let Some(Stale { reason, .. }) = differences.stale.get(name) {
        return Some(format!("{reason}, and its state keeps the old ones, as --accept-old-results allows"));
    }
    let reason = differences.outdated_topics.get(name)?;
    Some(format!("{reason}; reads give the new ones, and its topic is corrected as each key next changes"))
}

/// One failure with the reasons of all the actions that are refusals, if any are.
pub fn refusal(actions: &[(String, DeployAction)], is_same_topology: bool) -> Option<Failure> {
    let mut reasons = Vec::new();
    for (name, action) in actions {
        if let DeployAction::Refuse(reason) = action {
            reasons.push(format!("`{name}`: {reason}"));
        }
    }
    if reasons.is_empty() {
        return None;
    }
    let summary = if is_same_topology {
        "this version cannot take over the stored state"
    } else {
        "the topology differs from the one that built the stored state"
    };
    Some(Failure::Fatal(format!("{summary}. {}", reasons.join(". "))))
}

/// Logs a change that has been made.
pub fn report(change: &Change, manifest: &Manifest, is_same_topology: bool) {
    let Change { actions, losses, warnings, .. } = change;
    let epoch = manifest.lineage.epoch;
    if is_same_topology {
        tracing::info!("the stored state is now this version's, in format {}; this is epoch {epoch}", manifest.format);
    } else {
        tracing::info!("the topology has changed; this is epoch {epoch}");
    }
    for (name, action) in actions {
        match action {
            DeployAction::Backfill => tracing::info!("`{name}` is new, and will be backfilled"),
            DeployAction::Resume => tracing::info!("`{name}` is back, and goes on where it left off"),
            DeployAction::Move(tasks) => tracing::info!("the state will move to {tasks} tasks"),
            DeployAction::Rebuild(reason) => tracing::info!("`{name}` will be rebuilt, since {reason}"),
            DeployAction::Remove if !manifest.lineage.suspended_names().contains(name) => {
                tracing::info!("`{name}` is removed; `reset --view {name}` deletes its state, which is of no more use")
            }
            DeployAction::Remove => {
                tracing::info!("`{name}` is removed; its state is kept until `reset --view {name}`")
            }
            DeployAction::Keep | DeployAction::Refuse(_) => {}
        }
    }
    for topic in manifest.retired_indexes() {
        tracing::info!("the topic {topic} held an index that is no longer in use, and can be deleted");
    }
    for (name, loss) in losses {
        tracing::warn!("`{name}`: {loss}; going ahead, as --accept-data-loss allows");
    }
    for (name, warning) in warnings {
        tracing::warn!("`{name}`: {warning}");
    }
}
