//! One consistent state of all the tasks that a query reads, kept for as long as the query or its transaction lasts.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::error::{Result, SqlError};
use super::page::{Page, Position, Selection};
use super::peer::{self, HOLD_ROUTE, HOLD_TIME, HeldPin, HoldRequest, Holdings, PAGE_ROUTE, PageRequest};
use crate::plan::{Index, Plan, RelationId};
use crate::read::offers::choose;
use crate::read::service::{Consistency, Peers, ReadService, assignment, by_owner, confirmed};
use crate::read::stores::{backfilling, needs_agreement, reads_latest};
use crate::read::{AsOf, Goal, QueryError, Scope};
use crate::runtime::{Instance, MemberAssignment};

/// A database's clients do not try again by themselves, so a query waits this long for a task to be taken over.
const AVAILABILITY_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How recent a point must be.
#[derive(Clone, Default)]
pub struct Recency {
    pub goal: Goal,
    pub at_least: Option<AsOf>,
}

impl Recency {
    pub fn waits(&self) -> bool {
        self.goal.fresh || !self.goal.after.is_empty() || self.at_least.is_some()
    }
}

pub struct Point {
    /// A transaction must not keep an instance alive after its topology has changed.
    instance: Weak<Instance>,
    pub plan: Arc<Plan>,
    peers: Arc<Peers>,
    local: Vec<[HeldPin; 2]>,
    remote: Vec<(MemberAssignment, Holdings)>,
    unbuilt: Vec<String>,
    backfilled_epoch: u32,
    is_partial: bool,
    pub as_of: AsOf,
    _renewal: Option<AbortOnDropHandle<()>>,
}

/// Some of a point's tasks, which one instance holds.
#[derive(Clone)]
pub enum Part {
    /// By their places in the point.
    Local(std::ops::Range<usize>),
    Remote(usize),
}

/// What a point is to be taken for.
pub struct Wanted<'a> {
    pub plan: &'a Arc<Plan>,
    pub relations: &'a [RelationId],
    /// `None` for all.
    pub tasks: Option<Vec<u32>>,
    pub recency: &'a Recency,
}

impl Point {
    pub async fn take(reads: &ReadService, wanted: Wanted<'_>) -> Result<Self> {
        Self::take_unless_changed(reads, wanted).await?.ok_or_else(|| SqlError::point_lost("the topology has changed"))
    }

