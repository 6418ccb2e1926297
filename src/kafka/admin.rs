//! Topics, offsets and groups, and the source of the other clients.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_executor::block_on;
use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::bindings::rd_kafka_admin_op_t as Operation;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, bindings as sys};

use super::config::KafkaConfig;
use super::error::{Context, classify, failed};
use super::member::KafkaMember;
use super::producer::KafkaProducer;
use super::raw::{Owned, c_string, check, check_borrowed, offset_list, partition_list, slice, text};
use super::reader::KafkaReader;
use crate::broker::{
    Broker, BrokerError, GroupMember, Member, Parcel, Partition, Producer, Reader, Result, TopicInfo, TopicSpec,
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// How often a request that has no answer yet looks for the reason.
const CHECK_MS: i32 = 250;

pub struct Kafka {
    config: KafkaConfig,
    clients: Mutex<Arc<Clients>>,
    appender: Mutex<Option<KafkaProducer>>,
}

struct Clients {
    admin: AdminClient<Context>,
    /// For the calls that the wrapper lacks. Unlike the admin client, it can be polled for its errors.
    client: BaseConsumer<Context>,
}

/// An event must not outlive its client.
struct Answer {
    event: Owned<sys::rd_kafka_event_t>,
    _clients: Arc<Clients>,
}

impl Clients {
    fn new(config: &KafkaConfig) -> Result<Arc<Self>> {
        let config = config.client(&[]);
        Ok(Arc::new(Self {
            admin: config.create_with_context(Context::default()).map_err(failed("make a Kafka client"))?,
            client: config.create_with_context(Context::default()).map_err(failed("make a Kafka client"))?,
        }))
    }

    /// What has gone wrong with the connections since this was last asked.
    fn trouble(&self, config: &KafkaConfig) -> Option<BrokerError> {
        while self.client.poll(Duration::from_millis(5)).is_some() {}
        self.client.context().take(&format!("reach Kafka at {}", config.brokers))
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT * 6)).operation_timeout(Some(TIMEOUT * 5))
}

impl Kafka {
    pub fn new(config: KafkaConfig) -> Result<Self> {
        Ok(Self { clients: Mutex::new(Clients::new(&config)?), appender: Mutex::default(), config })
    }

    fn clients(&self) -> Arc<Clients> {
        self.clients.lock().clone()
    }

    /// librdkafka would go on asking the controller or leader that it has cached, long after that broker has died.
    fn start_afresh(&self) {
        if let Ok(fresh) = Clients::new(&self.config) {
            // Closing takes a while, so it is done outside the lock.
            let stale = std::mem::replace(&mut *self.clients.lock(), fresh);
            drop(stale);
        }
    }

    fn admin<T>(&self, doing: &str, call: impl FnOnce(&AdminClient<Context>) -> KafkaResult<T>) -> Result<T> {
        call(&self.clients().admin).map_err(failed(doing)).inspect_err(|_| self.start_afresh())
    }

