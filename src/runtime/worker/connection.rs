//! What a worker needs of Kafka before a session can begin: its topics as they were, and a transactional producer.

use std::sync::Arc;
use std::time::Duration;

use super::pacing::Pacing;
use crate::broker::{Broker, Producer, ProducerSettings};
use crate::plan::Plan;
use crate::runtime::monitoring::health::Health;
use crate::runtime::topic_state::TopicState;
use crate::runtime::{Manifest, ManifestLog};
use crate::task::{Failure, TopicSettings};

/// A producer, and what it was made with.
pub struct SessionProducer {
    pub client: Box<dyn Producer>,
    pub settings: ProducerSettings,
}

/// A session lasts only as long as all of this holds.
pub struct Connection {
    pub producer: SessionProducer,
    pub topic_settings: Arc<TopicSettings>,
    /// How often Kafka had come back from a long silence when it was made.
    pub kafka_returns: u64,
    pub round_trip: Duration,
}

pub struct Connector {
    pub transactional_id: String,
    pub plan: Arc<Plan>,
    pub manifest: Arc<Manifest>,
    pub broker: Arc<dyn Broker>,
    pub topics: Arc<TopicState>,
    pub health: Arc<Health>,
}

impl Connector {
    /// Keeps the `previous` producer if its settings are still right.
    pub fn connect(&self, previous: Option<SessionProducer>, pacing: &Pacing) -> Result<Connection, Failure> {
        let kafka_returns = self.health.kafka_returns();
        self.manifest.verify_topics(&*self.broker).map_err(|failure| match failure {
            Failure::Fatal(_) if ManifestLog::is_past(&self.plan, &*self.broker) => {
                Failure::Retry("the topology has changed".to_owned())
            }
            failure => failure,
        })?;
        let topic_settings = self.topics.settings();
        let wanted = ProducerSettings {
            batch_bytes: topic_settings.limits.batch_bytes(),
            transaction_timeout: pacing.transaction_timeout(),
        };
        let producer = match previous.filter(|producer| producer.settings == wanted) {
            Some(producer) => producer,
            None => SessionProducer { client: self.broker.producer(&self.transactional_id, wanted)?, settings: wanted },
        };
        Ok(Connection { producer, topic_settings, kafka_returns, round_trip: self.broker.round_trip() })
    }

    /// Ends the worker's open transaction, if Kafka can be reached.
    pub fn fence(&self) {
        _ = self.broker.fence(std::slice::from_ref(&self.transactional_id));
    }
}
