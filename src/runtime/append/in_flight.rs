//! The appends in one commit, from when they are checked until their clients are answered.
//!
//! Appends are processed before the commit sends anything else. They need their offsets for that, so their records are
//! sent first unless the offsets can be predicted.

use std::collections::BTreeMap;

use super::batcher::{AppendBatcher, Appends};
use super::queue::Reply;
use crate::broker::{Partition, ProduceBatch, Producer, Refusal, RefusalCause};
use crate::plan::Plan;
use crate::runtime::Clock;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::monitoring::metrics::Metrics;
use crate::runtime::tasks::{Tasks, has_work};
use crate::runtime::topic_state::TopicState;
use crate::task::{Append, Failure, Outcome};

#[derive(Default)]
pub struct InFlightAppends {
    clients: Vec<(Append, Reply)>,
    /// What each of the clients is told once the commit is applied.
    outcomes: Vec<Outcome>,
    /// Whether the commit holds one append, and nothing else.
    is_lone_append: bool,
    /// The appended records that go with the rest of the commit, because their offsets were predicted.
    unsent: Vec<ProduceBatch>,
    /// Where each of those must end.
    predicted_ends: Vec<i64>,
}

impl InFlightAppends {
    /// Checks the appends, finds the offsets of those that are accepted, and runs them through their tasks.
    pub fn process(
        &mut self,
        clock: &dyn Clock,
        replicas: &Replicas,
        tasks: &mut Tasks,
        producer: &mut dyn Producer,
        batcher: &mut AppendBatcher,
        appends: Appends,
    ) -> Result<(), Failure> {
        let moment = clock.moment();
        let read_offsets: BTreeMap<Partition, i64> =
            appends.keys().flat_map(|index| tasks[index].positions()).collect();
        let counts: BTreeMap<u32, usize> = appends.iter().map(|(&index, own)| (index, own.len())).collect();
        self.clients = appends.into_values().flatten().collect();
        self.is_lone_append = self.clients.len() == 1 && !has_work(clock, tasks);

        let mut batches = Vec::new();
        let mut checked = Vec::new();
        // The clients are in the order of their tasks.
        let mut unchecked = self.clients.iter().map(|(append, _)| append);
        for (index, task) in tasks.iter_mut() {
            let Some(&count) = counts.get(index) else { continue };
            let replica = &replicas[*index as usize];
            let first_batch = batches.len();
            let mut verdicts = Vec::new();
            for append in unchecked.by_ref().take(count) {
                let verdict = task
                    .check_append(append, moment.now_ms, &mut batches)
                    .map_err(|failure| replica.record_failure(failure))?;
                verdicts.push((append, verdict));
            }
            checked.push((replica, task, first_batch..batches.len(), verdicts));
        }

        let prediction = batcher.predict_offsets(clock.uptime(), &read_offsets, &batches);
        let is_predicted = prediction.is_some();
        let ends = match prediction {
            Some(ends) => ends,
            None => producer.send(&batches)?,
        };
        batcher.note_ends(&batches, &ends);

        for (replica, task, own_batches, verdicts) in checked {
            task.insist_on_commit();
            task.feed_appended(&batches[own_batches.clone()], &ends[own_batches], moment.event_limit)
                .map_err(|failure| replica.record_failure(failure))?;
            for (append, verdict) in verdicts {
                let outcome = task.outcome(append, verdict).map_err(|failure| replica.record_failure(failure))?;
                self.outcomes.push(outcome);
            }
        }
        if is_predicted {
            self.unsent = batches;
            self.predicted_ends = ends;
        }
        Ok(())
    }

    pub fn client_count(&self) -> usize {
        self.clients.len()
    }

    /// The commit must send these before its other batches.
    pub fn take_unsent(&mut self) -> Vec<ProduceBatch> {
        std::mem::take(&mut self.unsent)
    }

    /// Checks that the `ends` of the commit's batches begin with the predicted ones, and gives the rest.
    pub fn verify_offsets<'a>(
        &mut self,
        clock: &dyn Clock,
        replicas: &Replicas,
        batcher: &AppendBatcher,
        ends: &'a [i64],
    ) -> Result<&'a [i64], Failure> {
        if ends.starts_with(&self.predicted_ends) {
            return Ok(&ends[self.predicted_ends.len()..]);
        }
        batcher.distrust_offsets(clock.uptime());
        put_back(replicas, std::mem::take(&mut self.clients));
        Err(Failure::Retry("another writer has written to the topic of a journal".to_owned()))
    }

    /// Bad input from a topic can only stop the application, but a bad append can be refused. So if a commit fails
    /// before it is sent whole, and its data may be the cause, its appends are queued again to be tried one by one.
    /// Gives the failure that the worker is to act on.
    pub fn isolate(&mut self, plan: &Plan, topics: &TopicState, replicas: &Replicas, failure: Failure) -> Failure {
        let Some((first, _)) = self.clients.first() else { return failure };
        let batch_bytes = topics.settings().limits.batch_bytes();
        let is_first_at_fault = match &failure {
            Failure::BadData { .. } => true,
            Failure::RecordRefused(refusal) => {
                let is_journal_topic = *refusal.topic == plan.sources[first.source].topic;
                is_journal_topic && is_record_at_fault(refusal, batch_bytes)
            }
            Failure::Overfull => false,
            Failure::Retry(_) | Failure::Corrupt(_) | Failure::Disk(_) | Failure::Denied(_) | Failure::Fatal(_) => {
                return failure;
            }
        };
        let mut clients = std::mem::take(&mut self.clients);
        if self.is_lone_append && is_first_at_fault {
            let reason = failure.to_string();
            if let Some((_, reply)) = clients.pop() {
                _ = reply.send(Outcome::Unfit { reason });
            }
        }
        // One whose client has gone could otherwise keep input waiting for ever.
        clients.retain(|(_, reply)| !reply.is_closed());
        for (append, _) in &mut clients {
            append.is_suspect = true;
        }
        put_back(replicas, clients);
        match failure {
            Failure::BadData { reason, .. } => Failure::Retry(format!("a commit with appends has failed: {reason}")),
            failure => failure,
        }
    }

    /// Call only once reads can see the commit.
    pub fn answer_clients(self, metrics: &Metrics) {
        for ((append, reply), outcome) in self.clients.into_iter().zip(self.outcomes) {
            metrics.count_append(append.source, &outcome);
            _ = reply.send(outcome);
        }
    }
}

/// Nothing of these was committed, so they can wait for the worker to start again.
fn put_back(replicas: &Replicas, appends: Vec<(Append, Reply)>) {
    for (append, reply) in appends {
        replicas.of_partition(append.partition).append_queue.lock().push(append, reply);
    }
}

/// Whether the broker would refuse the record however it was sent.
fn is_record_at_fault(refusal: &Refusal, batch_bytes: usize) -> bool {
    match refusal.cause {
        // A batch of several records that is too large is mended by making smaller ones.
        RefusalCause::Size => refusal.failed_bytes == refusal.record.size() || refusal.record.size() >= batch_bytes,
        RefusalCause::Content => true,
        RefusalCause::Timestamp => false,
    }
}
