//! Counts the memory that queries hold, against one limit for them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::error::{Result, SqlError};
use crate::sql::sqlstate;

/// A query has this much by itself, so that large ones cannot make small ones fail.
const OWN_BYTES: usize = 256 << 10;

pub struct SharedMemory {
    limit: usize,
    used: AtomicUsize,
}

impl SharedMemory {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }
}

pub struct QueryMemory {
    shared: Arc<SharedMemory>,
    used: Mutex<usize>,
}

impl QueryMemory {
    pub fn new(shared: &Arc<SharedMemory>) -> Arc<Self> {
        Arc::new(Self { shared: shared.clone(), used: Mutex::new(0) })
    }

    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { memory: self.clone(), bytes: 0 }
    }

    /// Whether one of its parts can go from `before` bytes to `after`.
    fn resize(&self, before: usize, after: usize) -> bool {
        let mut used = self.used.lock();
        let total = *used - before + after;
        let [charged, due] = [*used, total].map(|bytes| bytes.saturating_sub(OWN_BYTES));
        let recharged = |all: usize| Some(all - charged + due).filter(|all| due < charged || *all <= self.shared.limit);
        if charged != due && self.shared.used.try_update(Ordering::Relaxed, Ordering::Relaxed, recharged).is_err() {
            return false;
        }
        *used = total;
        true
    }
}

/// What one operator holds. Dropping it gives that back.
pub struct Reservation {
    memory: Arc<QueryMemory>,
    bytes: usize,
}

impl Reservation {
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        if !self.memory.resize(self.bytes, bytes) {
            let limit = ByteSize::b(self.memory.shared.limit as u64);
            let error =
                SqlError::new(sqlstate::OUT_OF_MEMORY, format!("the running queries need more than {limit} of memory"));
            return Err(
                error.with_hint("select fewer rows or columns, add an index or a view, or raise --query-memory")
            );
        }
        self.bytes = bytes;
        Ok(())
    }

    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.resize(self.bytes.saturating_add(bytes).min(isize::MAX as usize / 2))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.memory.resize(self.bytes, 0);
    }
}
