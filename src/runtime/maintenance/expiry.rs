//! Frees what has expired: in RocksDB, and at the start of the expiring changelogs.

use std::cmp::min_by_key;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::broker::{Broker, Partition};
use crate::plan::Plan;
use crate::runtime::clock::Every;
use crate::runtime::lifecycle::Lifecycle;
use crate::runtime::local::replica::TaskReplica;
use crate::runtime::local::replicas::Replicas;
use crate::runtime::{Activity, Actor, Clock, Role};
use crate::state::{Expiry, Namespace};
use crate::task::{Checkpoint, Failure};

/// After compacting, it rests this many times as long as that took.
const REST_FACTOR: u32 = 10;
/// Once time stands still, it compacts if one part in this many of a lifetime has expired since it last did.
const WORTHWHILE_PART: i64 = 8;

pub struct ExpiryCleaner {
    plan: Arc<Plan>,
    broker: Arc<dyn Broker>,
    clock: Arc<dyn Clock>,
    replicas: Arc<Replicas>,
    lifecycle: Arc<Lifecycle>,
    rounds: Every,
    /// By task, the oldest state that was in use at the last round. Its horizons are the next for compaction.
    oldest: Vec<Option<Arc<Checkpoint>>>,
    changelogs: BTreeMap<Partition, CleanupProgress>,
    rests_until: Duration,
}

/// What is known of a changelog partition, and of its part of the store.
struct CleanupProgress {
    /// Where it could be trimmed at the last round, and at the last compaction.
    start: i64,
    compacted_start: i64,
    compacted_horizon: i64,
}

/// The least horizon in a namespace, and the longest lifetime.
fn horizon_and_lifetime(horizons: &[(Expiry, i64)], namespace: Namespace) -> Option<(i64, i64)> {
    let own = horizons.iter().filter(|(expiry, _)| expiry.store.namespace() == namespace);
    let horizon = own.clone().map(|(_, horizon)| *horizon).min()?;
    let lifetime = own.map(|(expiry, _)| expiry.reach).max()?;
    Some((horizon, lifetime))
}

impl ExpiryCleaner {
    pub fn new(
        plan: Arc<Plan>,
        broker: Arc<dyn Broker>,
        clock: Arc<dyn Clock>,
        replicas: Arc<Replicas>,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        let oldest = vec![None; replicas.len()];
        Self {
            plan,
            broker,
            clock,
            replicas,
            lifecycle,
            rounds: Every::seconds(5),
            oldest,
            changelogs: BTreeMap::new(),
            rests_until: Duration::ZERO,
        }
    }

    /// Adds to `trims` the changelogs that can be trimmed further than at the last round.
    fn clean(
        &mut self,
        replica: &TaskReplica,
        may_compact: bool,
        trims: &mut Vec<(Partition, i64)>,
    ) -> Result<(), Failure> {
        let Some(store) = replica.store() else { return Ok(()) };
        let plan = &self.plan;
        let checkpoint = Arc::new(Checkpoint::load(&store.snapshot())?);
        let is_active = replica.status().role == Role::Active;
        // Compaction takes no notice of pins. So it leaves what is being read, and no read begins on an earlier pin.
        let mut pins = replica.pins.lock();
        let oldest = match pins.oldest_in_use() {
            Some(pin) => pin.checkpoint.clone(),
            // It may yet show a state before its last commit.
            None if is_active => return Ok(()),
            None => checkpoint.clone(),
        };
        let earlier = self.oldest[replica.task as usize].replace(oldest.clone());
        let limit = earlier.map(|earlier| min_by_key(earlier, oldest.clone(), |it| it.sequence));
        pins.expire_up_to(limit.as_ref().map_or(0, |limit| limit.sequence));
        drop(pins);
        let applied = limit.map(|limit| limit.horizons(plan)).unwrap_or_default();
        store.horizons.set(applied.clone());
        let latest = oldest.horizons(plan);
        for changelog in &plan.topics.changelogs {
            let Some(trim) = checkpoint.trims.get(&*changelog.topic) else { continue };
            let partition = Partition::new(&changelog.topic, replica.task);
            let previous = horizon_and_lifetime(&applied, changelog.namespace);
            let current = horizon_and_lifetime(&latest, changelog.namespace);
            let Some((horizon, lifetime)) = previous.or(current) else { continue };
            let first = CleanupProgress { start: 0, compacted_start: 0, compacted_horizon: horizon };
            let progress = self.changelogs.entry(partition.clone()).or_insert(first);
            // Each trim means that a whole lifetime of entries has expired.
            let is_due = may_compact && progress.compacted_start < progress.start;
            let is_due_at_standstill =
                previous == current && horizon.saturating_sub(progress.compacted_horizon) > lifetime / WORTHWHILE_PART;
            if (is_due || is_due_at_standstill) && !self.lifecycle.is_stopping() {
                store.compact(changelog.namespace);
                progress.compacted_start = progress.start;
                progress.compacted_horizon = horizon;
            }
            let has_advanced = progress.start < trim.before;
            progress.start = trim.before;
            if has_advanced && is_active {
                trims.push((partition, trim.before));
            }
        }
        Ok(())
    }
}

impl Actor for ExpiryCleaner {
    fn step(&mut self) -> Activity {
        let has_expiring_state = self.plan.topics.changelogs.iter().any(|changelog| changelog.is_expiring);
        if self.lifecycle.is_stopping() || !has_expiring_state {
            return Activity::Finished;
        }
        if self.rounds.is_due(&*self.clock) {
            let began_at = self.clock.uptime();
            let mut trims = Vec::new();
            let may_compact = began_at >= self.rests_until;
            let replicas = self.replicas.clone();
            for replica in replicas.iter() {
                // A store that cannot be read is its worker's to deal with.
                _ = self.clean(replica, may_compact, &mut trims);
            }
            if may_compact {
                self.rests_until = began_at + (self.clock.uptime() - began_at) * REST_FACTOR;
            }
            if let Err(error) = self.broker.trim(&trims) {
                tracing::warn!("expired records stay in their changelog for now: {error}");
                for (partition, _) in &trims {
                    self.changelogs.remove(partition);
                }
            }
        }
        Activity::Idle(Duration::from_secs(1))
    }
}
