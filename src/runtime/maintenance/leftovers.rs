//! Lets go of what the last epoch has left, once this one has shown that it can do without.

use std::sync::Arc;
use std::time::Duration;

use crate::runtime::deploy::manifest::deleted_among;
use crate::runtime::{Instance, Role};
use crate::task::Failure;

/// For the reads that have begun at the predecessor.
const PREDECESSOR_GRACE: Duration = Duration::from_secs(2);
/// Its pins keep a store that it shares with this instance from being rebuilt.
const LONGEST_SHARING: Duration = Duration::from_secs(10);

pub struct Leftovers {
    instance: Arc<Instance>,
    began_at: Duration,
    /// When every task was first seen to have committed.
    started_at: Option<Duration>,
    is_done: bool,
}

impl Leftovers {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self {
            began_at: instance.clock.uptime(),
            started_at: None,
            is_done: instance.manifest.obsolete.is_empty(),
            instance,
        }
    }

    fn is_grace_over(&self) -> bool {
        self.started_at.is_some_and(|at| self.instance.clock.uptime() > at + PREDECESSOR_GRACE)
    }

    pub fn release_predecessor(&mut self) {
        let instance = &self.instance;
        let now = instance.clock.uptime();
        if instance.cluster.have_all_started() {
            self.started_at.get_or_insert(now);
        }
        let shares_stores = |earlier: &Instance| Arc::ptr_eq(earlier.replicas.storage(), instance.replicas.storage());
        let is_overdue = now > self.began_at + LONGEST_SHARING;
        instance
            .epochs
            .predecessor
            .lock()
            .take_if(|earlier| self.is_grace_over() || (is_overdue && shares_stores(earlier)));
    }

    /// The obsolete topics, and this instance's copies of them.
    pub fn delete(&mut self) -> Result<(), Failure> {
        if self.is_done || !self.is_grace_over() {
            return Ok(());
        }
        let Instance { manifest, directory, broker, replicas, .. } = &*self.instance;
        manifest.obsolete_incarnations().for_each(|id| directory.remove_incarnation(&id));
        if replicas[0].status().role == Role::Active {
            let deleted = deleted_among(&manifest.obsolete, &**broker)?;
            let left =
                Vec::from_iter(manifest.obsolete.keys().filter(|name| !deleted.contains(name)).map(String::as_str));
            // A failure only costs disk, even if it is an ACL that is missing.
            if !left.is_empty() {
                broker.delete_topics(&left).map_err(|error| Failure::Retry(error.to_string()))?;
            }
            self.is_done = true;
        }
        Ok(())
    }
}
