//! What a topology file says.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{IndexNames, Scalar, Span, TestCase};
use crate::row::Column;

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
    /// The environment variables that it names, and that are set.
    pub variables: BTreeMap<String, String>,
    /// The names that its views have, by those that its SQL uses for them, where the two differ.
    pub renames: BTreeMap<String, String>,
    /// Sources and views too broken to read. What depends on them is not checked.
    pub unreadable: Vec<String>,
}

impl Topology {
    /// Adapts it for `test` and `replay`. They have no clients, so a journal numbers its records as it reads them.
    /// They have no registry either, so they give and take rows as JSON.
    pub fn detach(&mut self) {
        let plain = |format: KeyFormat| if format.in_registry().is_some() { KeyFormat::Json } else { format };
        for view in &mut self.views {
            view.format = None;
            if let Some((format, _)) = &mut view.key_format {
                *format = plain(*format);
            }
        }
        for source in &mut self.sources {
            let is_published = self.views.iter().flat_map(|view| &view.topic).any(|(topic, _)| *topic == source.topic);
            if is_published || source.format.needs_registry() {
                source.format = Format::Json;
            }
            source.append = false;
            source.key_format = plain(source.key_format);
        }
    }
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
    pub format: Format,
    /// If the values, in that format, are Debezium's change events.
    pub debezium: Option<Debezium>,
    /// Whether JSON values are in Kafka Connect's envelope, if the topology says.
    pub envelope: Option<Envelope>,
    pub key: Vec<usize>,
    pub key_format: KeyFormat,
    /// Whether `key_format` is given, or follows from the view that publishes the topic, and is not just the default.
    pub has_key_format: bool,
    pub time: Option<Scalar>,
    /// For the columns that are not in `column_units`.
    pub timestamp_unit: TimestampUnit,
    /// Whether `timestamp_unit` is given for all columns, and not just the default.
    pub has_unit: bool,
    /// By the columns' names, as they are declared.
    pub column_units: BTreeMap<String, TimestampUnit>,
    pub start: Start,
    pub ttl: Option<Duration>,
    /// `None` is `never`.
    pub idle_after: Option<Duration>,
    pub advance_when_idle: bool,
    pub on_error: OnError,
    /// For a journal: whether it takes appends, and so has no other writer.
    pub append: bool,
    pub partitions: Option<u32>,
    /// For a table: the places of each index's columns.
    pub indexes: Vec<Vec<usize>>,
}

impl Source {
    /// A source that serves only to read keys. The caller fills in the key's columns.
    pub fn of_keys(name: &str, span: &Span) -> Self {
        Self {
            name: name.to_owned(),
            span: span.clone(),
            kind: SourceKind::Stream,
            topic: String::new(),
            columns: Vec::new(),
            required: Vec::new(),
            format: Format::Json,
            debezium: None,
            envelope: None,
            key: Vec::new(),
            key_format: KeyFormat::Json,
            has_key_format: true,
            time: None,
            timestamp_unit: TimestampUnit::Millis,
            has_unit: true,
            column_units: BTreeMap::new(),
            start: Start::Earliest,
            ttl: None,
            idle_after: None,
            advance_when_idle: false,
            on_error: OnError::DeadLetter,
            append: false,
            partitions: None,
            indexes: Vec::new(),
        }
    }

