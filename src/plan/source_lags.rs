//! Where each node's event time comes from.

use std::collections::BTreeMap;

use typed_index_collections::{TiVec, ti_vec};

use super::{Clock, NodeId, Plan};

/// The builds of the sources that a node's time comes from, each with the greatest lag on any way from there.
/// A time is the least of its inputs', so no other lag has a part in it.
pub type SourceLags = BTreeMap<(String, u32), i64>;

impl Plan {
    /// `None` for a node that keeps no time, or that the wall clock has a part in.
    pub fn source_lags(&self) -> TiVec<NodeId, Option<SourceLags>> {
        let mut found = ti_vec![None; self.nodes.len()];
        for (node, timing) in self.timings() {
            found[node] = match &timing.clock {
                Clock::Wall => None,
                Clock::Source => {
                    let (name, epoch) = self.build_of_source(self.nodes[node].owner);
                    Some([((name.to_lowercase(), epoch), 0)].into())
                }
                clock => self.lags_after(clock.inputs(), &found),
            };
        }
        found
    }

    fn lags_after(&self, inputs: &[NodeId], known: &TiVec<NodeId, Option<SourceLags>>) -> Option<SourceLags> {
        let mut lags = SourceLags::new();
        for &input in inputs {
            let added = self.nodes[input].timing.as_ref()?.lag;
            for (source, lag) in known[input].as_ref()? {
                let greatest = lags.entry(source.clone()).or_default();
                *greatest = lag.saturating_add(added).max(*greatest);
            }
        }
        Some(lags)
    }
}
