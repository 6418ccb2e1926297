//! A view's rows and then its changes, merged from the instances that run its tasks.

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::gather::{Share, assignment, confirmed};
use super::peers::{Routed, read_notices};
use super::{Consistency, Lane, MAX_FOLLOWERS, ReadService};
use crate::plan::RelationId;
use crate::read::budget::Cancellation;
use crate::read::{Follow, Notice, NoticeKind, QueryError, Scope};
use crate::runtime::{Instance, MemberAssignment};

/// A subscription, or one instance's part of it. An error says why it has ended.
pub type Notices = BoxStream<'static, Result<Notice, String>>;

/// Takes so many bytes from a server's budget for what its clients have not yet read, unless so few need none.
pub type Reserve = Arc<dyn Fn(usize) -> Result<Option<OwnedSemaphorePermit>, QueryError> + Send + Sync>;

/// A subscription's place among those that the instance takes, and its way to reserve memory.
#[derive(Clone)]
struct Admission {
    permit: Arc<OwnedSemaphorePermit>,
    reserve: Reserve,
}

impl Admission {
    fn hold_during(self, notices: Notices) -> Notices {
        let permit = self.permit;
        let holding = notices.inspect(move |_| {
            let _held_until_the_stream_is_dropped = &permit;
        });
        holding.boxed()
    }
}

impl ReadService {
    pub async fn follow(
        &self,
        follow: Follow,
        consistency: &Consistency,
        reserve: Reserve,
    ) -> Result<Notices, QueryError> {
        let admission = self.admit(reserve)?;
        let attempt = || async {
            let instance = &self.instance()?;
            let located = follow.clone();
            let plan = instance.plan.clone();
            let relation = Lane::Short.run(move || located.locate(&plan)).await??;
            let scope = consistency.scope(instance, relation, 0..instance.tasks()).await?;
            self.subscribe(instance, relation, &follow, &scope, &admission).await
        };
        let parts = self.with_retries(consistency, attempt).await?;
        Ok(admission.hold_during(merged(parts)))
    }

    /// Another instance's request. It is never passed on again.
    pub async fn follow_for_peer(&self, mut share: Share<Follow>, reserve: Reserve) -> Result<Notices, QueryError> {
        let instance = &self.instance_at(share.scope.epoch)?;
        if !Arc::ptr_eq(instance, &self.instance()?) {
            return Err(QueryError::unavailable("the topology is changing"));
        }
        let admission = self.admit(reserve)?;
        share.scope.tasks.truncate(instance.tasks() as usize);
        let part = subscribe_here(instance, share, &admission).await?;
        Ok(admission.hold_during(part))
    }

    fn admit(&self, reserve: Reserve) -> Result<Admission, QueryError> {
        let full = |_| QueryError::unavailable(format!("an instance takes up to {MAX_FOLLOWERS} subscriptions"));
        let permit = self.followers.clone().try_acquire_owned().map_err(full)?;
        Ok(Admission { permit: Arc::new(permit), reserve })
    }

    async fn subscribe(
        &self,
        instance: &Arc<Instance>,
        relation: RelationId,
        follow: &Follow,
        scope: &Scope,
        admission: &Admission,
    ) -> Result<Vec<Notices>, QueryError> {
        let shares = self.share_out(instance, &*assignment(instance)?, relation, scope).await?;
        let mut parts = Vec::new();
        for (peer, scope) in &shares {
            let share = Share { query: follow.clone(), scope: scope.clone() };
            parts.push(self.subscribe_at(instance, peer, share, admission));
        }
        try_join_all(parts).await
    }

    async fn subscribe_at(
        &self,
        instance: &Arc<Instance>,
        peer: &MemberAssignment,
        share: Share<Follow>,
        admission: &Admission,
    ) -> Result<Notices, QueryError> {
        if peer.instance == instance.id() {
            return subscribe_here(instance, share, admission).await;
        }
        let response = self.peers.open_stream(peer, Follow::ROUTE, &share).await?;
        let address = peer.address.clone();
        Ok(read_notices(response).map_err(move |reason| format!("at {address}, {reason}")).boxed())
    }
}

/// Every part's rows, then one `ready`, then every part's changes.
fn merged(parts: Vec<Notices>) -> Notices {
    // A part whose rows have all been sent waits in this channel until the others have too.
    let (listed, mut waiting) = mpsc::unbounded_channel();
    let listings = parts.into_iter().map(|part| {
        let listing = stream::unfold((part, listed.clone()), |(mut part, listed)| async {
            match part.next().await? {
                Ok((NoticeKind::Ready, _)) => {
                    _ = listed.send(part);
                    None
                }
                row => Some((row, (part, listed))),
            }
        });
        listing.boxed()
    });
    let changes = stream::once(async move { stream::select_all(std::iter::from_fn(|| waiting.try_recv().ok())) });
    let ready = stream::iter([Ok((NoticeKind::Ready, "{}".to_owned()))]);
    stream::select_all(listings).chain(ready).chain(changes.flatten()).boxed()
}

async fn subscribe_here(
    instance: &Arc<Instance>,
    share: Share<Follow>,
    admission: &Admission,
) -> Result<Notices, QueryError> {
    let attempt = || {
        let mut follow = share.query.clone();
        let scope = share.scope.clone();
        let instance = instance.clone();
        let Admission { permit, reserve } = admission.clone();
        let cancellation = follow.budget.renew(None);
        let (sender, mut receiver) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            let _held_until_the_thread_is_free = permit;
            let deliver = |notices: Vec<Notice>| {
                let bytes: usize = notices.iter().map(|(_, json)| json.len()).sum();
                match reserve(bytes) {
                    Ok(reservation) => sender.blocking_send(Ok((notices, reservation))).is_ok(),
                    Err(error) => {
                        _ = sender.blocking_send(Err(error));
                        false
                    }
                }
            };
            if let Err(error) = follow.run(instance, &scope, deliver) {
                _ = sender.blocking_send(Err(error));
            }
        });
        async move {
            let ended = || QueryError::Unavailable("the subscription has ended".to_owned());
            // The first batch is empty: it only says that the subscription has begun.
            receiver.recv().await.ok_or_else(ended)??;
            let batches = stream::poll_fn(move |cx| {
                let _ends_with_the_stream: &Cancellation = &cancellation;
                receiver.poll_recv(cx)
            });
            let notices_of = |(notices, reservation): (Vec<Notice>, Option<OwnedSemaphorePermit>)| {
                stream::iter(notices).map(move |notice| {
                    let _held_until_all_are_sent = &reservation;
                    Ok(notice)
                })
            };
            let batches = batches.chain(stream::iter([Err(ended())]));
            Ok(batches.map_ok(notices_of).map_err(|error| error.to_string()).try_flatten().boxed())
        }
    };
    confirmed(instance, attempt).await
}
