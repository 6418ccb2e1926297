//! What an instance knows of its topics: what the broker says of them, and what its refusals have shown.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use typed_index_collections::TiVec;

use super::Clock;
use super::deploy::topic_settings;
use super::monitoring::arrivals::Arrivals;
use crate::broker::{Broker, Partition, Refusal, TopicInfo};
use crate::plan::{Plan, RelationId};
use crate::task::{End, Failure, TopicSettings};

/// What was learnt is forgotten after this, in case someone has raised a limit.
const LEARNT_LIMITS_TTL: Duration = Duration::from_secs(600);

pub type SourceTopics = BTreeMap<Arc<str>, TopicInfo>;

/// What Kafka last said of the topics.
pub struct TopicState {
    plan: Arc<Plan>,
    broker: Arc<dyn Broker>,
    clock: Arc<dyn Clock>,
    pub source_ends: Mutex<BTreeMap<Partition, End>>,
    /// Short of any open transaction. Only the topics that a round must catch up with have these.
    pub stable_ends: Mutex<BTreeMap<Partition, End>>,
    /// `None` for one that did not exist.
    pub source_topics: Mutex<BTreeMap<Arc<str>, Option<TopicInfo>>>,
    pub arrivals: Mutex<BTreeMap<Partition, Arrivals>>,
    known_settings: Mutex<KnownSettings>,
}

impl TopicState {
    pub fn new(plan: Arc<Plan>, broker: Arc<dyn Broker>, clock: Arc<dyn Clock>, settings: TopicSettings) -> Self {
        let known_settings = Mutex::new(KnownSettings::new(settings));
        Self {
            plan,
            broker,
            clock,
            source_ends: Mutex::default(),
            stable_ends: Mutex::default(),
            source_topics: Mutex::default(),
            arrivals: Mutex::default(),
            known_settings,
        }
    }

    pub fn source_topic_names(&self) -> TiVec<RelationId, Arc<str>> {
        self.plan.sources.iter().map(|source| source.topic.as_str().into()).collect()
    }

    /// Asks the broker about these topics, and gives those that exist. Workers start again if one has changed.
    pub fn describe_sources(&self, topics: &[Arc<str>]) -> Result<SourceTopics, Failure> {
        let described = Vec::from_iter(topics.iter().cloned().zip(self.broker.describe_topics(topics)?));
        self.source_topics.lock().extend(described.iter().cloned());
        Ok(described.into_iter().filter_map(|(topic, info)| Some((topic, info?))).collect())
    }

    pub fn refresh_all_source_ends(&self) -> Result<(), Failure> {
        let ends = self.refresh_source_ends(&self.source_topic_names().raw)?;
        let mut arrivals = self.arrivals.lock();
        for (partition, end) in ends {
            arrivals.entry(partition).or_default().note_end(end, self.clock.now_ms());
        }
        Ok(())
    }

    /// Asks the broker where these topics end now.
    pub fn refresh_source_ends(&self, topics: &[Arc<str>]) -> Result<Vec<(Partition, i64)>, Failure> {
        self.refresh(&self.source_ends, topics, |partitions| {
            Ok(self.broker.bounds(partitions)?.into_iter().map(|bounds| bounds.end).collect())
        })
    }

    pub fn refresh_stable_ends(&self, topics: &[Arc<str>]) -> Result<Vec<(Partition, i64)>, Failure> {
        self.refresh(&self.stable_ends, topics, |partitions| Ok(self.broker.stable_ends(partitions)?))
    }

    fn refresh(
        &self,
        known: &Mutex<BTreeMap<Partition, End>>,
        topics: &[Arc<str>],
        ask: impl FnOnce(&[Partition]) -> Result<Vec<i64>, Failure>,
    ) -> Result<Vec<(Partition, i64)>, Failure> {
        let seen_at_ms = self.clock.moment().now_ms;
        let infos = self.describe_sources(topics)?;
        if let Some(topic) = topics.iter().find(|topic| !infos.contains_key(*topic)) {
            return Err(Failure::Retry(format!("topic {topic} does not exist")));
        }
        let mut partitions = Vec::new();
        for (topic, info) in &infos {
            partitions.extend((0..info.partitions).map(|index| Partition::new(topic, index)));
        }
        let offsets = ask(&partitions)?;
        let ends = Vec::from_iter(partitions.into_iter().zip(offsets));
        let mut known = known.lock();
        // A topic that was created again can have fewer partitions.
        known.retain(|partition, _| !infos.contains_key(&partition.topic));
        known.extend(ends.iter().map(|(partition, offset)| (partition.clone(), End { offset: *offset, seen_at_ms })));
        Ok(ends)
    }

    /// The partitions that a source's topic was last seen to have.
    pub fn partitions_of(&self, source: RelationId) -> Vec<Partition> {
        let known = self.source_topics.lock();
        let Some((topic, Some(info))) = known.get_key_value(self.plan.sources[source].topic.as_str()) else {
            return Vec::new();
        };
        (0..info.partitions).map(|index| Partition::new(topic, index)).collect()
    }

    pub fn settings(&self) -> Arc<TopicSettings> {
        self.known_settings.lock().effective.clone()
    }

    pub fn refresh_settings(&self) -> Result<(), Failure> {
        let configured = topic_settings::read(&self.plan, &*self.broker)?;
        self.known_settings.lock().refresh(configured, &*self.clock);
        Ok(())
    }

    /// The refusal came under the settings in `used`. Says whether they have changed, so that another try can fare better.
    pub fn learn_from(&self, refusal: &Refusal, used: &TopicSettings) -> bool {
        // Without an answer there is still the refusal to go by.
        _ = self.refresh_settings();
        self.known_settings.lock().learn_from(refusal, used, &*self.clock)
    }
}

struct KnownSettings {
    configured: TopicSettings,
    /// Replaced only when it changes.
    effective: Arc<TopicSettings>,
    learnt_at: Duration,
}

impl KnownSettings {
    fn new(configured: TopicSettings) -> Self {
        Self { effective: Arc::new(configured.clone()), configured, learnt_at: Duration::ZERO }
    }

    /// Takes what the broker now says.
    fn refresh(&mut self, configured: TopicSettings, clock: &dyn Clock) {
        let may_forget = clock.uptime() > self.learnt_at + LEARNT_LIMITS_TTL && *self.effective != configured;
        if configured != self.configured || may_forget {
            *self = Self::new(configured);
        }
    }

    /// Says whether the settings now differ from those in `used`.
    fn learn_from(&mut self, refusal: &Refusal, used: &TopicSettings, clock: &dyn Clock) -> bool {
        if *self.effective != *used {
            return true;
        }
        let mut learnt = used.clone();
        learnt.limits.learn(refusal, clock.now_ms());
        if learnt == *used {
            return false;
        }
        self.effective = Arc::new(learnt);
        self.learnt_at = clock.uptime();
        true
    }
}
