//! How a kernel's results are checked and written to Arrow.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Decimal128Builder, LargeBinaryBuilder, LargeStringBuilder, ListBuilder,
    PrimitiveBuilder, StringBuilder,
};
use arrow::datatypes::{
    Date32Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType,
    TimestampMicrosecondType,
};

use super::kernel::{Invocation, Output, Result};
use super::parameters::{
    BigInt, Boolean, Bytes, Date, Decimal, Double, Elements, Int, Interval, Json, LocalTimestamp, Numeric, Packed,
    Text, TextArray, Time, Timestamp,
};
use super::sql_type::SqlType;
use crate::row::{Column, PackedRows, Type, arrow_interval, packed};
use crate::values::datetime::{check_date, check_timestamp};

/// What an array takes for each element, beside its bytes.
const ELEMENT_BYTES: usize = 4;

macro_rules! primitive_output {
    ($name:ident, $arrow:ty, $value:ty, $checked:expr) => {
        impl Output for $name {
            type Builder = PrimitiveBuilder<$arrow>;
            type Value<'a> = $value;

            fn sql_type() -> SqlType {
                SqlType::$name
            }

            fn builder(invocation: &Invocation) -> Self::Builder {
                PrimitiveBuilder::with_capacity(invocation.rows).with_data_type(SqlType::$name.arrow())
            }

            #[inline]
            fn push(builder: &mut Self::Builder, value: Option<$value>) -> Result<()> {
                let checked: Result<_> = value.map($checked).transpose();
                builder.append_option(checked?);
                Ok(())
            }

            fn finish(mut builder: Self::Builder, _: &Invocation) -> Result<ArrayRef> {
                Ok(Arc::new(builder.finish()))
            }
        }
    };
}

primitive_output!(Int, Int32Type, i32, Ok);
primitive_output!(BigInt, Int64Type, i64, Ok);
primitive_output!(Double, Float64Type, f64, Ok);
primitive_output!(Date, Date32Type, i32, |days| check_date(days.into()));
primitive_output!(Time, Time64MicrosecondType, i64, Ok);
primitive_output!(Timestamp, TimestampMicrosecondType, i64, check_timestamp);
primitive_output!(LocalTimestamp, TimestampMicrosecondType, i64, check_timestamp);
primitive_output!(Interval, IntervalMonthDayNanoType, Interval, |length| Ok(arrow_interval(length)?));

macro_rules! plain_output {
    ($name:ident, $builder:ty, $value:ty, $bytes:expr) => {
        impl Output for $name {
            type Builder = $builder;
            type Value<'a> = $value;

            fn sql_type() -> SqlType {
                SqlType::$name
            }

            fn builder(_: &Invocation) -> $builder {
                <$builder>::new()
            }

            #[inline]
            fn push(builder: &mut $builder, value: Option<Self::Value<'_>>) -> Result<()> {
                builder.append_option(value);
                Ok(())
            }

            fn finish(mut builder: $builder, _: &Invocation) -> Result<ArrayRef> {
                Ok(Arc::new(builder.finish()))
            }

            fn bytes(builder: &$builder) -> usize {
                $bytes(builder)
            }
        }
    };
}

