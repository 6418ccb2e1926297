//! Finds the state that this binary must not read as it is, because it would lay it out or compute it otherwise.

use std::collections::{BTreeMap, BTreeSet};

use super::manifest::{Manifest, served_by};
use super::recorded::Recorded;
use crate::plan::{Build, Dependency, Effect, FunctionVersions, Layout, Lineage, Plan, RelationId};
use crate::task::Failure;

const OTHER_LAYOUT: &str = "this version stores it otherwise than the one that built it";
const REFUSED_SQL: &str = "this version does not accept the SQL that built it, or one of its inputs";

/// How a manifest's state differs from what this binary would have made. Names are in lower case.
#[derive(Clone, Default)]
pub struct Differences {
    pub stale: BTreeMap<String, Stale>,
    /// The tables whose state is right, but whose topics have old results. Each has the reason.
    pub outdated_topics: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Stale {
    pub reason: String,
    /// Whether it could go on, with the old results in it: no changed value is computed again, and none has another type.
    pub can_be_kept: bool,
}

/// Also gives the manifest this binary's fingerprints, and gives up its suspended builds that are stale. With the
/// differences comes the topology that it runs, unless a view has been reset. Nothing is written.
pub fn examine(manifest: &mut Manifest, own: &Plan) -> Result<(Differences, Option<Recorded>), Failure> {
    examine_suspensions(manifest, own);
    let recorded = match (&manifest.definition, &manifest.before_reset) {
        (Some(definition), _) => Recorded::compile(definition, &manifest.lineage, own)?,
        (None, Some((definition, lineage))) => Recorded::compile(definition, lineage, own)?,
        (None, None) => {
            // A reset by the first release kept no text. The file stands for it, as the fingerprints must agree.
            let mut differences = Differences::of(own, &BTreeMap::new(), &BTreeMap::new());
            differences.retain(&manifest.lineage.builds);
            return Ok((differences, None));
        }
    };
    recorded.update_fingerprints(&mut manifest.lineage.builds);
    let plan = recorded.plan.as_ref().unwrap_or(own);
    let mut differences = Differences::of(plan, &manifest.layouts, &manifest.lineage.builds);
    differences.retain(&manifest.lineage.builds);
    Ok((differences, manifest.definition.is_some().then_some(recorded)))
}

fn examine_suspensions(manifest: &mut Manifest, own: &Plan) {
    for (&epoch, saved) in &manifest.before_suspensions {
        let suspension = &manifest.lineage.suspensions[&epoch];
        if suspension.names.is_empty() {
            continue;
        }
        let Some(definition) = &saved.definition else { continue };
        let lineage = Lineage {
            epoch: epoch - 1,
            builds: suspension.builds.clone(),
            supplies: suspension.supplies.clone(),
            renames: manifest.lineage.renames.range(..epoch).map(|(&epoch, names)| (epoch, names.clone())).collect(),
            outgoing: None,
            ..manifest.lineage.clone()
        };
        let Some(suspension) = manifest.lineage.suspensions.get_mut(&epoch) else { continue };
        let stale: Vec<String> = match Recorded::compile(definition, &lineage, own) {
            Ok(recorded) => {
                recorded.update_fingerprints(&mut suspension.builds);
                let plan = recorded.plan.as_ref().unwrap_or(own);
                Differences::of(plan, &saved.layouts, &lineage.builds).stale.into_keys().collect()
            }
            // What this binary cannot even compile must not keep the rest from starting.
            Err(_) => suspension.names.iter().cloned().collect(),
        };
        for name in stale {
            suspension.release(&name);
        }
    }
}

impl Differences {
    /// `plan` is this binary's, of the topology that `layouts` and `builds` were recorded for.
    fn of(plan: &Plan, layouts: &BTreeMap<String, Layout>, builds: &BTreeMap<String, Build>) -> Self {
        let mut differences = Self::default();
        for name in builds.keys().filter(|name| plan.find(name).is_none()) {
            differences.add_stale(name.clone(), Stale { reason: REFUSED_SQL.to_owned(), can_be_kept: false });
        }
        for (index, dependencies) in plan.dependencies().iter_enumerated() {
            let relation = &plan.relations[index];
            let now = plan.layout(index, dependencies).unwrap_or_default();
            let then = if layouts.is_empty() {
                // Format 1 recorded no layouts. Its stores are laid out as today's, and its functions have version 1.
                Layout { digest: now.digest.clone(), ..Layout::default() }
            } else {
                layouts.get(&relation.id).cloned().unwrap_or_default()
            };
            if let Some(stale) = compare(&then, &now, &dependencies.of_state) {
                for name in names_affected(plan, index) {
                    differences.add_stale(name, stale.clone());
                }
            } else if let Some(reason) = describe_changes(&then.published, &now.published) {
                differences.outdated_topics.insert(relation.name.to_lowercase(), reason);
            }
        }
        differences.outdated_topics.retain(|name, _| !differences.stale.contains_key(name));
        differences
    }

