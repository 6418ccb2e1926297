//! Frees what has expired: in RocksDB, and at the start of the expiring changelogs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Every;
use super::slot::Slot;
use super::{Actor, Instance, Role, Step};
use crate::broker::Partition;
use crate::state::Expiry;
use crate::task::{Checkpoint, Failure};

/// After compacting, it rests this many times as long as that took.
const REST: u32 = 10;

pub struct Sweeper {
    instance: Arc<Instance>,
    rounds: Every,
    /// By task, as of the last round. Compaction goes by these, and so stays behind the reads under way.
    horizons: Vec<Vec<(Expiry, i64)>>,
    /// For each changelog partition: where it could be trimmed at the last round, and at the last compaction.
    starts: BTreeMap<Partition, [i64; 2]>,
    rests_until: Duration,
}

impl Sweeper {
    pub fn new(instance: Arc<Instance>) -> Self {
        let horizons = vec![Vec::new(); instance.slots.len()];
        Self { instance, rounds: Every::seconds(5), horizons, starts: BTreeMap::new(), rests_until: Duration::ZERO }
    }

    /// Adds to `trims` the changelogs that can be trimmed further than at the last round.
    fn sweep(&mut self, slot: &Slot, may_compact: bool, trims: &mut Vec<(Partition, i64)>) -> Result<(), Failure> {
        let Some(store) = slot.store() else { return Ok(()) };
        let (plan, checkpoint) = (&self.instance.plan, Checkpoint::load(&store.snapshot())?);
        store.horizons.set(std::mem::replace(&mut self.horizons[slot.task as usize], checkpoint.horizons(plan)));
        for changelog in &plan.topics.changelogs {
            let Some(trim) = checkpoint.trims.get(&*changelog.topic) else { continue };
            let partition = Partition::new(&changelog.topic, slot.task);
            let [seen, compacted] = self.starts.entry(partition.clone()).or_default();
            // Each trim means that a whole lifetime of entries has expired.
            if may_compact && *compacted < *seen && !self.instance.is_stopping() {
                store.compact(changelog.namespace);
                *compacted = *seen;
            }
            if std::mem::replace(seen, trim.before) < trim.before && slot.status().role == Role::Active {
                trims.push((partition, trim.before));
            }
        }
        Ok(())
    }
}

impl Actor for Sweeper {
    fn step(&mut self) -> Step {
        let instance = self.instance.clone();
        if instance.is_stopping() || !instance.plan.topics.changelogs.iter().any(|changelog| changelog.is_expiring) {
            return Step::Finished;
        }
        if self.rounds.is_due(&*instance.clock) {
            let (began_at, mut trims) = (instance.clock.uptime(), Vec::new());
            let may_compact = began_at >= self.rests_until;
            // A store that cannot be read is its worker's to deal with.
            instance.slots.iter().for_each(|slot| _ = self.sweep(slot, may_compact, &mut trims));
            if may_compact {
                self.rests_until = began_at + (instance.clock.uptime() - began_at) * REST;
            }
            if let Err(error) = instance.broker.trim(&trims) {
                tracing::warn!("expired records stay in their changelog for now: {error}");
                trims.iter().for_each(|(partition, _)| _ = self.starts.remove(partition));
            }
        }
        Step::Idle(Duration::from_secs(1))
    }
}
