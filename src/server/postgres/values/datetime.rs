//! Dates and times as PostgreSQL writes them in the ISO style. They are counted from 1970, as Arrow counts them.

use std::fmt;

use chrono::{Datelike, NaiveDate};

use crate::read::sql::SqlError;

const DAY_MICROS: i64 = 86_400_000_000;
/// The binary forms count from the start of 2000.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;
/// Of 1970-01-01, where 0001-01-01 is day 1.
const UNIX_EPOCH_DAY: i64 = 719_163;

pub struct Date(NaiveDate);

impl Date {
    pub fn new(days: i64) -> Result<Self, SqlError> {
        let day = i32::try_from(days + UNIX_EPOCH_DAY).ok();
        let date = day.and_then(NaiveDate::from_num_days_from_ce_opt).filter(|date| (1..=9999).contains(&date.year()));
        date.map(Self).ok_or_else(|| SqlError::new("22008", "the date is outside the years 1 to 9999"))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:04}-{:02}-{:02}", self.0.year(), self.0.month(), self.0.day())
    }
}

pub struct Time(i64);

impl Time {
    pub fn new(micros: i64) -> Result<Self, SqlError> {
        if !(0..=DAY_MICROS).contains(&micros) {
            return Err(SqlError::new("22008", "the time is outside the day"));
        }
        Ok(Self(micros))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / 1_000_000;
        write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        let mut fraction = self.0 % 1_000_000;
        if fraction == 0 {
            return Ok(());
        }
        let mut width = 6;
        while fraction % 10 == 0 {
            fraction /= 10;
            width -= 1;
        }
        write!(out, ".{fraction:0width$}")
    }
}

pub struct Timestamp {
    date: Date,
    time: Time,
    has_zone: bool,
}

impl Timestamp {
    pub fn new(micros: i64, has_zone: bool) -> Result<Self, SqlError> {
        let date = Date::new(micros.div_euclid(DAY_MICROS))?;
        Ok(Self { date, time: Time(micros.rem_euclid(DAY_MICROS)), has_zone })
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = if self.has_zone { "+00" } else { "" };
        write!(out, "{} {}{zone}", self.date, self.time)
    }
}
