//! How a view's rows become the keys and values on its topic.

use std::sync::Arc;

use super::key::no_key;
use super::{Lowering, Result};
use crate::format::{AvroWriter, KeyWriter, RowWriter, ValueWriter};
use crate::plan::{Publish, PublishedKey, PublishedKind};
use crate::row::{Column, Type};
use crate::sql::Problem;
use crate::sql::graph::flow::Flow;
use crate::sql::graph::{ColumnId, Draft, DraftNode, Graph, op_columns};
use crate::topology::{Format, KeyFormat, Span, View};

pub fn publishing(
    lowering: &Lowering,
    view: &View,
    flow: &Flow,
    columns: &[Column],
    key: Option<Vec<usize>>,
    topic: &Arc<str>,
) -> Result<Publish> {
    let ids = flow.ids();
    let published_key = match (&key, flow.record, &view.key_format) {
        (Some(key), ..) => {
            let writer = key_writer(view, key.iter().map(|&column| columns[column].clone()).collect())?;
            PublishedKey::Columns(key.iter().map(|&column| ids[column].0).collect(), writer)
        }
        (None, Some([record_key, _]), None) => PublishedKey::Record(record_key.0),
        (None, Some(_), Some((_, span))) => {
            return Err(
                Problem::new("`key_format` has no `key` to write", "name the key's column in `key`").in_file(span)
            );
        }
        (None, None, _) => {
            let span = view.topic.as_ref().map_or(&view.span, |(_, span)| span);
            return Err(no_key(lowering, flow, "a table's topic needs its key").in_file(span));
        }
    };
    let mut shared_if_null = Vec::new();
    if flow.may_collide
        && !flow.is_stream()
        && view.topic.is_some()
        && let Some(key) = &key
    {
        let key_ids = Vec::from_iter(key.iter().map(|&column| ids[column]));
        shared_if_null = if flow.may_share_any_key { vec![Vec::new()] } else { null_places(lowering.graph, &key_ids) };
    }
    let window_place = flow
        .window
        .zip(key.as_ref())
        .and_then(|(window, key)| key.iter().position(|&column| ids[column] == window.start));
    let kind = match window_place {
        _ if flow.is_stream() => PublishedKind::Stream,
        Some(start) => PublishedKind::Windows { start },
        None => PublishedKind::Table,
    };
    Ok(Publish {
        topic: topic.clone(),
        kind,
        key: published_key,
        shared_if_null,
        timestamp: flow.record.map(|[_, timestamp]| timestamp.0),
        row: op_columns(&ids),
        writer: value_writer(view, columns, &key.unwrap_or_default())?,
    })
}

/// See [`Publish::shared_if_null`].
fn null_places(graph: &Graph, key: &[ColumnId]) -> Vec<Vec<usize>> {
    let is_full_join = |step: &DraftNode| matches!(&step.draft, Draft::Join(join, _) if join.sides.iter().all(|side| side.is_preserved));
    let mut sets = vec![Vec::from_iter(0..key.len())];
    for step in &graph.steps {
        let places = Vec::from_iter((0..key.len()).filter(|&place| step.makes.contains(&key[place])));
        if places.is_empty() {
            continue;
        }
        if is_full_join(step) {
            // Each unmatched row has NULL for the other side's key, so two are alike only if both keys are NULL.
            sets.push(places);
        } else if matches!(step.draft, Draft::Compute(_)) && is_full_join(&graph.steps[step.inputs[0]]) {
            // The key is `coalesce` of both sides', and one NULL keeps them from matching.
            sets.extend(places.into_iter().map(|place| vec![place]));
        }
    }
    sets
}

fn key_writer(view: &View, columns: Vec<Column>) -> Result<KeyWriter> {
    let (format, span) = view.key_format.clone().unwrap_or((KeyFormat::default_for(columns.len()), view.span.clone()));
    if let Some(misfit) = format.misfit(&columns.iter().collect::<Vec<_>>()) {
        return Err(Problem::new(misfit, "`json` holds any key").in_file(&span));
    }
    let mut writer = KeyWriter::new(columns, format);
    if format == KeyFormat::Avro {
        writer.avro = Some(avro_writer("Key", &writer.columns, &span)?);
    }
    Ok(writer)
}

fn value_writer(view: &View, columns: &[Column], key: &[usize]) -> Result<ValueWriter> {
    let others: Vec<usize> = (0..columns.len()).filter(|column| !key.contains(column)).collect();
    match (&view.format, &*others) {
        (Some((Format::Avro, span)), _) => avro_writer("Value", columns, span).map(ValueWriter::Avro),
        (Some((Format::Text, _)), &[place]) if columns[place].ty != Type::Bytes => {
            Ok(ValueWriter::Text(place, columns[place].ty.clone()))
        }
        (Some((Format::Text, span)), _) => {
            let hint = "select exactly one column besides the key, and `encode` it if it is bytes";
            Err(Problem::new("a `text` value is one column of text, or with a text form", hint).in_file(span))
        }
        _ => Ok(ValueWriter::Json(RowWriter::new(columns))),
    }
}

/// The record is not named after the view, so that renaming that leaves the schema as it is.
fn avro_writer(name: &str, columns: &[Column], span: &Span) -> Result<AvroWriter> {
    AvroWriter::new(name, columns).map_err(|name| {
        let hint = "Avro's names have only ASCII letters, digits and `_`, and start with no digit; rename it with AS";
        Problem::new(format!("`{name}` cannot name a field in Avro"), hint).in_file(span)
    })
}
