//! Compares what a test expects with what the engine has, each value as its column's type.

use std::collections::BTreeMap;

use super::key::key_bytes;
use crate::format::{ObjectReader, RowWriter};
use crate::plan::{Op, PublishedKey, RelationId};
use crate::read::read_all;
use crate::row::packed;
use crate::row::packed::Value;
use crate::row::{Column, find_name};
use crate::runtime::Embedded;
use crate::topology::{Expectation, KeyFormat, Node, Published, TimestampUnit, did_you_mean};

const DOUBLE_TOLERANCE: f64 = 1e-9;
const MAX_DEAD_LETTERS_SHOWN: usize = 5;

pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

pub fn check(engine: &Embedded, expectation: &Expectation) -> Outcome<()> {
    let plan = &engine.instance.plan;
    let letters = engine.broker.committed(&plan.topics.dead_letters);
    let reasons =
        letters.iter().filter_map(|letter| letter.record.headers.last()?.1.as_deref()).take(MAX_DEAD_LETTERS_SHOWN);
    let notes: String = reasons.map(|reason| format!("\ndead letter: {}", String::from_utf8_lossy(reason))).collect();
    if let Err(reason) = check_views(engine, expectation) {
        return Err(format!("{reason}{notes}").into());
    }
    if let Some(count) = expectation.dead_letters
        && count as usize != letters.len()
    {
        return Err(format!("dead letters: expected {count}, got {}{notes}", letters.len()).into());
    }
    Ok(())
}

fn check_views(engine: &Embedded, expectation: &Expectation) -> Outcome<()> {
    let index = |name: &str| engine.instance.plan.find(name).ok_or("no such view");
    for (view, rows) in &expectation.rows {
        check_rows(engine, index(view)?, rows)?;
    }
    for (view, records) in &expectation.published {
        check_published(engine, index(view)?, records)?;
    }
    Ok(())
}

fn pack(columns: &[Column], json: &str) -> Outcome<Vec<u8>> {
    let mut row = Vec::new();
    ObjectReader::new(columns, TimestampUnit::Millis).read(json, &mut row)?;
    Ok(row)
}

fn pack_expected(columns: &[Column], row: &Node) -> Outcome<Vec<u8>> {
    let Node::Map(entries, _) = row else { return Err("an expected row must be a mapping of columns".into()) };
    let names = columns.iter().map(|column| column.name.as_str());
    let given = entries.iter().map(|(name, _)| name.text.as_str());
    if let Some(unknown) = given.clone().find(|name| find_name(names.clone(), name).is_none()) {
        return Err(format!("`{unknown}` is not a column; {}", did_you_mean(unknown, names)).into());
    }
    if let Some(missing) = names.clone().find(|name| find_name(given.clone(), name).is_none()) {
        return Err(format!("the expected row {} lacks the column `{missing}`", row.to_json()).into());
    }
    pack(columns, &row.to_json())
}

fn same(mut left: &[u8], mut right: &[u8]) -> bool {
    while !left.is_empty() || !right.is_empty() {
        let is_same = match (packed::take(&mut left), packed::take(&mut right)) {
            (Ok(Value::Double(a)), Ok(Value::Double(b))) if a.is_finite() && b.is_finite() => {
                (a - b).abs() <= DOUBLE_TOLERANCE * a.abs().max(b.abs())
            }
            (Ok(Value::Double(a)), Ok(Value::Double(b))) => a.to_bits() == b.to_bits(),
            (Ok(Value::Nested(a)), Ok(Value::Nested(b))) => same(a, b),
            (Ok(a), Ok(b)) => a == b,
            _ => false,
        };
        if !is_same {
            return false;
        }
    }
    true
}

