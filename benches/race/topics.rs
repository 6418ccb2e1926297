//! What a race asks of the broker.

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::BaseConsumer;
use rdkafka::{Offset, TopicPartitionList};

use crate::events::PARTITIONS;
use crate::harness::{PATIENCE, await_leader, brokers, client_config};

pub struct Topics(AdminClient<DefaultClientContext>);

impl Topics {
    pub fn new() -> Self {
        Self(client_config(&brokers(), &[]).create().unwrap())
    }

    pub fn named(&self, prefix: &str) -> Vec<String> {
        let metadata = self.0.inner().fetch_metadata(None, PATIENCE).unwrap();
        let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
        names.filter(|name| name.starts_with(prefix)).collect()
    }

    /// Its records have old timestamps, so Kafka's usual retention would delete them within minutes.
    pub fn create(&self, topic: &str) {
        self.create_with(topic, "retention.ms", "-1");
    }

    pub fn create_compacted(&self, topic: &str) {
        self.create_with(topic, "cleanup.policy", "compact");
    }

    fn create_with(&self, topic: &str, key: &str, value: &str) {
        let new = [NewTopic::new(topic, PARTITIONS, TopicReplication::Fixed(1)).set(key, value)];
        futures_executor::block_on(self.0.create_topics(&new, &AdminOptions::new())).unwrap().remove(0).unwrap();
        await_leader(&client_config(&brokers(), &[]), topic, PARTITIONS - 1);
    }

    /// So that the broker does not compact one run's topics during the next.
    pub fn delete(&self, prefix: &str) {
        let names = self.named(prefix);
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        if !names.is_empty() {
            futures_executor::block_on(self.0.delete_topics(&names, &AdminOptions::new())).unwrap();
        }
    }

    /// The sum of the partitions' ends.
    pub fn ends(&self, topics: &[String]) -> i64 {
        let end = |topic: &String, partition| self.0.inner().fetch_watermarks(topic, partition, PATIENCE).unwrap().1;
        topics.iter().flat_map(|topic| (0..PARTITIONS).map(move |partition| end(topic, partition))).sum()
    }
}

/// Every partition of these topics, from its start.
pub fn partitions(topics: &[String]) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    topics.iter().for_each(|topic| list.add_partition_range(topic, 0, PARTITIONS - 1));
    list.set_all_offsets(Offset::Beginning).unwrap();
    list
}

/// A consumer that sees only what is committed.
pub fn consumer(group: &str) -> BaseConsumer {
    let settings = [
        ("group.id", group),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("fetch.wait.max.ms", "100"),
        ("fetch.queue.backoff.ms", "2"),
    ];
    client_config(&brokers(), &settings).create().unwrap()
}
