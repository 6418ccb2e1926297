//! Gathers a subscription's edits into batches, while the last batch is being written.
//!
//! A transaction ends at the first step's end that finds the writer free. So a slow database gets fewer and larger ones.

use tokio::sync::mpsc;

use super::batch::{Batch, OpenBatch};
use super::error::{Result, SinkError};
use crate::read::QueryError;
use crate::read::follow::{EditKind, FollowCursor};
use crate::read::service::{Following, Update};

pub struct Delivery {
    pub batch: Batch,
    /// If the transaction is to be committed after it.
    pub end: Option<StepEnd>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct StepEnd {
    pub cursor: FollowCursor,
    pub expired_until: Option<i64>,
}

/// Runs until the subscription or the writer ends, and gives the reason.
pub async fn feed(mut following: Following, writer: mpsc::Sender<Delivery>) -> SinkError {
    match deliver_all(&mut following, &writer).await {
        Ok(never) => match never {},
        Err(error) => error,
    }
}

async fn deliver_all(following: &mut Following, writer: &mpsc::Sender<Delivery>) -> Result<std::convert::Infallible> {
    let plan = following.plan.clone();
    let columns = &plan.relations[following.relation].columns;
    let mut batch = OpenBatch::default();
    // Set while the edits so far end with a step that has not been delivered.
    let mut end: Option<StepEnd> = None;
    let mut delivered: Option<StepEnd> = None;
    let mut has_edits = false;
    loop {
        // The first step can be very large, and must not have to be written again for a failure in the next.
        let is_due = end.is_some() && (delivered.is_none() || batch.is_full());
        let update = tokio::select! {
            biased;
            room = writer.reserve(), if end.is_some() || batch.is_full() => {
                let room = room.map_err(|_| QueryError::Failed)?;
                let end = end.take();
                has_edits &= end.is_none();
                delivered = end.clone().or(delivered);
                room.send(Delivery { batch: batch.seal(columns)?, end });
                continue;
            }
            update = following.next(), if !is_due && (!batch.is_full() || end.is_some()) => update?,
        };
        match update {
            Update::Edits { edits, .. } => {
                for edit in edits.read().map_err(|_| QueryError::Failed)? {
                    batch.push(edit.key, edit.row, edit.kind == EditKind::Delete);
                }
                end = None;
                has_edits = true;
            }
            Update::Step { expired_until } => {
                let reached = StepEnd { cursor: following.cursor.clone(), expired_until };
                end = Some(reached).filter(|reached| has_edits || Some(reached) != delivered.as_ref());
            }
        }
    }
}
