//! Values that Debezium left out of a table's update, because they had not changed.
//!
//! On its way to the key's store, such a value is a byte that no packed value starts with. It is filled in from the
//! key's previous record, whether that is pending or stored.

use crate::format::slot;
use crate::row::{Corrupt, packed};

const HOLE: u8 = 0xFD;
/// A hole with no row before it.
const LOST: u8 = 0xFC;
/// A null that can be a hole.
const NULL_OR_HOLE: u8 = 0xFB;
/// Such a null, after a value that was large enough to be left out.
const AMBIGUOUS: u8 = 0xFA;

/// PostgreSQL moves values out of a row of over 2 kB, the largest first.
const LARGE_BYTES: usize = 512;

/// A column that is NULL, though the database may have a value there.
pub enum Unknown {
    Lost(usize),
    Ambiguous(usize),
}

pub fn columns(mut value: &[u8]) -> impl Iterator<Item = Result<&[u8], Corrupt>> {
    std::iter::from_fn(move || match value.first()? {
        &(HOLE | LOST | NULL_OR_HOLE | AMBIGUOUS) => value.split_off(..1).map(Ok),
        _ => Some(packed::take_packed(&mut value)),
    })
}

/// `mask` is for the value's last columns, as in [`slot::UNCHANGED`].
pub fn with_holes(value: &[u8], mask: &[u8], keeps_to_format_1: bool) -> Result<Vec<u8>, Corrupt> {
    let mut columns = columns(value).collect::<Result<Vec<_>, _>>()?;
    for (column, &mark) in columns.iter_mut().rev().zip(mask.iter().rev()) {
        match mark {
            slot::IS_UNCHANGED => *column = &[HOLE],
            slot::NULL_OR_UNCHANGED if !keeps_to_format_1 => *column = &[NULL_OR_HOLE],
            _ => {}
        }
    }
    Ok(columns.concat())
}

/// `earlier` may be a tombstone, which is too short to fill anything.
pub fn filled(value: &[u8], earlier: &[u8]) -> Result<Vec<u8>, Corrupt> {
    let mut out = Vec::with_capacity(value.len());
    let mut earlier = columns(earlier);
    for column in columns(value) {
        out.extend_from_slice(match (column?, earlier.next().transpose()?) {
            ([HOLE], before) => before.unwrap_or(&[LOST]),
            // Only the stored row can tell.
            ([NULL_OR_HOLE], Some([HOLE | NULL_OR_HOLE])) => &[NULL_OR_HOLE],
            ([NULL_OR_HOLE], Some(before)) if before.len() >= LARGE_BYTES || before == [AMBIGUOUS] => &[AMBIGUOUS],
            ([NULL_OR_HOLE], _) => &[packed::NULL],
            (column, _) => column,
        });
    }
    Ok(out)
}

/// Fills what it can from the stored value, and the rest with NULL. Gives the first of those.
pub fn resolved(value: &[u8], stored: Option<&[u8]>) -> Result<(Vec<u8>, Option<Unknown>), Corrupt> {
    let filled = filled(value, stored.unwrap_or_default())?;
    let mut columns = columns(&filled).collect::<Result<Vec<_>, _>>()?;
    let place_of = |mark: u8| columns.iter().position(|column| *column == [mark]);
    let unknown = place_of(LOST).map(Unknown::Lost).or(place_of(AMBIGUOUS).map(Unknown::Ambiguous));
    for column in columns.iter_mut().filter(|column| matches!(column, [LOST | AMBIGUOUS])) {
        *column = &[packed::NULL];
    }
    Ok((columns.concat(), unknown))
}
