//! Asks every instance how its tasks are doing.

use std::time::Duration;

use futures_util::future::join_all;

use super::consistency::stopping;
use super::{COUNTERS_ROUTE, Consistency, Lane, ReadService, TASKS_ROUTE};
use crate::read::catalog::Views;
use crate::read::graph::{Counters, Graph, vertices};
use crate::read::status::{Status, TaskStatus, are_all_running};
use crate::read::{Grant, QueryError};
use crate::runtime::{Instance, MemberAssignment};

/// A commit reaches its stores within milliseconds of its checkpoint.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(super) fn peers_of(instance: &Instance) -> Vec<MemberAssignment> {
    let mut members = instance.cluster.members();
    members.retain(|member| member.instance != instance.id());
    members
}

impl ReadService {
    pub async fn views(&self, grant: &Grant) -> Result<Views, QueryError> {
        let instance = &self.next_instance().await?;
        let tasks = self.all_tasks(instance).await;
        let mut views = Views::of(instance, are_all_running(instance, &tasks));
        views.limit_to(grant, &instance.plan);
        Ok(views)
    }

    pub async fn status(&self, consistency: &Consistency, grant: &Grant) -> Result<Status, QueryError> {
        let attempt = || async {
            let instance = self.instance()?;
            if consistency.waits() {
                let sequences = consistency.catch_up(&instance, None).await?;
                consistency.wait_for(self.await_stores(&instance, &sequences)).await?;
            }
            Ok(instance)
        };
        let instance = &self.with_retries(consistency, attempt).await?;
        let mut status = Status::of(instance, self.all_tasks(instance).await);
        status.limit_to(grant);
        Ok(status)
    }

    pub async fn graph(&self, grant: &Grant) -> Result<Graph, QueryError> {
        let instance = &self.instance()?;
        let peers = peers_of(instance);
        let mut counters = vec![self.own_counters().await?];
        let mut unreachable = Vec::new();
        let answers = join_all(peers.iter().map(|peer| self.peers.get(peer, COUNTERS_ROUTE))).await;
        for (peer, answer) in peers.iter().zip(answers) {
            match answer {
                Ok(theirs) => counters.push(theirs),
                Err(_) => unreachable.push(peer.instance.clone()),
            }
        }
        for of_instance in &mut counters {
            of_instance.limit_to(grant);
        }
        Ok(Graph { relations: vertices(&instance.plan, grant), counters, unreachable })
    }

    pub async fn own_counters(&self) -> Result<Counters, QueryError> {
        let instance = self.instance()?;
        Lane::Metrics.run(move || Counters::of(&instance)).await
    }

    /// Every instance's tasks and standbys.
    async fn all_tasks(&self, instance: &Instance) -> Vec<TaskStatus> {
        let peers = peers_of(instance);
        let answers = join_all(peers.iter().map(|peer| self.peers.get(peer, TASKS_ROUTE))).await;
        let mut tasks = TaskStatus::all_of(instance);
        for (peer, answer) in peers.iter().zip(answers) {
            tasks.extend(answer.unwrap_or_else(|_| TaskStatus::unreachable(peer)));
        }
        tasks.sort_by_key(|status| (status.task, status.is_standby()));
        tasks
    }

    /// Waits until plain reads see each task's commit of this number. Kafka has a commit a moment before the stores do.
    async fn await_stores(&self, instance: &Instance, sequences: &[u64]) -> Result<(), QueryError> {
        let is_behind = |status: &TaskStatus| {
            let wanted = sequences.get(status.task as usize);
            status.commit.zip(wanted).is_some_and(|(commit, wanted)| commit < *wanted)
        };
        let mut pause = FIRST_PAUSE;
        while !instance.lifecycle.is_stopping() {
            let tasks = self.all_tasks(instance).await;
            if are_all_running(instance, &tasks) && !tasks.iter().any(is_behind) {
                return Ok(());
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        Err(stopping())
    }
}
