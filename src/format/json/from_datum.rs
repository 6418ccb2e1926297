//! Converts a decoded value to its column's type. Where the two types differ, the value's text form is read by
//! the rules for JSON.

use std::collections::BTreeMap;

use num_bigint::BigUint;

use super::read::{Inside, ValueReader};
use crate::format::connect::schemaless;
use crate::format::datum::{Datum, in_micros};
use crate::format::flat::FlatField;
use crate::format::shape::Meaning;
use crate::format::{Malformed, text};
use crate::row::{Type, packed};

impl ValueReader {
    /// As [`Self::fit`].
    #[inline]
    pub(in crate::format) fn fit_flat(&mut self, field: FlatField, out: &mut Vec<u8>) -> Option<()> {
        match (&self.ty, field) {
            (Type::Text, FlatField::Text(text)) => packed::put_bytes(out, text),
            (Type::BigInt, FlatField::Integer(value, Meaning::Plain)) => packed::put_integer(out, value),
            _ => return self.fit(&field.to_datum(), out).ok(),
        }
        Some(())
    }

    pub fn fit(&mut self, datum: &Datum, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match (&self.ty, &mut self.inside, datum) {
            (_, _, Datum::Null) => packed::put_null(out),
            (_, _, Datum::Json(json)) => self.read(json, out)?,
            (Type::Text, _, Datum::Text(text)) => packed::put_bytes(out, text.as_bytes()),
            (Type::Boolean, _, Datum::Boolean(value)) => packed::put_integer(out, *value),
            (Type::Double, _, Datum::Double(value)) => packed::put_double(out, *value),
            (Type::Bytes, _, Datum::Bytes(bytes) | Datum::Bits(bytes)) => packed::put_bytes(out, bytes),
            (Type::Bytes, _, Datum::Text(text)) => match self.conventions.debezium {
                Some(settings) => packed::put_bytes(out, &schemaless::binary(text, settings.binary)?),
                None => packed::put_bytes(out, text.as_bytes()),
            },
            (ty, _, Datum::Bits(bytes)) if ty.is_number() && bytes.len() <= size_of::<u128>() => {
                self.read_text(&BigUint::from_bytes_le(bytes).to_string(), out)?;
            }
            (Type::Int | Type::BigInt, _, Datum::Symbol(_, number)) => packed::put_integer(out, *number),
            (
                Type::Int | Type::BigInt,
                _,
                Datum::Integer(count) | Datum::Date(count) | Datum::Time(count, _) | Datum::Timestamp(count, _),
            ) if is_in_range(&self.ty, *count) => {
                packed::put_integer(out, *count);
            }
            (Type::Date, _, Datum::Date(days)) => text::put_count(&self.ty, *days, out)?,
            (Type::Time, _, Datum::Time(count, unit)) | (Type::Timestamp, _, Datum::Timestamp(count, unit)) => {
                text::put_count(&self.ty, in_micros(*count, *unit), out)?;
            }
            // A time outside the calendar has a bare count as its text.
            (Type::Date | Type::Time | Type::Timestamp, _, Datum::Date(_) | Datum::Time(..) | Datum::Timestamp(..))
                if datum.text()?.parse::<i128>().is_ok() =>
            {
                return Err(text::refusal(&self.ty, &datum.text()?, "it is out of range"));
            }
            (_, Inside::Elements(reader), Datum::Array(elements)) => {
                packed::put_nested(out, |out| reader.fit_elements(elements, out))?;
            }
            (_, Inside::Entries(reader), _) if datum.has_fields() => {
                packed::put_nested(out, |out| reader.fit_entries(datum, out))?;
            }
            (_, Inside::Fields(reader), _) if datum.has_fields() => packed::put_nested(out, |out| {
                reader.find_columns(datum)?;
                (0..reader.width()).try_for_each(|column| reader.put(datum, column, out))
            })?,
            (_, _, Datum::Bytes(bytes)) => {
                let text = str::from_utf8(bytes).map_err(|_| Malformed("the bytes are not UTF-8 text".to_owned()))?;
                self.read_string(text, out)?;
            }
            (_, _, Datum::Text(text)) => self.read_string(text, out)?,
            (Type::Json, ..) => {
                let mut json = Vec::new();
                datum.write_json(&mut json)?;
                self.read_text(&String::from_utf8_lossy(&json), out)?;
            }
            (Type::Bytes, ..) => {
                return Err(text::refusal(&self.ty, &datum.text()?, "it is neither bytes nor a string"));
            }
            (_, _, Datum::Double(_)) => self.read_field(&datum.text()?, out)?,
            _ => self.read_text(&datum.text()?, out)?,
        }
        Ok(())
    }

    fn fit_elements(&mut self, elements: &[Datum], out: &mut Vec<u8>) -> Result<(), Malformed> {
        for (index, element) in elements.iter().enumerate() {
            self.fit(element, out).map_err(|error| error.within(format_args!("element {}", index + 1)))?;
        }
        Ok(())
    }

    /// Sorted by key, so that equal maps get equal bytes.
    fn fit_entries(&mut self, map: &Datum, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let entries: BTreeMap<_, _> = map.fields().collect();
        for (key, value) in entries {
            packed::put_bytes(out, key.as_bytes());
            self.fit(value, out).map_err(|error| error.within(format_args!("entry {key:.60}")))?;
        }
        Ok(())
    }
}

/// For `int` and `bigint`.
fn is_in_range(ty: &Type, value: i128) -> bool {
    if *ty == Type::BigInt { i64::try_from(value).is_ok() } else { i32::try_from(value).is_ok() }
}
