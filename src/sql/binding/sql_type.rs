//! The types of expressions: those of columns, and a few that exist only within an expression.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};

use crate::row::Type;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SqlType {
    /// `NULL` or a quoted literal, which takes the type that its place asks for.
    Unknown,
    Boolean,
    Int,
    BigInt,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A decimal of any size, with a scale for each value.
    Numeric,
    Text,
    Bytes,
    Date,
    Time,
    /// An instant.
    Timestamp,
    /// A date and time with no zone. It is held as that time in UTC.
    LocalTimestamp,
    Interval,
    Json,
    Array(Box<SqlType>),
    /// A map or a struct.
    Composite(Type),
}

/// The type that PostgreSQL gives a number, from the narrowest to the widest.
///
/// We hold some numbers in a simpler type: `sum` of a `bigint` is a `bigint`, where PostgreSQL's is a `numeric`.
/// Division and rounding go by this, so that their values are PostgreSQL's all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NumberKind {
    Int,
    BigInt,
    Numeric,
    Double,
}

impl SqlType {
    pub fn array_of(element: Self) -> Self {
        Self::Array(Box::new(element))
    }

    /// The precision is capped at what a column can hold.
    pub fn decimal(whole_digits: u8, scale: u8) -> Self {
        Self::Decimal { precision: (whole_digits + scale).clamp(1, Type::MAX_PRECISION), scale }
    }

    pub fn holding(arrow: &DataType) -> Option<Self> {
        match arrow {
            DataType::Null => Some(Self::Unknown),

            DataType::List(element) => Self::holding(element.data_type()).map(Self::array_of),
            _ => Type::holding(arrow).map(Self::from),
        }
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Numeric => DataType::LargeBinary,

            Self::Array(element) => DataType::List(Arc::new(Field::new_list_field(element.arrow(), true))),
            _ => self.column_type().map_or(DataType::Null, |ty| ty.arrow()),
        }
    }

    /// The type of a column that holds it as it is.
    pub fn column_type(&self) -> Option<Type> {
        Some(match self {
            Self::Unknown | Self::Numeric => return None,
            Self::Interval => Type::Interval,
            Self::Json => Type::Json,
            Self::Boolean => Type::Boolean,
            Self::Int => Type::Int,
            Self::BigInt => Type::BigInt,
            Self::Double => Type::Double,
            &Self::Decimal { precision, scale } => Type::Decimal { precision, scale },
            Self::Text => Type::Text,
            Self::Bytes => Type::Bytes,
            Self::Date => Type::Date,
            Self::Time => Type::Time,
            Self::Timestamp | Self::LocalTimestamp => Type::Timestamp,
            Self::Array(element) => Type::Array(Box::new(element.column_type()?)),
            Self::Composite(ty) => ty.clone(),
        })
    }

    pub fn number_kind(&self) -> Option<NumberKind> {
        match self {
            Self::Int => Some(NumberKind::Int),
            Self::BigInt => Some(NumberKind::BigInt),
            Self::Decimal { .. } | Self::Numeric => Some(NumberKind::Numeric),
            Self::Double => Some(NumberKind::Double),
            _ => None,
        }
    }

    pub fn is_number(&self) -> bool {
        self.number_kind().is_some()
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int | Self::BigInt)
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Self::Timestamp | Self::LocalTimestamp)
    }

    /// The digits before and after the point of a decimal that holds every value.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Int => Some((10, 0)),
            Self::BigInt => Some((20, 0)),
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    pub fn element(&self) -> Option<&Self> {
        if let Self::Array(element) = self { Some(element) } else { None }
    }
}

impl From<Type> for SqlType {
    fn from(ty: Type) -> Self {
        match ty {
            Type::Boolean => Self::Boolean,
            Type::Int => Self::Int,
            Type::BigInt => Self::BigInt,
            Type::Double => Self::Double,
            Type::Decimal { precision, scale } => Self::Decimal { precision, scale },
            Type::Text => Self::Text,
            Type::Bytes => Self::Bytes,
            Type::Date => Self::Date,
            Type::Time => Self::Time,
            Type::Timestamp => Self::Timestamp,
            Type::Interval => Self::Interval,
            Type::Json => Self::Json,
            Type::Array(element) => Self::array_of(Self::from(*element)),
            Type::Map(_) | Type::Struct(_) => Self::Composite(ty),
        }
    }
}

/// The names of corrections include this text, and the manifest stores them.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.column_type()) {
            (Self::Array(element), _) => write!(f, "array<{element}>"),
            (_, Some(ty)) => write!(f, "{ty}"),
            (Self::Numeric, _) => f.write_str("numeric"),

            _ => f.write_str("a literal"),
        }
    }
}
