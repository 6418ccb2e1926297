//! `extract`, `date_part`, `date_trunc` and `date_bin`.

use super::calendar::{
    DAY, HOUR, MINUTE, R, SECOND, add_months, check_date, check_timestamp, civil, day_of_year, days_of, iso_week,
    monday, out_of_range, weekday,
};
use super::interval::Interval;
use super::unit::Unit;
use super::zone::Zone;

/// A value that has fields.
#[derive(Clone, Copy, Debug)]
pub enum Temporal {
    Date(i32),
    Time(i64),
    Timestamp(i64),
    Interval(Interval),
}

/// The field's digits, of which `unit.places()` come after the point.
#[inline]
pub fn extract(unit: Unit, value: Temporal) -> R<i128> {
    let (field, kind) = match value {
        Temporal::Date(days) => (timestamp_field(unit, i64::from(check_date(days.into())?) * DAY), "a date"),
        Temporal::Timestamp(micros) => (timestamp_field(unit, check_timestamp(micros)?), "a timestamp"),
        Temporal::Time(micros) if unit == Unit::Epoch => return Ok(micros.into()),
        Temporal::Time(micros) => (clock_field(unit, micros), "a time"),
        Temporal::Interval(interval) if unit == Unit::Epoch => return Ok(interval_epoch(interval)),
        Temporal::Interval(interval) => (interval_field(unit, interval), "an interval"),
    };
    field.map(i128::from).ok_or_else(|| format!("{kind} has no field `{}`", unit.name()))
}

/// The field as a double. The steps are PostgreSQL's, since each one rounds.
#[inline]
pub fn date_part(unit: Unit, value: Temporal) -> R<f64> {
    const PER_SECOND: f64 = SECOND as f64;
    let digits = extract(unit, value)?;
    let whole_seconds = (digits / i128::from(SECOND)) as f64;
    let micros = (digits % i128::from(SECOND)) as f64;
    Ok(match (unit, value) {
        (Unit::Second, _) => whole_seconds + micros / PER_SECOND,
        (Unit::Millisecond, _) => whole_seconds * 1000.0 + micros / 1000.0,
        (Unit::Epoch, Temporal::Interval(Interval { months, days, micros })) => {
            let day = (DAY / SECOND) as f64;
            let of_years = 365.25 * day * f64::from(months / 12);
            let of_months = 30.0 * day * f64::from(months % 12);
            micros as f64 / PER_SECOND + of_years + of_months + day * f64::from(days)
        }
        (Unit::Epoch, _) => digits as f64 / PER_SECOND,
        _ => digits as f64,
    })
}

#[inline]
fn clock_field(unit: Unit, micros: i64) -> Option<i64> {
    Some(match unit {
        Unit::Nanosecond => micros % MINUTE * 1000,
        // These differ only in where the point is.
        Unit::Microsecond | Unit::Millisecond | Unit::Second => micros % MINUTE,
        Unit::Minute => micros % HOUR / MINUTE,
        Unit::Hour => micros / HOUR,
        _ => return None,
    })
}

#[inline]
fn timestamp_field(unit: Unit, micros: i64) -> Option<i64> {
    let days = micros.div_euclid(DAY);
    Some(match unit {
        Unit::Epoch => micros,
        Unit::Day => civil(days).2,
        Unit::Week => iso_week(days).1,
        Unit::Month => civil(days).1,
        Unit::Quarter => (civil(days).1 + 2) / 3,
        Unit::Year => civil(days).0,
        Unit::Decade => civil(days).0 / 10,
        Unit::Century => (civil(days).0 + 99) / 100,
        Unit::Millennium => (civil(days).0 + 999) / 1000,
        Unit::IsoYear => iso_week(days).0,
        Unit::DayOfYear => day_of_year(days),
        Unit::DayOfWeek => weekday(days),
        Unit::DayOfWeekFrom1 => weekday(days) + 1,
        Unit::IsoDayOfWeek => days - monday(days) + 1,
        Unit::IsoDayOfWeekFrom0 => days - monday(days),
        Unit::Timezone => 0,
        _ => return clock_field(unit, micros.rem_euclid(DAY)),
    })
}

fn interval_field(unit: Unit, interval: Interval) -> Option<i64> {
    let months = i64::from(interval.months);
    match unit {
        Unit::Day => Some(interval.days.into()),
        Unit::Month => Some(months % 12),
        Unit::Quarter => Some(months % 12 / 3 + 1),
        _ => months_in(unit).map(|length| months / length).or_else(|| clock_field(unit, interval.micros)),
    }
}

/// Here a year has 365.25 days, which is 5.25 more than its twelve months.
fn interval_epoch(interval: Interval) -> i128 {
    interval.span() + i128::from(interval.months / 12) * i128::from(5 * DAY + 6 * HOUR)
}

