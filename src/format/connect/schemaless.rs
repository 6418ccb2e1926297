//! Debezium's values whose encoding no schema gives. One that has two likely meanings is refused.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};

use super::json::{from_base64, read_without_schema};
use crate::format::datum::Datum;
use crate::format::{Malformed, text};
use crate::row::Type;
use crate::topology::{BinaryEncoding, Debezium, DecimalEncoding, TimestampUnit};

type Result<T> = std::result::Result<T, Malformed>;

/// What ExtractNewRecordState adds to the row of a delete.
pub const DELETED_FIELD: &str = "__deleted";
pub const FLATTENED_HINT: &str = "set `flattened: true`, with `format: debezium-json` or `debezium-avro`";

/// Smaller counts of the next finer unit would all be in early 1970.
const YEAR_2286_MILLIS: u128 = 10_000_000_000_000;
const YEAR_2286_MICROS: u128 = 1000 * YEAR_2286_MILLIS;
const YEAR_10000_MILLIS: u128 = 253_402_300_800_000;
const YEAR_10000_MICROS: u128 = 1000 * YEAR_10000_MILLIS;
/// Tables use the year 9999's last day for "no end". As nanoseconds, it is only 86 seconds of 1978.
const LAST_DAY_MICROS: Range<i128> = YEAR_10000_MICROS as i128 - DAY_MICROS..YEAR_10000_MICROS as i128;
const DAY_MILLIS: i128 = 86_400_000;
const DAY_MICROS: i128 = 1000 * DAY_MILLIS;
const SECOND_NANOS: i128 = 1_000_000_000;

const MILLIS_OR_MICROS: &str = "it could count millis or micros; set `timestamp_unit` for this column";
const MICROS_OR_NANOS: &str = "it could count micros or nanos; set `timestamp_unit` for this column";

/// What wrote a change event, as far as that decides how it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connector {
    Unknown,
    Postgres,
    MySql,
    MongoDb,
    /// Its finest times are whole hundreds of nanoseconds.
    SqlServer,
    Other,
}

impl Connector {
    pub fn named(name: &str) -> Self {
        match name {
            "postgresql" => Self::Postgres,
            "mysql" | "mariadb" => Self::MySql,
            "mongodb" => Self::MongoDb,
            "sqlserver" => Self::SqlServer,
            _ => Self::Other,
        }
    }

    /// Whether its times are known to be no finer than microseconds.
    fn stops_at_micros(self) -> bool {
        matches!(self, Self::Postgres | Self::MySql)
    }

    /// Whether a count that is too large for microseconds must be nanoseconds. From PostgreSQL it is `infinity`, and
    /// from MySQL a `TIME` of more than a day.
    fn has_nanos(self) -> bool {
        matches!(self, Self::SqlServer | Self::Other)
    }
}

/// What `json` must be, to go in a column of type `ty`. `None` if it is to be read as in any JSON.
pub fn decode(
    ty: &Type,
    json: &str,
    settings: Debezium,
    has_unit: bool,
    connector: Connector,
) -> Result<Option<Datum<'static>>> {
    let refuse = |why: &str| text::refusal(ty, json, why);
    match ty {
        _ if ty.is_number() && json.starts_with('{') => {
            let mut parts = read_without_schema(json)?;
            let bytes = if let Datum::Json(value) = parts.take("value") { from_base64(value) } else { None };
            let scale = parts.take("scale").as_integer().and_then(|scale| scale.try_into().ok());
            Ok(bytes.zip(scale).map(|(bytes, scale)| Datum::Decimal(bytes.into(), scale)))
        }
        Type::Decimal { scale, .. }
            if settings.decimals != Some(DecimalEncoding::Text)
                && let Some(bytes) = from_base64(json)
                && !bytes.is_empty() =>
        {
            let fits = |text: &str| text::read(ty, text, TimestampUnit::Millis, &mut Vec::new()).is_ok();
            let decoded = Datum::Decimal(bytes.into(), (*scale).into());
            let could_be_digits = settings.decimals.is_none() && fits(json.trim_matches('"'));
            if !could_be_digits {
                return Ok(Some(decoded));
            }
            if fits(&decoded.text()?) {
                return Err(refuse("it could be base64 or digits; set `decimal_encoding`"));
            }
            Ok(None)
        }
        Type::Bytes if settings.binary == Some(BinaryEncoding::Hex) => {
            Ok(Datum::Json(json).as_str().map(|text| Datum::Text(text.to_owned().into())))
        }
        Type::Timestamp if !has_unit && let Ok(count) = json.parse() => timestamp(count, connector).map_err(refuse),
        Type::Time if !has_unit && let Ok(count) = json.parse() => time(count, connector).map(Some).map_err(refuse),
        _ => Ok(None),
    }
}

