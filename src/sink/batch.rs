//! Some edits of a view, with only the last for each key, ready to be written.

use indexmap::IndexMap;

use super::error::{Result, SinkError};
use crate::row::{Column, PackedRows};
use crate::server::postgres::values::TextRows;

const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 1 << 20;

pub struct LastEdit {
    pub is_delete: bool,
    /// Packed.
    pub row: Vec<u8>,
}

#[derive(Default)]
pub struct OpenBatch {
    /// By the key in the view's store.
    edits: IndexMap<Vec<u8>, LastEdit, foldhash::fast::RandomState>,
    bytes: usize,
}

impl OpenBatch {
    pub fn push(&mut self, key: &[u8], row: &[u8], is_delete: bool) {
        self.bytes += key.len() + row.len();
        self.edits.insert(key.to_vec(), LastEdit { is_delete, row: row.to_vec() });
    }

    pub fn remove(&mut self, key: &[u8]) {
        self.edits.swap_remove(key);
    }

    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.edits.len() >= MAX_ROWS || self.bytes >= MAX_BYTES
    }

    /// Leaves it empty.
    pub fn seal(&mut self, columns: &[Column]) -> Result<Batch> {
        let edits = Vec::from_iter(std::mem::take(self).edits);
        let mut rows = PackedRows::default();
        for (_, edit) in &edits {
            rows.push(1, None, &[&edit.row]);
        }
        let unreadable = |reason: String| SinkError::Trouble(format!("a row cannot be read: {reason}"));
        let arrays =
            rows.finish(columns, &Vec::from_iter(0..columns.len())).map_err(|it| unreadable(it.to_string()))?;
        let texts = TextRows::new(columns, &arrays.columns).map_err(|error| unreadable(error.message))?;
        Ok(Batch { edits, texts })
    }
}

pub struct Batch {
    /// Each with its key.
    pub edits: Vec<(Vec<u8>, LastEdit)>,
    pub texts: TextRows,
}
