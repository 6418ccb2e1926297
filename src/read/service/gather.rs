//! Shares a read out among the instances that hold its tasks, and merges their answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::consistency::RETRY_PAUSE;
use super::peers::PEER_TIMEOUT;
use super::wire::{PeerQuery, other_columns};
use super::{Consistency, Lane, ReadService};
use crate::plan::RelationId;
use crate::read::offers::choose;
use crate::read::stores::{hold, needs_agreement};
use crate::read::{Cost, OfferSearch, Query, QueryError, Scope};
use crate::runtime::{Assignment, Instance, MemberAssignment};

/// How long a read waits for the commit that renews its task's lease, or for a round that is about to be shown.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(2);
/// A scan that takes longer begins again among the long ones.
const SHORT_SCAN: Duration = Duration::from_millis(200);
/// How many listings may be gathered from several instances at once. Each holds its parts until the last has come.
const MAX_GATHERINGS: usize = 16;

/// One instance's part of a read.
#[derive(Serialize, Deserialize)]
pub struct Share<Q> {
    #[serde(flatten)]
    pub query: Q,
    #[serde(flatten)]
    pub scope: Scope,
}

pub fn assignment(instance: &Instance) -> Result<Arc<Assignment>, QueryError> {
    instance.cluster.assignment().ok_or_else(|| QueryError::unavailable("the instance is still joining its group"))
}

pub fn owner(assignment: &Assignment, task: u32) -> Result<&MemberAssignment, QueryError> {
    assignment.owner(task).ok_or_else(|| QueryError::unavailable(format!("task {task} has no owner")))
}

pub fn by_owner(assignment: &Assignment, scope: &Scope) -> Result<Vec<(MemberAssignment, Scope)>, QueryError> {
    let mut shares = BTreeMap::new();
    for &(task, sequence) in &scope.tasks {
        let owner = owner(assignment, task)?;
        let empty_share = || (owner.clone(), Scope { tasks: Vec::new(), ..*scope });
        let (_, share) = shares.entry(&owner.instance).or_insert_with(empty_share);
        share.tasks.push((task, sequence));
    }
    Ok(shares.into_values().collect())
}

/// Tries again after each commit, while a task's lease has lapsed or it has yet to show a round.
pub async fn confirmed<T, F: Future<Output = Result<T, QueryError>>>(
    instance: &Instance,
    attempt: impl Fn() -> F,
) -> Result<T, QueryError> {
    let mut commits = instance.cluster.watch_checkpoints();
    let deadline = Instant::now() + CONFIRMATION_TIMEOUT;
    loop {
        match attempt().await {
            Err(QueryError::Unconfirmed(_) | QueryError::Unshown(_)) if Instant::now() < deadline => {}
            outcome => return outcome,
        }
        _ = tokio::time::timeout(RETRY_PAUSE, commits.changed()).await;
    }
}

impl ReadService {
    pub async fn read<Q: PeerQuery>(&self, query: &Q, consistency: &Consistency) -> Result<Q::Answer, QueryError> {
        // Each try begins anew, since a change of topology replaces the instance.
        let attempt = || async {
            let instance = &self.reading_instance(consistency.waits())?;
            let (relation, tasks) = if query.cost() == Cost::Search {
                let query = query.clone();
                let instance = instance.clone();
                Lane::Short.run(move || query.locate(&instance)).await??
            } else {
                query.locate(instance)?
            };
            let scope = consistency.scope(instance, relation, tasks).await?;
            consistency.in_time(self.gather(instance, relation, query, &scope)).await
        };
        self.with_retries(consistency, attempt).await
    }

    /// Another instance's request. It is never passed on again.
    pub async fn read_for_peer<Q: PeerQuery>(&self, mut share: Share<Q>) -> Result<Q::Body, QueryError> {
        let instance = &self.instance_at(share.scope.epoch)?;
        share.scope.tasks.truncate(instance.tasks() as usize);
        let answer = answer_here(instance, share).await?;
        Ok(Q::encode(answer, instance.settings.page_bytes()))
    }

    async fn gather<Q: PeerQuery>(
        &self,
        instance: &Arc<Instance>,
        relation: RelationId,
        query: &Q,
        scope: &Scope,
    ) -> Result<Q::Answer, QueryError> {
        static GATHERINGS: Semaphore = Semaphore::const_new(MAX_GATHERINGS);
        // Its standbys are still worth asking if one is promoted meanwhile.
        let assignment = &assignment(instance)?;
        let mut _permit = None;
        if by_owner(assignment, scope)?.len() > 1 {
            let busy = |_| QueryError::unavailable("too many listings are waiting");
            _permit = Some(tokio::time::timeout(PEER_TIMEOUT, GATHERINGS.acquire()).await.map_err(busy)?);
        }
        let shares = self.share_out(instance, assignment, relation, scope).await?;
        self.answer_shares(instance, assignment, query, &shares).await
    }

