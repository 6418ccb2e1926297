//! One aggregate over one group. Its sums are a view's own, so the two agree to the last digit.

use std::cmp::Reverse;
use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::row::Rows;

use super::keys::sort_keys;
use super::row_set::RowSet;
use crate::operator::{Moments, Number, put_percentile};
use crate::plan::{Call, Function};
use crate::read::sql::error::{Result, SqlError};
use crate::row::{ColumnPacker, MAX_VALUE_BYTES, PackedRows, packed};

use crate::sql::sqlstate;

/// What a value that is kept takes besides its bytes.
const VALUE_OVERHEAD: usize = 64;

/// A packed value, after the key that orders it.
type Element = (Vec<u8>, Vec<u8>);

#[derive(Default)]
pub struct Accumulator {
    moments: Moments,
    /// What is rarely needed is boxed, since there is one of these for each group.
    kept: Option<Box<Kept>>,
}

#[derive(Default)]
struct Kept {
    /// All of them for `array_agg`, a percentile and `mode`. Otherwise the one that is chosen so far.
    elements: Vec<Element>,
    seen: HashSet<Vec<u8>>,
}

/// What a call reads of a batch.
pub struct Arguments<'a> {
    call: &'a Call,
    values: Option<ColumnPacker<'a>>,
    filter: Option<&'a BooleanArray>,
    order: Option<Rows>,
    skips_nulls: bool,
    /// Whether only a count and sums are needed.
    is_summed: bool,
    buffer: Vec<u8>,
    /// By how much the accumulators have grown.
    pub grown_bytes: usize,
}

impl<'a> Arguments<'a> {
    pub fn new(call: &'a Call, rows: &'a RowSet) -> Result<Self> {
        let is_ordered = call.function.is_ordered();
        Ok(Self {
            call,
            values: call.argument.map(|column| ColumnPacker::new(&rows.columns[column])),
            filter: call.filter.map(|column| rows.columns[column].as_boolean()),
            order: (is_ordered && !call.order.is_empty()).then(|| sort_keys(rows, &call.order)).transpose()?,
            skips_nulls: !is_ordered,
            is_summed: call.function.is_summed(),
            buffer: Vec::new(),
            grown_bytes: 0,
        })
    }

    /// Whether the call only counts rows.
    pub fn counts_all(&self) -> bool {
        self.values.is_none() && self.filter.is_none()
    }
}

impl Accumulator {
    pub fn add_rows(&mut self, count: usize) {
        self.moments.add(None, count as i128, Function::Count);
    }

    #[inline]
    pub fn add(&mut self, arguments: &mut Arguments, row: usize) {
        let call = arguments.call;
        if arguments.filter.is_some_and(|filter| !filter.value(row) || filter.is_null(row)) {
            return;
        }
        let Some(values) = &arguments.values else { return self.add_rows(1) };
        if arguments.skips_nulls && values.is_null(row) {
            return;
        }
        let number = Number::at(values, row, call.function);
        if (arguments.is_summed && !call.distinct) || self.keep(arguments, row) {
            self.moments.add(number, 1, call.function);
        }
    }

    /// Says whether the value is to be summed.
    fn keep(&mut self, arguments: &mut Arguments, row: usize) -> bool {
        let call = arguments.call;
        let value = &mut arguments.buffer;
        value.clear();
        if let Some(values) = &arguments.values {
            values.put(row, value);
        }
        if self.kept.is_none() {
            arguments.grown_bytes += size_of::<Kept>();
        }
        let kept = self.kept.get_or_insert_default();
        if call.distinct {
            if kept.seen.contains(value) {
                return false;
            }
            kept.seen.insert(value.clone());
            arguments.grown_bytes += value.len() + VALUE_OVERHEAD;
        }
        if arguments.is_summed {
            return true;
        }
        // With no order of their own, distinct values are sorted, and others stay as they came.
        let by_default = if call.distinct { &value[..] } else { &[] };
        let key = arguments.order.as_ref().map_or(by_default, |order| order.row(row).data());
        let replaces = |(held_key, held): &Element| match call.function {
            Function::Min => *value < *held,
            Function::Max => *value > *held,
            Function::First => key < &held_key[..],
            _ => key >= &held_key[..],
        };
        let mut freed = 0;
        let keeps_all = matches!(call.function, Function::ArrayAgg | Function::Percentile(_) | Function::Mode { .. });
        if !keeps_all && let Some(held) = kept.elements.first() {
            if !replaces(held) {
                return false;
            }
            freed = held.0.len() + held.1.len() + VALUE_OVERHEAD;
            kept.elements.clear();
        }
        kept.elements.push((key.to_vec(), value.clone()));
        arguments.grown_bytes += (key.len() + value.len() + VALUE_OVERHEAD).saturating_sub(freed);
        false
    }

    fn put_result(&mut self, call: &Call, out: &mut Vec<u8>) -> Option<()> {
        let elements = self.kept.as_mut().map_or(&mut [][..], |kept| &mut kept.elements);
        match (call.function, elements) {
            (function, []) if !function.is_summed() => packed::put_null(out),
            (Function::Percentile(percentile), elements) => {
                sort_values(elements, percentile.descending);
                let (index, beyond) = percentile.place(elements.len() as i128);
                let next = elements.get(index as usize + 1).or(elements.last())?;
                put_percentile(&elements[index as usize].1, &next.1, beyond, out).ok()?;
            }
            (Function::Mode { descending }, elements) => {
                sort_values(elements, descending);
                let longest =
                    elements.chunk_by(|left, right| left.1 == right.1).min_by_key(|run| Reverse(run.len()))?;
                out.extend_from_slice(&longest[0].1);
            }
            (Function::Min | Function::Max | Function::First | Function::Last, [(_, value), ..]) => {
                out.extend_from_slice(value)
            }
            (Function::ArrayAgg, elements) => {
                if elements.iter().map(|(_, value)| value.len()).sum::<usize>() > MAX_VALUE_BYTES {
                    return None;
                }
                elements.sort_by(|(left, _), (right, _)| left.cmp(right));
                packed::put_nested(out, |out| out.extend(elements.iter().flat_map(|(_, value)| value)));
            }
            _ => self.moments.put_result(call, out)?,
        }
        Some(())
    }
}

fn sort_values(elements: &mut [Element], is_descending: bool) {
    elements.sort_unstable();
    if is_descending {
        elements.reverse();
    }
}

/// A call's results, on their way to being a column.
pub struct Results<'a> {
    call: &'a Call,
    values: PackedRows,
}

impl<'a> Results<'a> {
    pub fn new(call: &'a Call) -> Self {
        Self { call, values: PackedRows::default() }
    }

    pub fn push(&mut self, accumulator: &mut Accumulator) -> Result<()> {
        let result = &self.call.result;
        let too_large = || {
            SqlError::new(
                sqlstate::OUT_OF_RANGE,
                format!("the result of `{}` is too large for {}", result.name, result.ty),
            )
        };
        self.values.try_push(1, None, |out| accumulator.put_result(self.call, out).ok_or_else(too_large))
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        Ok(self.values.finish(std::slice::from_ref(&self.call.result), &[0])?.columns.remove(0))
    }
}
