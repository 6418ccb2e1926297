//! What a route needs of a request's grant. Each route declares it, and only this file enforces it.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;

use super::bodies::AS_OF_HEADER;
use super::parameters::{Parameter, check_names, path_name};
use super::problem::Problem;
use crate::read::{Grant, QueryError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// It is not under `/v1`, so its requests have no grant.
    Nothing,
    /// Its handler takes the request's `Extension<Arc<Grant>>`, and answers only with what that allows.
    AnyToken,
    /// To read what the path names.
    Read,
    /// To append to what the path names.
    Append,
    DeadLetters,
}

impl Need {
    fn check(self, grant: &Grant, uri: &Uri) -> Result<(), Problem> {
        match self {
            Self::Nothing | Self::AnyToken => {}
            Self::Read => grant.check_read(&path_name(uri)?)?,
            Self::Append => grant.check_append(&path_name(uri)?)?,
            Self::DeadLetters => grant.check_dead_letters()?,
        }
        Ok(())
    }

    /// Passes a request on if its grant meets the need, and it has only parameters that are `taken`.
    pub async fn guard(self, taken: &'static [Parameter], request: Request, next: Next) -> Result<Response, Problem> {
        let grant = request.extensions().get::<Arc<Grant>>().ok_or(QueryError::Failed)?;
        self.check(grant, request.uri())?;
        check_names(request.uri(), taken)?;
        let hides_names = matches!(self, Self::Read | Self::Append) && !grant.may_read_all();
        let response = next.run(request).await;
        // The 404 for an absent row is as of some state. That for an unknown name is not, and it suggests other names.
        if hides_names && response.status() == StatusCode::NOT_FOUND && !response.headers().contains_key(AS_OF_HEADER) {
            return Err(Problem(StatusCode::NOT_FOUND, "there is no such view or journal; see /v1/views".to_owned()));
        }
        Ok(response)
    }
}
