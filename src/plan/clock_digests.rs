//! Tells which nodes work out their event time in the same way.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use typed_index_collections::{TiVec, ti_vec};

use super::{Clock, NodeId, Plan};

/// For comparing plans within a process. It must not be stored.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Plan {
    /// Two nodes have the same digest if their times come from the same builds of sources, through the same lags and merges.
    /// `None` for a node that keeps no time, or that the wall clock has a part in.
    pub fn clock_digests(&self) -> TiVec<NodeId, Option<u64>> {
        let mut digests = ti_vec![None; self.nodes.len()];
        for (node, timing) in self.timings() {
            digests[node] = match &timing.clock {
                Clock::Wall => None,
                Clock::Source => {
                    let (name, epoch) = self.build_of_source(self.nodes[node].owner);
                    Some(digest((name.to_lowercase(), epoch)))
                }
                clock => self.digest_of_merge(clock, &digests),
            };
        }
        digests
    }

    fn digest_of_merge(&self, clock: &Clock, known: &TiVec<NodeId, Option<u64>>) -> Option<u64> {
        let mut inputs = BTreeSet::new();
        for &input in clock.inputs() {
            inputs.insert(match self.nodes[input].timing.as_ref()?.lag {
                0 => known[input]?,
                lag => digest((known[input]?, lag)),
            });
        }
        match inputs.len() {
            1 => inputs.pop_first(),
            _ => Some(digest((inputs, clock.skips_idle_inputs()))),
        }
    }
}
