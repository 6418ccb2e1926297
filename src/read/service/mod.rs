//! Answers any read or append, whichever instances hold its tasks. A protocol's server is a thin front on this.

mod append;
mod consistency;
mod dead_letters;
mod gather;
mod lanes;
mod peer_rows;
mod peers;
mod rows;
mod status;
mod subscribe;
mod wire;

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Semaphore;

pub use self::consistency::Consistency;
pub use self::gather::Share;
pub(super) use self::gather::{assignment, by_owner, confirmed};
use self::lanes::LANE_THREADS;
pub use self::lanes::Lane;
pub use self::peers::{COUNTERS_ROUTE, Peers, Routed, TASKS_ROUTE, detail_of, read_notices, with_causes};
pub use self::subscribe::{Notices, Reserve};
pub use self::wire::PeerQuery;
use super::QueryError;
use super::sql::QueryPool;
use crate::runtime::Instance;

/// Each takes a thread.
const MAX_FOLLOWERS: usize = 256;
/// How many threads the runtime must allow for work that blocks.
pub const BLOCKING_THREADS: usize = LANE_THREADS + MAX_FOLLOWERS;

pub struct ReadService {
    /// Empty until Kafka has been reached, and while the topology changes.
    instance: RwLock<Option<Arc<Instance>>>,
    pub(super) peers: Arc<Peers>,
    pub(super) queries: QueryPool,
    followers: Arc<Semaphore>,
}

impl ReadService {
    pub fn new(peers: Arc<Peers>, queries: QueryPool) -> Self {
        let followers = Arc::new(Semaphore::new(MAX_FOLLOWERS));
        Self { instance: RwLock::default(), peers, queries, followers }
    }

    pub fn set_instance(&self, instance: Option<Arc<Instance>>) {
        *self.instance.write() = instance;
    }

    /// Whether or not it can answer yet.
    pub fn any_instance(&self) -> Option<Arc<Instance>> {
        self.instance.read().clone()
    }

    /// The size at which a server ends a page, in its own form of the rows.
    pub fn page_bytes(&self) -> Result<usize, QueryError> {
        Ok(self.instance()?.settings.page_bytes())
    }

    pub fn instance(&self) -> Result<Arc<Instance>, QueryError> {
        // Until it has joined, it cannot tell whether a view of its own topology is about to exist.
        let can_answer =
            |instance: &Arc<Instance>| instance.cluster.assignment().is_some() || instance.runs_own_topology();
        let instance = self.any_instance().filter(can_answer);
        instance.ok_or_else(|| {
            QueryError::unavailable("the instance is still connecting to Kafka, or changing its topology")
        })
    }
}
