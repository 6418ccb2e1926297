//! The nodes whose event times can differ only by their histories, such as those of a view and of its copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use typed_index_collections::{TiVec, ti_vec};

use super::{Clock, NodeId, Plan, RelationId};

pub(super) type LikeClocks = BTreeMap<NodeId, Arc<[NodeId]>>;

/// The builds of the sources that a node's time comes from, each with the lag on the way.
type Derivation<'a> = BTreeSet<((&'a str, u32), i64)>;

impl Plan {
    /// The nodes of its view, and of any that can take that one's place, whose time comes from the same sources as this
    /// one's, with the same lags. It is among them.
    /// There are none unless idleness decides its time, as for a source or a union.
    pub fn clocks_like(&self, node: NodeId) -> &[NodeId] {
        self.like_clocks.get_or_init(|| self.find_like_clocks()).get(&node).map_or(&[], Arc::as_ref)
    }

    fn find_like_clocks(&self) -> LikeClocks {
        // `None` where the wall clock has a part in it.
        let mut outputs: TiVec<NodeId, Option<Derivation>> = ti_vec![None; self.nodes.len()];
        let mut groups: BTreeMap<_, Vec<NodeId>> = BTreeMap::new();
        let revised = self.inputs_of_revised_streams();
        for (node, timing) in self.timings() {
            let derivation = match &timing.clock {
                Clock::Wall => None,
                Clock::Source => Some([(self.build_of_source(self.nodes[node].owner), 0)].into()),
                clock => {
                    let inputs = clock.inputs().iter().map(|&input| outputs[input].clone());
                    inputs.reduce(|all, one| Some(&all? | &one?)).unwrap_or(Some(Derivation::new()))
                }
            };
            let Some(derivation) = derivation else { continue };
            outputs[node] =
                Some(derivation.iter().map(|&(build, lag)| (build, lag.saturating_add(timing.lag))).collect());
            if timing.clock.skips_idle_inputs() {
                // A revision can move a union or a join to another view.
                let view = self.relations[self.nodes[node].owner].name.to_lowercase();
                let view = (!revised.contains(&view)).then_some(view);
                groups.entry((view, derivation)).or_default().push(node);
            }
        }
        let mut like_clocks = LikeClocks::new();
        for group in groups.into_values().map(Arc::<[NodeId]>::from) {
            like_clocks.extend(group.iter().map(|&node| (node, group.clone())));
        }
        like_clocks
    }

    /// The names of the streams that go on from outgoing ones, and of all that either depends on.
    fn inputs_of_revised_streams(&self) -> BTreeSet<String> {
        let name_of = |relation: RelationId| self.relations[relation].name.to_lowercase();
        let is_successor =
            |&view: &RelationId| self.relations[view].build.is_muted && self.relations[view].table.is_none();
        let successors = BTreeSet::from_iter(self.relations.keys().filter(is_successor).map(name_of));
        let revised = self.relations.keys().filter(|&view| successors.contains(&name_of(view)));
        revised.flat_map(|view| self.upstream_of(view)).map(name_of).collect()
    }
}
