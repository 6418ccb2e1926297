//! Matches the fields of an object, or of a record, with columns.

use std::ops::Range;
use std::sync::Arc;

use super::scan::{self, Label, Next};
use crate::format::connect::schemaless::{Connector, DELETED_FIELD};
use crate::format::datum::Datum;
use crate::format::flat::{FieldNames, FlatField};
use crate::format::{Conventions, Malformed, ValueReader};
use crate::row::{Column, find_name};

/// Bounds on the field names that are remembered from one object to the next.
const MAX_REMEMBERED_FIELDS: usize = 256;
const MAX_REMEMBERED_NAME_BYTES: usize = 256;

/// Reads objects into columns, matching names in any letter case.
pub struct ObjectReader {
    names: Vec<String>,
    values: Vec<ValueReader>,
    /// The last object's field names, in order: the next one usually has the same.
    layout: Vec<(String, Target)>,
    /// The same for JSON, by the text before each value.
    labels: Vec<(Label, Target)>,
    /// The fields of the last object, if that was a record. The columns are at the same places in all such.
    record_fields: Option<FieldNames>,
    /// By column, for the object last scanned.
    found: Vec<FieldSpan>,
    /// Whether the strings in the last object are known to have no escapes.
    is_plain: bool,
    /// Whether the last object has a field that is no column.
    has_ignored: bool,
    /// Where the last object has Debezium's mark of a delete, if that is no column.
    deleted_mark: Option<Range<usize>>,
}

/// The column that a field's name matches, and how well.
#[derive(Clone, Copy)]
enum Target {
    Ignored,
    DeletedMark,
    Exact(usize),
    OtherCase(usize),
}

/// Where a column's value is. In JSON, the two numbers are its start and end in bytes.
/// In a decoded record, both are the index of its field.
#[derive(Clone, Copy)]
enum FieldSpan {
    Missing,
    Exact(usize, usize),
    OtherCase(usize, usize),
    Ambiguous,
}

impl ObjectReader {
    pub fn new(columns: &[Column], conventions: impl Into<Conventions> + Copy) -> Self {
        Self::by_column(columns, |_| conventions.into())
    }

    pub fn by_column(columns: &[Column], conventions: impl Fn(&Column) -> Conventions) -> Self {
        Self {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            values: columns.iter().map(|column| ValueReader::new(&column.ty, conventions(column))).collect(),
            layout: Vec::new(),
            labels: Vec::new(),
            record_fields: None,
            found: vec![FieldSpan::Missing; columns.len()],
            is_plain: false,
            has_ignored: false,
            deleted_mark: None,
        }
    }

    pub(in crate::format) fn set_connector(&mut self, connector: Connector) {
        for reader in &mut self.values {
            reader.set_connector(connector);
        }
    }

    #[inline]
    fn forget_object(&mut self) {
        self.found.fill(FieldSpan::Missing);
        self.has_ignored = false;
        self.deleted_mark = None;
        self.record_fields = None;
    }

