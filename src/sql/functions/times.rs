//! Arithmetic on dates, times and intervals, their fields, and zones.

use std::collections::BTreeMap;
use std::str::FromStr;

use datafusion_common::ScalarValue;
use datafusion_expr::expr::FieldMetadata;
use datafusion_expr::{Expr, lit};

use crate::plan::Effect::{self, Failures, Type as Retyped, Values};
use crate::row::arrow_interval;
use crate::sql::Problem;
use crate::sql::binding::call::{CUT_FRACTION, UNCUT_MICROS};
use crate::sql::binding::casts::narrow;
use crate::sql::binding::kernel::{self, Kernel, kernel};
use crate::sql::binding::overloads::{Overload, overload};
use crate::sql::binding::parameters::{
    BigInt, Boolean, Date, Decimal, Double, Int, Interval, LocalTimestamp, Nullable, Parsed, Time, Timestamp,
};
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, apply, mismatch};
use crate::sql::binding::whole_double::WholeDouble;
use crate::values::datetime::{self, DAY_MICROS, Temporal, Unit, Zone, check_date};

/// Of an interval's seconds.
const EPOCH_DIGITS: u8 = 18;
/// Of a date or a time, apart from its fraction of a second: the last ISO year.
const LARGEST_FIELD: f64 = 10_000.0;

/// A zone in which `+05:30` is east of Greenwich.
struct IsoZone(Zone);

impl FromStr for IsoZone {
    type Err = String;

    fn from_str(text: &str) -> kernel::Result<Self> {
        Zone::parse_with_iso_offset(text).map(Self)
    }
}

/// For each kind of timestamp, an overload whose result is of that kind.
macro_rules! for_timestamps {
    ($at:ident => $overload:expr) => {
        [
            {
                type $at = Timestamp;
                $overload
            },
            {
                type $at = LocalTimestamp;
                $overload
            },
        ]
    };
}

pub fn overloads() -> Vec<Overload> {
    let mut all = Vec::from(arithmetic());
    all.extend(constructors());
    // These failed beyond the year 2262, or went past 9999.
    let of_timestamps = [
        for_timestamps!(At => overload!("+", (at: At, length: Interval) -> At, length.add_to(at)?)),
        for_timestamps!(At => overload!("+", (length: Interval, at: At) -> At, length.add_to(at)?)),
        for_timestamps!(At => overload!("-", (at: At, length: Interval) -> At, length.negated()?.add_to(at)?)),
        for_timestamps!(At => overload!("date_trunc", (unit: Parsed<Unit>, at: At) -> At, datetime::truncate(*unit, at)?)),
        for_timestamps!(At => overload!("date_bin", (stride: Interval, at: At) -> At, datetime::bin(stride, at, 0)?)),
        for_timestamps!(At => overload!("date_bin", (stride: Interval, at: At, origin: At) -> At, datetime::bin(stride, at, origin)?)),
    ];
    all.extend(of_timestamps.into_iter().flatten().map(|overload| overload.changed(Failures)));
    all.extend([
        overload!("date_trunc", (unit: Parsed<Unit>, at: Timestamp, zone: Parsed<IsoZone>) -> Timestamp,
            datetime::truncate_in(*unit, at, zone.0)?).changed(Failures),
        overload!("date_trunc", (unit: Parsed<Unit>, length: Interval) -> Interval, datetime::truncate_interval(*unit, length)?),
        overload!("date_trunc", (unit: Parsed<Unit>, time: Time) -> Time, datetime::truncate_interval(*unit, of_time(time))?.micros),
        overload!("timezone", (zone: Parsed<Zone>, at: Timestamp) -> LocalTimestamp, zone.to_local(at)?).changed(Failures),
        overload!("timezone", (zone: Parsed<Zone>, at: LocalTimestamp) -> Timestamp, zone.to_instant(at)?).changed(Values),
        overload!("timezone", (offset: Interval, at: Timestamp) -> LocalTimestamp, Zone::of_interval(offset)?.to_local(at)?),
        overload!("timezone", (offset: Interval, at: LocalTimestamp) -> Timestamp, Zone::of_interval(offset)?.to_instant(at)?),
        overload!("age", (later: Timestamp, earlier: Timestamp) -> Interval, Interval::age(later, earlier)?),
        overload!("justify_days", (length: Interval) -> Interval, length.justify_days()?),
        overload!("justify_hours", (length: Interval) -> Interval, length.justify_hours()?),
        overload!("justify_interval", (length: Interval) -> Interval, length.justify()?),
        overload!("overlaps",
            (start: Nullable<Timestamp>, end: Nullable<Timestamp>, other_start: Nullable<Timestamp>, other_end: Nullable<Timestamp>) -> Boolean,
            overlaps([start, end], [other_start, other_end])),
        overload!("overlaps",
            (start: Nullable<Time>, end: Nullable<Time>, other_start: Nullable<Time>, other_end: Nullable<Time>) -> Boolean,
            overlaps([start, end], [other_start, other_end])),
    ]);
    all
}

