//! The messages that stand for one value.

use protox::prost_reflect::MessageDescriptor;

use crate::format::datum::Datum;
use crate::topology::TimestampUnit::Nanos;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum WellKnown {
    Timestamp,
    Duration,
    Date,
    Time,
    Decimal,
    /// Its value is that of the one field that is set.
    Wrapper,
    /// The same, for those that hold any JSON.
    Json,
}

pub fn well_known(message: &MessageDescriptor) -> Option<WellKnown> {
    Some(match message.full_name() {
        "google.protobuf.Timestamp" => WellKnown::Timestamp,
        "google.protobuf.Duration" => WellKnown::Duration,
        "google.type.Date" => WellKnown::Date,
        "google.type.TimeOfDay" => WellKnown::Time,
        "confluent.type.Decimal" => WellKnown::Decimal,
        "google.protobuf.Struct" | "google.protobuf.Value" | "google.protobuf.ListValue" => WellKnown::Json,
        _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => WellKnown::Wrapper,
        _ => return None,
    })
}

/// `fields` are in the order of their numbers.
pub fn well_known_value(kind: WellKnown, fields: Vec<Datum<'_>>) -> Datum<'_> {
    let numbers: [i128; 4] = std::array::from_fn(|at| fields.get(at).and_then(Datum::as_integer).unwrap_or(0));
    match kind {
        WellKnown::Timestamp => {
            let [seconds, nanos, ..] = numbers;
            Datum::Timestamp(seconds * NANOS_PER_SECOND + nanos, Nanos)
        }
        WellKnown::Duration => {
            let [seconds, nanos, ..] = numbers;
            let unscaled = seconds * NANOS_PER_SECOND + nanos;
            Datum::Decimal(unscaled.to_be_bytes().to_vec().into(), 9)
        }
        WellKnown::Date => {
            let [year, month, day, _] = numbers;
            Datum::Text(format!("{year:04}-{month:02}-{day:02}").into())
        }
        WellKnown::Time => {
            let [hours, minutes, seconds, nanos] = numbers;
            Datum::Time(((hours * 60 + minutes) * 60 + seconds) * NANOS_PER_SECOND + nanos, Nanos)
        }
        WellKnown::Decimal => {
            let [_value, _precision, scale, _] = numbers;
            match fields.into_iter().next() {
                Some(Datum::Bytes(bytes)) if !bytes.is_empty() => Datum::Decimal(bytes, scale as i32),
                _ => Datum::Integer(0),
            }
        }
        WellKnown::Wrapper | WellKnown::Json => {
            fields.into_iter().find(|value| !matches!(value, Datum::Null | Datum::Symbol(..))).unwrap_or_default()
        }
    }
}
