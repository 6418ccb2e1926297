//! What a relation means, as a hash. It is stored, so it is made only of text that we control:
//! the words of the SQL, the columns' declarations, and the fingerprints of what it reads.

use datafusion_sql::sqlparser::tokenizer::Token;
use sha2::{Digest, Sha256};

use crate::plan::Relation;
use crate::topology::{Format, Source, SourceKind, View};

fn hash(parts: impl IntoIterator<Item = String>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..12])
}

/// A stream stores nothing, so its columns count only in the views that name them.
pub fn of_source(source: &Source) -> String {
    let is_stored = source.kind != SourceKind::Stream;
    let settings = [source.kind.name(), &source.topic, source.key_format.name(), source.timestamp_unit.name()];
    let key = source.key.iter().map(|&column| format!("key {}", source.columns[column]));
    let stored = source.columns.iter().filter(|_| is_stored).map(ToString::to_string);
    let time =
        source.time.as_ref().map(|time| format!("time {}", time.text.to_lowercase().replace(char::is_whitespace, "")));
    let ttl = source.ttl.map(|ttl| format!("ttl {}", ttl.as_micros()));
    hash(
        settings
            .into_iter()
            .map(str::to_owned)
            .chain(key)
            .chain(stored)
            .chain(time)
            .chain(ttl)
            .chain(source.append.then(|| "append".to_owned()))
            .chain(Some(source.format_name()).filter(|name| name != "json")),
    )
}

pub fn of_view(tokens: &[Token], settings: &View, view: &Relation, inputs: &[&Relation]) -> String {
    let words: Vec<String> = (tokens.iter())
        .map(|token| if let Token::Word(word) = token { word.value.to_lowercase() } else { token.to_string() })
        .collect();
    let mut parts = vec![view.revision.to_string()];
    if let Some(table) = &view.table {
        parts.extend(table.key.iter().flatten().map(|column| format!("key {column}")));
        // A table's topic is a copy of the table, so where and how it is keyed is part of its meaning.
        let format = settings.key_format.as_ref().map_or("", |(format, _)| format.name());
        parts.extend(settings.topic.as_ref().map(|(topic, _)| format!("topic {topic} {format}")));
        let format = settings.format.as_ref().filter(|(format, _)| *format != Format::Json);
        parts.extend(format.map(|(format, _)| format!("format {}", format.name())));
    }
    let lengths = [("grace", &settings.grace), ("retention", &settings.retention), ("ttl", &settings.ttl)];
    parts.extend(lengths.into_iter().filter_map(|(name, length)| Some(format!("{name} {}", length.as_ref()?.micros))));
    parts.extend(settings.emits_final.as_ref().map(|_| "emit final".to_owned()));
    parts.extend(view.columns.iter().map(ToString::to_string));
    for input in inputs {
        let named = input.columns.iter().filter(|column| words.contains(&column.name.to_lowercase()));
        let mut declarations: Vec<String> = named.map(|column| column.to_string().to_lowercase()).collect();
        declarations.sort();
        parts.push(input.fingerprint.clone());
        parts.extend(declarations);
    }
    hash(parts.into_iter().chain(words))
}
