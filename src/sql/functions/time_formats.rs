//! Times to and from text in a given pattern, and to and from counts since 1970.

use super::times::midnight;
use crate::plan::Effect::{Failures, Values};
use crate::sql::binding::kernel::Result;
use crate::sql::binding::overloads::{Overload, overload};
use crate::sql::binding::parameters::{BigInt, Date, Double, Interval, LocalTimestamp, Parsed, Text, Time, Timestamp};
use crate::values::datetime::{self, DAY_MICROS, Template, Temporal, Zone, check_date};

const SECOND: i64 = 1_000_000;
const MILLISECOND: i64 = 1000;
const MICROSECOND: i64 = 1;

/// `to_timestamp_millis` and its like. They cut off what is finer than their unit.
macro_rules! to_timestamp_in {
    ($name:expr, $unit:expr) => {
        [
            overload!($name, (count: BigInt) -> Timestamp, count.saturating_mul($unit)),
            overload!($name, (count: Double) -> Timestamp, whole(count)?.saturating_mul($unit)),
            overload!($name, (at: Timestamp) -> Timestamp, at / $unit * $unit),
            overload!($name, (text: Text) -> Timestamp, datetime::parse_timestamp(text)? / $unit * $unit),
            overload!($name, (text: Text, template: Parsed<Template>) -> Timestamp, template.read_timestamp(text)? / $unit * $unit),
        ]
    };
}

pub fn overloads() -> Vec<Overload> {
    let mut all = vec![
        overload!("to_char", (at: Timestamp, template: Parsed<Template>) -> Text, write(&template, Temporal::Timestamp(at), true)?.as_deref()),
        overload!("to_char", (at: LocalTimestamp, template: Parsed<Template>) -> Text,
            write(&template, Temporal::Timestamp(at), false)?.as_deref()),
        overload!("to_char", (time: Time, template: Parsed<Template>) -> Text, write(&template, Temporal::Time(time), false)?.as_deref()),
        overload!("to_char", (length: Interval, template: Parsed<Template>) -> Text,
            write(&template, Temporal::Interval(length), false)?.as_deref()),
        overload!("to_timestamp", (seconds: BigInt) -> Timestamp, seconds.saturating_mul(SECOND)),
        overload!("to_timestamp", (text: Text) -> Timestamp, datetime::parse_timestamp(text)?),
        overload!("to_timestamp", (at: Timestamp) -> Timestamp, at),
        overload!("to_timestamp", (text: Text, template: Parsed<Template>) -> Timestamp, template.read_timestamp(text)?),
        overload!("from_unixtime", (seconds: BigInt) -> Timestamp, seconds.saturating_mul(SECOND)),
        overload!("from_unixtime", (seconds: BigInt, zone: Text) -> Timestamp,
            Zone::parse_with_iso_offset(zone).map(|_| seconds.saturating_mul(SECOND))?),
        overload!("to_date", (text: Text, template: Parsed<Template>) -> Date, template.read_date(text)?),
        overload!("to_date", (days: BigInt) -> Date, check_date(days)?),
        overload!("to_date", (at: Timestamp) -> Date, at.div_euclid(DAY_MICROS) as i32),
        overload!("to_unixtime", (text: Text) -> BigInt, datetime::parse_timestamp(text)? / SECOND),
        overload!("to_unixtime", (text: Text, template: Parsed<Template>) -> BigInt, template.read_timestamp(text)? / SECOND),
    ];
    all.extend(to_timestamp_in!("to_timestamp_seconds", SECOND));
    all.extend(to_timestamp_in!("to_timestamp_millis", MILLISECOND));
    all.extend(to_timestamp_in!("to_timestamp_micros", MICROSECOND));
    let mut all = Vec::from_iter(all.into_iter().map(|overload| overload.changed(Failures)));
    all.extend([
        overload!("to_timestamp", (seconds: Double) -> Timestamp, datetime::from_seconds(seconds)?).changed(Values),
        overload!("to_date", (text: Text) -> Date, datetime::parse_date(text)?).changed(Values),
        overload!("to_unixtime", (at: Timestamp) -> BigInt, at / SECOND),
        overload!("to_unixtime", (day: Date) -> BigInt, midnight(day) / SECOND),
        overload!("to_unixtime", (seconds: BigInt) -> BigInt, seconds),
        overload!("to_unixtime", (seconds: Double) -> BigInt, whole(seconds)?),
    ]);
    all
}

/// An empty pattern gives NULL.
fn write(template: &Template, value: Temporal, has_zone: bool) -> Result<Option<String>> {
    let mut text = String::with_capacity(32);
    template.write(value, has_zone, &mut text)?;
    Ok(Some(text).filter(|_| !template.is_empty()))
}

fn whole(count: f64) -> Result<i64> {
    if count.abs() < i64::MAX as f64 { Ok(count as i64) } else { Err("the count is out of range".to_owned()) }
}

/// Whether the last release gave the same for this pattern. It knew only `%` patterns, and read no time without minutes.
pub fn is_unchanged(function: &str, pattern: &str) -> bool {
    let has_any = |fields: &[&str]| fields.iter().any(|field| pattern.contains(field));
    let lacks_minutes = has_any(&["%H", "%I", "%k", "%l"]) && !has_any(&["%M"]);
    Template::is_strftime(pattern) && (matches!(function, "to_char" | "to_date") || !lacks_minutes)
}
