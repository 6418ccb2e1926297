//! A journal's events: one entity's by version, or all of them in log order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::batch::{interleaved, name_bytes, record_batch};
use super::key_range::after;
use super::stores::Stores;
use super::{AsOf, Cost, Query, QueryError, Scope, pack_key};
use crate::operator::widened;
use crate::plan::{Event, Journal, Plan, RelationId};
use crate::row::packed::{Value, WRONG_TYPE};
use crate::row::{Corrupt, PackedRows, packed};
use crate::runtime::Instance;
use crate::state;
use crate::state::{Scan, Snapshot};
use crate::task::Checkpoint;
use crate::topology::{Source, SourceKind, did_you_mean};

/// A journal of the plan.
pub(super) struct ResolvedJournal<'a> {
    pub index: RelationId,
    pub source: &'a Source,
    plan: &'a Plan,
    journal: &'a Journal,
}

impl<'a> ResolvedJournal<'a> {
    pub fn new(plan: &'a Plan, name: &str) -> Result<Self, QueryError> {
        let index = plan.find_served(name);
        let Some((index, journal)) = index.and_then(|index| Some((index, plan.journal(index)?))) else {
            let journals = plan.served_sources().filter(|(_, source)| source.kind == SourceKind::Journal);
            let hint = did_you_mean(name, journals.map(|(_, source)| &source.name));
            return Err(QueryError::NotFound(format!("there is no journal `{name}`; {hint}")));
        };
        Ok(Self { index, source: &plan.sources[index], plan, journal })
    }

    pub fn entity(&self, key: &[String]) -> Result<Vec<u8>, QueryError> {
        pack_key(&self.plan.relations[self.index], &self.source.key, key, |column| {
            self.source.unit_of(&column.name).unwrap_or_default()
        })
    }

    /// The partitions that a store's task reads.
    fn partitions(&self, store: &Snapshot) -> Result<Vec<i32>, QueryError> {
        let mut checkpoint = Checkpoint::load(store)?;
        let progress = checkpoint.sources.remove(&self.plan.relations[self.index].id).unwrap_or_default();
        Ok(progress.partitions.into_keys().collect())
    }

    /// Also gives the event's columns, packed.
    fn entry(&self, version: i64, event: &[u8]) -> state::Result<(Entry, Vec<u8>)> {
        let Event { partition, offset, mut timestamp, mut id, columns } = Event::read(event)?;
        let id = match packed::take(&mut id)? {
            Value::Null => None,
            Value::Bytes(id) => Some(String::from_utf8(id.into_owned()).map_err(|_| WRONG_TYPE)?),
            _ => return Err(WRONG_TYPE.into()),
        };
        let timestamp: Option<i64> =
            if timestamp == [packed::NULL] { None } else { Some(packed::take_integer(&mut timestamp)?) };
        let width = self.source.columns.len();
        let row = widened(columns, &self.plan.relations[self.index], 0, width)?;
        // A row that is cut short is found here, where its store is known.
        let values = packed::take_values(&mut &*row, width)?.to_vec();
        Ok((Entry { log_time: timestamp.unwrap_or(0), partition, offset, version, id, timestamp }, values))
    }
}

#[derive(Debug)]
pub struct Events {
    /// For one entity: its last version, which may be past these.
    pub version: i64,
    pub topic: String,
    pub entries: Vec<Entry>,
    /// A row for each entry, with the journal's declared columns.
    pub values: RecordBatch,
    pub behind_ms: Option<i64>,
    pub as_of: AsOf,
}

impl Events {
    /// Keeps the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.entries.truncate(count);
        self.values = self.values.slice(0, self.entries.len());
    }
}

/// All that an event has besides its columns. They sort as the log has them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// What partitions are interleaved by.
    pub(super) log_time: i64,
    pub partition: i32,
    pub offset: i64,
    pub version: i64,
    /// The id that it was appended with.
    pub id: Option<String>,
    /// The record's, in microseconds.
    pub timestamp: Option<i64>,
}

impl Entry {
    /// As `after` takes it.
    pub fn position(&self, topic: &str) -> String {
        format!("{topic}:{}:{}", self.partition, self.offset)
    }
}

/// Events that are still being gathered.
struct PartialEvents<'a> {
    source: &'a Source,
    version: i64,
    entries: Vec<Entry>,
    values: PackedRows,
    bytes: usize,
}

impl<'a> PartialEvents<'a> {
    fn new(source: &'a Source) -> Self {
        Self { source, version: 0, entries: Vec::new(), values: PackedRows::default(), bytes: 0 }
    }

