//! The text form of a scalar: in JSON, in record keys and in URLs.

use std::ops::Range;

use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, SecondsFormat, Utc};

use super::calendar::DAY_MICROS;
use super::{Malformed, calendar};
use crate::row::packed;
use crate::row::packed::{Value, WRONG_TYPE};
use crate::row::{Corrupt, Type, arrow_interval, put_interval, unpack_interval};
use crate::topology::TimestampUnit;
use crate::values::datetime::Interval;
use crate::values::json::Json;

/// The years 1 to 9999.
const DAYS: Range<i64> = -719_162..2_932_897;
/// The years 1973 to 2286 as seconds, which as milliseconds are all in the first months of 1970.
const LIKELY_SECONDS: Range<i64> = 100_000_000..10_000_000_000;
/// The counts of up to 13 digits that may be refused for lack of a unit. They start with the dates, from 19000101.
pub(super) const DOUBTFUL_MILLIS: Range<i64> = 19_000_000..LIKELY_SECONDS.end;
/// The rest of those of up to 13 digits, which end in the year 2286.
const USUAL_MILLIS: Range<i64> = DOUBTFUL_MILLIS.end..10_000_000_000_000;

/// Packs `text` as a scalar of type `ty`.
#[inline]
pub fn read(ty: &Type, text: &str, unit: TimestampUnit, out: &mut Vec<u8>) -> Result<(), Malformed> {
    read_in(ty, text, Some(unit), out)
}

/// With no `unit`, a time counts milliseconds, unless it looks like seconds or a date. On an error, it writes nothing.
#[inline]
pub(super) fn read_in(ty: &Type, text: &str, unit: Option<TimestampUnit>, out: &mut Vec<u8>) -> Result<(), Malformed> {
    match ty {
        Type::Text => packed::put_bytes(out, text.as_bytes()),
        Type::Int if let Ok(value) = text.parse::<i32>() => packed::put_integer(out, value),
        Type::BigInt if let Ok(value) = text.parse::<i64>() => packed::put_integer(out, value),
        Type::Timestamp if let Some(micros) = plain_millis(text, unit) => packed::put_integer(out, micros),
        Type::Json => {
            let document = Json::parse(text).map_err(|why| refusal(ty, text, &why))?;
            packed::put_bytes(out, document.to_string().as_bytes());
        }
        _ => read_trimmed(ty, text.trim(), unit, out).map_err(|why| refusal(ty, text, why))?,
    }
    Ok(())
}

/// The usual timestamp, the quick way. Gives microseconds.
#[inline]
fn plain_millis(text: &str, unit: Option<TimestampUnit>) -> Option<i64> {
    if unit.unwrap_or_default() != TimestampUnit::Millis {
        return None;
    }
    text.parse::<i64>().ok().filter(|millis| USUAL_MILLIS.contains(millis)).map(|millis| 1000 * millis)
}

/// Microseconds since the epoch.
pub fn read_timestamp(text: &str) -> Result<i64, Malformed> {
    timestamp(text.trim(), Some(TimestampUnit::Millis)).map_err(|why| refusal(&Type::Timestamp, text, why))
}

/// Packs a date's days, or the microseconds of a time or timestamp.
pub(super) fn put_count(ty: &Type, count: i128, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let is_in_range = i64::try_from(count).is_ok_and(|count| match ty {
        Type::Date => DAYS.contains(&count),
        Type::Time => (0..DAY_MICROS).contains(&count),
        _ => DAYS.contains(&count.div_euclid(DAY_MICROS)),
    });
    if !is_in_range {
        return Err(refusal(ty, &count.to_string(), OUT_OF_RANGE));
    }
    packed::put_integer(out, count);
    Ok(())
}

