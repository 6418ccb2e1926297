//! Why a query has failed, in the terms of PostgreSQL's clients.

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;

use crate::plan::failure_reason;
use crate::read::QueryError;
use crate::row::Corrupt;
use crate::sql::{Problem, sqlstate};
use crate::state::StateError;

pub type Result<T> = std::result::Result<T, SqlError>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    /// Its SQLSTATE.
    pub code: &'static str,
    pub message: String,
    pub hint: Option<String>,
    /// In characters, from 1.
    pub position: Option<usize>,
}

impl SqlError {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, position: None }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Whether it comes of a value, as SQLSTATE's classes 21 and 22 do.
    pub(super) fn is_of_data(&self) -> bool {
        self.code.starts_with("21") || self.code.starts_with("22")
    }

    pub(super) fn in_query(problem: Problem, sql: &str) -> Self {
        let position = problem.position(sql);
        Self {
            code: problem.code,
            message: problem.message,
            hint: Some(problem.hint).filter(|hint| !hint.is_empty()),
            position,
        }
    }

    /// The state that the query or its transaction began with can no longer be read.
    pub(super) fn point_lost(reason: impl std::fmt::Display) -> Self {
        Self::new(sqlstate::SERIALIZATION_FAILURE, format!("the point that was being read is gone: {reason}"))
            .with_hint("run the query, or its transaction, again")
    }
}

impl From<QueryError> for SqlError {
    fn from(error: QueryError) -> Self {
        let code = match error {
            QueryError::NotFound(_) => sqlstate::UNKNOWN_TABLE,
            QueryError::Invalid(_) => sqlstate::BAD_PARAMETER,
            QueryError::Forbidden(_) => sqlstate::FORBIDDEN,
            QueryError::TooLarge(_) => sqlstate::TOO_COMPLEX,
            QueryError::OutOfTime | QueryError::TimedOut(_) => sqlstate::CANCELLED,
            QueryError::Failed => sqlstate::INTERNAL,
            QueryError::Unavailable(_)
            | QueryError::Unconfirmed(_)
            | QueryError::Unshown(_)
            | QueryError::Backfilling(_)
            | QueryError::Superseded
            | QueryError::Unrecorded
            | QueryError::Gone(_)
            | QueryError::UnknownOutcome(_) => sqlstate::UNAVAILABLE,
        };
        Self::new(code, error.to_string())
    }
}

impl From<StateError> for SqlError {
    fn from(error: StateError) -> Self {
        QueryError::from(error).into()
    }
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> Self {
        Self::new(sqlstate::of_failure(&error), format!("{:.400}", failure_reason(&error)))
    }
}

impl From<ArrowError> for SqlError {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<Corrupt> for SqlError {
    fn from(corrupt: Corrupt) -> Self {
        Self::new(sqlstate::INTERNAL, corrupt.to_string())
    }
}
