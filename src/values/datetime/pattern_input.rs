//! `to_timestamp` and `to_date` with PostgreSQL's patterns.
//!
//! As there, separators match loosely, text may end before the pattern does, and text left over is ignored.

use super::calendar::{
    DAY, HOUR, MINUTE, MONTHS, R, SECOND, WEEKDAYS, check_date, check_timestamp, clock, days_of, make_date, monday,
    round_micros,
};
use super::pattern::{Field, Kind, Piece, is_separator};
use super::scan::{Scanner, quoted};

/// What the text gave. As in PostgreSQL, a field that is 0 counts as missing.
#[derive(Default)]
struct Found {
    year: i64,
    month: i64,
    day: i64,
    day_of_year: i64,
    iso_week: i64,
    iso_weekday: i64,
    hour: i64,
    minute: i64,
    second: i64,
    second_of_day: i64,
    millis: i64,
    micros: i64,
    zone_hours: i64,
    zone_minutes: i64,
    is_west: bool,
    is_afternoon: bool,
    has_12_hours: bool,
    has_iso_date: bool,
    has_ordinary_date: bool,
    places: Option<u32>,
}

pub(super) fn read_date(pieces: &[Piece], text: &str) -> R<i32> {
    Ok(read(pieces, text)?.0)
}

pub(super) fn read_timestamp(pieces: &[Piece], text: &str) -> R<i64> {
    let (date, time, places) = read(pieces, text)?;
    check_timestamp(round_micros(i64::from(date) * DAY + time, places))
}

/// The date, the microseconds from its start in UTC, and the places to round them to.
fn read(pieces: &[Piece], whole: &str) -> R<(i32, i64, u32)> {
    let mut text = Scanner(whole);
    let mut found = Found::default();
    // How many more characters were skipped than the pattern asked for.
    let mut surplus = 0;
    for (index, piece) in pieces.iter().enumerate() {
        if text.is_done() {
            break;
        }
        if index == 0 || matches!(piece, Piece::Field(_)) {
            surplus += text.spaces() as isize;
        }
        match piece {
            Piece::Separator(_) => surplus -= isize::from(text.take_if(is_separator).is_none()),
            Piece::Literal(_) if surplus > 0 => surplus -= 1,
            Piece::Literal(_) => _ = text.take_any(),
            Piece::Field(field) => {
                if field.kind == Kind::ZoneHours {
                    let was_skipped = surplus > 0 && whole[..whole.len() - text.0.len()].ends_with('-');
                    found.is_west = text.sign().map_or(was_skipped, |sign| sign < 0);
                    text.spaces();
                }
                let is_fixed = field.padded && field.ordinal.is_none() && pieces.get(index + 1).is_some_and(is_numeric);
                if !found.read_field(field, is_fixed, &mut text)? {
                    return Err(format!("{} has no valid value for `{}` in the pattern", quoted(whole), field.name));
                }
                surplus = text.spaces() as isize;
            }
        }
    }
    let time = found.time().ok_or_else(|| format!("the time in {} does not exist", quoted(whole)))?;
    Ok((found.date(whole)?, time, found.places.unwrap_or(6)))
}

/// Whether the piece starts with a digit, so that a number before it must have its full width.
fn is_numeric(piece: &Piece) -> bool {
    match piece {
        Piece::Field(field) => {
            !field.kind.is_word() && !matches!(field.kind, Kind::Fraction(_) | Kind::ZoneHours | Kind::Offset)
        }
        Piece::Separator(letter) | Piece::Literal(letter) => letter.is_ascii_digit(),
    }
}

/// A number of `width` digits, or of as many as there are, and how many those were.
fn number(text: &mut Scanner, width: Option<usize>) -> Option<(i64, u32)> {
    let digits = match width {
        Some(width) => {
            let (digits, rest) = text.0.split_at_checked(width)?;
            text.0 = rest;
            Some(digits).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_digit()))?
        }
        None => text.digits(),
    };
    Some((digits.parse::<i32>().ok()?.into(), digits.len().try_into().ok()?))
}

/// Reads one of `names`, or its first three letters, and gives its number from 1.
fn name(text: &mut Scanner, names: &[&str], is_short: bool) -> Option<i64> {
    let index = names.iter().position(|name| text.eat_word(if is_short { &name[..3] } else { name }))?;
    Some(index as i64 + 1)
}

/// Fails if the field was given before with another value.
fn set(field: &mut i64, value: Option<i64>) -> bool {
    value.is_some_and(|value| [0, value].contains(&std::mem::replace(field, value)))
}

