//! Letter case as under C.UTF-8: one character for one, whatever stands beside it.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

pub fn lower(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(to_lower).collect() }
}

pub fn upper(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_uppercase() } else { text.chars().map(to_upper).collect() }
}

pub fn initcap(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut is_in_word = false;
    for c in text.chars() {
        result.push(if is_in_word { to_lower(c) } else { to_upper(c) });
        is_in_word = c.is_alphabetic() || c.is_ascii_digit() || (c.is_numeric() && is_decimal_digit(c));
    }
    result
}

/// The standard library does not tell the digits of other scripts from signs such as ² and ½.
fn is_decimal_digit(c: char) -> bool {
    static DIGIT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\p{Nd}").ok());
    DIGIT.as_ref().is_some_and(|digit| digit.is_match(&*c.encode_utf8(&mut [0; 4])))
}

/// Only İ has a longer lower case, which starts with the simple one.
fn to_lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn to_upper(c: char) -> char {
    let mut full = c.to_uppercase();
    if full.len() == 1 {
        return full.next().unwrap_or(c);
    }
    // Of the letters with a longer upper case, only Greek vowels with an iota below have a simple one too.
    let distance = match u32::from(c) {
        0x1f80..=0x1f87 | 0x1f90..=0x1f97 | 0x1fa0..=0x1fa7 => 8,
        0x1fb3 | 0x1fc3 | 0x1ff3 => 9,
        _ => 0,
    };
    char::from_u32(u32::from(c) + distance).unwrap_or(c)
}