    /// Of two reasons, the one that leaves fewer choices counts.
    fn add_stale(&mut self, name: String, stale: Stale) {
        if self.stale.get(&name).is_none_or(|known| known.can_be_kept && !stale.can_be_kept) {
            self.stale.insert(name, stale);
        }
    }

    /// What has been reset has no build any more.
    fn retain(&mut self, builds: &BTreeMap<String, Build>) {
        self.stale.retain(|name, _| builds.contains_key(name));
        self.outdated_topics.retain(|name, _| builds.contains_key(name));
    }

    /// `renames` are pairs of a new name and an old one.
    pub fn renamed<'a>(&self, renames: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let mut this = self.clone();
        for (new, old) in renames {
            this.stale.extend(self.stale.get(old).map(|stale| (new.clone(), stale.clone())));
            this.outdated_topics.extend(self.outdated_topics.get(old).map(|reason| (new.clone(), reason.clone())));
        }
        this
    }

    pub fn is_empty(&self) -> bool {
        self.stale.is_empty() && self.outdated_topics.is_empty()
    }
}

fn compare(then: &Layout, now: &Layout, dependencies: &BTreeSet<Dependency>) -> Option<Stale> {
    let has_same_stores = then.digest == now.digest;
    let Some(reason) = describe_changes(&then.functions, &now.functions) else {
        return (!has_same_stores).then(|| Stale { reason: OTHER_LAYOUT.to_owned(), can_be_kept: false });
    };
    // This binary knows nothing of what a later one has corrected.
    let is_downgrade = then.functions.iter().any(|(function, version)| *version > version_of(&now.functions, function));
    let mut corrected =
        dependencies.iter().filter(|dependency| dependency.version > version_of(&then.functions, &dependency.function));
    let would_go_wrong = corrected.any(|dependency| match dependency.effect {
        // Only the retraction of a row that once failed goes wrong, and the user can know that none did.
        Effect::Failures => false,
        Effect::Values => dependency.is_evaluated_again,
        Effect::Type => true,
    });
    Some(Stale { reason, can_be_kept: has_same_stores && !is_downgrade && !would_go_wrong })
}

fn version_of(versions: &FunctionVersions, function: &str) -> u32 {
    versions.get(function).copied().unwrap_or(1)
}

/// `None` if the versions are the same.
fn describe_changes(then: &FunctionVersions, now: &FunctionVersions) -> Option<String> {
    let mut changed = BTreeSet::new();
    for function in then.keys().chain(now.keys()) {
        if version_of(then, function) != version_of(now, function) {
            changed.insert(format!("`{function}`"));
        }
    }
    if changed.is_empty() {
        return None;
    }
    Some(format!("this version gives other results for {}", Vec::from_iter(changed).join(" and ")))
}

/// The declared relations that are stale if this one's state is.
fn names_affected(plan: &Plan, index: RelationId) -> BTreeSet<String> {
    let relation = &plan.relations[index];
    let mut names = served_by(plan, index);
    if plan.is_source(index) && relation.is_named() {
        let readers = plan.declared().filter(|(reader, _)| reads(plan, *reader, &relation.name));
        names.extend(readers.map(|(_, reader)| reader.name.to_lowercase()));
    }
    names
}

/// A view of a later epoch reads a scan or a copy, which has the same name.
fn reads(plan: &Plan, view: RelationId, name: &str) -> bool {
    plan.relations[view].reads.iter().any(|&read| plan.relations[read].name == name)
}
