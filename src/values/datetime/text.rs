//! Casts between text and dates, times and timestamps. Only text with one possible meaning is read.

use chrono::{DateTime, SecondsFormat};

use super::calendar::{
    DAY, MONTHS, R, SECOND, WEEKDAYS, check_date, check_time, check_timestamp, civil, make_date, out_of_range,
    time_of_day,
};
use super::interval::Clock;
use super::scan::{Scanner, is_space, quoted};
use super::zone::Zone;

/// `2026-01-31`.
pub fn date_text(days: i32) -> R<String> {
    let (year, month, day) = civil(check_date(days.into())?.into());
    Ok(format!("{year:04}-{month:02}-{day:02}"))
}

/// `12:30:00.5`.
pub fn time_text(micros: i64) -> String {
    Clock(micros).to_string()
}

/// `2026-01-31T12:30:00.500Z`.
pub fn timestamp_text(micros: i64) -> R<String> {
    let at = DateTime::from_timestamp_micros(check_timestamp(micros)?).ok_or_else(out_of_range)?;
    Ok(at.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}

/// The date as written: a time and a zone after it are checked, and then ignored.
pub fn parse_date(text: &str) -> R<i32> {
    let (date, _, zone) = timestamp(text).ok_or_else(|| invalid(text, "date", "2026-01-31"))?;
    optional_zone(zone)?;
    make_date(date.0, date.1, date.2)
}

/// The time as written: a date before it and a zone after it are checked, and then ignored.
pub fn parse_time(text: &str) -> R<i64> {
    let (micros, zone) = if let Some((date, Some(micros), zone)) = timestamp(text) {
        make_date(date.0, date.1, date.2)?;
        (micros, zone)
    } else {
        let mut rest = Scanner(text.trim_matches(is_space));
        rest.eat_word("t");
        (time(&mut rest).ok_or_else(|| invalid(text, "time", "12:30:00"))?, rest.0)
    };
    optional_zone(zone)?;
    check_time(micros)
}

/// The instant, taking the text to be in UTC unless it has a zone.
pub fn parse_timestamp(text: &str) -> R<i64> {
    let (date, micros, zone) = timestamp(text).ok_or_else(|| invalid(text, "timestamp", "2026-01-31T12:30:00Z"))?;
    let local = i64::from(make_date(date.0, date.1, date.2)?) * DAY + micros.unwrap_or(0);
    match optional_zone(zone)? {
        Some(zone) => zone.to_instant(local),
        None => check_timestamp(local),
    }
}

fn invalid(text: &str, kind: &str, example: &str) -> String {
    format!("{} is not a {kind}; write it like {example}", quoted(text))
}

fn optional_zone(text: &str) -> R<Option<Zone>> {
    let name = text.trim_start_matches(is_space);
    if name.is_empty() { Ok(None) } else { Zone::parse_with_iso_offset(name).map(Some) }
}

/// A year, a month and a day, not yet checked.
type Civil = (i64, i64, i64);

/// The date, the time if there is one, and the text after them.
fn timestamp(text: &str) -> Option<(Civil, Option<i64>, &str)> {
    let mut text = Scanner(text.trim_matches(is_space));
    if text.0.eq_ignore_ascii_case("epoch") {
        return Some(((1970, 1, 1), None, ""));
    }
    let date = date(&mut text)?;
    let is_apart = !gap(&mut text).is_empty();
    let mut clock = text;
    let has_t = clock.eat_word("t");
    if (has_t || is_apart) && clock.peek().is_some_and(|next| next.is_ascii_digit()) {
        return Some((date, Some(time(&mut clock)?), clock.0));
    }
    // In `2026-01-31-05`, the end is not clearly an offset.
    (is_apart || text.peek() != Some('-')).then_some((date, None, text.0))
}

fn gap<'a>(text: &mut Scanner<'a>) -> &'a str {
    text.take_while(|letter| is_space(letter) || letter == ',')
}

/// Reads one of `names`, whole or as three letters, and gives its number from 1.
fn name(text: &mut Scanner, names: &[&str]) -> Option<i64> {
    let mut rest = *text;
    let word = rest.letters();
    let found = names.iter().position(|name| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]));
    let index = found?;
    *text = rest;
    Some(index as i64 + 1)
}

fn number(text: &mut Scanner, least_digits: usize, most_digits: usize) -> Option<i64> {
    let digits = text.digits();
    if (least_digits..=most_digits).contains(&digits.len()) { digits.parse().ok() } else { None }
}

/// Reads `2026-01-31`, `20260131`, `2026-Jan-31`, `31 Jan 2026` or `January 31, 2026`.
fn date(text: &mut Scanner) -> Option<Civil> {
    let separator = |text: &mut Scanner| {
        (text.take_if(|letter| matches!(letter, '-' | '/')).is_some() || !gap(text).is_empty()).then_some(())
    };
    if !text.peek()?.is_ascii_digit() && name(text, &WEEKDAYS).is_some() {
        gap(text);
    }
    if !text.peek()?.is_ascii_digit() {
        let month = name(text, &MONTHS)?;
        separator(text)?;
        let day = number(text, 1, 2)?;
        separator(text)?;
        return Some((number(text, 4, 4)?, month, day));
    }
    let digits = text.digits();
    let first: i64 = digits.parse().ok()?;
    match digits.len() {
        1 | 2 => {
            separator(text)?;
            let month = name(text, &MONTHS)?;
            separator(text)?;
            Some((number(text, 4, 4)?, month, first))
        }
        4 | 5 => {
            let mark = text.take_if(|letter| matches!(letter, '-' | '/' | '.' | ' '))?;
            let month = if text.peek()?.is_ascii_digit() { number(text, 1, 2)? } else { name(text, &MONTHS)? };
            text.expect(mark)?;
            Some((first, month, number(text, 1, 2)?))
        }
        8 => Some((first / 10_000, first / 100 % 100, first % 100)),
        _ => None,
    }
}

/// Reads `12:30`, `12:30:00.5`, `1230` or `123000.5`, and `am` or `pm` after it.
fn time(text: &mut Scanner) -> Option<i64> {
    let digits = text.digits();
    let first: i64 = digits.parse().ok()?;
    let (mut hour, minute, second) = match digits.len() {
        1 | 2 => {
            text.expect(':')?;
            let minute = number(text, 1, 2)?;
            (first, minute, if text.eat(':') { Some(number(text, 1, 2)?) } else { None })
        }
        4 => (first / 100, first % 100, None),
        6 => (first / 10_000, first / 100 % 100, Some(first % 100)),
        _ => return None,
    };
    let micros = second.map_or(0, |second| second * SECOND + text.fraction_micros().unwrap_or(0));
    let mut rest = *text;
    rest.spaces();
    let word = rest.letters();
    if let Some(half) = ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half)) {
        if hour > 12 {
            return None;
        }
        hour = hour % 12 + 12 * half as i64;
        *text = rest;
    }
    time_of_day(hour, minute, micros)
}
