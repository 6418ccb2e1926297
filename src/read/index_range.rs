//! Finds a listing's rows through an index. It gives their keys in order, so pages and cursors are those of a scan.

use std::cmp::Reverse;
use std::ops::Range;

use super::QueryError;
use super::key_range::{Bounds, bounds};
use super::stores::Stores;
use crate::plan::{Index, Relation};
use crate::row::packed;
use crate::sql::{Comparison, RowFilter};
use crate::state::Scan;

/// Entries that are not in key order are read again for each page. Past either limit, the table is scanned instead.
const MAX_SORTED_ENTRIES: usize = 50_000;
const MAX_SORTED_BYTES: usize = 8 << 20;

/// A row's key in its table's store, and the place of its task among the [`Stores`].
type RowKey = (Vec<u8>, usize);
/// In key order.
pub type RowKeys<'a> = Box<dyn Iterator<Item = Result<RowKey, QueryError>> + 'a>;

/// The part of an index that a filter can match.
pub struct IndexRange<'a> {
    pub index: &'a Index,
    bounds: Bounds,
}

impl<'a> IndexRange<'a> {
    /// Those that narrow a search more than the table's key does, the best first. `key` is in the relation's columns.
    pub fn candidates(
        relation: &'a Relation,
        key: Option<&[usize]>,
        implied: &[(usize, Comparison, String)],
    ) -> Vec<Self> {
        let key_columns = key.unwrap_or_default();
        let by_key = bounds(implied, key_columns, &relation.columns);
        let mut candidates = Vec::new();
        if key.is_some() && by_key.fixed == key_columns.len() {
            return candidates;
        }
        let fixed_by_key = &key_columns[..by_key.fixed];
        for index in &relation.indexes {
            let candidate = Self { index, bounds: bounds(implied, &index.columns, &relation.columns) };
            let is_narrower = if candidate.is_in_key_order() {
                // The key's range narrows it further.
                index.columns.iter().any(|column| !fixed_by_key.contains(column))
            } else {
                (candidate.bounds.fixed, candidate.bounds.has_range) > (by_key.fixed, by_key.has_range)
            };
            if is_narrower {
                candidates.push(candidate);
            }
        }
        candidates.sort_by_key(|it| Reverse((it.bounds.fixed, it.bounds.has_range, it.is_in_key_order())));
        candidates
    }

    /// Whether all its entries have the same indexed values.
    fn is_in_key_order(&self) -> bool {
        self.bounds.fixed == self.index.columns.len()
    }

    /// The keys in `keys` that it has. `None` if the index is not built, or has too many to sort.
    pub fn row_keys<'s>(
        &self,
        stores: &'s Stores<'s>,
        keys: &Range<Vec<u8>>,
    ) -> Result<Option<RowKeys<'s>>, QueryError> {
        if !stores.checkpoints().all(|checkpoint| checkpoint.has_built(self.index)) {
            return Ok(None);
        }
        if self.is_in_key_order() {
            return Ok(Some(self.merged(stores, keys)));
        }
        let Some(sorted) = self.sorted(stores, keys)? else { return Ok(None) };
        Ok(Some(Box::new(sorted.into_iter().map(Ok))))
    }

    fn merged<'s>(&self, stores: &'s Stores<'s>, keys: &Range<Vec<u8>>) -> RowKeys<'s> {
        let prefix = self.index.store.key(&self.bounds.range.start);
        let [from, to] = [&keys.start, &keys.end].map(|key| [prefix.as_slice(), key.as_slice()].concat());
        let mut cursors = Vec::from_iter(stores.snapshots().into_iter().map(|snapshot| snapshot.cursor(&from, &to)));
        let mut next = move || -> Result<Option<RowKey>, QueryError> {
            let mut least: Option<(&[u8], usize)> = None;
            for (store, cursor) in cursors.iter().enumerate() {
                let entry = cursor.entry().map_err(|error| stores.record_failure(store, error))?;
                if let Some((entry, _)) = entry
                    && least.is_none_or(|(least_entry, _)| entry < least_entry)
                {
                    least = Some((entry, store));
                }
            }
            let Some((entry, store)) = least else { return Ok(None) };
            let key = entry[prefix.len()..].to_vec();
            cursors[store].advance();
            Ok(Some((key, store)))
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }

    fn sorted(&self, stores: &Stores, keys: &Range<Vec<u8>>) -> Result<Option<Vec<RowKey>>, QueryError> {
        let Index { store: id, columns, .. } = self.index;
        let [from, to] = [&self.bounds.range.start, &self.bounds.range.end].map(|bound| id.key(bound));
        let mut found: Vec<RowKey> = Vec::new();
        if from >= to {
            return Ok(Some(found));
        }
        let mut entries = 0;
        let mut bytes = 0;
        let mut fits = true;
        for (store, snapshot) in stores.snapshots().into_iter().enumerate() {
            let scanned = snapshot.scan(&from, &to, &mut |entry, _| {
                let mut key = &entry[id.0.len()..];
                packed::take_values(&mut key, columns.len())?;
                if keys.start.as_slice() <= key && key < keys.end.as_slice() {
                    found.push((key.to_vec(), store));
                }
                entries += 1;
                bytes += entry.len();
                fits = entries <= MAX_SORTED_ENTRIES && bytes <= MAX_SORTED_BYTES;
                Ok(fits)
            });
            scanned.map_err(|error| stores.record_failure(store, error))?;
            if !fits {
                return Ok(None);
            }
        }
        found.sort_unstable();
        Ok(Some(found))
    }
}

/// `None` if no index is better than the range of keys.
pub fn keys_from_index<'s>(
    stores: &'s Stores<'s>,
    filter: Option<&RowFilter>,
    range: &Range<Vec<u8>>,
) -> Result<Option<RowKeys<'s>>, QueryError> {
    let relation = &stores.instance.plan.relations[stores.relation()];
    let (Some(filter), Some(table)) = (filter, &relation.table) else { return Ok(None) };
    for candidate in IndexRange::candidates(relation, table.key.as_deref(), &filter.implied) {
        if let Some(keys) = candidate.row_keys(stores, range)? {
            stores.instance.monitoring.metrics.index_reads.with_label_values(&[&candidate.index.name]).inc();
            return Ok(Some(keys));
        }
    }
    Ok(None)
}
