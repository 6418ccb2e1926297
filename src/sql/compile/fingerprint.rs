//! What a relation's own definition means, as a hash. It is stored, so it is made only of text that we control:
//! the words of the SQL, the settings, and the declarations of columns.

use sha2::{Digest, Sha256};
use sqlparser::tokenizer::Token;

use crate::plan::Relation;
use crate::sql::syntax::parse;
use crate::topology::{Envelope, Format, Source, TimestampUnit, View};

const HASH_BYTES: usize = 12;

fn hash(parts: impl IntoIterator<Item = String>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..HASH_BYTES])
}

/// Its columns are left out, since they may be added to.
pub fn of_source(source: &Source) -> String {
    let settings = [source.kind.name(), &source.topic, source.key_format.name(), source.timestamp_unit.name()];
    let mut parts = Vec::from(settings.map(str::to_owned));
    parts.extend(source.key.iter().map(|&column| format!("key {}", source.columns[column])));
    if let Some(time) = &source.time {
        parts.push(format!("time {}", words(&parse::tokens(&time.text)).join(" ")));
    }
    if let Some(ttl) = source.ttl {
        parts.push(format!("ttl {}", ttl.as_micros()));
    }
    if source.append {
        parts.push("append".to_owned());
    }
    for (column, unit) in source.column_units.iter().filter(|(_, unit)| !is_read_undeclared(**unit, source)) {
        parts.push(format!("unit {} {}", column.to_lowercase(), unit.name()));
    }
    if source.debezium.is_some_and(|debezium| debezium.is_flattened) {
        parts.push("flattened".to_owned());
    }
    // Without the setting, a record is read as it is unless it shows that it has an envelope. `none` confirms that.
    if let Some(envelope @ Envelope::Connect) = source.envelope {
        parts.push(format!("envelope {}", envelope.name()));
    }
    parts.push(source.format_name());
    hash(parts)
}

/// Whether a column with no unit can be read in this one, so that declaring it only lets more records through.
/// A build records the declared units, to notice a change from one of these to the other.
fn is_read_undeclared(unit: TimestampUnit, source: &Source) -> bool {
    unit == TimestampUnit::Millis || (unit == TimestampUnit::Micros && source.debezium.is_some())
}

/// The SQL with no regard to its layout or the case of its names.
pub fn words(tokens: &[Token]) -> Vec<String> {
    let text = |token: &Token| match token {
        Token::Word(word) => word.value.to_lowercase(),
        other => other.to_string(),
    };
    tokens.iter().filter(|token| **token != Token::SemiColon).map(text).collect()
}

/// Of its `sources`, only the columns that it reads count, in their order: rows are stored in that.
pub fn of_view(words: Vec<String>, settings: &View, view: &Relation, sources: &[&Relation]) -> String {
    let mut parts = Vec::new();
    if let Some(table) = &view.table {
        parts.extend(table.key.iter().flatten().map(|column| format!("key {column}")));
        // A table's topic is a copy of the table, so where and how it is keyed is part of its meaning.
        if let Some((topic, _)) = &settings.topic {
            let format = settings.key_format.as_ref().map_or("", |(format, _)| format.name());
            parts.push(format!("topic {topic} {format}"));
        }
        if let Some((format, _)) = &settings.format
            && *format != Format::Json
        {
            parts.push(format!("format {}", format.name()));
        }
    }
    let lengths = [("grace", &settings.grace), ("retention", &settings.retention), ("ttl", &settings.ttl)];
    for (name, length) in lengths {
        if let Some(length) = length {
            parts.push(format!("{name} {}", length.micros));
        }
    }
    if settings.emits_final.is_some() {
        parts.push("emit final".to_owned());
    }
    parts.extend(view.columns.iter().map(ToString::to_string));
    for (column, id) in sources.iter().flat_map(|source| source.columns.iter().zip(&source.usage.columns)) {
        // Whether such a column is read on its way through depends on the views that come later.
        let only_passes = view.usage.unselected.contains(id) && !words.contains(&column.name.to_lowercase());
        if view.usage.read.contains(id) && !only_passes {
            parts.push(column.to_string().to_lowercase());
        }
    }
    hash(parts.into_iter().chain(words))
}
