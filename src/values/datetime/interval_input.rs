//! Reading intervals: `1 day 2 hours`, `1-2`, `3 04:05:06`, `5m` and ISO 8601's `P1DT2H`.

use super::calendar::{DAY, HOUR, MINUTE, R, SECOND};
use super::interval::Interval;
use super::scan::{Scanner, is_space, quoted};
use super::unit::Unit;

impl Interval {
    /// Reads `INTERVAL 'text' first TO last`. The last field named is the unit of a bare number, and the precision.
    pub fn parse(text: &str, first: Option<Unit>, last: Option<Unit>) -> R<Self> {
        let least = last.or(first).unwrap_or(Unit::Second);
        let sum = match text.strip_prefix('P') {
            Some(rest) => iso(Scanner(rest)),
            None => verbose(Scanner(text), least, first == Some(Unit::Minute) && last == Some(Unit::Second)),
        };
        let Some(Sum { months, days, micros, nanos, .. }) = sum else {
            return Err(format!("{} is not an interval; write it like '1 day 2 hours' or 'P1DT2H'", quoted(text)));
        };
        if nanos % 1000 != 0 {
            return Err(format!("the interval {} is not a whole number of microseconds", quoted(text)));
        }
        let Self { months, days, micros } = Self::of(months, days, micros + nanos / 1000)?;
        Ok(match least {
            Unit::Year => Self { months: months / 12 * 12, days: 0, micros: 0 },
            Unit::Month => Self { months, days: 0, micros: 0 },
            Unit::Day => Self { months, days, micros: 0 },
            Unit::Hour => Self { months, days, micros: micros / HOUR * HOUR },
            Unit::Minute => Self { months, days, micros: micros / MINUTE * MINUTE },
            _ => Self { months, days, micros },
        })
    }
}

#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
    nanos: i128,
    /// A bit for each unit that was given, as none may come twice.
    units: u32,
}

impl Sum {
    fn claim(&mut self, unit: Unit) -> Option<()> {
        let bit = 1 << unit as u32;
        let is_new = self.units & bit == 0;
        self.units |= bit;
        is_new.then_some(())
    }

    /// A fraction of a year is rounded to months. Any other spills into the smaller parts.
    fn add(&mut self, unit: Unit, whole: i64, fraction: f64) -> Option<()> {
        self.claim(unit)?;
        let count = i128::from(whole);
        match unit {
            Unit::Nanosecond if fraction == 0.0 => self.nanos += count,
            Unit::Microsecond => self.add_time(count, fraction, 1),
            Unit::Millisecond => self.add_time(count, fraction, 1000),
            Unit::Second => self.add_time(count, fraction, SECOND),
            Unit::Minute => self.add_time(count, fraction, MINUTE),
            Unit::Hour => self.add_time(count, fraction, HOUR),
            Unit::Day => self.add_days(count, fraction),
            Unit::Week => self.add_days(count * 7, fraction * 7.0),
            Unit::Month => {
                self.months += count;
                self.add_days(0, fraction * 30.0);
            }
            Unit::Year => self.add_years(count, fraction),
            Unit::Decade => self.add_years(count * 10, fraction * 10.0),
            Unit::Century => self.add_years(count * 100, fraction * 100.0),
            Unit::Millennium => self.add_years(count * 1000, fraction * 1000.0),
            _ => return None,
        }
        Some(())
    }

    fn add_time(&mut self, count: i128, fraction: f64, length: i64) {
        let micros = fraction * length as f64;
        // Exactly half a microsecond is dropped.
        let micros = if micros.fract().abs() > 0.5 { micros.round() } else { micros.trunc() };
        self.micros += count * i128::from(length) + micros as i128;
    }

    fn add_days(&mut self, count: i128, more: f64) {
        self.days += count + more as i128;
        self.add_time(0, more.fract(), DAY);
    }

    fn add_years(&mut self, count: i128, more: f64) {
        self.months += count * 12 + (more * 12.0).round_ties_even() as i128;
    }

