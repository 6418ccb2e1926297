//! What a relation's state means, as far as that depends on the binary and not on the topology.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::dependencies::{Dependencies, Dependency};
use super::{Plan, RelationId};

/// By a function or cast with its argument types. One that is not here has version 1.
pub type FunctionVersions = BTreeMap<String, u32>;

/// Comparable only between plans of one definition and lineage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Of its stores' specs, and the names of its watermarks in the checkpoint.
    pub digest: String,
    /// Those that its stores were computed with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub functions: FunctionVersions,
    /// For a table: those that the rows on its topic were computed with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub published: FunctionVersions,
}

impl Plan {
    /// Of the relations that have state, by their ids.
    pub fn layouts(&self) -> BTreeMap<String, Layout> {
        let mut layouts = BTreeMap::new();
        for (index, dependencies) in self.dependencies().iter_enumerated() {
            if let Some(layout) = self.layout(index, dependencies) {
                layouts.insert(self.relations[index].id.clone(), layout);
            }
        }
        layouts
    }

    /// `None` for a relation with no state.
    pub fn layout(&self, relation: RelationId, dependencies: &Dependencies) -> Option<Layout> {
        let mut specs = self.store_specs(relation);
        specs.retain(|spec| !self.is_index(relation, spec.id));
        if specs.is_empty() {
            return None;
        }
        // The order of its nodes is no part of what is stored.
        specs.sort_by_key(|spec| spec.id.index());
        let mut lines = Vec::from_iter(specs.iter().map(ToString::to_string));
        let timings = self.timings().filter(|(node, _)| self.nodes[*node].owner == relation);
        lines.extend(BTreeSet::from_iter(timings.map(|(_, timing)| timing.name.clone())));
        Some(Layout {
            digest: hex::encode(&Sha256::digest(lines.join("\n"))[..12]),
            functions: latest_versions(&dependencies.of_state),
            published: latest_versions(&dependencies.of_topic),
        })
    }
}

fn latest_versions(dependencies: &BTreeSet<Dependency>) -> FunctionVersions {
    let mut versions = FunctionVersions::new();
    for dependency in dependencies {
        let version = versions.entry(dependency.function.clone()).or_default();
        *version = dependency.version.max(*version);
    }
    versions
}
