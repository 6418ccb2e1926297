//! Calls that only the binder and the planner make, as parts of aggregates, window functions and subqueries.

use sha2::{Digest, Sha256};

use crate::sql::binding::call::{SEVERAL_ROWS, SINGLE_ROW};
use crate::sql::binding::kernel::{self, Kernel, kernel};
use crate::sql::binding::parameters::{BigInt, Double, Interval, Nullable, Packed};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, apply};

/// The rows of the sketch that counts distinct values. Its standard error is 0.69 over their number's root.
const SKETCH_ROWS: u64 = 2048;
/// Of a double's fraction, for an approximate percentile. The relative error is at most 2 to the minus this.
const KEPT_BITS: u32 = 8;

/// A subquery's value. It fails if there were several rows.
pub fn single_row(value: Typed, rows: Typed) -> Result<Typed> {
    let kernel = kernel!((value: Nullable<Packed>, rows: Nullable<BigInt>) -> Packed, {
        if rows > Some(1) {
            return Err(SEVERAL_ROWS.to_owned());
        }
        value
    });
    let kind = value.kind;
    Ok(apply(SINGLE_ROW, value.ty.clone(), kernel).to(vec![value, rows])?.with_kind(kind))
}

/// The arguments are a row's number, how many rows there are, and how many groups.
pub fn ntile(arguments: Vec<Typed>) -> Result<Typed> {
    let kernel = kernel!((number: BigInt, rows: BigInt, groups: BigInt) -> BigInt, group_of(number - 1, rows, groups)?);
    apply("ntile", SqlType::BigInt, kernel).to(arguments)?.cast(&SqlType::Int)
}

/// The first groups have a row more than the others.
fn group_of(index: i64, rows: i64, groups: i64) -> kernel::Result<i64> {
    if groups < 1 {
        return Err("`ntile` needs at least one group".to_owned());
    }
    let size = rows / groups;
    let larger = rows % groups;
    let rows_in_larger = larger * (size + 1);
    Ok(1 + if index < rows_in_larger { index / (size + 1) } else { larger + (index - rows_in_larger) / size.max(1) })
}

/// Its months, its days and its microseconds.
pub fn interval_parts(length: &Typed) -> Result<Vec<Typed>> {
    let kernels: [(&str, Kernel); 3] = [
        ("months", kernel!((length: Interval) -> BigInt, i64::from(length.months))),
        ("days", kernel!((length: Interval) -> BigInt, i64::from(length.days))),
        ("microseconds", kernel!((length: Interval) -> BigInt, length.micros)),
    ];
    kernels.into_iter().map(|(name, kernel)| apply(name, SqlType::BigInt, kernel).to(vec![length.clone()])).collect()
}

pub fn interval_of_parts(parts: Vec<Typed>) -> Result<Typed> {
    let kernel = kernel!((months: BigInt, days: BigInt, micros: BigInt) -> Interval, {
        Interval { micros, ..Interval::make(0, months, 0, days, 0, 0, 0.0)? }
    });
    apply("interval", SqlType::Interval, kernel).to(parts)
}

/// A value's cell in a sketch: a row by its hash, and a column that is half as likely as the one before it.
/// State is made of these, so the hash must never change.
pub fn sketch_cell(value: Typed) -> Result<Typed> {
    let kernel = kernel!((value: Packed) -> BigInt, {
        let digest = Sha256::digest(value);
        let [row, column] = [0, 1].map(|word| u64::from_be_bytes(digest.as_chunks().0[word]));
        (u64::from(column.leading_zeros()) * SKETCH_ROWS + row % SKETCH_ROWS) as i64
    });
    apply("sketch", SqlType::BigInt, kernel).to(vec![value])
}

/// How many values are expected to fill this many cells.
pub fn sketch_estimate(cells: Typed) -> Result<Typed> {
    apply("estimate", SqlType::BigInt, kernel!((cells: BigInt) -> BigInt, estimate(cells as f64))).to(vec![cells])
}

fn estimate(cells: f64) -> i64 {
    let rows = SKETCH_ROWS as f64;
    let mut values = cells;
    // Newton's method. The curve is concave, so it comes from below.
    for _ in 0..200 {
        let mut expected = 0.0;
        let mut slope = 0.0;
        for column in 1..=64 {
            let chance = 0.5_f64.powi(column) / rows;
            expected -= rows * (-values * chance).exp_m1();
            slope += rows * chance * (-values * chance).exp();
        }
        let step = (cells - expected) / slope;
        values += step;
        if step < 0.01 {
            break;
        }
    }
    values.round() as i64
}

/// A number with few enough digits that there are few of them.
pub fn coarse(value: Typed) -> Result<Typed> {
    let kernel = kernel!((value: Double) -> Double, {
        let dropped = f64::MANTISSA_DIGITS - KEPT_BITS;
        let rounded = f64::from_bits(value.to_bits().wrapping_add(1 << (dropped - 1)) >> dropped << dropped);
        if rounded.is_finite() && value.is_finite() { rounded } else { value }
    });
    apply("coarse", SqlType::Double, kernel).to(vec![value.cast(&SqlType::Double)?])
}
