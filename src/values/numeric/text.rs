//! A numeric's text, both ways.

use std::fmt;
use std::num::IntErrorKind;
use std::str::FromStr;

use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use super::number::{MAX_DIGITS, Numeric, R, overflow};
use super::rounding::power_of_ten;

/// The start of a value, for an error.
pub(super) fn quoted(text: &str) -> String {
    format!("'{text:.60}'")
}

pub(super) fn trim_spaces(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c'])
}

impl FromStr for Numeric {
    type Err = String;

    fn from_str(text: &str) -> R<Self> {
        let invalid = || format!("{} is not a finite number such as 12.5 or 1.25e1", quoted(text));
        let signed = trim_spaces(text);
        let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = whole.bytes().chain(fraction.bytes());
        if whole.len() + fraction.len() == 0 || !written.clone().all(|byte| byte.is_ascii_digit()) {
            return Err(invalid());
        }
        let exponent = exponent.parse::<i32>().map_err(|error| match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => overflow(),
            _ => invalid(),
        })?;
        let significant = written.skip_while(|&byte| byte == b'0');
        let length = significant.clone().count() as i64;
        let scale = fraction.len() as i64 - i64::from(exponent);
        if scale > MAX_DIGITS.into() || (length > 0 && length - scale > MAX_DIGITS.into()) {
            return Err(overflow());
        }
        let mut digits = significant.fold(BigInt::zero(), |digits, byte| digits * 10u32 + (byte - b'0'));
        if length > 0 && scale < 0 {
            digits *= power_of_ten(scale.unsigned_abs() as u32);
        }
        Ok(Self { digits: if signed.starts_with('-') { -digits } else { digits }, scale: scale.max(0) as i32 })
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.digits.is_negative() { "-" } else { "" };
        let digits = self.digits.magnitude().to_string();
        let scale = self.scale as usize;
        if scale == 0 {
            return write!(out, "{sign}{digits}");
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        write!(out, "{sign}{whole:0>1}.{fraction:0>scale$}")
    }
}
