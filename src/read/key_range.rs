//! The part of the key space that a filter can match. It may be too wide, since the filter still runs.

use std::ops::Range;

use crate::format::text;
use crate::row::{Column, Type, packed};
use crate::sql::Comparison;
use crate::topology::TimestampUnit;

/// What a filter says of some columns, taken in order.
pub struct Bounds {
    pub range: Range<Vec<u8>>,
    /// How many of them, from the first, have one value. If all do, the range starts with just those values.
    pub fixed: usize,
    /// Whether the next has a least or a greatest value.
    pub has_range: bool,
}

/// `implied` holds the comparisons that every match meets: column, comparison and literal.
/// `key` gives the key's positions in `columns`.
pub fn key_range(implied: &[(usize, Comparison, String)], key: &[usize], columns: &[Column]) -> Range<Vec<u8>> {
    bounds(implied, key, columns).range
}

/// As [`key_range`], for a key or for an index's columns.
pub fn bounds(implied: &[(usize, Comparison, String)], key: &[usize], columns: &[Column]) -> Bounds {
    let mut prefix = Vec::new();
    for (fixed, &column) in key.iter().enumerate() {
        let bound = |wanted: Comparison| {
            let (.., literal) = implied.iter().find(|(on, comparison, _)| (*on, *comparison) == (column, wanted))?;
            let mut bound = prefix.clone();
            match wanted {
                Comparison::IsNull => packed::put_null(&mut bound),
                Comparison::StartsWith if columns[column].ty != Type::Text || literal.is_empty() => return None,
                Comparison::StartsWith => packed::put_bytes_prefix(&mut bound, literal.as_bytes()),
                _ => text::read(&columns[column].ty, literal, TimestampUnit::Millis, &mut bound).ok()?,
            }
            Some(bound)
        };
        if let Some(longer) = bound(Comparison::Equal).or_else(|| bound(Comparison::IsNull)) {
            prefix = longer;
            continue;
        }
        let bound_or_prefix =
            |comparison| bound(comparison).or_else(|| bound(Comparison::StartsWith)).unwrap_or_else(|| prefix.clone());
        let start = bound_or_prefix(Comparison::AtLeast);
        let last = bound_or_prefix(Comparison::AtMost);
        let has_range = start != prefix || last != prefix;
        return Bounds { range: start..after(last), fixed, has_range };
    }
    Bounds { range: prefix.clone()..after(prefix), fixed: key.len(), has_range: false }
}

/// A bound above every key that starts with `prefix`.
pub fn after(mut prefix: Vec<u8>) -> Vec<u8> {
    prefix.push(packed::AFTER);
    prefix
}
