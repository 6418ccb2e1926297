//! How many rows and bytes each view has in this instance's tasks.
//!
//! They are counted from pins when someone asks, so processing pays nothing for them. A large store is estimated from
//! its first entries, and counting gets only a small share of the time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::operator::StoredRows;
use crate::plan::{Plan, RelationId, Table};
use crate::row::{copies_of, packed};
use crate::runtime::local::replicas::Replicas;
use crate::runtime::{Cadence, Clock, Role, TaskReplica};
use crate::state::{Result, Scan, StoreId};
use crate::task::Pin;

/// Entries are all read if their files are no larger than this.
const SMALL_FILE_BYTES: u64 = 4 << 20;
const SAMPLE_ENTRIES: usize = 20_000;
/// Counting may take this share of one core.
const TIME_SHARE: f64 = 0.01;
/// How far it may get ahead of that: for all views, which are asked for again and again, and for one.
const BURST_FOR_ALL: Duration = Duration::from_millis(30);
const BURST_FOR_ONE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub struct Size {
    /// `None` for a stream.
    pub rows: Option<u64>,
    /// Of the keys and values in its own stores and indexes, before compression.
    pub bytes: u64,
}

#[derive(Clone, Copy)]
struct Counted {
    size: Size,
    /// The commit that it is of, and the uptime at which it was counted.
    sequence: u64,
    at: Duration,
}

pub struct Sizes {
    plan: Arc<Plan>,
    clock: Arc<dyn Clock>,
    replicas: Arc<Replicas>,
    counted: Mutex<BTreeMap<(RelationId, u32), Counted>>,
    /// The uptime by which the time spent so far is within its share.
    paid_at: Mutex<Duration>,
}

impl Sizes {
    pub fn new(plan: Arc<Plan>, clock: Arc<dyn Clock>, replicas: Arc<Replicas>) -> Self {
        Self { plan, clock, replicas, counted: Mutex::default(), paid_at: Mutex::default() }
    }

    /// As last counted, for each task that runs here. `None` for one that has not been counted yet.
    pub fn of(&self, relation: RelationId) -> Vec<(u32, Option<Size>)> {
        let size_in = |task: u32| self.counted.lock().get(&(relation, task)).map(|counted| counted.size);
        self.active().map(|replica| (replica.task, size_in(replica.task))).collect()
    }

    fn active(&self) -> impl Iterator<Item = &TaskReplica> {
        self.replicas.iter().filter(|replica| replica.status().role == Role::Active)
    }

    /// Counts again what may have changed, the oldest count first, for as long as its time allows. It blocks.
    pub fn refresh(&self, relations: &[RelationId]) {
        let burst = if relations.len() == 1 { BURST_FOR_ONE } else { BURST_FOR_ALL };
        let mut due = Vec::new();
        for replica in self.active() {
            for &relation in relations {
                let last = self.counted.lock().get(&(relation, replica.task)).copied();
                due.push((last, relation, replica));
            }
        }
        due.sort_by_key(|(last, ..)| last.map(|last| last.at));
        for (last, relation, replica) in due {
            let began = self.clock.uptime();
            if last.is_some() && *self.paid_at.lock() > began + burst.div_f64(TIME_SHARE) {
                return;
            }
            let Some(pin) = self.newest_pin(relation, replica) else { continue };
            let sequence = pin.checkpoint.sequence;
            // A read or a commit will meet the same failure, and have the store rebuilt.
            if last.is_none_or(|last| last.sequence != sequence)
                && let Ok(size) = measure(&self.plan, relation, &pin)
            {
                self.counted.lock().insert((relation, replica.task), Counted { size, sequence, at: began });
            }
            let mut paid_at = self.paid_at.lock();
            *paid_at = began.max(*paid_at) + (self.clock.uptime() - began).div_f64(TIME_SHARE);
        }
    }

    fn newest_pin(&self, relation: RelationId, replica: &TaskReplica) -> Option<Arc<Pin>> {
        replica.pins.lock().readable(Cadence::of(&self.plan, relation)).next().cloned()
    }
}

fn measure(plan: &Plan, relation: RelationId, pin: &Pin) -> Result<Size> {
    let mut bytes = 0;
    for changelog in plan.topics.changelogs_of(relation) {
        let namespace = changelog.namespace;
        let mut sampled = 0;
        let scale = sample(pin, namespace.0.to_vec()..namespace.end().to_vec(), |key, value| {
            sampled += key.len() + value.len();
            Ok(())
        })?;
        bytes += (sampled as f64 * scale) as u64;
    }
    let rows = plan.relations[relation].table.as_ref().map(|table| count_rows(plan, table, pin)).transpose()?;
    Ok(Size { rows, bytes })
}

fn count_rows(plan: &Plan, table: &Table, pin: &Pin) -> Result<u64> {
    let store = table.store(plan);
    let expiry = table.expiry(plan);
    let watermark = pin.checkpoint.time(&plan.nodes[table.stored_by]).at;
    let mut rows = StoredRows::new(plan, table);
    let mut count = 0u64;
    let mut count_decoded = |rows: &mut StoredRows| {
        rows.finish(|batch| {
            count = batch.weights.iter().fold(count, |count, &weight| count.saturating_add(copies_of(weight)));
            Ok(())
        })
    };
    let scale = sample(pin, store.key(&[])..store.key(&[packed::AFTER]), |key, value| {
        let key = &key[size_of::<StoreId>()..];
        if expiry.is_none_or(|expiry| Some(expiry.of(key, value)) > watermark) {
            rows.push(0, key, value, pin.snapshot())?;
        }
        if rows.is_full() { count_decoded(&mut rows) } else { Ok(()) }
    })?;
    count_decoded(&mut rows)?;
    Ok((count as f64 * scale) as u64)
}

/// Visits the first entries of a range, or all. Gives how many times larger the range is than what was visited.
fn sample(pin: &Pin, range: Range<Vec<u8>>, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<f64> {
    let file_bytes = pin.store().file_bytes_between(&range.start, &range.end);
    let mut visited = 0usize;
    let mut scale = 1.0;
    pin.snapshot().scan(&range.start, &range.end, &mut |key, value| {
        visit(key, value)?;
        visited += 1;
        if file_bytes <= SMALL_FILE_BYTES || !visited.is_multiple_of(SAMPLE_ENTRIES) {
            return Ok(true);
        }
        let visited_bytes = pin.store().file_bytes_between(&range.start, key);
        if visited_bytes > 0 {
            scale = file_bytes as f64 / visited_bytes as f64;
        }
        Ok(visited_bytes == 0)
    })?;
    Ok(scale)
}
