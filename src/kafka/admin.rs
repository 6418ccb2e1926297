//! Topics, offsets and groups, and the source of the other clients.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_executor::block_on;
use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::bindings::rd_kafka_admin_op_t as Operation;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, bindings as sys};

use super::alteration::alter_topic;
use super::clients::{AdminClients, CHANGE_TIMEOUT, TIMEOUT};
use super::config::KafkaConfig;
use super::creation::create_topics;
use super::error::classify;
use super::member::KafkaMember;
use super::producer::KafkaProducer;
use super::raw::{Owned, c_string, check, check_borrowed, offset_list, partition_list, slice, text};
use super::reader::KafkaReader;
use crate::broker::{
    Broker, BrokerError, GroupMember, MAX_RECORD_BYTES, Member, Partition, ProduceBatch, Producer, ProducerSettings,
    Reader, Result, TopicInfo, TopicSpec,
};

type Isolation = sys::rd_kafka_IsolationLevel_t;
const COMMITTED: Isolation = Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED;
const UNCOMMITTED: Isolation = Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED;

pub struct Kafka {
    config: KafkaConfig,
    clients: AdminClients,
    /// For writes outside any transaction. It is dropped after an error.
    plain_producer: Mutex<Option<KafkaProducer>>,
}

fn change_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(CHANGE_TIMEOUT)).operation_timeout(Some(CHANGE_TIMEOUT - TIMEOUT))
}

/// For a request that changes nothing.
fn query_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT))
}

impl Kafka {
    pub fn new(config: KafkaConfig) -> Result<Self> {
        Ok(Self { clients: AdminClients::new(config.clone())?, plain_producer: Mutex::default(), config })
    }

    pub fn delete_group(&self) -> Result<()> {
        let delete = |admin: &AdminClient<_>| block_on(admin.delete_groups(&[&self.config.group], &change_options()));
        let mut results = self.clients.call("delete the group", delete)?;
        match results.pop() {
            Some(Err((_, code))) if code != Code::GroupIdNotFound => Err(classify("delete the group", code, "")),
            _ => Ok(()),
        }
    }

