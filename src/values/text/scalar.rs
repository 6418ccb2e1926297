//! Casts from text to integers and booleans.

use std::num::{IntErrorKind, ParseIntError};

use super::common::{R, is_space, quoted};

pub fn parse_integer(text: &str) -> R<i64> {
    text.trim_matches(is_space).parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
            format!("{} is out of range for an integer", quoted(text))
        }
        _ => format!("{} is not an integer", quoted(text)),
    })
}

/// Any prefix of a word will do, if only one word has it.
pub fn parse_boolean(text: &str) -> R<bool> {
    let prefix = text.trim_matches(is_space);
    let begins = |word: &str| word.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    let is_true = ["true", "yes", "on", "1"].into_iter().any(begins);
    let is_false = ["false", "no", "off", "0"].into_iter().any(begins);
    if is_true == is_false {
        return Err(format!("{} is not a boolean: write true or false", quoted(text)));
    }
    Ok(is_true)
}
