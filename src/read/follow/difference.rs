//! A table's changes between two states of a task.

use std::ops::Range;
use std::sync::Arc;

use crate::operator::{EntryChanges, TableState};
use crate::plan::{Call, Function, Op, Plan, RelationId, Table};
use crate::row::ChangeList;
use crate::runtime::TableNews;
use crate::state::{Result, StoreId};
use crate::task::Pin;

/// How many keys are looked for at once.
const CHUNK_ENTRIES: usize = 512;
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

    /// Some more of the changes, which may be none even before the end. It must not be done.
    pub fn next(&mut self, plan: &Plan, table: &Table) -> Result<ChangeList> {
        let mut changes = ChangeList::default();
        let replaced = self.replaced.clone();
        let replaced =
            replaced.as_ref().and_then(|(plan, table)| Some((&**plan, plan.relations[*table].table.as_ref()?)));
        let (old_plan, old_table) = replaced.unwrap_or((plan, table));
        let [old_store, new_store] = [old_table.store(old_plan), table.store(plan)];
        let timed = if replaced.is_some() { &self.before } else { &self.news.pin };
        let watermark = timed.checkpoint.time(&old_plan.nodes[old_table.stored_by]).at;
        let [old, new] = [&self.before, &self.news.pin].map(|pin| pin.snapshot());
        let mut entries =
            EntryChanges::new(TableState::new(old_plan, old_table, old), TableState::new(plan, table, new), watermark);
        let (keys, mut next) = self.next_keys([old_store, new_store], &plan.nodes[table.stored_by].op)?;
        for key in keys {
            if entries.is_full() {
                next = key;
                break;
            }
            entries.push(&key, old.get(&old_store.key(&key))?.as_deref(), new.get(&new_store.key(&key))?.as_deref())?;
        }
        entries.finish(&mut changes)?;
        self.range.start = next;
        Ok(changes)
    }
}
