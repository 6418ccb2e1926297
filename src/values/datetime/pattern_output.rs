//! `to_char` with PostgreSQL's patterns.

use super::calendar::{
    DAY, MONTHS, R, SECOND, WEEKDAYS, check_date, check_timestamp, civil, clock, day_of_year, iso_week, monday, weekday,
};
use super::fields::Temporal;
use super::pattern::{Field, Kind, Piece};

const ROMAN_MONTHS: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// A value's fields. Those of an interval may be negative.
struct Parts {
    /// None for a time or an interval.
    date: Option<i64>,
    year: i64,
    month: i64,
    day: i64,
    time: i64,
    has_zone: bool,
}

pub(super) fn write(pieces: &[Piece], value: Temporal, has_zone: bool, out: &mut String) -> R<()> {
    let (date, (year, month, day), time) = match value {
        Temporal::Date(days) => (Some(days.into()), civil(check_date(days.into())?.into()), 0),
        Temporal::Timestamp(micros) => {
            let days = check_timestamp(micros)?.div_euclid(DAY);
            (Some(days), civil(days), micros.rem_euclid(DAY))
        }
        Temporal::Time(micros) => (None, (0, 0, 0), micros),
        Temporal::Interval(interval) => {
            let months = i64::from(interval.months);
            (None, (months / 12, months % 12, interval.days.into()), interval.micros)
        }
    };
    let parts = Parts { date, year, month, day, time, has_zone };
    for piece in pieces {
        match piece {
            Piece::Separator(letter) | Piece::Literal(letter) => out.push(*letter),
            Piece::Field(field) => write_field(field, &parts, out)
                .ok_or_else(|| format!("the pattern `{}` needs a date or a timestamp", field.name))?,
        }
    }
    Ok(())
}

/// Gives `None` if the value lacks the field.
fn write_field(field: &Field, parts: &Parts, out: &mut String) -> Option<()> {
    let &Parts { date, year, month, day, time, .. } = parts;
    if field.kind.is_word() {
        let (word, width) = word(field, parts)?;
        out.extend(field.case.apply(word));
        if field.padded {
            out.extend((word.len()..width).map(|_| ' '));
        }
        return Some(());
    }
    let (hour, minute, second, micros) = clock(time);
    let padded = |width: u32| if field.padded { width } else { 0 };
    // In most fields a minus sign is not counted in the width.
    let signed = |value: i64, width: u32| padded(width + u32::from(value < 0));
    let last_digits = |year: i64, digits: u32| {
        (if digits == 4 { year } else { year % 10_i64.pow(digits) }, if digits == 1 { 0 } else { signed(year, digits) })
    };
    let (value, width) = match field.kind {
        Kind::Hour12 => (if hour % 12 == 0 { 12 } else { hour % 12 }, signed(hour, 2)),
        Kind::Hour24 => (hour, signed(hour, 2)),
        Kind::Minute => (minute, signed(minute, 2)),
        Kind::Second => (second, signed(second, 2)),
        Kind::SecondOfDay => (time / SECOND, 0),
        Kind::Millisecond => (micros / 1000, 3),
        Kind::Microsecond => (micros, 6),
        Kind::Fraction(digits) => (micros / 10_i64.pow(6 - digits), digits),
        Kind::Year(digits) => last_digits(year, digits),
        Kind::Month => (month, signed(month, 2)),
        Kind::Day => (day, padded(2)),
        Kind::IsoYear(digits) => last_digits(iso_week(date?).0, digits),
        Kind::YearWithComma => {
            push_number(date.and(Some(year / 1000))?, 0, out);
            out.push(',');
            (year % 1000, 3)
        }
        Kind::Century => (date.and(Some((year + 99) / 100))?, padded(2)),
        Kind::Quarter => (date.and(Some((month + 2) / 3))?, 0),
        Kind::WeekOfYear => ((day_of_year(date?) + 6) / 7, padded(2)),
        Kind::WeekOfMonth => (date.and(Some((day + 6) / 7))?, 0),
        Kind::IsoWeek => (iso_week(date?).1, padded(2)),
        Kind::DayOfYear => (date.map_or((year * 12 + month) * 30 + day, day_of_year), padded(3)),
        Kind::IsoDayOfYear => (iso_week(date?).1 * 7 + date? - monday(date?) - 6, padded(3)),
        Kind::Weekday => (weekday(date?) + 1, 0),
        Kind::IsoWeekday => (date? - monday(date?) + 1, 0),
        Kind::Julian => (date? + JULIAN_DAY_OF_1970, 0),
        _ => {
            out.push_str(date.and(Some(utc_offset(field)))?);
            return Some(());
        }
    };
    push_number(value, width, out);
    if let Some(case) = field.ordinal {
        out.extend(case.apply(match (value.abs() % 100, value.abs() % 10) {
            (11..=13, _) => "th",
            (_, 1) => "st",
            (_, 2) => "nd",
            (_, 3) => "rd",
            _ => "th",
        }));
    }
    Some(())
}

fn utc_offset(field: &Field) -> &'static str {
    match field.kind {
        Kind::ZoneMinutes => "00",
        Kind::Offset if !field.padded => "+0",
        _ => "+00",
    }
}

/// A field's word, and the width that it is padded to.
fn word(field: &Field, parts: &Parts) -> Option<(&'static str, usize)> {
    let has_points = field.name.contains('.');
    if field.kind == Kind::Meridiem {
        let words = if has_points { ["a.m.", "p.m."] } else { ["am", "pm"] };
        return Some((words[usize::from(parts.time % DAY >= DAY / 2)], 0));
    }
    let day_name = WEEKDAYS[weekday(parts.date?) as usize];
    let month = parts.month as usize - 1;
    Some(match field.kind {
        Kind::MonthName => (MONTHS[month], 9),
        Kind::ShortMonthName => (&MONTHS[month][..3], 0),
        Kind::RomanMonth => (ROMAN_MONTHS[month], 4),
        Kind::DayName => (day_name, 9),
        Kind::ShortDayName => (&day_name[..3], 0),
        Kind::Era => (if has_points { "a.d." } else { "ad" }, 0),
        _ => (if parts.has_zone { "utc" } else { "" }, 0),
    })
}

/// Pads with zeros to `width`, which includes the sign. This is several times faster than `write!`.
fn push_number(value: i64, width: u32, out: &mut String) {
    let mut digits = [b'0'; 20];
    let mut start = digits.len();
    let mut rest = value.unsigned_abs();
    while rest > 0 {
        start -= 1;
        digits[start] += (rest % 10) as u8;
        rest /= 10;
    }
    if value < 0 {
        out.push('-');
    }
    let least = width.saturating_sub((value < 0).into()).max(1) as usize;
    out.extend(digits[start.min(digits.len() - least)..].iter().map(|digit| char::from(*digit)));
}
