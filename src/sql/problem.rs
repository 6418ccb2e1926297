//! What is wrong with a piece of SQL, and where.

use datafusion_common::DataFusionError;
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::{Span as SqlSpan, TokenizerError};

use super::sqlstate;
use crate::row::in_our_words;
use crate::topology::{Diagnostics, Scalar, Span};

/// A line and a column of the SQL text, both from 1.
type Location = (u64, u64);

#[derive(Debug)]
pub struct Problem {
    pub message: String,
    pub hint: String,
    /// Its SQLSTATE.
    pub code: &'static str,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Unknown,
    End,
    Words(&'static str),
    InSql(Location, Location),
    InFile(Span),
}

impl Problem {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into(), code: sqlstate::INVALID_QUERY, place: Place::Unknown }
    }

    pub fn with_code(self, code: &'static str) -> Self {
        Self { code, ..self }
    }

    /// Where it begins in `sql`, in characters from 1.
    pub fn position(&self, sql: &str) -> Option<usize> {
        match self.place {
            Place::InSql((line, column), _) => {
                let earlier = sql.split_inclusive('\n').take(line as usize - 1);
                Some(earlier.map(|line| line.chars().count()).sum::<usize>() + column as usize)
            }
            Place::End => Some(sql.chars().count() + 1),
            Place::Unknown | Place::Words(_) | Place::InFile(_) => None,
        }
    }

    pub fn unsupported(what: &str, hint: &str) -> Self {
        Self::new(format!("{what} is not supported yet"), hint).with_code(sqlstate::UNSUPPORTED)
    }

    pub fn at(mut self, span: impl Into<Option<SqlSpan>>) -> Self {
        if let Some(SqlSpan { start, end }) = span.into().filter(|span| span.start.line > 0) {
            self.place = Place::InSql((start.line, start.column), (end.line, end.column));
        }
        self
    }

    /// The same, unless it has a place already.
    pub fn or_at(self, span: impl Into<Option<SqlSpan>>) -> Self {
        if matches!(self.place, Place::Unknown | Place::Words(_)) { self.at(span) } else { self }
    }

    pub fn in_file(mut self, span: &Span) -> Self {
        self.place = Place::InFile(span.clone());
        self
    }

    /// For what has no place in a logical plan: a function's name, or a phrase such as `AS OF`. It is found if the SQL has it once.
    pub fn at_words(self, words: &'static str) -> Self {
        Self { place: Place::Words(words), ..self }
    }

    fn syntax(message: &str, place: Place) -> Self {
        let hint = "put a name that is also a keyword in double quotes";
        Self { place, ..Self::new(format!("invalid SQL: {message:.300}"), hint).with_code(sqlstate::SYNTAX) }
    }

    pub fn report(self, sql: &Scalar, file: &str, diagnostics: &mut Diagnostics) {
        let offset = |(line, column): Location| {
            let start: usize = sql.text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
            let within = sql.text[start..].char_indices().nth((column as usize).saturating_sub(1));
            within.map_or(sql.text.len(), |(at, _)| start + at)
        };
        let span = match self.place {
            Place::Unknown => sql.locate(file, 0..sql.text.len()),
            Place::Words(words) => sql.locate(file, only_place_of(words, &sql.text).unwrap_or(0..sql.text.len())),
            Place::End => {
                let last_character = sql.text.trim_end().char_indices().last().map_or(0, |(at, _)| at);
                sql.locate(file, last_character..sql.text.len())
            }
            Place::InSql(start, end) => sql.locate(file, offset(start)..offset(end.max(start))),
            Place::InFile(span) => span,
        };
        diagnostics.error(&span, self.message, self.hint);
    }
}

fn only_place_of(words: &str, sql: &str) -> Option<Span> {
    let name = words.to_ascii_lowercase();
    let sql = sql.to_ascii_lowercase();
    let is_phrase = name.contains(' ');
    let is_call = |at: usize| {
        let starts_word = !sql[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        starts_word && (is_phrase || sql[at + name.len()..].trim_start().starts_with('('))
    };
    let mut calls = sql.match_indices(name.as_str()).map(|(at, _)| at).filter(|&at| is_call(at));
    let first = calls.next()?;
    let is_only = calls.next().is_none();
    is_only.then_some(first..first + name.len())
}

impl Place {
    fn of_character(line: u64, column: u64) -> Self {
        Self::InSql((line, column), (line, column + 1))
    }
}

impl From<TokenizerError> for Problem {
    fn from(TokenizerError { message, location }: TokenizerError) -> Self {
        Self::syntax(&message, Place::of_character(location.line, location.column))
    }
}

impl From<ParserError> for Problem {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            let message = "the SQL has parentheses, calls or subqueries nested more than about 45 deep";
            return Self::new(message, "a subquery counts twice; move some into WITH").with_code(sqlstate::TOO_COMPLEX);
        };
        // The parser gives its position only as the end of its message.
        let located = text.rsplit_once(" at Line: ").and_then(|(message, position)| {
            let (line, column) = position.split_once(", Column: ")?;
            Some((message, Place::of_character(line.parse().ok()?, column.parse().ok()?)))
        });
        match located {
            Some((message, place)) => Self::syntax(message, place),
            None if text.ends_with("EOF") => Self::syntax(&text, Place::End),
            None => Self::syntax(&text, Place::Unknown),
        }
    }
}

impl From<DataFusionError> for Problem {
    fn from(error: DataFusionError) -> Self {
        let message = in_our_words(error.find_root().message().lines().next().unwrap_or_default());
        Self::new(format!("{message:.400}"), "check the names and types here; `CAST(x AS type)` converts a value")
    }
}
