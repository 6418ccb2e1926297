//! A source's declared columns, from a record's key and its value.

use super::misread::refuse_hidden_columns;
use crate::format::connect::debezium::{PLACEHOLDER, placeholders};
use crate::format::connect::schemaless::{Connector, DELETED_FIELD, FLATTENED_HINT};
use crate::format::datum::Datum;
use crate::format::flat::{FieldNames, FlatField};
use crate::format::{Conventions, Malformed, ObjectReader};
use crate::row::{Type, packed};
use crate::topology::{Source, SourceKind};

/// The record says only that a column's value is as before.
pub const IS_UNCHANGED: u8 = 1;
/// The record has null, which it would also have for a large value that is as before.
pub const NULL_OR_UNCHANGED: u8 = 2;

/// Which columns some records have had a field for.
#[derive(Clone, Default)]
pub struct Sample {
    pub records: u64,
    pub has_seen: Vec<bool>,
}

impl Sample {
    /// So many records are enough to say that a column is not among their fields.
    pub const LARGE: u64 = 1000;

    pub fn add(&mut self, records: u64, has_seen: impl IntoIterator<Item = bool>) {
        self.records += records;
        for (column, is_seen) in has_seen.into_iter().enumerate() {
            match self.has_seen.get_mut(column) {
                Some(known) => *known |= is_seen,
                None => self.has_seen.push(is_seen),
            }
        }
    }
}

pub struct DeclaredColumns {
    /// For the last row, as in [`slot::UNCHANGED`](crate::format::slot::UNCHANGED). Empty if it has every value.
    pub unchanged: Vec<u8>,
    /// Which columns the first rows had, for the caller to take.
    pub sample: Sample,
    left_to_sample: u64,
    source: Source,
    value: ObjectReader,
    /// For each column, its place in the key.
    key_places: Vec<Option<usize>>,
    /// By column, the packed forms of Debezium's placeholder. Empty for other formats.
    placeholders: Vec<Vec<Vec<u8>>>,
    keeps_unchanged: bool,
}

impl DeclaredColumns {
    pub fn new(source: &Source, keeps_unchanged: bool) -> Self {
        let mut placeholder_forms = Vec::new();
        if source.debezium.is_some() {
            placeholder_forms.extend(source.columns.iter().map(|column| placeholders(&column.ty)));
        }
        Self {
            unchanged: Vec::new(),
            sample: Sample::default(),
            left_to_sample: Sample::LARGE,
            value: ObjectReader::by_column(&source.columns, |column| Conventions::of_records(source, column)),
            key_places: (0..source.columns.len())
                .map(|column| source.key.iter().position(|&key| key == column))
                .collect(),
            placeholders: placeholder_forms,
            source: source.clone(),
            keeps_unchanged,
        }
    }

    pub(super) fn set_connector(&mut self, connector: Connector) {
        self.value.set_connector(connector);
    }

    /// `key` is the record's, packed.
    #[inline]
    pub fn put_row(
        &mut self,
        key: Option<&[u8]>,
        row: &Datum,
        may_omit_arrays: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        self.value.find_columns(row)?;
        self.unchanged.clear();
        self.add_to_sample(key.is_some());
        self.refuse_misread(row)?;
        let row_start = out.len();
        for column in 0..self.key_places.len() {
            let start = out.len();
            // The placeholder need not fit the column, so an error waits until that is ruled out.
            let outcome = match self.key_places[column].zip(key) {
                Some((place, key)) => {
                    out.extend_from_slice(self.key_value(key, place));
                    Ok(())
                }
                None => self.value.put(row, column, out),
            };
            if let Some(forms) = self.placeholders.get(column)
                && (self.value.holds(row, column, PLACEHOLDER) || forms.iter().any(|form| *form == out[start..]))
            {
                out.truncate(start);
                self.put_unchanged(column, out)?;
                continue;
            }
            outcome?;
            if self.source.required[column] && out[start] == packed::NULL {
                return Err(Malformed(format!(
                    "`{}` is `not null`, and has no value",
                    self.source.columns[column].name
                )));
            }
            if may_omit_arrays && out[start] == packed::NULL && self.keeps_unchanged && self.is_value_array(column) {
                self.mark(column, NULL_OR_UNCHANGED);
            }
        }
        if key.is_some() { Ok(()) } else { self.require_key(&out[row_start..]) }
    }

