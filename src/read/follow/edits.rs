//! What one follower must do to its copy: a view's changes, after its filter.

use arrow::array::AsArray;
use smallvec::SmallVec;

use super::cursor::Partial;
use crate::operator::evaluate;
use crate::plan::Relation;
use crate::row::{Column, Corrupt, Origin, PackedRows, RowChange, Weight, copies_of, packed, take_copies};
use crate::sql::RowFilter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditKind {
    Insert,
    /// The row takes the place of the one with its key.
    Update,
    Delete,
}

impl EditKind {
    const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Edit<'a> {
    /// In the table's store. Empty for a stream.
    pub key: &'a [u8],
    pub kind: EditKind,
    pub copies: u64,
    pub row: &'a [u8],
}

/// Packed, as they also go to a peer.
#[derive(Default)]
pub struct Edits(pub(super) Vec<u8>);

impl Edits {
    fn push(&mut self, edit: Edit) {
        packed::put_blob(&mut self.0, edit.key);
        packed::put_integer(&mut self.0, edit.kind as u8);
        packed::put_integer(&mut self.0, edit.copies);
        packed::put_blob(&mut self.0, edit.row);
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn read(&self) -> Result<Vec<Edit<'_>>, Corrupt> {
        let rest = &mut self.0.as_slice();
        let mut edits = Vec::new();
        while !rest.is_empty() {
            let key = packed::take_blob(rest)?;
            let kind = *EditKind::ALL.get(packed::take_integer::<usize>(rest)?).ok_or(packed::WRONG_TYPE)?;
            edits.push(Edit { key, kind, copies: packed::take_integer(rest)?, row: packed::take_blob(rest)? });
        }
        Ok(edits)
    }

    /// Leaves out those that a follower has had, and counts them off in `given`.
    pub(super) fn without(self, given: &mut Partial) -> Result<Self, Corrupt> {
        let mut rest = Self::default();
        for mut edit in self.read()? {
            if edit.key == given.key {
                let had = edit.copies.min(given.count);
                edit.copies -= had;
                given.count -= had;
            }
            if edit.copies > 0 && edit.key >= given.key.as_slice() {
                rest.push(edit);
            }
        }
        Ok(rest)
    }
}

pub struct Editor {
    columns: Vec<Column>,
    has_key: bool,
    pub filter: Option<RowFilter>,
}

impl Editor {
    pub fn new(relation: &Relation, filter: Option<RowFilter>) -> Self {
        let has_key = relation.table.as_ref().is_some_and(|table| table.key.is_some());
        Self { columns: relation.columns.clone(), has_key, filter }
    }

    /// A row that stops matching the filter is deleted, and one that starts to is inserted.
    pub fn edits(&self, chunk: &[u8]) -> Result<Edits, Corrupt> {
        let changes = RowChange::all_in(chunk)?;
        let mut rows = Vec::with_capacity(2 * changes.len());
        for (place, change) in changes.iter().enumerate() {
            for (mut side, sign) in [(change.before, -1), (change.after, 1)] {
                while !side.is_empty() {
                    let (row, copies) = take_copies(&mut side)?;
                    rows.push(WeightedRow { place, row, weight: sign * Weight::from(copies) });
                }
            }
        }
        if let Some(filter) = &self.filter {
            rows = self.matching(filter, &rows)?;
        }
        let mut edits = Edits::default();
        for of_key in rows.chunk_by(|one, next| one.place == next.place) {
            self.add_edits(changes[of_key[0].place].key, of_key, &mut edits);
        }
        Ok(edits)
    }

    fn matching<'a>(&self, filter: &RowFilter, rows: &[WeightedRow<'a>]) -> Result<Vec<WeightedRow<'a>>, Corrupt> {
        let mut packed = PackedRows::default();
        for (offset, weighted) in (0..).zip(rows) {
            // The origin's offset carries the row's index through the evaluation.
            packed.push(1, Some(Origin { source: 0, partition: 0, offset }), &[weighted.row]);
        }
        let batch = packed.finish(&self.columns, &Vec::from_iter(0..self.columns.len()))?;
        let (evaluated, _) = evaluate(std::slice::from_ref(&filter.predicate), &batch);
        let verdicts = evaluated.origins.iter().zip(evaluated.columns[self.columns.len()].as_boolean());
        Ok(verdicts.filter(|(_, verdict)| *verdict == Some(true)).map(|(it, _)| rows[it.offset as usize]).collect())
    }

    fn add_edits(&self, key: &[u8], rows: &[WeightedRow], edits: &mut Edits) {
        let mut net: SmallVec<[(&[u8], Weight); 2]> = rows.iter().map(|it| (it.row, it.weight)).collect();
        net.sort_unstable();
        net.dedup_by(|(later, weight), (earlier, sum)| {
            let is_same = later == earlier;
            if is_same {
                *sum += *weight;
            }
            is_same
        });
        net.retain(|(_, weight)| *weight != 0);
        net.sort_by_key(|&(_, weight)| weight > 0);
        if let [(_, -1), (row, 1)] = *net
            && self.has_key
        {
            return edits.push(Edit { key, kind: EditKind::Update, copies: 1, row });
        }
        for (row, weight) in net {
            let kind = if weight < 0 { EditKind::Delete } else { EditKind::Insert };
            edits.push(Edit { key, kind, copies: copies_of(weight), row });
        }
    }
}

#[derive(Clone, Copy)]
struct WeightedRow<'a> {
    /// That of its change.
    place: usize,
    row: &'a [u8],
    /// Negative for a row before.
    weight: Weight,
}
