//! What an append changes in its own commit, and what it leaves to a round.

use typed_index_collections::TiVec;

use super::{Keyed, Node, NodeId, Op, Plan, RelationId};
use crate::topology::OnError;

impl Plan {
    /// For each node, whether it is *local*: fed only by journals that take appends, with no row leaving its task.
    /// Such a node is right after every commit, whatever the other tasks have done.
    pub fn local_nodes(&self) -> &TiVec<NodeId, bool> {
        self.local_nodes.get_or_init(|| self.find_local_nodes())
    }

    fn find_local_nodes(&self) -> TiVec<NodeId, bool> {
        let mut is_local: TiVec<NodeId, bool> = TiVec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let has_local_inputs = node.inputs.iter().all(|&input| is_local[input]);
            is_local.push(has_local_inputs && self.keeps_rows_local(node));
        }
        is_local
    }

    fn keeps_rows_local(&self, node: &Node) -> bool {
        let stays = |keyed: &Keyed| node.timing.is_none() && self.is_beside_appends(keyed);
        match &node.op {
            Op::Source => self.sources[node.owner].append,
            Op::Aggregate(aggregate) => aggregate.hop.is_none() && stays(&aggregate.keyed),
            Op::Materialize { keyed, .. } => stays(keyed),
            Op::First(first) => stays(&first.keyed),
            Op::Journal(_)
            | Op::TrackEventTime(_)
            | Op::Window(_)
            | Op::Compute(_)
            | Op::Filter(_)
            | Op::Unnest(_)
            | Op::Publish(_)
            | Op::Notify(_)
            | Op::Index(_) => true,
            // A union's sides can be journals with different partitions. The rest can leave work for a later commit.
            Op::Union(_)
            | Op::Latest(_)
            | Op::Session(..)
            | Op::Delay(_)
            | Op::Join(_)
            | Op::TopN(_)
            | Op::Over(_)
            | Op::Scan(_)
            | Op::Prune(_)
            | Op::Compare(_) => false,
        }
    }

    fn is_beside_appends(&self, keyed: &Keyed) -> bool {
        keyed.placement.as_ref().is_some_and(|placement| self.sources[placement.source].append)
    }

    /// Whether a relation can be read at any commit, and not only at the end of a round.
    pub fn is_local(&self, relation: RelationId) -> bool {
        match &self.relations[relation].table {
            Some(table) => self.takes_appends() && self.local_nodes()[table.stored_by],
            None => !self.is_source(relation) || self.sources[relation].append,
        }
    }

    /// Whether all that an append gives the other nodes is summaries, which can be put off until the next round.
    /// It cannot be so if the append moves time, or if its writer may expect one of those nodes to show it or to refuse it.
    pub fn can_defer_appends(&self) -> bool {
        let is_local = self.local_nodes();
        let mut is_reached: TiVec<NodeId, bool> = TiVec::with_capacity(self.nodes.len());
        for (id, node) in self.nodes.iter_enumerated() {
            is_reached.push(is_local[id] || node.inputs.iter().any(|&input| is_reached[input]));
            let is_snapshot = node.op.keyed().is_some_and(|keyed| self.is_beside_appends(keyed));
            let can_refuse = node.op.keyed().is_some() && self.relations[node.owner].on_error == OnError::Fail;
            if is_reached[id] && (node.timing.is_some() || ((is_snapshot || can_refuse) && !is_local[id])) {
                return false;
            }
        }
        true
    }
}