/// Refuses a string of digits such as "20260131", which could be a count, or a date or time without separators.
#[inline]
pub(super) fn refuse_compact(ty: &Type, text: &str) -> Result<(), Malformed> {
    if !matches!(ty, Type::Date | Type::Time | Type::Timestamp) {
        return Ok(());
    }
    let text = text.trim();
    let has_century = || ["19", "20"].iter().any(|century| text.starts_with(century));
    let has_the_shape = match ty {
        // From YYYY to YYYYMMDDhhmmss.
        Type::Timestamp => [4, 6, 7, 8, 12, 14].contains(&text.len()) && has_century(),
        // YYYYMMDD is too many days to be a count.
        Type::Date => [4, 6, 7].contains(&text.len()) && has_century(),
        // hhmm or hhmmss.
        _ => [4, 6].contains(&text.len()),
    };
    if has_the_shape && text.bytes().all(|byte| byte.is_ascii_digit()) {
        let why = "it could be a count, or lack its separators; write a bare number, or add them";
        return Err(refusal(ty, &format!("\"{text}\""), why));
    }
    Ok(())
}

#[cold]
pub(super) fn refusal(ty: &Type, text: &str, why: &str) -> Malformed {
    let shown = &text[..text.floor_char_boundary(60)];
    let cut = if shown.len() < text.len() { "..." } else { "" };
    Malformed(format!("cannot read `{}{cut}` as {ty}: {why}", shown.replace(char::is_control, " ")))
}

fn read_trimmed(ty: &Type, text: &str, unit: Option<TimestampUnit>, out: &mut Vec<u8>) -> Result<(), &'static str> {
    let value: i128 = match ty {
        Type::Boolean if text.eq_ignore_ascii_case("true") || text == "1" => 1,
        Type::Boolean if text.eq_ignore_ascii_case("false") || text == "0" => 0,
        Type::Boolean => return Err("it is neither true nor false"),
        Type::Int => i32::try_from(exact(text, 0)?).map_err(|_| OUT_OF_RANGE)?.into(),
        Type::BigInt => i64::try_from(exact(text, 0)?).map_err(|_| OUT_OF_RANGE)?.into(),
        Type::Decimal { precision, scale } => match exact(text, (*scale).into())? {
            value if value.unsigned_abs() < 10_u128.pow((*precision).into()) => value,
            _ => return Err(OUT_OF_RANGE),
        },
        Type::Date => date(text)?.into(),
        Type::Time => time(text, unit.unwrap_or_default())?.into(),
        Type::Timestamp => timestamp(text, unit)?.into(),
        Type::Double => {
            let value: f64 = text.parse().map_err(|_| NOT_A_NUMBER)?;
            if value.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
                return Err(OUT_OF_RANGE);
            }
            packed::put_double(out, value);
            return Ok(());
        }
        Type::Bytes => {
            let bytes = STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text));
            packed::put_bytes(out, &bytes.map_err(|_| "it is not base64")?);
            return Ok(());
        }
        Type::Interval => {
            if text.parse::<f64>().is_ok() {
                return Err("a number has no unit; declare it as one, and multiply in SQL");
            }
            let length =
                Interval::parse(text, None, None).map_err(|_| "it is not like `1 day 02:30:00` or `P1DT2H30M`")?;
            arrow_interval(length)?;
            put_interval(out, length);
            return Ok(());
        }
        Type::Text | Type::Json | Type::Array(_) | Type::Map(_) | Type::Struct(_) => {
            return Err("it is a single value");
        }
    };
    packed::put_integer(out, value);
    Ok(())
}

const NOT_A_NUMBER: &str = "it is not a number";
const OUT_OF_RANGE: &str = "it is out of range";
const OUTSIDE_THE_YEARS: &str = "it is outside the years 1 to 9999";

fn exact(text: &str, scale: i64) -> Result<i128, &'static str> {
    match scaled(text, scale)? {
        (value, true) => Ok(value),
        _ if scale == 0 => Err("it has a fraction"),
        _ => Err("it has too many decimal places"),
    }
}

