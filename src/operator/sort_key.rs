//! Bytes that sort as an `ORDER BY` does.

use crate::plan::SortKey;
use crate::row::{Batch, ColumnPacker, packed};

/// The flag before a value whose NULLs do not sort where the packed encoding puts them.
const SORTS_FIRST: u8 = 2;
const SORTS_LAST: u8 = 3;

pub struct SortKeys<'a>(Vec<(SortKey, ColumnPacker<'a>)>);

impl<'a> SortKeys<'a> {
    pub fn new(order: &[SortKey], rows: &'a Batch) -> Self {
        Self(order.iter().map(|&key| (key, ColumnPacker::new(&rows.columns[key.column]))).collect())
    }

    /// Writes one row's into `out`, in place of what it held.
    pub fn pack(&self, row: usize, out: &mut Vec<u8>) {
        out.clear();
        for (key, column) in &self.0 {
            // Packed NULLs come last when ascending and first when descending; a flag overrides that.
            if key.nulls_first != key.descending {
                out.push(if column.is_null(row) == key.nulls_first { SORTS_FIRST } else { SORTS_LAST });
            }
            let start = out.len();
            column.put(row, out);
            if key.descending {
                packed::invert(&mut out[start..]);
            }
        }
    }
}
