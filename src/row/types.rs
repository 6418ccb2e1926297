//! Column types. Each has exactly one Arrow representation.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, IntervalUnit, TimeUnit};

pub const UTC: &str = "+00:00";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Boolean,
    Int,
    BigInt,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    Bytes,
    Date,
    Time,
    Timestamp,
    Interval,
    /// Held as the text that PostgreSQL gives a `jsonb`.
    Json,
    Array(Box<Type>),
    /// Keys are always text.
    Map(Box<Type>),
    Struct(Vec<Column>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    pub ty: Type,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.ty.arrow(), true)
    }
}

/// The position of `wanted` in any letter case. An exact match wins; two inexact ones match nothing.
pub fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    if let Some(exact) = names.clone().position(|name| name == wanted) {
        return Some(exact);
    }
    let folded = wanted.to_lowercase();
    let mut matches = names.enumerate().filter(|(_, name)| name.to_lowercase() == folded);
    let (first, _) = matches.next()?;
    matches.next().is_none().then_some(first)
}

/// A library's message, with Arrow's names for types replaced by those of a topology.
pub fn in_our_words(message: &str) -> String {
    let types = [Type::Timestamp, Type::Time, Type::Date, Type::Int, Type::BigInt, Type::Double, Type::Text];
    let mut message = message.replace("Decimal128", "decimal");
    for ty in types {
        message = message.replace(&ty.arrow().to_string(), &ty.to_string());
    }
    message
}

/// A column of doubles has one zero and one NaN, as SQL does. Arrow would tell them apart by their signs.
pub fn with_normal_doubles(values: ArrayRef) -> ArrayRef {
    let Some(doubles) = values.as_primitive_opt::<Float64Type>() else { return values };
    Arc::new(doubles.unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value + 0.0 }))
}

impl Type {
    pub const MAX_PRECISION: u8 = 38;

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Json => DataType::LargeUtf8,
            Self::Array(element) => DataType::List(element.element_field()),
            Self::Map(value) => DataType::Map(value.entries_field(), false),
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Column::field).collect()),
        }
    }

    /// The type that holds values of an Arrow type, if there is one.
    pub fn holding(arrow: &DataType) -> Option<Self> {
        use DataType as A;
        Some(match arrow {
            A::Boolean => Self::Boolean,
            A::Int8 | A::Int16 | A::Int32 | A::UInt8 | A::UInt16 => Self::Int,
            A::Int64 | A::UInt32 | A::UInt64 => Self::BigInt,
            A::Float16 | A::Float32 | A::Float64 => Self::Double,
            A::Decimal32(p, s) | A::Decimal64(p, s) | A::Decimal128(p, s) | A::Decimal256(p, s) => {
                let whole_digits = (i16::from(*p) - i16::from(*s)).max(0);
                let scale = (*s).clamp(0, Self::MAX_PRECISION as i8) as u8;
                let precision = (whole_digits + i16::from(scale)).clamp(1, Self::MAX_PRECISION.into());
                Self::Decimal { precision: precision as u8, scale }
            }
            A::Null | A::Utf8 | A::Utf8View => Self::Text,
            A::LargeUtf8 => Self::Json,
            A::Interval(_) => Self::Interval,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::Bytes,
            A::Date32 | A::Date64 => Self::Date,
            A::Time32(_) | A::Time64(_) => Self::Time,
            A::Timestamp(..) => Self::Timestamp,
            A::List(element) | A::LargeList(element) | A::FixedSizeList(element, _) => {
                Self::Array(Box::new(Self::holding(element.data_type())?))
            }
            A::Map(entries, _) => match Self::holding(entries.data_type())? {
                Self::Struct(pair) if pair.len() == 2 && pair[0].ty == Self::Text => {
                    Self::Map(Box::new(pair[1].ty.clone()))
                }
                _ => return None,
            },
            A::Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .map(|field| Some(Column::new(field.name(), Self::holding(field.data_type())?)))
                    .collect::<Option<_>>()?,
            ),
            A::Dictionary(_, value) => Self::holding(value)?,
            _ => return None,
        })
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::BigInt | Self::Double | Self::Decimal { .. })
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_) | Self::Struct(_))
    }

    pub(super) fn element_field(&self) -> FieldRef {
        Arc::new(Field::new_list_field(self.arrow(), true))
    }

    pub(super) fn entry_fields(&self) -> Fields {
        vec![Field::new("key", DataType::Utf8, false), Field::new("value", self.arrow(), true)].into()
    }

    pub(super) fn entries_field(&self) -> FieldRef {
        Arc::new(Field::new("entries", DataType::Struct(self.entry_fields()), false))
    }
}

/// As a topology spells it. Fingerprints include this text, so it must never change.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Text => f.write_str("text"),
            Self::Bytes => f.write_str("bytes"),
            Self::Date => f.write_str("date"),
            Self::Time => f.write_str("time"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Interval => f.write_str("interval"),
            Self::Json => f.write_str("json"),
            Self::Array(element) => write!(f, "array<{element}>"),
            Self::Map(value) => write!(f, "map<text,{value}>"),
            Self::Struct(fields) => {
                let fields: Vec<String> = fields.iter().map(Column::to_string).collect();
                write!(f, "struct<{}>", fields.join(", "))
            }
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.ty)
    }
}
