//! What the engine needs of Kafka: partitioned logs, transactions and a group.
//!
//! One contract suite runs against both implementations, so that [`memory`] cannot drift.

mod limits;
pub mod memory;
mod partitioner;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use limits::{TopicLimits, WriteLimits};
pub use partitioner::{murmur2, partition_for};

/// The most that managed Kafka services commonly allow.
pub const MAX_RECORD_BYTES: usize = 8 << 20;
/// The most that a batch which is read may decompress to.
pub const MAX_BATCH_BYTES: usize = 128 << 20;

/// What a poll usually gives at most. A few records of the repartition topic can hold a commit's worth of keys.
pub const POLL_BYTES: usize = 512 << 10;

/// Sorted by what the caller must do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BrokerError {
    /// Try again with new clients. After a commit, the outcome is unknown.
    #[error("{0}")]
    Unavailable(String),
    /// Someone must correct a setting, a credential or an ACL.
    #[error("{0}")]
    Refused(String),
    /// The transaction is lost. Try again without the record, or in smaller batches.
    #[error("{0}")]
    RecordRefused(Box<Refusal>),
    /// The reader has passed over these offsets, and can go on.
    #[error("the batch at offsets {} to {} of {partition} is damaged, or decompresses to over {} MiB", offsets.start, offsets.end - 1, MAX_BATCH_BYTES >> 20)]
    UnreadableBatch { partition: Partition, offsets: Range<i64> },
}

/// A topic's answer to records that it will never take as they were sent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("topic {topic} refused a record of {} bytes: {reason}", record.size())]
pub struct Refusal {
    pub topic: Arc<str>,
    pub cause: RefusalCause,
    pub reason: String,
    /// The largest of the records that failed.
    pub record: ProducerRecord,
    /// The size of them all. A batch fails as a whole, so some may have had no fault.
    pub failed_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefusalCause {
    Size,
    Timestamp,
    /// Such as no key for a compacted topic, or a broker's own validation.
    Content,
}

pub type Result<T> = std::result::Result<T, BrokerError>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: &Arc<str>, index: impl TryInto<i32>) -> Self {
        Self { topic: topic.clone(), index: index.try_into().unwrap_or(i32::MAX) }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.topic, self.index)
    }
}

pub type Headers = Vec<(String, Option<Vec<u8>>)>;

pub trait Record {
    fn offset(&self) -> i64;
    /// Milliseconds since the epoch.
    fn timestamp(&self) -> Option<i64>;
    fn key(&self) -> Option<&[u8]>;
    fn value(&self) -> Option<&[u8]>;
    fn headers(&self) -> Headers;
    /// The value of the last header of this name, without copying any.
    fn last_header(&self, name: &CStr) -> Option<&[u8]>;
}

/// Committed records of one partition, in order.
pub struct FetchedBatch<'a> {
    pub partition: &'a Partition,
    pub records: Vec<&'a dyn Record>,
    /// Everything before this has been read. Markers, aborted records and compacted gaps take
    /// offsets too, so it can lie well past the last record, and can move with no record at all.
    pub next: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ProducerRecord {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    /// By default, the time of sending.
    pub timestamp: Option<i64>,
    pub headers: Headers,
}

impl ProducerRecord {
    pub fn new(key: Option<Vec<u8>>, value: Option<Vec<u8>>) -> Self {
        Self { key, value, ..Self::default() }
    }

    /// With its headers, but not its timestamp.
    pub fn copy_of(record: &dyn Record) -> Self {
        Self {
            headers: record.headers(),
            ..Self::new(record.key().map(<[u8]>::to_vec), record.value().map(<[u8]>::to_vec))
        }
    }

    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + length(value)).sum();
        length(&self.key) + length(&self.value) + headers
    }

    /// An estimate of its size in a batch of its own, which is what a topic's limit applies to.
    pub fn compressed_size(&self) -> usize {
        let compressed = |bytes: &Vec<u8>| lz4_flex::compress(bytes).len().min(bytes.len());
        let value = self.value.as_ref();
        self.size() - value.map_or(0, Vec::len) + value.map_or(0, compressed)
    }
}

/// A record that has been given its offset.
pub struct Placed<R> {
    pub offset: i64,
    pub record: R,
}

