//! Drops what no later step needs: expressions, stored columns and clocks. It goes from the last step to the first.

use std::collections::{BTreeMap, BTreeSet};

use typed_index_collections::TiVec;

use super::columns_read::{columns_read, read_by_join};
use super::{ColumnId, Draft, DraftNode, Graph, ids_in};
use crate::plan::{Delay, First, Method, NodeId, Op, RelationId, TopN};

pub struct ColumnUse {
    /// For each step: the columns that are read from it.
    pub live: TiVec<NodeId, BTreeSet<ColumnId>>,
    /// For each relation: what its steps read from those of others.
    pub borrowed: BTreeMap<RelationId, BTreeSet<ColumnId>>,
}

impl Graph {
    /// Drops the expressions and the stored columns that nothing reads.
    pub(super) fn prune_columns(&mut self) -> ColumnUse {
        let owners: TiVec<NodeId, RelationId> = self.steps.iter().map(|step| step.owner).collect();
        let mut live: TiVec<NodeId, BTreeSet<ColumnId>> =
            self.steps.iter().map(|step| step.pinned.iter().copied().collect()).collect();
        let mut borrowed: BTreeMap<RelationId, BTreeSet<ColumnId>> = BTreeMap::new();
        for (index, step) in self.steps.iter_mut_enumerated().rev() {
            let read = step.prune(live[index].clone());
            for (port, id) in read {
                let input = step.inputs[port];
                live[input].insert(id);
                if owners[input] != step.owner {
                    borrowed.entry(step.owner).or_default().insert(id);
                }
            }
        }
        ColumnUse { live, borrowed }
    }

    /// Keeping a watermark costs commits, so only the steps that need one do, and those that pass it to them.
    pub(super) fn prune_clocks(&mut self) {
        let mut is_needed: TiVec<NodeId, bool> = self.steps.iter().map(DraftNode::needs_watermark).collect();
        // A stream's time and idleness must go on beside its former declaration's, since it takes over from that.
        let mut timed_streams = BTreeSet::new();
        for (index, step) in self.steps.iter_mut_enumerated().rev() {
            if !is_needed[index] && !timed_streams.contains(&step.owner) {
                step.timing = None;
            }
            if let Some(timing) = &step.timing {
                timed_streams.extend(self.former_streams.get(&step.owner).copied());
                for earlier in timing.clock.nodes() {
                    is_needed[earlier] = true;
                }
            }
        }
    }
}

impl DraftNode {
    /// Makes it give no more than is `wanted`, where it can. Gives the columns that it then reads, each with its input.
    fn prune(&mut self, mut wanted: BTreeSet<ColumnId>) -> Vec<(usize, ColumnId)> {
        let mut read: Vec<(usize, ColumnId)> = Vec::new();
        if self.passes_input_on() {
            read.extend(wanted.iter().filter(|id| !self.makes.contains(id)).map(|&id| (0, id)));
        }
        // These make their last column whether or not it is read.
        if let Draft::Join(..) | Draft::Op(Op::TopN(_) | Op::First(_)) = self.draft {
            wanted.extend(self.makes.last());
        }
        if let Draft::Join(_, Some((condition, _))) = &self.draft {
            wanted.extend(ids_in(condition));
        }
        let is_wanted: Vec<bool> = self.makes.iter().map(|id| wanted.contains(id)).collect();
        if self.carries_rows() || matches!(self.draft, Draft::Compute(_) | Draft::Op(Op::Union(_))) {
            keep(&mut self.makes, &is_wanted);
        }
        match &mut self.draft {
            Draft::Compute(formulas) => {
                keep(formulas, &is_wanted);
                read.extend(formulas.iter().flat_map(|(expr, _)| ids_in(expr)).map(|id| (0, id)));
            }
            Draft::Filter((expr, _)) => read.extend(ids_in(expr).map(|id| (0, id))),
            Draft::Join(join, _) => {
                for side in &mut join.sides {
                    side.row.retain(|&id| wanted.contains(&ColumnId(id)));
                }
                if let Method::AsOf { unchanged: Some(check), .. } = &mut join.method {
                    check.needed.retain(|column| column.sets_time || wanted.contains(&column.id));
                }
                read.extend(read_by_join(join).into_iter().map(|(port, id)| (port, ColumnId(*id))));
            }
            Draft::Op(op) => {
                prune_op(op, &is_wanted);
                read.extend(columns_read(op).into_iter().map(|(port, id)| (port, ColumnId(*id))));
            }
        }
        read
    }

    fn needs_watermark(&self) -> bool {
        let has_expiries = !self.expiries.is_empty();
        match &self.draft {
            Draft::Compute(_) | Draft::Filter(_) => has_expiries,
            Draft::Join(join, _) => matches!(join.method, Method::Lookup) || has_expiries,
            Draft::Op(op) => match op {
                Op::Window(windowing) => windowing.lateness.is_some(),
                Op::Source
                | Op::TrackEventTime(_)
                | Op::Latest(_)
                | Op::Journal(_)
                | Op::Session(..)
                | Op::Delay(_)
                | Op::TopN(_)
                | Op::Over(_)
                | Op::First(_)
                | Op::Unnest(_)
                | Op::Union(_)
                | Op::Aggregate(_)
                | Op::Materialize { .. }
                | Op::Publish(_)
                | Op::Notify(_)
                | Op::Scan(_)
                | Op::Prune(_)
                | Op::Compare(_)
                | Op::Index(_) => has_expiries,
                // These have drafts of their own.
                Op::Compute(_) | Op::Filter(_) | Op::Join(_) => has_expiries,
            },
        }
    }
}

/// `is_wanted` has a flag for each column that the operator makes.
fn prune_op(op: &mut Op, is_wanted: &[bool]) {
    match op {
        Op::Union(inputs) => {
            for columns in inputs {
                keep(columns, is_wanted);
            }
        }
        Op::Delay(Delay { row, .. }) | Op::TopN(TopN { row, .. }) | Op::First(First { row, .. }) => {
            keep(row, is_wanted)
        }
        Op::Over(over) => {
            let (of_row, of_calls) = is_wanted.split_at(over.row.len());
            keep(&mut over.row, of_row);
            keep(&mut over.calls, of_calls);
        }
        // These make all their columns, whatever is read.
        Op::Source
        | Op::TrackEventTime(_)
        | Op::Latest(_)
        | Op::Journal(_)
        | Op::Window(_)
        | Op::Session(..)
        | Op::Unnest(_)
        | Op::Aggregate(_)
        | Op::Materialize { .. }
        | Op::Publish(_)
        | Op::Notify(_)
        | Op::Scan(_)
        | Op::Prune(_)
        | Op::Compare(_)
        | Op::Index(_) => {}
        // These have drafts of their own.
        Op::Compute(_) | Op::Filter(_) | Op::Join(_) => {}
    }
}

fn keep<T>(items: &mut Vec<T>, flags: &[bool]) {
    let mut flags = flags.iter();
    items.retain(|_| flags.next() == Some(&true));
}
