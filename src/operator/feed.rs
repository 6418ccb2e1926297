//! A stream keeps no rows, so its followers get them as they pass.

use super::{Context, Operator};
use crate::change::Batch;
use crate::state::Result;

/// The view's columns.
pub struct Feed(pub Vec<usize>);

impl Operator for Feed {
    fn apply(&mut self, _: usize, rows: &Batch, cx: &mut Context) -> Result<()> {
        if let Some(changes) = cx.outside.followed(cx.node.owner) {
            let (packer, mut row) = (rows.packer(&self.0), Vec::new());
            for (index, &copies) in rows.weights.iter().enumerate() {
                let row = packer.pack(index, &mut row);
                (0..copies).for_each(|_| changes.push(None, Some(row)));
            }
        }
        Ok(())
    }
}
