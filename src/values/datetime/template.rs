//! The pattern of `to_char`, `to_timestamp` and `to_date`, in either of its two notations.

use std::str::FromStr;

use super::calendar::R;
use super::fields::Temporal;
use super::pattern::{self, Piece};
use super::strftime::Strftime;
use super::{pattern_input, pattern_output};

/// A parsed pattern.
pub struct Template(Notation);

enum Notation {
    Postgres(Vec<Piece>),
    Strftime(Strftime),
}

impl FromStr for Template {
    type Err = String;

    fn from_str(pattern: &str) -> R<Self> {
        if Self::is_strftime(pattern) {
            return Ok(Self(Notation::Strftime(Strftime::new(pattern)?)));
        }
        Ok(Self(Notation::Postgres(pattern::parse(pattern)?)))
    }
}

impl Template {
    /// Whether the pattern is chrono's: it has `%` before a letter, perhaps with modifiers between them.
    pub fn is_strftime(pattern: &str) -> bool {
        pattern.split('%').skip(1).any(|after| {
            let field = after.trim_start_matches(|letter| "-_.0369:#".contains(letter));
            field.starts_with(|letter: char| letter.is_ascii_alphabetic())
        })
    }

    pub fn is_empty(&self) -> bool {
        matches!(&self.0, Notation::Postgres(pieces) if pieces.is_empty())
    }

    /// `to_char`. `TZ` is empty for a value without a zone.
    pub fn write(&self, value: Temporal, has_zone: bool, out: &mut String) -> R<()> {
        match &self.0 {
            Notation::Postgres(pieces) => pattern_output::write(pieces, value, has_zone, out),
            Notation::Strftime(pattern) => pattern.write(value, out),
        }
    }

    /// `to_timestamp`.
    pub fn read_timestamp(&self, text: &str) -> R<i64> {
        match &self.0 {
            Notation::Postgres(pieces) => pattern_input::read_timestamp(pieces, text),
            Notation::Strftime(pattern) => pattern.read_timestamp(text),
        }
    }

    /// `to_date`.
    pub fn read_date(&self, text: &str) -> R<i32> {
        match &self.0 {
            Notation::Postgres(pieces) => pattern_input::read_date(pieces, text),
            Notation::Strftime(pattern) => pattern.read_date(text),
        }
    }
}
