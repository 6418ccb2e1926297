//! What is wrong with a piece of SQL, and where.

use datafusion_common::DataFusionError;
use sqlparser::tokenizer::Span as SqlSpan;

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
            Place::Unknown | Place::InFile(_) => None,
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
        if matches!(self.place, Place::Unknown) { self.at(span) } else { self }
    }

    pub fn in_file(mut self, span: &Span) -> Self {
        self.place = Place::InFile(span.clone());
        self
    }

    /// The parser gives its position only as the end of its message.
    pub fn syntax(error: &dyn std::error::Error) -> Self {
        let text = error.to_string();
        let text = text.trim_start_matches("sql parser error: ");
        let located = text.rsplit_once(" at Line: ").and_then(|(message, position)| {
            let (line, column) = position.split_once(", Column: ")?;
            Some((message, (line.parse().ok()?, column.parse().ok()?)))
        });
        if text == "recursion limit exceeded" {
            let message = "the SQL has parentheses, calls or subqueries nested more than about 45 deep";
            return Self::new(message, "a subquery counts twice; move some into WITH").with_code(sqlstate::TOO_COMPLEX);
        }
        let message = format!("invalid SQL: {:.300}", located.map_or(text, |(message, _)| message));
        let mut problem =
            Self::new(message, "put a name that is also a keyword in double quotes").with_code(sqlstate::SYNTAX);
        if let Some((_, (line, column))) = located {
            problem.place = Place::InSql((line, column), (line, column + 1));
        } else if text.ends_with("EOF") {
            problem.place = Place::End;
        }
        problem
    }

    pub fn report(self, sql: &Scalar, file: &str, diagnostics: &mut Diagnostics) {
        let offset = |(line, column): Location| {
            let start: usize = sql.text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
            let within = sql.text[start..].char_indices().nth((column as usize).saturating_sub(1));
            within.map_or(sql.text.len(), |(at, _)| start + at)
        };
        let span = match self.place {
            Place::Unknown => sql.locate(file, call_named_in(&self.message, &sql.text).unwrap_or(0..sql.text.len())),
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

/// A logical plan has no places. If the function that a message names is called only once, that is the place.
/// The same goes for a quoted phrase, such as `ORDER BY`, that starts the message.
fn call_named_in(message: &str, sql: &str) -> Option<Span> {
    let name = &message.split(['\'', '`']).nth(1)?.to_ascii_lowercase();
    let sql = sql.to_ascii_lowercase();
    let is_phrase = name.contains(' ') && message.starts_with('`');
    let is_call = |at: usize| {
        let starts_word = !sql[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        starts_word && (is_phrase || sql[at + name.len()..].trim_start().starts_with('('))
    };
    let mut calls = sql.match_indices(name.as_str()).map(|(at, _)| at).filter(|&at| is_call(at));
    let first = calls.next()?;
    let is_only = calls.next().is_none();
    is_only.then_some(first..first + name.len())
}

impl From<DataFusionError> for Problem {
    fn from(error: DataFusionError) -> Self {
        let message = in_our_words(error.find_root().message().lines().next().unwrap_or_default());
        Self::new(format!("{message:.400}"), "check the names and types here; `CAST(x AS type)` converts a value")
    }
}