fn arithmetic() -> [Overload; 21] {
    [
        overload!("+", (day: Date, days: BigInt) -> Date, check_date(days.saturating_add(day.into()))?)
            .changed(Failures),
        overload!("+", (days: BigInt, day: Date) -> Date, check_date(days.saturating_add(day.into()))?)
            .changed(Failures),
        overload!("-", (day: Date, days: BigInt) -> Date, check_date(i64::from(day).saturating_sub(days))?)
            .changed(Failures),
        overload!("-", (later: Date, earlier: Date) -> BigInt, i64::from(later) - i64::from(earlier))
            .of_kind(NumberKind::Int),
        overload!("+", (day: Date, length: Interval) -> LocalTimestamp, length.add_to(midnight(day))?).changed(Retyped),
        overload!("+", (length: Interval, day: Date) -> LocalTimestamp, length.add_to(midnight(day))?).changed(Retyped),
        overload!("-", (day: Date, length: Interval) -> LocalTimestamp, length.negated()?.add_to(midnight(day))?)
            .changed(Retyped),
        overload!("+", (day: Date, time: Time) -> LocalTimestamp, midnight(day) + time).changed(Failures),
        overload!("+", (time: Time, day: Date) -> LocalTimestamp, midnight(day) + time).changed(Failures),
        overload!("-", (later: Timestamp, earlier: Timestamp) -> Interval, Interval::between(later, earlier)),
        overload!("+", (time: Time, length: Interval) -> Time, length.add_to_time(time)),
        overload!("+", (length: Interval, time: Time) -> Time, length.add_to_time(time)),
        overload!("-", (time: Time, length: Interval) -> Time, length.negated()?.add_to_time(time)),
        overload!("-", (later: Time, earlier: Time) -> Interval, of_time(later - earlier)),
        overload!("+", (left: Interval, right: Interval) -> Interval, left.plus(right)?),
        overload!("-", (left: Interval, right: Interval) -> Interval, left.plus(right.negated()?)?),
        overload!("-", (length: Interval) -> Interval, length.negated()?),
        overload!("+", (length: Interval) -> Interval, length),
        overload!("*", (length: Interval, factor: Double) -> Interval, length.times(factor)?),
        overload!("*", (factor: Double, length: Interval) -> Interval, length.times(factor)?),
        overload!("/", (length: Interval, divisor: Double) -> Interval, length.divided_by(divisor)?),
    ]
}

fn constructors() -> [Overload; 6] {
    [
        overload!("make_date", (year: BigInt, month: BigInt, day: BigInt) -> Date, datetime::make_date(year, month, day)?)
            .changed(Failures),
        overload!("make_time", (hour: BigInt, minute: BigInt, second: Double) -> Time, datetime::make_time(hour, minute, second)?),
        overload!("make_timestamp",
            (year: BigInt, month: BigInt, day: BigInt, hour: BigInt, minute: BigInt, second: Double) -> LocalTimestamp,
            datetime::make_timestamp(year, month, day, hour, minute, second)?),
        overload!("make_timestamptz",
            (year: BigInt, month: BigInt, day: BigInt, hour: BigInt, minute: BigInt, second: Double) -> Timestamp,
            datetime::make_timestamp(year, month, day, hour, minute, second)?),
        overload!("make_timestamptz",
            (year: BigInt, month: BigInt, day: BigInt, hour: BigInt, minute: BigInt, second: Double, zone: Parsed<IsoZone>) -> Timestamp,
            zone.0.to_instant(datetime::make_timestamp(year, month, day, hour, minute, second)?)?),
        overload!("make_interval",
            (years: BigInt, months: BigInt, weeks: BigInt, days: BigInt, hours: BigInt, minutes: BigInt, seconds: Double) -> Interval,
            Interval::make(years, months, weeks, days, hours, minutes, seconds)?),
    ]
}

pub fn midnight(day: i32) -> i64 {
    i64::from(day).saturating_mul(DAY_MICROS)
}

fn of_time(micros: i64) -> Interval {
    Interval { months: 0, days: 0, micros }
}

/// Each period has two ends, in any order. It holds its start and not its end, and one of no length is that instant.
fn overlaps(first: [Option<i64>; 2], second: [Option<i64>; 2]) -> Option<bool> {
    let in_order = |ends: [Option<i64>; 2]| match ends {
        [Some(one), Some(other)] => Some((one.min(other), Some(one.max(other)))),
        [one, other] => Some((one.or(other)?, None)),
    };
    let mut periods = [in_order(first)?, in_order(second)?];
    periods.sort_by_key(|(start, _)| *start);
    let [(start, end), (later_start, later_end)] = periods;
    if start == later_start {
        return end.and(later_end).map(|_| true);
    }
    if later_start < end? { Some(true) } else { later_end.map(|_| false) }
}

