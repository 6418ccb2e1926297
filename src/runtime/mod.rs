//! An instance at work.
//!
//! It has five kinds of actor: a [`Coordinator`] that deals with the group, [`Worker`]s that own tasks, a
//! [`Monitor`], a [`StoreMaintainer`] and an [`ExpiryCleaner`]. Each is a state machine with a `step`, so the same code
//! runs on threads against Kafka, and on one thread against the broker in memory.
//!
//! [`Instance`] builds the parts that they share, and `actors` gives each actor those that it uses.
//!
//! [`Coordinator`]: cluster::coordinator::Coordinator
//! [`Worker`]: worker::Worker
//! [`Monitor`]: maintenance::monitor::Monitor
//! [`StoreMaintainer`]: maintenance::stores::StoreMaintainer
//! [`ExpiryCleaner`]: maintenance::expiry::ExpiryCleaner

mod actors;
mod append;
mod backup;
mod clock;
mod cluster;
mod deploy;
mod embedded;
mod instance;
mod lifecycle;
mod local;
mod maintenance;
mod monitoring;
mod settings;
mod step;
mod tasks;
mod threads;
mod topic_state;
mod waker;
mod worker;

pub use actors::{actor, actor_count};
pub use append::submit::submit;
pub use backup::{Archive, Restoration, Services, save};
pub use clock::{Clock, SystemClock, moment_at};
#[cfg(test)]
pub use cluster::assignment::Report;
pub use cluster::assignment::{Assignment, MemberAssignment};
#[cfg(test)]
pub use cluster::assignor::assign;
pub use cluster::state::RoundStatus;
pub use deploy::data_loss::losses_of_reset;
pub use deploy::manifest::Manifest;
pub use deploy::topics::bounds_of;
pub use deploy::{
    Accepted, Agreement, DeployRequest, Deployment, ManifestLog, Prepared, Preview, prepare, prepare_or_wait, preview,
};
pub use embedded::Embedded;
pub use instance::Instance;
pub use local::follower_queue::{FollowerQueue, News, TableNews};
pub use local::pins::Cadence;
pub use local::replica::{Role, TaskReplica};
pub use monitoring::health::Cause;
pub use monitoring::sink_status::{SinkState, SinkStatus};
pub use monitoring::source_warnings::SOURCE_WARNINGS;
pub use monitoring::sources::PartitionStatus;
pub use settings::Settings;
pub use step::{Activity, Actor};
pub use threads::run_on_threads;
