//! What Avro's schemas and Kafka Connect's have in common: the shapes of values, and what they mean.

use std::sync::Arc;

use serde_json::Value;

use super::datum::{Datum, FieldName};
use super::widen::holding_both;
use crate::row::{Column, Type};
use crate::topology::TimestampUnit;
use crate::topology::TimestampUnit::{Micros, Millis, Nanos};

/// For a decimal whose scale is in each value.
pub const ANY_DECIMAL: Type = Type::Decimal { precision: Type::MAX_PRECISION, scale: 20 };

/// Bounds on the records in one [`Expansion`]: within each other, and in all.
const MAX_RECORD_DEPTH: usize = 8;
const MAX_RECORDS: usize = 1000;
/// A decimal that is too wide keeps room for this many digits before the point, if it has them.
const KEPT_WHOLE_DIGITS: i32 = 18;

/// Shapes name each other by their places here, since a record can contain itself.
#[derive(Default)]
pub struct Shapes {
    pub all: Vec<(Shape, Meaning)>,
    pub root: usize,
}

pub enum Shape {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Text,
    Bytes,
    Fixed(usize),
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Arc<[FieldName]>, Vec<usize>),
}

/// A logical type, as Avro calls it.
#[derive(Clone, Copy)]
pub enum Meaning {
    Plain,
    Decimal {
        precision: Option<i32>,
        scale: i32,
    },
    /// A record of `scale` and `value`.
    ScaledDecimal,
    Date,
    Time(TimestampUnit),
    Timestamp(TimestampUnit),
    Uuid,
    Bits,
}

impl Meaning {
    /// From Avro's logical type, or else the name that Kafka Connect gives the type.
    pub fn of(schema: &Value, connect_name: &Value, parameters: &Value) -> Self {
        let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok();
        let decimal =
            |precision, scale| Self::Decimal { precision: number(precision), scale: number(scale).unwrap_or(0) };
        match schema["logicalType"].as_str().or(connect_name.as_str()).unwrap_or_default() {
            "decimal" => decimal(&schema["precision"], &schema["scale"]),
            "org.apache.kafka.connect.data.Decimal" => {
                decimal(&parameters["connect.decimal.precision"], &parameters["scale"])
            }
            "io.debezium.data.VariableScaleDecimal" => Self::ScaledDecimal,
            "date" | "org.apache.kafka.connect.data.Date" | "io.debezium.time.Date" | "io.debezium.time.IsoDate" => {
                Self::Date
            }
            "time-millis" | "org.apache.kafka.connect.data.Time" | "io.debezium.time.Time" => Self::Time(Millis),
            "time-micros"
            | "io.debezium.time.MicroTime"
            | "io.debezium.time.ZonedTime"
            | "io.debezium.time.IsoTime" => Self::Time(Micros),
            "io.debezium.time.NanoTime" => Self::Time(Nanos),
            "timestamp-millis"
            | "local-timestamp-millis"
            | "org.apache.kafka.connect.data.Timestamp"
            | "io.debezium.time.Timestamp"
            | "io.debezium.time.ZonedTimestamp"
            | "io.debezium.time.IsoTimestamp" => Self::Timestamp(Millis),
            "timestamp-micros" | "local-timestamp-micros" | "io.debezium.time.MicroTimestamp" => {
                Self::Timestamp(Micros)
            }
            "timestamp-nanos" | "local-timestamp-nanos" | "io.debezium.time.NanoTimestamp" => Self::Timestamp(Nanos),
            "uuid" => Self::Uuid,
            "io.debezium.data.Bits" => Self::Bits,
            _ => Self::Plain,
        }
    }