    /// Packs every column of one object.
    pub fn read(&mut self, json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
        self.scan(json)?;
        (0..self.width()).try_for_each(|column| self.put(&Datum::Json(json), column, out))
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// As [`Self::scan`], for any value.
    #[inline]
    pub fn find_columns(&mut self, object: &Datum) -> Result<(), Malformed> {
        match (object, &self.record_fields) {
            (Datum::Json(json), _) => self.scan(json),
            (Datum::Record(fields, _), Some(last)) if Arc::ptr_eq(fields, last) => Ok(()),
            _ => self.match_fields(object),
        }
    }

    fn match_fields(&mut self, object: &Datum) -> Result<(), Malformed> {
        if !object.has_fields() {
            return Err(Malformed(format!("`{:.60}` is not a record", object.text()?)));
        }
        self.forget_object();
        // Aliases go first, so that a field's own name wins.
        let mut aliases = 0;
        if let Datum::Record(names, _) = object {
            self.record_fields = Some(Arc::clone(names));
            for (place, field) in names.iter().enumerate() {
                for alias in &field.aliases {
                    self.note(aliases, alias, place..place);
                    aliases += 1;
                }
            }
        }
        for (place, (name, _)) in object.fields().enumerate() {
            self.note(aliases + place, name, place..place);
        }
        Ok(())
    }

    /// Checks that `json` is one whole object, and finds the columns in it.
    #[inline]
    pub fn scan(&mut self, json: &str) -> Result<(), Malformed> {
        scan::check_depth(json)?;
        self.forget_object();
        if self.scan_quickly(json).is_some() { Ok(()) } else { self.scan_slowly(json) }
    }

    #[inline]
    fn scan_quickly(&mut self, json: &str) -> Option<()> {
        let mut is_plain = true;
        let mut at = 0;
        for position in 0.. {
            let known =
                self.labels.get(position).and_then(|(label, target)| Some((label.end_from(json, at)?, *target)));
            let (label_end, target) = match known {
                Some(known) => known,
                None => {
                    let Next::Field { name, label_end } = scan::next_field(json, at)? else { break };
                    (label_end, self.learn_label(position, &json[at..label_end], name))
                }
            };
            let (value, may_have_escapes) = scan::value_from(json, label_end)?;
            is_plain &= !may_have_escapes;
            at = value.end;
            self.note_target(target, value);
        }
        self.is_plain = is_plain;
        Some(())
    }

    fn learn_label(&mut self, position: usize, label: &str, name: &str) -> Target {
        let target = self.target(position, name);
        if position < MAX_REMEMBERED_FIELDS && position <= self.labels.len() && label.len() < MAX_REMEMBERED_NAME_BYTES
        {
            if position == self.labels.len() {
                self.labels.push((Label::default(), target));
            }
            let remembered = &mut self.labels[position];
            remembered.0.set(label.as_bytes());
            remembered.1 = target;
        }
        target
    }

    #[cold]
    fn scan_slowly(&mut self, json: &str) -> Result<(), Malformed> {
        self.forget_object();
        self.is_plain = false;
        let mut position = 0;
        scan::any_fields(json, |name, value| {
            let start = value.get().as_ptr().addr() - json.as_ptr().addr();
            self.note(position, &name, start..start + value.get().len());
            position += 1;
        })
    }

    /// Whether the object last scanned names this column, even as `null`.
    pub fn has(&self, column: usize) -> bool {
        !matches!(self.found[column], FieldSpan::Missing)
    }

    /// Whether the object last scanned has a field that is no column.
    #[inline]
    pub fn has_ignored(&self) -> bool {
        self.has_ignored
    }

    /// Whether `object`, which must be the one last scanned, is a flattened delete, and no column shows that.
    #[inline]
    pub fn hides_delete(&self, object: &Datum) -> bool {
        match (self.deleted_mark.clone(), object) {
            (None, _) => false,
            (Some(span), Datum::Json(json)) => Datum::Json(&json[span]).is_true(),
            (Some(span), _) => object.field_at(span.start).is_true(),
        }
    }

    /// Whether a column of `object`, which must be the one last scanned, is this very string.
    pub fn holds(&self, object: &Datum, column: usize, text: &str) -> bool {
        let (FieldSpan::Exact(start, end) | FieldSpan::OtherCase(start, end)) = self.found[column] else {
            return false;
        };
        match object {
            Datum::Json(json) => Datum::Json(&json[start..end]).as_str() == Some(text),
            _ => object.field_at(start).as_str() == Some(text),
        }
    }

    /// Packs one column of `object`, which must be the one last scanned.
    #[inline]
    pub fn put(&mut self, object: &Datum, column: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let reader = &self.values[column];
        let usual = match (self.found[column], object) {
            (FieldSpan::Exact(start, end), Datum::Json(json)) if self.is_plain => {
                reader.read_usual(&json.as_bytes()[start..end], out)
            }
            _ => None,
        };
        if usual.is_some() { Ok(()) } else { self.put_any(object, column, out) }
    }

    /// Whether the last object was a record with these fields, one of which is a column and none a mark of a delete.
    #[inline]
    pub(in crate::format) fn is_set_for(&self, names: &FieldNames) -> bool {
        self.record_fields.as_ref().is_some_and(|last| Arc::ptr_eq(names, last))
            && self.deleted_mark.is_none()
            && (0..self.width()).any(|column| self.has(column))
    }

    /// As [`Self::put`], for the fields that it [is set for](Self::is_set_for).
    #[inline]
    pub(in crate::format) fn put_flat(&mut self, fields: &[FlatField], column: usize, out: &mut Vec<u8>) -> Option<()> {
        let field = match self.found[column] {
            FieldSpan::Exact(place, _) | FieldSpan::OtherCase(place, _) => fields[place],
            FieldSpan::Missing => FlatField::Null,
            FieldSpan::Ambiguous => return None,
        };
        self.values[column].fit_flat(field, out)
    }

    fn put_any(&mut self, object: &Datum, column: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        let reader = &mut self.values[column];
        match (self.found[column], object) {
            (FieldSpan::Missing, _) => reader.read("null", out),
            (FieldSpan::Exact(start, end) | FieldSpan::OtherCase(start, end), Datum::Json(json)) => {
                reader.read(&json[start..end], out)
            }
            (FieldSpan::Exact(place, _) | FieldSpan::OtherCase(place, _), _) => reader.fit(object.field_at(place), out),
            (FieldSpan::Ambiguous, _) => Err(Malformed("several fields match it, in other letter cases".to_owned())),
        }
        .map_err(|error| error.within(format_args!("`{}`", self.names[column])))
    }

    fn note(&mut self, position: usize, name: &str, span: Range<usize>) {
        let target = self.target(position, name);
        self.note_target(target, span);
    }

    #[inline(always)]
    fn note_target(&mut self, target: Target, Range { start, end }: Range<usize>) {
        match target {
            Target::Ignored => self.has_ignored = true,
            Target::DeletedMark => self.deleted_mark = Some(start..end),
            Target::Exact(column) => self.found[column] = FieldSpan::Exact(start, end),
            Target::OtherCase(column) => {
                self.found[column] = match self.found[column] {
                    FieldSpan::Missing => FieldSpan::OtherCase(start, end),
                    exact @ FieldSpan::Exact(..) => exact,
                    _ => FieldSpan::Ambiguous,
                }
            }
        }
    }

    #[inline]
    fn target(&mut self, position: usize, name: &str) -> Target {
        if let Some((known, target)) = self.layout.get(position)
            && known == name
        {
            return *target;
        }
        let target = match find_name(self.names.iter().map(String::as_str), name) {
            None if name == DELETED_FIELD => Target::DeletedMark,
            None => Target::Ignored,
            Some(column) if self.names[column] == name => Target::Exact(column),
            Some(column) => Target::OtherCase(column),
        };
        if position < MAX_REMEMBERED_FIELDS && name.len() < MAX_REMEMBERED_NAME_BYTES {
            match self.layout.get_mut(position) {
                Some(remembered) => *remembered = (name.to_owned(), target),
                None => self.layout.push((name.to_owned(), target)),
            }
        }
        target
    }
}
