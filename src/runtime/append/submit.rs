//! Puts a request's append in the queue of its task.

use tokio::sync::oneshot;

use crate::runtime::Instance;
use crate::task::{Append, Halt, Outcome};

/// If the answer never comes, the append may or may not be stored.
pub fn submit(instance: &Instance, append: Append) -> Result<oneshot::Receiver<Outcome>, String> {
    let replica = instance.replicas.of_partition(append.partition);
    let has_halted =
        instance.cluster.checkpoints()[replica.task as usize].as_ref().is_some_and(|it| it.halt > Halt::None);
    if has_halted || instance.lifecycle.is_stopping() {
        return Err("the instance is stopping, or changing its topology".to_owned());
    }
    if !replica.update(|status| status.is_current) {
        return Err(format!("task {} is restoring, or moving to another instance", replica.task));
    }
    let mut append_queue = replica.append_queue.lock();
    let (reply, answer) = oneshot::channel();
    if append_queue.bytes() > instance.settings.pending_budget() {
        return Err("too many appends are waiting for a commit".to_owned());
    }
    append_queue.push(append, reply);
    let is_quiet = append_queue.quiet_appends > 0;
    if is_quiet {
        append_queue.quiet_appends -= 1;
    }
    drop(append_queue);
    if !is_quiet {
        instance.workers.waker.wake_workers();
    }
    Ok(answer)
}
