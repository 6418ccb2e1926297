//! Bounds on what clients can make the server hold: the bodies of requests, and answers that they have not yet read.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::read::MAX_APPEND_BYTES;

/// It has a time limit of its own.
pub const SQL_ROUTE: &str = "/v1/sql";
/// A forwarded append comes as a JSON string, in which each of its characters can take two.
pub const MAX_BODY_BYTES: usize = 3 * MAX_APPEND_BYTES;
const MAX_BODY_BYTES_AT_ONCE: usize = 64 << 20;
/// How long a request waits for room in that budget.
const BODY_QUEUE_TIMEOUT: Duration = Duration::from_secs(2);
/// For a client to send a request, or to take any of an answer.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// An answer up to this size goes straight to its socket's buffer.
const SMALL_ANSWER_BYTES: usize = 64 << 10;

/// For all large answers, until they have been sent.
#[derive(Clone)]
pub struct ResponseBudget {
    bytes: usize,
    left: Arc<Semaphore>,
}

/// A body that holds its share of the budget until it has been sent.
struct Charged {
    bytes: Bytes,
    _share: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl ResponseBudget {
    pub fn new(memory: usize) -> Self {
        let bytes = (memory / 8).clamp(16 << 20, 1 << 30);
        Self { bytes, left: Arc::new(Semaphore::new(bytes)) }
    }

    /// Cuts a page down to what there is room for, and at least one item.
    pub fn fit(&self, page: &mut Vec<String>) {
        let room = (self.left.available_permits() / 2).max(SMALL_ANSWER_BYTES / 2);
        let mut bytes = 0;
        let mut fitting: usize = 0;
        for item in page.iter() {
            // With its comma.
            bytes += item.len() + 1;
            if bytes > room {
                break;
            }
            fitting += 1;
        }
        page.truncate(fitting.max(1));
    }

    /// A share of the budget, unless so little needs none.
    pub fn take(&self, bytes: usize) -> Result<Option<OwnedSemaphorePermit>, Problem> {
        if bytes <= SMALL_ANSWER_BYTES {
            return Ok(None);
        }
        let share = self.left.clone().try_acquire_many_owned(bytes.min(self.bytes) as u32);
        share.map(Some).map_err(|_| Problem::unavailable("too many large answers are waiting to be read"))
    }

    pub async fn charge(&self, response: Response) -> Response {
        let size = response.body().size_hint().exact().unwrap_or(0) as usize;
        let share = match self.take(size) {
            Ok(None) => return response,
            Ok(share) => share,
            Err(problem) => return problem.into_response(),
        };
        let (head, body) = response.into_parts();
        match axum::body::to_bytes(body, size).await {
            Ok(bytes) => Response::from_parts(head, Bytes::from_owner(Charged { bytes, _share: share }).into()),
            Err(error) => Problem::unavailable(error.to_string()).into_response(),
        }
    }
}

/// Counts a body against the budget for them all, until its request is answered.
pub async fn budget_body(request: Request, next: Next) -> Response {
    static BODIES: Semaphore = Semaphore::const_new(MAX_BODY_BYTES_AT_ONCE);
    let length = request.body().size_hint().exact();
    if length == Some(0) {
        return next.run(request).await;
    }
    // One that is too long for its route is refused there.
    let size = length.map_or(MAX_APPEND_BYTES, |length| MAX_BODY_BYTES.min(length as usize));
    let Ok(Ok(mut held)) = tokio::time::timeout(BODY_QUEUE_TIMEOUT, BODIES.acquire_many(size as u32)).await else {
        return Problem::unavailable("the instance is taking in too many large requests").into_response();
    };
    let too_slow =
        |_| Problem::unavailable(format!("the request was not received and answered within {CLIENT_TIMEOUT:?}"));
    let deadline = tokio::time::Instant::now() + CLIENT_TIMEOUT;
    let is_query = request.uri().path() == SQL_ROUTE;
    if length.is_some() && !is_query {
        return tokio::time::timeout_at(deadline, next.run(request)).await.map_err(too_slow).into_response();
    }
    let (head, body) = request.into_parts();
    let body = match tokio::time::timeout_at(deadline, axum::body::to_bytes(body, size)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => {
            return Problem(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut off, or has over {size} bytes"))
                .into_response();
        }
        Err(elapsed) => return too_slow(elapsed).into_response(),
    };
    // Its length is now known, so the rest of its reservation goes back.
    drop(held.split(size - body.len()));
    let answer = next.run(Request::from_parts(head, body.into()));
    if is_query {
        answer.await
    } else {
        tokio::time::timeout_at(deadline, answer).await.map_err(too_slow).into_response()
    }
}
