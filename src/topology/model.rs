//! What a topology file says.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Scalar, Span, TestCase};
use crate::change::Column;

/// Every source has these, in this order, after its declared columns.
pub const META_COLUMNS: [&str; 5] = ["_timestamp", "_partition", "_offset", "_key", "_headers"];

/// A journal also has this.
pub const VERSION_COLUMN: &str = "_version";

#[derive(Debug, Default)]
pub struct Topology {
    pub application: String,
    pub tasks: Option<u32>,
    pub on_error: OnError,
    pub sources: Vec<Source>,
    pub views: Vec<View>,
    pub tests: Vec<TestCase>,
    /// Sources and views too broken to read. What depends on them is not checked.
    pub unreadable: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub span: Span,
    pub kind: SourceKind,
    pub topic: String,
    pub columns: Vec<Column>,
    /// For each column, whether it is `not null`.
    pub required: Vec<bool>,
    pub key: Vec<usize>,
    pub key_format: KeyFormat,
    pub time: Option<Scalar>,
    pub timestamp_unit: TimestampUnit,
    pub start: Start,
    pub ttl: Option<Duration>,
    /// `None` is `never`.
    pub idle_after: Option<Duration>,
    pub advance_when_idle: bool,
    pub on_error: OnError,
    /// For a journal: whether it takes appends, and so has no other writer.
    pub append: bool,
    pub partitions: Option<u32>,
}

impl Source {
    pub fn built_in_columns(&self) -> impl Iterator<Item = &'static str> + use<> {
        META_COLUMNS.into_iter().chain((self.kind == SourceKind::Journal).then_some(VERSION_COLUMN))
    }

    pub fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(|&column| self.columns[column].clone()).collect()
    }
}

#[derive(Debug)]
pub struct View {
    pub name: String,
    pub span: Span,
    pub sql: Scalar,
    pub topic: Option<(String, Span)>,
    pub key: Vec<Scalar>,
    pub key_format: Option<(KeyFormat, Span)>,
    pub partitions: Option<u32>,
    pub topic_config: BTreeMap<String, String>,
    pub revision: u32,
    pub grace: Option<Length>,
    pub retention: Option<Length>,
    pub ttl: Option<Length>,
    /// Where `emit: final` is written, if it is.
    pub emits_final: Option<Span>,
}

/// A duration in microseconds, and where its key is written.
#[derive(Clone, Debug)]
pub struct Length {
    pub micros: i64,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Stream,
    Table,
    Journal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyFormat {
    Text,
    Json,
    Int32,
    Int64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampUnit {
    Seconds,
    #[default]
    Millis,
    Micros,
    Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnError {
    #[default]
    DeadLetter,
    Fail,
}

impl SourceKind {
    pub const CHOICES: [(&str, Self); 3] =
        [("stream", Self::Stream), ("table", Self::Table), ("journal", Self::Journal)];

    pub fn name(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }
}

impl KeyFormat {
    pub const CHOICES: [(&str, Self); 4] =
        [("text", Self::Text), ("json", Self::Json), ("int32", Self::Int32), ("int64", Self::Int64)];

    pub fn name(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }

    pub fn default_for(columns: usize) -> Self {
        if columns == 1 { Self::Text } else { Self::Json }
    }

    /// Why this format cannot hold these key columns, if it cannot.
    pub fn misfit(self, key: &[&Column]) -> Option<String> {
        use crate::change::Type::{BigInt, Int};
        match (self, key) {
            (Self::Json, _) | (Self::Text, [_]) | (Self::Int32 | Self::Int64, [Column { ty: Int | BigInt, .. }]) => {
                None
            }
            (_, [column]) => Some(format!("an {} key cannot hold `{column}`", self.name())),
            _ => Some(format!("the {} key format holds one column, not {}", self.name(), key.len())),
        }
    }
}

impl TimestampUnit {
    pub const CHOICES: [(&str, Self); 4] =
        [("seconds", Self::Seconds), ("millis", Self::Millis), ("micros", Self::Micros), ("nanos", Self::Nanos)];

    pub fn name(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }
}
