//! Windows whose bounds are local times, so that a day can have 23 hours and a month 28 days.

use super::calendar::{DAY, HOUR, R, add_months, civil};
use super::interval::Interval;
use super::zone::Zone;

/// A window's start and end.
type Bounds = (i64, i64);

/// A length is positive, and is either whole months or has none.
#[derive(Clone, Copy)]
pub struct CalendarWindows {
    /// From one start to the next.
    pub slide: Interval,
    /// From the start of 1970 to a start.
    pub offset: i64,
    pub zone: Zone,
}

impl CalendarWindows {
    /// Those of this size that a time is in, the latest first.
    pub fn containing(self, at: i64, size: Interval) -> R<Vec<Bounds>> {
        let clock = self.clock(at, size)?;
        let mut windows = Vec::new();
        for number in (i64::MIN..=self.last_started(at, clock)?).rev() {
            let start = self.local_start(number);
            let end = clock.instant(self.plus(start, size, 1))?;
            if end <= at {
                break;
            }
            windows.push((clock.instant(start)?, end));
        }
        Ok(windows)
    }

    /// Those that a time is in, of the windows that grow by `step` until the next start.
    pub fn cumulating(self, at: i64, step: Interval) -> R<Vec<Bounds>> {
        let clock = self.clock(at, self.slide)?;
        let number = self.last_started(at, clock)?;
        let local_start = self.local_start(number);
        let start = clock.instant(local_start)?;
        let last_end = clock.instant(self.local_start(number + 1))?;
        let mut windows = Vec::new();
        let mut end = start;
        for steps in 1.. {
            // Short steps are of elapsed time, so that an hour which comes twice has twice as many.
            let grown = if step.span() <= HOUR.into() {
                start + steps * step.span() as i64
            } else {
                clock.instant(self.plus(local_start, step, steps))?
            };
            if grown > end.max(at) {
                windows.push((start, grown.min(last_end)));
            }
            end = grown;
            if end >= last_end {
                break;
            }
        }
        Ok(windows)
    }

    fn clock(self, at: i64, size: Interval) -> R<LocalClock> {
        let is_short = self.slide.span() <= HOUR.into() && size.months == 0;
        Ok(if is_short { LocalClock::Ahead(self.zone.to_local(at)? - at) } else { LocalClock::Zone(self.zone) })
    }

    /// The number of the last window that starts no later than `at`.
    fn last_started(self, at: i64, clock: LocalClock) -> R<i64> {
        let local = self.zone.to_local(at)? - self.offset;
        let mut number = if self.slide.months == 0 {
            local.div_euclid(self.slide.span() as i64)
        } else {
            let (year, month, _) = civil(local.div_euclid(DAY));
            ((year - 1970) * 12 + month - 1).div_euclid(self.slide.months.into())
        };
        while clock.instant(self.local_start(number))? > at {
            number -= 1;
        }
        while clock.instant(self.local_start(number + 1))? <= at {
            number += 1;
        }
        Ok(number)
    }

    fn local_start(self, number: i64) -> i64 {
        self.plus(self.offset, self.slide, number)
    }

    /// Months are counted without the offset, where each has its first day.
    fn plus(self, local: i64, length: Interval, times: i64) -> i64 {
        if length.months == 0 {
            return local + times * length.span() as i64;
        }
        let day = add_months((local - self.offset).div_euclid(DAY), times * i64::from(length.months));
        day * DAY + self.offset
    }
}

#[derive(Clone, Copy)]
enum LocalClock {
    Zone(Zone),
    /// Of UTC. Short windows keep their length when the clocks change.
    Ahead(i64),
}

impl LocalClock {
    fn instant(self, local: i64) -> R<i64> {
        match self {
            Self::Zone(zone) => zone.to_instant(local),
            Self::Ahead(offset) => Ok(local - offset),
        }
    }
}
