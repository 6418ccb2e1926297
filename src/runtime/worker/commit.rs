//! One transaction of a worker's tasks.
//!
//! It takes three steps, and their order is the guarantee:
//!
//! 1. Send every record, and wait for the acknowledgements. Whoever takes a task over later then
//!    finds them below the high watermark, and so waits for this transaction's outcome.
//! 2. Commit, with offsets that the broker takes only from the current generation.
//! 3. Only then write to RocksDB. If the state is consistent, show it to reads and followers. Then tell clients.
//!
//! Appends are processed before all that, by [`InFlightAppends`]. While steps 1 and 2 wait, the tasks may [take input](super::read_ahead).

use std::sync::Arc;
use std::time::Duration;

use typed_index_collections::TiVec;

use super::pacing::CommitCost;
use crate::broker::{Membership, OtherWork, ProduceBatch, Producer, ProducerRecord};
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
use crate::task::{Failure, Preparation, RECORD_OVERHEAD, RoundInput, Sealed, Task};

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

/// A task that is in the transaction.
struct Member {
    index: u32,
    sealed: Sealed,
    /// Where each of its batches ends, once they are acknowledged.
    ends: Vec<i64>,
}

pub struct Commit {
    pub stage: CommitStage,
    pub began_at: Duration,
    /// `None` until it begins to send.
    pub cost: Option<CommitCost>,
    members: Vec<Member>,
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
            members: Vec::new(),
            appends: InFlightAppends::default(),
            round_input,
            flushed: None,
        }
    }

    /// Gives the records for step 1.
    pub fn seal(
        &mut self,
        clock: &dyn Clock,
        replicas: &Replicas,
        tasks: &mut Tasks,
        preparation: Preparation,
    ) -> Result<Vec<ProduceBatch>, Failure> {
        let mut batches = self.appends.take_unsent();
        let sealed = preparation.seal(tasks, clock.now_ms()).map_err(|failed| replicas.record_failure(failed))?;
        for (index, (own, sealed)) in sealed {
            self.members.push(Member { index, sealed, ends: vec![0; own.len()] });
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
        Ok(batches)
    }

    /// Step 1.
    pub fn send(
        &mut self,
        clock: &dyn Clock,
        replicas: &Replicas,
        producer: &mut dyn Producer,
        batcher: &AppendBatcher,
        batches: &[ProduceBatch],
        other_work: Option<&mut OtherWork>,
    ) -> Result<(), Failure> {
        let all_ends = match other_work {
            Some(other_work) => producer.send_while(batches, other_work)?,
            None => producer.send(batches)?,
        };
        let task_ends = self.appends.verify_offsets(clock, replicas, batcher, &all_ends)?;
        for (end, &offset) in self.members.iter_mut().flat_map(|member| &mut member.ends).zip(task_ends) {
            *end = offset;
        }
        self.stage = CommitStage::Sent;
        Ok(())
    }

    /// Step 2.
    pub fn make_durable(
        &mut self,
        producer: &mut dyn Producer,
        membership: &Membership,
        other_work: Option<&mut OtherWork>,
    ) -> Result<(), Failure> {
        let offsets = Vec::from_iter(self.members.iter().flat_map(|member| &member.sealed.offsets).cloned());
        match other_work {
            Some(other_work) => producer.commit_while(&offsets, membership, other_work)?,
            None => producer.commit(&offsets, membership)?,
        }
        self.stage = CommitStage::Durable;
        Ok(())
    }

    /// For how long its tasks have worked for it.
    pub fn busy_time(&self) -> Duration {
        self.members.iter().flat_map(|member| &member.sealed.stats.relations).map(|stats| stats.busy_time).sum()
    }

    /// Step 3. Gives the first dead letter, if there was one.
    pub fn apply(
        &mut self,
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
        for member in &mut self.members {
            let Some(task) = tasks.get_mut(&member.index) else { continue };
            write_and_notify(task, &replicas[member.index as usize], member, clock, cache_budget)?;
            let stats = &mut member.sealed.stats;
            metrics.count(stats, clock.now_ms());
            metrics.count_cpu(member.index, stats, cpu_share);
            SourceWarnings::consider(source_warnings, task.committed_checkpoint(), stats);
            dead_letter = dead_letter.or(stats.first_dead_letter.take());
        }
        show_consistent(clock, replicas, tasks, false);
        for Member { index, .. } in &self.members {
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
    member: &mut Member,
    clock: &dyn Clock,
    cache_budget: usize,
) -> Result<(), Failure> {
    let mut followers = replica.followers.lock();
    let relations = followers.relations();
    for &relation in &relations {
        if let Some(keys) = task.written_keys(relation) {
            followers.note_keys(relation, task.checkpoint().sequence, keys);
        }
    }
    let written = task.committed(&member.sealed, &member.ends, clock.now_ms(), cache_budget);
    written.map_err(|failure| replica.record_failure(failure))?;
    followers.tell_streams(replica.task, std::mem::take(&mut member.sealed.rows), task.history_marks());
    drop(followers);
    if task.is_read_at_every_commit() {
        replica.show_latest(task.pin());
    }
    Ok(())
}
