//! Gathers a subscription's edits into batches, while the last batch is being written.
//!
//! A transaction ends at the first step's end that finds the writer free, or that follows a full batch. So a slow database
//! gets fewer and larger ones.

use std::convert::Infallible;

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
pub async fn feed(following: Following, writer: mpsc::Sender<Delivery>) -> SinkError {
    let feed = Feed { following, batch: OpenBatch::default(), end: None, last_end: None, is_in_transaction: false };
    let Err(error) = feed.run(writer).await;
    error
}

struct Feed {
    following: Following,
    batch: OpenBatch,
    /// Set while the edits so far end with a step that has not been delivered.
    end: Option<StepEnd>,
    /// The last that has been.
    last_end: Option<StepEnd>,
    /// Whether a batch has been delivered since.
    is_in_transaction: bool,
}

impl Feed {
    async fn run(mut self, writer: mpsc::Sender<Delivery>) -> Result<Infallible> {
        loop {
            let can_deliver = self.end.is_some() || self.batch.is_full();
            // A load ends with its first step, since later ones can repeat its keys.
            let must_end = self.end.is_some() && (self.is_in_transaction || self.last_end.is_none());
            let can_take_more = !must_end && !self.batch.is_full();
            tokio::select! {
                biased;
                room = writer.reserve(), if can_deliver => room.map_err(|_| QueryError::Failed)?.send(self.delivery()?),
                update = self.following.next(), if can_take_more => self.take(update?)?,
            }
        }
    }

    fn delivery(&mut self) -> Result<Delivery> {
        let end = self.end.take();
        self.is_in_transaction = end.is_none();
        if end.is_some() {
            self.last_end.clone_from(&end);
        }
        let columns = &self.following.plan.relations[self.following.relation].columns;
        Ok(Delivery { batch: self.batch.seal(columns)?, end })
    }

    fn take(&mut self, update: Update) -> Result<()> {
        match update {
            Update::Edits { edits, .. } => {
                for edit in edits.read().map_err(|_| QueryError::Failed)? {
                    self.batch.push(edit.key, edit.row, edit.kind == EditKind::Delete);
                }
                self.end = None;
            }
            Update::Step { expired_until } => {
                let end = Some(StepEnd { cursor: self.following.cursor.clone(), expired_until });
                if self.is_in_transaction || !self.batch.is_empty() || end != self.last_end {
                    self.end = end;
                }
            }
        }
        Ok(())
    }
}
