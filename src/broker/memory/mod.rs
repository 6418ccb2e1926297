//! A broker in memory, for `test`, `replay` and the simulation. Its clock moves only when told.

mod clients;
mod cluster;
mod group;
#[cfg(test)]
mod loading;
mod log;
mod validation;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use self::clients::{MemoryMember, MemoryProducer, MemoryReader};
#[cfg(test)]
use self::cluster::ProducerState;
use self::cluster::{Cluster, Topic, missing};
use self::log::{Log, Stored};
use super::{
    Broker, GroupMember, Member, NO_TOPIC_ID, Partition, ProduceBatch, Producer, ProducerSettings, Reader, Result,
    TopicInfo, TopicSpec,
};
use crate::row::BATCH_ROWS;

#[derive(Clone)]
pub struct MemoryBroker(Arc<Mutex<Cluster>>);

impl Default for MemoryBroker {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Cluster { poll_limit: BATCH_ROWS, ..Cluster::default() })))
    }
}

impl MemoryBroker {
    /// A topic's committed records, one partition after another.
    pub fn committed(&self, topic: &str) -> Vec<Arc<Stored>> {
        let cluster = self.0.lock();
        let logs = cluster.topics.get(topic).into_iter().flat_map(|topic| &topic.logs);
        logs.flat_map(|log| log.read(log.bounds().start, usize::MAX).0).collect()
    }

    /// Frees every record. Offsets go on from where they were.
    pub fn discard_all(&self) {
        for log in self.0.lock().topics.values_mut().flat_map(|topic| &mut topic.logs) {
            log.trim(log.bounds().end);
        }
    }
}

#[cfg(test)]
impl MemoryBroker {
    /// Sets the clock, which expires silent members and abandoned transactions.
    pub fn set_time(&self, now_ms: i64) {
        self.0.lock().group.expire(now_ms);
        self.set_transaction_time(now_ms);
    }

    /// Sets the clock after a slow call, during which members have kept up their heartbeats.
    pub fn wait(&self, now_ms: i64) {
        let waited_ms = now_ms - self.0.lock().now_ms;
        self.0.lock().group.excuse(waited_ms);
        self.set_transaction_time(now_ms);
    }

    fn set_transaction_time(&self, now_ms: i64) {
        let mut cluster = self.0.lock();
        cluster.now_ms = now_ms;
        let is_overdue = |state: &ProducerState| {
            state.open.as_ref().is_some_and(|open| now_ms - open.began_at_ms > state.timeout_ms)
        };
        let overdue: Vec<String> =
            cluster.producers.iter().filter(|(_, state)| is_overdue(state)).map(|(id, _)| id.clone()).collect();
        for id in &overdue {
            cluster.fence(id);
        }
    }

    /// The most records that a poll gives from one partition.
    pub fn set_poll_limit(&self, records: usize) {
        self.0.lock().poll_limit = records;
    }

    pub fn stall(&self, topic: Option<&str>) {
        self.0.lock().stalled = topic.map(str::to_owned);
    }

    /// Runs the log cleaner on the compacted topics with this prefix.
    pub fn compact(&self, prefix: &str, drop_tombstones: bool) {
        for (name, topic) in &mut self.0.lock().topics {
            if name.starts_with(prefix) && topic.config["cleanup.policy"].contains("compact") {
                for log in &mut topic.logs {
                    log.compact(drop_tombstones);
                }
            }
        }
    }

    /// A topic's committed records by partition, with those that an open transaction still hides.
    pub fn partitions(&self, topic: &str) -> Vec<Vec<Arc<Stored>>> {
        self.0.lock().topics[topic].logs.iter().map(|log| log.ever_committed().collect()).collect()
    }

    /// Puts a record back as a transaction left it: at its offset, with room for a marker after it.
    pub fn load(&self, partition: &Partition, offset: i64, record: super::ProducerRecord) {
        self.0.lock().log(partition).expect("the topic exists").load(offset, record);
    }

    pub fn topic_names(&self) -> Vec<String> {
        self.list_topics().expect("it cannot fail")
    }

    pub fn delete_topic(&self, topic: &str) {
        self.0.lock().topics.remove(topic);
    }

    pub fn set_topic_config(&self, topic: &str, key: &str, value: &str) {
        self.0.lock().topics.get_mut(topic).expect("the topic exists").config.insert(key.to_owned(), value.to_owned());
    }

