//! Deletes from a new or rebuilt table's topic the keys that the table does not have.
//!
//! State: `record key -> packed key`, for the keys that the topic held. After the backfill, each goes to its
//! home. There a delete cannot overtake a row, since the same task publishes both.
//!
//! ```text
//! the topic held a and b, and the table has a; out: b -> null
//! ```

use arrow::array::{Array, AsArray};

use super::with_store;
use crate::broker::ProducerRecord;
use crate::format::KeyWriter;
use crate::operator::output::publish_table::ordering_key;
use crate::operator::output::row_changes::KeyChange;
use crate::operator::{Context, Flushed, Operator, PENDING_OVERHEAD, Rejected, StoredRows};
use crate::plan::{Op, Prune, Publish, PublishedKey};
use crate::row::{Batch, Corrupt, packed};
use crate::state::Result;

/// Comes before a stored packed key, which can be empty. An empty value is for a record key that the table never
/// writes.
const READABLE: u8 = 1;

pub struct Pruner {
    plan: Prune,
    /// Packed keys from other tasks.
    received: Vec<Vec<u8>>,
    /// Where to go on in the store, if it may have anything left.
    cursor: Option<Vec<u8>>,
}

impl Pruner {
    pub fn new(plan: &Prune) -> Self {
        Self { plan: plan.clone(), received: Vec::new(), cursor: Some(Vec::new()) }
    }

    fn publishing<'a>(&self, cx: &Context<'a>) -> Result<(&'a Publish, &'a KeyWriter)> {
        let mut own = cx.plan().nodes.iter().filter(|node| node.owner == self.plan.table);
        let publishing = own.find_map(|node| match &node.op {
            Op::Publish(publish @ Publish { key: PublishedKey::Columns(_, writer), .. }) => Some((publish, writer)),
            _ => None,
        });
        Ok(publishing.ok_or(Corrupt("a table that is pruned has no topic"))?)
    }

    /// A row that is past its retention has left the store, and stays on the topic.
    fn belongs_on_topic(&self, key: &[u8], cx: &mut Context) -> Result<bool> {
        let plan = cx.plan();
        let table = plan.relations[self.plan.table].table.as_ref();
        let (table, store) = with_store(plan, table).ok_or(Corrupt("a table that is pruned has no store"))?;
        let expiry = table.expiry(plan);
        if expiry.is_some_and(|expiry| Some(expiry.of(key, &[])) <= cx.watermark_of(table.stored_by).at) {
            return Ok(true);
        }
        let Some(value) = cx.state.get(&store.key(key))?.map(<[u8]>::to_vec) else { return Ok(false) };
        let mut rows = StoredRows::new(plan, table);
        rows.push(0, key, &value, cx.state)?;
        let mut has_row = false;
        rows.finish(|rows| {
            has_row |= !rows.is_empty();
            Ok(())
        })?;
        Ok(has_row)
    }

    fn delete(&self, record_key: Vec<u8>, cx: &mut Context) {
        let record = ProducerRecord::new(Some(record_key), None);
        match cx.output.check_record(self.plan.table, &record) {
            Ok(()) => cx.output.publish(self.plan.table, record),
            Err(reason) => {
                let row_json = String::from_utf8_lossy(record.key.as_deref().unwrap_or_default()).into_owned();
                cx.output.reject(Rejected {
                    relation: self.plan.table,
                    origin: None,
                    row_json,
                    reason,
                    is_late: false,
                });
            }
        }
    }
}

impl Operator for Pruner {
    fn apply(&mut self, _: usize, records: &Batch, cx: &mut Context) -> Result<()> {
        let [record_keys, keys] = [0, 1].map(|column| records.columns[column].as_binary::<i32>());
        let deleted = records.columns[2].as_boolean();
        let (_, writer) = self.publishing(cx)?;
        for row in 0..records.len() {
            let record_key = record_keys.value(row);
            let mut entry = Vec::new();
            let mut written = Vec::new();
            packed::put_bytes(&mut entry, record_key);
            let is_readable =
                keys.is_valid(row) && writer.write(keys.value(row), &mut written).is_ok() && written == record_key;
            let store_key = self.plan.keyed.store.key(&entry);
            if deleted.value(row) {
                cx.state.delete(&store_key);
            } else if is_readable {
                cx.state.put(&store_key, &[&[READABLE], keys.value(row)].concat());
            } else {
                cx.state.put(&store_key, &[]);
            }
        }
        self.cursor = Some(Vec::new());
        Ok(())
    }

    fn receive(&mut self, key: &[u8], _: &[u8]) -> Result<()> {
        self.received.push(key.to_vec());
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<Flushed> {
        let mut own = std::mem::take(&mut self.received);
        let commit = cx.output.commit();
        let is_backfilled = commit.backfilled_epoch >= cx.relation().epoch;
        while is_backfilled && commit.takes_input && !cx.is_spent() {
            // It stays `None` if the store has nothing more.
            let Some(cursor) = self.cursor.take() else { break };
            for (entry, value) in cx.entries(self.plan.keyed.store, &cursor)? {
                let packed::Value::Bytes(record_key) = packed::take(&mut entry.as_slice())? else {
                    return Err(packed::WRONG_TYPE.into());
                };
                match value.split_first() {
                    None => self.delete(record_key.to_vec(), cx),
                    Some((_, key)) => {
                        let is_sent = cx.send_home(&self.plan.keyed, key, |out| out.extend(&*record_key))?;
                        if !is_sent {
                            own.push(key.to_vec());
                        }
                    }
                }
                cx.spend(entry.len() + value.len());
                cx.state.delete(&self.plan.keyed.store.key(&entry));
                self.cursor = Some(entry.clone());
            }
        }
        let (publish, _) = self.publishing(cx)?;
        let mut ordered = Vec::new();
        // A row can come or go later in the round, so the delete is left to the table's publisher.
        for key in own {
            let rows = if self.belongs_on_topic(&key, cx)? { None } else { Some([&[][..]; 2]) };
            ordering_key(publish, &key, &mut ordered)?;
            cx.output.row_changes(self.plan.table).push(KeyChange {
                key: &ordered,
                rows,
                was_on_topic: true,
                is_repeated: false,
            });
        }
        Ok(if is_backfilled && self.cursor.is_some() { Flushed::Ongoing } else { Flushed::Done })
    }

    fn pending_bytes(&self) -> usize {
        self.received.len() * 2 * PENDING_OVERHEAD
    }
}
