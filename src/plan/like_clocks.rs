//! The nodes whose event times can differ only by their histories, such as those of a view and of its copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{NodeId, Plan, RelationId};

pub(super) type LikeClocks = BTreeMap<NodeId, Arc<[NodeId]>>;

impl Plan {
    /// The nodes of its view, and of any that can take that one's place, that have its [digest](Plan::clock_digests). It is among them.
    /// There are none unless idleness decides its time, as for a source or a union.
    pub fn clocks_like(&self, node: NodeId) -> &[NodeId] {
        self.like_clocks.get_or_init(|| self.find_like_clocks()).get(&node).map_or(&[], Arc::as_ref)
    }

    /// The names of those of these views whose time could move, if their nodes were aligned with each other.
    pub fn views_with_like_clocks(&self, views: &BTreeSet<RelationId>) -> BTreeSet<String> {
        let digests = self.clock_digests();
        let mut by_digest: BTreeMap<u64, BTreeSet<String>> = BTreeMap::new();
        for (node, _) in self.timings().filter(|(_, timing)| timing.clock.skips_idle_inputs()) {
            let owner = self.nodes[node].owner;
            if let Some(digest) = digests[node].filter(|_| views.contains(&owner) && !self.is_source(owner)) {
                by_digest.entry(digest).or_default().insert(self.lower_name(owner));
            }
        }
        by_digest.into_values().filter(|names| names.len() > 1).flatten().collect()
    }

    fn find_like_clocks(&self) -> LikeClocks {
        let digests = self.clock_digests();
        let mut by_view: BTreeMap<String, Vec<NodeId>> = BTreeMap::new();
        for (node, _) in self.timings().filter(|&(node, it)| it.clock.skips_idle_inputs() && digests[node].is_some()) {
            by_view.entry(self.lower_name(self.nodes[node].owner)).or_default().push(node);
        }
        let alone = by_view.keys().map(|view| BTreeSet::from([view.clone()]));
        let mut like_clocks = LikeClocks::new();
        for views in alone.chain(self.views_of_revised_streams()) {
            let mut groups: BTreeMap<_, BTreeSet<NodeId>> = BTreeMap::new();
            for &node in views.iter().filter_map(|view| by_view.get(view)).flatten() {
                let known = like_clocks.get(&node).map_or(&[][..], Arc::as_ref);
                groups.entry(digests[node]).or_default().extend(known.iter().chain([&node]));
            }
            for group in groups.into_values().map(Arc::<[NodeId]>::from_iter) {
                like_clocks.extend(group.iter().map(|&node| (node, group.clone())));
            }
        }
        like_clocks
    }

    /// For each stream that goes on from an outgoing one: the names of the two, and of the views that either depends on.
    /// A revision can move a union or a join from one of those to another.
    fn views_of_revised_streams(&self) -> impl Iterator<Item = BTreeSet<String>> {
        let successors = self.relations.iter().filter(|view| view.build.is_muted && view.table.is_none());
        successors.map(|successor| {
            let name = successor.name.to_lowercase();
            let revisions = self.relations.keys().filter(|&view| self.lower_name(view) == name);
            let upstream = revisions.flat_map(|view| self.upstream_of(view));
            upstream.filter(|&input| !self.is_source(input)).map(|view| self.lower_name(view)).collect()
        })
    }

    fn lower_name(&self, relation: RelationId) -> String {
        self.relations[relation].name.to_lowercase()
    }
}
