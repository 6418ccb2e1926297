//! Puts a request's append in the queue of its task.

use tokio::sync::oneshot;

use crate::runtime::local::replica::TaskReplica;
use crate::runtime::waker::Waker;
use crate::task::{Append, Outcome};

/// If the answer never comes, the append may or may not be stored.
pub fn submit(
    append: Append,
    replica: &TaskReplica,
    max_queued_bytes: usize,
    waker: &Waker,
) -> Result<oneshot::Receiver<Outcome>, String> {
    if !replica.update(|status| status.is_current) {
        return Err(format!("task {} is restoring, or moving to another instance", replica.task));
    }
    let mut append_queue = replica.append_queue.lock();
    let (reply, answer) = oneshot::channel();
    if append_queue.bytes() > max_queued_bytes {
        return Err("too many appends are waiting for a commit".to_owned());
    }
    append_queue.push(append, reply);
    let is_quiet = append_queue.quiet_appends > 0;
    if is_quiet {
        append_queue.quiet_appends -= 1;
    }
    drop(append_queue);
    if !is_quiet {
        waker.wake_workers();
    }
    Ok(answer)
}
