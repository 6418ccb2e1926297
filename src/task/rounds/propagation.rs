//! Waits until all that follows from some input has happened, at every task.
//!
//! A commit holds all that follows from its input, up to the messages to other tasks. So, once for each hop, every
//! message sent by then must have been received, the watermarks must have crossed too, and the work that both cause
//! must be done.

use std::sync::Arc;

use crate::plan::Plan;
use crate::task::watermarks::global_watermark;
use crate::task::{Checkpoint, Moment};

pub struct PropagationWait {
    hops_left: usize,
    /// Whether it waits for the [lagging](Plan::is_lagging) relations too.
    counts_lagging: bool,
    /// Every task's checkpoint, as of the start of this hop.
    senders: Vec<Arc<Checkpoint>>,
    /// Whether the senders had work left over, so that this wait does not count as a hop.
    is_draining: bool,
}

impl PropagationWait {
    pub fn new(hops: usize, counts_lagging: bool) -> Self {
        Self { hops_left: hops, counts_lagging, senders: Vec::new(), is_draining: false }
    }

    /// Call with every task's checkpoint, from when they have passed the input until this says that it is done.
    pub fn poll(&mut self, plan: &Plan, checkpoints: &[Arc<Checkpoint>]) -> bool {
        while self.has_hop_ended(plan, checkpoints) {
            let has_work_left =
                checkpoints.iter().any(|checkpoint| checkpoint.last_drained(self.counts_lagging) < checkpoint.sequence);
            self.is_draining = !self.is_draining && has_work_left;
            if !self.is_draining {
                if self.hops_left == 0 {
                    return true;
                }
                self.hops_left -= 1;
            }
            self.senders = checkpoints.to_vec();
        }
        false
    }

    fn has_hop_ended(&self, plan: &Plan, checkpoints: &[Arc<Checkpoint>]) -> bool {
        let mut pairs = checkpoints.iter().zip(&self.senders);
        are_messages_received(&self.senders, checkpoints)
            && pairs.all(|(now, then)| now.last_drained(self.counts_lagging) >= then.sequence)
            && have_watermarks_crossed(plan, &self.senders, checkpoints, self.counts_lagging)
    }
}

fn are_messages_received(senders: &[Arc<Checkpoint>], now: &[Arc<Checkpoint>]) -> bool {
    for (sender, checkpoint) in (0u32..).zip(senders) {
        for (&receiver, sent) in checkpoint.sent.iter() {
            let received = now.get(receiver as usize).and_then(|theirs| theirs.received.get(&sender));
            if received < Some(sent) {
                return false;
            }
        }
    }
    true
}

/// Whether every node has the watermark that `senders` gave it. A partition that has since stopped being idle
/// can lower that.
fn have_watermarks_crossed(
    plan: &Plan,
    senders: &[Arc<Checkpoint>],
    now: &[Arc<Checkpoint>],
    counts_lagging: bool,
) -> bool {
    let senders: Vec<&Checkpoint> = senders.iter().map(Arc::as_ref).collect();
    let now: Vec<&Checkpoint> = now.iter().map(Arc::as_ref).collect();
    let mut awaited = plan.timings().filter(|&(node, _)| counts_lagging || !plan.is_lagging(plan.nodes[node].owner));
    awaited.all(|(node, _)| {
        let given_then =
            global_watermark(plan, node, &senders, Moment::default(), None).and_then(|watermark| watermark.at);
        let given_now = global_watermark(plan, node, &now, Moment::default(), None).and_then(|watermark| watermark.at);
        let expected = given_then.min(given_now);
        now.iter().all(|checkpoint| checkpoint.time(&plan.nodes[node]).at >= expected)
    })
}
