//! Arrays of times: `generate_series`, and the bounds of calendar windows.

use crate::row::{MAX_VALUE_BYTES, packed};
use crate::sql::binding::kernel::{self, Kernel, kernel, too_large};
use crate::sql::binding::parameters::{BigInt, Interval, Packed, Parsed, Timestamp};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, apply, mismatch};
use crate::values::datetime::{CalendarWindows, Zone};

const TIMESTAMP_BYTES: usize = 8;

/// The arguments are the first time, the last, and the step.
pub fn of_times(arguments: Vec<Typed>) -> Result<Typed> {
    let [first, last, step] = &arguments[..] else { return Err(mismatch("generate_series", &arguments)) };
    let has_zone = [first, last].iter().any(|time| matches!(time.ty, SqlType::Timestamp | SqlType::Date));
    let ty = if has_zone { SqlType::Timestamp } else { SqlType::LocalTimestamp };
    let arguments = vec![first.clone().cast(&ty)?, last.clone().cast(&ty)?, step.clone().cast(&SqlType::Interval)?];
    let kernel =
        kernel!((first: Timestamp, last: Timestamp, step: Interval) -> Packed, &*array(times(first, last, step)?));
    apply("series", SqlType::array_of(ty), kernel).to(arguments)
}

fn times(first: i64, last: i64, step: Interval) -> kernel::Result<Vec<i64>> {
    if step.span() == 0 {
        return Err("the step of a series cannot be 0".to_owned());
    }
    let mut times = Vec::new();
    let mut next = first;
    while if step.span() > 0 { next <= last } else { next >= last } {
        if times.len() * TIMESTAMP_BYTES > MAX_VALUE_BYTES {
            return Err(too_large());
        }
        times.push(next);
        next = step.add_to(next)?;
    }
    Ok(times)
}

/// Arrays of the starts, and of the ends, of the windows that a time is in.
///
/// The arguments are the time, the slide, the size or the step, the offset in microseconds, and the zone.
pub fn window_bounds(arguments: &[Typed], is_cumulating: bool) -> Result<[Typed; 2]> {
    macro_rules! bounds {
        ($method:ident, $which:tt) => {
            kernel!((at: Timestamp, slide: Interval, length: Interval, offset: BigInt, zone: Parsed<Zone>) -> Packed,
                &*array(CalendarWindows { slide, offset, zone: *zone }.$method(at, length)?.into_iter().map(|bounds| bounds.$which)))
};
    }
    let [starts, ends]: [Kernel; 2] = if is_cumulating {
        [bounds!(cumulating, 0), bounds!(cumulating, 1)]
    } else {
        [bounds!(containing, 0), bounds!(containing, 1)]
    };
    let [start_name, end_name] =
        if is_cumulating { ["cumulating_starts", "cumulating_ends"] } else { ["window_starts", "window_ends"] };
    let of = |name, kernel| apply(name, SqlType::array_of(SqlType::Timestamp), kernel).to(arguments.to_vec());
    Ok([of(start_name, starts)?, of(end_name, ends)?])
}

fn array(times: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let mut out = Vec::new();
    packed::put_nested(&mut out, |out| times.into_iter().for_each(|time| packed::put_integer(out, time)));
    out
}
