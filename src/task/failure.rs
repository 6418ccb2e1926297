//! Why work stopped, sorted by what to do about it.

use crate::broker::{BrokerError, Refusal};
use crate::format::RegistryError;
use crate::row::Origin;
use crate::state::StateError;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// Drop all that is not committed, and start again from the changelogs.
    #[error("{0}")]
    Retry(String),
    /// The same, after discarding the task's local state.
    #[error("local state is corrupt: {0}")]
    Corrupt(String),
    /// The same, with less input at a time.
    #[error("{}", StateError::Overfull)]
    Overfull,
    /// The same, once the topic's limits are better known.
    #[error("{0}")]
    RecordRefused(Box<Refusal>),
    /// Leave the work to other instances until the disk can be written.
    #[error("cannot use the state directory: {0}. Nothing is lost: all that was committed is in Kafka")]
    Disk(String),
    /// Someone must correct a credential, an ACL or a setting. That stops an instance only if it has never worked.
    #[error("{0}")]
    Denied(String),
    /// The topology asks to stop at such data. An append can be refused instead.
    #[error("{reason}")]
    BadData { reason: String, origin: Option<Origin> },
    /// Stop.
    #[error("{0}")]
    Fatal(String),
}

impl From<BrokerError> for Failure {
    fn from(error: BrokerError) -> Self {
        match error {
            BrokerError::Unavailable(_) | BrokerError::UnreadableBatch { .. } => Self::Retry(error.to_string()),
            BrokerError::Refused(reason) => Self::Denied(reason),
            BrokerError::RecordRefused(refusal) => Self::RecordRefused(refusal),
        }
    }
}

impl From<RegistryError> for Failure {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Unavailable(reason) | RegistryError::Unknown(reason) => Self::Retry(reason),
            RegistryError::Refused(reason) | RegistryError::Forbidden(reason) => Self::Denied(reason),
        }
    }
}

impl From<StateError> for Failure {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Corrupt(reason) => Self::Corrupt(reason),
            StateError::Disk(reason) => Self::Disk(reason),
            StateError::Overfull => Self::Overfull,
        }
    }
}
