//! Who follows the views of one task, and what they are told of its commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::follower_queue::{ChangedKeys, FollowerQueue, News, TableNews};
use super::pins::Cadence;
use crate::plan::{Plan, RelationId, RelationRole};
use crate::row::ChangeList;
use crate::task::{HistoryMark, Pin};

/// What each follower is about to be told of the tasks that are shown together.
#[derive(Default)]
pub struct PendingNews(BTreeMap<*const FollowerQueue, (Arc<FollowerQueue>, Vec<TableNews>)>);

impl PendingNews {
    pub fn send(self) {
        for (queue, tables) in self.0.into_values() {
            queue.push(News::Tables(tables));
        }
    }
}

#[derive(Default)]
pub struct Followers {
    followed: BTreeMap<RelationId, Followed>,
    /// As of the last commit that they have been told of.
    marks: BTreeMap<RelationId, HistoryMark>,
    /// The views whose subscriptions wait for their history to begin.
    awaited: BTreeSet<RelationId>,
}

#[derive(Default)]
struct Followed {
    queues: Vec<Weak<FollowerQueue>>,
    /// `None` for a stream.
    cadence: Option<Cadence>,
    /// Since it was last shown.
    changed: Option<ChangedKeys>,
}

impl Followed {
    /// Those up to this commit. After a commit that was not noted, they begin afresh.
    fn take_changed(&mut self, sequence: u64) -> ChangedKeys {
        self.changed.take().filter(|changed| changed.until == sequence).unwrap_or(ChangedKeys::after(sequence))
    }

    fn queues(&self) -> impl Iterator<Item = Arc<FollowerQueue>> {
        self.queues.iter().filter_map(Weak::upgrade)
    }
}

impl Followers {
    /// `cadence` is `None` for a stream.
    pub fn add(&mut self, relation: RelationId, cadence: Option<Cadence>, queue: &Arc<FollowerQueue>) {
        self.remove_ended();
        let followed = self.followed.entry(relation).or_default();
        followed.cadence = cadence;
        followed.queues.retain(|known| known.as_ptr() != Arc::as_ptr(queue));
        followed.queues.push(Arc::downgrade(queue));
    }

    /// For the next epoch. A stream keeps no rows, so its followers must be there from the first commit.
    pub fn take_streams(&mut self, plan: &Plan, next_plan: &Plan) -> Self {
        let streams = self.followed.extract_if(.., |_, followed| followed.cadence.is_none());
        let going_on = |stream: RelationId| {
            let next = plan.continuation(stream, next_plan)?;
            let old = &plan.relations[stream];
            let is_switch = old.role == RelationRole::Outgoing && plan.definition == next_plan.definition;
            // Any other begins with its past.
            (is_switch || old.id == next_plan.relations[next].id).then_some(next)
        };
        let followed = streams.filter_map(|(stream, followed)| Some((going_on(stream)?, followed))).collect();
        Self { followed, ..Self::default() }
    }

    pub fn has(&self, relation: RelationId, queue: &Arc<FollowerQueue>) -> bool {
        let mut queues = self.followed.get(&relation).into_iter().flat_map(|followed| &followed.queues);
        queues.any(|known| known.as_ptr() == Arc::as_ptr(queue))
    }

    fn remove_ended(&mut self) {
        self.followed.retain(|_, followed| {
            followed.queues.retain(|queue| queue.strong_count() > 0);
            !followed.queues.is_empty()
        });
    }

    pub fn relations(&mut self) -> Vec<RelationId> {
        self.remove_ended();
        self.followed.keys().copied().collect()
    }

    /// Those whose history is to be recorded.
    pub fn resumable(&self) -> Vec<RelationId> {
        let wanted = self.followed.iter().filter(|(_, followed)| followed.queues().any(|queue| queue.is_resumable));
        wanted.map(|(&relation, _)| relation).chain(self.awaited.iter().copied()).collect()
    }

    pub fn await_history(&mut self, relation: RelationId) {
        self.awaited.insert(relation);
    }

    /// Where a stream's new follower begins.
    pub fn mark(&self, relation: RelationId) -> Option<HistoryMark> {
        self.marks.get(&relation).copied()
    }

    /// Call after each commit, with the streams' new rows and every view's mark.
    pub fn tell_streams(
        &mut self,
        task: u32,
        mut rows: BTreeMap<RelationId, ChangeList>,
        marks: BTreeMap<RelationId, HistoryMark>,
    ) {
        for (relation, followed) in self.followed.iter().filter(|(_, followed)| followed.cadence.is_none()) {
            let chunks = rows.remove(relation).unwrap_or_default().into_chunks();
            let mark = marks.get(relation);
            if chunks.is_empty() && mark == self.marks.get(relation) {
                continue;
            }
            let position = mark.map_or(0, |mark| mark.position);
            for queue in followed.queues() {
                queue.push(News::Rows { task, position, chunks: chunks.clone() });
            }
        }
        self.awaited.retain(|relation| !marks.contains_key(relation));
        self.marks = marks;
    }

    /// The commit with this sequence has written these keys of a table, with values of these sizes.
    pub fn note_keys<'a>(
        &mut self,
        relation: RelationId,
        sequence: u64,
        keys: impl Iterator<Item = (&'a [u8], usize)>,
    ) {
        let Some(followed) = self.followed.get_mut(&relation) else { return };
        let mut changed = followed.take_changed(sequence - 1);
        for (key, value_bytes) in keys {
            changed.add(key, value_bytes);
        }
        changed.until = sequence;
        followed.changed = Some(changed);
    }

    /// Tells the followers of the local tables, or of the other tables.
    pub fn tell_tables(&mut self, task: u32, pin: &Arc<Pin>, is_local: bool, pending: &mut PendingNews) {
        let sequence = pin.checkpoint.sequence;
        let is_told = |cadence: Cadence| (cadence == Cadence::Commit) == is_local && cadence.takes(pin);
        for followed in self.followed.values_mut().filter(|followed| followed.cadence.is_some_and(is_told)) {
            let changed = Arc::new(followed.take_changed(sequence));
            for queue in followed.queues() {
                let (_, tables) = pending.0.entry(Arc::as_ptr(&queue)).or_insert((queue, Vec::new()));
                tables.push(TableNews { task, pin: pin.clone(), changed: changed.clone() });
            }
        }
    }
}
