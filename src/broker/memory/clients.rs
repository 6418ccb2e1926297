//! The in-memory broker's reader, producer and group member.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cluster::{Cluster, OpenTransaction};
use super::group::MemberStatus;
use super::log::Stored;
use crate::broker::{
    BrokerError, FetchedBatch, GroupEvent, Member, Membership, Partition, ProduceBatch, Producer, Reader, Record,
    Result,
};

pub struct MemoryReader {
    cluster: Arc<Mutex<Cluster>>,
    positions: BTreeMap<Partition, i64>,
    fetched: Vec<PartitionFetch>,
}

/// Owns what a [`FetchedBatch`] borrows.
struct PartitionFetch {
    partition: Partition,
    records: Vec<Arc<Stored>>,
    next: i64,
}

impl PartitionFetch {
    fn as_batch(&self) -> FetchedBatch<'_> {
        let records = self.records.iter().map(|stored| &stored.placed as &dyn Record).collect();
        FetchedBatch { partition: &self.partition, records, next: self.next }
    }
}

/// How many of the records it takes to reach `limit_bytes`, or all of them.
fn count_up_to(records: &[Arc<Stored>], limit_bytes: usize) -> usize {
    let mut bytes = 0;
    for (index, stored) in records.iter().enumerate() {
        bytes += 1 + stored.record.size();
        if bytes >= limit_bytes {
            return index + 1;
        }
    }
    records.len()
}

impl MemoryReader {
    pub fn new(cluster: Arc<Mutex<Cluster>>) -> Self {
        Self { cluster, positions: BTreeMap::new(), fetched: Vec::new() }
    }
}

impl Reader for MemoryReader {
    fn assign(&mut self, partitions: &[(Partition, i64)]) -> Result<()> {
        if let Some((partition, _)) = partitions.iter().find(|(partition, _)| self.positions.contains_key(partition)) {
            return Err(BrokerError::Refused(format!("{partition} is assigned already")));
        }
        self.positions.extend(partitions.iter().cloned());
        Ok(())
    }

    fn unassign(&mut self, partitions: &[Partition]) -> Result<()> {
        self.positions.retain(|partition, _| !partitions.contains(partition));
        Ok(())
    }

    /// `bytes` applies to each partition.
    fn poll_up_to(&mut self, bytes: usize) -> Result<Vec<FetchedBatch<'_>>> {
        self.fetched.clear();
        let mut cluster = self.cluster.lock();
        let limit = cluster.poll_limit;
        let stalled = cluster.stalled.clone();
        for (partition, position) in &mut self.positions {
            if stalled.as_deref() == Some(&*partition.topic) {
                continue;
            }
            let log = cluster.log(partition)?;
            if !(log.bounds().start..=log.bounds().end).contains(position) {
                return Err(BrokerError::Unavailable(format!("offset {position} is outside {partition}")));
            }
            let (mut records, mut next) = log.read(*position, limit);
            let count = count_up_to(&records, bytes);
            if count < records.len() {
                next = records[count].offset;
                records.truncate(count);
            }
            if next > *position {
                self.fetched.push(PartitionFetch { partition: partition.clone(), records, next });
            }
            *position = next;
        }
        Ok(self.fetched.iter().map(PartitionFetch::as_batch).collect())
    }

    fn has_backlog(&self) -> bool {
        let mut cluster = self.cluster.lock();
        let limit = cluster.poll_limit;
        self.positions.iter().any(|(partition, &next)| {
            cluster.log(partition).is_ok_and(|log| (log.bounds().end - next).max(0) as usize > limit)
        })
    }
}

pub struct MemoryProducer {
    pub(super) cluster: Arc<Mutex<Cluster>>,
    pub(super) id: String,
    pub(super) epoch: u64,
    pub(super) batch_bytes: usize,
}

