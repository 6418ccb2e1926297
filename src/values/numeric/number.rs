//! The value itself: its limits, its scale and its order.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use super::rounding::{Rounding, decimal_overflow, power_of_ten};

pub(super) type R<T> = Result<T, String>;

/// The most digits on either side of the point.
pub(super) const MAX_DIGITS: i32 = 1000;

/// An exact number, `digits / 10^scale`, that is shown with `scale` digits after the point.
#[derive(Clone, Debug)]
pub struct Numeric {
    pub(super) digits: BigInt,
    /// Never negative.
    pub(super) scale: i32,
}

pub(super) fn overflow() -> String {
    format!("the value overflows numeric, which holds {MAX_DIGITS} digits before the point and {MAX_DIGITS} after it")
}

/// The scale of an inexact result: 16 significant digits if it is near `10^magnitude`, and no less than `at_least`.
pub(super) fn inexact_scale(magnitude: i32, at_least: i32) -> i32 {
    (16 - magnitude).max(at_least).min(MAX_DIGITS)
}

impl Numeric {
    /// The value `digits / 10^scale`.
    pub fn from_decimal(digits: i128, scale: u8) -> Self {
        Self { digits: digits.into(), scale: scale.into() }
    }

    /// The digits at `scale`, with a half rounded away from zero.
    pub fn to_decimal(&self, scale: u8) -> R<i128> {
        self.digits_at(scale.into()).to_i128().ok_or_else(decimal_overflow)
    }

    /// How many digits are shown after the point.
    pub fn scale(&self) -> i32 {
        self.scale
    }

    /// SQL's `-x`.
    pub fn negated(&self) -> Self {
        Self { digits: -&self.digits, scale: self.scale }
    }

    /// SQL's `abs`.
    pub fn abs(&self) -> Self {
        Self { digits: self.digits.abs(), scale: self.scale }
    }

    /// SQL's `sign`.
    pub fn sign(&self) -> Self {
        Self { digits: self.digits.signum(), scale: 0 }
    }

    /// The same value without zeros at the end of its fraction.
    pub fn trim_scale(&self) -> Self {
        let mut trimmed = self.clone();
        while trimmed.scale > 0 && (&trimmed.digits % 10u32).is_zero() {
            trimmed.digits /= 10u32;
            trimmed.scale -= 1;
        }
        trimmed
    }

    /// Rounds to `places` after the point, or before it if negative. The result has the scale `max(places, 0)`.
    pub fn round(&self, places: i64, rounding: Rounding) -> R<Self> {
        if places > MAX_DIGITS.into() {
            return Err(overflow());
        }
        // Further left, the result stays zero or stays an overflow.
        let places = places.max((-MAX_DIGITS - 1).into()) as i32;
        let kept = self.rounded_digits(places, rounding);
        if places < 0 {
            return Self::checked(kept * power_of_ten(places.unsigned_abs()), 0);
        }
        Self::checked(kept, places)
    }

    pub(super) fn checked(digits: BigInt, scale: i32) -> R<Self> {
        if scale > MAX_DIGITS {
            return Err(overflow());
        }
        // A digit takes more than three bits, so most values need no comparison.
        let most = (MAX_DIGITS + scale).unsigned_abs();
        if digits.bits() > u64::from(most) * 3 && digits.magnitude() >= power_of_ten(most).magnitude() {
            return Err(overflow());
        }
        Ok(Self { digits, scale })
    }

    fn rounded_digits(&self, scale: i32, rounding: Rounding) -> BigInt {
        let distance = scale.abs_diff(self.scale);
        match scale.cmp(&self.scale) {
            Ordering::Equal => self.digits.clone(),
            Ordering::Greater => &self.digits * power_of_ten(distance),
            Ordering::Less => rounding.divide(&self.digits, &power_of_ten(distance)),
        }
    }

    pub(super) fn digits_at(&self, scale: i32) -> BigInt {
        self.rounded_digits(scale, Rounding::HalfAway)
    }

    /// The digits of both values at the larger scale, and that scale.
    pub(super) fn aligned(&self, other: &Self) -> (BigInt, BigInt, i32) {
        let scale = self.scale.max(other.scale);
        (self.digits_at(scale), other.digits_at(scale), scale)
    }

    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let (left, right, _) = self.aligned(other);
        left.cmp(&right)
    }

    /// The power of ten of the first digit, or 0 for zero.
    pub(super) fn exponent(&self) -> i32 {
        let after_first = match self.digits.magnitude().to_u128() {
            Some(0) => return 0,
            Some(small) => small.ilog10() as i32,
            None => self.digits.magnitude().to_string().len() as i32 - 1,
        };
        after_first - self.scale
    }

    /// The power of 10,000 of the first digit in that base. PostgreSQL chooses the scales of results from it.
    pub(super) fn weight(&self) -> i32 {
        self.exponent().div_euclid(4)
    }

    /// The whole part of `|self| / 10000^weight`, which must be small.
    pub(super) fn leading(&self, weight: i32) -> u32 {
        self.rounded_digits(-4 * weight, Rounding::TowardZero).magnitude().to_u32().unwrap_or(u32::MAX)
    }
}
