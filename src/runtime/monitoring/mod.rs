//! What an instance knows of how it is doing, for its status and its metrics.

pub mod arrivals;
pub mod gauges;
pub mod health;
pub mod metrics;
pub mod report;
pub mod sink_status;
pub mod sizes;
pub mod source_warnings;
pub mod sources;
