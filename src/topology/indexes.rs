//! The `indexes` of a source or view.

use super::{Diagnostics, Node, Scalar, Span, did_you_mean};
use crate::row::{Column, find_name};

/// Each index has a changelog topic, and adds a write to every insert.
pub(super) const MAX_INDEXES: usize = 16;
pub(super) const MAX_INDEX_COLUMNS: usize = 16;

/// An index's columns, as they are written. There is at least one.
pub type IndexNames = Vec<Scalar>;

pub struct IndexError {
    pub span: Span,
    pub message: String,
    pub hint: String,
}

impl Diagnostics {
    /// A list whose items are each a name, or a list of them.
    pub(super) fn indexes(&mut self, node: &Node) -> Vec<IndexNames> {
        let items = self.items(node, "`indexes`");
        if let Some(extra) = items.get(MAX_INDEXES) {
            let message = format!("a table can have at most {MAX_INDEXES} indexes");
            self.error(extra.span(), message, "an index also serves conditions on its first columns alone");
        }
        let mut indexes = Vec::new();
        for item in items.iter().take(MAX_INDEXES) {
            let names = self.names(item);
            if matches!(item, Node::List(columns, _) if columns.is_empty()) {
                self.error(item.span(), "this index has no columns", "name one, or remove it");
            } else if let Some(extra) = names.get(MAX_INDEX_COLUMNS) {
                let message = format!("an index can have at most {MAX_INDEX_COLUMNS} columns");
                self.error(&extra.span, message, "keep those that narrow a search the most");
            } else if !names.is_empty() {
                indexes.push(names);
            }
        }
        indexes
    }
}

/// The places of each index's columns among a table's.
pub fn resolve_indexes(indexes: &[IndexNames], columns: &[Column]) -> Result<Vec<Vec<usize>>, Vec<IndexError>> {
    let mut resolved = Vec::new();
    let mut errors = Vec::new();
    for names in indexes {
        match resolve(names, columns) {
            Ok(places) if resolved.contains(&places) => errors.push(IndexError {
                span: names[0].span.clone(),
                message: "this index is listed twice".to_owned(),
                hint: "keep one of them".to_owned(),
            }),
            Ok(places) => resolved.push(places),
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(resolved) } else { Err(errors) }
}

fn resolve(names: &[Scalar], columns: &[Column]) -> Result<Vec<usize>, IndexError> {
    let known = columns.iter().map(|column| column.name.as_str());
    let mut places = Vec::new();
    for Scalar { text, span, .. } in names {
        let (message, hint) = match find_name(known.clone(), text) {
            Some(place) if !places.contains(&place) => {
                places.push(place);
                continue;
            }
            Some(_) => (format!("`{text}` is in this index twice"), "keep one of them".to_owned()),
            None => (format!("there is no column `{text}` to index"), did_you_mean(text, known.clone())),
        };
        return Err(IndexError { span: span.clone(), message, hint });
    }
    Ok(places)
}
