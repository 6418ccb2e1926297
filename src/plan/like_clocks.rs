//! The nodes whose event times can differ only by their histories, such as those of a view and of its copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use typed_index_collections::{TiVec, ti_vec};

use super::{Clock, NodeId, Plan};

pub(super) type LikeClocks = BTreeMap<NodeId, Arc<[NodeId]>>;

/// The builds of the sources that a node's time comes from, each with the lag on the way.
type Derivation<'a> = BTreeSet<((&'a str, u32), i64)>;

impl Plan {
    /// The nodes that take their time from the same sources as this one, with the same lags. It is among them.
    /// There are none unless idleness decides its time, as for a source or a union.
    pub fn clocks_like(&self, node: NodeId) -> &[NodeId] {
        self.like_clocks.get_or_init(|| self.find_like_clocks()).get(&node).map_or(&[], Arc::as_ref)
    }

    fn find_like_clocks(&self) -> LikeClocks {
        // `None` where the wall clock has a part in it.
        let mut outputs: TiVec<NodeId, Option<Derivation>> = ti_vec![None; self.nodes.len()];
        let mut groups: BTreeMap<Derivation, Vec<NodeId>> = BTreeMap::new();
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
                groups.entry(derivation).or_default().push(node);
            }
        }
        let mut like_clocks = LikeClocks::new();
        for group in groups.into_values().map(Arc::<[NodeId]>::from) {
            like_clocks.extend(group.iter().map(|&node| (node, group.clone())));
        }
        like_clocks
    }
}