    pub fn topic_names(&self) -> Result<Vec<String>> {
        let clients = self.clients();
        let metadata = clients.client.fetch_metadata(None, TIMEOUT);
        let metadata =
            metadata.map_err(|error| clients.trouble(&self.config).unwrap_or_else(|| failed("list topics")(error)))?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    pub fn delete_topics(&self, topics: &[&str]) -> Result<()> {
        let results = self.admin("delete topics", |admin| block_on(admin.delete_topics(topics, &options())))?;
        results.into_iter().try_for_each(|result| {
            result.map(drop).map_err(|(topic, code)| classify(&format!("delete topic {topic}"), code, ""))
        })
    }

    pub fn delete_group(&self) -> Result<()> {
        match self
            .admin("delete the group", |admin| block_on(admin.delete_groups(&[&self.config.group], &options())))?
            .pop()
        {
            Some(Err((_, code))) if code != Code::GroupIdNotFound => Err(classify("delete the group", code, "")),
            _ => Ok(()),
        }
    }

    /// Makes an admin request, and waits for the event that answers it.
    fn request(
        &self,
        doing: &str,
        operation: Operation,
        send: impl FnOnce(*mut sys::rd_kafka_t, *mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
    ) -> Result<Answer> {
        let (clients, mut cause) = (self.clients(), None);
        let (client, timeout_ms) = (clients.client.client().native_ptr(), TIMEOUT.as_millis() as i32);
        // SAFETY: the client outlives the queue and the options, and a non-null event is ours to destroy.
        let (code, detail) = unsafe {
            let queue = Owned(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy);
            let options = Owned(sys::rd_kafka_AdminOptions_new(client, operation), sys::rd_kafka_AdminOptions_destroy);
            let mut unused = [0; 128];
            sys::rd_kafka_AdminOptions_set_request_timeout(options.0, timeout_ms, unused.as_mut_ptr(), unused.len());
            send(client, options.0, queue.0);
            let mut event = Owned(std::ptr::null_mut(), sys::rd_kafka_event_destroy);
            for _ in 0..2 * timeout_ms / CHECK_MS {
                event.0 = sys::rd_kafka_queue_poll(queue.0, CHECK_MS);
                if !event.0.is_null() {
                    break;
                }
                cause = clients.trouble(&self.config).or(cause);
                if let Some(refusal @ BrokerError::Refused(_)) = cause {
                    return Err(refusal);
                }
            }
            match (!event.0.is_null()).then(|| Code::from(sys::rd_kafka_event_error(event.0))) {
                Some(Code::NoError) => return Ok(Answer { event, _clients: clients.clone() }),
                Some(code) => (code, text(sys::rd_kafka_event_error_string(event.0))),
                None => (Code::OperationTimedOut, String::new()),
            }
        };
        self.start_afresh();
        let cause = clients.trouble(&self.config).or(cause);
        Err(cause.unwrap_or_else(|| classify(&format!("{doing} at {}", self.config.brokers), code, &detail)))
    }

    /// A broker describes topics from its own copy of the metadata, which lags. A dry run of creating them asks the
    /// controller. Where that is not allowed, the broker's word stands.
    fn confirm_absent(&self, topics: BTreeSet<&str>) -> Result<()> {
        if topics.is_empty() {
            return Ok(());
        }
        let dry_run = Vec::from_iter(topics.iter().map(|topic| NewTopic::new(topic, 1, TopicReplication::Fixed(1))));
        let ask = |admin: &AdminClient<_>| block_on(admin.create_topics(&dry_run, &options().validate_only(true)));
        self.admin("look for topics", ask)?.into_iter().try_for_each(|result| match result {
            Err((topic, Code::TopicAlreadyExists)) => {
                Err(BrokerError::Unavailable(format!("topic {topic} has not reached every broker yet")))
            }
            Err((topic, code @ (Code::RequestTimedOut | Code::NotController))) => {
                Err(classify(&format!("look for topic {topic}"), code, ""))
            }
            _ => Ok(()),
        })
    }

    fn ask_bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let distinct = partitions.iter().collect();
        let (starts, ends) =
            (self.list_offsets(&distinct, Offset::Beginning)?, self.list_offsets(&distinct, Offset::End)?);
        let bounds = partitions.iter().map(|partition| {
            let key = (partition.topic.to_string(), partition.index);
            let bounds = starts
                .get(&key)
                .zip(ends.get(&key))
                .map(|(start, end)| *start..*end)
                .filter(|bounds| (0..=bounds.end).contains(&bounds.start));
            bounds.ok_or_else(|| BrokerError::Unavailable(format!("{partition} has no leader")))
        });
        bounds.collect()
    }

    fn list_offsets(&self, partitions: &BTreeSet<&Partition>, which: Offset) -> Result<HashMap<(String, i32), i64>> {
        let list = partition_list(partitions.iter().map(|&partition| (partition, which)))?;
        // SAFETY: the list outlives the call, and the results are read while their event lives.
        unsafe {
            let answer =
                self.request("list offsets", Operation::RD_KAFKA_ADMIN_OP_LISTOFFSETS, |client, options, queue| {
                    let uncommitted = sys::rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED;
                    _ = check("list offsets", sys::rd_kafka_AdminOptions_set_isolation_level(options, uncommitted));
                    sys::rd_kafka_ListOffsets(client, list.ptr(), options, queue);
                })?;
            let mut count = 0;
            let infos = sys::rd_kafka_ListOffsets_result_infos(
                sys::rd_kafka_event_ListOffsets_result(answer.event.0),
                &raw mut count,
            );
            let found =
                slice(infos, count).iter().map(|&info| &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info));
            found
                .map(|found| match Code::from(found.err) {
                    Code::NoError => Ok(((text(found.topic), found.partition), found.offset)),
                    code => Err(classify(&format!("list the offsets of {}", text(found.topic)), code, "")),
                })
                .collect()
        }
    }
}

