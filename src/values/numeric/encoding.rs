//! A numeric as bytes: between kernels, and as a stored key.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use super::number::Numeric;

impl Numeric {
    /// Appends the scale and the digits. The layout is never stored, and does not mark its own end.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend((self.scale as u16).to_le_bytes());
        match self.digits.to_i128() {
            Some(small) => out.extend(small.to_le_bytes()),
            None => out.extend(self.digits.to_signed_bytes_le()),
        }
    }

    /// Reads exactly what one `encode` wrote. No bytes, as under a null, read as zero.
    pub fn decode(bytes: &[u8]) -> Self {
        let Some((scale, digits)) = bytes.split_first_chunk() else {
            return Self::from_decimal(0, 0);
        };
        let digits = match digits.try_into() {
            Ok(small) => i128::from_le_bytes(small).into(),
            Err(_) => BigInt::from_signed_bytes_le(digits),
        };
        Self { digits, scale: u16::from_le_bytes(*scale).into() }
    }

    /// Appends a key that sorts as the value does, whatever its scale. No key begins another. The layout is stored.
    ///
    /// Zero is `2`. A positive value is `3`; then 32,768 plus the first digit's power of ten, in two bytes, the high
    /// one first; then each pair of significant digits plus one; then `0`. A negative value is `1`, and the rest inverted.
    pub fn put_sort_key(&self, out: &mut Vec<u8>) {
        if self.digits.is_zero() {
            out.push(2);
            return;
        }
        let (class, mask) = if self.digits.is_negative() { (1, 0xff) } else { (3, 0) };
        let exponent = (self.exponent() + 32_768) as u16;
        let digits = self.digits.magnitude().to_string();
        let pairs = digits.trim_end_matches('0').as_bytes().chunks(2);
        let pairs = pairs.map(|pair| (pair[0] - b'0') * 10 + pair.get(1).map_or(0, |digit| digit - b'0') + 1);
        out.push(class);
        out.extend(exponent.to_be_bytes().into_iter().chain(pairs).chain([0]).map(|byte| byte ^ mask));
    }
}
