//! Why a sink has stopped writing, by what it must do next.

use std::error::Error;

use crate::read::QueryError;

#[derive(Debug, thiserror::Error)]
pub enum SinkError {
    /// Connect again.
    #[error("{0}")]
    Trouble(String),
    /// Someone must change the table, or the topology.
    #[error("{0}")]
    Refused(String),
    /// Subscribe again.
    #[error(transparent)]
    Subscription(#[from] QueryError),
}

pub type Result<T> = std::result::Result<T, SinkError>;

/// Without the error's detail, which can quote a row.
pub fn reason_of(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => format!("PostgreSQL says: {} ({})", error.message(), error.code().code()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for SinkError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Trouble(reason_of(&error))
    }
}
