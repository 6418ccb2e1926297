//! A stream keeps no rows, so its followers get them as they pass.

use crate::operator::{Context, Operator};
use crate::row::{Batch, RowChange, copies_of, put_copies};
use crate::state::Result;

/// The view's columns.
pub struct Notify(pub Vec<usize>);

impl Operator for Notify {
    fn apply(&mut self, _: usize, rows: &Batch, cx: &mut Context) -> Result<()> {
        if let Some(changes) = cx.output.followed(cx.node.owner) {
            let packer = rows.packer(&self.0);
            let [mut row, mut after] = [const { Vec::new() }; 2];
            for (index, &weight) in rows.weights.iter().enumerate().filter(|(_, weight)| **weight > 0) {
                after.clear();
                put_copies(&mut after, packer.pack(index, &mut row), copies_of(weight));
                changes.push(RowChange { key: &[], before: &[], after: &after });
            }
        }
        Ok(())
    }
}
