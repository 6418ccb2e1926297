//! Work that reads the disk, or waits for the broker, runs off the threads that serve connections. Each kind has
//! threads of its own, so that none waits behind a slower kind. That also bounds their memory.

use std::time::Duration;

use tokio::sync::Semaphore;

use crate::read::QueryError;

const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Lane {
    Point,
    /// Pages, and scans until they turn out long.
    Short,
    Long,
    Broker,
    Metrics,
    /// Of ad hoc queries.
    Planning,
    /// Of views' rows.
    Counting,
    /// The next changes of a subscription.
    Following,
}

const POINT_THREADS: usize = 16;
const SHORT_THREADS: usize = 4;
const LONG_THREADS: usize = 2;
const BROKER_THREADS: usize = 8;
const METRICS_THREADS: usize = 2;
const PLANNING_THREADS: usize = 4;
const COUNTING_THREADS: usize = 1;
const FOLLOWING_THREADS: usize = 4;
/// Followers that are given what they have missed. Each takes a thread, and a client of Kafka's with its buffers.
pub const MAX_CATCH_UPS: usize = 6;
pub const LANE_THREADS: usize = PLANNING_THREADS
    + POINT_THREADS
    + SHORT_THREADS
    + LONG_THREADS
    + BROKER_THREADS
    + METRICS_THREADS
    + COUNTING_THREADS
    + FOLLOWING_THREADS;

/// In the order of [`Lane`]'s variants.
static LANES: [Semaphore; 8] = [
    Semaphore::const_new(POINT_THREADS),
    Semaphore::const_new(SHORT_THREADS),
    Semaphore::const_new(LONG_THREADS),
    Semaphore::const_new(BROKER_THREADS),
    Semaphore::const_new(METRICS_THREADS),
    Semaphore::const_new(PLANNING_THREADS),
    Semaphore::const_new(COUNTING_THREADS),
    Semaphore::const_new(FOLLOWING_THREADS),
];

impl Lane {
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, QueryError> {
        let busy = |_| QueryError::Unavailable("too many requests of this kind are waiting".to_owned());
        let permit = tokio::time::timeout(QUEUE_TIMEOUT, LANES[self as usize].acquire()).await.map_err(busy)?;
        let thread = tokio::task::spawn_blocking(move || {
            let result = work();
            // Released here, since the work goes on even if its request is dropped.
            drop(permit);
            result
        });
        let outcome = thread.await;
        let stopping = || QueryError::Unavailable("the instance is stopping".to_owned());
        outcome.map_err(|error| if error.is_panic() { QueryError::Failed } else { stopping() })
    }
}
