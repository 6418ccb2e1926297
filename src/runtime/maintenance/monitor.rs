//! Keeps asking Kafka about the topics. Nothing else here can block, so a long wait means that Kafka is away.

use std::sync::Arc;
use std::time::Duration;

use crate::runtime::clock::Every;
use crate::runtime::lifecycle::Lifecycle;
use crate::runtime::monitoring::health::Health;
use crate::runtime::topic_state::TopicState;
use crate::runtime::{Activity, Actor, Clock};

pub struct Monitor {
    topics: Arc<TopicState>,
    clock: Arc<dyn Clock>,
    health: Arc<Health>,
    lifecycle: Arc<Lifecycle>,
    ends: Every,
    settings: Every,
}

impl Monitor {
    pub fn new(topics: Arc<TopicState>, clock: Arc<dyn Clock>, health: Arc<Health>, lifecycle: Arc<Lifecycle>) -> Self {
        // The deployment has just read them.
        let settings = Every::seconds_from_now(30, &*clock);
        Self { topics, clock, health, lifecycle, ends: Every::seconds(2), settings }
    }
}

impl Actor for Monitor {
    fn step(&mut self) -> Activity {
        // A stop waits for Kafka only for as long as Kafka answers.
        if self.lifecycle.has_left() {
            return Activity::Finished;
        }
        if self.ends.is_due(&*self.clock) {
            let failure = self.topics.refresh_all_source_ends().err();
            let has_answered = failure.is_none();
            self.health.note_contact(self.clock.uptime(), failure.map(|failure| failure.to_string()));
            if has_answered
                && self.settings.is_due(&*self.clock)
                && let Err(failure) = self.topics.refresh_settings()
            {
                tracing::debug!("the topics' settings were not read again: {failure}");
            }
        }
        Activity::Idle(Duration::from_millis(500))
    }
}
