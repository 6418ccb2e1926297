//! The threads and the memory that ad hoc queries share.
//!
//! A query gives up its thread after each batch, so many take turns on few threads. Those yield to the workers and to
//! the threads that serve connections.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use thread_priority::{ThreadPriority, ThreadPriorityValue};
use tokio::runtime::{Handle, Runtime};

use super::memory::SharedMemory;
use crate::sql::STACK_BYTES;

/// From 0 to 99. On Linux this is a niceness of 4, which gets two fifths of a worker's share of a busy core.
const PRIORITY: u8 = 36;

pub struct QueryPool {
    pub(super) threads: Handle,
    pub(super) thread_count: usize,
    pub(super) memory: Arc<SharedMemory>,
    pub(super) timeout: Duration,
}

impl QueryPool {
    /// Its threads end with the runtime.
    pub fn start(memory: usize, timeout: Duration) -> std::io::Result<(Self, Runtime)> {
        let thread_count = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(thread_count)
            .thread_name("query")
            .thread_stack_size(STACK_BYTES)
            .on_thread_start(lower_priority)
            .enable_all()
            .build()?;
        Ok((
            Self { threads: runtime.handle().clone(), thread_count, memory: SharedMemory::new(memory), timeout },
            runtime,
        ))
    }
}

/// It fails only in a process that is yet nicer.
fn lower_priority() {
    if let Ok(priority) = ThreadPriorityValue::try_from(PRIORITY) {
        _ = ThreadPriority::Crossplatform(priority).set_for_current();
    }
}