    /// As [`Self::put_row`], by [the quick way](crate::format::flat). If it gives up, `out` may have a part of the row.
    #[inline]
    pub(super) fn put_flat_row(
        &mut self,
        key: Option<&[u8]>,
        names: &FieldNames,
        fields: &[FlatField],
        out: &mut Vec<u8>,
    ) -> Option<()> {
        if !self.value.is_set_for(names) {
            return None;
        }
        let row_start = out.len();
        for column in 0..self.key_places.len() {
            let start = out.len();
            match self.key_places[column].zip(key) {
                Some((place, key)) => out.extend_from_slice(self.key_value(key, place)),
                None => self.value.put_flat(fields, column, out)?,
            }
            if self.source.required[column] && out[start] == packed::NULL {
                return None;
            }
        }
        if key.is_none() {
            self.require_key(&out[row_start..]).ok()?;
        }
        self.add_to_sample(key.is_some());
        Some(())
    }

    #[inline]
    fn key_value<'k>(&self, key: &'k [u8], place: usize) -> &'k [u8] {
        if self.source.key.len() == 1 { key } else { nth_value(key, place) }
    }

    /// For the row last scanned.
    #[inline]
    fn add_to_sample(&mut self, has_key: bool) {
        if self.left_to_sample > 0 {
            self.left_to_sample -= 1;
            let places = self.key_places.iter().enumerate();
            let has_seen = places.map(|(column, place)| (place.is_some() && has_key) || self.value.has(column));
            self.sample.add(1, has_seen);
        }
    }

    /// Refuses the row last scanned, if it shows that the source is declared wrongly.
    #[inline]
    fn refuse_misread(&self, row: &Datum) -> Result<(), Malformed> {
        let Source { kind, key, columns, append, debezium, .. } = &self.source;
        if self.value.hides_delete(row) && *kind == SourceKind::Table && debezium.is_none() {
            return Err(Malformed(format!("`{DELETED_FIELD}` marks the row as deleted; {FLATTENED_HINT}")));
        }
        let has_only_others = self.value.has_ignored() && !(0..columns.len()).any(|column| self.value.has(column));
        if has_only_others && columns.len() > key.len() && !*append {
            return refuse_hidden_columns(&self.source, row);
        }
        Ok(())
    }

    fn put_unchanged(&mut self, column: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        if !self.keeps_unchanged || self.key_places[column].is_some() {
            return Err(Malformed(format!(
                "`{}` has Debezium's placeholder for an unchanged value, which this source cannot look up; give the table REPLICA IDENTITY FULL",
                self.source.columns[column].name
            )));
        }
        self.mark(column, IS_UNCHANGED);
        packed::put_null(out);
        Ok(())
    }

    fn mark(&mut self, column: usize, mark: u8) {
        self.unchanged.resize(self.key_places.len(), 0);
        self.unchanged[column] = mark;
    }

    fn is_value_array(&self, column: usize) -> bool {
        self.key_places[column].is_none() && matches!(self.source.columns[column].ty, Type::Array(_))
    }

    /// Only the key's columns have values: the record key's, or else those of the row as it was.
    pub fn put_tombstone(&mut self, key: Option<&[u8]>, before: &Datum, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let before = Some(before).filter(|before| key.is_none() && !matches!(before, Datum::Null));
        let row_start = out.len();
        if let Some(before) = before {
            self.value.find_columns(before)?;
        }
        for (column, place) in self.key_places.iter().enumerate() {
            match (place, key, before) {
                (Some(place), Some(key), _) => out.extend_from_slice(self.key_value(key, *place)),
                (Some(_), _, Some(before)) => self.value.put(before, column, out)?,
                _ => packed::put_null(out),
            }
        }
        if key.is_some() { Ok(()) } else { self.require_key(&out[row_start..]) }
    }

    /// The tombstone of the row as it was, if that had another key than it has now.
    pub fn tombstone_if_moved(&mut self, before: &Datum, after: &Datum) -> Option<Vec<u8>> {
        let mut old = Vec::new();
        let mut new = Vec::new();
        self.put_tombstone(None, before, &mut old).ok()?;
        self.put_tombstone(None, after, &mut new).ok()?;
        (old != new).then_some(old)
    }

    #[inline]
    fn require_key(&self, row: &[u8]) -> Result<(), Malformed> {
        let Source { kind, key, .. } = &self.source;
        if *kind != SourceKind::Stream && key.iter().all(|&column| nth_value(row, column) == [packed::NULL]) {
            return Err(Malformed(format!(
                "a {}'s record needs a key, and neither its key nor its value has one",
                kind.name()
            )));
        }
        Ok(())
    }
}

#[inline]
fn nth_value(mut values: &[u8], index: usize) -> &[u8] {
    let mut next = || packed::take_packed(&mut values).expect("the values were packed just now");
    for _ in 0..index {
        next();
    }
    next()
}