    /// `None` if the instance has another plan by then.
    pub async fn take_unless_changed(reads: &ReadService, wanted: Wanted<'_>) -> Result<Option<Self>> {
        let mut deadline = None;
        let mut least = None;
        loop {
            let error = match Self::try_to_take(reads, &wanted, &mut least).await {
                Ok(point) => return Ok(point),
                Err(error) => error,
            };
            let is_patient = wanted.recency.goal.fresh || !wanted.recency.goal.after.is_empty();
            let is_late = Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + AVAILABILITY_TIMEOUT);
            if !error.is_transient() || (is_late && !is_patient) {
                return Err(error.into());
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// `least` keeps what has been waited for. `None` if the instance has another plan by now.
    async fn try_to_take(
        reads: &ReadService,
        wanted: &Wanted<'_>,
        least: &mut Option<Scope>,
    ) -> std::result::Result<Option<Self>, QueryError> {
        let instance = &reads.reading_instance(wanted.recency.waits())?;
        if !Arc::ptr_eq(&instance.plan, wanted.plan) {
            return Ok(None);
        }
        // Reads of this one need the most: a round if any does, and a lease if any of those does.
        let demands =
            |&relation: &RelationId| (!reads_latest(instance, relation), instance.plan.shows_appends(relation));
        let leading = wanted.relations.iter().copied().max_by_key(demands).ok_or(QueryError::Failed)?;
        let local = wanted.relations.iter().copied().find(|&relation| reads_latest(instance, relation));
        let local = local.filter(|_| !reads_latest(instance, leading));
        let scope = match least {
            Some(scope) => scope,
            None => {
                let mut recency = wanted.recency.clone();
                // A writer reads its own append in a local relation, so the others must have that append too.
                if let Some(local) = local {
                    let scope = least_scope(instance, wanted, &Recency::default(), local).await?;
                    let latest = confirmed(instance, || Self::hold(reads, instance, local, &scope, false)).await?.as_of;
                    recency.at_least = Some(recency.at_least.unwrap_or_default().merge(&latest));
                }
                least.insert(least_scope(instance, wanted, &recency, leading).await?)
            }
        };
        confirmed(instance, || Self::hold(reads, instance, leading, scope, local.is_some())).await.map(Some)
    }

    async fn hold(
        reads: &ReadService,
        instance: &Arc<Instance>,
        relation: RelationId,
        scope: &Scope,
        has_local: bool,
    ) -> std::result::Result<Self, QueryError> {
        let plan = &instance.plan;
        let mut shares = by_owner(&*assignment(instance)?, scope)?;
        let own =
            shares.iter().position(|(owner, _)| owner.instance == instance.id()).map(|place| shares.remove(place).1);
        let ask = async |(owner, scope): (MemberAssignment, Scope)| {
            let request = HoldRequest::Newest {
                epoch: plan.epoch,
                view: plan.relations[relation].name.clone(),
                scope,
                has_local,
            };
            reads.peers.ask(&owner, HOLD_ROUTE, &request).await.map(|holdings: Holdings| (owner, holdings))
        };
        let remote = try_join_all(shares.into_iter().map(ask)).await?;
        let own = own.map(|scope| peer::hold(instance, relation, &scope, has_local, Duration::ZERO)).transpose()?;
        let (own, local) = own.unzip();
        let all = || own.iter().chain(remote.iter().map(|(_, holdings)| holdings));
        if needs_agreement(instance, relation, scope) {
            choose(
                &Vec::from_iter(all().flat_map(|holdings| holdings.offers.iter().cloned())),
                instance.tasks(),
                false,
            )?;
        }
        Ok(Self {
            instance: Arc::downgrade(instance),
            plan: plan.clone(),
            peers: reads.peers.clone(),
            local: local.unwrap_or_default(),
            unbuilt: all().flat_map(|holdings| holdings.unbuilt.iter().cloned()).collect(),
            backfilled_epoch: all().map(|holdings| holdings.backfilled_epoch).min().unwrap_or(u32::MAX),
            is_partial: all().any(|holdings| holdings.is_partial),
            as_of: all().fold(AsOf::default(), |as_of, holdings| as_of.merge(&holdings.as_of)),
            _renewal: (!remote.is_empty()).then(|| renew(&reads.peers, &remote)),
            remote,
        })
    }

    pub fn has_peers(&self) -> bool {
        !self.remote.is_empty()
    }

    pub fn has_built(&self, index: &Index) -> bool {
        !self.unbuilt.contains(&index.id)
    }

    /// A transaction's point need not have the views that its first query did not read.
    pub fn check_has(&self, index: RelationId) -> Result<()> {
        let relation = &self.plan.relations[index];
        if self.backfilled_epoch < relation.epoch {
            return Err(backfilling(relation).into());
        }
        if self.is_partial && self.plan.is_lagging(index) {
            let name = &relation.name;
            let reason =
                format!("`{name}` is behind the views that this transaction has read; read it in the first query");
            return Err(QueryError::Unavailable(reason).into());
        }
        Ok(())
    }

    /// Those that have any of `tasks`, or all. The local tasks are shared out over as many as `local_parts`.
    pub fn parts(&self, local_parts: usize, tasks: Option<&[u32]>) -> Vec<Part> {
        let count = self.local.len();
        let size = count.div_ceil(local_parts).max(1);
        let local = (0..count).step_by(size).map(|start| Part::Local(start..count.min(start + size)));
        let is_needed = |&place: &usize| {
            let (_, holdings) = &self.remote[place];
            tasks.is_none_or(|tasks| holdings.offers.iter().any(|offer| tasks.contains(&offer.task)))
        };
        local.chain((0..self.remote.len()).filter(is_needed).map(Part::Remote)).collect()
    }

    pub async fn page(
        &self,
        part: &Part,
        relation: RelationId,
        selection: &Selection,
        at: Position,
        entries: usize,
    ) -> Result<Page> {
        let is_local = self.plan.is_local(relation);
        let place = match part {
            Part::Local(places) => {
                return self.local_page(&self.local[places.clone()], relation, selection, at, entries);
            }
            Part::Remote(place) => *place,
        };
        let (owner, holdings) = &self.remote[place];
        let commits = holdings.offers.iter().zip(&holdings.local_sequences);
        let tasks =
            commits.map(|(offer, &local)| (offer.task, if is_local { local } else { offer.sequence })).collect();
        let view = self.plan.relations[relation].name.clone();
        let request = PageRequest { epoch: self.plan.epoch, view, tasks, selection: selection.clone(), at, entries };
        let answer = self.peers.open_stream(owner, PAGE_ROUTE, &request).await.map_err(SqlError::point_lost)?;
        let body = answer.bytes().await.map_err(|error| SqlError::point_lost(error.without_url()))?;
        Ok(peer::decode(&self.plan, relation, selection, &body)?)
    }

    fn local_page(
        &self,
        held: &[[HeldPin; 2]],
        relation: RelationId,
        selection: &Selection,
        at: Position,
        entries: usize,
    ) -> Result<Page> {
        let lost = || SqlError::point_lost("a task's state has been replaced, or the topology has changed");
        let instance = self.instance.upgrade().ok_or_else(lost)?;
        let which = usize::from(self.plan.is_local(relation));
        let tasks = held.iter().map(|pins| Some((pins[which].task, pins[which].pin.upgrade()?)));
        let tasks = tasks.collect::<Option<Vec<_>>>().ok_or_else(lost)?;
        Ok(peer::read_page(&instance, relation, selection, &tasks, at, entries)?)
    }
}

/// Waits until every relation is as recent as it must be. The point will be one that a read of `leading` can have.
async fn least_scope(
    instance: &Arc<Instance>,
    wanted: &Wanted<'_>,
    recency: &Recency,
    leading: RelationId,
) -> std::result::Result<Scope, QueryError> {
    let tasks = wanted.tasks.clone().unwrap_or_else(|| (0..instance.tasks()).collect());
    let needs_whole_round = wanted.relations.iter().any(|&relation| instance.plan.is_lagging(relation));
    let mut scope =
        Scope { tasks: tasks.into_iter().map(|task| (task, 0)).collect(), needs_whole_round, ..Scope::default() };
    // The query's own time is shorter.
    let consistency = Consistency::new(
        recency.goal.clone(),
        recency.at_least.clone(),
        false,
        Some(Duration::from_secs(u32::MAX.into())),
    );
    if !consistency.waits() {
        return Ok(scope);
    }
    let others = wanted
        .relations
        .iter()
        .copied()
        .filter(|&relation| relation != leading && instance.backfill(relation).is_none());
    let waits =
        [leading].into_iter().chain(others).map(|relation| consistency.scope(instance, relation, 0..instance.tasks()));
    for least in try_join_all(waits).await? {
        scope.least_round = scope.least_round.max(least.least_round);
        for (task, sequence) in &mut scope.tasks {
            *sequence = least.tasks[*task as usize].1.max(*sequence);
        }
    }
    Ok(scope)
}

/// A failure here shows when a page is next asked for.
fn renew(peers: &Arc<Peers>, remote: &[(MemberAssignment, Holdings)]) -> AbortOnDropHandle<()> {
    let commits = |holdings: &Holdings| {
        let tasks = holdings.offers.iter().zip(&holdings.local_sequences);
        tasks.flat_map(|(offer, &local)| [(offer.task, offer.sequence), (offer.task, local)]).collect()
    };
    let requests =
        Vec::from_iter(remote.iter().map(|(owner, holdings)| (owner.clone(), HoldRequest::Again(commits(holdings)))));
    let peers = peers.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            tokio::time::sleep(HOLD_TIME / 4).await;
            join_all(requests.iter().map(|(owner, request)| peers.ask::<Holdings>(owner, HOLD_ROUTE, request))).await;
        }
    }))
}
