//! A view's rows and then its changes, merged from the instances that run its tasks.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::consistency::RETRY_PAUSE;
use super::following_here::{Messages, subscribe_here};
use super::gather::{Share, assignment};
use super::peers::Routed;
use super::{Consistency, Lane, MAX_FOLLOWERS, ReadService};
use crate::plan::{Plan, RelationId};
use crate::read::follow::{Edits, Follow, FollowCursor, Message, Steps, decode_messages};
use crate::read::{QueryError, Scope};
use crate::runtime::{Instance, MemberAssignment};

/// How long a subscription waits for the view's history to begin. It then begins with ids that cannot be resumed at.
const HISTORY_PATIENCE: Duration = Duration::from_secs(5);

pub enum Update {
    /// Whoever gives them out one by one notes each in the cursor.
    Edits { task: u32, to: i64, edits: Edits },
    /// The edits so far give a state that the view has had. The rows whose time is up to `expired_until` are not part of it.
    Step { expired_until: Option<i64> },
}

pub struct Following {
    /// The view, as it was when the subscription began. Its columns and key stay the same.
    pub plan: Arc<Plan>,
    pub relation: RelationId,
    pub cursor: FollowCursor,
    parts: Vec<Messages>,
    steps: Steps,
    /// Parts take turns, so that a busy one does not keep the others waiting.
    turn: usize,
    _place: Option<OwnedSemaphorePermit>,
}

impl Following {
    /// An error ends the subscription. Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> Result<Update, QueryError> {
        loop {
            let (part, message) = self.next_message().await;
            let message = message.unwrap_or(Err(QueryError::Failed))?;
            let ends_step = self.steps.note(part, &message);
            match message {
                Message::Edits { task, to, edits } => return Ok(Update::Edits { task, to, edits }),
                Message::Reached(state) => self.cursor.note_position(state.task, state.position),
                Message::FrameEnd if ends_step => {
                    return Ok(Update::Step { expired_until: self.steps.expired_until() });
                }
                Message::FrameEnd => {}
            }
        }
    }

    async fn next_message(&mut self) -> (usize, Option<Result<Message, QueryError>>) {
        let mut awaited = self.steps.awaited();
        self.turn = self.turn.wrapping_add(1);
        let first = self.turn % awaited.len();
        awaited.rotate_left(first);
        poll_fn(|cx| {
            for &part in &awaited {
                if let Poll::Ready(message) = self.parts[part].poll_next_unpin(cx) {
                    return Poll::Ready((part, message));
                }
            }
            Poll::Pending
        })
        .await
    }
}

impl ReadService {
    pub async fn follow(&self, follow: Follow, consistency: &Consistency) -> Result<Following, QueryError> {
        let attempt = || async {
            let place = self.admit(&follow)?;
            let instance = &self.instance()?;
            let located = follow.clone();
            let plan = instance.plan.clone();
            let relation = Lane::Short.run(move || located.locate(&plan)).await??;
            let cursor = follow.first_cursor(instance.tasks())?;
            let scope = consistency.scope(instance, relation, 0..instance.tasks()).await?;
            let parts = self.subscribe_with_history(instance, relation, &follow, &scope).await?;
            let steps = Steps::new(parts.len());
            Ok(Following { plan: instance.plan.clone(), relation, cursor, parts, steps, turn: 0, _place: place })
        };
        // A full instance refuses at once.
        drop(self.admit(&follow)?);
        self.with_retries(consistency, attempt).await
    }

    /// Another instance's request. It is never passed on again.
    pub async fn follow_for_peer(&self, mut share: Share<Follow>) -> Result<Messages, QueryError> {
        let instance = &self.instance_at(share.scope.epoch)?;
        if !Arc::ptr_eq(instance, &self.instance()?) {
            return Err(QueryError::unavailable("the topology is changing"));
        }
        let place = self.admit(&share.query)?;
        share.scope.tasks.truncate(instance.tasks() as usize);
        let messages = subscribe_here(instance, share).await?;
        let holding = messages.inspect(move |_| {
            let _held_until_the_stream_is_dropped = &place;
        });
        Ok(holding.boxed())
    }

    fn admit(&self, follow: &Follow) -> Result<Option<OwnedSemaphorePermit>, QueryError> {
        let full = |_| QueryError::unavailable(format!("an instance takes up to {MAX_FOLLOWERS} subscriptions"));
        (!follow.is_for_sink).then(|| self.followers.clone().try_acquire_owned().map_err(full)).transpose()
    }

    /// The first follower of a view waits for the commit with which its history begins.
    async fn subscribe_with_history(
        &self,
        instance: &Arc<Instance>,
        relation: RelationId,
        follow: &Follow,
        scope: &Scope,
    ) -> Result<Vec<Messages>, QueryError> {
        let deadline = Instant::now() + HISTORY_PATIENCE;
        loop {
            let needs_history = follow.is_resumable && Instant::now() < deadline;
            match self.subscribe(instance, relation, &Follow { needs_history, ..follow.clone() }, scope).await {
                Err(QueryError::Unrecorded) => tokio::time::sleep(RETRY_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    async fn subscribe(
        &self,
        instance: &Arc<Instance>,
        relation: RelationId,
        follow: &Follow,
        scope: &Scope,
    ) -> Result<Vec<Messages>, QueryError> {
        let shares = self.share_out(instance, &*assignment(instance)?, relation, scope).await?;
        let mut parts = Vec::new();
        for (peer, scope) in &shares {
            parts.push(self.subscribe_at(instance, peer, Share { query: follow.clone(), scope: scope.clone() }));
        }
        // One failure must not cancel the others, since each instance has to be asked for the history.
        join_all(parts).await.into_iter().collect()
    }

    async fn subscribe_at(
        &self,
        instance: &Arc<Instance>,
        peer: &MemberAssignment,
        share: Share<Follow>,
    ) -> Result<Messages, QueryError> {
        if peer.instance == instance.id() {
            return subscribe_here(instance, share).await;
        }
        let response = self.peers.open_stream(peer, Follow::ROUTE, &share).await?;
        Ok(decode_messages(response, peer.address.clone()).boxed())
    }
}