impl MemoryProducer {
    fn check_epoch(&self, cluster: &Cluster) -> Result<()> {
        if cluster.producers[&self.id].epoch != self.epoch {
            return Err(BrokerError::Unavailable("the producer was fenced".to_owned()));
        }
        Ok(())
    }
}

impl Producer for MemoryProducer {
    fn send(&mut self, batches: &[ProduceBatch]) -> Result<Vec<i64>> {
        let mut cluster = self.cluster.lock();
        self.check_epoch(&cluster)?;
        let open = cluster.producers.get_mut(&self.id).and_then(|state| state.open.take());
        let mut open = open.unwrap_or_else(|| OpenTransaction {
            transaction: Arc::default(),
            touched: Vec::new(),
            began_at_ms: cluster.now_ms,
        });
        let ends = batches
            .iter()
            .map(|batch| cluster.write(batch.clone(), self.batch_bytes, Some(&open.transaction), &mut open.touched))
            .collect();
        // It stays open even if a write has failed.
        cluster.producers.entry(self.id.clone()).or_default().open = Some(open);
        ends
    }

    fn commit(&mut self, offsets: &[(Partition, i64)], membership: &Membership) -> Result<()> {
        let mut cluster = self.cluster.lock();
        self.check_epoch(&cluster)?;
        if !offsets.is_empty() && !cluster.group.admits(membership) {
            return Err(BrokerError::Unavailable("the group has moved on to another generation".to_owned()));
        }
        cluster.end_transaction(&self.id, true);
        Ok(())
    }
}

pub struct MemoryMember {
    cluster: Arc<Mutex<Cluster>>,
    instance: String,
    member: String,
    stage: MemberStage,
}

#[derive(Clone, Copy)]
enum MemberStage {
    Joining,
    In { generation: i32, wants_rebalance: bool },
    Revoked,
}

impl MemoryMember {
    pub fn new(cluster: Arc<Mutex<Cluster>>, instance: &str) -> Self {
        let mut locked = cluster.lock();
        let now_ms = locked.now_ms;
        let member = locked.group.join(instance, now_ms);
        drop(locked);
        Self { cluster, instance: instance.to_owned(), member, stage: MemberStage::Joining }
    }
}

impl Member for MemoryMember {
    fn poll(&mut self) -> Result<Option<GroupEvent>> {
        let mut cluster = self.cluster.lock();
        let now_ms = cluster.now_ms;
        match (self.stage, cluster.group.heartbeat(&self.instance, &self.member, now_ms)) {
            (_, MemberStatus::Replaced) => return Ok(Some(GroupEvent::Replaced)),
            (MemberStage::Joining, MemberStatus::Unknown) => self.member = cluster.group.join(&self.instance, now_ms),
            (MemberStage::Joining, MemberStatus::Rebalancing) => cluster.group.rejoin(&self.instance, &self.member),
            (MemberStage::Joining, MemberStatus::Stable { generation, is_leader }) => {
                self.stage = MemberStage::In { generation, wants_rebalance: false };
                let membership = Membership { generation, member: self.member.clone() };
                return Ok(Some(GroupEvent::Joined { membership, is_leader }));
            }
            (MemberStage::In { generation: mine, wants_rebalance: false }, MemberStatus::Stable { generation, .. })
                if mine == generation => {}
            (MemberStage::In { .. }, _) => {
                self.stage = MemberStage::Revoked;
                return Ok(Some(GroupEvent::Revoked));
            }
            (MemberStage::Revoked, _) => {}
        }
        Ok(None)
    }

    fn release(&mut self) -> Result<()> {
        self.stage = MemberStage::Joining;
        self.cluster.lock().group.rejoin(&self.instance, &self.member);
        Ok(())
    }

    fn rebalance(&mut self) -> Result<()> {
        if let MemberStage::In { wants_rebalance, .. } = &mut self.stage {
            *wants_rebalance = true;
        }
        Ok(())
    }

    fn leave(self: Box<Self>) {
        self.cluster.lock().group.leave(&self.member);
    }
}
