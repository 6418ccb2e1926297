//! What waits for one follower. A worker never waits for it: a follower who falls too far behind loses its place, and
//! what was queued for it is freed at once.
//!
//! A stream's follower gets its rows. A table's gets pins and the keys that may differ in them, and compares for itself.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::row::Chunk;
use crate::task::Pin;

/// Past this, a table's changed keys are not listed, and its followers compare all its rows.
const MAX_KEY_BYTES: usize = 4 << 20;
const KEY_OVERHEAD: usize = 48;
/// A follower with this much news queued gets further rounds together, since each pin keeps old values on disk.
const MAX_QUEUED_STATES: usize = 128;

pub enum News {
    /// One commit's rows of a stream, and its position in the history, or 0.
    Rows { task: u32, position: i64, chunks: Vec<Chunk> },
    /// The states that a worker has shown at once.
    Tables(Vec<TableNews>),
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
    pub until: u64,
    /// `None` if there are too many.
    keys: Option<BTreeSet<Vec<u8>>>,
    key_bytes: usize,
    /// With their first values.
    bytes: usize,
}

impl ChangedKeys {
    pub fn after(sequence: u64) -> Self {
        Self { since: sequence, until: sequence, keys: Some(BTreeSet::new()), key_bytes: 0, bytes: 0 }
    }

    pub fn add(&mut self, key: &[u8], value_bytes: usize) {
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
            Self::Rows { chunks, .. } => chunks.iter().map(|chunk| chunk.len()).sum(),
            Self::Tables(tables) => tables.iter().map(|news| news.changed.bytes).sum(),
        }
    }
}

/// One subscription's changes, from all its tasks on this instance.
pub struct FollowerQueue {
    /// `None` once it has overflowed.
    queue: Mutex<Option<Queue>>,
    pub arrival: Notify,
    limit_bytes: usize,
    /// Whether the view's history is to be recorded for it.
    pub is_resumable: bool,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<News>,
    bytes: usize,
}

impl Queue {
    /// Whether it has changes from before these. Each worker tells of a round on its own.
    fn is_behind(&self, news: &News) -> bool {
        let News::Tables(later) = news else { return true };
        let is_earlier = |queued: &TableNews| queued.changed.bytes > 0 && later.iter().any(|it| it.task == queued.task);
        self.items.iter().any(|item| matches!(item, News::Tables(queued) if queued.iter().any(is_earlier)))
    }

    fn push(&mut self, news: News) {
        self.bytes += news.bytes();
        let is_long = self.items.len() >= MAX_QUEUED_STATES;
        match (news, self.items.back_mut()) {
            (News::Tables(tables), Some(News::Tables(last))) if is_long => {
                for later in tables {
                    match last.iter_mut().find(|earlier| earlier.task == later.task) {
                        Some(earlier) => {
                            Arc::make_mut(&mut earlier.changed).extend(&later.changed);
                            earlier.pin = later.pin;
                        }
                        None => last.push(later),
                    }
                }
            }
            (news, _) => self.items.push_back(news),
        }
    }
}

pub struct Overflowed;

impl FollowerQueue {
    pub fn new(limit_bytes: usize, is_resumable: bool) -> Arc<Self> {
        Arc::new(Self { queue: Mutex::new(Some(Queue::default())), arrival: Notify::new(), limit_bytes, is_resumable })
    }

    /// A commit or round of any size is taken whole by a queue that is within its limit.
    pub fn push(&self, news: News) {
        let mut queue = self.queue.lock();
        if news.bytes() > 0 {
            queue.take_if(|queue| queue.bytes > self.limit_bytes && queue.is_behind(&news));
        }
        if let Some(queue) = &mut *queue {
            queue.push(news);
        }
        self.arrival.notify_one();
    }

    /// Whether [`Self::pop`] would give nothing.
    pub fn is_empty(&self) -> bool {
        self.queue.lock().as_ref().is_some_and(|queue| queue.items.is_empty())
    }

    pub fn pop(&self) -> Result<Option<News>, Overflowed> {
        let mut queue = self.queue.lock();
        let queue = queue.as_mut().ok_or(Overflowed)?;
        let Some(news) = queue.items.pop_front() else { return Ok(None) };
        queue.bytes -= news.bytes();
        Ok(Some(news))
    }
}
