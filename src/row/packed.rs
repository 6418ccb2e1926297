//! The stored encoding of values. Keys, rows, changelogs and the exchange all use it.
//!
//! Byte order is value order, with NULL last, and no value is a prefix of another. So a row is its
//! values end to end, a key prefix is a byte prefix, and inverting the bytes reverses the order.
//!
//! | First byte  | Then                          | Holds                                            |
//! |-------------|-------------------------------|--------------------------------------------------|
//! | `0x3F - n`  | the low `n` bytes, big-endian | a negative integer                               |
//! | `0x40 + n`  | `n` bytes, big-endian         | other integers, and every type that counts units |
//! | `0x60`      | 8 sortable bytes              | a double                                         |
//! | `0x61`      | escaped bytes, then `0x00`    | text or bytes                                    |
//! | `0x62`      | values, then `0x00`           | an array, a struct, or a map's keys and values   |
//! | `0xFE`      |                               | NULL                                             |

use std::borrow::Cow;

const END: u8 = 0x00;
const ESCAPE: u8 = 0x01;
const LEAST_INTEGER: u8 = 0x2F;
const MINUS_ONE: u8 = 0x3F;
const ZERO: u8 = 0x40;
const GREATEST_INTEGER: u8 = 0x50;
const DOUBLE: u8 = 0x60;
const BYTES: u8 = 0x61;
const NESTED: u8 = 0x62;
pub const NULL: u8 = 0xFE;
/// Sorts after every value, so `prefix + AFTER` bounds all keys that extend `prefix`.
pub const AFTER: u8 = 0xFF;

/// Of a double.
const SIGN_BIT: u64 = 1 << 63;

/// Bytes that we wrote cannot be read back, or contradict each other.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Corrupt(pub &'static str);

const CUT_SHORT: Corrupt = Corrupt("a stored value is cut short");
pub const WRONG_TYPE: Corrupt = Corrupt("a stored value has the wrong type");

#[derive(Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Integer(i128),
    Double(f64),
    Bytes(Cow<'a, [u8]>),
    /// The packed values inside.
    Nested(&'a [u8]),
}

#[inline]
pub fn put_null(out: &mut Vec<u8>) {
    out.push(NULL);
}

#[inline(always)]
pub fn put_integer(out: &mut Vec<u8>, value: impl Into<i128>) {
    let value = value.into();
    if !(0..1 << 56).contains(&value) {
        return put_any_integer(out, value);
    }
    // The usual integer, the quick way. Copying eight bytes and then truncating avoids a call to memcpy.
    let length = 8 - (value as u64).leading_zeros() as usize / 8;
    let tag = u64::from(ZERO) + length as u64;
    let digits = (value as u64) << (56 - 8 * length);
    let word = (tag << 56) | digits;
    let end = out.len() + 1 + length;
    out.extend_from_slice(&word.to_be_bytes());
    out.truncate(end);
}

fn put_any_integer(out: &mut Vec<u8>, value: i128) {
    let magnitude = if value < 0 { !value } else { value };
    let length = 16 - magnitude.leading_zeros() as usize / 8;
    out.push(if value < 0 { MINUS_ONE - length as u8 } else { ZERO + length as u8 });
    out.extend_from_slice(&value.to_be_bytes()[16 - length..]);
}

/// The least key after this one.
pub fn just_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// One integer, as a value or as the next part of a key.
pub fn integer(value: i64) -> Vec<u8> {
    let mut out = Vec::with_capacity(24);
    put_integer(&mut out, value);
    out
}

/// SQL has one zero and one NaN, so equal doubles get equal bytes.
#[inline]
pub fn put_double(out: &mut Vec<u8>, value: f64) {
    const NAN: u64 = 0x7FF8 << 48;
    let bits = if value.is_nan() { NAN } else { (value + 0.0).to_bits() };
    // Negative numbers go below the others, and in the reverse order of their magnitudes.
    let sortable = if bits & SIGN_BIT != 0 { !bits } else { bits | SIGN_BIT };
    out.push(DOUBLE);
    out.extend_from_slice(&sortable.to_be_bytes());
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, value: &[u8]) {
    put_bytes_prefix(out, value);
    out.push(END);
}

/// As [`put_bytes`], for text that is known to have no control characters.
#[inline]
pub fn put_plain(out: &mut Vec<u8>, value: &[u8]) {
    debug_assert_eq!(find_marker(value), None);
    out.push(BYTES);
    out.extend_from_slice(value);
    out.push(END);
}

/// What every text that starts with `value` starts with.
#[inline]
pub fn put_bytes_prefix(out: &mut Vec<u8>, mut value: &[u8]) {
    out.push(BYTES);
    while let Some(at) = find_marker(value) {
        out.extend_from_slice(&value[..at]);
        out.extend_from_slice(&[ESCAPE, value[at] + 1]);
        value = &value[at + 1..];
    }
    out.extend_from_slice(value);
}

/// The first [`END`] or [`ESCAPE`]. It looks at eight bytes at a time.
#[inline]
fn find_marker(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let first_in = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        // Sets the top bit of the first byte that is at most ESCAPE, and of none before it.
        let markers = word.wrapping_sub(ONES * (u64::from(ESCAPE) + 1)) & !word & (ONES << 7);
        (markers != 0).then(|| markers.trailing_zeros() as usize / 8)
    };
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        if let Some(at) = first_in(word) {
            return Some(8 * index + at);
        }
    }
    // The last eight bytes can overlap those before them, which have none.
    match bytes.last_chunk() {
        Some(last) => Some(bytes.len() - 8 + first_in(last)?),
        None => rest.iter().position(|&byte| byte <= ESCAPE),
    }
}

