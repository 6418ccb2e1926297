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

/// Gives `each` every field's name, and where its value lies. Says whether those that are strings are all
/// without escapes. `None` if the object is invalid, or unusual.
#[inline]
pub fn fields<'a>(json: &'a str, mut each: impl FnMut(&'a str, Range<usize>)) -> Option<bool> {
    let bytes = json.as_bytes();
    let mut is_plain = true;
    let mut at = after(bytes, 0, b'{')?;
    loop {
        let name_start = after(bytes, at, b'"')?;
        let name_end = closing_quote(bytes, name_start)?;
        let start = skip_space(bytes, after(bytes, name_end + 1, b':')?);
        let end = match plain_value_end(bytes, start) {
            Some(end) => end,
            None => {
                if bytes.get(start) == Some(&b'"') {
                    is_plain = false;
                }
                any_value_end(json, start)?
            }
        };
        each(json.get(name_start..name_end)?, start..end);
        let Some(next) = after(bytes, end, b',') else {
            let object_end = after(bytes, end, b'}')?;
            return (skip_space(bytes, object_end) == bytes.len()).then_some(is_plain);
        };
        at = next;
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
#[inline]
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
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

/// For a string with no escapes, or a number with no exponent.
#[inline]
fn plain_value_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits_end = |from: usize| {
        let digits = bytes.get(from..)?.iter().position(|byte| !byte.is_ascii_digit())?;
        (digits > 0).then_some(from + digits)
    };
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

    #[test]
    fn it_agrees_with_serde_json_on_damaged_objects() {
        let whole = r#" {"a":10, "long name é" : -0.25,"c":"more than eight bytes","d":"\n","e":[1,{}],"f":1e3,"g":null,"h":"x"} "#;
        let pieces: Vec<char> = "\"\\{}[]:,.-+e01 \n\t\u{1}\u{c}é".chars().collect();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let mut chars: Vec<char> = whole.chars().collect();
            for _ in 0..rng.u8(..3) {
                let at = rng.usize(..chars.len());
                chars.splice(at..at + rng.usize(..2), rng.choice(&pieces).copied().filter(|_| rng.bool()));
            }
            let json = String::from_iter(chars);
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