impl Broker for Kafka {
    fn create_topics(&self, topics: &[TopicSpec]) -> Result<()> {
        if topics.is_empty() {
            return Ok(());
        }
        let new_topics = topics.iter().map(|spec| {
            let topic = NewTopic::new(
                &spec.name,
                spec.partitions as i32,
                TopicReplication::Fixed(self.config.replication_factor.unwrap_or(-1)),
            );
            spec.config.iter().fold(topic, |topic, (key, value)| topic.set(key, value))
        });
        for result in self.admin("create topics", |admin| {
            block_on(admin.create_topics(&new_topics.collect::<Vec<_>>(), &options()))
        })? {
            if let Err((topic, code)) = result
                && code != Code::TopicAlreadyExists
            {
                return Err(classify(&format!("create topic {topic}"), code, ""));
            }
        }
        Ok(())
    }

    fn describe_topics(&self, topics: &[Arc<str>]) -> Result<Vec<Option<TopicInfo>>> {
        let names: BTreeSet<_> = topics.iter().map(|topic| c_string(topic)).collect();
        let (mut pointers, mut found): (Vec<_>, _) = (names.iter().map(|name| name.as_ptr()).collect(), HashMap::new());
        // SAFETY: the names outlive the collection, and the results are read while their event lives.
        unsafe {
            let collection = Owned(
                sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len()),
                sys::rd_kafka_TopicCollection_destroy,
            );
            let answer = self.request(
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
                let (name, error) = (
                    text(sys::rd_kafka_TopicDescription_name(description)),
                    sys::rd_kafka_TopicDescription_error(description),
                );
                if error.is_null() || Code::from(sys::rd_kafka_error_code(error)) != Code::UnknownTopicOrPartition {
                    check_borrowed(&format!("describe topic {name}"), error)?;
                    let mut partitions = 0;
                    sys::rd_kafka_TopicDescription_partitions(description, &raw mut partitions);
                    let id = text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(description)));
                    found.insert(name, TopicInfo { id, partitions: partitions as u32 });
                }
            }
        }
        self.confirm_absent(topics.iter().map(|topic| &**topic).filter(|topic| !found.contains_key(*topic)).collect())?;
        Ok(topics.iter().map(|topic| found.get(&**topic).cloned()).collect())
    }

    fn topic_configs(&self, topics: &[Arc<str>]) -> Result<Vec<BTreeMap<String, String>>> {
        let resources: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        let results =
            self.admin("describe topic settings", |admin| block_on(admin.describe_configs(&resources, &options())))?;
        let configs = results.into_iter().map(|result| {
            let entries = result.map_err(|code| classify("describe topic settings", code, ""))?.entries;
            Ok(entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect())
        });
        configs.collect()
    }

    fn bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>> {
        self.ask_bounds(partitions).inspect_err(|_| self.start_afresh())
    }

    fn trim(&self, offsets: &[(Partition, i64)]) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let offsets = offset_list(offsets)?;
        self.admin("delete records", |admin| {
            block_on(admin.delete_records(&offsets, &options()))?
                .elements()
                .iter()
                .try_for_each(|result| result.error())
        })
    }

    fn append(&self, parcel: Parcel) -> Result<()> {
        let mut appender = self.appender.lock();
        let producer = appender.take().map_or_else(|| KafkaProducer::new(&self.config, None), Ok)?;
        producer.write(&[parcel])?;
        *appender = Some(producer);
        Ok(())
    }

    fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(KafkaReader::new(&self.config)?))
    }

    fn producer(&self, transactional_id: &str) -> Result<Box<dyn Producer>> {
        Ok(Box::new(KafkaProducer::new(&self.config, Some(transactional_id))?))
    }

    /// Each needs connections of its own, so they go side by side.
    fn fence(&self, transactional_ids: &[String]) -> Result<()> {
        std::thread::scope(|scope| {
            let fences: Vec<_> =
                transactional_ids.iter().map(|id| scope.spawn(|| self.producer(id).map(drop))).collect();
            fences
                .into_iter()
                .try_for_each(|fence| fence.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn join(&self, instance: &str, topics: [&str; 2]) -> Result<Box<dyn Member>> {
        Ok(Box::new(KafkaMember::new(&self.config, instance, topics)?))
    }

    fn group_members(&self) -> Result<Vec<GroupMember>> {
        let (group, mut members) = (c_string(&self.config.group), Vec::new());
        // SAFETY: the name outlives the call, and the results are read while their event lives.
        unsafe {
            let answer = self.request(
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
                )?;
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