pub fn put_nested<T>(out: &mut Vec<u8>, put_values: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.push(NESTED);
    let result = put_values(out);
    out.push(END);
    result
}

/// A length and opaque bytes. Not a value: it does not sort, and [`take`] cannot skip it.
#[inline]
pub fn put_blob(out: &mut Vec<u8>, blob: &[u8]) {
    put_integer(out, blob.len() as u64);
    out.extend_from_slice(blob);
}

/// The usual integer, the quick way: not negative, and of up to seven bytes.
/// It loads eight bytes at once, so it also gives `None` if fewer are left.
#[inline]
pub fn take_small(input: &mut &[u8]) -> Option<i64> {
    let word = u64::from_be_bytes(*input.first_chunk()?);
    let tag = (word >> 56) as u8;
    let length = tag.checked_sub(ZERO).filter(|length| *length < 8)?;
    *input = &input[1 + usize::from(length)..];
    let after_tag = word & (u64::MAX >> 8);
    Some((after_tag >> (56 - 8 * length)) as i64)
}

/// Likewise the usual text or bytes, which need no escapes.
#[inline]
pub fn take_plain<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let rest = input.strip_prefix(&[BYTES])?;
    let (plain, after) = rest.split_at(find_marker(rest)?);
    *input = after.strip_prefix(&[END])?;
    Some(plain)
}

#[inline(always)]
pub fn skip(input: &mut &[u8]) -> Result<(), Corrupt> {
    if take_small(input).is_none() && take_plain(input).is_none() {
        take(input)?;
    }
    Ok(())
}

#[inline]
pub fn take<'a>(input: &mut &'a [u8]) -> Result<Value<'a>, Corrupt> {
    let whole = *input;
    let tag = *input.split_off_first().ok_or(CUT_SHORT)?;
    Ok(match tag {
        NULL => Value::Null,
        LEAST_INTEGER..=GREATEST_INTEGER => {
            let (length, sign) = if tag < ZERO { (MINUS_ONE - tag, -1) } else { (tag - ZERO, 0) };
            let digits = input.split_off(..usize::from(length)).ok_or(CUT_SHORT)?;
            Value::Integer(digits.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte)))
        }
        DOUBLE => {
            let (bytes, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
            *input = rest;
            let sortable = u64::from_be_bytes(*bytes);
            let bits = if sortable & SIGN_BIT != 0 { sortable ^ SIGN_BIT } else { !sortable };
            Value::Double(f64::from_bits(bits))
        }
        BYTES => Value::Bytes(take_escaped(input)?),
        NESTED => {
            skip_nested(input)?;
            Value::Nested(&whole[1..whole.len() - input.len() - 1])
        }
        _ => return Err(WRONG_TYPE),
    })
}

/// The next value, still packed.
#[inline]
pub fn take_packed<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Corrupt> {
    let whole = *input;
    skip(input)?;
    Ok(&whole[..whole.len() - input.len()])
}

#[inline]
pub fn take_integer<T: TryFrom<i128>>(input: &mut &[u8]) -> Result<T, Corrupt> {
    if let Some(value) = take_small(input) {
        return T::try_from(value.into()).map_err(|_| WRONG_TYPE);
    }
    match take(input)? {
        Value::Integer(value) => T::try_from(value).map_err(|_| WRONG_TYPE),
        _ => Err(WRONG_TYPE),
    }
}

#[inline]
pub fn take_blob<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Corrupt> {
    let length: usize = take_integer(input)?;
    input.split_off(..length).ok_or(CUT_SHORT)
}

/// The next `count` values, still packed.
#[inline]
pub fn take_values<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Corrupt> {
    let whole = *input;
    for _ in 0..count {
        skip(input)?;
    }
    Ok(&whole[..whole.len() - input.len()])
}

pub fn invert(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = !*byte;
    }
}

#[inline]
fn take_escaped<'a>(input: &mut &'a [u8]) -> Result<Cow<'a, [u8]>, Corrupt> {
    let mut unescaped = Vec::new();
    loop {
        let at = find_marker(input).ok_or(CUT_SHORT)?;
        let plain = &input[..at];
        let marker = input[at];
        *input = &input[at + 1..];
        if marker == END && unescaped.is_empty() {
            return Ok(Cow::Borrowed(plain));
        }
        unescaped.extend_from_slice(plain);
        if marker == END {
            return Ok(Cow::Owned(unescaped));
        }
        unescaped.push(input.split_off_first().ok_or(CUT_SHORT)?.wrapping_sub(1));
    }
}

/// A loop rather than recursion, so that damaged bytes cannot exhaust the stack.
fn skip_nested(input: &mut &[u8]) -> Result<(), Corrupt> {
    let mut depth = 1_usize;
    while depth > 0 {
        match *input.first().ok_or(CUT_SHORT)? {
            END => depth -= 1,
            NESTED => depth += 1,
            _ => {
                take(input)?;
                continue;
            }
        }
        *input = &input[1..];
    }
    Ok(())
}