    pub fn built_in_columns(&self) -> impl Iterator<Item = &'static str> + use<> {
        META_COLUMNS.into_iter().chain((self.kind == SourceKind::Journal).then_some(VERSION_COLUMN))
    }

    pub fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(|&column| self.columns[column].clone()).collect()
    }

    /// The one column outside the key, if there is just one.
    pub fn sole_value_column(&self) -> Option<usize> {
        let mut others = (0..self.columns.len()).filter(|column| !self.key.contains(column));
        let first = others.next()?;
        others.next().is_none().then_some(first)
    }

    /// The unit that the topology gives for a column's times, if it gives one.
    pub fn unit_of(&self, column: &str) -> Option<TimestampUnit> {
        self.column_units.get(column).copied().or(self.has_unit.then_some(self.timestamp_unit))
    }

    pub fn format_name(&self) -> String {
        self.format.name_for(self.debezium.is_some())
    }

    pub fn needs_registry(&self) -> bool {
        self.format.needs_registry() || (!self.key.is_empty() && self.key_format.in_registry().is_some())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Debezium {
    /// How decimals are written where no schema says so, if the topology does.
    pub decimals: Option<DecimalEncoding>,
    /// How bytes are written as a string, if the topology says.
    pub binary: Option<BinaryEncoding>,
    /// Whether a value is only the row, as ExtractNewRecordState leaves it.
    pub is_flattened: bool,
    pub on_truncate: OnError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalEncoding {
    Base64,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryEncoding {
    Base64,
    Hex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Envelope {
    Connect,
    None,
}

#[derive(Debug)]
pub struct View {
    pub name: String,
    pub span: Span,
    pub sql: Scalar,
    pub topic: Option<(String, Span)>,
    pub format: Option<(Format, Span)>,
    pub key: Vec<Scalar>,
    pub key_format: Option<(KeyFormat, Span)>,
    pub partitions: Option<u32>,
    pub topic_config: BTreeMap<String, String>,
    pub revision: u32,
    pub renamed_from: Option<Scalar>,
    /// For a stream: whether a revision publishes the past rows again.
    pub republishes: bool,
    pub grace: Option<Length>,
    pub retention: Option<Length>,
    pub ttl: Option<Length>,
    /// Where `emit: final` is written, if it is.
    pub emits_final: Option<Span>,
    pub indexes: Vec<IndexNames>,
    pub sink: Option<SinkSettings>,
}

/// A view's `sink`, as it is written.
#[derive(Clone, Debug)]
pub struct SinkSettings {
    /// Where its key is.
    pub span: Span,
    pub connection: String,
    pub table: (String, Span),
}

impl View {
    /// As far as its settings say: they need not list a table's key.
    pub(super) fn publishes_text_keys_to(&self, topic: &str) -> bool {
        let is_text = self.key_format.as_ref().map_or(self.key.len() <= 1, |(format, _)| *format == KeyFormat::Text);
        is_text && self.topic.as_ref().is_some_and(|(own, _)| own == topic)
    }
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
pub enum Format {
    Json,
    Avro,
    Text,
    Protobuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyFormat {
    Text,
    Json,
    Int32,
    Int64,
    Avro,
    Protobuf,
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
    /// At the first record with this timestamp or a later one, in milliseconds.
    At(i64),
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

impl Format {
    /// Views write all but the last.
    pub const CHOICES: [(&str, Self); 4] =
        [("json", Self::Json), ("avro", Self::Avro), ("text", Self::Text), ("protobuf", Self::Protobuf)];

    pub fn name(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }

    pub fn name_for(self, is_debezium: bool) -> String {
        format!("{}{}", if is_debezium { "debezium-" } else { "" }, self.name())
    }

    pub fn needs_registry(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf)
    }
}

impl KeyFormat {
    /// Views write all but the last.
    pub const CHOICES: [(&str, Self); 6] = [
        ("text", Self::Text),
        ("json", Self::Json),
        ("int32", Self::Int32),
        ("int64", Self::Int64),
        ("avro", Self::Avro),
        ("protobuf", Self::Protobuf),
    ];

    /// The format of its schema, if it has one in the registry.
    pub fn in_registry(self) -> Option<Format> {
        match self {
            Self::Avro => Some(Format::Avro),
            Self::Protobuf => Some(Format::Protobuf),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }

    pub fn default_for(columns: usize) -> Self {
        if columns == 1 { Self::Text } else { Self::Json }
    }

    /// Why this format cannot hold these key columns, if it cannot.
    pub fn misfit(self, key: &[&Column]) -> Option<String> {
        use crate::row::Type::{BigInt, Int};
        match (self, key) {
            (Self::Json | Self::Avro | Self::Protobuf, _)
            | (Self::Text, [_])
            | (Self::Int32 | Self::Int64, [Column { ty: Int | BigInt, .. }]) => None,
            (_, [column]) => Some(format!("an {} key cannot hold `{column}`", self.name())),
            _ => Some(format!("the {} key format holds one column, not {}", self.name(), key.len())),
        }
    }
}

impl Envelope {
    pub const CHOICES: [(&str, Self); 2] = [("connect", Self::Connect), ("none", Self::None)];

    pub fn name(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }
}

impl TimestampUnit {
    pub const CHOICES: [(&str, Self); 4] =
        [("seconds", Self::Seconds), ("millis", Self::Millis), ("micros", Self::Micros), ("nanos", Self::Nanos)];

    pub fn name(self) -> &'static str {
        Self::CHOICES[self as usize].0
    }
}
