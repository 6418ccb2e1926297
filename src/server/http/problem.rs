//! Errors, as RFC 9457 problem documents.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::read::QueryError;

/// A problem document, as in RFC 9457.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct ProblemDocument<'a> {
    /// Always `about:blank`.
    #[serde(rename = "type")]
    ty: &'static str,
    /// The status, in words.
    title: &'static str,
    status: u16,
    /// What is wrong.
    detail: &'a str,
    /// With 409, the entity's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i64>,
}

#[derive(Clone)]
pub struct Problem(pub StatusCode, pub String);

impl Problem {
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, detail.into())
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, detail.into())
    }

    pub fn document(&self, version: Option<i64>) -> String {
        let Self(status, detail) = self;
        let title = status.canonical_reason().unwrap_or_default();
        let document = ProblemDocument { ty: "about:blank", title, status: status.as_u16(), detail, version };
        serde_json::to_string(&document).expect("a problem is plain data")
    }

    pub fn with_version(self, version: Option<i64>) -> Response {
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (self.0, content_type, self.document(version)).into_response();
        let (name, value) = match self.0 {
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::NotFound(detail) => Self(StatusCode::NOT_FOUND, detail),
            QueryError::Invalid(detail) => Self::invalid(detail),
            QueryError::Forbidden(detail) => Self(StatusCode::FORBIDDEN, detail),
            QueryError::Gone(detail) => Self(StatusCode::GONE, detail),
            QueryError::Unrecorded => Self(StatusCode::TOO_EARLY, error.to_string()),
            QueryError::OutOfTime => Self::invalid(error.to_string()),
            QueryError::Failed => Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            QueryError::TooLarge(detail) => Self(StatusCode::PAYLOAD_TOO_LARGE, detail),
            QueryError::TimedOut(_) => Self(StatusCode::GATEWAY_TIMEOUT, error.to_string()),
            QueryError::Unavailable(_)
            | QueryError::Unconfirmed(_)
            | QueryError::Unshown(_)
            | QueryError::Backfilling(_)
            | QueryError::Superseded
            | QueryError::UnknownOutcome(_) => Self::unavailable(error.to_string()),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.with_version(None)
    }
}