/// The number times ten to the `scale`, cut toward zero, and whether nothing was cut.
fn scaled(text: &str, scale: i64) -> Result<(i128, bool), &'static str> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().map_err(|_| NOT_A_NUMBER)?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|byte| byte.is_ascii_digit()) {
        return Err(NOT_A_NUMBER);
    }
    let mut places = whole.len() as i64 + i64::from(exponent) + scale;
    let mut value = 0_i128;
    let mut is_exact = true;
    for digit in digits.map(|byte| byte - b'0') {
        if places > 0 {
            value = value.checked_mul(10).and_then(|value| value.checked_add(digit.into())).ok_or(OUT_OF_RANGE)?;
            places -= 1;
        } else {
            is_exact &= digit == 0;
        }
    }
    if value != 0 && places > 0 {
        let power = u32::try_from(places).ok().and_then(|places| 10_i128.checked_pow(places));
        value = power.and_then(|power| value.checked_mul(power)).ok_or(OUT_OF_RANGE)?;
    }
    Ok((if text.starts_with('-') { -value } else { value }, is_exact))
}

/// A count of `unit`, in microseconds, if `text` is a number.
fn micros(text: &str, unit: TimestampUnit) -> Option<i128> {
    let scale = match unit {
        TimestampUnit::Seconds => 6,
        TimestampUnit::Millis => 3,
        TimestampUnit::Micros => 0,
        TimestampUnit::Nanos => -3,
    };
    scaled(text, scale).ok().map(|(micros, _)| micros)
}

fn timestamp(text: &str, unit: Option<TimestampUnit>) -> Result<i64, &'static str> {
    let is_in_range = |micros: &i64| DAYS.contains(&micros.div_euclid(DAY_MICROS));
    if let Some(micros) = micros(text, unit.unwrap_or_default()) {
        let in_range = i64::try_from(micros).ok().filter(is_in_range);
        let micros = in_range.ok_or("it is outside the years 1 to 9999; check `timestamp_unit`")?;
        if unit.is_none() && LIKELY_SECONDS.contains(&(micros / 1000).abs()) {
            return Err("it looks like seconds, as millis are close to 1970; set `timestamp_unit`");
        }
        if unit.is_none() && calendar::is_compact(text) {
            return Err("it looks like a date; declare it as `text` and parse it in SQL, or set `timestamp_unit`");
        }
        return Ok(micros);
    }
    let micros = match string_to_datetime(&Utc, text) {
        // Arrow gives these abbreviations summer time.
        Ok(at) if !calendar::ALSO_REGIONS.iter().any(|(name, _)| text.ends_with(*name)) => at.timestamp_micros(),
        _ => calendar::timestamp(text)?,
    };
    Some(micros).filter(is_in_range).ok_or(OUTSIDE_THE_YEARS)
}

fn date(text: &str) -> Result<i64, &'static str> {
    let days = match text.parse::<i64>() {
        Ok(days) if DAYS.contains(&days) => days,
        Ok(_) => {
            let compact = calendar::date(text).ok().filter(|_| text.len() == "YYYYMMDD".len());
            compact.ok_or("a number counts days since 1970, and this is too many")?
        }
        Err(_) => calendar::date(text)?,
    };
    DAYS.contains(&days).then_some(days).ok_or(OUTSIDE_THE_YEARS)
}

fn time(text: &str, unit: TimestampUnit) -> Result<i64, &'static str> {
    let is_in_range = |micros: &i64| (0..DAY_MICROS).contains(micros);
    if let Some(micros) = micros(text, unit) {
        return i64::try_from(micros).ok().filter(is_in_range).ok_or("it is not within a day; check `timestamp_unit`");
    }
    let micros = match string_to_time_nanoseconds(text) {
        Ok(nanos) => nanos / 1000,
        Err(_) => calendar::time(text)?,
    };
    Some(micros).filter(is_in_range).ok_or(OUT_OF_RANGE)
}

