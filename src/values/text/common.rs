//! What the functions of text share.

pub type R<T> = Result<T, String>;

const MAX_RESULT_BYTES: usize = 16 << 20;
const QUOTED_CHARACTERS: i64 = 60;

pub fn check_size(bytes: usize) -> R<()> {
    if bytes > MAX_RESULT_BYTES {
        return Err(format!("the result would have over {} MiB", MAX_RESULT_BYTES >> 20));
    }
    Ok(())
}

/// A value, for an error.
pub fn quoted(text: &str) -> String {
    match offset(text, QUOTED_CHARACTERS) {
        Some(end) if end < text.len() => format!("'{}...'", &text[..end]),
        _ => format!("'{text}'"),
    }
}

/// The bytes in so many characters, if the text has them.
pub fn offset(text: &str, characters: i64) -> Option<usize> {
    let characters = count(characters);
    if text.as_bytes().get(..characters)?.is_ascii() {
        return Some(characters);
    }
    text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(characters)
}

/// A negative number counts as zero.
pub fn count(number: i64) -> usize {
    usize::try_from(number.max(0)).unwrap_or(usize::MAX)
}

/// Unlike `is_ascii_whitespace`, it includes the vertical tab.
pub fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}
