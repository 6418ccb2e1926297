//! One transaction of a worker's tasks.
//!
//! It takes three steps, and their order is the guarantee:
//!
//! 1. Send every record, and wait for the acknowledgements. Whoever takes a task over later then
//!    finds them below the high watermark, and so waits for this transaction's outcome.
//! 2. Commit, with offsets that the broker takes only from the current generation.
//! 3. Only then write to RocksDB. If the state is consistent, show it to reads and followers. Then tell clients.
//!
//! Appends are processed before all that, by [`InFlightAppends`].

use std::sync::Arc;
use std::time::Duration;

use typed_index_collections::TiVec;

use super::pacing::CommitCost;
use crate::broker::{Membership, Producer, ProducerRecord};
use crate::plan::RelationId;
use crate::runtime::append::batcher::AppendBatcher;
use crate::runtime::append::in_flight::InFlightAppends;
use crate::runtime::cluster::state::ClusterState;
use crate::runtime::local::followers::PendingNews;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::monitoring::health::Health;
use crate::runtime::monitoring::metrics::Metrics;
use crate::runtime::monitoring::source_warnings::SourceWarnings;
use crate::runtime::tasks::Tasks;
use crate::runtime::{Clock, TaskReplica};
use crate::task::{CommitStats, Failure, Preparation, RECORD_OVERHEAD, RoundInput, Task};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommitStage {
    Open,
    Sent,
    Durable,
}

/// The parts that are told of each commit.
pub struct CommitObservers {
    pub metrics: Arc<Metrics>,
    pub cluster: Arc<ClusterState>,
    pub health: Arc<Health>,
    pub source_warnings: Arc<TiVec<RelationId, SourceWarnings>>,
}

pub struct Commit {
    pub stage: CommitStage,
    pub began_at: Duration,
    /// `None` until it begins to send.
    pub cost: Option<CommitCost>,
    /// Each task, and where each of its batches ends.
    ends: Vec<(u32, Vec<i64>)>,
    pub appends: InFlightAppends,
    pub round_input: RoundInput,
    /// Set if the tasks were flushed before they were given the appends, which must then be deferred.
    pub flushed: Option<Preparation>,
}

impl Commit {
    pub fn new(clock: &dyn Clock, round_input: RoundInput) -> Self {
        Self {
            stage: CommitStage::Open,
            began_at: clock.uptime(),
            cost: None,
            ends: Vec::new(),
            appends: InFlightAppends::default(),
            round_input,
            flushed: None,
        }
    }

    /// Step 1.
    pub fn send(
        &mut self,
        clock: &dyn Clock,
        replicas: &Replicas,
        tasks: &mut Tasks,
        producer: &mut dyn Producer,
        batcher: &AppendBatcher,
        preparation: Preparation,
    ) -> Result<(), Failure> {
        let now_ms = clock.now_ms();
        let mut batches = self.appends.take_unsent();
        let mut batch_counts = Vec::new();
        for (index, own) in preparation.seal(tasks, now_ms).map_err(|failed| replicas.record_failure(failed))? {
            batch_counts.push((index, own.len()));
            batches.extend(own);
        }
        let records = batches.iter().flat_map(|batch| &batch.records);
        let sent_bytes: usize = records.clone().map(ProducerRecord::size).sum();
        let overhead = records.count() * RECORD_OVERHEAD;
        let pending_bytes: usize = tasks.values().map(Task::pending_bytes).sum();
        self.cost = Some(CommitCost {
            sent_bytes: sent_bytes + overhead,
            memory_bytes: 2 * sent_bytes + overhead + pending_bytes,
            sent_at: clock.uptime(),
            is_limited: tasks.values().any(Task::has_work_left),
        });

        let all_ends = producer.send(&batches)?;
        let mut task_ends = self.appends.verify_offsets(clock, replicas, batcher, &all_ends)?.iter().copied();
        for (index, count) in batch_counts {
            self.ends.push((index, task_ends.by_ref().take(count).collect()));
        }
        self.stage = CommitStage::Sent;
        Ok(())
    }

