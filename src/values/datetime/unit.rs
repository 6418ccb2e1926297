//! The names of units and fields, in PostgreSQL's spellings and Arrow's.

use std::str::FromStr;

use super::calendar::R;
use super::scan::{quoted, with_lowercase};

/// A unit to truncate to or count in, or a field to extract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanosecond,
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Epoch,
    IsoYear,
    DayOfYear,
    /// From 0 for Sunday.
    DayOfWeek,
    /// From 1 for Sunday.
    DayOfWeekFrom1,
    /// From 1 for Monday.
    IsoDayOfWeek,
    /// From 0 for Monday.
    IsoDayOfWeekFrom0,
    /// The zone's offset or a part of it, which in UTC is 0.
    Timezone,
}

impl Unit {
    /// The decimal places of what `extract` gives.
    pub fn places(self) -> u8 {
        match self {
            Self::Second | Self::Epoch => 6,
            Self::Millisecond => 3,
            _ => 0,
        }
    }

    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        with_lowercase(name, |name| {
            Some(match name {
                "nanosecond" | "nanoseconds" => Self::Nanosecond,
                "us" | "usec" | "usecs" | "usecond" | "useconds" | "microsecond" | "microseconds" => Self::Microsecond,
                "ms" | "msec" | "msecs" | "msecond" | "mseconds" | "millisecond" | "milliseconds" => Self::Millisecond,
                "s" | "sec" | "secs" | "second" | "seconds" => Self::Second,
                "m" | "min" | "mins" | "minute" | "minutes" => Self::Minute,
                "h" | "hr" | "hrs" | "hour" | "hours" => Self::Hour,
                "d" | "day" | "days" => Self::Day,
                "w" | "week" | "weeks" | "isoweek" => Self::Week,
                "mon" | "mons" | "month" | "months" => Self::Month,
                "qtr" | "quarter" | "quarters" => Self::Quarter,
                "y" | "yr" | "yrs" | "year" | "years" => Self::Year,
                "dec" | "decs" | "decade" | "decades" => Self::Decade,
                "c" | "cent" | "cents" | "century" | "centuries" => Self::Century,
                "mil" | "mils" | "millennium" | "millenniums" | "millennia" => Self::Millennium,
                "epoch" => Self::Epoch,
                "isoyear" => Self::IsoYear,
                "doy" | "dayofyear" => Self::DayOfYear,
                "dow" | "dayofweek" => Self::DayOfWeek,
                "dow1" | "dayofweek1" => Self::DayOfWeekFrom1,
                "isodow" => Self::IsoDayOfWeek,
                "isodow0" => Self::IsoDayOfWeekFrom0,
                "timezone" | "timezone_h" | "timezone_hour" | "timezone_m" | "timezone_minute" => Self::Timezone,
                _ => return None,
            })
        })
    }
}

impl FromStr for Unit {
    type Err = String;

    fn from_str(name: &str) -> R<Self> {
        Self::named(name).ok_or_else(|| {
            if name.eq_ignore_ascii_case("julian") {
                return "the field `julian` is not supported; `to_char(at, 'J')` gives the Julian day".into();
            }
            format!("{} is not a unit of time; use one such as `second`, `hour`, `day` or `month`", quoted(name))
        })
    }
}
