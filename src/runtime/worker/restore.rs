//! Restores the store of each task in an assignment, and keeps the standbys restoring.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use prometheus::IntCounter;

use crate::broker::{Broker, Partition, Reader};
use crate::plan::Plan;
use crate::runtime::Clock;
use crate::runtime::clock::Every;
use crate::runtime::cluster::worker_assignments::WorkerAssignment;
use crate::runtime::local::replicas::Replicas;
use crate::task::{Failure, Pinning, Restore};

const NOTICE_SECONDS: u64 = 5;

pub struct RestorerParts {
    pub plan: Arc<Plan>,
    pub broker: Arc<dyn Broker>,
    pub clock: Arc<dyn Clock>,
    pub replicas: Arc<Replicas>,
    pub restored_records: IntCounter,
    /// How long the changelogs keep a tombstone.
    pub tombstone_life_ms: i64,
    /// How much of a changelog goes in one write.
    pub step_bytes: usize,
    pub pinning: Pinning,
}

pub struct Restorer {
    parts: RestorerParts,
    restores: BTreeMap<u32, Restore>,
    active: BTreeSet<u32>,
    reader: Option<Box<dyn Reader>>,
    standby_refreshes: Every,
    notices: Every,
}

/// The bounds of these tasks' changelogs, task by task.
pub fn changelog_bounds(plan: &Plan, broker: &dyn Broker, tasks: &[u32]) -> Result<Vec<Vec<Range<i64>>>, Failure> {
    let partitions: Vec<Partition> = tasks.iter().flat_map(|&task| Restore::partitions(plan, task)).collect();
    let bounds = broker.bounds(&partitions)?;
    let changelogs_per_task = plan.topics.changelogs.len();
    Ok(bounds.chunks(changelogs_per_task).map(<[_]>::to_vec).collect())
}

impl Restorer {
    pub fn begin(parts: RestorerParts, assigned: &WorkerAssignment) -> Result<Self, Failure> {
        let RestorerParts { plan, broker, clock, replicas, .. } = &parts;
        let tasks = [&assigned.active[..], &assigned.standby].concat();
        let now_ms = clock.now_ms();
        let mut restores = BTreeMap::new();
        for (&task, bounds) in tasks.iter().zip(changelog_bounds(plan, &**broker, &tasks)?) {
            let replica = &replicas[task as usize];
            let before_clearing = || replica.invalidate();
            let restore = Restore::new(
                plan,
                task,
                replica.open(replicas.storage())?,
                &bounds,
                now_ms,
                parts.tombstone_life_ms,
                before_clearing,
            );
            let mut restore = restore.map_err(|failure| replica.record_failure(failure))?;
            if assigned.standby.contains(&task) {
                restore.follow(task, plan.epoch, parts.pinning).map_err(|failure| replica.record_failure(failure))?;
            }
            replica.update(|status| {
                status.restore_remaining = restore.remaining();
                status.restore_total = restore.remaining();
            });
            restores.insert(task, restore);
        }
        let mut reader = broker.reader()?;
        reader.assign(&restores.values().flat_map(Restore::positions).collect::<Vec<_>>())?;
        Ok(Self {
            restores,
            active: assigned.active.iter().copied().collect(),
            reader: Some(reader),
            standby_refreshes: Every::seconds_from_now(1, &**clock),
            notices: Every::seconds_from_now(NOTICE_SECONDS, &**clock),
            parts,
        })
    }

