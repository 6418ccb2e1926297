//! The relations that stand still in the backlog of a topic that looks itself up, while the others go on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{LEFT, Node, NodeId, Plan, RIGHT, RelationId};

/// A lookup's place in the order in which a round lets their events meet their tables. Those that lag come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LookupTurn {
    pub is_lagging: bool,
    node: usize,
}

impl Plan {
    /// Whether a relation is right only after a whole round, since it depends on a lookup between [bounded sources](Self::bounded_sources).
    pub fn is_lagging(&self, relation: RelationId) -> bool {
        self.lagging.get_or_init(|| self.find_lagging()).contains(&relation)
    }

    pub fn lookup_turn(&self, lookup: NodeId) -> LookupTurn {
        LookupTurn { is_lagging: self.is_lagging(self.nodes[lookup].owner), node: lookup.0 }
    }

    fn find_lagging(&self) -> BTreeSet<RelationId> {
        let bounded = self.topics_of(self.bounded_sources());
        let is_bounded = |input: NodeId| !self.topics_of(self.sources_feeding([input].into())).is_disjoint(&bounded);
        let needs_whole_round = |lookup: &&Node| is_bounded(lookup.inputs[LEFT]) && is_bounded(lookup.inputs[RIGHT]);
        let owners = BTreeSet::from_iter(self.lookups().filter(needs_whole_round).map(|lookup| lookup.owner));
        let relations = self.relations.keys();
        relations.filter(|&relation| self.upstream_of(relation).any(|input| owners.contains(&input))).collect()
    }
}