/// Debezium picks the unit by the column's precision. Most values make sense in only one.
fn timestamp(count: i128, connector: Connector) -> std::result::Result<Option<Datum<'static>>, &'static str> {
    match count.unsigned_abs() {
        // Debezium writes no seconds, but a column of integers may hold them. They seldom end in three zeros.
        ..YEAR_2286_MILLIS if count % 1000 != 0 => Ok(None),
        ..YEAR_2286_MILLIS => Ok(Some(Datum::Timestamp(count, TimestampUnit::Millis))),
        YEAR_2286_MILLIS..YEAR_10000_MILLIS => Err(MILLIS_OR_MICROS),
        YEAR_2286_MICROS..YEAR_10000_MICROS if !connector.stops_at_micros() && !LAST_DAY_MICROS.contains(&count) => {
            Err(MICROS_OR_NANOS)
        }
        YEAR_10000_MILLIS..YEAR_10000_MICROS => Ok(Some(Datum::Timestamp(count, TimestampUnit::Micros))),
        // The years 1 and 9999 overflow as nanoseconds, and come out negative.
        _ if connector.has_nanos() && count > 0 => Ok(Some(Datum::Timestamp(count, TimestampUnit::Nanos))),
        _ => Err("it is past the year 9999 in micros; set `timestamp_unit` for this column"),
    }
}

fn time(count: i128, connector: Connector) -> std::result::Result<Datum<'static>, &'static str> {
    let could_be_nanos = match connector {
        Connector::Postgres | Connector::MySql => false,
        Connector::Unknown => count % SECOND_NANOS == 0,
        Connector::SqlServer => count % 100 == 0,
        Connector::MongoDb | Connector::Other => true,
    };
    match count {
        1..DAY_MILLIS => Err(MILLIS_OR_MICROS),
        DAY_MICROS.. if connector.has_nanos() => Ok(Datum::Time(count, TimestampUnit::Nanos)),
        DAY_MILLIS.. if could_be_nanos => Err(MICROS_OR_NANOS),
        _ => Ok(Datum::Time(count, TimestampUnit::Micros)),
    }
}

/// The bytes that `binary.handling.mode` has made into a string. Its base64 is always padded.
pub fn binary(string: &str, encoding: Option<BinaryEncoding>) -> Result<Vec<u8>> {
    let as_hex = hex::decode(string).ok().filter(|_| encoding != Some(BinaryEncoding::Base64));
    let as_base64 = STANDARD.decode(string).or_else(|_| URL_SAFE.decode(string));
    let as_base64 = as_base64.ok().filter(|_| encoding != Some(BinaryEncoding::Hex));
    let why = match (as_hex, as_base64) {
        (Some(one), Some(other)) if one != other => "it could be hex or base64; set `binary_encoding`",
        (Some(bytes), _) | (_, Some(bytes)) => return Ok(bytes),
        (None, None) => "it is not encoded as bytes are; check `binary_encoding`, or declare the column as `text`",
    };
    Err(text::refusal(&Type::Bytes, string, why))
}
