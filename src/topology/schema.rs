//! The topology file as a JSON Schema, for editors.
//!
//! It accepts all that the reader does. So it knows each key's own form, and leaves what depends on other keys to
//! `validate`. It is draft 7, which editors support best, and has no `$ref`, which would hide a description there.

use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};

use super::indexes::{MAX_INDEX_COLUMNS, MAX_INDEXES};
use super::read::{MAX_NAME_LENGTH, MAX_PARTITIONS, MAX_REVISION, MAX_TASKS, ON_ERROR};
use super::{Envelope, Format, KeyFormat, SourceKind, TimestampUnit, test_case};

pub fn json_schema() -> Value {
    let mut sources = by_name(source());
    sources["type"] = json!("object");
    sources["minProperties"] = json!(1);
    let topology = mapping(
        &["application", "sources"],
        [
            ("application", text(), "Names the consumer group and the internal topics. Expands ${NAME:-default}."),
            ("tasks", number(1..=MAX_TASKS), "How many pieces the work is cut into. By default, the most partitions."),
            ("on_error", choice(&names(&ON_ERROR)), "What a bad record does. By default, dead_letter."),
            ("sources", sources, "The topics to read, by the names that SQL uses."),
            ("views", by_name(json!({"anyOf": [view(), text()]})), "The views by name, each its SQL or a mapping."),
            ("tests", list_of(test()), "What `viewstream test` runs, with no broker."),
        ],
    );
    let heading = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "viewstream topology"});
    merged(heading, topology)
}

fn source() -> Value {
    let formats = [names(&Format::CHOICES), vec!["debezium-json", "debezium-avro"]].concat();
    let idle_after = json!({"anyOf": [duration(), choice(&["never"])]});
    mapping(
        &["columns"],
        [
            ("columns", columns(), "Each column's name and type, in order. A type may end in `not null`."),
            (
                "kind",
                choice(&names(&SourceKind::CHOICES)),
                "What a record means. By default a stream; for Debezium, a table.",
            ),
            ("topic", text(), "The topic to read; by default, the source's name. Expands ${NAME:-default}."),
            ("format", choice(&formats), "How the records' values are written. By default, json."),
            ("key", column_names(), "The column or columns in the record's key. A table or journal needs it."),
            (
                "key_format",
                choice(&names(&KeyFormat::CHOICES)),
                "How keys are written. By default text; for several columns, json.",
            ),
            (
                "timestamp_unit",
                units(),
                "What a time counts as a number: one unit, or one by column. By default, millis.",
            ),
            (
                "start",
                json!({"anyOf": [choice(&["earliest", "latest"]), {"type": "string", "pattern": "^[0-9]{4}"}]}),
                "Where the first start begins: earliest, which is the default, latest, or a time.",
            ),
            ("on_error", choice(&names(&ON_ERROR)), "What a bad record of this source does."),
            ("time", text(), "The event time: a column or an expression. By default, _timestamp."),
            ("idle_after", idle_after, "How long a silent partition holds time back, or never. By default, 1m."),
            ("advance_when_idle", boolean(), "Whether event time goes on when all input has stopped."),
            ("ttl", duration(), "For a table: deletes a row that has not been updated for this long."),
            ("decimal_encoding", choice(&["base64", "text"]), "How Debezium's JSON with no schema writes decimals."),
            ("binary_encoding", choice(&["base64", "hex"]), "How Debezium writes bytes as a string."),
            ("flattened", boolean(), "For Debezium: whether its events went through ExtractNewRecordState."),
            ("envelope", choice(&names(&Envelope::CHOICES)), "Whether JSON values are in Kafka Connect's envelope."),
            ("on_truncate", choice(&names(&ON_ERROR)), "For Debezium: what a truncate does. By default, fail."),
            ("append", boolean(), "For a journal: takes appends over HTTP, as the topic's only writer."),
            ("partitions", number(1..=MAX_PARTITIONS), "With `append`: how many partitions hold the entities."),
            ("indexes", indexes(), "For a table: the columns to find rows by, as in [[email], [customer, total]]."),
        ],
    )
}

fn sink() -> Value {
    let properties = json!({
        "connection": {"type": "string", "description": "The name that `--connection` gives the database."},
        "table": {"type": "string", "description": "As in SQL, such as public.customers."},
    });
    json!({"type": "object", "properties": properties, "required": ["connection", "table"], "additionalProperties": false})
}

fn units() -> Value {
    let words = names(&TimestampUnit::CHOICES);
    let by_column = json!({"type": "object", "additionalProperties": choice(&words)});
    json!({"anyOf": [{"enum": words}, in_any_case(&words), by_column]})
}

fn columns() -> Value {
    let plain = [
        "boolean",
        "int",
        "bigint",
        "double",
        "decimal(10,2)",
        "text",
        "bytes",
        "date",
        "time",
        "timestamp",
        "interval",
        "json",
    ];
    let examples = [&plain[..], &["array<text>", "map<text,int>", "struct<name text>"]].concat();
    json!({"type": "object", "minProperties": 1, "additionalProperties": {"type": "string", "examples": examples}})
}