    /// A broker describes topics from its own copy of the metadata, which lags. A dry run of creating them asks the
    /// controller. Where that is not allowed, the broker's word stands.
    fn confirm_absent(&self, topics: BTreeSet<&str>) -> Result<()> {
        if topics.is_empty() {
            return Ok(());
        }
        let dry_run = Vec::from_iter(topics.iter().map(|topic| NewTopic::new(topic, 1, TopicReplication::Fixed(1))));
        let ask =
            |admin: &AdminClient<_>| block_on(admin.create_topics(&dry_run, &change_options().validate_only(true)));
        for result in self.clients.call("look for topics", ask)? {
            match result {
                Err((topic, Code::TopicAlreadyExists)) => {
                    return Err(BrokerError::Unavailable(format!("topic {topic} has not reached every broker yet")));
                }
                Err((topic, code @ (Code::RequestTimedOut | Code::NotController))) => {
                    return Err(classify(&format!("look for topic {topic}"), code, ""));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn ask_bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let distinct = partitions.iter().collect();
        let starts = self.list_offsets(&distinct, Offset::Beginning, UNCOMMITTED)?;
        let ends = self.list_offsets(&distinct, Offset::End, UNCOMMITTED)?;
        let mut bounds = Vec::with_capacity(partitions.len());
        for partition in partitions {
            let key = (partition.topic.to_string(), partition.index);
            match (starts.get(&key), ends.get(&key)) {
                (Some(&start), Some(&end)) if (0..=end).contains(&start) => bounds.push(start..end),
                _ => return Err(BrokerError::Unavailable(format!("{partition} has no leader"))),
            }
        }
        Ok(bounds)
    }

    fn offset_of_each(&self, partitions: &[Partition], which: Offset, isolation: Isolation) -> Result<Vec<i64>> {
        let found = self.list_offsets(&partitions.iter().collect(), which, isolation);
        let found = found.inspect_err(|_| self.clients.start_afresh())?;
        let offset_of = |partition: &Partition| {
            let offset = found.get(&(partition.topic.to_string(), partition.index)).copied();
            offset.ok_or_else(|| BrokerError::Unavailable(format!("{partition} has no leader")))
        };
        partitions.iter().map(offset_of).collect()
    }

    fn list_offsets(
        &self,
        partitions: &BTreeSet<&Partition>,
        which: Offset,
        isolation: Isolation,
    ) -> Result<HashMap<(String, i32), i64>> {
        let list = partition_list(partitions.iter().map(|&partition| (partition, which)))?;
        // SAFETY: the list outlives the call, and the results are read while their event lives.
        unsafe {
            let answer = self.clients.request(
                "list offsets",
                Operation::RD_KAFKA_ADMIN_OP_LISTOFFSETS,
                |client, options, queue| {
                    _ = check("list offsets", sys::rd_kafka_AdminOptions_set_isolation_level(options, isolation));
                    sys::rd_kafka_ListOffsets(client, list.ptr(), options, queue);
                },
            )?;
            let mut count = 0;
            let infos = sys::rd_kafka_ListOffsets_result_infos(
                sys::rd_kafka_event_ListOffsets_result(answer.event.0),
                &raw mut count,
            );
            let mut offsets = HashMap::new();
            for &info in slice(infos, count) {
                let found = &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info);
                let topic = text(found.topic);
                let code = Code::from(found.err);
                if code != Code::NoError {
                    return Err(classify(&format!("list the offsets of {topic}"), code, ""));
                }
                offsets.insert((topic, found.partition), found.offset);
            }
            Ok(offsets)
        }
    }
}

impl Broker for Kafka {
    fn list_topics(&self) -> Result<Vec<String>> {
        self.clients.topic_names()
    }

    fn delete_topics(&self, topics: &[&str]) -> Result<()> {
        let results =
            self.clients.call("delete topics", |admin| block_on(admin.delete_topics(topics, &change_options())))?;
        for result in results {
            if let Err((topic, code)) = result {
                return Err(classify(&format!("delete topic {topic}"), code, ""));
            }
        }
        Ok(())
    }

    fn create_topics(&self, topics: &[TopicSpec]) -> Result<()> {
        create_topics(&self.clients, topics)
    }

    fn describe_topics(&self, topics: &[Arc<str>]) -> Result<Vec<Option<TopicInfo>>> {
        let names: BTreeSet<_> = topics.iter().map(|topic| c_string(topic)).collect();
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let mut found = HashMap::new();
        // SAFETY: the names outlive the collection, and the results are read while their event lives.
        unsafe {
            let collection = Owned(
                sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len()),
                sys::rd_kafka_TopicCollection_destroy,
            );
            let answer = self.clients.request(
                "describe topics",
                Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
                |client, options, queue| {
                    sys::rd_kafka_DescribeTopics(client, collection.0, options, queue);
                },
            )?;
            let mut count = 0;
            let descriptions = sys::rd_kafka_DescribeTopics_result_topics(
                sys::rd_kafka_event_DescribeTopics_result(answer.event.0),
                &raw mut count,
            );
            for &description in slice(descriptions, count) {
                let name = text(sys::rd_kafka_TopicDescription_name(description));
                let error = sys::rd_kafka_TopicDescription_error(description);
                if error.is_null() || Code::from(sys::rd_kafka_error_code(error)) != Code::UnknownTopicOrPartition {
                    check_borrowed(&format!("describe topic {name}"), error)?;
                    let mut partitions = 0;
                    sys::rd_kafka_TopicDescription_partitions(description, &raw mut partitions);
                    let id = text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(description)));
                    found.insert(name, TopicInfo { id, partitions: partitions as u32 });
                }
            }
        }
        let absent = topics.iter().map(|topic| &**topic).filter(|topic| !found.contains_key(*topic));
        self.confirm_absent(absent.collect())?;
        Ok(topics.iter().map(|topic| found.get(&**topic).cloned()).collect())
    }

    fn topic_configs(&self, topics: &[Arc<str>]) -> Result<Vec<BTreeMap<String, String>>> {
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        // librdkafka refuses a request that names a topic twice.
        let distinct = BTreeSet::from_iter(topics);
        let resources: Vec<_> = distinct.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        let describe = |admin: &AdminClient<_>| block_on(admin.describe_configs(&resources, &query_options()));
        let mut configs = BTreeMap::new();
        for (topic, result) in distinct.into_iter().zip(self.clients.call("describe topic settings", describe)?) {
            let entries = match result {
                Ok(resource) => resource.entries,
                Err(Code::TopicAuthorizationFailed) => Vec::new(),
                Err(code) => return Err(classify(&format!("describe the settings of topic {topic}"), code, "")),
            };
            let settings = entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?)));
            configs.insert(topic, BTreeMap::from_iter(settings));
        }
        Ok(topics.iter().map(|topic| configs[topic].clone()).collect())
    }

    fn alter_topic(&self, topic: &str, key: &str, value: &str) -> Result<()> {
        alter_topic(&self.clients, topic, key, value)
    }

    fn bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        self.ask_bounds(partitions).inspect_err(|_| self.clients.start_afresh())
    }

    fn stable_ends(&self, partitions: &[Partition]) -> Result<Vec<i64>> {
        self.offset_of_each(partitions, Offset::End, COMMITTED)
    }

    fn offsets_at(&self, partitions: &[Partition], millis: i64) -> Result<Vec<Option<i64>>> {
        let offsets = self.offset_of_each(partitions, Offset::Offset(millis), UNCOMMITTED)?;
        Ok(offsets.into_iter().map(|offset| (offset >= 0).then_some(offset)).collect())
    }

    fn trim(&self, offsets: &[(Partition, i64)]) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let offsets = offset_list(offsets)?;
        self.clients.call("delete records", |admin| {
            let trimmed = block_on(admin.delete_records(&offsets, &change_options()))?;
            for result in trimmed.elements() {
                result.error()?;
            }
            Ok(())
        })
    }

    fn append(&self, batch: ProduceBatch) -> Result<()> {
        let mut plain_producer = self.plain_producer.lock();
        let producer = match plain_producer.take() {
            Some(producer) => producer,
            None => KafkaProducer::new(&self.config, None, ProducerSettings::USUAL)?,
        };
        producer.write(&[batch])?;
        *plain_producer = Some(producer);
        Ok(())
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(KafkaReader::new(&self.config, self.round_trip())?))
    }

    fn round_trip(&self) -> Duration {
        self.clients.round_trip()
    }

    fn producer(&self, transactional_id: &str, settings: ProducerSettings) -> Result<Box<dyn Producer>> {
        Ok(Box::new(KafkaProducer::new(&self.config, Some(transactional_id), settings)?))
    }

    fn max_record_bytes(&self) -> usize {
        self.config.number("message.max.bytes").unwrap_or(MAX_RECORD_BYTES)
    }

    /// Each needs connections of its own, so they go side by side.
    fn fence(&self, transactional_ids: &[String]) -> Result<()> {
        std::thread::scope(|scope| {
            let fences: Vec<_> = transactional_ids
                .iter()
                .map(|id| scope.spawn(|| self.producer(id, ProducerSettings::USUAL).map(drop)))
                .collect();
            for fence in fences {
                match fence.join() {
                    Ok(result) => result?,
                    Err(panic) => std::panic::resume_unwind(panic),
                }
            }
            Ok(())
        })
    }

    fn join(&self, instance: &str, topics: [&str; 2]) -> Result<Box<dyn Member>> {
        Ok(Box::new(KafkaMember::new(&self.config, instance, topics)?))
    }

    fn group_members(&self) -> Result<Vec<GroupMember>> {
        let group = c_string(&self.config.group);
        let mut members = Vec::new();
        // SAFETY: the name outlives the call, and the results are read while their event lives.
        unsafe {
            let answer = self.clients.request(
                "describe the group",
                Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS,
                |client, options, queue| {
                    sys::rd_kafka_DescribeConsumerGroups(client, [group.as_ptr()].as_mut_ptr(), 1, options, queue);
                },
            )?;
            let mut count = 0;
            let groups = sys::rd_kafka_DescribeConsumerGroups_result_groups(
                sys::rd_kafka_event_DescribeConsumerGroups_result(answer.event.0),
                &raw mut count,
            );
            for &group in slice(groups, count) {
                check_borrowed(
                    &format!("describe group {}", self.config.group),
                    sys::rd_kafka_ConsumerGroupDescription_error(group),
                )
                .inspect_err(|_| self.clients.start_afresh())?;
                for index in 0..sys::rd_kafka_ConsumerGroupDescription_member_count(group) {
                    let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
                    let instance = text(sys::rd_kafka_MemberDescription_group_instance_id(member));
                    members.push(GroupMember {
                        member: text(sys::rd_kafka_MemberDescription_consumer_id(member)),
                        instance,
                    });
                }
            }
        }
        Ok(members)
    }
}
