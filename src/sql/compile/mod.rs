//! A whole topology: its relations, their fingerprints, and the checks across them.

pub mod backfill_sources;
pub mod delays;
mod fingerprint;
mod former_streams;
mod indexes;
mod query;
pub mod relations;
mod shared_tables;
mod sinks;
pub mod whole_plan;
