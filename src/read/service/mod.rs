//! Answers any read or append, whichever instances hold its tasks. A protocol's server is a thin front on this.

mod append;
mod consistency;
mod costs;
mod dead_letters;
mod following_here;
mod gather;
mod instances;
mod lanes;
mod peer_rows;
mod peers;
mod rows;
mod status;
mod subscribe;
mod usage;
mod wire;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::RwLock;
use tokio::sync::Semaphore;

pub use self::consistency::{Consistency, DEFAULT_TIMEOUT};
pub use self::costs::CostRequest;
pub use self::gather::Share;
pub(super) use self::gather::{assignment, by_owner, confirmed};
pub use self::lanes::Lane;
use self::lanes::{LANE_THREADS, MAX_CATCH_UPS};
pub use self::peers::{
    COSTS_ROUTE, COUNTERS_ROUTE, DISK_ROUTE, Peers, Routed, SINKS_ROUTE, TASKS_ROUTE, detail_of, with_causes,
};
pub use self::subscribe::{Following, Update};
pub use self::wire::PeerQuery;
use super::QueryError;
use super::sql::QueryPool;
use crate::runtime::Instance;

/// Each takes a connection, and must leave some for reads.
const MAX_FOLLOWERS: usize = 1536;
/// How many threads the runtime must allow for work that blocks.
pub const BLOCKING_THREADS: usize = LANE_THREADS + MAX_CATCH_UPS;

enum Current {
    /// Kafka has not been reached yet.
    Starting,
    Running(Arc<Instance>),
    /// It has the instance whose epoch has ended, and since when.
    Changing(Arc<Instance>, tokio::time::Instant),
}

pub struct ReadService {
    instance: RwLock<Current>,
    has_been_ready: AtomicBool,
    pub(super) peers: Arc<Peers>,
    pub(super) queries: QueryPool,
    followers: Arc<Semaphore>,
}

impl ReadService {
    pub fn new(peers: Arc<Peers>, queries: QueryPool) -> Self {
        let followers = Arc::new(Semaphore::new(MAX_FOLLOWERS));
        Self {
            instance: RwLock::new(Current::Starting),
            has_been_ready: AtomicBool::new(false),
            peers,
            queries,
            followers,
        }
    }

    /// The size at which a server ends a page, in its own form of the rows.
    pub async fn page_bytes(&self) -> Result<usize, QueryError> {
        Ok(self.next_instance().await?.settings.page_bytes())
    }
}
