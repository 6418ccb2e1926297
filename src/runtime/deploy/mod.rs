//! From the topology that an instance was started with to the one that it runs.
//!
//! Every instance runs the manifest's topology, whatever its own. The manifest moves on only when all members want
//! the same change, so a rolling upgrade moves no task that a restart would not, and can be abandoned at no cost.
//! A new stored format is such a change too.

mod change;
mod checks;
pub mod compaction_lag;
pub mod data_loss;
mod deployment;
mod draft;
pub mod journal_topics;
pub mod manifest;
mod manifest_log;
mod preview;
mod recorded;
mod revision;
mod settlement;
mod stale;
mod starts;
mod startup;
mod stream_delay;
pub mod topic_settings;
pub mod topics;
mod unrequested;

pub use deployment::{Accepted, Agreement, DeployRequest, Deployment, Prepared};
pub use manifest_log::ManifestLog;
pub use preview::{Preview, preview};
pub use startup::{prepare, prepare_or_wait};
