//! Gathers a worker's appends into commits, and keeps those short.
//!
//! Clients who have just been answered tend to come straight back, so the next commit waits a moment for them.
//! And a journal has one writer, so a record's offset can be predicted. Its views' changes then go to Kafka
//! with it, and not a round trip later. If another writer has come between, the transaction is given up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::queue::Reply;
use crate::broker::{Partition, ProduceBatch};
use crate::runtime::Clock;
use crate::runtime::local::replica::TaskReplica;
use crate::runtime::tasks::{Tasks, has_work};
use crate::task::Append;

const LONGEST_GATHERING: Duration = Duration::from_millis(10);
/// After a wrong offset, none is predicted for this long.
const DISTRUST_PERIOD: Duration = Duration::from_secs(600);

/// By task. A task with no appends is listed if it must commit anyway, as to renew its read lease.
pub type Appends = BTreeMap<u32, Vec<(Append, Reply)>>;

/// Shared by an instance's workers, and kept from one session to the next.
#[derive(Default)]
pub struct OffsetTrust {
    /// No offsets are predicted until then. Set when a prediction has been wrong.
    distrusted_until: Mutex<Duration>,
}

pub struct AppendBatcher {
    trust: Arc<OffsetTrust>,
    /// How many appends the next commit waits for, and until when.
    awaited_appends: usize,
    awaited_until: Duration,
    /// Where each partition ends, after the marker of the last transaction that wrote to it.
    ends: BTreeMap<Partition, i64>,
}

fn queued_appends(replicas: &[TaskReplica], tasks: &Tasks) -> usize {
    tasks.keys().map(|&task| replicas[task as usize].append_queue.lock().len()).sum()
}

/// Each task's replica, and how long it is until the task can take appends.
fn append_delays<'a>(
    replicas: &'a [TaskReplica],
    tasks: &'a Tasks,
    now: Duration,
) -> impl Iterator<Item = (&'a TaskReplica, Duration)> {
    tasks.iter().map(move |(&index, task)| {
        let replica = &replicas[index as usize];
        let least_delay = if task.awaits_appended() { LONGEST_GATHERING } else { Duration::ZERO };
        let takeover_delay = replica.update(|status| status.alone_from).saturating_sub(now);
        (replica, if task.is_halted() { Duration::MAX } else { takeover_delay.max(least_delay) })
    })
}

/// The first replica with a suspect: an append that was in a failed commit, and is ready to be tried alone.
fn find_suspect<'a>(replicas: &'a [TaskReplica], tasks: &'a Tasks, now: Duration) -> Option<&'a TaskReplica> {
    append_delays(replicas, tasks, now)
        .find(|(replica, delay)| delay.is_zero() && replica.append_queue.lock().has_suspect())
        .map(|(replica, _)| replica)
}

impl AppendBatcher {
    pub fn new(trust: Arc<OffsetTrust>) -> Self {
        Self { trust, awaited_appends: 0, awaited_until: Duration::ZERO, ends: BTreeMap::new() }
    }

    /// Whether an append that was in a failed commit is ready to be tried alone.
    pub fn has_suspect(replicas: &[TaskReplica], clock: &dyn Clock, tasks: &Tasks) -> bool {
        find_suspect(replicas, tasks, clock.uptime()).is_some()
    }

    /// What should be committed now, or else how soon to ask again.
    pub fn gather(&self, replicas: &[TaskReplica], clock: &dyn Clock, tasks: &Tasks) -> Result<Appends, Duration> {
        if let Some(pause) = self.wait_for_clients(replicas, tasks, clock.uptime()) {
            return Err(pause);
        }
        let now = clock.uptime();
        if let Some(replica) = find_suspect(replicas, tasks, now) {
            // Any other work is committed first.
            let suspect = if has_work(clock, tasks) { None } else { replica.append_queue.lock().take_suspect() };
            return Ok(Appends::from([(replica.task, Vec::from_iter(suspect))]));
        }
        let mut appends = Appends::new();
        let mut pause = Duration::MAX;
        for (replica, delay) in append_delays(replicas, tasks, now) {
            let mut append_queue = replica.append_queue.lock();
            let own = if delay.is_zero() { append_queue.take_appends() } else { Vec::new() };
            if append_queue.len() > 0 {
                pause = pause.min(delay);
            }
            let wants_commit = append_queue.take_commit_request();
            if wants_commit || !own.is_empty() {
                appends.insert(replica.task, own);
            }
        }
        if appends.is_empty() { Err(pause) } else { Ok(appends) }
    }