plain_output!(Boolean, BooleanBuilder, bool, |_| 0);
plain_output!(Text, StringBuilder, &'a str, |builder: &StringBuilder| builder.values_slice().len());
plain_output!(Json, LargeStringBuilder, &'a str, |builder: &LargeStringBuilder| builder.values_slice().len());
plain_output!(Bytes, BinaryBuilder, &'a [u8], |builder: &BinaryBuilder| builder.values_slice().len());

impl Output for Numeric {
    /// With a buffer for one value.
    type Builder = (LargeBinaryBuilder, Vec<u8>);
    type Value<'a> = Numeric;

    fn sql_type() -> SqlType {
        SqlType::Numeric
    }

    fn builder(_: &Invocation) -> Self::Builder {
        Self::Builder::default()
    }

    fn push((builder, buffer): &mut Self::Builder, value: Option<Numeric>) -> Result<()> {
        buffer.clear();
        builder.append_option(value.map(|value| {
            value.encode(buffer);
            buffer
        }));
        Ok(())
    }

    fn finish((mut builder, _): Self::Builder, _: &Invocation) -> Result<ArrayRef> {
        Ok(Arc::new(builder.finish()))
    }
}

pub struct DecimalBuilder {
    digits: Decimal128Builder,
    /// The least magnitude that does not fit.
    limit: u128,
    ty: SqlType,
}

impl Output for Decimal {
    type Builder = DecimalBuilder;
    type Value<'a> = i128;

    fn sql_type() -> SqlType {
        SqlType::Unknown
    }

    fn builder(invocation: &Invocation) -> DecimalBuilder {
        let ty = invocation.result.clone();
        let (whole_digits, scale) = ty.digits().unwrap_or_default();
        let digits = Decimal128Builder::with_capacity(invocation.rows).with_data_type(ty.arrow());
        DecimalBuilder { digits, limit: 10_u128.pow((whole_digits + scale).into()), ty }
    }

    #[inline]
    fn push(builder: &mut DecimalBuilder, value: Option<i128>) -> Result<()> {
        if value.is_some_and(|digits| digits.unsigned_abs() >= builder.limit) {
            return Err(format!("the value overflows {}", builder.ty));
        }
        builder.digits.append_option(value);
        Ok(())
    }

    fn finish(mut builder: DecimalBuilder, _: &Invocation) -> Result<ArrayRef> {
        Ok(Arc::new(builder.digits.finish()))
    }
}

impl Output for TextArray {
    type Builder = ListBuilder<StringBuilder>;
    type Value<'a> = Vec<Option<&'a str>>;

    fn sql_type() -> SqlType {
        SqlType::array_of(SqlType::Text)
    }

    fn builder(_: &Invocation) -> Self::Builder {
        ListBuilder::new(StringBuilder::new())
    }

    fn push(builder: &mut Self::Builder, value: Option<Self::Value<'_>>) -> Result<()> {
        builder.append_option(value);
        Ok(())
    }

    fn finish(mut builder: Self::Builder, _: &Invocation) -> Result<ArrayRef> {
        Ok(Arc::new(builder.finish()))
    }

    fn bytes(builder: &Self::Builder) -> usize {
        let texts = builder.values_ref();
        texts.values_slice().len() + ELEMENT_BYTES * texts.offsets_slice().len()
    }
}

macro_rules! packed_output {
    ($name:ident, $value:ty, $put:expr) => {
        impl Output for $name {
            type Builder = PackedRows;
            type Value<'a> = $value;

            fn sql_type() -> SqlType {
                SqlType::Unknown
            }

            fn builder(_: &Invocation) -> PackedRows {
                PackedRows::default()
            }

            fn push(rows: &mut PackedRows, value: Option<Self::Value<'_>>) -> Result<()> {
                rows.try_push(1, None, |out| {
                    match value {
                        Some(value) => $put(value, out),
                        None => packed::put_null(out),
                    }
                    Ok(())
                })
            }

            fn finish(rows: PackedRows, invocation: &Invocation) -> Result<ArrayRef> {
                unpacked(rows, invocation.result)
            }

            fn bytes(rows: &PackedRows) -> usize {
                rows.bytes()
            }
        }
    };
}

packed_output!(Packed, &'a [u8], |value, out: &mut Vec<u8>| out.extend_from_slice(value));
packed_output!(Elements, Vec<&'a [u8]>, put_elements);

fn put_elements(elements: Vec<&[u8]>, out: &mut Vec<u8>) {
    packed::put_nested(out, |out| out.extend(elements.into_iter().flatten()));
}

fn unpacked(mut rows: PackedRows, ty: &SqlType) -> Result<ArrayRef> {
    let column = Column::new("", ty.column_type().unwrap_or(Type::Text));
    let mut batch = rows.finish(&[column], &[0]).map_err(|error| error.to_string())?;
    Ok(batch.columns.remove(0))
}
