//! A quick way through a JSON object, for the usual record: plain names, strings and numbers.
//!
//! It accepts nothing that `serde_json` refuses. Where it gives up, `serde_json` reads the object, or says what is wrong.
//! With `serde_json` alone, counting and summing takes half as much CPU time again.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::format::Malformed;

const MAX_DEPTH: usize = 1000;
/// 1 in each byte.
const ONES: u64 = u64::MAX / 255;

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[cold]
pub fn invalid(error: serde_json::Error) -> Malformed {
    Malformed(format!("invalid JSON: {:.200}", error.to_string()))
}

#[inline]
pub fn check_depth(json: &str) -> Result<(), Malformed> {
    let opens = |byte: &u8| matches!(byte, b'[' | b'{');
    if json.len() <= MAX_DEPTH || json.bytes().filter(opens).count() <= MAX_DEPTH {
        return Ok(());
    }
    let mut bytes = json.bytes();
    let mut depth = 0_usize;
    let mut is_in_string = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => {
                // An escaped quote does not end the string.
                bytes.next();
            }
            _ if is_in_string => {}
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'[' | b'{' => depth += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Malformed(format!("the JSON is nested more than {MAX_DEPTH} deep")));
        }
    }
    Ok(())
}

/// Gives `each` every field of any object, in order.
pub fn any_fields<'a>(json: &'a str, each: impl FnMut(Cow<'a, str>, &'a RawValue)) -> Result<(), Malformed> {
    struct Each<F>(F);

    impl<'a, F: FnMut(Cow<'a, str>, &'a RawValue)> Visitor<'a> for Each<F> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut fields: A) -> Result<(), A::Error> {
            while let Some((Name(name), value)) = fields.next_entry()? {
                self.0(name, value);
            }
            Ok(())
        }
    }

    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Each(each)).and_then(|()| parser.end()).map_err(invalid)
}

/// Gives `each` every field's name, and where its value lies. `None` if the object is invalid, or unusual.
pub fn fields<'a>(json: &'a str, mut each: impl FnMut(&'a str, Range<usize>)) -> Option<()> {
    let mut at = 0;
    while let Next::Field { name, label_end } = next_field(json, at)? {
        let (value, _) = value_from(json, label_end)?;
        at = value.end;
        each(name, value);
    }
    Some(())
}

pub enum Next<'a> {
    /// A label is all from the last value's end, or the object's start, to the colon.
    Field {
        name: &'a str,
        label_end: usize,
    },
    End,
}

/// `at` is 0, or the end of a value.
#[inline]
pub fn next_field(json: &str, at: usize) -> Option<Next<'_>> {
    let bytes = json.as_bytes();
    let Some(separator_end) = after(bytes, at, if at == 0 { b'{' } else { b',' }) else {
        let is_end = at > 0 && skip_space(bytes, after(bytes, at, b'}')?) == bytes.len();
        return is_end.then_some(Next::End);
    };
    let name_start = after(bytes, separator_end, b'"')?;
    let name_end = closing_quote(bytes, name_start)?;
    Some(Next::Field { name: json.get(name_start..name_end)?, label_end: after(bytes, name_end + 1, b':')? })
}

/// Where the value after a label lies, and whether it is a string that may have escapes.
#[inline(always)]
pub fn value_from(json: &str, label_end: usize) -> Option<(Range<usize>, bool)> {
    let bytes = json.as_bytes();
    let start = skip_space(bytes, label_end);
    match plain_value_end(bytes, start) {
        Some(end) => Some((start..end, false)),
        None => Some((start..any_value_end(json, start)?, bytes[start] == b'"')),
    }
}

/// A label that has been read, for comparing with what another object has in its place.
#[derive(Default)]
pub struct Label {
    text: Vec<u8>,
    /// Its first bytes, and which of those count.
    head: u128,
    mask: u128,
}

impl Label {
    const HEAD_BYTES: usize = size_of::<u128>();

    pub fn set(&mut self, text: &[u8]) {
        let length = text.len().min(Self::HEAD_BYTES);
        let mut head = [0; Self::HEAD_BYTES];
        head[..length].copy_from_slice(&text[..length]);
        self.head = u128::from_le_bytes(head);
        self.mask = u128::MAX >> (8 * (Self::HEAD_BYTES - length));
        text.clone_into(&mut self.text);
    }

    /// Where it ends, if it comes at `at`.
    #[inline]
    pub fn end_from(&self, json: &str, at: usize) -> Option<usize> {
        let rest = &json.as_bytes()[at..];
        let is_there = match rest.first_chunk() {
            Some(head) if self.text.len() <= Self::HEAD_BYTES => u128::from_le_bytes(*head) & self.mask == self.head,
            _ => rest.starts_with(&self.text),
        };
        is_there.then_some(at + self.text.len())
    }
}

