//! Goes through a table's store, a step in each commit.
//!
//! State: `id -> cursor`, beside the checkpoint. The id is that of a scan or an index.

use super::with_store;
use crate::operator::{Context, Flushed, StoredRows};
use crate::plan::Table;
use crate::row::{Batch, Corrupt, packed};
use crate::state::{Namespace, Result};

/// The position of a scan that has ended.
pub const END: &[u8] = &[packed::AFTER];
/// In [`Namespace::CHECKPOINT`].
pub const CURSORS_STORE: u8 = 2;

pub struct ScanCursor {
    /// Where its position is stored.
    key: Vec<u8>,
    /// `None` until it has been read.
    position: Option<Vec<u8>>,
    skips_expired: bool,
}

impl ScanCursor {
    pub fn new(id: &str) -> Self {
        Self {
            key: Namespace::CHECKPOINT.store(CURSORS_STORE).key(id.as_bytes()),
            position: None,
            skips_expired: false,
        }
    }

    /// Passes over the rows that are past their retention. Some of their entries may be gone.
    pub fn without_expired(self) -> Self {
        Self { skips_expired: true, ..self }
    }

    /// Keys before this have been scanned.
    pub fn position(&mut self, cx: &mut Context) -> Result<&[u8]> {
        if self.position.is_none() {
            self.position = cx.state.get(&self.key)?.map(<[u8]>::to_vec);
        }
        Ok(self.position.get_or_insert_default().as_slice())
    }

    /// Gives `each` the next rows, in these `columns` of the table's last node, until the flush's allowance is spent.
    pub fn step(
        &mut self,
        table: Option<&Table>,
        columns: &[usize],
        cx: &mut Context,
        mut each: impl FnMut(&Batch, &mut Context) -> Result<()>,
    ) -> Result<Flushed> {
        if self.position(cx)? == END {
            return Ok(Flushed::Done);
        }
        if !cx.output.commit().takes_input {
            return Ok(Flushed::Ongoing);
        }
        let plan = cx.plan();
        let (table, store) = with_store(plan, table).ok_or(Corrupt("a scan has no table"))?;
        let mut expiries = plan.nodes[table.stored_by].expiries.iter();
        let expiry = expiries.find(|expiry| self.skips_expired && expiry.store == store);
        let watermark = cx.watermark_of(table.stored_by).at;
        let decoded = plan.nodes[table.stored_by].kept.clone();
        let table = Table { decoded, columns: columns.to_vec(), ..table.clone() };
        let mut rows = StoredRows::new(plan, &table);
        let position = self.position.get_or_insert_default();
        while position.as_slice() != END && !cx.is_spent() {
            let entries = cx.entries(store, position)?;
            if entries.is_empty() {
                *position = END.to_vec();
            }
            for (key, value) in entries {
                if cx.is_spent() {
                    break;
                }
                cx.spend(key.len() + value.len());
                if expiry.is_none_or(|expiry| Some(expiry.of(&key, &value)) > watermark) {
                    rows.push(0, &key, &value, cx.state)?;
                }
                *position = packed::just_after(&key);
            }
            rows.finish(|rows| each(rows, cx))?;
        }
        cx.state.put(&self.key, position);
        Ok(if position.as_slice() == END { Flushed::Done } else { Flushed::Ongoing })
    }
}