/// Writes a scalar that is not NULL, without quotes.
pub fn write(ty: &Type, value: &Value, out: &mut Vec<u8>) -> Result<(), Corrupt> {
    match (ty, value) {
        (Type::Text | Type::Json, Value::Bytes(text)) => out.extend_from_slice(text),
        (Type::Interval, Value::Nested(parts)) => out.extend(unpack_interval(parts)?.to_string().bytes()),
        (Type::Bytes, Value::Bytes(bytes)) => out.extend_from_slice(STANDARD.encode(bytes).as_bytes()),
        (Type::Boolean, Value::Integer(value)) => out.extend_from_slice(if *value == 0 { b"false" } else { b"true" }),
        (Type::Double, Value::Double(f64::INFINITY)) => out.extend_from_slice(b"Infinity"),
        (Type::Double, Value::Double(f64::NEG_INFINITY)) => out.extend_from_slice(b"-Infinity"),
        (Type::Double, Value::Double(value)) => out.extend_from_slice(ryu::Buffer::new().format(*value).as_bytes()),
        (Type::Int | Type::BigInt, Value::Integer(value)) => {
            out.extend_from_slice(itoa::Buffer::new().format(*value as i64).as_bytes());
        }
        (Type::Decimal { scale, .. }, Value::Integer(value)) => write_decimal(*value, (*scale).into(), out),
        (Type::Timestamp, Value::Integer(value)) if let Some((text, length)) = usual_timestamp(*value) => {
            out.extend_from_slice(&text[..length]);
            out.push(b'Z');
        }
        (Type::Date | Type::Time | Type::Timestamp, Value::Integer(value)) => {
            let value = i64::try_from(*value).map_err(|_| WRONG_TYPE)?;
            // Arithmetic can leave the calendar; the bare count is then all that can be said.
            out.extend_from_slice(calendar_text(ty, value).unwrap_or_else(|| value.to_string()).as_bytes());
        }
        _ => return Err(WRONG_TYPE),
    }
    Ok(())
}

fn write_decimal(unscaled: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs());
    if unscaled < 0 {
        out.push(b'-');
    }
    out.extend(std::iter::repeat_n(b'0', (scale + 1).saturating_sub(digits.len())));
    out.extend_from_slice(digits.as_bytes());
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

/// What [`calendar_text`] gives for the years 1 to 9999, without its `Z`, but several times as fast.
/// Gives a buffer, and the length of the text in it.
fn usual_timestamp(micros: i128) -> Option<([u8; 26], usize)> {
    let micros = i64::try_from(micros).ok()?;
    let days = micros.div_euclid(DAY_MICROS);
    if !DAYS.contains(&days) {
        return None;
    }
    let date = NaiveDate::from_epoch_days(days as i32)?;
    let of_day = micros.rem_euclid(DAY_MICROS);
    let seconds = (of_day / 1_000_000) as u32;
    let fraction = (of_day % 1_000_000) as u32;
    let mut text = *b"0000-00-00T00:00:00.000000";
    let mut put = |places: Range<usize>, mut number: u32| {
        for digit in text[places].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
    };
    put(0..4, date.year().unsigned_abs());
    put(5..7, date.month());
    put(8..10, date.day());
    put(11..13, seconds / 3600);
    put(14..16, seconds / 60 % 60);
    put(17..19, seconds % 60);
    put(20..26, fraction);
    // The fraction has 0, 3 or 6 digits.
    let length = match fraction {
        0 => 19,
        _ if fraction.is_multiple_of(1000) => 23,
        _ => 26,
    };
    Some((text, length))
}

fn calendar_text(ty: &Type, value: i64) -> Option<String> {
    Some(match ty {
        Type::Date => NaiveDate::from_epoch_days(value.try_into().ok()?)?.to_string(),
        Type::Time => {
            let seconds = u32::try_from(value / 1_000_000).ok()?;
            let micros = u32::try_from(value % 1_000_000).ok()?;
            NaiveTime::from_num_seconds_from_midnight_opt(seconds, micros * 1000)?.to_string()
        }
        _ => DateTime::from_timestamp_micros(value)?.to_rfc3339_opts(SecondsFormat::AutoSi, true),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_are_written_as_chrono_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [DAYS.start, 0, DAYS.end].map(|days| days * DAY_MICROS);
        let random = (0..3000).map(|_| rng.i64(edges[0]..edges[2]));
        for near in random.chain(edges.into_iter().flat_map(|edge| [edge - 1, edge])) {
            for micros in [1, 1000, 1_000_000].map(|unit| near / unit * unit) {
                let mut written = Vec::new();
                write(&Type::Timestamp, &Value::Integer(micros.into()), &mut written).unwrap();
                assert_eq!(String::from_utf8(written).ok(), calendar_text(&Type::Timestamp, micros));
            }
        }
    }
}
