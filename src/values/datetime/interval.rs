//! Intervals and their arithmetic. Months, days and microseconds are kept apart, and may differ in sign.

use std::fmt;

use super::calendar::{
    DAY, HOUR, MINUTE, R, add_months, check_timestamp, civil, clock, days_in_month, out_of_range, rounded,
};

/// PostgreSQL's `interval`. It has no `Eq`, because SQL compares intervals by [`Interval::span`].
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

pub(super) fn too_long() -> String {
    "the interval is out of range".into()
}

/// Moves one `size` from `large` to `small` if their signs are opposed.
fn align(large: i128, small: i128, size: i128) -> (i128, i128) {
    let sign = large.signum();
    if sign * small < 0 { (large - sign, small + sign * size) } else { (large, small) }
}

impl Interval {
    pub(super) fn of(months: i128, days: i128, micros: i128) -> R<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Self { months, days, micros }),
            _ => Err(too_long()),
        }
    }

    fn parts(self) -> (i128, i128, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    /// `make_interval`.
    pub fn make(years: i64, months: i64, weeks: i64, days: i64, hours: i64, minutes: i64, seconds: f64) -> R<Self> {
        let wide = i128::from;
        let micros = rounded(seconds * 1e6).ok_or_else(too_long)?;
        let micros = wide(hours) * wide(HOUR) + wide(minutes) * wide(MINUTE) + wide(micros);
        Self::of(wide(years) * 12 + wide(months), wide(weeks) * 7 + wide(days), micros)
    }

    /// One timestamp minus another, in days and microseconds.
    pub fn between(later: i64, earlier: i64) -> Self {
        let micros = later.saturating_sub(earlier);
        Self { months: 0, days: (micros / DAY) as i32, micros: micros % DAY }
    }

    /// `age`: the difference field by field, where a borrowed month is as long as that of the earlier time.
    pub fn age(later: i64, earlier: i64) -> R<Self> {
        if check_timestamp(later)? < check_timestamp(earlier)? {
            return Self::age(earlier, later)?.negated();
        }
        let (to_year, to_month, to_day) = civil(later.div_euclid(DAY));
        let (year, month, day) = civil(earlier.div_euclid(DAY));
        let micros = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
        let days = to_day - day + micros.div_euclid(DAY);
        let length = days_in_month(year, month);
        let (borrowed, days) = if days < 0 { (1, days + length) } else { (0, days) };
        let months = (to_year - year) * 12 + to_month - month - borrowed;
        Self::of(months.into(), days.into(), micros.rem_euclid(DAY).into())
    }

    /// The sum, part by part.
    pub fn plus(self, other: Self) -> R<Self> {
        let (months, days, micros) = self.parts();
        let (more_months, more_days, more_micros) = other.parts();
        Self::of(months + more_months, days + more_days, micros + more_micros)
    }

    /// Each part with the other sign.
    pub fn negated(self) -> R<Self> {
        let (months, days, micros) = self.parts();
        Self::of(-months, -days, -micros)
    }

    /// `interval * factor`.
    pub fn times(self, factor: f64) -> R<Self> {
        self.scaled(|part| part * factor)
    }

    /// `interval / divisor`.
    pub fn divided_by(self, divisor: f64) -> R<Self> {
        if divisor == 0.0 {
            return Err(crate::values::DIVISION_BY_ZERO.into());
        }
        self.scaled(|part| part / divisor)
    }

    /// Fractions of months become days, and those of days become time. The order of steps decides the last digit.
    fn scaled(self, scale: impl Fn(f64) -> f64) -> R<Self> {
        let six_places = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let whole = |value: f64| rounded(value.trunc()).map(i128::from).ok_or_else(too_long);
        let months = scale(self.months.into());
        let days = scale(self.days.into());
        let month_days = six_places(months.fract() * 30.0);
        let seconds = six_places((days.fract() + month_days - month_days.trunc()) * 86_400.0);
        let micros = rounded(scale(self.micros as f64) + seconds % 86_400.0 * 1e6).ok_or_else(too_long)?;
        Self::of(whole(months)?, whole(days)? + whole(month_days)? + whole(seconds / 86_400.0)?, micros.into())
    }

    /// The length in microseconds, with months of 30 days.
    pub fn span(self) -> i128 {
        let (months, days, micros) = self.parts();
        (months * 30 + days) * i128::from(DAY) + micros
    }

    /// `justify_days`: each 30 days become a month.
    pub fn justify_days(self) -> R<Self> {
        let (months, days, micros) = self.parts();
        let (months, days) = align(months + days / 30, days % 30, 30);
        Self::of(months, days, micros)
    }

    /// `justify_hours`: each 24 hours become a day.
    pub fn justify_hours(self) -> R<Self> {
        let (months, days, micros) = self.parts();
        let day = i128::from(DAY);
        let (days, micros) = align(days + micros / day, micros % day, day);
        Self::of(months, days, micros)
    }

    /// `justify_interval`: both, with one sign for all the parts.
    pub fn justify(self) -> R<Self> {
        let day = i128::from(DAY);
        let span = self.span();
        Self::of(span / day / 30, span / day % 30, span % day)
    }

    /// `timestamp + interval`: the months are added first.
    #[inline]
    pub fn add_to(self, timestamp: i64) -> R<i64> {
        let mut days = i64::from(self.days);
        if self.months != 0 {
            let date = timestamp.div_euclid(DAY);
            days += add_months(date, self.months.into()) - date;
        }
        let sum = days.checked_mul(DAY).and_then(|days| timestamp.checked_add(days)?.checked_add(self.micros));
        check_timestamp(sum.ok_or_else(out_of_range)?)
    }

    /// `time + interval`, which wraps at midnight.
    pub fn add_to_time(self, time: i64) -> i64 {
        (time % DAY + self.micros % DAY).rem_euclid(DAY)
    }
}

/// A time of day or the time in an interval, written without its sign or trailing zeros.
pub(super) struct Clock(pub i64);

impl fmt::Display for Clock {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (hours, minutes, seconds, micros) = clock(self.0);
        write!(out, "{:02}:{:02}:{:02}", hours.abs(), minutes.abs(), seconds.abs())?;
        if micros == 0 {
            return Ok(());
        }
        let mut fraction = micros.abs();
        let mut width = 6;
        while fraction % 10 == 0 {
            fraction /= 10;
            width -= 1;
        }
        write!(out, ".{fraction:0width$}")
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // A positive part that follows a negative one shows its sign.
        let lead = |previous: i32, negative: bool| match (previous, negative) {
            (0, false) => "",
            (0, true) => "-",
            (_, true) => " -",
            (..0, false) => " +",
            (_, false) => " ",
        };
        let mut previous = 0;
        for (count, name) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                let plural = if count == 1 { "" } else { "s" };
                write!(out, "{}{} {name}{plural}", lead(previous, count < 0), count.unsigned_abs())?;
                previous = count;
            }
        }
        if previous == 0 || self.micros != 0 {
            write!(out, "{}{}", lead(previous, self.micros < 0), Clock(self.micros))?;
        }
        Ok(())
    }
}
