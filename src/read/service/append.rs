//! Takes an append to the instance that runs its task.

use std::time::Duration;

use super::gather::{assignment, owner};
use super::{ReadService, Routed};
use crate::read::{AppendRequest, Grant, QueryError};
use crate::runtime::{Instance, submit};
use crate::task::{Append, Outcome};

/// Long enough to outlast a rebalance, and shorter than a peer waits.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(8);
const UNCONFIRMED: &str = "the commit was not confirmed";
const WITHHELD_REASON: &str = "a view or the journal's topic could not take the events; the instance's log says why";

impl ReadService {
    /// Also gives the journal's topic. `grant` decides only what a refusal may say.
    pub async fn append(&self, request: &AppendRequest, grant: &Grant) -> Result<(Outcome, String), QueryError> {
        let instance = &self.instance()?;
        let append = request.check(instance)?;
        let topic = instance.plan.sources[append.source].topic.clone();
        let assignment = assignment(instance)?;
        let owner = owner(&assignment, instance.task_of(append.partition))?;
        let outcome = if owner.instance == instance.id() {
            append_here(instance, append).await?.ok_or_else(|| UNCONFIRMED.to_owned())
        } else {
            self.peers.ask(owner, AppendRequest::ROUTE, request).await.map_err(|error| error.to_string())
        };
        let mut outcome = outcome.map_err(QueryError::UnknownOutcome)?;
        // The reason can name a view, and quote a row that the events were joined with.
        if let Outcome::Unfit { reason } = &mut outcome
            && !grant.is_unlimited()
        {
            tracing::info!("an append to {topic} was refused: {reason}");
            WITHHELD_REASON.clone_into(reason);
        }
        Ok((outcome, topic))
    }

    pub async fn append_for_peer(&self, request: &AppendRequest) -> Result<Outcome, QueryError> {
        let instance = &self.instance()?;
        let outcome = append_here(instance, request.check(instance)?).await?;
        outcome.ok_or_else(|| QueryError::unavailable(UNCONFIRMED))
    }
}

/// `None` if it may or may not be stored.
async fn append_here(instance: &Instance, append: Append) -> Result<Option<Outcome>, QueryError> {
    let answer = submit(instance, append).map_err(QueryError::Unavailable)?;
    match tokio::time::timeout(COMMIT_TIMEOUT, answer).await {
        Ok(Ok(outcome)) => Ok(Some(outcome)),
        _ => Ok(None),
    }
}
