//! The operators, and the functions built on them.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use super::number::{MAX_DIGITS, Numeric, R, inexact_scale, overflow};
use super::rounding::{Rounding, power_of_ten, small_power_of_ten};

impl Numeric {
    /// SQL's `+`, at the larger scale.
    pub fn add(&self, other: &Self) -> R<Self> {
        let (left, right, scale) = self.aligned(other);
        Self::checked(left + right, scale)
    }

    /// SQL's `-`, at the larger scale.
    pub fn subtract(&self, other: &Self) -> R<Self> {
        let (left, right, scale) = self.aligned(other);
        Self::checked(left - right, scale)
    }

    /// SQL's `*`, at the sum of the scales.
    pub fn multiply(&self, other: &Self) -> R<Self> {
        let scale = self.scale + other.scale;
        if scale > MAX_DIGITS {
            return Err(overflow());
        }
        Self::checked(&self.digits * &other.digits, scale)
    }

    /// SQL's `/`, with at least 16 significant digits and at least the larger scale.
    pub fn divide(&self, other: &Self) -> R<Self> {
        let weight = self.weight();
        let other_weight = other.weight();
        let starts_lower = self.leading(weight) <= other.leading(other_weight);
        let quotient_weight = weight - other_weight - i32::from(starts_lower);
        self.divide_at(other, inexact_scale(4 * quotient_weight, self.scale.max(other.scale)))
    }

    /// SQL's `%`, which has the sign of `self`.
    pub fn remainder(&self, other: &Self) -> R<Self> {
        other.check_divisor()?;
        let (left, right, scale) = self.aligned(other);
        Ok(Self { digits: left % right, scale })
    }

    /// SQL's `div`.
    pub fn divide_whole(&self, other: &Self) -> R<Self> {
        other.check_divisor()?;
        let (left, right, _) = self.aligned(other);
        Self::checked(left / right, 0)
    }

    /// SQL's `gcd`, at the larger scale.
    pub fn gcd(&self, other: &Self) -> R<Self> {
        let (left, right, scale) = self.aligned(other);
        Ok(Self { digits: common_divisor(left, right), scale })
    }

    /// SQL's `lcm`, at the larger scale.
    pub fn lcm(&self, other: &Self) -> R<Self> {
        let (left, right, scale) = self.aligned(other);
        let product = (&left * &right).abs();
        if product.is_zero() {
            return Ok(Self { digits: product, scale });
        }
        Self::checked(product / common_divisor(left, right), scale)
    }

    /// SQL's `width_bucket`.
    pub fn width_bucket(value: &Self, low: &Self, high: &Self, count: i32) -> R<i32> {
        if let Some(bucket) = outer_bucket(low.compare(high), value.compare(low), value.compare(high), count)? {
            return Ok(bucket);
        }
        // The quotient is rounded before it is cut, as in PostgreSQL 15.
        let offset = value.subtract(low)?.multiply(&Self::from_decimal(count.into(), 0))?;
        let before = offset.divide(&high.subtract(low)?)?.round(0, Rounding::Floor)?;
        (before.digits + 1u32).to_i32().ok_or_else(bucket_overflow)
    }

    /// The quotient at `scale`, with a half rounded away from zero.
    pub(super) fn divide_at(&self, other: &Self, scale: i32) -> R<Self> {
        other.check_divisor()?;
        let shift = scale + other.scale - self.scale;
        if let Some(digits) = small_quotient(&self.digits, shift, &other.digits) {
            return Self::checked(digits.into(), scale);
        }
        let dividend = &self.digits * power_of_ten(shift.max(0).unsigned_abs());
        let divisor = &other.digits * power_of_ten(shift.min(0).unsigned_abs());
        Self::checked(Rounding::HalfAway.divide(&dividend, &divisor), scale)
    }

    fn check_divisor(&self) -> R<()> {
        if self.digits.is_zero() { Err(crate::values::DIVISION_BY_ZERO.to_owned()) } else { Ok(()) }
    }
}

/// `dividend * 10^shift / divisor`, if the work fits in 128 bits.
fn small_quotient(dividend: &BigInt, shift: i32, divisor: &BigInt) -> Option<i128> {
    let divisor = divisor.to_i128()?;
    let unit = small_power_of_ten(shift.try_into().ok()?)? * divisor.signum();
    Some(Rounding::HalfAway.divide_small(dividend.to_i128()?.checked_mul(unit)?, divisor.checked_abs()?))
}

fn common_divisor(mut left: BigInt, mut right: BigInt) -> BigInt {
    while !right.is_zero() {
        left %= &right;
        std::mem::swap(&mut left, &mut right);
    }
    left.abs()
}

pub(super) fn bucket_overflow() -> String {
    "the result of width_bucket is out of range".to_owned()
}

/// Checks the arguments of `width_bucket`, and gives the bucket of a value that is outside the bounds.
pub(super) fn outer_bucket(low_to_high: Ordering, to_low: Ordering, to_high: Ordering, count: i32) -> R<Option<i32>> {
    if count <= 0 {
        return Err("the count of width_bucket must be greater than zero".to_owned());
    }
    if low_to_high.is_eq() {
        return Err("the bounds of width_bucket must differ".to_owned());
    }
    if to_low == low_to_high {
        return Ok(Some(0));
    }
    if to_high != low_to_high {
        return count.checked_add(1).map(Some).ok_or_else(bucket_overflow);
    }
    Ok(None)
}
