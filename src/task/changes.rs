//! What a commit changes in the views that someone follows.

use std::collections::BTreeMap;

use super::{HistoryMark, Task};
use crate::plan::RelationId;
use crate::row::ChangeList;

impl Task {
    /// From now on, keeps the new rows of these streams and of those that it records, and of no others.
    pub fn keep_rows_of(&mut self, relations: &[RelationId]) {
        let recorded = &self.history.recorded;
        self.output.followed.retain(|relation, _| relations.contains(relation) || recorded.contains(relation));
        for &relation in relations.iter().chain(recorded) {
            self.output.followed.entry(relation).or_default();
        }
    }

    /// Says which views have a follower who may want to resume.
    pub fn want_history_of(&mut self, relations: Vec<RelationId>) {
        self.history.wanted = relations;
    }

    /// Makes the beginning or the renewal of a view's history a reason to commit.
    pub fn commit_history_if_due(&mut self, now_ms: i64) {
        self.needs_commit |= self.history.is_due(&self.checkpoint, now_ms);
    }

    /// Of each view that it records.
    pub fn history_marks(&self) -> BTreeMap<RelationId, HistoryMark> {
        let mark_of = |&relation: &RelationId| Some((relation, self.history.mark(relation, &self.checkpoint)?));
        self.history.recorded.iter().filter_map(mark_of).collect()
    }

    /// The streams' new rows.
    pub(super) fn take_rows(&mut self) -> BTreeMap<RelationId, ChangeList> {
        let rows = std::mem::take(&mut self.output.followed);
        self.keep_rows_of(&[]);
        rows
    }

    /// The keys that the transaction writes in a table's store, each with the size of its value. `None` for a stream.
    pub fn written_keys(&self, relation: RelationId) -> Option<impl Iterator<Item = (&[u8], usize)>> {
        let store = self.plan.relations[relation].table.as_ref()?.store(&self.plan);
        Some(self.state.writes_to(store).map(|(key, value)| (key, value.map_or(0, <[u8]>::len))))
    }
}