impl<R: Borrow<ProducerRecord>> Record for Placed<R> {
    fn offset(&self) -> i64 {
        self.offset
    }

    fn timestamp(&self) -> Option<i64> {
        self.record.borrow().timestamp
    }

    fn key(&self) -> Option<&[u8]> {
        self.record.borrow().key.as_deref()
    }

    fn value(&self) -> Option<&[u8]> {
        self.record.borrow().value.as_deref()
    }

    fn headers(&self) -> Headers {
        self.record.borrow().headers.clone()
    }

    fn last_header(&self, name: &CStr) -> Option<&[u8]> {
        let (_, value) = self.record.borrow().headers.iter().rfind(|(found, _)| found.as_bytes() == name.to_bytes())?;
        value.as_deref()
    }
}

/// Records for one topic.
#[derive(Clone, Debug)]
pub struct ProduceBatch {
    pub topic: Arc<str>,
    /// By default, where [`partition_for`] puts each key.
    pub partition: Option<i32>,
    pub records: Vec<ProducerRecord>,
}

impl ProduceBatch {
    pub fn to(partition: Partition, records: Vec<ProducerRecord>) -> Self {
        Self { topic: partition.topic, partition: Some(partition.index), records }
    }
}

#[derive(Clone, Debug)]
pub struct TopicSpec {
    pub name: Arc<str>,
    pub partitions: u32,
    pub config: BTreeMap<String, String>,
    /// Settings to do without, if the broker refuses them.
    pub tuning: BTreeMap<String, String>,
}

impl TopicSpec {
    pub fn new(name: impl Into<Arc<str>>, partitions: u32) -> Self {
        Self { name: name.into(), partitions, config: BTreeMap::new(), tuning: BTreeMap::new() }
    }

    pub fn requiring(mut self, key: &str, value: impl ToString) -> Self {
        self.tuning.remove(key);
        self.config.insert(key.to_owned(), value.to_string());
        self
    }

