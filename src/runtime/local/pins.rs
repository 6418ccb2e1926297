//! The states of a task that reads can see.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::plan::{Plan, RelationId};
use crate::task::Pin;

/// A read of several instances first agrees on their states and then reads them, so a state outlasts the next.
pub const KEPT_FOR: Duration = Duration::from_secs(2);
const MAX_KEPT: usize = 64;

/// After what a relation has a state that can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cadence {
    Commit,
    Round,
    /// A partial round leaves the [lagging](Plan::is_lagging) relations out.
    WholeRound,
}

impl Cadence {
    pub fn of(plan: &Plan, relation: RelationId) -> Self {
        if plan.is_local(relation) {
            Self::Commit
        } else if plan.is_lagging(relation) {
            Self::WholeRound
        } else {
            Self::Round
        }
    }

    /// Whether it takes the state at the end of a round.
    pub fn takes(self, pin: &Pin) -> bool {
        self != Self::WholeRound || !pin.checkpoint.is_partial
    }
}

#[derive(Default)]
pub struct Pins {
    /// After the last commit, whether or not that was consistent.
    latest: Option<Arc<Pin>>,
    /// The consistent ones, the oldest first, each with the uptime from which it was shown.
    shown: VecDeque<(Arc<Pin>, Duration)>,
    /// While the newest is partial, the last that was not.
    whole: Option<Arc<Pin>>,
    /// Those that are no longer kept here, and that reads or subscriptions may still hold.
    forgotten: Vec<Weak<Pin>>,
    /// Those after which the task began to defer appends.
    before_deferrals: Vec<Arc<Pin>>,
    held: Vec<Hold>,
    /// In pins before this sequence, compaction may have dropped entries that expired later.
    intact_from: u64,
}

/// Keeps a pin for queries, unless the store loses its data first.
struct Hold {
    pin: Arc<Pin>,
    /// For this instance's queries.
    lease: Weak<()>,
    /// For other instances' queries, by the uptime.
    until: Duration,
}

/// The last commit whose appends have all been released to a round.
fn last_released(pin: &Pin) -> u64 {
    pin.checkpoint.last_drained(false)
}

impl Pins {
    pub fn set_latest(&mut self, pin: Arc<Pin>) {
        let has_deferred = pin.checkpoint.has_deferred;
        let drained = last_released(&pin);
        let is_before_deferral = |earlier: &Arc<Pin>| {
            has_deferred && (!earlier.checkpoint.has_deferred || earlier.checkpoint.sequence == drained)
        };
        let Some(replaced) = self.latest.replace(pin) else { return };
        if is_before_deferral(&replaced) {
            self.before_deferrals.push(replaced.clone());
        }
        let is_shown = self.shown().any(|pin| Arc::ptr_eq(pin, &replaced));
        if Arc::strong_count(&replaced) > 1 && !is_shown {
            self.forgotten.push(Arc::downgrade(&replaced));
        }
    }

    /// The state in which the local relations have just the appends that the others have in this consistent one.
    pub fn without_deferred(&self, shown: &Arc<Pin>) -> Option<Arc<Pin>> {
        if !shown.checkpoint.has_deferred {
            return Some(shown.clone());
        }
        self.before_deferrals.iter().find(|pin| pin.checkpoint.sequence == last_released(shown)).cloned()
    }

    /// Keeps a pin for as long as the lease that it gives lives, and at least until `now + time`.
    pub fn hold(&mut self, pin: &Arc<Pin>, now: Duration, time: Duration) -> Arc<()> {
        let place = self.held.iter().rposition(|hold| Arc::ptr_eq(&hold.pin, pin)).unwrap_or_else(|| {
            self.release_holds(now);
            self.held.push(Hold { pin: pin.clone(), lease: Weak::new(), until: now });
            self.held.len() - 1
        });
        let hold = &mut self.held[place];
        let lease = hold.lease.upgrade().unwrap_or_default();
        hold.lease = Arc::downgrade(&lease);
        hold.until = hold.until.max(now + time);
        lease
    }

    fn release_holds(&mut self, now: Duration) {
        self.held.retain(|hold| hold.lease.strong_count() > 0 || hold.until > now);
    }

    pub fn show(&mut self, pin: Arc<Pin>, now: Duration) {
        let newest = self.shown().next().filter(|newest| !newest.checkpoint.is_partial).cloned();
        self.whole = newest.or(self.whole.take()).filter(|_| pin.checkpoint.is_partial);
        let of_whole = self.whole.as_deref().map(last_released);
        let is_needed = |sequence: u64| sequence >= last_released(&pin) || Some(sequence) == of_whole;
        self.before_deferrals.retain(|earlier| is_needed(earlier.checkpoint.sequence));
        self.shown.retain(|(earlier, _)| earlier.checkpoint.sequence < pin.checkpoint.sequence);
        self.shown.push_back((pin, now));
        self.forget_replaced(now.saturating_sub(KEPT_FOR));
    }

    /// Drops those that were replaced before this uptime. Each keeps old values on disk.
    pub fn forget_replaced(&mut self, before: Duration) {
        self.release_holds(before);
        while self.shown.len() > MAX_KEPT || self.shown.get(1).is_some_and(|&(_, at)| at < before) {
            self.forgotten.extend(self.shown.pop_front().map(|(pin, _)| Arc::downgrade(&pin)));
        }
        self.forgotten.retain(|pin| pin.strong_count() > 0);
    }

    pub fn find(&self, sequence: u64) -> Option<Arc<Pin>> {
        let held = self.held.iter().rev().map(|hold| &hold.pin);
        let mut alive = self.shown().chain(held).cloned().chain(self.forgotten.iter().filter_map(Weak::upgrade));
        alive.find(|pin| pin.checkpoint.sequence == sequence)
    }

    /// The oldest that is being read, or else the newest.
    pub fn oldest_in_use(&self) -> Option<Arc<Pin>> {
        let kept = self.shown.iter().map(|(pin, _)| pin).find(|pin| Arc::strong_count(pin) > 1).or(self.shown().next());
        let in_use = self.forgotten.iter().filter_map(Weak::upgrade).chain(kept.or(self.latest.as_ref()).cloned());
        in_use.min_by_key(|pin| pin.checkpoint.sequence)
    }

    /// Lets compaction drop what had expired by the commit with this sequence.
    pub fn expire_up_to(&mut self, sequence: u64) {
        self.intact_from = self.intact_from.max(sequence);
    }

    /// Whether a pin still has every entry that had not expired by then.
    pub fn is_intact(&self, pin: &Pin) -> bool {
        pin.checkpoint.sequence >= self.intact_from
    }

    /// Those that a relation can be read at, the newest first. With no pin of the last commit, that of a round will do.
    pub fn readable(&self, cadence: Cadence) -> impl Iterator<Item = &Arc<Pin>> {
        let latest = self.latest.as_ref().filter(|_| cadence == Cadence::Commit);
        let whole = self.whole.as_ref().filter(|_| cadence == Cadence::WholeRound);
        let of_rounds = self.shown().filter(move |pin| latest.is_none() && cadence.takes(pin));
        latest.into_iter().chain(of_rounds).chain(whole)
    }

    /// The consistent ones, the newest first.
    fn shown(&self) -> impl Iterator<Item = &Arc<Pin>> {
        self.shown.iter().rev().map(|(pin, _)| pin)
    }
}
