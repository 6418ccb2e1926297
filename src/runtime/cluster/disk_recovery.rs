//! An instance whose disk cannot be written leaves its group, so that the others take its tasks, and returns when it can.

use std::sync::Arc;
use std::time::Duration;

use crate::runtime::local::replicas::Replicas;
use crate::runtime::monitoring::health::{Health, Subject};
use crate::runtime::{Clock, Role};
use crate::task::Failure;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// A disk that takes the probe and not the state must not keep the group rebalancing.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct DiskRecovery {
    clock: Arc<dyn Clock>,
    replicas: Arc<Replicas>,
    health: Arc<Health>,
    pause: Duration,
    next_probe_at: Option<Duration>,
    returned_at: Duration,
}

impl DiskRecovery {
    pub fn new(clock: Arc<dyn Clock>, replicas: Arc<Replicas>, health: Arc<Health>) -> Self {
        Self { clock, replicas, health, pause: FIRST_PAUSE, next_probe_at: None, returned_at: Duration::ZERO }
    }

    /// Call while the disk is in trouble, once the workers have let go and the instance has left the group.
    pub fn step(&mut self) {
        let now = self.clock.uptime();
        let probe_at = match self.next_probe_at {
            Some(probe_at) => probe_at,
            None => self.schedule_first_probe(now),
        };
        for replica in self.replicas.iter() {
            replica.update(|status| status.role = Role::None);
            replica.append_queue.lock().take_appends();
        }
        // After a failed write RocksDB takes no other, until it is opened again.
        let mut are_all_closed = true;
        for replica in self.replicas.iter() {
            if replica.close().is_err() {
                are_all_closed = false;
            }
        }
        if !are_all_closed || now < probe_at {
            return;
        }
        match self.replicas.storage().check_room() {
            Ok(()) => {
                tracing::info!("the state directory can be written again; joining the group");
                self.health.clear(|subject| *subject == Subject::Disk);
                self.next_probe_at = None;
                self.returned_at = now;
            }
            Err(error) => {
                self.health.note(Subject::Disk, now, Failure::from(error).to_string());
                self.next_probe_at = Some(now + FIRST_PAUSE);
            }
        }
    }

    /// Backs off if the disk has failed again soon after the instance returned.
    fn schedule_first_probe(&mut self, now: Duration) -> Duration {
        let has_just_returned = !self.returned_at.is_zero() && now < self.returned_at + LONGEST_PAUSE;
        self.pause = if has_just_returned { LONGEST_PAUSE.min(2 * self.pause) } else { FIRST_PAUSE };
        let probe_at = now + self.pause;
        self.next_probe_at = Some(probe_at);
        probe_at
    }
}
