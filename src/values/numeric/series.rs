//! Logarithms and exponentials to a given scale, by series. Logarithms use fixed point: `n` stands for `n / 2^bits`.

use std::f64::consts::LOG10_2;

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};

use super::number::Numeric;
use super::rounding::{Rounding, power_of_ten};

/// The digits that PostgreSQL adds to an intermediate result.
pub(super) const EXTRA_DIGITS: i32 = 8;

/// Digits past a logarithm's scale that decide its rounding.
const GUARD_DIGITS: i32 = 16;

/// Bits for so many digits, with room for the error that a series gathers.
fn bits_for(digits: i32) -> u64 {
    u64::from((digits + GUARD_DIGITS).unsigned_abs()) * 10 / 3 + 64
}

/// Rounds in two steps, so that an exact half, which a series only comes near, goes away from zero.
fn from_fixed(fixed: &BigInt, bits: u64, scale: i32) -> Numeric {
    let guarded_scale = scale + GUARD_DIGITS;
    let scaled = fixed * power_of_ten(guarded_scale.unsigned_abs());
    let digits = Rounding::HalfAway.divide(&scaled, &(BigInt::one() << bits));
    Numeric { digits: Numeric { digits, scale: guarded_scale }.digits_at(scale), scale }
}

/// `ln(above / below)` for a ratio from 1/2 to 2, as `2 (z + z^3/3 + z^5/5 + ...)`.
fn ln_ratio(above: &BigInt, below: &BigInt, bits: u64) -> BigInt {
    let mut power = ((above - below).abs() << bits) / (above + below);
    let square = (&power * &power) >> bits;
    let mut sum = BigInt::zero();
    let mut odd = 1u32;
    while !power.is_zero() {
        sum += &power / odd;
        power = (power * &square) >> bits;
        odd += 2;
    }
    sum * if above < below { -2 } else { 2 }
}

/// The natural logarithm of a positive value.
pub(super) fn ln(value: &Numeric, scale: i32) -> Numeric {
    let bits = bits_for(scale);
    let unit = power_of_ten(value.scale.unsigned_abs());
    let doublings = value.digits.bits() as i64 - unit.bits() as i64;
    let reduced = ln_ratio(&(&value.digits << (-doublings).max(0)), &(unit << doublings.max(0)), bits);
    let ln_two = ln_ratio(&BigInt::from(2), &BigInt::one(), bits);
    from_fixed(&(reduced + ln_two * doublings), bits, scale)
}

/// `e^value`, which is near `10^magnitude`. The caller bounds both.
///
/// Each step is rounded where PostgreSQL rounds it. More precision would change the last digit of a result that is
/// very near a half, such as `0.9999999999999995 ^ 1.1`.
pub(super) fn exp(value: &Numeric, magnitude: i32, scale: i32) -> Numeric {
    // The series is short below 0.01. Each halving is undone by a squaring.
    let mut halvings = 0;
    let mut size = value.nearest_double().abs();
    while size > 0.01 {
        size /= 2.0;
        halvings += 1;
    }
    let reduced =
        Numeric { digits: value.digits_at(value.scale + halvings) >> halvings, scale: value.scale + halvings };
    let significant = (1 + magnitude + scale + (f64::from(halvings) * LOG10_2) as i32).max(0) + EXTRA_DIGITS;
    let term_scale = significant - 1;
    let sum_scale = term_scale.max(reduced.scale);
    let mut sum = Numeric { digits: power_of_ten(sum_scale.unsigned_abs()), scale: sum_scale };
    let mut term = reduced.clone();
    let mut index = BigInt::one();
    while !term.digits.is_zero() {
        sum.digits += term.digits_at(sum_scale);
        index += 1;
        term = product_at(&term, &reduced, term_scale);
        term.digits = Rounding::HalfAway.divide(&term.digits, &index);
    }
    for _ in 0..halvings {
        sum = product_at(&sum, &sum, (significant - 8 * sum.weight()).max(0));
    }
    Numeric { digits: sum.digits_at(scale), scale }
}

/// The product rounded to `scale`, without numeric's limits.
pub(super) fn product_at(left: &Numeric, right: &Numeric, scale: i32) -> Numeric {
    let exact = Numeric { digits: &left.digits * &right.digits, scale: left.scale + right.scale };
    Numeric { digits: exact.digits_at(scale), scale }
}
