//! Why work stopped, sorted by what to do about it.

use crate::broker::BrokerError;
use crate::format::RegistryError;
use crate::state::StateError;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// Drop all that is not committed, and start again from the changelogs.
    #[error("{0}")]
    Retry(String),
    /// The same, after discarding the task's local state.
    #[error("local state is corrupt: {0}")]
    Corrupt(String),
    /// Someone has to act.
    #[error("{0}")]
    Fatal(String),
}

impl From<BrokerError> for Failure {
    fn from(error: BrokerError) -> Self {
        match error {
            BrokerError::Unavailable(reason) => Self::Retry(reason),
            refusal => Self::Fatal(refusal.to_string()),
        }
    }
}

impl From<RegistryError> for Failure {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Unavailable(reason) => Self::Retry(reason),
            RegistryError::Refused(reason) => Self::Fatal(reason),
        }
    }
}

impl From<StateError> for Failure {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Corrupt(reason) => Self::Corrupt(reason),
            StateError::Disk(reason) => Self::Fatal(format!(
                "cannot use the state directory: {reason}. Nothing is lost: all that was committed is in Kafka"
            )),
        }
    }
}
