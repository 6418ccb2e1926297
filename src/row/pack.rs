//! Arrow columns to packed values.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, LargeStringArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};

use super::interval::{interval_of, put_interval};
use super::packed;

/// One column, downcast once so that each row costs only a match.
pub struct ColumnPacker<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Decimal(&'a [i128]),
    Double(&'a [f64]),
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Json(&'a LargeStringArray),
    Interval(&'a [IntervalMonthDayNano]),
    Array { offsets: &'a [i32], elements: RowPacker<'a> },
    Map { offsets: &'a [i32], keys: &'a StringArray, entries: RowPacker<'a> },
    Struct(RowPacker<'a>),
}

impl<'a> ColumnPacker<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let values = match array.data_type() {
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int32 => Values::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Values::Int32(array.as_primitive::<Date32Type>().values()),
            DataType::Int64 => Values::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Time64(_) => Values::Int64(array.as_primitive::<Time64MicrosecondType>().values()),
            DataType::Timestamp(..) => Values::Int64(array.as_primitive::<TimestampMicrosecondType>().values()),
            DataType::Decimal128(..) => Values::Decimal(array.as_primitive::<Decimal128Type>().values()),
            DataType::Float64 => Values::Double(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::LargeUtf8 => Values::Json(array.as_string()),
            DataType::Interval(_) => Values::Interval(array.as_primitive::<IntervalMonthDayNanoType>().values()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::Array { offsets: list.value_offsets(), elements: RowPacker::new([list.values()]) }
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entries = RowPacker::new([map.keys(), map.values()]);
                Values::Map { offsets: map.value_offsets(), keys: map.keys().as_string(), entries }
            }
            DataType::Struct(_) => Values::Struct(RowPacker::new(array.as_struct().columns())),
            other => unreachable!("expressions cast every column to a `Type`, and {other} is none"),
        };
        Self { nulls: array.nulls(), values }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// The value as it is packed, for the types that count units.
    #[inline]
    pub fn integer(&self, row: usize) -> Option<i128> {
        match &self.values {
            Values::Boolean(values) => Some(values.value(row).into()),
            Values::Int32(values) => Some(values[row].into()),
            Values::Int64(values) => Some(values[row].into()),
            Values::Decimal(values) => Some(values[row]),
            _ => None,
        }
    }

    #[inline]
    pub fn double(&self, row: usize) -> Option<f64> {
        match &self.values {
            Values::Double(values) => Some(values[row]),
            _ => None,
        }
    }

    /// The two commonest types cost no call.
    #[inline(always)]
    pub fn put(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            _ if self.is_null(row) => packed::put_null(out),
            Values::Int64(values) => packed::put_integer(out, values[row]),
            Values::Text(values) => packed::put_bytes(out, values.value(row).as_bytes()),
            _ => self.put_any(row, out),
        }
    }

    fn put_any(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Boolean(values) => packed::put_integer(out, values.value(row)),
            Values::Int32(values) => packed::put_integer(out, values[row]),
            Values::Int64(values) => packed::put_integer(out, values[row]),
            Values::Decimal(values) => packed::put_integer(out, values[row]),
            Values::Double(values) => packed::put_double(out, values[row]),
            Values::Text(values) => packed::put_bytes(out, values.value(row).as_bytes()),
            Values::Bytes(values) => packed::put_bytes(out, values.value(row)),
            Values::Json(values) => packed::put_bytes(out, values.value(row).as_bytes()),
            Values::Interval(values) => put_interval(out, interval_of(values[row])),
            // Sorted by key, so that equal maps get equal bytes.
            Values::Map { offsets, keys, entries } => packed::put_nested(out, |out| {
                let mut order: Vec<usize> = (offsets[row] as usize..offsets[row + 1] as usize).collect();
                order.sort_by_key(|&entry| keys.value(entry));
                for entry in order {
                    entries.put(entry, out);
                }
            }),
            Values::Array { offsets, elements } => packed::put_nested(out, |out| {
                for element in offsets[row]..offsets[row + 1] {
                    elements.put(element as usize, out);
                }
            }),
            Values::Struct(fields) => packed::put_nested(out, |out| fields.put(row, out)),
        }
    }
}

pub struct RowPacker<'a>(Vec<ColumnPacker<'a>>);

impl<'a> RowPacker<'a> {
    pub fn new(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Self {
        Self(columns.into_iter().map(ColumnPacker::new).collect())
    }

    pub fn put(&self, row: usize, out: &mut Vec<u8>) {
        for column in &self.0 {
            column.put(row, out);
        }
    }

    /// Packs one row into `buffer`, in place of what it held.
    #[inline]
    pub fn pack<'b>(&self, row: usize, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        buffer.clear();
        self.put(row, buffer);
        buffer
    }
}
