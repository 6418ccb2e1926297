//! Roots, powers and logarithms. PostgreSQL takes their scales from rough estimates of the results, so the estimates
//! here must be just as rough.

use std::f64::consts::LN_10;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use super::number::{MAX_DIGITS, Numeric, R, inexact_scale, overflow};
use super::rounding::power_of_ten;
use super::series::{self, EXTRA_DIGITS};

/// `log10(e)`, to the 15 digits that PostgreSQL's estimates use.
#[allow(clippy::approx_constant)]
const DIGITS_PER_E: f64 = 0.434294481903252;

/// A whole power is multiplied out if that takes no more bits than this.
const MAX_EXACT_BITS: u64 = 16_384;

impl Numeric {
    /// SQL's `sqrt`.
    pub fn sqrt(&self) -> R<Self> {
        if self.digits.is_negative() {
            return Err("cannot take the square root of a negative number".to_owned());
        }
        let scale = inexact_scale(2 * self.weight() + 1, self.scale);
        let longer = Self { digits: self.digits_at(2 * (scale + 1)).sqrt(), scale: scale + 1 };
        Ok(Self { digits: longer.digits_at(scale), scale })
    }

    /// SQL's `ln`.
    pub fn ln(&self) -> R<Self> {
        Ok(series::ln(self, inexact_scale(self.ln_magnitude()?, self.scale)))
    }

    /// SQL's `log(base, value)`.
    pub fn log(base: &Self, value: &Self) -> R<Self> {
        let base_magnitude = base.ln_magnitude()?;
        let value_magnitude = value.ln_magnitude()?;
        let magnitude = value_magnitude - base_magnitude;
        let scale = inexact_scale(magnitude, base.scale.max(value.scale));
        let significant = scale + magnitude + EXTRA_DIGITS;
        let divisor = series::ln(base, (significant - base_magnitude).max(0));
        series::ln(value, (significant - value_magnitude).max(0)).divide_at(&divisor, scale)
    }

    /// SQL's `exp`.
    pub fn exp(&self) -> R<Self> {
        self.exp_at(inexact_scale(self.exp_magnitude(), self.scale))
    }

    /// SQL's `power` and `^`.
    pub fn power(&self, other: &Self) -> R<Self> {
        if self.digits.is_zero() && other.digits.is_negative() {
            return Err("zero raised to a negative power is undefined".to_owned());
        }
        let exponent = other.trim_scale();
        let is_whole = exponent.scale == 0;
        if self.digits.is_negative() && !is_whole {
            return Err("a negative number raised to a fractional power has no real value".to_owned());
        }
        let size = match exponent.digits.to_i32() {
            Some(whole) if is_whole => self.trim_scale().abs().whole_power(whole, inexact_scale(0, self.scale))?,
            _ if self.digits.is_zero() => Self::from_decimal(0, 16),
            _ => self.abs().real_power(other)?,
        };
        let negative = self.digits.is_negative() && exponent.digits.bit(0);
        Ok(if negative { size.negated() } else { size })
    }

    fn whole_power(&self, exponent: i32, scale: i32) -> R<Self> {
        let times = exponent.unsigned_abs();
        let bits = self.digits.bits().max(power_of_ten(self.scale.unsigned_abs()).bits());
        if self.digits.is_zero() && exponent > 0 {
            return Ok(Self { digits: BigInt::zero(), scale });
        }
        if bits * u64::from(times) <= MAX_EXACT_BITS {
            let product = Self { digits: self.digits.pow(times), scale: self.scale * times as i32 };
            if exponent < 0 {
                return Self::from_decimal(1, 0).divide_at(&product, scale);
            }
            return Self::checked(product.digits_at(scale), scale);
        }
        let exponent = Self::from_decimal(exponent.into(), 0);
        let magnitude = self.ln_times(&exponent, 16).exp_magnitude();
        if magnitude > MAX_DIGITS {
            return Err(overflow());
        }
        // The exponent has up to 10 digits, and multiplies the logarithm's error.
        self.ln_times(&exponent, scale + magnitude.max(0) + 10 + 2 * EXTRA_DIGITS).exp_at(scale)
    }

    fn real_power(&self, exponent: &Self) -> R<Self> {
        let extra = EXTRA_DIGITS - self.ln_magnitude()?;
        let magnitude = self.ln_times(exponent, extra.max(0)).exp_magnitude();
        if magnitude > MAX_DIGITS {
            return Err(overflow());
        }
        let scale = inexact_scale(magnitude, self.scale.max(exponent.scale));
        if magnitude < -2 * MAX_DIGITS {
            return Ok(Self { digits: BigInt::zero(), scale });
        }
        let significant = (scale + magnitude).max(0);
        self.ln_times(exponent, (significant + extra).max(0)).exp_at(scale)
    }

    /// `ln(self) * factor`, with both steps rounded to `scale`.
    fn ln_times(&self, factor: &Self, scale: i32) -> Self {
        series::product_at(&series::ln(self, scale), factor, scale)
    }

    fn exp_at(&self, scale: i32) -> R<Self> {
        let magnitude = self.exp_magnitude();
        if magnitude > MAX_DIGITS {
            return Err(overflow());
        }
        if magnitude < -scale - 2 {
            return Ok(Self { digits: BigInt::zero(), scale });
        }
        Self::checked(series::exp(self, magnitude, scale).digits, scale)
    }

    /// Roughly the power of ten of `e^self`.
    fn exp_magnitude(&self) -> i32 {
        (self.nearest_double() * DIGITS_PER_E).clamp(-1e6, 1e6) as i32
    }

    /// Roughly the power of ten of `ln(self)`.
    fn ln_magnitude(&self) -> R<i32> {
        if !self.digits.is_positive() {
            return Err("cannot take the logarithm of zero or of a negative number".to_owned());
        }
        if self.compare(&Self::from_decimal(9, 1)).is_ge() && self.compare(&Self::from_decimal(11, 1)).is_le() {
            return Ok(self.subtract(&Self::from_decimal(1, 0))?.exponent());
        }
        let weight = self.weight() - 1;
        let estimate = f64::from(self.leading(weight)).ln() + f64::from(4 * weight) * LN_10;
        Ok(estimate.abs().log10() as i32)
    }
}
