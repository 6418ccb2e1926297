//! `double precision`: its text, its casts to and from numeric, and its `width_bucket`.

use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

use super::arithmetic::{bucket_overflow, outer_bucket};
use super::number::{Numeric, R};
use super::rounding::{power_of_ten, small_power_of_ten};
use super::text::{quoted, trim_spaces};

/// Every whole number up to this is a double.
const MAX_EXACT: u64 = 1 << 53;

impl Numeric {
    /// `float8::numeric`, which keeps 15 significant digits.
    pub fn from_double(value: f64) -> R<Self> {
        check_finite(value)?;
        Ok(format!("{value:.14e}").parse::<Self>()?.trim_scale())
    }

    /// The shortest digits that read back as `value`.
    pub fn from_double_exactly(value: f64) -> R<Self> {
        check_finite(value)?;
        Ok(ryu::Buffer::new().format_finite(value).parse::<Self>()?.trim_scale())
    }

    /// The nearest double. It is an error if that is infinite, or zero for a value that is not.
    pub fn to_double(&self) -> R<f64> {
        let value = self.nearest_double();
        if value.is_infinite() || (value == 0.0 && !self.digits.is_zero()) {
            return Err(out_of_range(&self.to_string()));
        }
        Ok(value)
    }

    pub(super) fn nearest_double(&self) -> f64 {
        // Both operands are exact here, so the division is the only rounding.
        if self.scale <= 22
            && let Some(digits) = self.digits.to_i64()
            && digits.unsigned_abs() <= MAX_EXACT
            && let Some(unit) = small_power_of_ten(self.scale as u64)
        {
            return digits as f64 / unit as f64;
        }
        self.to_string().parse().unwrap_or(f64::INFINITY)
    }
}

pub(super) fn check_finite(value: f64) -> R<()> {
    if value.is_finite() { Ok(()) } else { Err(format!("{} is not a finite number", double_text(value))) }
}

fn out_of_range(text: &str) -> String {
    format!("{} is out of range for double precision", quoted(text))
}

/// `text::float8`.
pub fn parse_double(text: &str) -> R<f64> {
    let number = trim_spaces(text);
    let value: f64 = number.parse().map_err(|_| format!("{} is not a number such as 12.5 or 1.25e1", quoted(text)))?;
    if value.is_infinite() || value == 0.0 {
        let mut mantissa = number.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
        if mantissa.any(|byte| matches!(byte, b'1'..=b'9')) {
            return Err(out_of_range(text));
        }
    }
    // NaN has no sign in SQL.
    Ok(if value.is_nan() { f64::NAN } else { value })
}

/// `float8::text`.
pub fn double_text(value: f64) -> String {
    if value.is_nan() {
        return "NaN".to_owned();
    }
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let size = value.abs();
    if size.is_infinite() {
        return format!("{sign}Infinity");
    }
    let mut buffer = ryu::Buffer::new();
    if size == 0.0 || (1e-4..1e15).contains(&size) {
        let plain = buffer.format_finite(value);
        return plain.strip_suffix(".0").unwrap_or(plain).to_owned();
    }
    let strict = strictly_nearest_digits(size);
    let shortest = strict.as_deref().unwrap_or_else(|| buffer.format_finite(size));
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let whole_length = mantissa.find('.').unwrap_or(mantissa.len());
    let digits = mantissa.replace('.', "");
    let zeros = digits.bytes().take_while(|&byte| byte == b'0').count();
    let exponent = exponent.parse().unwrap_or(0) + whole_length as i32 - zeros as i32 - 1;
    let (first, rest) = digits.trim_matches('0').split_at(1);
    let point = if rest.is_empty() { "" } else { "." };
    format!("{sign}{first}{point}{rest}e{exponent:+03}")
}

/// PostgreSQL never prints digits that lie exactly halfway between two doubles, as `1e23` does, but ryu may. In the
/// range where that happens, this gives the shortest digits that are strictly nearest to `size`.
fn strictly_nearest_digits(size: f64) -> Option<String> {
    if !(2.0 * MAX_EXACT as f64..1e41).contains(&size) {
        return None;
    }
    let exact = BigInt::from_f64(size)?;
    let below = (&exact + BigInt::from_f64(size.next_down())?) / 2u32;
    let above = (&exact + BigInt::from_f64(size.next_up())?) / 2u32;
    let nearest = (0..=41).rev().find_map(|zeros| {
        let unit = power_of_ten(zeros);
        let floor = &exact - &exact % &unit;
        let inside = [&floor + unit, floor].into_iter().filter(|digits| &below < digits && digits < &above);
        inside.min_by_key(|digits| (digits - &exact).abs())
    })?;
    Some(nearest.to_string())
}

/// SQL's `width_bucket` for doubles.
pub fn double_width_bucket(value: f64, low: f64, high: f64, count: i32) -> R<i32> {
    let (Some(low_to_high), Some(to_low), Some(to_high)) =
        (low.partial_cmp(&high), value.partial_cmp(&low), value.partial_cmp(&high))
    else {
        return Err("the arguments of width_bucket cannot be NaN".to_owned());
    };
    if low.is_infinite() || high.is_infinite() {
        return Err("the bounds of width_bucket must be finite".to_owned());
    }
    if let Some(bucket) = outer_bucket(low_to_high, to_low, to_high, count)? {
        return Ok(bucket);
    }
    (f64::from(count) * (value - low) / (high - low) + 1.0).to_i32().ok_or_else(bucket_overflow)
}
