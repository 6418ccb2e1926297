//! Makes a scan's rows from an index's entries alone, which spares it a read of the table for each.

use crate::plan::{Index, Plan, Relation};
use crate::row::{Batch, Column, Corrupt, PackedRows};

pub struct IndexOnly {
    /// Those of an entry's key.
    stored: Vec<Column>,
    /// Which of those to decode, ascending.
    decoded: Vec<usize>,
    /// The scan's columns, among the decoded ones.
    columns: Vec<usize>,
}

impl IndexOnly {
    /// `None` unless the entries have all of `columns`, and each is one row of the table.
    pub fn new(plan: &Plan, relation: &Relation, index: &Index, columns: &[usize]) -> Option<Self> {
        // An entry can outlast its row's expiry.
        let table = relation.table.as_ref().filter(|table| table.has_unique_key() && table.expiry(plan).is_none())?;
        let in_entry = [&index.columns[..], table.key.as_deref()?].concat();
        let place_of = |column: &usize| in_entry.iter().position(|own| own == column);
        let places = columns.iter().map(place_of).collect::<Option<Vec<_>>>()?;
        let mut decoded = places.clone();
        decoded.sort_unstable();
        decoded.dedup();
        Some(Self {
            stored: in_entry.iter().map(|&column| relation.columns[column].clone()).collect(),
            columns: places.iter().map(|place| decoded.partition_point(|other| other < place)).collect(),
            decoded,
        })
    }

    pub fn rows(&self, entries: &mut PackedRows) -> Result<Batch, Corrupt> {
        Ok(entries.finish(&self.stored, &self.decoded)?.select(&self.columns))
    }
}