impl Found {
    /// Gives whether the text had the field.
    fn read_field(&mut self, field: &Field, is_fixed: bool, text: &mut Scanner) -> R<bool> {
        let kind = field.kind;
        self.has_12_hours |= matches!(kind, Kind::Hour12 | Kind::Meridiem);
        self.has_iso_date |= matches!(kind, Kind::IsoYear(_) | Kind::IsoWeek | Kind::IsoWeekday);
        self.has_ordinary_date |= matches!(
            kind,
            Kind::Year(_)
                | Kind::Month
                | Kind::MonthName
                | Kind::ShortMonthName
                | Kind::Day
                | Kind::DayOfYear
                | Kind::Weekday
        );
        let (target, width) = match kind {
            Kind::Meridiem => {
                let words = if field.name.contains('.') { ["a.m.", "p.m."] } else { ["am", "pm"] };
                let half = name(text, &words, false);
                self.is_afternoon = half == Some(2);
                return Ok(half.is_some());
            }
            Kind::MonthName | Kind::ShortMonthName => {
                return Ok(set(&mut self.month, name(text, &MONTHS, kind == Kind::ShortMonthName)));
            }
            Kind::DayName | Kind::ShortDayName => {
                let day = name(text, &WEEKDAYS, kind == Kind::ShortDayName);
                return Ok(set(&mut self.iso_weekday, day.map(|from_sunday| (from_sunday + 5) % 7 + 1)));
            }
            Kind::Year(digits) | Kind::IsoYear(digits) => (&mut self.year, digits),
            Kind::Month => (&mut self.month, 2),
            Kind::Day => (&mut self.day, 2),
            Kind::DayOfYear => (&mut self.day_of_year, 3),
            Kind::IsoWeek => (&mut self.iso_week, 2),
            Kind::IsoWeekday => (&mut self.iso_weekday, 1),
            Kind::Weekday | Kind::Quarter => (&mut 0, 1),
            Kind::Hour12 | Kind::Hour24 => (&mut self.hour, 2),
            Kind::Minute => (&mut self.minute, 2),
            Kind::Second => (&mut self.second, 2),
            Kind::SecondOfDay => (&mut self.second_of_day, field.name.len() as u32),
            Kind::Millisecond => (&mut self.millis, 3),
            Kind::Microsecond => (&mut self.micros, 6),
            Kind::Fraction(digits) => {
                self.places = Some(digits);
                (&mut self.micros, digits)
            }
            Kind::ZoneHours => (&mut self.zone_hours, 2),
            Kind::ZoneMinutes => (&mut self.zone_minutes, 2),
            Kind::ZoneName | Kind::Offset => {
                return Err(format!(
                    "the pattern `{}` is only for `to_char`; read an offset with `TZH:TZM`",
                    field.name
                ));
            }
            _ => return Err(format!("the pattern `{}` is only for `to_char`", field.name)),
        };
        let value = number(text, is_fixed.then_some(width as usize)).and_then(|(value, digits)| match kind {
            Kind::Year(..4) | Kind::IsoYear(..4) if digits < 4 => Some(nearest_year(value)),
            Kind::Millisecond => Some(value * 10_i64.pow(3_u32.saturating_sub(digits))),
            Kind::Microsecond | Kind::Fraction(_) => Some(value * 10_i64.pow(6_u32.saturating_sub(digits))),
            Kind::IsoWeekday => Some(value).filter(|day| (1..=7).contains(day)),
            _ => Some(value),
        });
        if field.ordinal.is_some() && !matches!(kind, Kind::ZoneHours | Kind::ZoneMinutes) {
            text.take_any();
            text.take_any();
        }
        Ok(set(target, value))
    }

    fn time(&self) -> Option<i64> {
        let given_or = |given, otherwise| if given == 0 { otherwise } else { given };
        let (hour, minute, second, _) = clock(self.second_of_day * SECOND);
        let mut hour = given_or(self.hour, hour);
        let minute = given_or(self.minute, minute);
        let second = given_or(self.second, second);
        if self.has_12_hours {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * i64::from(self.is_afternoon))?;
        }
        let micros = self.millis * 1000 + self.micros;
        if hour > 23 || minute > 59 || second > 59 || micros >= SECOND || self.zone_hours > 15 || self.zone_minutes > 59
        {
            return None;
        }
        let offset = self.zone_hours * HOUR + self.zone_minutes * MINUTE;
        Some(hour * HOUR + minute * MINUTE + second * SECOND + micros + if self.is_west { offset } else { -offset })
    }

    fn date(&self, text: &str) -> R<i32> {
        if self.year == 0 {
            return Err(format!("{} gives no year; the pattern needs one, such as `YYYY`", quoted(text)));
        }
        if self.has_iso_date {
            if self.has_ordinary_date || !(1..=53).contains(&self.iso_week) {
                return Err(
                    "an ISO date needs `IYYY` and a week `IW` from 1 to 53, without `YYYY`, `MM` or `DD`".into()
                );
            }
            return check_date(
                monday(days_of(self.year, 1, 4)) + (self.iso_week - 1) * 7 + self.iso_weekday.max(1) - 1,
            );
        }
        let date = make_date(self.year, self.month.max(1), self.day.max(1))?;
        if self.day_of_year == 0 {
            return Ok(date);
        }
        let date = i64::from(date) + self.day_of_year - 1;
        if self.month != 0 || self.day != 0 || date >= days_of(self.year + 1, 1, 1) {
            return Err(format!("`DDD` in {} must be a day of the year, without `MM` or `DD`", quoted(text)));
        }
        check_date(date)
    }
}

/// The year nearest to 2020 that ends in these digits.
fn nearest_year(digits: i64) -> i64 {
    match digits {
        70..100 => digits + 1900,
        520.. => digits + 1000,
        _ => digits + 2000,
    }
}