    /// Step 2.
    pub fn make_durable(
        &mut self,
        tasks: &Tasks,
        producer: &mut dyn Producer,
        membership: &Membership,
    ) -> Result<(), Failure> {
        let offsets: Vec<_> = self.ends.iter().flat_map(|(index, _)| tasks[index].positions()).collect();
        producer.commit(&offsets, membership)?;
        self.stage = CommitStage::Durable;
        Ok(())
    }

    /// Step 3. Gives the first dead letter, if there was one.
    pub fn apply(
        &self,
        clock: &dyn Clock,
        replicas: &Replicas,
        tasks: &mut Tasks,
        observers: &CommitObservers,
        cache_budget: usize,
        cpu_share: f64,
    ) -> Result<Option<String>, Failure> {
        let CommitObservers { metrics, cluster, health, source_warnings } = observers;
        // The commit has shown that the state before it was this owner's.
        show_consistent(clock, replicas, tasks, true);
        let mut dead_letter = None;
        for (index, ends) in &self.ends {
            let Some(task) = tasks.get_mut(index) else { continue };
            let stats = write_and_notify(task, &replicas[*index as usize], ends, clock, cache_budget)?;
            metrics.count(&stats, clock.now_ms());
            metrics.count_cpu(*index, &stats, cpu_share);
            SourceWarnings::consider(source_warnings, task.checkpoint(), &stats);
            dead_letter = dead_letter.or(stats.first_dead_letter);
        }
        show_consistent(clock, replicas, tasks, false);
        for (index, _) in &self.ends {
            let task = &tasks[index];
            replicas[*index as usize].update(|status| {
                status.is_current = status.corruption.is_none();
                status.unpinned_since_ms = None;
                status.confirmed_at = self.began_at;
                status.sequence = task.checkpoint().sequence;
                status.cache_bytes = task.cache_bytes();
                status.is_indexing = task.is_indexing();
            });
            cluster.note_checkpoint(*index, task.committed_checkpoint().clone());
        }
        cluster.wake_watchers();
        health.note_commit();
        metrics.commit_duration.observe((clock.uptime() - self.began_at).as_secs_f64());
        Ok(dead_letter)
    }
}

/// Lets reads see the consistent states that the tasks have reached, all at once. Says whether there were any.
pub fn show_consistent(clock: &dyn Clock, replicas: &Replicas, tasks: &mut Tasks, has_committed: bool) -> bool {
    let pins =
        Vec::from_iter(tasks.iter_mut().filter_map(|(&index, task)| Some((index, task.take_unshown(has_committed)?))));
    if pins.is_empty() {
        return false;
    }
    let _showing = replicas.showing.write();
    let mut news = PendingNews::default();
    for (index, pin) in pins {
        let replica = &replicas[index as usize];
        replica.followers.lock().tell_tables(index, &pin, false, &mut news);
        replica.show(pin, clock.uptime());
    }
    news.send();
    true
}

/// Writes a task's committed changes to its store, and tells its followers what they are to know at every commit.
fn write_and_notify(
    task: &mut Task,
    replica: &TaskReplica,
    ends: &[i64],
    clock: &dyn Clock,
    cache_budget: usize,
) -> Result<CommitStats, Failure> {
    let mut followers = replica.followers.lock();
    let relations = followers.relations();
    for &relation in &relations {
        if let Some(keys) = task.written_keys(relation) {
            followers.note_keys(relation, task.checkpoint().sequence, keys);
        }
    }
    let stats =
        task.committed(ends, clock.now_ms(), cache_budget).map_err(|failure| replica.record_failure(failure))?;
    followers.tell_streams(replica.task, task.take_rows(), task.history_marks());
    drop(followers);
    if task.is_read_at_every_commit() {
        replica.show_latest(task.pin());
    }
    Ok(stats)
}
