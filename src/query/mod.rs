//! Reads of committed state, with no HTTP in them.

mod freshness;
mod key_range;
mod scan;

pub use freshness::{Goal, Wait};
pub use scan::{Page, Read, Selection, read_all};

use crate::state::StateError;
use crate::task::Failure;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// Worth trying again.
    #[error("{0}")]
    Unavailable(String),
}

impl From<StateError> for QueryError {
    fn from(error: StateError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Failure> for QueryError {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.to_string())
    }
}