    /// Each instance that has a part in a read, with its share. Their tasks are all at one round.
    pub(super) async fn share_out(
        &self,
        instance: &Arc<Instance>,
        assignment: &Assignment,
        relation: RelationId,
        scope: &Scope,
    ) -> Result<Vec<(MemberAssignment, Scope)>, QueryError> {
        let shares = by_owner(assignment, scope)?;
        // One instance can choose its tasks' states itself.
        if !needs_agreement(instance, relation, scope) || (shares.len() == 1 && !scope.allow_stale) {
            return Ok(shares);
        }
        let search = OfferSearch { view: instance.plan.relations[relation].name.clone() };
        let agree = || async {
            let (holders, offers): (Vec<_>, Vec<_>) =
                self.answer_shares(instance, assignment, &search, &shares).await?.into_iter().unzip();
            let mut agreed = BTreeMap::new();
            for place in choose(&offers, instance.tasks(), scope.allow_stale)? {
                let holder = assignment.of_member(&holders[place]).ok_or(QueryError::Superseded)?;
                let empty_share = || (holder.clone(), Scope { tasks: Vec::new(), is_exact: true, ..*scope });
                let (_, share) = agreed.entry(&holder.instance).or_insert_with(empty_share);
                share.tasks.push((offers[place].task, offers[place].sequence));
            }
            Ok(agreed.into_values().collect())
        };
        confirmed(instance, agree).await
    }

    async fn answer_shares<Q: PeerQuery>(
        &self,
        instance: &Arc<Instance>,
        assignment: &Assignment,
        query: &Q,
        shares: &[(MemberAssignment, Scope)],
    ) -> Result<Q::Answer, QueryError> {
        let mut reads = Vec::new();
        for (owner, share) in shares {
            reads.push(self.answer_at_owner(instance, assignment, owner, query, share));
        }
        query.merge(try_join_all(reads).await?)
    }

    /// Falls back on standbys if the owner cannot answer and the read may be stale.
    async fn answer_at_owner<Q: PeerQuery>(
        &self,
        instance: &Arc<Instance>,
        assignment: &Assignment,
        owner: &MemberAssignment,
        query: &Q,
        scope: &Scope,
    ) -> Result<Q::Answer, QueryError> {
        let error = match self.answer_at(instance, owner, query, scope.clone()).await {
            Err(error) if error.is_transient() && scope.allow_stale && !scope.is_exact => error,
            outcome => return outcome,
        };
        let mut parts = Vec::new();
        for &(task, _) in &scope.tasks {
            let Some(part) = self.answer_at_standby(instance, assignment, query, task).await else { return Err(error) };
            parts.push(part);
        }
        query.merge(parts)
    }

    async fn answer_at_standby<Q: PeerQuery>(
        &self,
        instance: &Arc<Instance>,
        assignment: &Assignment,
        query: &Q,
        task: u32,
    ) -> Option<Q::Answer> {
        for standby in assignment.standbys(task) {
            let scope = Scope {
                allow_stale: true,
                tasks: vec![(task, 0)],
                epoch: Some(instance.plan.epoch),
                ..Scope::default()
            };
            if let Ok(answer) = self.answer_at(instance, standby, query, scope).await {
                return Some(answer);
            }
        }
        None
    }

    async fn answer_at<Q: PeerQuery>(
        &self,
        instance: &Arc<Instance>,
        member: &MemberAssignment,
        query: &Q,
        scope: Scope,
    ) -> Result<Q::Answer, QueryError> {
        let share = Share { query: query.clone(), scope };
        if member.instance == instance.id() {
            answer_here(instance, share).await
        } else {
            let body: Q::Body = self.peers.ask(member, Q::ROUTE, &share).await?;
            query.decode(&instance.plan, body).ok_or_else(|| other_columns(&member.address))
        }
    }
}

async fn answer_here<Q: Query>(instance: &Arc<Instance>, share: Share<Q>) -> Result<Q::Answer, QueryError> {
    let _held_until_it_is_answered = hold(instance, &share.scope);
    let attempt = || async {
        match share.query.cost() {
            Cost::Point if share.query.is_at_hand(instance, &share.scope) => {
                share.query.answer_here(instance, &share.scope)
            }
            Cost::Point => answer_in(Lane::Point, None, instance, &share).await,
            Cost::Page | Cost::Search => match answer_in(Lane::Short, Some(SHORT_SCAN), instance, &share).await {
                Err(QueryError::OutOfTime) => answer_in(Lane::Long, None, instance, &share).await,
                outcome => outcome,
            },
        }
    };
    confirmed(instance, attempt).await
}

async fn answer_in<Q: Query>(
    lane: Lane,
    time: Option<Duration>,
    instance: &Arc<Instance>,
    share: &Share<Q>,
) -> Result<Q::Answer, QueryError> {
    let mut query = share.query.clone();
    let scope = share.scope.clone();
    let instance = instance.clone();
    let _ends_with_the_request = query.budget().map(|budget| budget.renew(time));
    lane.run(move || query.answer_here(&instance, &scope)).await?
}
