//! A value as its writer's schema describes it, before it meets a column's type.

use std::borrow::Cow;
use std::sync::Arc;

use num_bigint::BigInt;

use super::json::scan::{Name, any_fields};
use super::json::write::{write_label, write_string};
use super::{Malformed, text};
use crate::row::Type;
use crate::row::packed::Value;
use crate::topology::TimestampUnit;

/// A few bytes can describe any number of nulls, so size alone does not bound the work.
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;
/// Turning bytes into digits takes quadratic time.
const MAX_DECIMAL_BYTES: usize = 1024;
const MAX_FIELDS_SHOWN: usize = 10;

#[derive(Debug)]
pub struct FieldName {
    pub name: String,
    pub aliases: Vec<String>,
}

#[derive(Debug, Default)]
pub enum Datum<'a> {
    #[default]
    Null,
    Boolean(bool),
    Integer(i128),
    Double(f64),
    /// Two's complement, big-endian, and the scale.
    Decimal(Cow<'a, [u8]>, i32),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// A database's bit string, little-endian. It is a number or bytes, as its column is.
    Bits(Cow<'a, [u8]>),
    /// An enum's name and number.
    Symbol(String, i32),
    Date(i128),
    Time(i128, TimestampUnit),
    Timestamp(i128, TimestampUnit),
    /// JSON that no schema says more about.
    Json(&'a str),
    Array(Vec<Self>),
    Map(Vec<(Cow<'a, str>, Self)>),
    Record(&'a Arc<[FieldName]>, Vec<Self>),
}

/// What is left of a record's limits on values and nesting.
pub struct Allowance(usize);

impl Allowance {
    pub fn for_record() -> Self {
        Self(MAX_VALUES)
    }

    #[inline]
    pub fn spend(&mut self, depth: usize) -> Result<(), Malformed> {
        if depth > MAX_DEPTH {
            return Err(Malformed(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.0 = self.0.checked_sub(1).ok_or_else(|| Malformed(format!("it has more than {MAX_VALUES} values")))?;
        Ok(())
    }
}

pub fn cut_short() -> Malformed {
    Malformed("it is cut short".to_owned())
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str, Malformed> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Malformed("a string is not UTF-8".to_owned()))
}

impl<'a> Datum<'a> {
    /// By its shortest digits, so that 0.1 stays 0.1.
    pub fn of_float(value: f32) -> Self {
        Self::Double(ryu::Buffer::new().format(value).parse().unwrap_or(value.into()))
    }

    pub fn has_fields(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Record(..))
    }

    /// A record's fields, or a map's entries.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        let (names, values): (&[_], &[_]) =
            if let Self::Record(names, values) = self { (names, values) } else { (&[], &[]) };
        let entries: &[_] = if let Self::Map(entries) = self { entries } else { &[] };
        let names = names.iter().map(|field| field.name.as_str());
        names.zip(values).chain(entries.iter().map(|(key, value)| (key.as_ref(), value)))
    }

    pub fn field_at(&self, place: usize) -> &Self {
        match self {
            Self::Record(_, values) => &values[place],
            Self::Map(entries) => &entries[place].1,
            _ => self,
        }
    }

    /// Moves a field out. One that is missing is null.
    pub fn take(&mut self, name: &str) -> Self {
        let place = self.fields().position(|(field, _)| field == name);
        match (place, self) {
            (Some(at), Self::Record(_, values)) => std::mem::take(&mut values[at]),
            (Some(at), Self::Map(entries)) => std::mem::take(&mut entries[at].1),
            _ => Self::Null,
        }
    }

    /// A string's text. In JSON, it must have no escapes.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Json(json) => json.strip_prefix('"')?.strip_suffix('"'),
            _ => None,
        }
    }

    /// A string's text, with its escapes undone.
    pub fn unescaped(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text.as_ref())),
            Self::Json(json) if json.starts_with('"') => serde_json::from_str::<Name>(json).ok().map(|name| name.0),
            _ => None,
        }
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    /// As a boolean, or in a string.
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Boolean(true) | Self::Json("true")) || self.as_str() == Some("true")
    }

    /// The names of its first fields, for an error.
    pub fn field_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.fields().map(|(name, _)| name.to_owned()).collect();
        if let Self::Json(json) = self {
            // JSON that is no object has no names.
            _ = any_fields(json, |name, _| names.push(name.into_owned()));
        }
        names.truncate(MAX_FIELDS_SHOWN);
        names
    }

    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(*value),
            Self::Json(json) => json.parse().ok(),
            _ => None,
        }
    }

    /// A scalar as JSON spells it, without quotes; anything else as JSON.
    pub fn text(&self) -> Result<Cow<'_, str>, Malformed> {
        let (ty, value) = match self {
            Self::Text(text) => return Ok(text.as_ref().into()),
            Self::Symbol(name, _) => return Ok(name.into()),
            Self::Integer(value) => return Ok(value.to_string().into()),
            Self::Decimal(bytes, scale) => return decimal_text(bytes, *scale).map(Cow::Owned),
            Self::Boolean(value) => (Type::Boolean, Value::Integer((*value).into())),
            Self::Double(value) => (Type::Double, Value::Double(*value)),
            Self::Bytes(bytes) | Self::Bits(bytes) => (Type::Bytes, Value::Bytes(bytes.as_ref().into())),
            Self::Date(days) => (Type::Date, Value::Integer(*days)),
            Self::Time(count, unit) => (Type::Time, Value::Integer(in_micros(*count, *unit))),
            Self::Timestamp(count, unit) => (Type::Timestamp, Value::Integer(in_micros(*count, *unit))),
            _ => {
                let mut json = Vec::new();
                self.write_json(&mut json)?;
                return Ok(String::from_utf8_lossy(&json).into_owned().into());
            }
        };
        let mut out = Vec::new();
        text::write(&ty, &value, &mut out).map_err(|_| Malformed(format!("the {ty} is out of range")))?;
        Ok(String::from_utf8_lossy(&out).into_owned().into())
    }

    pub(super) fn write_json(&self, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Json(json) => out.extend_from_slice(json.as_bytes()),
            Self::Double(value) if value.is_finite() => out.extend_from_slice(self.text()?.as_bytes()),
            Self::Boolean(_) | Self::Integer(_) | Self::Decimal(..) => out.extend_from_slice(self.text()?.as_bytes()),
            Self::Array(elements) => {
                out.push(b'[');
                for (index, element) in elements.iter().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    element.write_json(out)?;
                }
                out.push(b']');
            }
            Self::Map(_) | Self::Record(..) => {
                out.push(b'{');
                for (index, (name, value)) in self.fields().enumerate() {
                    write_label(index, name, out);
                    value.write_json(out)?;
                }
                out.push(b'}');
            }
            _ => write_string(&self.text()?, out),
        }
        Ok(())
    }
}

pub fn in_micros(count: i128, unit: TimestampUnit) -> i128 {
    match unit {
        TimestampUnit::Seconds => count.saturating_mul(1_000_000),
        TimestampUnit::Millis => count.saturating_mul(1000),
        TimestampUnit::Micros => count,
        TimestampUnit::Nanos => count.div_euclid(1000),
    }
}

fn decimal_text(bytes: &[u8], scale: i32) -> Result<String, Malformed> {
    if !(1..=MAX_DECIMAL_BYTES).contains(&bytes.len()) {
        return Err(Malformed(format!(
            "a decimal has from 1 to {MAX_DECIMAL_BYTES} bytes, and this has {}",
            bytes.len()
        )));
    }
    let signed = BigInt::from_signed_bytes_be(bytes).to_string();
    let sign_length = usize::from(signed.starts_with('-'));
    let (sign, digits) = signed.split_at(sign_length);
    Ok(match usize::try_from(scale) {
        Ok(0) => signed,
        Ok(places @ ..MAX_DECIMAL_BYTES) => {
            let padded = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = padded.split_at(padded.len() - places);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{signed}e{}", -i64::from(scale)),
    })
}
