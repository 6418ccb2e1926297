//! Hands what is shown to those who follow a view. A worker never waits for one: a follower who
//! falls too far behind loses its place, and what was queued for it is freed at once.
//!
//! A stream's followers get its rows. A table's get a pin and the keys that may differ in it, and compare for themselves.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::plan::{Plan, RelationId, RelationRole};
use crate::row::Chunk;
use crate::task::Pin;

/// Past this, a table's changed keys are not listed, and its followers compare all its rows.
const MAX_KEY_BYTES: usize = 4 << 20;
const KEY_OVERHEAD: usize = 48;
/// A follower with this many pins queued gets further rounds together, since each pin keeps old values on disk.
const MAX_QUEUED_PINS: usize = 256;

#[derive(Clone)]
pub enum News {
    Rows(Chunk),
    Table(TableNews),
}

#[derive(Clone)]
pub struct TableNews {
    pub task: u32,
    pub pin: Arc<Pin>,
    pub changed: Arc<ChangedKeys>,
}

impl TableNews {
    pub fn of_any_keys(task: u32, pin: Arc<Pin>) -> Self {
        Self { changed: Arc::new(ChangedKeys::after(pin.checkpoint.sequence)), task, pin }
    }
}

/// The keys of a table's store that some commits have written.
#[derive(Clone)]
pub struct ChangedKeys {
    /// Those commits are after the first of these, up to and including the second.
    since: u64,
    until: u64,
    /// `None` if there are too many.
    keys: Option<BTreeSet<Vec<u8>>>,
    key_bytes: usize,
    /// With their first values.
    bytes: usize,
}

impl ChangedKeys {
    fn after(sequence: u64) -> Self {
        Self { since: sequence, until: sequence, keys: Some(BTreeSet::new()), key_bytes: 0, bytes: 0 }
    }

    fn add(&mut self, key: &[u8], value_bytes: usize) {
        if self.keys.as_mut().is_some_and(|keys| keys.insert(key.to_vec())) {
            self.key_bytes += key.len() + KEY_OVERHEAD;
            self.bytes += 1 + key.len() + value_bytes;
        }
        if self.key_bytes > MAX_KEY_BYTES {
            self.keys = None;
        }
    }

    fn extend(&mut self, later: &Self) {
        let bytes = self.bytes + later.bytes;
        match later.since_commit(self.until) {
            Some(keys) => keys.iter().for_each(|key| self.add(key, 0)),
            None => self.keys = None,
        }
        self.until = later.until;
        self.bytes = bytes;
    }

    /// All the keys that can have changed after this commit, if they are known.
    pub fn since_commit(&self, sequence: u64) -> Option<&BTreeSet<Vec<u8>>> {
        self.keys.as_ref().filter(|_| self.since <= sequence)
    }
}

impl News {
    fn bytes(&self) -> usize {
        match self {
            Self::Rows(chunk) => chunk.len(),
            Self::Table(news) => news.changed.bytes,
        }
    }
}

/// One subscription's changes, from all its tasks on this instance.
pub struct FollowerQueue {
    /// `None` once it has overflowed.
    queue: Mutex<Option<Queue>>,
    arrival: Condvar,
    limit_bytes: usize,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<News>,
    bytes: usize,
}

impl Queue {
    /// Whether it has changes from before these. Each task tells of a round on its own.
    fn is_behind(&self, news: &News) -> bool {
        let News::Table(later) = news else { return true };
        self.items.iter().any(|item| matches!(item, News::Table(it) if it.task == later.task && it.changed.bytes > 0))
    }

    fn push(&mut self, news: &News) {
        self.bytes += news.bytes();
        if let News::Table(later) = news
            && self.items.len() >= MAX_QUEUED_PINS
            && let Some(News::Table(last)) =
                self.items.iter_mut().rfind(|item| matches!(item, News::Table(it) if it.task == later.task))
        {
            Arc::make_mut(&mut last.changed).extend(&later.changed);
            last.pin = later.pin.clone();
        } else {
            self.items.push_back(news.clone());
        }
    }
}

pub struct Overflowed;

impl FollowerQueue {
    pub fn new(limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { queue: Mutex::new(Some(Queue::default())), arrival: Condvar::new(), limit_bytes })
    }

    /// A commit or round of any size is taken whole by a queue that is within its limit.
    fn push(&self, items: &[News]) {
        let mut queue = self.queue.lock();
        let has_changes = items.iter().any(|news| news.bytes() > 0);
        if has_changes
            && queue.as_ref().is_some_and(|queue| queue.bytes > self.limit_bytes && queue.is_behind(&items[0]))
        {
            *queue = None;
        }
        if let Some(queue) = &mut *queue {
            for news in items {
                queue.push(news);
            }
        }
        self.arrival.notify_one();
    }

    /// Tells a new follower of a state that it has missed.
    pub fn catch_up(&self, task: u32, pin: Arc<Pin>) {
        self.push(&[News::Table(TableNews::of_any_keys(task, pin))]);
    }

    pub fn has_overflowed(&self) -> bool {
        self.queue.lock().is_none()
    }

    pub fn next(&self, timeout: Duration) -> Result<Option<News>, Overflowed> {
        let mut queue = self.queue.lock();
        if !timeout.is_zero() && queue.as_ref().is_some_and(|queue| queue.items.is_empty()) {
            self.arrival.wait_for(&mut queue, timeout);
        }
        let queue = queue.as_mut().ok_or(Overflowed)?;
        let Some(news) = queue.items.pop_front() else { return Ok(None) };
        queue.bytes -= news.bytes();
        Ok(Some(news))
    }
}

