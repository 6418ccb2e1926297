//! chrono's patterns, such as `%Y-%m-%d`.

use chrono::format::{Fixed, Item, ParseErrorKind, ParseResult, Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{DateTime, NaiveDateTime, Weekday};

use super::calendar::{DAY, R, SECOND, check_date, check_timestamp, out_of_range};
use super::fields::Temporal;
use super::scan::{Scanner, is_space, quoted};
use super::zone::Zone;

pub(super) struct Strftime {
    items: Vec<Item<'static>>,
    /// Writing with a zone allocates, so it is done only for the patterns that show one.
    shows_zone: bool,
}

impl Strftime {
    pub fn new(pattern: &str) -> R<Self> {
        let items = StrftimeItems::new(pattern).parse_to_owned();
        let items = items.map_err(|_| format!("the pattern {} has an unknown `%` field", quoted(pattern)))?;
        let shows_zone = NaiveDateTime::default().format_with_items(items.iter()).write_to(&mut String::new()).is_err();
        Ok(Self { items, shows_zone })
    }

    pub fn write(&self, value: Temporal, out: &mut String) -> R<()> {
        let micros = match value {
            Temporal::Date(days) => i64::from(check_date(days.into())?) * DAY,
            Temporal::Time(micros) | Temporal::Timestamp(micros) => check_timestamp(micros)?,
            Temporal::Interval(_) => return Err("an interval takes a pattern like `HH24:MI:SS`, not `%` fields".into()),
        };
        let at = DateTime::from_timestamp_micros(micros).ok_or_else(out_of_range)?;
        let items = self.items.iter();
        let formatted = match value {
            Temporal::Time(_) => at.time().format_with_items(items),
            _ if self.shows_zone => at.format_with_items(items),
            _ => at.naive_utc().format_with_items(items),
        };
        formatted.write_to(out).map_err(|_| "the pattern has a `%` field that cannot be written for this value".into())
    }

    /// The date in UTC.
    pub fn read_date(&self, text: &str) -> R<i32> {
        check_date(self.read_timestamp(text)?.div_euclid(DAY))
    }

    pub fn read_timestamp(&self, text: &str) -> R<i64> {
        let mismatch = |error| format!("{} does not match the pattern: {error}", quoted(text));
        let mut parsed = Parsed::new();
        let mut items = &self.items[..];
        let mut rest = Scanner(text);
        let mut zone = None;
        // chrono would skip a zone's name, and so give the wrong instant.
        if let Some(at) = items.iter().position(|item| *item == Item::Fixed(Fixed::TimezoneName)) {
            rest.0 = parse_and_remainder(&mut parsed, text, items[..at].iter()).map_err(mismatch)?;
            zone = Some(rest.take_while(|letter| !is_space(letter)));
            items = &items[at + 1..];
        }
        parse(&mut parsed, rest.0, items.iter()).map_err(mismatch)?;
        let is_instant = parsed.timestamp().is_some();
        if !is_instant {
            fill_in(&mut parsed).map_err(mismatch)?;
        } else if parsed.timestamp().is_some_and(|seconds| check_timestamp(seconds.saturating_mul(SECOND)).is_err()) {
            return Err(out_of_range());
        }
        let offset = parsed.offset();
        let local =
            parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).map_err(mismatch)?.and_utc().timestamp_micros();
        match zone {
            Some(name) if offset.is_none() && !is_instant => Zone::parse_with_iso_offset(name)?.to_instant(local),
            _ => check_timestamp(local - i64::from(offset.unwrap_or(0)) * SECOND),
        }
    }
}

/// Gives each missing field, other than the year, its first value.
fn fill_in(parsed: &mut Parsed) -> ParseResult<()> {
    if parsed.hour_div_12().is_none() {
        parsed.set_ampm(false)?;
    }
    if parsed.hour_mod_12().is_none() {
        parsed.set_hour12(12)?;
    }
    parsed.set_minute(parsed.minute().unwrap_or(0).into())?;
    parsed.set_second(parsed.second().unwrap_or(0).into())?;
    if !parsed.to_naive_date().is_err_and(|error| error.kind() == ParseErrorKind::NotEnough) {
        return Ok(());
    }
    if parsed.isoweek().is_some() || parsed.week_from_mon().is_some() {
        return parsed.set_weekday(parsed.weekday().unwrap_or(Weekday::Mon));
    }
    if parsed.week_from_sun().is_some() {
        return parsed.set_weekday(parsed.weekday().unwrap_or(Weekday::Sun));
    }
    let first_month = parsed.quarter().map_or(1, |quarter| quarter * 3 - 2);
    parsed.set_month(parsed.month().unwrap_or(first_month).into())?;
    parsed.set_day(parsed.day().unwrap_or(1).into())
}