fn months_in(unit: Unit) -> Option<i64> {
    Some(match unit {
        Unit::Month => 1,
        Unit::Quarter => 3,
        Unit::Year => 12,
        Unit::Decade => 120,
        Unit::Century => 1200,
        Unit::Millennium => 12_000,
        _ => return None,
    })
}

/// The length of a unit that is shorter than a day.
fn micros_in(unit: Unit) -> Option<i64> {
    Some(match unit {
        Unit::Microsecond => 1,
        Unit::Millisecond => 1000,
        Unit::Second => SECOND,
        Unit::Minute => MINUTE,
        Unit::Hour => HOUR,
        _ => return None,
    })
}

#[cold]
fn cannot_truncate(kind: &str, unit: Unit) -> String {
    format!("{kind} cannot be truncated to `{}`; use a unit such as `hour`, `day` or `month`", unit.name())
}

/// `date_trunc`.
#[inline]
pub fn truncate(unit: Unit, timestamp: i64) -> R<i64> {
    let days = check_timestamp(timestamp)?.div_euclid(DAY);
    let first_day = match unit {
        // Each length is spelled out, since dividing by a constant is several times faster.
        Unit::Microsecond => return Ok(timestamp),
        Unit::Millisecond => return Ok(timestamp - timestamp.rem_euclid(1000)),
        Unit::Second => return Ok(timestamp - timestamp.rem_euclid(SECOND)),
        Unit::Minute => return Ok(timestamp - timestamp.rem_euclid(MINUTE)),
        Unit::Hour => return Ok(timestamp - timestamp.rem_euclid(HOUR)),
        Unit::Day => days,
        Unit::Week => monday(days),
        Unit::Month => days - civil(days).2 + 1,
        Unit::Quarter => {
            let (year, month, _) = civil(days);
            days_of(year, month - (month - 1) % 3, 1)
        }
        Unit::Year => days_of(civil(days).0, 1, 1),
        Unit::Decade => days_of(civil(days).0 / 10 * 10, 1, 1),
        Unit::Century => days_of((civil(days).0 - 1) / 100 * 100 + 1, 1, 1),
        Unit::Millennium => days_of((civil(days).0 - 1) / 1000 * 1000 + 1, 1, 1),
        _ => return Err(cannot_truncate("a timestamp", unit)),
    };
    check_timestamp(first_day * DAY)
}

/// `date_trunc` with a zone: the instant at which the local hour, day and so on began.
pub fn truncate_in(unit: Unit, timestamp: i64, zone: Zone) -> R<i64> {
    let local = zone.to_local(timestamp)?;
    let start = truncate(unit, local)?;
    // Below a day the offset is kept, so an hour that the clocks repeat is two hours.
    if micros_in(unit).is_some() { check_timestamp(timestamp - (local - start)) } else { zone.to_instant(start) }
}

/// `date_trunc` of an interval, towards zero.
pub fn truncate_interval(unit: Unit, interval: Interval) -> R<Interval> {
    let Interval { months, micros, .. } = interval;
    if let Some(length) = months_in(unit) {
        return Ok(Interval { months: months - months % length as i32, days: 0, micros: 0 });
    }
    if unit == Unit::Day {
        return Ok(Interval { micros: 0, ..interval });
    }
    let length = micros_in(unit).ok_or_else(|| cannot_truncate("an interval", unit))?;
    Ok(Interval { micros: micros - micros % length, ..interval })
}

/// `date_bin`: the last time, not after `timestamp`, that is a whole number of strides from `origin`.
#[inline]
pub fn bin(stride: Interval, timestamp: i64, origin: i64) -> R<i64> {
    let elapsed = check_timestamp(timestamp)? - check_timestamp(origin)?;
    let length = stride.span();
    if length <= 0 {
        return Err("the stride of `date_bin` must be greater than zero".into());
    }
    if stride.months != 0 {
        return bin_months(stride, timestamp, origin);
    }
    let length = i64::try_from(length).map_err(|_| out_of_range())?;
    check_timestamp(timestamp.saturating_sub(elapsed.rem_euclid(length)))
}

fn bin_months(stride: Interval, timestamp: i64, origin: i64) -> R<i64> {
    if stride.days != 0 || stride.micros != 0 {
        return Err("the stride of `date_bin` cannot mix months with days or smaller units".into());
    }
    let month_number = |micros: i64| {
        let (year, month, _) = civil(micros.div_euclid(DAY));
        year * 12 + month
    };
    let start =
        |months| add_months(origin.div_euclid(DAY), months).saturating_mul(DAY).saturating_add(origin.rem_euclid(DAY));
    let length = i64::from(stride.months);
    let months = (month_number(timestamp) - month_number(origin)).div_euclid(length) * length;
    let candidate = start(months);
    check_timestamp(if candidate <= timestamp { candidate } else { start(months - length) })
}
