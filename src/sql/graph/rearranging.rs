//! Gives nodes the columns, their order, and the names of watermarks that their state was stored with.

use super::{ColumnId, Draft, DraftNode, Graph};
use crate::plan::{Delay, First, Op, Rearrangement, TopN};

impl Graph {
    /// Call before it is pruned.
    pub(super) fn pin_recorded_columns(&mut self, wanted: &Rearrangement) {
        for (node, step) in self.steps.iter_mut_enumerated() {
            let rows = step.stored_rows().into_iter().enumerate();
            let stored = rows.flat_map(|(list, row)| row.iter().map(move |&id| (list, ColumnId(id))));
            let kept = stored.zip(&step.makes).filter(|((list, id), _)| wanted.keeps(node, *list, &self.columns[*id]));
            let made = Vec::from_iter(kept.map(|(_, &made)| made));
            step.pinned.extend(made);
        }
    }

    /// Call once it is pruned. Later nodes name columns by id, so they are not affected.
    pub(super) fn rearrange(&mut self, wanted: &Rearrangement) {
        for (&node, name) in &wanted.clocks {
            if let Some(timing) = &mut self.steps[node].timing {
                timing.name.clone_from(name);
            }
        }
        for (&node, lists) in &wanted.lists {
            self.steps[node].reorder(lists);
        }
    }
}

impl DraftNode {
    /// Its lists of columns that are pruned. `makes` starts with a column for each of theirs.
    fn stored_rows(&self) -> Vec<&[usize]> {
        match &self.draft {
            Draft::Join(join, _) => join.sides.iter().map(|side| side.row.as_slice()).collect(),
            Draft::Op(Op::Over(over)) => vec![&over.row],
            Draft::Op(Op::Delay(Delay { row, .. }) | Op::TopN(TopN { row, .. }) | Op::First(First { row, .. })) => {
                vec![row]
            }
            // An operator that is missing here loses the column, so its layout's digest differs.
            _ => Vec::new(),
        }
    }

    /// `lists` are as in a [`StoredOrder`](crate::plan::StoredOrder).
    fn reorder(&mut self, lists: &[Vec<usize>]) {
        let makes = &mut self.makes[..];
        match (&mut self.draft, lists) {
            (Draft::Join(join, _), [left, right]) => {
                reorder_made(&mut join.sides[0].row, makes, left);
                reorder_made(&mut join.sides[1].row, &mut makes[left.len()..], right);
            }
            (Draft::Op(Op::Over(over)), [row, calls]) => {
                reorder_made(&mut over.row, makes, row);
                reorder_made(&mut over.calls, &mut makes[row.len()..], calls);
            }
            (Draft::Op(Op::Aggregate(aggregate) | Op::Session(aggregate, _)), [calls]) => {
                let first_call = makes.len() - calls.len();
                reorder_made(&mut aggregate.calls, &mut makes[first_call..], calls);
            }
            (
                Draft::Op(Op::Delay(Delay { row, .. }) | Op::TopN(TopN { row, .. }) | Op::First(First { row, .. })),
                [places],
            ) => reorder_made(row, makes, places),
            // An operator that is missing here keeps its order, so its layout's digest differs.
            _ => {}
        }
    }
}

/// `makes` starts with a column for each item.
fn reorder_made<T: Clone>(items: &mut Vec<T>, makes: &mut [ColumnId], places: &[usize]) {
    *items = places.iter().map(|&place| items[place].clone()).collect();
    let made = Vec::from_iter(places.iter().map(|&place| makes[place]));
    makes[..made.len()].copy_from_slice(&made);
}
