//! One aggregate over one group. Its sums are a view's own, so the two agree to the last digit.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::row::Rows;

use super::keys::sort_keys;
use super::row_set::RowSet;
use crate::operator::{Moments, Number};
use crate::plan::Function;
use crate::read::sql::error::{Result, SqlError};
use crate::row::{ColumnPacker, MAX_VALUE_BYTES, PackedRows, packed};
use crate::sql::adhoc::AggregateCall;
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
    /// All of them for `array_agg`. Otherwise the one that is chosen so far.
    elements: Vec<Element>,
    seen: HashSet<Vec<u8>>,
}

/// What a call reads of a batch.
pub struct Arguments<'a> {
    call: &'a AggregateCall,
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
    pub fn new(aggregate: &'a AggregateCall, rows: &'a RowSet) -> Result<Self> {
        let call = &aggregate.call;
        let is_ordered = matches!(call.function, Function::ArrayAgg | Function::First | Function::Last);
        Ok(Self {
            call: aggregate,
            values: call.argument.map(|column| ColumnPacker::new(&rows.columns[column])),
            filter: call.filter.map(|column| rows.columns[column].as_boolean()),
            order: (is_ordered && !call.order.is_empty()).then(|| sort_keys(rows, &call.order)).transpose()?,
            skips_nulls: !is_ordered || aggregate.ignores_nulls,
            is_summed: !is_ordered && !matches!(call.function, Function::Min | Function::Max),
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
        let call = &arguments.call.call;
        if arguments.filter.is_some_and(|filter| !filter.value(row) || filter.is_null(row)) {
            return;
        }
        let Some(values) = &arguments.values else { return self.add_rows(1) };
        if arguments.skips_nulls && values.is_null(row) {
            return;
        }
        let number = values.integer(row).map(Number::Integer).or_else(|| values.double(row).map(Number::Double));
        if (arguments.is_summed && !call.distinct) || self.keep(arguments, row) {
            self.moments.add(number, 1, call.function);
        }
    }

    /// Says whether the value is to be summed.
    fn keep(&mut self, arguments: &mut Arguments, row: usize) -> bool {
        let call = &arguments.call.call;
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
        if call.function != Function::ArrayAgg
            && let Some(held) = kept.elements.first()
        {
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

    fn put_result(&mut self, AggregateCall { call, .. }: &AggregateCall, out: &mut Vec<u8>) -> Option<()> {
        let elements = self.kept.as_mut().map_or(&mut [][..], |kept| &mut kept.elements);
        match (call.function, elements) {
            (Function::Min | Function::Max | Function::First | Function::Last | Function::ArrayAgg, []) => {
                packed::put_null(out)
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

/// A call's results, on their way to being a column.
pub struct Results<'a> {
    call: &'a AggregateCall,
    values: PackedRows,
}

impl<'a> Results<'a> {
    pub fn new(call: &'a AggregateCall) -> Self {
        Self { call, values: PackedRows::default() }
    }

    pub fn push(&mut self, accumulator: &mut Accumulator) -> Result<()> {
        let result = &self.call.call.result;
        let too_large = || {
            SqlError::new(
                sqlstate::OUT_OF_RANGE,
                format!("the result of `{}` is too large for {}", result.name, result.ty),
            )
        };
        self.values.try_push(1, None, |out| accumulator.put_result(self.call, out).ok_or_else(too_large))
    }

    pub fn bytes(&self) -> usize {
        self.values.bytes()
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        Ok(self.values.finish(std::slice::from_ref(&self.call.call.result), &[0])?.columns.remove(0))
    }
}
