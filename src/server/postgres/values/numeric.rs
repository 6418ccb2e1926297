//! `numeric`. Its binary form is four 16-bit fields (count, weight, sign, scale) and then its digits in base 10,000,
//! which we call groups. The first group is worth 10,000 to the power of the weight.

use bytes::{BufMut, BytesMut};

use crate::read::sql::SqlError;

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;
/// On each side of a parameter's point. Without it, ten bytes could stand for a text of 131,072 digits.
const MAX_DIGITS: i32 = 1000;

/// The room on each side of the point: whole groups, and enough for any `i128`.
const PLACES: usize = 40;

/// A value of a decimal column, as ASCII digits with the point in the middle.
pub struct Decimal {
    digits: [u8; 2 * PLACES],
    is_negative: bool,
    scale: usize,
}

impl Decimal {
    /// A type's scale is at most 38.
    pub fn new(unscaled: i128, scale: u8) -> Self {
        let scale = usize::from(scale);
        let mut buffer = itoa::Buffer::new();
        let given = buffer.format(unscaled.unsigned_abs()).as_bytes();
        let mut digits = [b'0'; 2 * PLACES];
        let end = PLACES + scale;
        digits[end - given.len()..end].copy_from_slice(given);
        Self { digits, is_negative: unscaled < 0, scale }
    }

    pub fn write_text(&self, out: &mut BytesMut) {
        if self.is_negative {
            out.put_u8(b'-');
        }
        let zeros = self.digits[..PLACES - 1].iter().take_while(|&&digit| digit == b'0').count();
        out.put_slice(&self.digits[zeros..PLACES]);
        if self.scale > 0 {
            out.put_u8(b'.');
            out.put_slice(&self.digits[PLACES..PLACES + self.scale]);
        }
    }

    pub fn write_binary(&self, out: &mut BytesMut) {
        let mut groups = [0_u16; PLACES / 2];
        for (place, digit) in self.digits.iter().enumerate() {
            groups[place / 4] = 10 * groups[place / 4] + u16::from(digit - b'0');
        }
        let end = groups.iter().rposition(|&group| group != 0).map_or(0, |last| last + 1);
        let start = groups.iter().position(|&group| group != 0).unwrap_or(0);
        let weight = if end == 0 { 0 } else { (PLACES / 4) as i16 - 1 - start as i16 };
        out.put_u16((end - start) as u16);
        out.put_i16(weight);
        out.put_u16(if self.is_negative { NEGATIVE } else { POSITIVE });
        out.put_u16(self.scale as u16);
        for &group in &groups[start..end] {
            out.put_u16(group);
        }
    }
}

/// The text of a binary value.
pub fn numeric_text(bytes: &[u8]) -> Result<String, SqlError> {
    let malformed = || SqlError::new("22P03", "incorrect binary data format");
    let (pairs, []) = bytes.as_chunks::<2>() else { return Err(malformed()) };
    let fields: Vec<u16> = pairs.iter().map(|&pair| u16::from_be_bytes(pair)).collect();
    let Some((&[count, weight, sign, scale], groups)) = fields.split_first_chunk::<4>() else {
        return Err(malformed());
    };
    if groups.len() != usize::from(count) || groups.iter().any(|&group| group > 9999) {
        return Err(malformed());
    }
    let mut text = match sign {
        POSITIVE => String::new(),
        NEGATIVE => "-".to_owned(),
        NAN => return Ok("NaN".to_owned()),
        INFINITY => return Ok("Infinity".to_owned()),
        NEGATIVE_INFINITY => return Ok("-Infinity".to_owned()),
        _ => return Err(malformed()),
    };
    let weight = i32::from(weight.cast_signed());
    let scale = i32::from(scale);
    if 4 * weight >= MAX_DIGITS || scale > MAX_DIGITS {
        return Err(SqlError::new(
            "22003",
            format!("a numeric may have {MAX_DIGITS} digits on each side of its point"),
        ));
    }
    // The digit that is worth 10 to the power of `exponent`.
    let digit = |exponent: i32| {
        let index = usize::try_from(weight - exponent.div_euclid(4)).ok();
        let group = index.and_then(|index| groups.get(index)).copied().unwrap_or(0);
        char::from(b'0' + (group / 10_u16.pow(exponent.rem_euclid(4).unsigned_abs()) % 10) as u8)
    };
    text.extend((1..4 * weight + 4).rev().map(digit).skip_while(|&found| found == '0'));
    text.push(digit(0));
    if scale > 0 {
        text.push('.');
        text.extend((-scale..0).rev().map(digit));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_have_postgresqls_forms() {
        let cases = [
            (0, 0, "0", "0000000000000000"),
            (0, 2, "0.00", "0000000000000002"),
            (1_234_567, 2, "12345.67", "0003000100000002000109291a2c"),
            (-5, 5, "-0.00005", "0001fffe400000051388"),
            (100_000_000, 0, "100000000", "00010002000000000001"),
            (1, 38, "0.00000000000000000000000000000000000001", "0001fff6000000260064"),
        ];
        for (unscaled, scale, text, binary) in cases {
            let mut out = BytesMut::new();
            Decimal::new(unscaled, scale).write_text(&mut out);
            assert_eq!(&out[..], text.as_bytes());
            out.clear();
            Decimal::new(unscaled, scale).write_binary(&mut out);
            assert_eq!(hex::encode(&out), binary);
            assert_eq!(numeric_text(&out).unwrap(), text);
        }
    }

    #[test]
    fn bad_binary_values_are_refused() {
        let cases = [
            ("000000", "22P03"),
            ("0001000000000000", "22P03"),
            ("00010000000000002710", "22P03"),
            ("0000000012340000", "22P03"),
            ("00017fff000000000001", "22003"),
            ("0000000000003fff", "22003"),
        ];
        for (binary, code) in cases {
            assert_eq!(numeric_text(&hex::decode(binary).unwrap()).unwrap_err().code, code, "{binary}");
        }
    }
}
