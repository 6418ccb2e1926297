//! The read lease, which keeps a former owner of a task from answering with stale rows.
//!
//! A former owner must not answer a read once the next has acknowledged an append. So an owner answers
//! only within a [`LEASE`] of the start of its last commit, and a new one neither appends nor answers until a lease
//! has passed since it restored the task. This needs clocks that tick at about the same rate, and no more.

use std::time::Duration;

use super::replica::TaskReplica;
use crate::runtime::waker::Waker;

const LEASE: Duration = Duration::from_secs(1);
/// A lease and a tenth more, for clocks that drift apart.
pub const TAKEOVER_PAUSE: Duration = Duration::from_millis(1100);

/// `None` while this instance holds the task's lease, and otherwise how long ago the task was last known to be its
/// own. Asks for a commit halfway through the lease, so that steady reads never wait for one.
pub fn lapse(replica: &TaskReplica, now: Duration, waker: &Waker) -> Option<Duration> {
    let (confirmed_at, alone_from) = replica.update(|status| (status.confirmed_at, status.alone_from));
    let age = now.saturating_sub(confirmed_at);
    if age > LEASE / 2 {
        let is_first_request = replica.append_queue.lock().request_commit();
        if is_first_request {
            waker.wake_workers();
        }
    }
    let has_lapsed = age >= LEASE || now < alone_from;
    has_lapsed.then_some(age)
}
