//! Rows that were stored before their source gained columns. Columns are only ever added, so a row's width says
//! which it lacks.

use std::borrow::Cow;

use super::unchanged::columns;
use crate::plan::Relation;
use crate::row::{Corrupt, packed};

/// `row` with NULL for what it lacks of `width` values, of which the source's columns start at `first`.
#[inline]
pub fn widened<'a>(row: &'a [u8], source: &Relation, first: usize, width: usize) -> Result<Cow<'a, [u8]>, Corrupt> {
    let added = &source.source_changes.columns;
    if added.is_empty() {
        return Ok(Cow::Borrowed(row));
    }
    let mut values = columns(row).collect::<Result<Vec<_>, _>>()?;
    let missing_count = width.saturating_sub(values.len());
    // Only a tombstone lacks more than was added.
    if missing_count == 0 || missing_count > added.len() {
        return Ok(Cow::Borrowed(row));
    }
    let mut missing = added[added.len() - missing_count..].to_vec();
    missing.sort_unstable();
    for column in missing {
        values.insert(first + column, &[packed::NULL]);
    }
    Ok(Cow::Owned(values.concat()))
}

/// The same for a table source's stored value, which ends with its columns.
#[inline]
pub fn widened_value<'a>(value: &'a [u8], source: &Relation, width: usize) -> Result<Cow<'a, [u8]>, Corrupt> {
    widened(value, source, width - source.columns.len(), width)
}
