//! Runs this instance's part of a subscription. It takes a thread only while it works, and works only while it is read.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;

use super::Lane;
use super::consistency::RETRY_PAUSE;
use super::gather::{Share, confirmed};
use super::lanes::MAX_CATCH_UPS;
use crate::read::QueryError;
use crate::read::follow::{CatchUp, Follow, Message, Subscription};
use crate::read::stores::hold;
use crate::runtime::Instance;

/// How soon a quiet subscription notices that one of its tasks has gone.
const CHECK_PAUSE: Duration = Duration::from_millis(250);
/// How long it waits for its tasks to run in the next epoch.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(30);

/// It ends only with an error, which says why.
pub type Messages = BoxStream<'static, Result<Message, QueryError>>;

pub async fn subscribe_here(instance: &Arc<Instance>, share: Share<Follow>) -> Result<Messages, QueryError> {
    let _held_until_it_has_begun = hold(instance, &share.scope);
    let share = Arc::new(share);
    let attempt = || async {
        let instance = instance.clone();
        let share = share.clone();
        Lane::Following.run(move || Subscription::begin(&instance, &share.query, &share.scope)).await?
    };
    let subscription = confirmed(instance, attempt).await?;
    if !subscription.resumes() {
        return Ok(messages(subscription, None));
    }
    let (catch_up, subscription) = Lane::Broker.run(move || (CatchUp::prepare(&subscription), subscription)).await?;
    Ok(messages(subscription, catch_up?))
}

fn messages(mut subscription: Subscription, catch_up: Option<CatchUp>) -> Messages {
    static CATCH_UPS: Semaphore = Semaphore::const_new(MAX_CATCH_UPS);
    let messages = async_stream::try_stream! {
        if let Some(catch_up) = catch_up {
            let permit = CATCH_UPS.acquire().await.map_err(|_| QueryError::Failed)?;
            let (sender, mut receiver) = mpsc::channel(1);
            let thread = tokio::task::spawn_blocking(move || {
                let _held_until_the_thread_is_free = permit;
                let deliver = |message: Message| sender.blocking_send(message).is_ok();
                catch_up.run(&subscription, &deliver, &|| !sender.is_closed()).map(|()| subscription)
            });
            while let Some(message) = receiver.recv().await {
                yield message;
            }
            subscription = thread.await.map_err(|_| QueryError::Failed)??;
        }
        loop {
            let messages;
            (messages, subscription) = advance(subscription).await?;
            for message in messages {
                yield message;
            }
        }
    };
    messages.boxed()
}

async fn advance(mut subscription: Subscription) -> Result<(Vec<Message>, Subscription), QueryError> {
    loop {
        if let Some(successor) = subscription.successor()? {
            subscription = hand_over(subscription, successor).await?;
        }
        if subscription.has_work() {
            return Lane::Following.run(move || Ok((subscription.advance()?, subscription))).await?;
        }
        subscription.confirm()?;
        _ = tokio::time::timeout(CHECK_PAUSE, subscription.queue.arrival.notified()).await;
    }
}

async fn hand_over(subscription: Subscription, successor: Arc<Instance>) -> Result<Subscription, QueryError> {
    let deadline = Instant::now() + HANDOVER_TIMEOUT;
    let subscription = Arc::new(subscription);
    loop {
        let subscription = subscription.clone();
        let successor = successor.clone();
        match Lane::Following.run(move || subscription.hand_over(&successor)).await? {
            Err(error) if error.is_transient() && Instant::now() < deadline => tokio::time::sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
}
