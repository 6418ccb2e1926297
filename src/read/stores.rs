//! The states of its tasks that a read may use on this instance.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::QueryError;
use super::as_of::AsOf;
use super::offers::{Offer, choose};
use crate::plan::{Relation, RelationId};
use crate::runtime::{Cadence, Instance};
use crate::state::{Snapshot, StateError};
use crate::task::{Checkpoint, Pin};

/// One instance's share of a read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    pub allow_stale: bool,
    /// The tasks to read, each with the least checkpoint sequence that will do.
    pub tasks: Vec<(u32, u64)>,
    /// The least epoch, and round in it, that will do.
    #[serde(default)]
    pub least_round: (u32, u64),
    /// Whether only those very sequences will do, since the instances have agreed on them.
    #[serde(default)]
    pub is_exact: bool,
    /// Whether a lagging relation is read beside this one.
    #[serde(default)]
    pub needs_whole_round: bool,
    /// That of the instance that asks. In another, a task can have other keys, and a view another meaning.
    #[serde(default)]
    pub epoch: Option<u32>,
}

pub struct Stores<'a> {
    pub instance: &'a Instance,
    relation: RelationId,
    /// Each task, and how often its store had stopped being current.
    tasks: Vec<(u32, u64)>,
    /// One for each of them.
    pins: Vec<Arc<Pin>>,
    /// If a copy may be out of date: how long ago it last held everything.
    pub behind_ms: Option<i64>,
}

#[derive(Clone)]
pub struct HeldStore {
    pub task: u32,
    /// How often the store had stopped being current.
    pub invalidations: u64,
    pub pin: Arc<Pin>,
}

/// Checks that only a task's own commits have changed its store since it had these `invalidations`.
pub fn confirm(instance: &Instance, task: u32, invalidations: u64) -> Result<(), QueryError> {
    let is_undisturbed = instance.replicas[task as usize].update(|status| status.invalidations) == invalidations;
    if is_undisturbed { Ok(()) } else { Err(not_ready(task)) }
}

fn not_ready(task: u32) -> QueryError {
    QueryError::Unavailable(format!("task {task} is restoring, or moving to another instance"))
}

/// Whether a relation is read as the last commit left it.
pub fn reads_latest(instance: &Instance, relation: RelationId) -> bool {
    cadence(instance, relation) == Cadence::Commit
}

pub fn cadence(instance: &Instance, relation: RelationId) -> Cadence {
    if instance.has_rounds() { Cadence::of(&instance.plan, relation) } else { Cadence::Commit }
}

/// Whether the tasks of a read must be at one round.
pub fn needs_agreement(instance: &Instance, relation: RelationId, scope: &Scope) -> bool {
    scope.tasks.len() > 1 && !scope.is_exact && !reads_latest(instance, relation)
}

/// Keeps the states that the instances have agreed on, while their read waits for its turn.
pub fn hold(instance: &Instance, scope: &Scope) -> Vec<Arc<Pin>> {
    let agreed = scope.tasks.iter().filter(|_| scope.is_exact);
    agreed.filter_map(|&(task, sequence)| instance.replicas.get(task as usize)?.pins.lock().find(sequence)).collect()
}

impl<'a> Stores<'a> {
    pub fn find(instance: &'a Instance, relation: RelationId, scope: &Scope) -> Result<Self, QueryError> {
        let must_agree = needs_agreement(instance, relation, scope);
        let (mut this, offers) = Self::with_pins(instance, relation, scope, must_agree)?;
        if must_agree {
            let chosen = choose(&offers, instance.tasks(), scope.allow_stale)?;
            this.pins = chosen.into_iter().map(|place| this.pins[place].clone()).collect();
        }
        if this.pins.iter().any(|pin| pin.checkpoint.backfilled_epoch < instance.plan.relations[relation].epoch) {
            return Err(backfilling(&instance.plan.relations[relation]));
        }
        Ok(this)
    }

    pub fn offers(instance: &'a Instance, relation: RelationId, scope: &Scope) -> Result<Vec<Offer>, QueryError> {
        Ok(Self::with_pins(instance, relation, scope, true)?.1)
    }

    /// The newest state of each task, whether or not they agree.
    pub fn newest(
        instance: &'a Instance,
        relation: RelationId,
        scope: &Scope,
    ) -> Result<(Self, Vec<Offer>), QueryError> {
        Self::with_pins(instance, relation, scope, false)
    }

    pub fn pins(&self) -> impl Iterator<Item = (u32, &Arc<Pin>)> {
        self.tasks.iter().map(|&(task, _)| task).zip(&self.pins)
    }