#[inline]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
    }
    at
}

/// The place after `token`, if that comes next.
#[inline]
fn after(bytes: &[u8], at: usize, token: u8) -> Option<usize> {
    if bytes.get(at) == Some(&token) {
        return Some(at + 1);
    }
    let at = skip_space(bytes, at);
    (bytes.get(at) == Some(&token)).then_some(at + 1)
}

/// Where a string that has no escapes ends. It looks at eight bytes at a time.
#[inline(always)]
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    // Sets the top bit of the first byte that is less than `limit`, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    while let Some(chunk) = bytes.get(at..)?.first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let equal_to = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let special = (below(word, 0x20) | equal_to(b'"') | equal_to(b'\\')) & (ONES << 7);
        if special != 0 {
            at += special.trailing_zeros() as usize / 8;
            return (bytes[at] == b'"').then_some(at);
        }
        at += 8;
    }
    at += bytes[at..].iter().position(|byte| matches!(byte, ..0x20 | b'"' | b'\\'))?;
    (bytes[at] == b'"').then_some(at)
}

/// It looks at eight bytes at a time, which saves a twelfth of a scan.
#[inline(always)]
fn first_other_than_digit(bytes: &[u8], mut at: usize) -> Option<usize> {
    while let Some(chunk) = bytes.get(at..)?.first_chunk() {
        // A digit becomes 0 to 9. Adding the rest to 127 then sets the top bit of any other byte that lacks it.
        let word = u64::from_le_bytes(*chunk) ^ (ONES * u64::from(b'0'));
        let others = (word.wrapping_add(ONES * (127 - 9)) | word) & (ONES << 7);
        if others != 0 {
            return Some(at + others.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + bytes[at..].iter().position(|byte| !byte.is_ascii_digit())?)
}

/// For a string with no escapes, or a number with no exponent.
#[inline(always)]
fn plain_value_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits_end = |from: usize| first_other_than_digit(bytes, from).filter(|&end| end > from);
    let first_digit = match bytes.get(start)? {
        b'"' => return Some(closing_quote(bytes, start + 1)? + 1),
        b'-' => start + 1,
        _ => start,
    };
    let integer_end = digits_end(first_digit)?;
    let has_leading_zero = integer_end > first_digit + 1 && bytes[first_digit] == b'0';
    if has_leading_zero {
        return None;
    }
    let end = if bytes[integer_end] == b'.' { digits_end(integer_end + 1)? } else { integer_end };
    (!matches!(bytes[end], b'e' | b'E')).then_some(end)
}

fn any_value_end(json: &str, start: usize) -> Option<usize> {
    let mut parser = serde_json::Deserializer::from_str(json.get(start..)?);
    let value: &RawValue = Deserialize::deserialize(&mut parser).ok()?;
    Some(start + value.get().len())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::format::ObjectReader;
    use crate::row::{Column, Type};
    use crate::topology::TimestampUnit;

    #[test]
    fn it_agrees_with_serde_json_on_damaged_objects() {
        let whole = r#" {"a":10, "long name é" : -0.25,"c":"more than eight bytes","d":"\n","e":[1,{}],"f":1e3,"g":null,"h":"x"} "#;
        let pieces: Vec<char> = "\"\\{}[]:,.-+e01 \n\t\u{1}\u{c}é".chars().collect();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        // It remembers the labels of the objects before.
        let columns = ["a", "long name é", "c", "d", "e", "h"].map(|name| Column::new(name, Type::Text));
        let mut seasoned = ObjectReader::new(&columns, TimestampUnit::Millis);
        for _ in 0..20_000 {
            let mut chars: Vec<char> = whole.chars().collect();
            for _ in 0..rng.u8(..3) {
                let at = rng.usize(..chars.len());
                chars.splice(at..at + rng.usize(..2), rng.choice(&pieces).copied().filter(|_| rng.bool()));
            }
            let json = String::from_iter(chars);
            let [first_row, later_row] =
                [&mut ObjectReader::new(&columns, TimestampUnit::Millis), &mut seasoned].map(|reader| {
                    let mut row = Vec::new();
                    reader.read(&json, &mut row).ok().map(|()| row)
                });
            assert_eq!(first_row, later_row, "{json}");
            let mut found = BTreeMap::new();
            let scanned = fields(&json, |name, value| {
                found.insert(name.to_owned(), json[value].to_owned());
            });
            if scanned.is_some() {
                let expected: BTreeMap<String, &RawValue> = serde_json::from_str(&json).expect(&json);
                assert!(
                    found
                        .iter()
                        .map(|(name, value)| (name, value.as_str()))
                        .eq(expected.iter().map(|(name, value)| (name, value.get()))),
                    "{json}"
                );
                accepted += 1;
            }
        }
        assert!((10_000..18_000).contains(&accepted), "{accepted}");
    }
}
