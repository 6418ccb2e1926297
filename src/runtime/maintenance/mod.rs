//! Periodic work that may block, on threads apart from the workers.

pub mod expiry;
pub mod leftovers;
pub mod monitor;
pub mod stores;