    fn push(&mut self, entry: Entry, values: &[u8]) {
        let id_bytes = entry.id.as_ref().map_or(0, String::len);
        self.bytes += size_of::<Entry>() + id_bytes + name_bytes(&self.source.columns) + values.len();
        self.entries.push(entry);
        self.values.push(1, None, &[values]);
    }

    fn has_room(&self, limit: usize, page_bytes: usize) -> bool {
        self.entries.len() < limit && self.bytes < page_bytes
    }

    fn finish(self, stores: &Stores) -> state::Result<Events> {
        let values = record_batch(&self.source.columns, self.values)?;
        let topic = self.source.topic.clone();
        Ok(Events {
            version: self.version,
            topic,
            entries: self.entries,
            values,
            behind_ms: stores.behind_ms,
            as_of: stores.as_of(),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EntityRead {
    pub journal: String,
    pub key: Vec<String>,
    pub from: i64,
    pub limit: usize,
}

impl Query for EntityRead {
    type Answer = Events;

    fn locate(&self, instance: &Instance) -> Result<(RelationId, Range<u32>), QueryError> {
        let resolved = ResolvedJournal::new(&instance.plan, &self.journal)?;
        let entity = resolved.entity(&self.key)?;
        let task = instance.partitioner.of(&resolved.journal.keyed, &entity, &mut Vec::new());
        let task = task.map_err(state::StateError::from)?;
        Ok((resolved.index, task..task + 1))
    }

    fn cost(&self) -> Cost {
        Cost::Point
    }

    fn answer_here(&self, instance: &Instance, scope: &Scope) -> Result<Events, QueryError> {
        let resolved = ResolvedJournal::new(&instance.plan, &self.journal)?;
        let entity = resolved.entity(&self.key)?;
        let stores = Stores::find(instance, resolved.index, scope)?;
        let mut events = PartialEvents::new(resolved.source);
        if let Some(store) = stores.snapshots().first() {
            self.read(&resolved, &entity, store, instance.settings.page_bytes(), &mut events)
                .map_err(|error| stores.record_failure(0, error))?;
        }
        Ok(events.finish(&stores).map_err(|error| stores.record_failure(0, error))?)
    }

    fn merge(&self, mut parts: Vec<Events>) -> Result<Events, QueryError> {
        parts.pop().ok_or(QueryError::Failed)
    }
}

impl EntityRead {
    fn read(
        &self,
        resolved: &ResolvedJournal,
        entity: &[u8],
        store: &Snapshot,
        page_bytes: usize,
        events: &mut PartialEvents,
    ) -> state::Result<()> {
        let prefix = resolved.journal.keyed.store.key(entity);
        let mut has_room = true;
        let from = resolved.journal.event_key(entity, self.from);
        let to = after(prefix.clone());
        store.scan(&from, &to, &mut |key, event| {
            events.version = packed::take_integer(&mut &key[prefix.len()..])?;
            let (entry, values) = resolved.entry(events.version, event)?;
            events.push(entry, &values);
            has_room = events.has_room(self.limit, page_bytes);
            Ok(has_room)
        })?;
        // Looking up the head costs more disk reads, so it is skipped if the scan reached the last event.
        // That does not hold for a journal that takes appends, whose head can be ahead of its index.
        let has_seen_last = has_room && !events.entries.is_empty() && !resolved.source.append;
        if !has_seen_last && let Some(head) = store.get(&resolved.journal.heads.key(entity))? {
            events.version = packed::take_integer(&mut &*head)?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogRead {
    pub(super) journal: String,
    /// Each partition, and the last offset given so far.
    given: Vec<(i32, i64)>,
    limit: usize,
}

impl LogRead {
    pub fn new(journal: String, cursor: Option<&str>, limit: usize) -> Result<Self, QueryError> {
        let invalid = || QueryError::Invalid("`cursor` is not one that a journal gave".to_owned());
        let given = match cursor {
            Some(cursor) => decode_cursor(cursor).ok_or_else(invalid)?,
            None => Vec::new(),
        };
        Ok(Self { journal, given, limit })
    }

    /// Where to go on after these events. It names only offsets, so it outlives rebalances and a `reset`.
    pub fn cursor_after(&self, events: &Events) -> String {
        let mut given = BTreeMap::from_iter(self.given.clone());
        given.extend(events.entries.iter().map(|entry| (entry.partition, entry.offset)));
        let mut bytes: Vec<u8> = Vec::new();
        bytes.extend(packed::integer(given.len() as i64));
        for (partition, offset) in given {
            bytes.extend(packed::integer(partition.into()));
            bytes.extend(packed::integer(offset));
        }
        hex::encode(bytes)
    }
}

/// A log's cursor is a count and then that many pairs of partition and offset, packed and in hexadecimal.
fn decode_cursor(cursor: &str) -> Option<Vec<(i32, i64)>> {
    let bytes = hex::decode(cursor).ok()?;
    let rest = &mut &*bytes;
    let count = packed::take_integer::<u32>(rest).ok()?;
    let mut given = Vec::new();
    for _ in 0..count {
        let partition = packed::take_integer(rest).ok()?;
        let offset = packed::take_integer(rest).ok()?;
        given.push((partition, offset));
    }
    rest.is_empty().then_some(given)
}

/// A partition's first event after an offset, unless its version is still on its way from another task.
fn next_entry(
    resolved: &ResolvedJournal,
    store: &Snapshot,
    partition: i32,
    offset: i64,
) -> state::Result<Option<(Entry, Vec<u8>)>> {
    let journal = resolved.journal;
    let end = after(journal.log.key(&packed::integer(partition.into())));
    let cursor = store.cursor(&journal.log_key(partition, offset.saturating_add(1)), &end);
    let Some((_, mut value)) = cursor.entry()? else { return Ok(None) };
    let entity = packed::take_values(&mut value, journal.keyed.key_columns.len())?;
    let Ok(version) = packed::take_integer(&mut value) else { return Ok(None) };
    if !value.is_empty() {
        return resolved.entry(version, value).map(Some);
    }
    let event = store.get(&journal.event_key(entity, version))?.ok_or(Corrupt("a journal has lost an event"))?;
    resolved.entry(version, &event).map(Some)
}

impl Query for LogRead {
    type Answer = Events;

    fn locate(&self, instance: &Instance) -> Result<(RelationId, Range<u32>), QueryError> {
        let resolved = ResolvedJournal::new(&instance.plan, &self.journal)?;
        // Another writer's topic can gain partitions.
        let tasks = match instance.partitioner.partitions.get(&resolved.index) {
            Some(&partitions) if resolved.source.append => instance.tasks().min(partitions),
            _ => instance.tasks(),
        };
        Ok((resolved.index, 0..tasks))
    }

    fn cost(&self) -> Cost {
        Cost::Page
    }

    fn answer_here(&self, instance: &Instance, scope: &Scope) -> Result<Events, QueryError> {
        let resolved = ResolvedJournal::new(&instance.plan, &self.journal)?;
        let stores = Stores::find(instance, resolved.index, scope)?;
        let snapshots = stores.snapshots();
        // Each partition's next event, earliest first, with its values and the index of its store.
        let mut heads: BinaryHeap<Reverse<(Entry, Vec<u8>, usize)>> = BinaryHeap::new();
        let given = BTreeMap::from_iter(self.given.clone());
        let next = |store: usize, partition, offset| {
            let entry = next_entry(&resolved, snapshots[store], partition, offset);
            entry
                .map(|entry| entry.map(|(entry, values)| Reverse((entry, values, store))))
                .map_err(|error| stores.record_failure(store, error))
        };
        for (store, snapshot) in snapshots.iter().enumerate() {
            for partition in resolved.partitions(snapshot)? {
                let last_given = given.get(&partition).copied().unwrap_or(-1);
                heads.extend(next(store, partition, last_given)?);
            }
        }
        let mut events = PartialEvents::new(resolved.source);
        while events.has_room(self.limit, instance.settings.page_bytes())
            && let Some(Reverse((mut entry, values, store))) = heads.pop()
        {
            heads.extend(next(store, entry.partition, entry.offset)?);
            // Times that never go back let parts be merged by sorting, with each partition still in order.
            if let Some(last) = events.entries.last() {
                entry.log_time = entry.log_time.max(last.log_time);
            }
            events.push(entry, &values);
        }
        Ok(events.finish(&stores)?)
    }

    fn merge(&self, mut parts: Vec<Events>) -> Result<Events, QueryError> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let mut order: Vec<(usize, usize)> = Vec::new();
        for (part, events) in parts.iter().enumerate() {
            order.extend((0..events.entries.len()).map(|row| (part, row)));
        }
        order.sort_by_key(|&(part, row)| parts[part].entries[row].log_time);
        order.truncate(self.limit);
        let batches: Vec<&RecordBatch> = parts.iter().map(|part| &part.values).collect();
        Ok(Events {
            version: 0,
            topic: parts.first().ok_or(QueryError::Failed)?.topic.clone(),
            entries: order.iter().map(|&(part, row)| parts[part].entries[row].clone()).collect(),
            values: interleaved(&batches, &order)?,
            behind_ms: parts.iter().filter_map(|part| part.behind_ms).max(),
            as_of: parts.iter().fold(AsOf::default(), |as_of, part| as_of.merge(&part.as_of)),
        })
    }
}
