//! Packed values to Arrow columns.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryBuilder, BooleanArray, Float64Builder, IntervalMonthDayNanoArray,
    ListArray, MapArray, NullBufferBuilder, PrimitiveBuilder, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Int32Type, Int64Type, IntervalMonthDayNano, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use arrow::error::ArrowError;

use super::interval::{arrow_interval, unpack_interval};
use super::packed;
use super::packed::{Corrupt, Value, WRONG_TYPE};
use super::{Column, Type};

/// Takes the next value off the front of every row.
pub fn column(ty: &Type, rows: &mut [&[u8]]) -> Result<ArrayRef, Corrupt> {
    Ok(match ty {
        Type::Boolean => {
            let values = rows.iter_mut().map(|row| Ok(integer(row)?.map(|value| value != 0)));
            Arc::new(values.collect::<Result<BooleanArray, Corrupt>>()?)
        }
        Type::Int => integers::<Int32Type>(ty, rows)?,
        Type::BigInt => integers::<Int64Type>(ty, rows)?,
        Type::Decimal { .. } => integers::<Decimal128Type>(ty, rows)?,
        Type::Date => integers::<Date32Type>(ty, rows)?,
        Type::Time => integers::<Time64MicrosecondType>(ty, rows)?,
        Type::Timestamp => integers::<TimestampMicrosecondType>(ty, rows)?,
        Type::Double => doubles(rows)?,
        Type::Text => Arc::new(StringArray::try_from_binary(bytes(rows)?).map_err(invalid)?),
        Type::Bytes => Arc::new(bytes(rows)?),
        Type::Json => cast(&column(&Type::Text, rows)?, &ty.arrow()).map_err(invalid)?,
        Type::Interval => Arc::new(rows.iter_mut().map(interval).collect::<Result<IntervalMonthDayNanoArray, _>>()?),
        Type::Array(element) => {
            let Repeated { offsets, mut elements, nulls } = repeated(rows, 1)?;
            let values = column(element, &mut elements)?;
            Arc::new(ListArray::try_new(element.element_field(), offsets, values, nulls).map_err(invalid)?)
        }
        Type::Map(value) => {
            let Repeated { offsets, elements: mut entries, nulls } = repeated(rows, 2)?;
            let pair = vec![column(&Type::Text, &mut entries)?, column(value, &mut entries)?];
            let entries = StructArray::try_new(value.entry_fields(), pair, None).map_err(invalid)?;
            Arc::new(MapArray::try_new(value.entries_field(), offsets, entries, nulls, false).map_err(invalid)?)
        }
        Type::Struct(fields) => structs(fields, rows)?,
    })
}

fn invalid(_: ArrowError) -> Corrupt {
    WRONG_TYPE
}

#[inline]
fn integer(row: &mut &[u8]) -> Result<Option<i128>, Corrupt> {
    match packed::take(row)? {
        Value::Null => Ok(None),
        Value::Integer(value) => Ok(Some(value)),
        _ => Err(WRONG_TYPE),
    }
}

fn nested<'a>(row: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Corrupt> {
    match packed::take(row)? {
        Value::Null => Ok(None),
        Value::Nested(values) => Ok(Some(values)),
        _ => Err(WRONG_TYPE),
    }
}

fn interval(row: &mut &[u8]) -> Result<Option<IntervalMonthDayNano>, Corrupt> {
    let Some(parts) = nested(row)? else { return Ok(None) };
    arrow_interval(unpack_interval(parts)?).map(Some).map_err(|_| WRONG_TYPE)
}

fn integers<T>(ty: &Type, rows: &mut [&[u8]]) -> Result<ArrayRef, Corrupt>
where
    T: ArrowPrimitiveType<Native: TryFrom<i128>>,
{
    let mut builder = PrimitiveBuilder::<T>::with_capacity(rows.len()).with_data_type(ty.arrow());
    for row in rows {
        match packed::take_small(row) {
            Some(value) => builder.append_value(i128::from(value).try_into().map_err(|_| WRONG_TYPE)?),
            None => match integer(row)? {
                Some(value) => builder.append_value(T::Native::try_from(value).map_err(|_| WRONG_TYPE)?),
                None => builder.append_null(),
            },
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn doubles(rows: &mut [&[u8]]) -> Result<ArrayRef, Corrupt> {
    let mut builder = Float64Builder::with_capacity(rows.len());
    for row in rows {
        match packed::take(row)? {
            Value::Null => builder.append_null(),
            Value::Double(value) => builder.append_value(value),
            _ => return Err(WRONG_TYPE),
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn bytes(rows: &mut [&[u8]]) -> Result<BinaryArray, Corrupt> {
    let mut builder = BinaryBuilder::with_capacity(rows.len(), rows.len() * 16);
    for row in rows {
        if let Some(value) = packed::take_plain(row) {
            builder.append_value(value);
            continue;
        }
        match packed::take(row)? {
            Value::Null => builder.append_null(),
            Value::Bytes(value) => builder.append_value(value),
            _ => return Err(WRONG_TYPE),
        }
    }
    Ok(builder.finish())
}

/// A column of arrays or maps, with its elements still packed.
struct Repeated<'a> {
    offsets: OffsetBuffer<i32>,
    /// The bytes from the start of each element, of all rows in order.
    elements: Vec<&'a [u8]>,
    nulls: Option<NullBuffer>,
}

/// An element has `width` values: one in an array, and two in a map.
fn repeated<'a>(rows: &mut [&'a [u8]], width: usize) -> Result<Repeated<'a>, Corrupt> {
    let mut lengths = Vec::new();
    let mut elements = Vec::new();
    let mut nulls = NullBufferBuilder::new(rows.len());
    for row in rows {
        let values = nested(row)?;
        let before = elements.len();
        nulls.append(values.is_some());
        let mut values = values.unwrap_or_default();
        while !values.is_empty() {
            elements.push(values);
            for _ in 0..width {
                packed::take(&mut values)?;
            }
        }
        lengths.push(elements.len() - before);
    }
    Ok(Repeated { offsets: OffsetBuffer::from_lengths(lengths), elements, nulls: nulls.finish() })
}

fn structs(fields: &[Column], rows: &mut [&[u8]]) -> Result<ArrayRef, Corrupt> {
    // The fields of a NULL struct are NULL too, so that reading one never gives a stray zero.
    let null_fields = vec![packed::NULL; fields.len()];
    let mut inner = Vec::with_capacity(rows.len());
    let mut nulls = NullBufferBuilder::new(rows.len());
    for row in rows.iter_mut() {
        let values = nested(row)?;
        nulls.append(values.is_some());
        inner.push(values.unwrap_or(&null_fields));
    }
    let children = fields.iter().map(|field| column(&field.ty, &mut inner)).collect::<Result<_, _>>()?;
    let fields = fields.iter().map(Column::field).collect();
    Ok(Arc::new(StructArray::try_new_with_length(fields, children, nulls.finish(), rows.len()).map_err(invalid)?))
}