    /// Reads the rest of `h:m`, `h:m:s.f` or `m:s.f`, after its first colon.
    fn add_clock(&mut self, text: &mut Scanner, sign: i64, first: i64, in_minutes: bool) -> Option<()> {
        let second = text.integer()?;
        let third = if text.eat(':') { Some(text.integer()?) } else { None };
        let fraction = text.fraction_micros();
        let (hours, minutes, seconds) = match third {
            Some(third) => (first, second, third),
            None if in_minutes || fraction.is_some() => (0, first, second),
            None => (first, second, 0),
        };
        if minutes > 59 || seconds > 60 {
            return None;
        }
        for unit in [Unit::Hour, Unit::Minute, Unit::Second, Unit::Millisecond, Unit::Microsecond] {
            self.claim(unit)?;
        }
        let in_hour = minutes * MINUTE + seconds * SECOND + fraction.unwrap_or(0);
        self.micros += i128::from(sign) * (i128::from(hours) * i128::from(HOUR) + i128::from(in_hour));
        Some(())
    }
}

fn verbose(mut text: Scanner, least: Unit, in_minutes: bool) -> Option<Sum> {
    let mut sum = Sum::default();
    // A number without a unit: days if hours follow it, and otherwise it must come last.
    let mut bare = None;
    let mut after_clock = false;
    text.spaces();
    text.eat('@');
    loop {
        text.take_while(|letter| is_space(letter) || letter == ',');
        if text.is_done() {
            break;
        }
        if text.eat_word("ago") {
            text.spaces();
            let negated = Sum { months: -sum.months, days: -sum.days, micros: -sum.micros, nanos: -sum.nanos, ..sum };
            return (text.is_done() && bare.is_none() && sum.units != 0).then_some(negated);
        }
        let sign = text.sign().unwrap_or(1);
        text.spaces();
        let whole = if text.peek() == Some('.') && text.0[1..].starts_with(|next: char| next.is_ascii_digit()) {
            0
        } else {
            text.integer()?
        };
        let days = bare.take();
        if text.eat(':') {
            sum.add_clock(&mut text, sign, whole, in_minutes)?;
            after_clock = true;
        } else if text.eat('-') {
            let months = text.integer().filter(|months| *months < 12 && days.is_none())?;
            sum.add(Unit::Month, sign * whole.checked_mul(12)?.checked_add(months)?, 0.0)?;
        } else {
            let fraction = sign as f64 * text.fraction().unwrap_or(0.0);
            // PostgreSQL loses the part of a day that such a fraction gives.
            if after_clock && fraction != 0.0 {
                return None;
            }
            let mut ahead = text;
            ahead.spaces();
            let name = ahead.letters();
            if name.is_empty() && days.is_none() {
                bare = Some((sign * whole, fraction));
            } else {
                let unit = if name.is_empty() { least } else { Unit::named(name)? };
                text = ahead;
                if (days.is_some() && unit != Unit::Hour) || (name.is_empty() && !text.is_done()) {
                    return None;
                }
                sum.add(unit, sign * whole, fraction)?;
            }
        }
        if let Some((whole, fraction)) = days {
            sum.add(Unit::Day, whole, fraction)?;
        }
        let after_unit = text.peek().is_some_and(|next| next.is_ascii_digit());
        if !after_unit && text.peek().is_some_and(|next| !is_space(next) && next != ',') {
            return None;
        }
    }
    if let Some((whole, fraction)) = bare {
        sum.add(least, whole, fraction)?;
    }
    (sum.units != 0).then_some(sum)
}

/// Reads what follows the `P`: `1Y2M3DT4H5M6S`, or `0001-02-03T04:05:06`.
fn iso(text: Scanner) -> Option<Sum> {
    let (date, time) = text.0.split_once('T').unwrap_or((text.0, ""));
    let mut sum = Sum::default();
    iso_part(&mut sum, date, '-', &[('Y', Unit::Year), ('M', Unit::Month), ('D', Unit::Day), ('W', Unit::Week)])?;
    iso_part(&mut sum, time, ':', &[('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)])?;
    (sum.units != 0).then_some(sum)
}

fn iso_part(sum: &mut Sum, part: &str, separator: char, units: &[(char, Unit)]) -> Option<()> {
    let mut add = |unit, number: &str| {
        let number = number.parse::<f64>().ok().filter(|number| number.abs() <= 1e15)?;
        sum.add(unit, number as i64, number.fract())
    };
    if !part.contains(char::is_alphabetic) && part.split(separator).count() == 3 {
        return part.split(separator).zip(units).try_for_each(|(number, (_, unit))| add(*unit, number));
    }
    let mut text = Scanner(part);
    while !text.is_done() {
        let number = text.take_while(|letter| matches!(letter, '0'..='9' | '.' | '-'));
        let letter = text.take_any()?;
        add(units.iter().find(|(name, _)| *name == letter)?.1, number)?;
    }
    Some(())
}
