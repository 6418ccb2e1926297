//! Time zones: by name, by abbreviation, or as an offset.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::LazyLock;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::calendar::{DAY, HOUR, MINUTE, R, SECOND, check_timestamp, civil, days_of, out_of_range};
use super::interval::Interval;
use super::scan::{Scanner, quoted, with_lowercase};

/// The rule that relates local times to instants.
#[derive(Clone, Copy)]
pub struct Zone(Rule);

#[derive(Clone, Copy)]
enum Rule {
    /// Microseconds east of Greenwich.
    Fixed(i64),
    Named(Tz),
}

/// The common abbreviations, by their minutes east of Greenwich.
const ABBREVIATIONS: [(i64, &str); 25] = [
    (-600, "hst"),
    (-540, "akst"),
    (-480, "akdt pst"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "cdt est"),
    (-240, "ast edt"),
    (-210, "nst"),
    (-180, "adt brt"),
    (-150, "ndt"),
    (0, "gmt uct ut utc wet z zulu"),
    (60, "bst cet met mez wat"),
    (120, "cest eet mest mesz sast"),
    (180, "eat eest"),
    (300, "pkt"),
    (345, "npt"),
    (420, "ict"),
    (480, "awst hkt myt pht"),
    (540, "jst kst"),
    (570, "acst"),
    (600, "aest"),
    (630, "acdt"),
    (660, "aedt"),
    (720, "nzst"),
    (780, "nzdt"),
];

/// By name in lower case. As in PostgreSQL, an abbreviation hides a zone of the same name, so `CET` has no summer time.
static ZONES: LazyLock<HashMap<String, Rule>> = LazyLock::new(|| {
    let mut zones: HashMap<_, _> =
        TZ_VARIANTS.iter().map(|zone| (zone.name().to_lowercase(), Rule::Named(*zone))).collect();
    for (minutes, names) in ABBREVIATIONS {
        zones.extend(names.split(' ').map(|name| (name.to_owned(), Rule::Fixed(minutes * MINUTE))));
    }
    zones
});

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> R<Self> {
        Self::named(name).ok_or_else(|| {
            if name.contains(|letter: char| letter.is_ascii_digit()) && !name.contains('/') {
                return format!(
                    "the zone {} could be east or west of Greenwich; for five hours east, write 'Etc/GMT-5', \
                     INTERVAL '5 hours' or a name such as 'Asia/Karachi'",
                    quoted(name)
                );
            }
            format!("{} is not a time zone; write it like Europe/Lisbon", quoted(name))
        })
    }
}

impl Zone {
    pub(super) fn named(name: &str) -> Option<Self> {
        if name == "Z" {
            return Some(Self(Rule::Fixed(0)));
        }
        with_lowercase(name, |name| ZONES.get(name).copied()).map(Self)
    }

    /// A name, or `+05`, `+0530` or `+05:30` for a zone east of Greenwich.
    pub fn parse_with_iso_offset(name: &str) -> R<Self> {
        let zone = iso_offset(Scanner(name)).map(|offset| Self(Rule::Fixed(offset))).or_else(|| Self::named(name));
        zone.ok_or_else(|| format!("{} is not a time zone; write it like Europe/Lisbon or +05:30", quoted(name)))
    }

    /// The zone that is so far east of Greenwich, in whole seconds.
    pub fn of_interval(offset: Interval) -> R<Self> {
        if offset.months != 0 || offset.days != 0 || i32::try_from(offset.micros / SECOND).is_err() {
            return Err(format!("the interval `{offset}` is not a zone's offset; give it in hours and minutes"));
        }
        Ok(Self(Rule::Fixed(offset.micros / SECOND * SECOND)))
    }

    /// What the zone's clocks show at an instant.
    pub fn to_local(self, instant: i64) -> R<i64> {
        check_timestamp(check_timestamp(instant)? + self.offset_at(instant)?)
    }

    /// When the zone's clocks show a time. Where they skip or repeat it, this is the later of the two readings.
    pub fn to_instant(self, local: i64) -> R<i64> {
        let before = self.offset_at(check_timestamp(local)? - DAY)?;
        let after = self.offset_at(local + DAY)?;
        if before == after {
            return check_timestamp(local - before);
        }
        let offset = match (self.offset_at(local - before)? == before, self.offset_at(local - after)? == after) {
            (true, false) => before,
            (false, true) => after,
            _ => before.min(after),
        };
        check_timestamp(local - offset)
    }

    pub(super) fn offset_at(self, instant: i64) -> R<i64> {
        match self.0 {
            Rule::Fixed(offset) => Ok(offset),
            Rule::Named(zone) => {
                let at =
                    DateTime::from_timestamp(within_tables(instant).div_euclid(SECOND), 0).ok_or_else(out_of_range)?;
                Ok(i64::from(zone.offset_from_utc_datetime(&at.naive_utc()).fix().local_minus_utc()) * SECOND)
            }
        }
    }
}

/// chrono-tz lists changes of the clocks up to 2099, and from 2088 they follow only the rules that go on for ever.
/// Those depend on the weekdays from March on, so a later year has the offsets of a listed year with the same weekdays.
fn within_tables(instant: i64) -> i64 {
    if instant < const { days_of(2099, 3, 1) * DAY } {
        return instant;
    }
    let (year, month, _) = civil(instant.div_euclid(DAY));
    let march = days_of(if month < 3 { year - 1 } else { year }, 3, 1);
    let shift = (2088..2099).map(|listed| march - days_of(listed, 3, 1)).find(|days| days % 7 == 0);
    instant - shift.unwrap_or(0) * DAY
}

fn iso_offset(mut text: Scanner) -> Option<i64> {
    let sign = text.sign()?;
    let digits = text.digits();
    let number: i64 = digits.parse().ok()?;
    let (hours, minutes) = match digits.len() {
        1 | 2 if text.eat(':') => (number, text.integer()?),
        1 | 2 => (number, 0),
        3 | 4 => (number / 100, number % 100),
        _ => return None,
    };
    let seconds = if digits.len() < 3 && text.eat(':') { text.integer()? } else { 0 };
    let is_valid = text.is_done() && hours < 24 && minutes < 60 && seconds < 60;
    is_valid.then(|| sign * (hours * HOUR + minutes * MINUTE + seconds * SECOND))
}