fn check_rows(engine: &Embedded, view: RelationId, expected: &[Node]) -> Outcome<()> {
    let relation = &engine.instance.plan.relations[view];
    let mut actual = Vec::new();
    let mut lines = Vec::new();
    let writer = RowWriter::new(&relation.columns);
    match &relation.output {
        Some(output) if relation.table.is_none() => {
            for stored in engine.broker.committed(&output.name) {
                let json = str::from_utf8(stored.record.value.as_deref().unwrap_or_default())?;
                actual.push(pack(&relation.columns, json)?);
            }
        }
        _ => {
            read_all(&engine.instance, &relation.name, |json| -> Outcome<()> {
                actual.push(pack(&relation.columns, &json)?);
                Ok(())
            })?;
        }
    }
    for row in expected {
        let row = pack_expected(&relation.columns, row)?;
        match actual.iter().position(|found| same(found, &row)) {
            Some(at) => _ = actual.remove(at),
            None => lines.push(format!("  missing:    {}", writer.text(&row)?)),
        }
    }
    for row in &actual {
        lines.push(format!("  unexpected: {}", writer.text(row)?));
    }
    if lines.is_empty() { Ok(()) } else { Err(format!("{} differs:\n{}", relation.name, lines.join("\n")).into()) }
}

/// The packed rows published under one key, in order. A tombstone is an empty row.
#[derive(Default)]
struct KeyHistory {
    expected: Vec<Vec<u8>>,
    found: Vec<Vec<u8>>,
}

impl KeyHistory {
    fn is_as_expected(&self) -> bool {
        self.expected.len() == self.found.len() && self.expected.iter().zip(&self.found).all(|(a, b)| same(a, b))
    }
}

fn check_published(engine: &Embedded, view: RelationId, expected: &[Published]) -> Outcome<()> {
    let plan = &engine.instance.plan;
    let relation = &plan.relations[view];
    let publish = plan
        .nodes
        .iter()
        .filter(|node| node.owner == view)
        .find_map(|node| if let Op::Publish(publish) = &node.op { Some(publish) } else { None });
    let publish =
        publish.ok_or_else(|| format!("{} has no key among its columns, so it cannot have a topic", relation.name))?;
    let (columns, format) = match &publish.key {
        PublishedKey::Columns(_, writer) => (writer.columns.as_slice(), writer.format),
        PublishedKey::Record(_) => (&[][..], KeyFormat::Text),
    };
    let mut by_key: BTreeMap<Option<Vec<u8>>, KeyHistory> = BTreeMap::new();
    for Published { key, value } in expected {
        let key = match key {
            Some(key) => Some(key_bytes(key, columns, format, TimestampUnit::Millis)),
            None if !publish.is_table() => None,
            // A table's records always have a key, even if it has no columns or is NULL.
            None if columns.is_empty() => Some(b"{}".to_vec()),
            None => Some(vec![0]),
        };
        let row = match value {
            Some(row) => pack_expected(&relation.columns, row)?,
            None => Vec::new(),
        };
        by_key.entry(key).or_default().expected.push(row);
    }
    for stored in engine.broker.committed(&publish.topic) {
        let row = match stored.record.value.as_deref() {
            Some(json) => pack(&relation.columns, &String::from_utf8_lossy(json))?,
            None => Vec::new(),
        };
        by_key.entry(stored.record.key.clone()).or_default().found.push(row);
    }
    let Some((key, history)) = by_key.iter().find(|(_, history)| !history.is_as_expected()) else { return Ok(()) };
    let key = String::from_utf8_lossy(key.as_deref().unwrap_or(b"null"));
    let expected = show(&relation.columns, &history.expected);
    let found = show(&relation.columns, &history.found);
    let name = &relation.name;
    Err(format!("{name} published for the key {key}:\n  expected: [{expected}]\n  got:      [{found}]").into())
}

fn show(columns: &[Column], rows: &[Vec<u8>]) -> String {
    let writer = RowWriter::new(columns);
    let texts: Vec<String> = rows.iter().map(|row| writer.text(row).unwrap_or_else(|_| "null".to_owned())).collect();
    texts.join(", ")
}
