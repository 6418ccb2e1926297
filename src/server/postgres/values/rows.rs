//! DataRow messages, written straight from Arrow's arrays.

use std::fmt::{Display, Write};
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use bytes::{BufMut, BytesMut};
use smallvec::SmallVec;

use super::datetime::{Date, EPOCH_DAYS, EPOCH_MICROS, Time, Timestamp};
use super::numeric::Decimal;
use super::types::{Formats, PgType};
use crate::format::write_json;
use crate::read::sql::{ResultColumn, SqlError};
use crate::row::{RowPacker, Type};
use crate::sql::SqlType;
use crate::values::datetime::Interval;
use crate::values::numeric::double_text;

const JSONB_VERSION: u8 = 1;

/// Writes `rows` of `batch` until `out` holds `enough_bytes`, and gives their number, which is at least one.
pub fn write_rows(
    columns: &[ResultColumn],
    formats: &Formats,
    batch: &RecordBatch,
    rows: Range<usize>,
    enough_bytes: usize,
    out: &mut BytesMut,
) -> Result<usize, SqlError> {
    let mut encoders: SmallVec<[Encoder<'_>; 8]> = SmallVec::new();
    for (index, column) in columns.iter().enumerate() {
        let encoder = batch.columns().get(index).and_then(|array| Encoder::new(&column.ty, array));
        let unsupported = || SqlError::new("0A000", format!("cannot send `{}` as {}", column.name, column.ty));
        encoders.push(encoder.ok_or_else(unsupported)?);
    }
    let mut count = 0;
    for row in rows {
        let start = out.len();
        // Half a message would put the client out of step.
        write_row(&encoders, formats, row, out).inspect_err(|_| out.truncate(start))?;
        count += 1;
        if out.len() >= enough_bytes {
            break;
        }
    }
    Ok(count)
}

fn write_row(encoders: &[Encoder<'_>], formats: &Formats, row: usize, out: &mut BytesMut) -> Result<(), SqlError> {
    out.put_u8(b'D');
    let start = out.len();
    out.put_i32(0);
    out.put_i16(encoders.len() as i16);
    for (index, encoder) in encoders.iter().enumerate() {
        encoder.write_field(row, formats.is_binary(index), out)?;
    }
    set_length(start, out.len() - start, out)
}

fn set_length(at: usize, length: usize, out: &mut [u8]) -> Result<(), SqlError> {
    let length = i32::try_from(length).map_err(|_| SqlError::new("54000", "a row is over 2 GiB"))?;
    out[at..at + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

pub(super) struct Encoder<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int(&'a [i32]),
    BigInt(&'a [i64]),
    Double(&'a [f64]),
    Decimal { unscaled: &'a [i128], scale: u8 },
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Date(&'a [i32]),
    Time(&'a [i64]),
    Timestamp { micros: &'a [i64], has_zone: bool },
    Interval(&'a [IntervalMonthDayNano]),
    Array { offsets: &'a [i32], elements: Box<Encoder<'a>>, element_oid: u32 },
    Json(Type, RowPacker<'a>),
}

fn values_of<T: ArrowPrimitiveType>(array: &ArrayRef) -> Option<&[T::Native]> {
    let values: &[T::Native] = array.as_primitive_opt::<T>()?.values();
    Some(values)
}

impl<'a> Encoder<'a> {
    pub(super) fn new(ty: &SqlType, array: &'a ArrayRef) -> Option<Self> {
        let values = match ty {
            SqlType::Unknown | SqlType::Numeric => return None,
            SqlType::Boolean => Values::Boolean(array.as_boolean_opt()?),
            SqlType::Int => Values::Int(values_of::<Int32Type>(array)?),
            SqlType::BigInt => Values::BigInt(values_of::<Int64Type>(array)?),
            SqlType::Double => Values::Double(values_of::<Float64Type>(array)?),
            SqlType::Decimal { scale, .. } => {
                Values::Decimal { unscaled: values_of::<Decimal128Type>(array)?, scale: *scale }
            }
            SqlType::Text => Values::Text(array.as_string_opt()?),
            SqlType::Bytes => Values::Bytes(array.as_binary_opt()?),
            SqlType::Date => Values::Date(values_of::<Date32Type>(array)?),
            SqlType::Time => Values::Time(values_of::<Time64MicrosecondType>(array)?),
            SqlType::Timestamp | SqlType::LocalTimestamp => {
                let micros = values_of::<TimestampMicrosecondType>(array)?;
                Values::Timestamp { micros, has_zone: *ty == SqlType::Timestamp }
            }
            SqlType::Interval => Values::Interval(values_of::<IntervalMonthDayNanoType>(array)?),
            SqlType::Array(element) if matches!(PgType::of(ty), PgType::Array(_)) => {
                let list = array.as_list_opt::<i32>()?;
                let elements = Box::new(Self::new(element, list.values())?);
                Values::Array { offsets: list.value_offsets(), elements, element_oid: PgType::of(element).oid() }
            }
            SqlType::Json | SqlType::Array(_) | SqlType::Composite(_) => {
                Values::Json(ty.column_type()?, RowPacker::new([array]))
            }
        };
        Some(Self { nulls: array.nulls(), values })
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// Writes a value with its length before it.
    fn write_field(&self, row: usize, is_binary: bool, out: &mut BytesMut) -> Result<(), SqlError> {
        let start = out.len();
        out.put_i32(-1);
        if self.is_null(row) {
            return Ok(());
        }
        if is_binary {
            self.write_binary(row, out)?;
        } else {
            self.write_text(row, out)?;
        }
        set_length(start, out.len() - start - 4, out)
    }

    pub(super) fn write_text(&self, row: usize, out: &mut BytesMut) -> Result<(), SqlError> {
        match &self.values {
            Values::Boolean(values) => out.put_u8(if values.value(row) { b't' } else { b'f' }),
            Values::Int(values) => out.put_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            Values::BigInt(values) => out.put_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            Values::Double(values) => out.put_slice(double_text(values[row]).as_bytes()),
            Values::Decimal { unscaled, scale } => Decimal::new(unscaled[row], *scale).write_text(out),
            Values::Text(values) => out.put_slice(values.value(row).as_bytes()),
            Values::Bytes(values) => write_hex(values.value(row), out),
            Values::Date(days) => display(Date::new(days[row].into())?, out),
            Values::Time(micros) => display(Time::new(micros[row])?, out),
            Values::Timestamp { micros, has_zone } => display(Timestamp::new(micros[row], *has_zone)?, out),
            Values::Interval(values) => display(interval(values[row]), out),
            Values::Array { offsets, elements, .. } => {
                out.put_u8(b'{');
                for (index, element) in elements_of(offsets, row).enumerate() {
                    if index > 0 {
                        out.put_u8(b',');
                    }
                    elements.write_element(element, out)?;
                }
                out.put_u8(b'}');
            }
            Values::Json(ty, packer) => out.put_slice(&json(ty, packer, row)?),
        }
        Ok(())
    }

    /// Writes a value as a part of an array's text.
    fn write_element(&self, row: usize, out: &mut BytesMut) -> Result<(), SqlError> {
        if self.is_null(row) {
            out.put_slice(b"NULL");
            return Ok(());
        }
        let start = out.len();
        self.write_text(row, out)?;
        if !needs_quotes(&out[start..]) {
            return Ok(());
        }
        let text = out[start..].to_vec();
        out.truncate(start);
        out.put_u8(b'"');
        for byte in text {
            if matches!(byte, b'"' | b'\\') {
                out.put_u8(b'\\');
            }
            out.put_u8(byte);
        }
        out.put_u8(b'"');
        Ok(())
    }

    fn write_binary(&self, row: usize, out: &mut BytesMut) -> Result<(), SqlError> {
        match &self.values {
            Values::Boolean(values) => out.put_u8(values.value(row).into()),
            Values::Int(values) => out.put_i32(values[row]),
            Values::BigInt(values) | Values::Time(values) => out.put_i64(values[row]),
            Values::Double(values) => out.put_f64(values[row]),
            Values::Decimal { unscaled, scale } => Decimal::new(unscaled[row], *scale).write_binary(out),
            Values::Text(values) => out.put_slice(values.value(row).as_bytes()),
            Values::Bytes(values) => out.put_slice(values.value(row)),
            Values::Date(days) => out.put_i32(days[row].saturating_sub(EPOCH_DAYS)),
            Values::Timestamp { micros, .. } => out.put_i64(micros[row].saturating_sub(EPOCH_MICROS)),
            Values::Interval(values) => {
                let Interval { months, days, micros } = interval(values[row]);
                out.put_i64(micros);
                out.put_i32(days);
                out.put_i32(months);
            }
            Values::Array { offsets, elements, element_oid } => {
                let range = elements_of(offsets, row);
                let dimensions = i32::from(!range.is_empty());
                let has_nulls = range.clone().any(|element| elements.is_null(element));
                out.put_i32(dimensions);
                out.put_i32(has_nulls.into());
                out.put_u32(*element_oid);
                if dimensions > 0 {
                    let lower_bound = 1;
                    out.put_i32(range.len() as i32);
                    out.put_i32(lower_bound);
                }
                for element in range {
                    elements.write_field(element, true, out)?;
                }
            }
            Values::Json(ty, packer) => {
                out.put_u8(JSONB_VERSION);
                out.put_slice(&json(ty, packer, row)?);
            }
        }
        Ok(())
    }
}

fn elements_of(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn needs_quotes(element: &[u8]) -> bool {
    let is_special = |byte: &u8| matches!(byte, b'{' | b'}' | b',' | b'"' | b'\\' | b' ' | b'\t'..=b'\r');
    element.is_empty() || element.eq_ignore_ascii_case(b"null") || element.iter().any(is_special)
}

fn display(value: impl Display, out: &mut BytesMut) {
    // The buffer grows, so this cannot fail.
    _ = write!(out, "{value}");
}

fn write_hex(bytes: &[u8], out: &mut BytesMut) {
    out.put_slice(b"\\x");
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    // It fails only if the room is of another size.
    _ = hex::encode_to_slice(bytes, &mut out[start..]);
}

fn interval(value: IntervalMonthDayNano) -> Interval {
    Interval { months: value.months, days: value.days, micros: value.nanoseconds / 1000 }
}

fn json(ty: &Type, packer: &RowPacker<'_>, row: usize) -> Result<Vec<u8>, SqlError> {
    let mut buffer = Vec::new();
    let mut packed = packer.pack(row, &mut buffer);
    let mut text = Vec::new();
    write_json(ty, &mut packed, &mut text).map_err(|error| SqlError::new("XX000", error.to_string()))?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{
        Date32Array, Int32Array, Int32Builder, IntervalMonthDayNanoArray, ListArray, ListBuilder, StringBuilder,
        TimestampMicrosecondArray,
    };

    use super::*;

    fn messages(ty: SqlType, array: ArrayRef, formats: &Formats) -> (Result<usize, SqlError>, BytesMut) {
        let rows = 0..array.len();
        let batch = RecordBatch::try_from_iter([("a", array)]).unwrap();
        let columns = [ResultColumn { name: "a".to_owned(), ty }];
        let mut out = BytesMut::new();
        (write_rows(&columns, formats, &batch, rows, usize::MAX, &mut out), out)
    }

    /// Checks both forms of the only value in `array`.
    #[track_caller]
    fn check(ty: SqlType, array: impl Array + 'static, text: &str, binary: Option<&str>) {
        let array: ArrayRef = Arc::new(array);
        let (_, out) = messages(ty.clone(), array.clone(), &Formats::default());
        assert_eq!(str::from_utf8(&out[11..]), Ok(text));
        if let Some(binary) = binary {
            let (_, out) = messages(ty, array, &Formats::binary());
            assert_eq!(hex::encode(&out[11..]), binary.replace(' ', ""));
        }
    }

    #[test]
    fn a_row_has_its_lengths() {
        let (count, out) =
            messages(SqlType::Int, Arc::new(Int32Array::from(vec![Some(42), None])), &Formats::default());
        assert_eq!(count.unwrap(), 2);
        assert_eq!(&out[..], b"D\0\0\0\x0c\0\x01\0\0\0\x0242D\0\0\0\x0a\0\x01\xff\xff\xff\xff");
    }

    #[test]
    fn a_row_that_fails_leaves_no_bytes() {
        let (count, out) = messages(SqlType::Date, Arc::new(Date32Array::from(vec![i32::MAX])), &Formats::default());
        assert_eq!(count.unwrap_err().code, "22008");
        assert!(out.is_empty());
    }

    #[test]
    fn scalars_have_postgresqls_forms() {
        check(SqlType::Boolean, BooleanArray::from(vec![true]), "t", Some("01"));
        check(SqlType::Text, StringArray::from(vec!["a\0b"]), "a\0b", Some("610062"));
        check(SqlType::Bytes, BinaryArray::from_vec(vec![b"\x00\xff".as_slice()]), "\\x00ff", Some("00ff"));
        check(SqlType::Date, Date32Array::from(vec![0]), "1970-01-01", Some("ffffd533"));
        let instant = TimestampMicrosecondArray::from(vec![EPOCH_MICROS - 500_000]);
        check(SqlType::Timestamp, instant.clone(), "1999-12-31 23:59:59.5+00", Some("fffffffffff85ee0"));
        check(SqlType::LocalTimestamp, instant, "1999-12-31 23:59:59.5", None);
        let length = IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(1, 2, 1_000_000_000)]);
        check(SqlType::Interval, length, "1 mon 2 days 00:00:01", Some("00000000000f4240 00000002 00000001"));
    }

    #[test]
    fn arrays_have_postgresqls_forms() {
        let ints = SqlType::array_of(SqlType::Int);
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![]), Some(vec![Some(7), None])]);
        check(ints.clone(), lists.slice(0, 1), "{}", Some("00000000 00000000 00000017"));
        let binary = "00000001 00000001 00000017 00000002 00000001 00000004 00000007 ffffffff";
        check(ints, lists.slice(1, 1), "{7,NULL}", Some(binary));

        let mut texts = ListBuilder::new(StringBuilder::new());
        texts.append_value([Some("a"), Some(""), Some("null"), None, Some("b c"), Some("\"\\")]);
        check(SqlType::array_of(SqlType::Text), texts.finish(), r#"{a,"","null",NULL,"b c","\"\\"}"#, None);
    }

    #[test]
    fn an_array_of_arrays_is_json() {
        let mut lists = ListBuilder::new(ListBuilder::new(Int32Builder::new()));
        lists.values().append_value([Some(1)]);
        lists.append(true);
        let ty = SqlType::array_of(SqlType::array_of(SqlType::Int));
        check(ty, lists.finish(), "[[1]]", Some("01 5b5b315d5d"));
    }
}
