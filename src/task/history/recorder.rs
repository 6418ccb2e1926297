//! Decides which views' changes a task records, and makes each commit's records of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{HistoryKey, history_name};
use crate::broker::ProduceBatch;
use crate::operator::{EntryChanges, TableState};
use crate::plan::{Plan, RelationId, Table};
use crate::row::ChangeList;
use crate::state::{Overlay, Result};
use crate::task::checkpoint::HistoryMark;
use crate::task::{Checkpoint, HistorySettings, TaskSettings};

/// A followed view gets a new position at least this often, so that no follower's is about to expire.
const RENEWAL_MS: i64 = 600_000;

pub struct HistoryRecorder {
    plan: Arc<Plan>,
    task: u32,
    /// `None` if nothing can be recorded.
    topic: Option<HistorySettings>,
    max_record_bytes: usize,
    names: BTreeMap<RelationId, String>,
    /// Those with a follower who may want to resume.
    pub wanted: Vec<RelationId>,
    /// Those that the checkpoint has a mark of.
    pub recorded: Vec<RelationId>,
}

impl HistoryRecorder {
    pub fn new(plan: Arc<Plan>, task: u32, settings: &TaskSettings, checkpoint: &Checkpoint) -> Self {
        let names = BTreeMap::from_iter(plan.served().map(|(index, relation)| (index, history_name(relation))));
        let marked = names.iter().filter(|(_, name)| checkpoint.histories.contains_key(*name));
        Self {
            task,
            topic: settings.topics.history.filter(|_| !settings.keeps_to_format_1),
            max_record_bytes: settings.topics.limits.of(&plan.topics.history).part_bytes(),
            wanted: Vec::new(),
            recorded: marked.map(|(&relation, _)| relation).collect(),
            names,
            plan,
        }
    }

    pub fn mark(&self, relation: RelationId, checkpoint: &Checkpoint) -> Option<HistoryMark> {
        checkpoint.histories.get(self.names.get(&relation)?).copied()
    }

    /// Whether a view's history must begin, or be renewed.
    pub fn is_due(&self, checkpoint: &Checkpoint, now_ms: i64) -> bool {
        self.wanted.iter().any(|&relation| self.is_due_for(relation, checkpoint, now_ms))
    }

    fn is_due_for(&self, relation: RelationId, checkpoint: &Checkpoint, now_ms: i64) -> bool {
        self.topic.is_some_and(|topic| {
            let period_ms = RENEWAL_MS.min(topic.retention_ms / 4);
            self.wanted.contains(&relation)
                && self.mark(relation, checkpoint).is_none_or(|mark| now_ms >= mark.followed_at_ms + period_ms)
        })
    }

    /// Call once the commit's writes are made and in order. `streams` has the new rows of those that are recorded.
    pub fn record(
        &mut self,
        state: &Overlay,
        streams: &mut BTreeMap<RelationId, ChangeList>,
        checkpoint: &mut Checkpoint,
        now_ms: i64,
    ) -> Result<Option<ProduceBatch>> {
        let mut marks = BTreeMap::new();
        let mut records = Vec::new();
        let mut recorded = Vec::new();
        for (&relation, name) in &self.names {
            let is_due = self.is_due_for(relation, checkpoint, now_ms);
            let last = self.mark(relation, checkpoint);
            let is_kept = |(mark, topic): (HistoryMark, HistorySettings)| {
                now_ms < mark.followed_at_ms.saturating_add(topic.retention_ms)
            };
            if !is_due && !last.zip(self.topic).is_some_and(is_kept) {
                continue;
            }
            let chunks = match &self.plan.relations[relation].table {
                // The first position is the state after this commit.
                _ if last.is_none() => Vec::new(),
                Some(table) => table_changes(&self.plan, table, state, checkpoint)?.into_chunks(),
                None => streams.entry(relation).or_default().chunks().to_vec(),
            };
            let previous = last.map_or(0, |last| last.position);
            let position = now_ms.max(previous + 1);
            let mut mark = last.unwrap_or(HistoryMark { since: position, position, followed_at_ms: now_ms });
            if is_due {
                mark.followed_at_ms = now_ms;
            }
            if is_due || !chunks.is_empty() {
                mark.position = position;
                let name = name.as_bytes();
                let key = HistoryKey {
                    name,
                    task: self.task,
                    position,
                    previous,
                    number: 0,
                    ends_chunk: true,
                    ends_position: true,
                };
                records.extend(key.records(&chunks, self.max_record_bytes));
            }
            marks.insert(name.clone(), mark);
            recorded.push(relation);
        }
        checkpoint.histories = marks;
        self.recorded = recorded;
        let topic = self.topic.filter(|_| !records.is_empty());
        Ok(topic.map(|topic| ProduceBatch::to(topic.partition_of(&self.plan, self.task), records)))
    }
}

/// From the last commit to this one, whether or not either state is consistent.
fn table_changes(plan: &Plan, table: &Table, state: &Overlay, checkpoint: &Checkpoint) -> Result<ChangeList> {
    let store = table.store(plan);
    let committed = state.store().snapshot();
    let [before, after] = [TableState::new(plan, table, &committed), TableState::new(plan, table, state)];
    let mut entries = EntryChanges::new(before, after, checkpoint.time(&plan.nodes[table.stored_by]).at);
    let mut changes = ChangeList::default();
    let mut store_key = Vec::new();
    for (key, value) in state.writes_to(store) {
        entries.push(key, committed.get(store.write_key(key, &mut store_key))?.as_deref(), value)?;
        if entries.is_full() {
            entries.finish(&mut changes)?;
        }
    }
    entries.finish(&mut changes)?;
    Ok(changes)
}
