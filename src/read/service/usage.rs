//! Asks every instance what its disk holds.

use futures_util::future::join_all;

use super::instances::peers_of;
use super::{DISK_ROUTE, Lane, ReadService};
use crate::read::{DiskUsage, Grant, QueryError, Usage};

impl ReadService {
    pub async fn usage(&self, grant: &Grant) -> Result<Usage, QueryError> {
        if !grant.may_read_all() {
            return Err(QueryError::Forbidden("this token may not read every view".to_owned()));
        }
        let instance = self.next_instance().await?;
        let peers = peers_of(&instance);
        let mut disks = vec![self.own_disk().await?];
        let mut unreachable = Vec::new();
        for (peer, answer) in
            peers.iter().zip(join_all(peers.iter().map(|peer| self.peers.get(peer, DISK_ROUTE))).await)
        {
            match answer {
                Ok(disk) => disks.push(disk),
                Err(_) => unreachable.push(peer.instance.clone()),
            }
        }
        Lane::Broker.run(move || Usage::of(&instance, disks, unreachable)).await?
    }

    pub async fn own_disk(&self) -> Result<DiskUsage, QueryError> {
        let instance = self.instance()?;
        Lane::Metrics.run(move || DiskUsage::of(&instance)).await
    }
}
