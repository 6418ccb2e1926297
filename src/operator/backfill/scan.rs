//! Gives newer views a table's stored rows, a step in each commit, and from then on its changes.
//!
//! State: a [`ScanCursor`]. A change passes only if its key is before the cursor.
//!
//! ```text
//! stored: a=1 b=2 c=3;  in:  (a step)  -a=1 +a=5  -c=3 +c=4  (a step)
//!                       out: +a=1 +b=2 -a=1 +a=5             +c=4
//! ```

use super::cursor::{END, ScanCursor};
use crate::operator::{Context, Flushed, Operator};
use crate::plan::RelationRole;
use crate::row::Batch;
use crate::state::Result;

pub struct Scanner {
    key: Vec<usize>,
    cursor: ScanCursor,
}

impl Scanner {
    /// `id` is that of the node's relation.
    pub fn new(key: &[usize], id: &str) -> Self {
        Self { key: key.to_vec(), cursor: ScanCursor::new(id) }
    }
}

impl Operator for Scanner {
    fn apply(&mut self, _: usize, changes: &Batch, cx: &mut Context) -> Result<()> {
        let keys = changes.packer(&self.key);
        let mut key = Vec::new();
        let cursor = self.cursor.position(cx)?;
        if cursor == END {
            return cx.emit(&changes.select(&cx.node.kept));
        }
        let passed = (0..changes.len() as u32).filter(|&row| keys.pack(row as usize, &mut key) < cursor);
        cx.emit(&changes.take(&cx.node.kept, passed.collect()))
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        if !cx.has_consumers() {
            return Ok(Flushed::Done);
        }
        let node = cx.node;
        let table = if let RelationRole::ScanOf(index) = cx.relation().role {
            cx.plan().relations[index].table.as_ref()
        } else {
            None
        };
        self.cursor.step(table, &node.kept, cx, |rows, cx| cx.emit(&Batch { origins: Vec::new(), ..rows.clone() }))
    }
}