fn view() -> Value {
    let formats = choice(&names(&Format::CHOICES[..Format::Protobuf as usize]));
    let key_formats = choice(&names(&KeyFormat::CHOICES[..KeyFormat::Protobuf as usize]));
    mapping(
        &["sql"],
        [
            ("sql", text(), "One SELECT over sources and other views."),
            ("topic", text(), "Publishes the view's changes to this topic. Expands ${NAME:-default}."),
            ("format", formats, "How published values are written. By default, json."),
            ("key", column_names(), "The columns of a published record's key. A table's follow from its SQL."),
            ("key_format", key_formats, "How published keys are written. By default text; for several columns, json."),
            ("partitions", number(1..=MAX_PARTITIONS), "For `topic`, if viewstream creates it. By default, `tasks`."),
            ("topic_config", map_of(text()), "Kafka settings for `topic`, if viewstream creates it."),
            ("grace", duration(), "How late a row may be for a window or a join in time. By default, none is late."),
            ("emit", choice(&["changes", "final"]), "`final` shows a window's row only when it closes. Needs `grace`."),
            ("retention", duration(), "How long after its end a window is kept. Needs `grace`."),
            ("ttl", duration(), "How long de-duplication remembers a key."),
            ("revision", number(1..=MAX_REVISION), "Raise it when the view's meaning changes. By default, 1."),
            ("sink", sink(), "For a table: a PostgreSQL table that is kept equal to it."),
            ("renamed_from", json!({"type": "string"}), "The name that the view had, whose state it takes over."),
            (
                "republish",
                boolean(),
                "For a stream: whether a new revision publishes the past rows to its topic again.",
            ),
            ("indexes", indexes(), "For a table: the columns to find rows by, as in [[email], [customer, total]]."),
        ],
    )
}

fn test() -> Value {
    let steps = json!({"type": "array", "minItems": 1, "items": step()});
    mapping(
        &["steps"],
        [
            ("name", text(), "Shown in the report."),
            ("partitions", number(1..=test_case::MAX_PARTITIONS), "The partitions of each source. By default, 1."),
            ("clock", text(), "Starts the test's clock at this time; then only `advance` moves it."),
            ("steps", steps, "What to send and check. Each step is processed before the next."),
        ],
    )
}

fn step() -> Value {
    let send = mapping(
        &["send"],
        [
            ("send", text(), "Sends a record to this source."),
            ("key", json!({}), "The record's key: a value, or a mapping for several columns."),
            ("value", json!({}), "The record's value, or null for a tombstone."),
            ("raw", text(), "In place of `value`: the bytes, as they are."),
            ("time", text(), "The record's timestamp. By default, the clock's."),
            ("partition", number(0..=test_case::MAX_PARTITIONS - 1), "The record's partition."),
        ],
    );
    let record = mapping(
        &[],
        [("key", json!({}), "The published key."), ("value", json!({}), "The published row, or null for a delete.")],
    );
    let record = merged(record, json!({"type": ["object", "null"]}));
    let check = mapping(
        &[],
        [
            ("expect", map_of(list_of(json!({}))), "By view: a table's rows, or all that a stream has had."),
            ("published", map_of(list_of(record)), "By view: every record that it has published."),
            ("dead_letters", number(0..=u32::MAX), "How many dead letters there have been."),
        ],
    );
    json!({"anyOf": [
        merged(send, json!({"oneOf": [{"required": ["value"]}, {"required": ["raw"]}]})),
        mapping(&["advance"], [("advance", duration(), "Moves the test's clock.")]),
        mapping(&["restart"], [("restart", boolean(), "Rebuilds the local state from the changelogs.")]),
        merged(check, json!({"minProperties": 1})),
    ]})
}

/// Takes each key's name, form and description.
fn mapping<const N: usize>(required: &[&str], keys: [(&str, Value, &str); N]) -> Value {
    let described =
        |(name, form, meaning): (&str, _, _)| (name.to_owned(), merged(json!({"description": meaning}), form));
    let properties: Map<_, _> = keys.into_iter().map(described).collect();
    json!({"type": "object", "required": required, "additionalProperties": false, "properties": properties})
}

fn merged(mut schema: Value, more: Value) -> Value {
    for (keyword, value) in more.as_object().into_iter().flatten() {
        schema[keyword] = value.clone();
    }
    schema
}

fn by_name(definition: Value) -> Value {
    let pattern = format!("^[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}$");
    merged(map_of(definition), json!({"propertyNames": {"pattern": pattern}}))
}

fn map_of(value: Value) -> Value {
    json!({"type": ["object", "null"], "additionalProperties": value})
}

fn list_of(item: Value) -> Value {
    json!({"type": ["array", "null"], "items": item})
}

/// The reader goes by a scalar's text, whichever type YAML gives it.
fn text() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

fn column_names() -> Value {
    json!({"anyOf": [text(), {"type": "array", "items": text()}]})
}

fn indexes() -> Value {
    let columns = json!({"type": "array", "items": text(), "minItems": 1, "maxItems": MAX_INDEX_COLUMNS});
    merged(list_of(json!({"anyOf": [text(), columns]})), json!({"maxItems": MAX_INDEXES}))
}

fn number(range: RangeInclusive<u32>) -> Value {
    json!({"type": ["integer", "string"], "minimum": range.start(), "maximum": range.end(), "pattern": r"^\+?[0-9]+$"})
}

fn duration() -> Value {
    let examples = ["250ms", "30s", "5m", "2h", "7d"];
    json!({"anyOf": [{"type": "string", "pattern": r"^\s*[0-9]", "examples": examples}, {"const": 0}]})
}

fn boolean() -> Value {
    json!({"anyOf": [{"enum": [true, false]}, in_any_case(&["true", "false"])]})
}

/// An editor offers the `enum`.
fn choice(words: &[&str]) -> Value {
    json!({"anyOf": [{"enum": words}, in_any_case(words)]})
}

/// A schema's patterns take no flags.
fn in_any_case(words: &[&str]) -> Value {
    let either_case = |c: char| if c.is_alphabetic() { format!("[{c}{}]", c.to_ascii_uppercase()) } else { c.into() };
    let alternatives: String = words.join("|").chars().map(either_case).collect();
    json!({"type": "string", "pattern": format!("^({alternatives})$")})
}

fn names<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(name, _)| *name).collect()
}
