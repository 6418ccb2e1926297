//! Integer division with a choice of rounding.

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

/// Which way a value goes when digits are dropped.
#[derive(Clone, Copy)]
pub enum Rounding {
    /// To the nearest, and a half away from zero, as `round`.
    HalfAway,
    /// As `trunc`.
    TowardZero,
    /// As `floor`.
    Floor,
    /// As `ceil`.
    Ceiling,
}

impl Rounding {
    /// Whether an inexact quotient moves away from zero.
    fn moves_away(self, negative: bool, at_least_half: bool) -> bool {
        match self {
            Self::HalfAway => at_least_half,
            Self::TowardZero => false,
            Self::Floor => negative,
            Self::Ceiling => !negative,
        }
    }

    /// The divisor must not be zero.
    pub(super) fn divide(self, dividend: &BigInt, divisor: &BigInt) -> BigInt {
        let quotient = dividend / divisor;
        let rest = dividend - &quotient * divisor;
        let negative = dividend.is_negative() != divisor.is_negative();
        if rest.is_zero() || !self.moves_away(negative, &(rest.magnitude() << 1u8) >= divisor.magnitude()) {
            return quotient;
        }
        quotient + if negative { -1 } else { 1 }
    }

    /// The divisor must be positive.
    pub(super) fn divide_small(self, dividend: i128, divisor: i128) -> i128 {
        let quotient = dividend / divisor;
        let rest = (dividend - quotient * divisor).abs();
        let away = rest != 0 && self.moves_away(dividend < 0, rest >= divisor - rest);
        if away { quotient + dividend.signum() } else { quotient }
    }
}

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

pub(super) fn small_power_of_ten(exponent: u64) -> Option<i128> {
    POWERS_OF_TEN.get(usize::try_from(exponent).ok()?).copied()
}

pub(super) fn power_of_ten(exponent: u32) -> BigInt {
    small_power_of_ten(exponent.into()).map_or_else(|| BigInt::from(10).pow(exponent), BigInt::from)
}

pub(super) fn decimal_overflow() -> String {
    "the value overflows a decimal of 38 digits".to_owned()
}

/// Rounds a decimal to `places` after the point, without allocating. The result has the scale `max(places, 0)`.
pub fn round_decimal(digits: i128, scale: u8, places: i64, rounding: Rounding) -> Result<i128, String> {
    let append_zeros = |digits: i128, zeros: u64| match digits {
        0 => Ok(0),
        _ => small_power_of_ten(zeros).and_then(|unit| digits.checked_mul(unit)).ok_or_else(decimal_overflow),
    };
    let distance = places.abs_diff(scale.into());
    if places >= scale.into() {
        return append_zeros(digits, distance);
    }
    let kept = match small_power_of_ten(distance) {
        Some(unit) => rounding.divide_small(digits, unit),
        // Every i128 is less than half of such a unit.
        None if rounding.moves_away(digits < 0, false) => digits.signum(),
        None => 0,
    };
    if places < 0 { append_zeros(kept, places.unsigned_abs()) } else { Ok(kept) }
}
