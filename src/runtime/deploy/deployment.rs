//! What an instance asks to run, and what it is given.

use std::sync::Arc;

use super::manifest::Manifest;
use crate::plan::Plan;
use crate::task::TopicSettings;

pub struct Deployment {
    pub plan: Arc<Plan>,
    pub own: Arc<Plan>,
    pub manifest: Manifest,
    pub topic_settings: TopicSettings,
}

pub enum Prepared {
    Ready(Box<Deployment>),
    /// It cannot run beside the instances that are running, for this reason. It must stay out of the group.
    Waiting(String),
}

/// The instance that asks for a deployment.
#[derive(Clone, Copy)]
pub struct DeployRequest<'a> {
    pub instance: &'a str,
    pub agreement: Agreement,
    pub accepted: Accepted,
}

/// What a change may cost.
#[derive(Clone, Copy, Default)]
pub struct Accepted {
    pub data_loss: bool,
    /// State may keep the results of a function from before its correction, if a rebuild would lose history.
    pub old_results: bool,
}

/// Whether the other instances want this one's topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    Unknown,
    /// As the leader has found in this epoch.
    Unanimous(u32),
    /// Every task has halted in this epoch, and has done what its settlement needs.
    Settled(u32),
}