/// One task's followers, by relation. They are locked while a pin is shown, so a new one misses none.
#[derive(Default)]
pub struct Followers(BTreeMap<RelationId, Followed>);

#[derive(Default)]
struct Followed {
    queues: Vec<Weak<FollowerQueue>>,
    /// For a table: whether it is shown at every commit, and not only when the task is consistent.
    is_local_table: Option<bool>,
    /// Since it was last shown.
    changed: Option<ChangedKeys>,
}

impl Followed {
    /// Those up to this commit. After a commit that was not noted, they begin afresh.
    fn take_changed(&mut self, sequence: u64) -> ChangedKeys {
        self.changed.take().filter(|changed| changed.until == sequence).unwrap_or(ChangedKeys::after(sequence))
    }

    fn tell(&self, items: &[News]) {
        for queue in self.queues.iter().filter_map(Weak::upgrade) {
            queue.push(items);
        }
    }
}

impl Followers {
    /// `is_local_table` is `None` for a stream.
    pub fn add(&mut self, relation: RelationId, is_local_table: Option<bool>, queue: &Arc<FollowerQueue>) {
        self.remove_ended();
        let followed = self.0.entry(relation).or_default();
        followed.is_local_table = is_local_table;
        followed.queues.retain(|known| known.as_ptr() != Arc::as_ptr(queue));
        followed.queues.push(Arc::downgrade(queue));
    }

    /// For the next epoch. A stream keeps no rows, so its followers must be there from the first commit.
    pub fn take_streams(&mut self, plan: &Plan, next_plan: &Plan) -> Self {
        let streams = self.0.extract_if(.., |_, followed| followed.is_local_table.is_none());
        let going_on = |stream: RelationId| {
            let next = plan.continuation(stream, next_plan)?;
            let old = &plan.relations[stream];
            let is_switch = old.role == RelationRole::Outgoing && plan.definition == next_plan.definition;
            // Any other begins with its past.
            (is_switch || old.id == next_plan.relations[next].id).then_some(next)
        };
        Self(streams.filter_map(|(stream, followed)| Some((going_on(stream)?, followed))).collect())
    }

    pub fn has(&self, relation: RelationId, queue: &Arc<FollowerQueue>) -> bool {
        let mut queues = self.0.get(&relation).into_iter().flat_map(|followed| &followed.queues);
        queues.any(|known| known.as_ptr() == Arc::as_ptr(queue))
    }

    fn remove_ended(&mut self) {
        self.0.retain(|_, followed| {
            followed.queues.retain(|queue| queue.upgrade().is_some_and(|queue| !queue.has_overflowed()));
            !followed.queues.is_empty()
        });
    }

    pub fn relations(&mut self) -> Vec<RelationId> {
        self.remove_ended();
        self.0.keys().copied().collect()
    }

    pub fn tell_rows(&self, relation: RelationId, chunks: Vec<Chunk>) {
        if let Some(followed) = self.0.get(&relation).filter(|_| !chunks.is_empty()) {
            followed.tell(&Vec::from_iter(chunks.into_iter().map(News::Rows)));
        }
    }

    /// The commit with this sequence has written these keys of a table, with values of these sizes.
    pub fn note_keys<'a>(
        &mut self,
        relation: RelationId,
        sequence: u64,
        keys: impl Iterator<Item = (&'a [u8], usize)>,
    ) {
        let Some(followed) = self.0.get_mut(&relation) else { return };
        let mut changed = followed.take_changed(sequence - 1);
        for (key, value_bytes) in keys {
            changed.add(key, value_bytes);
        }
        changed.until = sequence;
        followed.changed = Some(changed);
    }

    /// Tells the followers of the local tables, or of the other tables.
    pub fn tell_tables(&mut self, task: u32, pin: &Arc<Pin>, is_local: bool) {
        let sequence = pin.checkpoint.sequence;
        for followed in self.0.values_mut().filter(|followed| followed.is_local_table == Some(is_local)) {
            let changed = Arc::new(followed.take_changed(sequence));
            followed.tell(&[News::Table(TableNews { task, pin: pin.clone(), changed })]);
        }
    }
}