    pub fn preferring(mut self, key: &str, value: impl ToString) -> Self {
        self.tuning.insert(key.to_owned(), value.to_string());
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Changes when a topic is deleted and created again.
    pub id: String,
    pub partitions: u32,
}

/// What a broker that is too old to give topics ids reports for all of them.
pub const NO_TOPIC_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

/// Whether two ids can be of one topic. An upgrade of the brokers gives an id to a topic that had none.
pub fn is_same_topic(id: &str, other: &str) -> bool {
    id == other || id == NO_TOPIC_ID || other == NO_TOPIC_ID
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerSettings {
    /// The most that a batch of several records may hold.
    pub batch_bytes: usize,
    /// A dead owner's open transaction holds readers up for at most this long.
    pub transaction_timeout: Duration,
}

impl ProducerSettings {
    pub const USUAL: Self = Self { batch_bytes: 1_000_000, transaction_timeout: Duration::from_secs(10) };
}

/// A member's place in one generation of the group. The broker refuses commits under any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub generation: i32,
    pub member: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMember {
    pub member: String,
    pub instance: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum GroupEvent {
    Joined {
        membership: Membership,
        is_leader: bool,
    },
    /// The group waits for [`Member::release`]. Until then a commit can still succeed.
    Revoked,
    /// Its instance id has joined again, and this member is of no more use. That can be another process,
    /// or this very client, after it has lost its coordinator.
    Replaced,
}

pub trait Broker: Send + Sync {
    /// Creates those that do not exist.
    fn create_topics(&self, topics: &[TopicSpec]) -> Result<()>;
    fn delete_topics(&self, topics: &[&str]) -> Result<()>;
    /// Those that may be described.
    fn list_topics(&self) -> Result<Vec<String>>;
    /// `None` for a topic that does not exist. One that is too new to be described is an error that will pass.
    fn describe_topics(&self, topics: &[Arc<str>]) -> Result<Vec<Option<TopicInfo>>>;
    /// Empty for a topic whose settings may not be read.
    fn topic_configs(&self, topics: &[Arc<str>]) -> Result<Vec<BTreeMap<String, String>>>;
    /// Changes one setting, and leaves the others.
    fn alter_topic(&self, topic: &str, key: &str, value: &str) -> Result<()>;
    /// From the log's start to its high watermark, which counts open transactions.
    fn bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>>;
    /// Each partition's last stable offset: the start of its first open transaction, or else its high watermark.
    fn stable_ends(&self, partitions: &[Partition]) -> Result<Vec<i64>>;
    /// Of each partition's first record whose timestamp is at least this, if it has one.
    fn offsets_at(&self, partitions: &[Partition], millis: i64) -> Result<Vec<Option<i64>>>;

    /// Deletes the records before each offset.
    fn trim(&self, offsets: &[(Partition, i64)]) -> Result<()>;
    /// Writes outside any transaction, and waits for the acknowledgement.
    fn append(&self, batch: ProduceBatch) -> Result<()>;
    /// How long the network takes to a broker and back. Zero if that is not known.
    fn round_trip(&self) -> Duration {
        Duration::ZERO
    }
    /// The reader unparks the calling thread when records arrive.
    fn reader(&self) -> Result<Box<dyn Reader>>;
    /// Fences any earlier producer with this id, and ends the transaction that it left open.
    fn producer(&self, transactional_id: &str, settings: ProducerSettings) -> Result<Box<dyn Producer>>;
    /// The largest record that a producer takes, before compression.
    fn max_record_bytes(&self) -> usize {
        MAX_RECORD_BYTES
    }
    /// Fences these ids, as making producers with them would.
    fn fence(&self, transactional_ids: &[String]) -> Result<()> {
        for id in transactional_ids {
            self.producer(id, ProducerSettings::USUAL)?;
        }
        Ok(())
    }
    /// Takes the place of an earlier member with this instance id, without waiting for it to expire.
    /// `topics` are two that exist; the first has one partition, whose holder leads.
    fn join(&self, instance: &str, topics: [&str; 2]) -> Result<Box<dyn Member>>;
    fn group_members(&self) -> Result<Vec<GroupMember>>;
}

pub trait Reader {
    /// The partition must not be assigned already. An offset outside its log makes `poll` fail.
    fn assign(&mut self, partitions: &[(Partition, i64)]) -> Result<()>;
    fn unassign(&mut self, partitions: &[Partition]) -> Result<()>;
    /// What has arrived, without waiting.
    fn poll(&mut self) -> Result<Vec<FetchedBatch<'_>>> {
        self.poll_up_to(POLL_BYTES)
    }
    /// The same, ending with the record that reaches `bytes`.
    fn poll_up_to(&mut self, bytes: usize) -> Result<Vec<FetchedBatch<'_>>>;
    /// Whether many records are still to come. A poll can be empty all the same, while a fetch is on its way.
    fn has_backlog(&self) -> bool;
}

/// Takes one short step, and says whether there was anything to do.
pub type OtherWork<'a> = dyn FnMut() -> bool + 'a;

/// After any error, a producer is of no more use.
pub trait Producer {
    /// Opens a transaction unless one is open, writes to it, and waits until every record is acknowledged.
    /// Gives the offset after each batch's last record.
    fn send(&mut self, batches: &[ProduceBatch]) -> Result<Vec<i64>>;
    /// `offsets` must not be empty: they are what the broker checks the membership on.
    fn commit(&mut self, offsets: &[(Partition, i64)], membership: &Membership) -> Result<()>;

    /// As [`Self::send`], and does other work while it waits.
    fn send_while(&mut self, batches: &[ProduceBatch], other_work: &mut OtherWork) -> Result<Vec<i64>> {
        other_work();
        self.send(batches)
    }

    /// As [`Self::commit`], and does other work while it waits.
    fn commit_while(
        &mut self,
        offsets: &[(Partition, i64)],
        membership: &Membership,
        other_work: &mut OtherWork,
    ) -> Result<()> {
        other_work();
        self.commit(offsets, membership)
    }
}

pub trait Member {
    fn poll(&mut self) -> Result<Option<GroupEvent>>;
    /// Answers [`GroupEvent::Revoked`].
    fn release(&mut self) -> Result<()>;
    /// Starts a new generation.
    fn rebalance(&mut self) -> Result<()>;
    fn leave(self: Box<Self>);
}
