//! The most recent dead letters, which any instance reads from Kafka for itself.

use std::time::Duration;

use tokio::sync::Semaphore;

use super::{Lane, ReadService};
use crate::read::QueryError;
use crate::read::inspect::dead_letters::{DeadLetterSearch, DeadLetters};

const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

impl ReadService {
    pub async fn dead_letters(&self, search: DeadLetterSearch) -> Result<DeadLetters, QueryError> {
        // Each read makes a Kafka client, with its threads and buffers, so only one runs at a time.
        static READERS: Semaphore = Semaphore::const_new(1);
        let instance = self.instance()?;
        let Ok(Ok(permit)) = tokio::time::timeout(QUEUE_TIMEOUT, READERS.acquire()).await else {
            return Err(QueryError::unavailable("too many requests are waiting to list dead letters"));
        };
        let read = move || {
            let dead_letters = search.run(&instance);
            drop(permit);
            dead_letters
        };
        Lane::Broker.run(read).await?
    }
}
