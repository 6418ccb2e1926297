//! Asks every instance how its tasks are doing.

use std::time::Duration;

use futures_util::future::join_all;

use super::consistency::stopping;
use super::instances::peers_of;
use super::{COUNTERS_ROUTE, Consistency, CostRequest, Lane, ReadService, SINKS_ROUTE, TASKS_ROUTE};
use crate::read::inspect::catalog::{View, Views};
use crate::read::inspect::graph::{Counters, Graph, vertices};
use crate::read::inspect::status::{Status, TaskStatus, are_all_running, sink_statuses};
use crate::read::{Grant, QueryError, ViewDetails, find_view};
use crate::runtime::{Instance, SinkStatus};

/// A commit reaches its stores within milliseconds of its checkpoint.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

impl ReadService {
    pub async fn views(&self, grant: &Grant) -> Result<Views, QueryError> {
        let instance = &self.next_instance().await?;
        let tasks = self.all_tasks(instance).await;
        let mut views = Views::of(instance, are_all_running(instance, &tasks));
        views.limit_to(grant, &instance.plan);
        Ok(views)
    }

    /// `grant` must have been found to allow it.
    pub async fn view(&self, name: &str, grant: &Grant) -> Result<ViewDetails, QueryError> {
        let instance = &self.next_instance().await?;
        let (index, relation) = find_view(&instance.plan, name)?;
        let request = CostRequest { view: Some(relation.name.clone()) };
        let (tasks, costs, sinks) =
            tokio::join!(self.all_tasks(instance), self.all_costs(instance, &request), self.all_sinks(instance, grant));
        let (costs, unreachable) = costs?;
        let view = View::of(instance, index, are_all_running(instance, &tasks));
        let mut details = ViewDetails::of(instance, index, view, &costs, grant);
        details.unreachable = unreachable;
        details.sink = sinks.into_iter().find(|sink| sink.view == relation.name);
        Ok(details)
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
        let (tasks, sinks) = tokio::join!(self.all_tasks(instance), self.all_sinks(instance, grant));
        let mut status = Status::of(instance, tasks, sinks);
        status.limit_to(grant);
        Ok(status)
    }

    pub async fn graph(&self, grant: &Grant) -> Result<Graph, QueryError> {
        let instance = &self.instance()?;
        let peers = peers_of(instance);
        let mut counters = vec![self.own_counters().await?];
        let request = CostRequest::default();
        let asked = join_all(peers.iter().map(|peer| self.peers.get(peer, COUNTERS_ROUTE)));
        let (answers, costs) = tokio::join!(asked, self.all_costs(instance, &request));
        let (costs, mut unreachable) = costs?;
        for (peer, answer) in peers.iter().zip(answers) {
            match answer {
                Ok(theirs) => counters.push(theirs),
                Err(_) if unreachable.contains(&peer.instance) => {}
                Err(_) => unreachable.push(peer.instance.clone()),
            }
        }
        for of_instance in &mut counters {
            of_instance.limit_to(grant);
        }
        let readable = instance.plan.served().filter(|(_, relation)| grant.may_read(&relation.name));
        let costs = readable.map(|(index, relation)| (relation.name.clone(), costs.total(instance, index))).collect();
        Ok(Graph { relations: vertices(&instance.plan, grant), counters, costs, unreachable })
    }

    pub async fn own_counters(&self) -> Result<Counters, QueryError> {
        let instance = self.instance()?;
        Lane::Metrics.run(move || Counters::of(&instance)).await
    }

    pub fn own_sinks(&self) -> Result<Vec<SinkStatus>, QueryError> {
        Ok(self.instance()?.monitoring.sinks.lock().values().cloned().collect())
    }

    /// Those of the views that `grant` may read.
    async fn all_sinks(&self, instance: &Instance, grant: &Grant) -> Vec<SinkStatus> {
        if instance.plan.sinks().next().is_none() {
            return Vec::new();
        }
        let peers = peers_of(instance);
        let answers = join_all(peers.iter().map(|peer| self.peers.get::<Vec<SinkStatus>>(peer, SINKS_ROUTE))).await;
        let reported = Vec::from_iter(answers.into_iter().chain([self.own_sinks()]).flatten().flatten());
        sink_statuses(&instance.plan, &reported, grant)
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
