//! The Gregorian calendar, and the range of years that a result may have.
//!
//! The arithmetic is in `i64`, so that a step on the way to a result may be far outside that range.

pub(super) type R<T> = Result<T, String>;

// Lengths, in microseconds.
pub(super) const SECOND: i64 = 1_000_000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

const FIRST_DAY: i64 = days_of(1, 1, 1);
const END_DAY: i64 = days_of(10_000, 1, 1);
/// PostgreSQL counts from the year 2000, which shows in how it rounds.
const YEAR_2000: i64 = days_of(2000, 1, 1) * DAY;
const DAYS_IN_400_YEARS: i64 = 146_097;
/// Days from 1 March of the year 0 to 1970. In years that begin in March, the leap day comes last.
const MARCH_OF_YEAR_0: i64 = 719_468;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[cold]
pub(super) fn out_of_range() -> String {
    "the time is outside the years 1 to 9999".into()
}

/// The date, if it is in the years 1 to 9999.
#[inline]
pub fn check_date(days: i64) -> R<i32> {
    if (FIRST_DAY..END_DAY).contains(&days) { Ok(days as i32) } else { Err(out_of_range()) }
}

/// The timestamp, if it is in the years 1 to 9999.
#[inline]
pub fn check_timestamp(micros: i64) -> R<i64> {
    if (FIRST_DAY * DAY..END_DAY * DAY).contains(&micros) { Ok(micros) } else { Err(out_of_range()) }
}

#[inline]
pub(super) const fn days_of(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - MARCH_OF_YEAR_0
}

/// The year, month and day.
#[inline]
pub(super) fn civil(days: i64) -> (i64, i64, i64) {
    let quarter_days = 4 * (days + MARCH_OF_YEAR_0) + 3;
    let century = quarter_days.div_euclid(DAYS_IN_400_YEARS);
    let in_century = quarter_days.rem_euclid(DAYS_IN_400_YEARS) as u32 | 3;
    let year = century * 100 + i64::from(in_century / 1461);
    let in_year = in_century % 1461 / 4;
    let month = (5 * in_year + 2) / 153;
    let day = i64::from(in_year - (153 * month + 2) / 5 + 1);
    let month = i64::from(month);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

pub(super) fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => days_of(year, 3, 1) - days_of(year, 2, 1),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// From 0 for Sunday.
pub(super) fn weekday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

/// The Monday that begins the date's week.
pub(super) fn monday(days: i64) -> i64 {
    days - (days + 3).rem_euclid(7)
}

pub(super) fn day_of_year(days: i64) -> i64 {
    days - days_of(civil(days).0, 1, 1) + 1
}

/// The ISO year and week: a week belongs to the year of its Thursday.
pub(super) fn iso_week(days: i64) -> (i64, i64) {
    let thursday = monday(days) + 3;
    let year = civil(thursday).0;
    (year, (thursday - days_of(year, 1, 1)) / 7 + 1)
}

/// The same day of another month, or the last day of that month if it is too short.
pub(super) fn add_months(days: i64, months: i64) -> i64 {
    let (year, month, day) = civil(days);
    let months = year * 12 + month - 1 + months;
    let year = months.div_euclid(12);
    let month = months.rem_euclid(12) + 1;
    days_of(year, month, day.min(days_in_month(year, month)))
}

/// The hours, minutes, seconds and microseconds, each with the sign of the whole.
pub(super) fn clock(micros: i64) -> (i64, i64, i64, i64) {
    (micros / HOUR, micros % HOUR / MINUTE, micros % MINUTE / SECOND, micros % SECOND)
}

/// Rounds a timestamp to `places` digits of a second. Halves go away from the start of the year 2000.
pub fn round_micros(micros: i64, places: u32) -> i64 {
    let step = 10_i64.pow(6 - places.min(6));
    let half = if micros >= YEAR_2000 { step / 2 } else { (step - 1) / 2 };
    let raised = micros.saturating_add(half);
    raised.saturating_sub(raised.rem_euclid(step))
}

/// `make_date`.
pub fn make_date(year: i64, month: i64, day: i64) -> R<i32> {
    if !(1..=9999).contains(&year) {
        return Err(out_of_range());
    }
    if !(1..=12).contains(&month) || !(1..=days_in_month(year, month)).contains(&day) {
        return Err(format!("the date {year:04}-{month:02}-{day:02} does not exist"));
    }
    check_date(days_of(year, month, day))
}

/// Microseconds since midnight, up to and including 24:00. A leap second is the start of the next minute.
pub(super) fn time_of_day(hour: i64, minute: i64, micros: i64) -> Option<i64> {
    if !(0..=24).contains(&hour) || !(0..60).contains(&minute) || !(0..=MINUTE).contains(&micros) {
        return None;
    }
    Some(hour * HOUR + minute * MINUTE + micros).filter(|time| *time <= DAY)
}

pub(super) fn check_time(micros: i64) -> R<i64> {
    if micros < DAY { Ok(micros) } else { Err("a time must be before 24:00; write midnight as 00:00".into()) }
}

/// The nearest integer, if it fits.
pub(super) fn rounded(value: f64) -> Option<i64> {
    let value = value.round_ties_even();
    (i64::MIN as f64..i64::MAX as f64).contains(&value).then_some(value as i64)
}

fn time_of_parts(hour: i64, minute: i64, second: f64) -> R<i64> {
    let time = rounded(second * 1e6).and_then(|micros| time_of_day(hour, minute, micros));
    time.ok_or_else(|| format!("the time {hour:02}:{minute:02}:{second:?} does not exist"))
}

/// `make_time`.
pub fn make_time(hour: i64, minute: i64, second: f64) -> R<i64> {
    check_time(time_of_parts(hour, minute, second)?)
}

/// `make_timestamp`.
pub fn make_timestamp(year: i64, month: i64, day: i64, hour: i64, minute: i64, second: f64) -> R<i64> {
    check_timestamp(i64::from(make_date(year, month, day)?) * DAY + time_of_parts(hour, minute, second)?)
}

/// `to_timestamp` of a number of seconds since 1970.
pub fn from_seconds(seconds: f64) -> R<i64> {
    let since_2000 = rounded((seconds - (YEAR_2000 / SECOND) as f64) * 1e6).ok_or_else(out_of_range)?;
    check_timestamp(since_2000.saturating_add(YEAR_2000))
}