    /// A value of a shape that the meaning is not for stays as it is.
    pub fn apply(self, datum: Datum) -> Datum {
        match (self, datum) {
            (Self::Decimal { scale, .. }, Datum::Bytes(bytes)) => Datum::Decimal(bytes, scale),
            (Self::ScaledDecimal, mut parts) if parts.has_fields() => {
                match (parts.take("value"), parts.take("scale").as_integer().map(i32::try_from)) {
                    (Datum::Bytes(bytes), Some(Ok(scale))) => Datum::Decimal(bytes, scale),
                    _ => parts,
                }
            }
            (Self::Date, Datum::Integer(days)) => Datum::Date(days),
            (Self::Date | Self::Time(_), Datum::Text(in_utc)) => {
                Datum::Text(in_utc.trim_end_matches('Z').to_owned().into())
            }
            (Self::Time(unit), Datum::Integer(count)) => Datum::Time(count, unit),
            (Self::Timestamp(unit), Datum::Integer(count)) => Datum::Timestamp(count, unit),
            (Self::Uuid, Datum::Bytes(bytes)) => match uuid::Uuid::from_slice(&bytes) {
                Ok(id) => Datum::Text(id.to_string().into()),
                Err(_) => Datum::Bytes(bytes),
            },
            (Self::Bits, Datum::Bytes(bytes)) => Datum::Bits(bytes),
            (_, datum) => datum,
        }
    }
}

/// Bounds the type of a schema that contains itself, or uses one record many times over.
pub struct Expansion<T> {
    within: Vec<T>,
    records_left: usize,
}

impl<T: PartialEq> Expansion<T> {
    pub fn new() -> Self {
        Self { within: Vec::new(), records_left: MAX_RECORDS }
    }

    /// A record that cannot be spelled out is `text`, which takes it as JSON.
    pub fn record(&mut self, identity: T, fields: impl FnOnce(&mut Self) -> Vec<Column>) -> Type {
        if self.within.contains(&identity) || self.within.len() == MAX_RECORD_DEPTH || self.records_left == 0 {
            return Type::Text;
        }
        self.records_left -= 1;
        self.within.push(identity);
        let fields = fields(self);
        self.within.pop();
        Type::Struct(fields)
    }
}

impl Shapes {
    pub fn add(&mut self, shape: Shape, meaning: Meaning) -> usize {
        self.all.push((shape, meaning));
        self.all.len() - 1
    }

    pub fn column_type(&self) -> Type {
        self.type_of(self.root, &mut Expansion::new())
    }

    fn type_of(&self, id: usize, expansion: &mut Expansion<usize>) -> Type {
        match &self.all[id] {
            (_, Meaning::Decimal { precision, scale }) => {
                let most = i32::from(Type::MAX_PRECISION);
                let whole_digits = precision.unwrap_or(most).saturating_sub(*scale).max(0);
                // One that is too wide gives up places after the point first.
                let scale = (*scale).clamp(0, most - whole_digits.min(KEPT_WHOLE_DIGITS));
                Type::Decimal { precision: whole_digits.saturating_add(scale).clamp(1, most) as u8, scale: scale as u8 }
            }
            (_, Meaning::ScaledDecimal) => ANY_DECIMAL,
            (_, Meaning::Date) => Type::Date,
            (_, Meaning::Time(_)) => Type::Time,
            (_, Meaning::Timestamp(_)) => Type::Timestamp,
            (_, Meaning::Uuid) | (Shape::Null | Shape::Text | Shape::Enum(_), _) => Type::Text,
            (Shape::Boolean, _) => Type::Boolean,
            (Shape::Int, _) => Type::Int,
            (Shape::Long, _) => Type::BigInt,
            (Shape::Float | Shape::Double, _) => Type::Double,
            (Shape::Bytes | Shape::Fixed(_), _) => Type::Bytes,
            (Shape::Array(element), _) => Type::Array(Box::new(self.type_of(*element, expansion))),
            (Shape::Map(value), _) => Type::Map(Box::new(self.type_of(*value, expansion))),
            (Shape::Union(branches), _) => {
                let present = branches.iter().filter(|&&branch| !matches!(self.all[branch].0, Shape::Null));
                present.map(|&branch| self.type_of(branch, expansion)).reduce(holding_both).unwrap_or(Type::Text)
            }
            (Shape::Record(names, fields), _) => expansion.record(id, |expansion| {
                names
                    .iter()
                    .zip(fields)
                    .map(|(field, &id)| Column::new(&field.name, self.type_of(id, expansion)))
                    .collect()
            }),
        }
    }
}