    /// With `wants_all`, it has every pin that could be read, in the order of the offers.
    fn with_pins(
        instance: &'a Instance,
        relation: RelationId,
        scope: &Scope,
        wants_all: bool,
    ) -> Result<(Self, Vec<Offer>), QueryError> {
        let mut this = Self { instance, relation, tasks: Vec::new(), pins: Vec::new(), behind_ms: None };
        let mut offers = Vec::new();
        let mut unconfirmed = None;
        let mut wanted = scope.tasks.clone();
        wanted.sort_unstable();
        wanted.dedup_by_key(|(task, _)| *task);
        let _showing = instance.replicas.showing.read();
        for (task, sequence) in wanted {
            let (mut pins, behind_ms) = this.add_task(task, sequence, scope)?;
            // Only a stale read can do with a round before the last.
            pins.truncate(if wants_all && scope.allow_stale { usize::MAX } else { 1 });
            offers.extend(pins.iter().map(|pin| Offer::of(task, pin)));
            this.pins.extend(pins);
            this.behind_ms = this.behind_ms.max(behind_ms);
            unconfirmed = unconfirmed.or(behind_ms.map(|_| task));
        }
        match unconfirmed {
            Some(task) if !scope.allow_stale => Err(QueryError::Unconfirmed(task)),
            _ => Ok((this, offers)),
        }
    }

    /// Gives the task's pins that will do, the newest first, and how far behind they may be.
    fn add_task(
        &mut self,
        task: u32,
        sequence: u64,
        scope: &Scope,
    ) -> Result<(Vec<Arc<Pin>>, Option<i64>), QueryError> {
        let instance = self.instance;
        let replica = instance.replicas.get(task as usize).ok_or_else(|| not_ready(task))?;
        let status = replica.status();
        let cadence = match cadence(instance, self.relation) {
            Cadence::Round if scope.needs_whole_round => Cadence::WholeRound,
            own => own,
        };
        let is_latest = cadence == Cadence::Commit;
        let count = if scope.allow_stale { usize::MAX } else { 1 };
        let mut pins = Vec::from_iter(replica.pins.lock().readable(cadence).take(count).cloned());
        let missing = || if status.is_current { QueryError::Unshown(task) } else { not_ready(task) };
        let is_own =
            status.is_current && pins.first().is_some_and(|newest| newest.checkpoint.sequence >= status.owned_since);
        let needs_lease = instance.plan.shows_appends(self.relation);
        let behind_ms = match status.complete_as_of_ms {
            _ if is_own && needs_lease => instance.lapse_of_lease(task).map(|age| age.as_millis() as i64),
            _ if is_own => None,
            Some(at) if scope.allow_stale => {
                Some((instance.clock.now_ms() - at.min(status.unpinned_since_ms.unwrap_or(at))).max(0))
            }
            _ => return Err(missing()),
        };
        if scope.is_exact {
            pins = Vec::from_iter(replica.pins.lock().find(sequence).filter(|pin| cadence.takes(pin)));
        } else {
            pins.retain(|pin| {
                let checkpoint = &pin.checkpoint;
                checkpoint.sequence >= sequence
                    && (is_latest || (checkpoint.epoch, checkpoint.round) >= scope.least_round)
            });
        }
        let table = &instance.plan.relations[self.relation].table;
        if table.as_ref().is_some_and(|table| table.expiry(&instance.plan).is_some()) {
            let kept = replica.pins.lock();
            pins.retain(|pin| kept.is_intact(pin));
        }
        if pins.is_empty() {
            return Err(if scope.is_exact { QueryError::Superseded } else { missing() });
        }
        if needs_lease && status.is_indexing {
            return Err(QueryError::Unavailable(format!("task {task} is still reading a journal's earlier events")));
        }
        self.tasks.push((task, status.invalidations));
        Ok((pins, behind_ms))
    }

    pub fn snapshots(&self) -> Vec<&Snapshot<'_>> {
        self.pins.iter().map(|pin| pin.snapshot()).collect()
    }

    pub fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        self.pins.iter().map(|pin| &*pin.checkpoint)
    }

    /// What its answer is as of.
    pub fn as_of(&self) -> AsOf {
        let round = self.checkpoints().map(|checkpoint| checkpoint.round).max().unwrap_or(0);
        let commits =
            self.tasks.iter().zip(self.checkpoints()).map(|(&(task, _), checkpoint)| (task, checkpoint.sequence));
        let has_deferred =
            self.checkpoints().any(|checkpoint| checkpoint.has_deferred) && reads_latest(self.instance, self.relation);
        AsOf { round: (self.instance.plan.epoch, round), commits: commits.collect(), has_deferred }
    }

    /// One that has been found before, and kept.
    pub fn of_one(instance: &'a Instance, relation: RelationId, held: HeldStore) -> Self {
        Self { instance, relation, tasks: vec![(held.task, held.invalidations)], pins: vec![held.pin], behind_ms: None }
    }

    /// For a read that outlasts them.
    pub fn into_held(self) -> Vec<HeldStore> {
        let tasks = self.tasks.into_iter().zip(self.pins);
        tasks.map(|((task, invalidations), pin)| HeldStore { task, invalidations, pin }).collect()
    }

    pub fn relation(&self) -> RelationId {
        self.relation
    }

    /// Has the store at this index rebuilt if it is corrupt, and passes the error on.
    pub fn record_failure(&self, index: usize, error: StateError) -> StateError {
        if let StateError::Corrupt(reason) = &error {
            self.instance.replicas[self.tasks[index].0 as usize].mark_corrupt(reason.clone());
        }
        error
    }
}

pub fn backfilling(relation: &Relation) -> QueryError {
    QueryError::Backfilling(relation.name.clone())
}
