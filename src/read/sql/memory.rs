//! Counts the memory that queries hold, against one limit for them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::error::{Result, SqlError};
use crate::sql::sqlstate;

/// A query that holds no more than this may exceed the limit, so that large ones cannot make small ones fail.
const SMALL_QUERY_BYTES: usize = 256 << 10;
/// By how much all small queries together may exceed it.
const MAX_EXCESS_BYTES: usize = 32 << 20;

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
        let excess = if total <= SMALL_QUERY_BYTES { MAX_EXCESS_BYTES } else { 0 };
        let limit = self.shared.limit.saturating_add(excess);
        let resized = |all: usize| Some(all - before + after).filter(|all| after < before || *all <= limit);
        if before != after && self.shared.used.try_update(Ordering::Relaxed, Ordering::Relaxed, resized).is_err() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_queries_go_on_beside_a_large_one_but_not_without_limit() {
        let shared = SharedMemory::new(1 << 20);
        let reserve = |bytes| {
            let mut reservation = QueryMemory::new(&shared).reservation();
            reservation.resize(bytes).map(|()| reservation).ok()
        };
        let large = reserve(1 << 20).unwrap();
        assert!(reserve(SMALL_QUERY_BYTES + 1).is_none());
        let small = Vec::from_iter(std::iter::from_fn(|| reserve(SMALL_QUERY_BYTES)).take(1000));
        assert_eq!(small.len(), MAX_EXCESS_BYTES / SMALL_QUERY_BYTES);
        drop((large, small));
        assert!(reserve(1 << 20).is_some());
    }
}