    pub fn set_has_topic_ids(&self, has_ids: bool) {
        self.0.lock().hides_topic_ids = !has_ids;
    }

    pub fn add_partition(&self, topic: &str) {
        self.0.lock().topics.get_mut(topic).expect("the topic exists").logs.push(Log::default());
    }
}

impl Broker for MemoryBroker {
    fn list_topics(&self) -> Result<Vec<String>> {
        Ok(self.0.lock().topics.keys().map(ToString::to_string).collect())
    }

    fn delete_topics(&self, topics: &[&str]) -> Result<()> {
        self.0.lock().topics.retain(|name, _| !topics.contains(&&**name));
        Ok(())
    }

    fn create_topics(&self, topics: &[TopicSpec]) -> Result<()> {
        let mut cluster = self.0.lock();
        for spec in topics {
            cluster.topics_created += 1;
            let mut config = spec.config.clone();
            config.extend(spec.tuning.clone());
            config.entry("cleanup.policy".to_owned()).or_insert_with(|| "delete".to_owned());
            let logs = (0..spec.partitions).map(|_| Log::default()).collect();
            let topic = Topic { id: cluster.topics_created.to_string(), config, logs };
            cluster.topics.entry(spec.name.clone()).or_insert(topic);
        }
        Ok(())
    }

    fn describe_topics(&self, topics: &[Arc<str>]) -> Result<Vec<Option<TopicInfo>>> {
        let cluster = self.0.lock();
        let info = |topic: &Topic| TopicInfo {
            id: if cluster.hides_topic_ids { NO_TOPIC_ID.to_owned() } else { topic.id.clone() },
            partitions: topic.logs.len() as u32,
        };
        Ok(topics.iter().map(|name| cluster.topics.get(name).map(info)).collect())
    }

    fn topic_configs(&self, topics: &[Arc<str>]) -> Result<Vec<BTreeMap<String, String>>> {
        let cluster = self.0.lock();
        topics.iter().map(|name| Ok(cluster.topics.get(name).ok_or_else(|| missing(name))?.config.clone())).collect()
    }

    fn alter_topic(&self, topic: &str, key: &str, value: &str) -> Result<()> {
        let mut cluster = self.0.lock();
        cluster.topics.get_mut(topic).ok_or_else(|| missing(topic))?.config.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    fn bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        let mut cluster = self.0.lock();
        partitions.iter().map(|partition| Ok(cluster.log(partition)?.bounds())).collect()
    }

    fn stable_ends(&self, partitions: &[Partition]) -> Result<Vec<i64>> {
        let mut cluster = self.0.lock();
        partitions.iter().map(|partition| Ok(cluster.log(partition)?.stable_end())).collect()
    }

    fn offsets_at(&self, partitions: &[Partition], millis: i64) -> Result<Vec<Option<i64>>> {
        let mut cluster = self.0.lock();
        partitions.iter().map(|partition| Ok(cluster.log(partition)?.offset_at(millis))).collect()
    }

    fn trim(&self, offsets: &[(Partition, i64)]) -> Result<()> {
        let mut cluster = self.0.lock();
        for (partition, offset) in offsets {
            cluster.log(partition)?.trim(*offset);
        }
        Ok(())
    }

    fn append(&self, batch: ProduceBatch) -> Result<()> {
        self.0.lock().write(batch, 1, None, &mut Vec::new()).map(drop)
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(MemoryReader::new(self.0.clone())))
    }

    fn producer(&self, transactional_id: &str, settings: ProducerSettings) -> Result<Box<dyn Producer>> {
        let id = transactional_id.to_owned();
        let mut cluster = self.0.lock();
        let epoch = cluster.fence(&id);
        cluster.producers.entry(id.clone()).or_default().timeout_ms = settings.transaction_timeout.as_millis() as i64;
        Ok(Box::new(MemoryProducer { cluster: self.0.clone(), id, epoch, batch_bytes: settings.batch_bytes }))
    }

    fn join(&self, instance: &str, _topics: [&str; 2]) -> Result<Box<dyn Member>> {
        Ok(Box::new(MemoryMember::new(self.0.clone(), instance)))
    }

    fn group_members(&self) -> Result<Vec<GroupMember>> {
        Ok(self.0.lock().group.members())
    }
}