/// Makes a kernel for the type of a value that has fields.
// rustfmt would indent the inner macro further at each run.
#[rustfmt::skip]
macro_rules! for_temporal {
    ($ty:expr, ($unit:ident, $value:ident) -> $output:ty, $body:expr) => {{
        macro_rules! of {
            ($parameter:ident) => {
                kernel!(($unit: Parsed<Unit>, value: $parameter) -> $output, {
                    let $value = Temporal::$parameter(value);
                    $body
                }) as Kernel
            };
        }
        match $ty {
            SqlType::Date => of!(Date),
            SqlType::Time => of!(Time),
            SqlType::Interval => of!(Interval),
            _ => of!(Timestamp),
        }
    }};
}

/// `extract` gives a numeric, and `date_part` a double. A field that is a whole number is held as an `int`.
pub fn field(name: &'static str, unit: Typed, value: Typed) -> Result<Typed> {
    let is_temporal = value.ty.is_timestamp() || matches!(value.ty, SqlType::Date | SqlType::Time | SqlType::Interval);
    let is_text = |value: &Typed| matches!(value.ty, SqlType::Text | SqlType::Unknown);
    if !is_text(&unit) || !is_temporal && !is_text(&value) {
        return Err(mismatch(name, &[unit, value]));
    }
    let value = if is_temporal { value } else { value.cast(&SqlType::Timestamp)? };
    let kind = if name == "extract" { NumberKind::Numeric } else { NumberKind::Double };
    let known: Option<Unit> = unit.constant_text().and_then(|text| text.parse().ok());
    let (result, kernel) = match known.map(Unit::places) {
        Some(0) if known == Some(Unit::Nanosecond) => (
            SqlType::BigInt,
            for_temporal!(value.ty, (unit, at) -> BigInt, narrow::<i64>(datetime::extract(*unit, at)?, "bigint")?),
        ),
        Some(0) => (
            SqlType::Int,
            for_temporal!(value.ty, (unit, at) -> Int, narrow::<i32>(datetime::extract(*unit, at)?, "int")?),
        ),
        Some(places) if kind == NumberKind::Numeric => (
            SqlType::decimal(EPOCH_DIGITS, places),
            for_temporal!(value.ty, (unit, at) -> Decimal, datetime::extract(*unit, at)?),
        ),
        _ => (SqlType::Double, for_temporal!(value.ty, (unit, at) -> Double, datetime::date_part(*unit, at)?)),
    };
    let effect = effect_on_field(known, &value.ty, &result);
    // The seconds of a date have no fraction.
    let is_whole = value.ty == SqlType::Date && matches!(result, SqlType::Decimal { .. });
    let has_small_fields = value.ty != SqlType::Interval && known != Some(Unit::Microsecond);
    let field = apply(name, result, kernel).changed(effect).to(vec![unit.cast(&SqlType::Text)?, value])?;
    let field = if is_whole { field.cast(&SqlType::decimal(EPOCH_DIGITS, 0))? } else { field };
    if kind == NumberKind::Double && field.ty == SqlType::Int && has_small_fields {
        let double = WholeDouble::up_to(field.expr.clone(), LARGEST_FIELD);
        return Ok(field.with_whole_double(double));
    }
    Ok(field.with_kind(Some(kind)))
}

/// The last release gave seconds since 1970 as a double, and every other field as a whole number.
fn effect_on_field(unit: Option<Unit>, of: &SqlType, result: &SqlType) -> Option<Effect> {
    let earlier_result = match unit {
        Some(Unit::Epoch) => SqlType::Double,
        Some(Unit::Nanosecond) => SqlType::BigInt,
        _ => SqlType::Int,
    };
    if *result != earlier_result {
        return Some(Retyped);
    }
    (*of == SqlType::Interval).then_some(Values)
}

/// `INTERVAL '1-2' YEAR TO MONTH`. A unit that is not written is empty.
pub fn interval_literal(text: &str, first: &str, last: &str) -> Result<Typed> {
    if first.is_empty() {
        return Typed::new(lit(text), SqlType::Unknown).cast(&SqlType::Interval);
    }
    let parsed = || {
        let last = if last.is_empty() { None } else { Some(last.parse()?) };
        Ok::<_, String>(arrow_interval(Interval::parse(text, Some(first.parse()?), last)?)?)
    };
    let length = parsed().map_err(|reason| Problem::new(reason, "write it like INTERVAL '90 minutes'"))?;
    let value = Typed::new(lit(ScalarValue::IntervalMonthDayNano(Some(length))), SqlType::Interval);
    // The last release kept what is finer than the unit.
    let uncut = Interval::parse(&format!("{text} {first}"), None, None)
        .ok()
        .and_then(|uncut| arrow_interval(uncut).ok())
        .unwrap_or(length);
    if !last.is_empty() || uncut == length {
        return Ok(value);
    }
    let mut value = value.corrected(CUT_FRACTION.to_owned(), Values)?;
    if let Expr::Literal(_, Some(metadata)) = &mut value.expr
        && uncut.months == 0
    {
        let micros = i128::from(uncut.days) * i128::from(DAY_MICROS) + i128::from(uncut.nanoseconds / 1000);
        metadata.extend(FieldMetadata::new(BTreeMap::from([(UNCUT_MICROS.to_owned(), micros.to_string())])));
    }
    Ok(value)
}
