//! Dates, times, timestamps and intervals, with the values that PostgreSQL gives in the UTC zone.
//!
//! A date is days since 1970, a time is microseconds since midnight, and a timestamp is microseconds since 1970.
//! A result outside the years 1 to 9999 is an error.

mod calendar;
mod fields;
mod interval;
mod interval_input;
mod pattern;
mod pattern_input;
mod pattern_output;
mod scan;
mod strftime;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod unit;
mod windows;
mod zone;

pub use calendar::{
    DAY as DAY_MICROS, check_date, check_timestamp, from_seconds, make_date, make_time, make_timestamp, round_micros,
};
pub use fields::{Temporal, bin, date_part, extract, truncate, truncate_in, truncate_interval};
pub use interval::Interval;
pub use template::Template;
pub use text::{date_text, parse_date, parse_time, parse_timestamp, time_text, timestamp_text};
pub use unit::Unit;
pub use windows::CalendarWindows;
pub use zone::Zone;
