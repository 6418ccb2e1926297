//! From YAML to the model: a source.

use std::collections::BTreeMap;
use std::time::Duration;

use super::fields::Fields;
use super::read::{MAX_PARTITIONS, MAX_TOPIC_LENGTH, ON_ERROR, Reader};
use super::{
    BinaryEncoding, Debezium, DecimalEncoding, Envelope, Format, KeyFormat, Node, OnError, Scalar, Source, SourceKind,
    Start, TimestampUnit, column_type, did_you_mean, resolve_indexes,
};
use crate::row::{Column, Type, find_name};
use crate::values::datetime::parse_timestamp;

const DEFAULT_IDLE_AFTER: Duration = Duration::from_secs(60);
const SOURCE_KEYS: [&str; 21] = [
    "kind",
    "topic",
    "columns",
    "format",
    "key",
    "key_format",
    "time",
    "timestamp_unit",
    "start",
    "on_error",
    "ttl",
    "idle_after",
    "advance_when_idle",
    "append",
    "partitions",
    "decimal_encoding",
    "binary_encoding",
    "flattened",
    "on_truncate",
    "envelope",
    "indexes",
];

impl Reader<'_> {
    pub(super) fn source(&mut self, name: &Scalar, node: &Node, on_error: OnError) -> Option<Source> {
        let fields = self.report.fields(node, "a source", &SOURCE_KEYS);
        let (format, debezium) = self.format(&fields);
        let usual_kind = if debezium.is_some() { SourceKind::Table } else { SourceKind::Stream };

        let idle_after = match fields.get("idle_after") {
            None => Some(DEFAULT_IDLE_AFTER),
            Some(Node::Scalar(word)) if word.text.eq_ignore_ascii_case("never") => None,
            Some(node) => self.report.duration(node),
        };
        let topic = fields.get("topic").and_then(|node| self.topic_name(node, MAX_TOPIC_LENGTH));
        let unit = match fields.get("timestamp_unit") {
            Some(Node::Map(..)) => None,
            _ => self.choice(&fields, "timestamp_unit", &TimestampUnit::CHOICES),
        };
        let mut source = Source {
            name: name.text.clone(),
            span: name.span.clone(),
            kind: self.choice(&fields, "kind", &SourceKind::CHOICES).unwrap_or(usual_kind),
            topic: topic.unwrap_or_else(|| name.text.clone()),
            columns: Vec::new(),
            required: Vec::new(),
            format,
            debezium,
            envelope: self.choice(&fields, "envelope", &Envelope::CHOICES),
            key: Vec::new(),
            key_format: KeyFormat::Text,
            has_key_format: fields.get("key_format").is_some(),
            time: fields.get("time").and_then(|node| self.report.scalar(node).cloned()),
            timestamp_unit: unit.unwrap_or_default(),
            has_unit: unit.is_some(),
            column_units: BTreeMap::new(),
            start: fields.get("start").and_then(|node| self.start(node)).unwrap_or(Start::Earliest),
            on_error: self.choice(&fields, "on_error", &ON_ERROR).unwrap_or(on_error),
            ttl: fields.get("ttl").and_then(|node| self.report.duration(node)),
            idle_after,
            advance_when_idle: fields
                .get("advance_when_idle")
                .and_then(|node| self.report.boolean(node))
                .unwrap_or(false),
            append: fields.get("append").and_then(|node| self.report.boolean(node)).unwrap_or(false),
            partitions: fields.get("partitions").and_then(|node| self.report.number(node, 1..=MAX_PARTITIONS)),
            indexes: Vec::new(),
        };
        self.check_journal_settings(&fields, &source);
        self.check_time_settings(&fields, &source);
        let declared = self.entries(&fields, "columns");
        let has_all_columns = self.columns(declared, &mut source);
        let key_format = self.choice(&fields, "key_format", &KeyFormat::CHOICES);
        self.key(&fields, declared, &mut source);
        source.key_format = key_format.unwrap_or(match format {
            _ if debezium.is_none() => KeyFormat::default_for(source.key.len()),
            Format::Avro => KeyFormat::Avro,
            _ => KeyFormat::Json,
        });
        if !has_all_columns {
            return None;
        }
        if let Some(Node::Map(units, _)) = fields.get("timestamp_unit") {
            self.column_units(units, &mut source);
        }
        source.indexes = self.source_indexes(&fields, &source);
        self.check_formats(&fields, &source);
        if key_format.is_some() {
            self.check_key_format(&fields, &source);
        }
        Some(source)
    }

    fn format(&mut self, fields: &Fields) -> (Format, Option<Debezium>) {
        let plain = Format::CHOICES.map(|(name, format)| (name, (format, false)));
        let enveloped = [("debezium-json", (Format::Json, true)), ("debezium-avro", (Format::Avro, true))];
        let (format, is_debezium) =
            self.choice(fields, "format", &[&plain[..], &enveloped].concat()).unwrap_or((Format::Json, false));
        for key in ["decimal_encoding", "binary_encoding", "flattened", "on_truncate"] {
            if !is_debezium && let Some(span) = fields.key_span(key) {
                self.report.error(span, format!("`{key}` is for Debezium's formats"), "remove it, or set `format`");
            }
        }
        if !is_debezium {
            return (format, None);
        }
        let encodings = [("base64", DecimalEncoding::Base64), ("text", DecimalEncoding::Text)];
        let binary_encodings = [("base64", BinaryEncoding::Base64), ("hex", BinaryEncoding::Hex)];
        let debezium = Debezium {
            decimals: self.choice(fields, "decimal_encoding", &encodings),
            binary: self.choice(fields, "binary_encoding", &binary_encodings),
            is_flattened: fields.get("flattened").and_then(|node| self.report.boolean(node)).unwrap_or(false),
            on_truncate: self.choice(fields, "on_truncate", &ON_ERROR).unwrap_or(OnError::Fail),
        };
        (format, Some(debezium))
    }

    fn column_units(&mut self, units: &[(Scalar, Node)], source: &mut Source) {
        let names = source.columns.iter().map(|column| column.name.as_str());
        for (Scalar { text, span, .. }, node) in units {
            let Some(place) = find_name(names.clone(), text) else {
                self.report.error(span, format!("`{text}` is not a column"), did_you_mean(text, names.clone()));
                continue;
            };
            let Column { name, ty } = &source.columns[place];
            if !has_time(ty) {
                let hint = "declare the column as `timestamp` or `time`, or remove its unit";
                self.report.error(span, format!("`{name}` has the type {ty}, which takes no unit"), hint);
            }
            let Some(unit) = self.report.choice(node, &TimestampUnit::CHOICES) else { continue };
            if source.column_units.insert(name.clone(), unit).is_some() {
                self.report.error(span, format!("`{name}` has two units"), "keep one of them");
            }
        }
    }

    fn source_indexes(&mut self, fields: &Fields, source: &Source) -> Vec<Vec<usize>> {
        let Some((node, span)) = fields.get("indexes").zip(fields.key_span("indexes")) else { return Vec::new() };
        let declared = self.report.indexes(node);
        if source.kind != SourceKind::Table && !declared.is_empty() {
            let message = format!("only a table can have indexes, and this is a {}", source.kind.name());
            self.report.error(span, message, "add `kind: table`, or index a view of it that is a table");
            return Vec::new();
        }
        resolve_indexes(&declared, &source.columns).unwrap_or_else(|errors| {
            for error in errors {
                self.report.error(&error.span, error.message, error.hint);
            }
            Vec::new()
        })
    }

    fn check_time_settings(&mut self, fields: &Fields, source: &Source) {
        if source.kind != SourceKind::Table
            && let Some(span) = fields.key_span("ttl")
        {
            self.report.error(
                span,
                format!("`ttl` deletes a table's rows, and this is a {}", source.kind.name()),
                "add `kind: table`, or remove it",
            );
        }
        if source.advance_when_idle
            && source.idle_after.is_none()
            && let Some(span) = fields.key_span("advance_when_idle")
        {
            self.report.warning(
                span,
                "`advance_when_idle` has no effect with `idle_after: never`",
                "remove one of them",
            );
        }
    }

    fn check_key_format(&mut self, fields: &Fields, source: &Source) {
        let Some(node) = fields.get("key_format") else { return };
        let key: Vec<&Column> = source.key.iter().map(|&column| &source.columns[column]).collect();
        if fields.get("key").is_none() {
            self.report.error(node.span(), "`key_format` has no `key` to read", "name the key's column in `key`");
        } else if !key.is_empty()
            && let Some(misfit) = source.key_format.misfit(&key)
        {
            self.report.error(node.span(), misfit, "`json` holds any key");
        }
    }

    fn check_formats(&mut self, fields: &Fields, source: &Source) {
        let span = fields.key_span("format").unwrap_or(&source.span);
        if source.format == Format::Text && source.sole_value_column().is_none() {
            let hint = "declare exactly one column besides those in `key`";
            self.report.error(span, "a `text` value is one column", hint);
        }
        if source.envelope.is_some()
            && (source.append || source.format_name() != "json")
            && let Some(span) = fields.key_span("envelope")
        {
            self.report.error(span, "`envelope` is for `format: json` that another program writes", "remove it");
        }
        if source.append && (source.format_name() != "json" || source.needs_registry()) {
            let hint = "remove `format` and `key_format`; a view can publish the events as Avro";
            self.report.error(span, "a journal that takes appends stores them as JSON", hint);
        }
    }

    fn check_journal_settings(&mut self, fields: &Fields, source: &Source) {
        if source.append
            && source.kind != SourceKind::Journal
            && let Some(span) = fields.key_span("append")
        {
            self.report.error(span, "only a journal takes appends", "add `kind: journal`, or remove it");
        }
        if !source.append
            && let Some(span) = fields.key_span("partitions")
        {
            let hint = "remove it; other topics are read with the partitions that they have";
            self.report.error(span, "`partitions` is for a journal with `append: true`", hint);
        }
        if source.append
            && source.start != Start::Earliest
            && let Some(span) = fields.key_span("start")
        {
            self.report.error(span, "a journal that takes appends must know every earlier version", "remove `start`");
        }
    }

    fn start(&mut self, node: &Node) -> Option<Start> {
        let text = &self.report.scalar(node)?.text;
        if text.eq_ignore_ascii_case("earliest") || text.eq_ignore_ascii_case("latest") {
            return self.report.choice(node, &[("earliest", Start::Earliest), ("latest", Start::Latest)]);
        }
        let is_dated = text.starts_with(|first: char| first.is_ascii_digit());
        let millis =
            parse_timestamp(text).ok().map(|micros| micros.div_euclid(1000)).filter(|millis| is_dated && *millis >= 0);
        if millis.is_none() {
            let hint = "write `earliest`, `latest`, or a time since 1970 such as `2026-01-31T10:00:00Z`";
            self.report.error(node.span(), format!("unknown value `{text}`"), hint);
        }
        millis.map(Start::At)
    }

    /// Whether all of them could be read.
    fn columns(&mut self, declared: &[(Scalar, Node)], source: &mut Source) -> bool {
        if declared.is_empty() {
            self.report.error(
                &source.span,
                format!("`{}` has no `columns`", source.name),
                "add `columns: {name: type}`",
            );
            return false;
        }
        let mut cut_at_comma = false;
        for (name, node) in declared {
            // `{a: decimal(10,2)}` is two entries to YAML. Only the first is reported.
            if cut_at_comma && node.is_null() {
                continue;
            }
            if source.built_in_columns().any(|meta| meta.eq_ignore_ascii_case(&name.text)) {
                self.report.error(
                    &name.span,
                    format!("`{}` is built in", name.text),
                    "the source has it already; remove it here",
                );
                continue;
            }
            let Some(text) = self.report.scalar(node) else { continue };
            cut_at_comma = text.text.matches(['(', '<']).count() > text.text.matches([')', '>']).count();
            match column_type::parse(&text.text) {
                Ok((ty, required)) => {
                    source.columns.push(Column::new(&name.text, ty));
                    source.required.push(required);
                }
                Err(error) => self.report.error(&text.span, error.message, error.hint),
            }
        }
        source.columns.len() == declared.len()
    }

    fn key(&mut self, fields: &Fields, declared: &[(Scalar, Node)], source: &mut Source) {
        let names = declared.iter().map(|(name, _)| name.text.as_str());
        let key = fields.get("key").map(|node| self.report.names(node)).unwrap_or_default();
        for Scalar { text, span, .. } in &key {
            match find_name(names.clone(), text) {
                Some(column) if !source.key.contains(&column) => source.key.push(column),
                Some(_) => self.report.error(span, format!("`{text}` is in the key twice"), "keep one of them"),
                None => self.report.error(
                    span,
                    format!("the key `{text}` is not a column"),
                    did_you_mean(text, names.clone()),
                ),
            }
        }
        if source.kind != SourceKind::Stream && key.is_empty() {
            let hint = "add `key`: the column, or list of columns, that the record key holds";
            self.report.error(&source.span, format!("the {} `{}` has no `key`", source.kind.name(), source.name), hint);
        }
    }
}

fn has_time(ty: &Type) -> bool {
    match ty {
        Type::Time | Type::Timestamp => true,
        Type::Array(inner) | Type::Map(inner) => has_time(inner),
        Type::Struct(fields) => fields.iter().any(|field| has_time(&field.ty)),
        _ => false,
    }
}