    /// While appends must wait: the tasks that are to commit anyway, as to renew a read lease.
    pub fn commit_requests(replicas: &[TaskReplica], tasks: &Tasks) -> Result<Appends, Duration> {
        let asked = tasks.keys().filter(|&&task| replicas[task as usize].append_queue.lock().take_commit_request());
        let appends = Appends::from_iter(asked.map(|&task| (task, Vec::new())));
        if appends.is_empty() { Err(Duration::MAX) } else { Ok(appends) }
    }

    /// How long to wait for the clients that have not come back yet, if there are any.
    /// Tells the queues how many appends may arrive meanwhile without waking the worker.
    fn wait_for_clients(&self, replicas: &[TaskReplica], tasks: &Tasks, now: Duration) -> Option<Duration> {
        let is_waiting = now < self.awaited_until;
        let missing = if is_waiting { self.awaited_appends.saturating_sub(queued_appends(replicas, tasks)) } else { 0 };
        for &task in tasks.keys() {
            replicas[task as usize].append_queue.lock().quiet_appends = missing.saturating_sub(1) / tasks.len();
        }
        if missing == 0 {
            return None;
        }
        // An append that arrived since they were counted makes `quiet_appends` too high, so count again at once.
        let is_count_current = queued_appends(replicas, tasks) + missing == self.awaited_appends;
        Some(if is_count_current { self.awaited_until - now } else { Duration::ZERO })
    }

    /// Call before answering. Waiting for longer than a commit `took` would cost more than it saves.
    pub fn await_return(
        &mut self,
        replicas: &[TaskReplica],
        clock: &dyn Clock,
        tasks: &Tasks,
        answers: usize,
        took: Duration,
    ) {
        if answers > 0 {
            self.awaited_appends = answers + queued_appends(replicas, tasks);
            self.awaited_until = clock.uptime() + took.min(LONGEST_GATHERING);
        }
    }

    /// Where each of these batches, of one record, will end. `None` unless that can be told for them all.
    /// Knowing it saves a round trip to the broker: a lone append takes 6.0 ms on loopback, against 6.7 ms.
    pub fn predict_offsets(
        &self,
        now: Duration,
        read_offsets: &BTreeMap<Partition, i64>,
        batches: &[ProduceBatch],
    ) -> Option<Vec<i64>> {
        let is_trusted = now >= *self.trust.distrusted_until.lock();
        let mut ends = self.ends.clone();
        // A task that has read past the known end shows that someone else has written there since.
        ends.retain(|partition, end| is_trusted && read_offsets.get(partition) <= Some(end));
        let mut predicted = Vec::new();
        for batch in batches {
            let end = ends.get_mut(&Partition::new(&batch.topic, batch.partition?))?;
            *end += 1;
            predicted.push(*end);
        }
        Some(predicted)
    }

    pub fn note_ends(&mut self, batches: &[ProduceBatch], ends: &[i64]) {
        for (batch, end) in batches.iter().zip(ends) {
            if let Some(index) = batch.partition {
                // The transaction's marker takes one more offset.
                self.ends.insert(Partition::new(&batch.topic, index), end + 1);
            }
        }
    }

    pub fn distrust_offsets(&self, now: Duration) {
        *self.trust.distrusted_until.lock() = now + DISTRUST_PERIOD;
    }
}
