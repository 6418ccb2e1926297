//! A table's changes between two states of a task, made with the code that serves reads. So a follower who applies
//! them has what a listing would give.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::operator::StoredRows;
use crate::plan::{Call, Function, Op, Plan, RelationId, Table};
use crate::row::{Batch, ChangeList, RowPacker, Weight, copies_of};
use crate::runtime::TableNews;
use crate::state::{Result, StoreId};
use crate::task::Pin;

/// How much is compared at once.
const CHUNK_ENTRIES: usize = 512;
const CHUNK_BYTES: usize = 128 << 10;
/// How many entries are passed over at once, where all must be compared.
const MAX_PASSED: usize = 20_000;

pub struct Difference {
    before: Arc<Pin>,
    news: TableNews,
    /// The keys that are still to be compared.
    range: Range<Vec<u8>>,
    /// The table that `before` has, if a revision has replaced it.
    replaced: Option<(Arc<Plan>, RelationId)>,
}

/// Whether a table's row follows from its one entry, and not from a group's elements too.
fn has_whole_entries(op: &Op) -> bool {
    let Op::Aggregate(aggregate) = op else { return true };
    let is_running =
        |call: &Call| matches!(call.function, Function::Count | Function::Sum | Function::Avg) && !call.distinct;
    aggregate.calls.iter().all(is_running)
}

impl Difference {
    pub fn new(before: Arc<Pin>, news: TableNews, range: Range<Vec<u8>>) -> Self {
        Self { before, news, range, replaced: None }
    }

    /// The two tables must have the same columns and the same keys in their stores.
    pub fn of_replaced(self, plan: Arc<Plan>, table: RelationId) -> Self {
        Self { replaced: Some((plan, table)), ..self }
    }

    pub fn is_done(&self) -> bool {
        self.range.is_empty()
    }

    /// The next keys that can differ, and the key to go on from after them.
    fn next_keys(&self, stores: [StoreId; 2], op: &Op) -> Result<(Vec<Vec<u8>>, Vec<u8>)> {
        let Range { start, end } = &self.range;
        if let Some(changed) = self.news.changed.since_commit(self.before.checkpoint.sequence) {
            let mut rest = changed.range(self.range.clone()).cloned();
            let keys = rest.by_ref().take(CHUNK_ENTRIES).collect();
            return Ok((keys, rest.next().unwrap_or(end.clone())));
        }
        let may_skip = has_whole_entries(op) && self.replaced.is_none();
        let sides = [(&self.before, stores[0]), (&self.news.pin, stores[1])];
        let mut cursors = sides.map(|(pin, store)| pin.snapshot().cursor(&store.key(start), &store.key(end)));
        let mut keys = Vec::new();
        let mut passed = 0;
        loop {
            let entries = [cursors[0].entry()?, cursors[1].entry()?];
            let entries = entries.map(|entry| entry.map(|(key, value)| (&key[size_of::<StoreId>()..], value)));
            let Some(key) = entries.iter().flatten().map(|&(key, _)| key).min() else {
                return Ok((keys, end.clone()));
            };
            if keys.len() == CHUNK_ENTRIES || passed == MAX_PASSED {
                return Ok((keys, key.to_vec()));
            }
            if !may_skip || entries[0] != entries[1] {
                keys.push(key.to_vec());
            }
            let has_least = entries.map(|entry| entry.is_some_and(|(own, _)| own == key));
            for (cursor, _) in cursors.iter_mut().zip(has_least).filter(|(_, has_least)| *has_least) {
                cursor.advance();
            }
            passed += 1;
        }
    }

    /// Some more of the changes, which may be none even before the end.
    pub fn next(&mut self, plan: &Plan, table: &Table) -> Result<ChangeList> {
        let mut changes = ChangeList::default();
        let node = &plan.nodes[table.stored_by];
        let Some(keyed) = node.op.keyed().filter(|_| !self.is_done()) else { return Ok(changes) };
        let replaced = self.replaced.clone();
        let replaced =
            replaced.as_ref().and_then(|(plan, table)| Some((&**plan, plan.relations[*table].table.as_ref()?)));
        let (old_plan, old_table) = replaced.unwrap_or((plan, table));
        let old_node = &old_plan.nodes[old_table.stored_by];
        let old_store = old_node.op.keyed().map_or(keyed.store, |keyed| keyed.store);
        let expiry = old_node.expiries.iter().find(|expiry| expiry.store == old_store);
        let watermark = if replaced.is_some() { &self.before } else { &self.news.pin }.checkpoint.time(old_node).at;
        let [old, new] = [&self.before, &self.news.pin].map(|pin| pin.snapshot());
        let mut old_rows = StoredRows::new(old_plan, old_table);
        let mut new_rows = StoredRows::new(plan, table);
        let (keys, next) = self.next_keys([old_store, keyed.store], &node.op)?;
        self.range.start = next;
        for (tag, key) in keys.iter().enumerate() {
            let new_value = new.get(&keyed.store.key(key))?;
            // Expiry retracts nothing.
            let has_expired =
                |value: &Vec<u8>| new_value.is_none() && expiry.is_some_and(|it| Some(it.of(key, value)) <= watermark);
            if let Some(value) = old.get(&old_store.key(key))?.filter(|value| !has_expired(value)) {
                old_rows.push(tag, key, &value, old)?;
            }
            if let Some(value) = &new_value {
                new_rows.push(tag, key, value, new)?;
            }
            if old_rows.bytes() + new_rows.bytes() > CHUNK_BYTES {
                self.range.start = [key.as_slice(), &[0]].concat();
                break;
            }
        }
        let mut entries = vec![IndexMap::new(); keys.len()];
        old_rows.finish(|rows| add_weights(rows, -1, &mut entries))?;
        new_rows.finish(|rows| add_weights(rows, 1, &mut entries))?;
        for weights in &entries {
            add_changes(weights, table.key.is_some(), &mut changes);
        }
        Ok(changes)
    }
}

/// The change in weight of each row of a store entry.
type RowWeights = IndexMap<Vec<u8>, Weight>;

/// The offset of each row's origin is the tag that it was pushed with: its entry's index.
fn add_weights(rows: &Batch, sign: Weight, entries: &mut [RowWeights]) -> Result<()> {
    let packer = RowPacker::new(&rows.columns);
    let mut buffer = Vec::new();
    for (index, (origin, weight)) in rows.origins.iter().zip(&rows.weights).enumerate() {
        let row = packer.pack(index, &mut buffer).to_vec();
        *entries[origin.offset as usize].entry(row).or_default() += sign * weight;
    }
    Ok(())
}

fn add_changes(weights: &RowWeights, has_key: bool, changes: &mut ChangeList) {
    // One row in place of another, under one key, is an update.
    if has_key
        && weights.len() == 2
        && let Some((before, -1)) = weights.first()
        && let Some((after, 1)) = weights.last()
    {
        changes.push(Some(before), Some(after), 1);
        return;
    }
    for (row, &weight) in weights {
        match weight.cmp(&0) {
            Ordering::Less => changes.push(Some(row.as_slice()), None, copies_of(weight)),
            Ordering::Greater => changes.push(None, Some(row.as_slice()), copies_of(weight)),
            Ordering::Equal => {}
        }
    }
}
