//! What an instance knows of the whole application: who runs each task, and how far each has come.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::assignment::{Assignment, MemberAssignment};
use crate::plan::Plan;
use crate::runtime::Clock;
use crate::runtime::waker::Waker;
use crate::task::{Checkpoint, Outstanding, Stage, latest_round, outstanding};

/// By task. `None` until one of the present epoch has been seen.
pub type Checkpoints = Vec<Option<Arc<Checkpoint>>>;

pub struct RoundStatus {
    /// The last round that has ended.
    pub shown: u64,
    /// For how long the next has been under way.
    pub age: Duration,
    /// The same, with any partial rounds before it.
    pub lagging_age: Duration,
    pub waits_for: Vec<(u32, Outstanding)>,
}

/// The latest that any task has joined.
struct LatestRound {
    number: u64,
    /// The uptimes at which it was first seen, and the first round since a whole one.
    seen_at: Duration,
    lagging_since: Duration,
}

pub struct ClusterState {
    checkpoints: watch::Sender<Checkpoints>,
    assignment: Mutex<Option<Arc<Assignment>>>,
    /// The uptime at which that last changed.
    assigned_at: Mutex<Duration>,
    plan: Arc<Plan>,
    clock: Arc<dyn Clock>,
    latest_round: Mutex<LatestRound>,
    /// Whether the plan keeps time, so that one task's checkpoint can give the others work.
    has_timings: bool,
    waker: Arc<Waker>,
}

impl ClusterState {
    pub fn new(plan: &Arc<Plan>, tasks: u32, clock: Arc<dyn Clock>, waker: Arc<Waker>) -> Self {
        Self {
            checkpoints: watch::Sender::new(vec![None; tasks as usize]),
            assignment: Mutex::default(),
            assigned_at: Mutex::new(clock.uptime()),
            plan: plan.clone(),
            latest_round: Mutex::new(LatestRound { number: 0, seen_at: clock.uptime(), lagging_since: clock.uptime() }),
            clock,
            has_timings: plan.timings().next().is_some(),
            waker,
        }
    }

    /// `None` until the instance has joined its group.
    pub fn assignment(&self) -> Option<Arc<Assignment>> {
        self.assignment.lock().clone()
    }

    pub fn set_assignment(&self, assignment: Option<Arc<Assignment>>) {
        *self.assignment.lock() = assignment;
        *self.assigned_at.lock() = self.clock.uptime();
    }

    pub fn assignment_age(&self) -> Duration {
        self.clock.uptime().saturating_sub(*self.assigned_at.lock())
    }

    /// Whether every task has committed in this epoch. Until then it has shown nothing that the last did not.
    pub fn have_all_started(&self) -> bool {
        self.checkpoints().iter().all(Option::is_some)
    }

    pub fn members(&self) -> Vec<MemberAssignment> {
        self.assignment().map(|assignment| assignment.members.clone()).unwrap_or_default()
    }

    /// Every task's last committed checkpoint. It holds a lock.
    pub fn checkpoints(&self) -> watch::Ref<'_, Checkpoints> {
        self.checkpoints.borrow()
    }

    pub fn watch_checkpoints(&self) -> watch::Receiver<Checkpoints> {
        self.checkpoints.subscribe()
    }

    pub fn wake_watchers(&self) {
        self.checkpoints.send_modify(|_| {});
    }

    /// A checkpoint from another epoch is ignored, as it says nothing of this epoch's sources.
    pub fn note_checkpoint(&self, task: u32, checkpoint: Arc<Checkpoint>) {
        if checkpoint.epoch != self.plan.epoch {
            return;
        }
        let follows_partial = self.has_partial_round();
        let mut latest_round = self.latest_round.lock();
        if checkpoint.round > latest_round.number {
            let seen_at = self.clock.uptime();
            let lagging_since = if follows_partial { latest_round.lagging_since } else { seen_at };
            *latest_round = LatestRound { number: checkpoint.round, seen_at, lagging_since };
        }
        drop(latest_round);
        let mut gives_work = self.has_timings || checkpoint.stage != Stage::Ended;
        let is_news = self.checkpoints.send_if_modified(|checkpoints| {
            let known = &mut checkpoints[task as usize];
            let is_newer = known.as_ref().is_none_or(|known| known.sequence < checkpoint.sequence);
            if is_newer {
                gives_work |= known.replace(checkpoint).is_none_or(|earlier| earlier.stage != Stage::Ended);
            }
            is_newer
        });
        if is_news && gives_work {
            self.waker.wake_workers();
        }
    }

    /// Whether the lagging relations are standing still.
    pub fn has_partial_round(&self) -> bool {
        self.checkpoints().iter().flatten().any(|checkpoint| checkpoint.is_partial)
    }

    pub fn round_status(&self) -> RoundStatus {
        let checkpoints = self.checkpoints().clone();
        let (round, has_ended) = latest_round(checkpoints.iter().flatten().map(Arc::as_ref));
        let waits_for =
            if has_ended { Vec::new() } else { outstanding(&self.plan, &checkpoints, round, self.clock.moment()) };
        let is_under_way = !waits_for.is_empty();
        let is_lagging = is_under_way || self.has_partial_round();
        let latest = self.latest_round.lock();
        let age_if = |counts: bool, since: Duration| {
            if counts { self.clock.uptime().saturating_sub(since) } else { Duration::ZERO }
        };
        RoundStatus {
            shown: round.saturating_sub(is_under_way.into()),
            age: age_if(is_under_way, latest.seen_at),
            lagging_age: age_if(is_lagging, latest.lagging_since),
            waits_for,
        }
    }
}
