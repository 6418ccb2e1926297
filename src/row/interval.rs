//! Intervals in Arrow, and packed. A packed one is nested: its whole length first, so that it sorts by that.

use arrow::datatypes::IntervalMonthDayNano;

use super::packed::{self, Corrupt};
use crate::values::datetime::Interval;

pub fn interval_of(value: IntervalMonthDayNano) -> Interval {
    Interval { months: value.months, days: value.days, micros: value.nanoseconds / 1000 }
}

pub fn arrow_interval(Interval { months, days, micros }: Interval) -> Result<IntervalMonthDayNano, &'static str> {
    let nanoseconds = micros.checked_mul(1000).ok_or("an interval's hours come to over 292 years; count it in days")?;
    Ok(IntervalMonthDayNano { months, days, nanoseconds })
}

pub fn put_interval(out: &mut Vec<u8>, length: Interval) {
    packed::put_nested(out, |out| {
        for part in [length.span(), length.months.into(), length.days.into(), length.micros.into()] {
            packed::put_integer(out, part);
        }
    });
}

/// From what is inside the nested value.
pub fn unpack_interval(mut parts: &[u8]) -> Result<Interval, Corrupt> {
    packed::skip(&mut parts)?;
    let months = packed::take_integer(&mut parts)?;
    let days = packed::take_integer(&mut parts)?;
    Ok(Interval { months, days, micros: packed::take_integer(&mut parts)? })
}