    /// Replays what has arrived, and says whether anything had.
    pub fn step(&mut self) -> Result<bool, Failure> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let replicas = &self.parts.replicas;
        let batches = reader.poll()?;
        for batch in &batches {
            let replica = replicas.of_partition(batch.partition.index);
            let Some(restore) = self.restores.get_mut(&replica.task) else { continue };
            if !batch.records.is_empty() {
                replica.update(|status| {
                    status.note_change();
                    status.unpinned_since_ms.get_or_insert(self.parts.clock.now_ms());
                });
            }
            restore.apply(batch, self.parts.step_bytes).map_err(|failure| replica.record_failure(failure))?;
            self.parts.restored_records.inc_by(batch.records.len() as u64);
        }
        let has_read = !batches.is_empty();
        for (&task, restore) in &mut self.restores {
            let replica = &replicas[task as usize];
            let advanced = restore.advance(self.parts.step_bytes, self.parts.clock.now_ms());
            let has_new_pin = matches!(advanced, Ok(Some(_)));
            if let Some(pin) = advanced.map_err(|failure| replica.record_failure(failure))?.map(Arc::new) {
                if self.parts.plan.takes_appends() || self.parts.pinning == Pinning::Latest {
                    replica.show_latest(pin.clone());
                }
                replica.show(pin, self.parts.clock.uptime());
            }
            replica.update(|status| {
                if has_new_pin {
                    status.unpinned_since_ms = (!restore.is_all_pinned()).then(|| self.parts.clock.now_ms());
                } else if self.parts.pinning == Pinning::Never {
                    // A former owner's last pin only grows older.
                    status.unpinned_since_ms.get_or_insert(self.parts.clock.now_ms());
                }
                status.restore_remaining = restore.remaining();
                status.restore_total = status.restore_total.max(restore.remaining());
                status.complete_as_of_ms = restore.complete_as_of_ms().or(status.complete_as_of_ms);
            });
        }
        if self.standby_refreshes.is_due(&*self.parts.clock) {
            self.refresh_standby_targets();
        }
        if self.notices.is_due(&*self.parts.clock) {
            self.log_progress();
        }
        Ok(has_read)
    }

    /// Leaves out the standbys that have caught up once.
    fn log_progress(&self) {
        for &task in self.restores.keys() {
            let status = self.parts.replicas[task as usize].status();
            if self.active.contains(&task) || status.complete_as_of_ms.is_none() {
                let done = 100 - 100 * status.restore_remaining / status.restore_total.max(1);
                tracing::info!(
                    "restoring task {task}: {done}% done, {} changelog offsets to go",
                    status.restore_remaining
                );
            }
        }
    }

    /// Whether some of what was replayed is not yet written to its store.
    pub fn holds_back(&self) -> bool {
        self.restores.values().any(Restore::holds_back)
    }

    /// Writes what is held back, so that the next session need not read it again.
    pub fn write_held(&mut self) -> Result<(), Failure> {
        for (&task, restore) in &mut self.restores {
            if restore.holds_back() {
                restore.write_held().map_err(|failure| self.parts.replicas[task as usize].record_failure(failure))?;
            }
        }
        Ok(())
    }

    /// A standby that has reached its target gets a new one, which tells how far behind it is.
    fn refresh_standby_targets(&mut self) {
        let RestorerParts { plan, broker, clock, .. } = &self.parts;
        let caught_up =
            self.restores.iter().filter(|(task, restore)| !self.active.contains(task) && restore.remaining() == 0);
        let tasks: Vec<u32> = caught_up.map(|(&task, _)| task).collect();
        let now_ms = clock.now_ms();
        // Without an answer, the standbys only look older than they are.
        for (task, bounds) in tasks.iter().zip(changelog_bounds(plan, &**broker, &tasks).unwrap_or_default()) {
            if let Some(restore) = self.restores.get_mut(task) {
                restore.aim(&bounds, now_ms);
            }
        }
    }

    /// The active tasks whose restores have finished.
    pub fn take_restored(&mut self) -> Result<Vec<(u32, Restore)>, Failure> {
        let done: Vec<_> = self
            .restores
            .extract_if(.., |task, restore| self.active.contains(task) && restore.remaining() == 0)
            .collect();
        if let Some(reader) = &mut self.reader
            && !done.is_empty()
        {
            let positions = done.iter().flat_map(|(_, restore)| restore.positions());
            let partitions: Vec<Partition> = positions.map(|(partition, _)| partition).collect();
            reader.unassign(&partitions)?;
        }
        if self.restores.is_empty() && done.is_empty() {
            self.reader = None;
        }
        Ok(done)
    }
}
