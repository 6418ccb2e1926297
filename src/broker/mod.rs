//! What the engine needs of Kafka: partitioned logs, transactions and a group.
//!
//! One contract suite runs against both implementations, so that [`memory`] cannot drift.

pub mod memory;
mod partitioner;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use partitioner::{murmur2, partition_for};

/// The most that managed Kafka services commonly allow.
pub const MAX_RECORD_BYTES: usize = 8 << 20;

/// Sorted by what the caller must do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BrokerError {
    /// Try again with new clients. After a commit, the outcome is unknown.
    #[error("{0}")]
    Unavailable(String),
    /// Trying again cannot help: a setting, a credential or an ACL is wrong.
    #[error("{0}")]
    Refused(String),
    /// The topic will never take this record.
    #[error("topic {topic} refused a record of {size} bytes: {reason}")]
    RecordRefused { topic: String, key: Option<Vec<u8>>, size: usize, reason: String },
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
}

/// Committed records of one partition, in order.
pub struct Run<'a> {
    pub partition: &'a Partition,
    pub records: Vec<&'a dyn Record>,
    /// Everything before this has been read. Markers, aborted records and compacted gaps take
    /// offsets too, so it can lie well past the last record, and can move with no record at all.
    pub next: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outgoing {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    /// By default, the time of sending.
    pub timestamp: Option<i64>,
    pub headers: Headers,
}

impl Outgoing {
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
}

/// A record that has been given its offset.
pub struct Placed<R> {
    pub offset: i64,
    pub record: R,
}

impl<R: Borrow<Outgoing>> Record for Placed<R> {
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
}

/// Records for one topic.
#[derive(Clone, Debug)]
pub struct Parcel {
    pub topic: Arc<str>,
    /// By default, where [`partition_for`] puts each key.
    pub partition: Option<i32>,
    pub records: Vec<Outgoing>,
}

impl Parcel {
    pub fn to(partition: Partition, records: Vec<Outgoing>) -> Self {
        Self { topic: partition.topic, partition: Some(partition.index), records }
    }
}

#[derive(Clone, Debug)]
pub struct TopicSpec {
    pub name: Arc<str>,
    pub partitions: u32,
    pub config: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Changes when a topic is deleted and created again.
    pub id: String,
    pub partitions: u32,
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
    /// `None` for a topic that does not exist. One that is too new to be described is an error that will pass.
    fn describe_topics(&self, topics: &[Arc<str>]) -> Result<Vec<Option<TopicInfo>>>;
    fn topic_configs(&self, topics: &[Arc<str>]) -> Result<Vec<BTreeMap<String, String>>>;
    /// From the log's start to its high watermark, which counts open transactions.
    fn bounds(&self, partitions: &[Partition]) -> Result<Vec<Range<i64>>>;
    /// Deletes the records before each offset.
    fn trim(&self, offsets: &[(Partition, i64)]) -> Result<()>;
    /// Writes outside any transaction, and waits for the acknowledgement.
    fn append(&self, parcel: Parcel) -> Result<()>;
    /// The reader unparks the calling thread when records arrive.
    fn reader(&self) -> Result<Box<dyn Reader>>;
    /// Fences any earlier producer with this id, and ends the transaction that it left open.
    fn producer(&self, transactional_id: &str) -> Result<Box<dyn Producer>>;
    /// The same, for producers that will not be used.
    fn fence(&self, transactional_ids: &[String]) -> Result<()> {
        transactional_ids.iter().try_for_each(|id| self.producer(id).map(drop))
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
    fn poll(&mut self) -> Result<Vec<Run<'_>>>;
}

/// After any error, a producer is of no more use.
pub trait Producer {
    /// Opens a transaction unless one is open, writes to it, and waits until every record is acknowledged.
    /// Gives the offset after each parcel's last record.
    fn send(&mut self, parcels: &[Parcel]) -> Result<Vec<i64>>;
    /// `offsets` must not be empty: they are what the broker checks the membership on.
    fn commit(&mut self, offsets: &[(Partition, i64)], membership: &Membership) -> Result<()>;
}

pub trait Member {
    fn poll(&mut self) -> Result<Option<GroupEvent>>;
    /// Answers [`GroupEvent::Revoked`].
    fn release(&mut self) -> Result<()>;
    /// Starts a new generation.
    fn rebalance(&mut self) -> Result<()>;
    fn leave(self: Box<Self>);
}
