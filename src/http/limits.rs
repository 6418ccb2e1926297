//! Bounds on what clients can make the server hold: connections, and the heads and bodies of requests.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::Problem;
use crate::query::MAX_APPEND_BYTES;

const MAX_CONNECTIONS: usize = 2048;
/// So many more are held for long enough to be told why they are refused.
const MAX_REFUSALS: usize = 256;
const MAX_HEAD_BYTES: usize = 128 << 10;
/// A forwarded append comes as a JSON string, in which each of its characters can take two.
pub const MAX_BODY_BYTES: usize = 3 * MAX_APPEND_BYTES;
const MAX_BODY_BYTES_AT_ONCE: usize = 64 << 20;
/// For a client to send a request, or to take any of an answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// Longer than clients keep a connection that they do not use.
const IDLE_PATIENCE: Duration = Duration::from_secs(120);

pub async fn accept(mut listener: TcpListener, router: Router) {
    let refusal = Router::new().fallback(async || {
        let problem =
            Problem::unavailable(format!("the instance has {MAX_CONNECTIONS} connections, and takes no more"));
        ([(header::CONNECTION, "close")], problem)
    });
    let lanes = [(MAX_CONNECTIONS, router, IDLE_PATIENCE), (MAX_REFUSALS, refusal, Duration::from_secs(1))];
    let lanes = lanes.map(|(seats, router, patience)| (Arc::new(Semaphore::new(seats)), router, patience));
    loop {
        let (connection, _) = Listener::accept(&mut listener).await;
        let open = lanes
            .iter()
            .find_map(|(seats, router, patience)| Some((seats.clone().try_acquire_owned().ok()?, router, *patience)));
        let Some((seat, router, patience)) = open else { continue };
        _ = connection.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&connection).set_tcp_user_timeout(Some(PATIENCE));
        let served = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(connection), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move { (served.await, drop(seat)) });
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
    let Ok(Ok(mut held)) = tokio::time::timeout(Duration::from_secs(2), BODIES.acquire_many(size as u32)).await else {
        return Problem::unavailable("the instance is taking in too many large requests").into_response();
    };
    let answer = async {
        if length.is_some() {
            return next.run(request).await;
        }
        let (head, body) = request.into_parts();
        let Ok(body) = axum::body::to_bytes(body, size).await else {
            return Problem(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut off, or has over {size} bytes"))
                .into_response();
        };
        drop(held.split(size - body.len()));
        next.run(Request::from_parts(head, body.into())).await
    };
    let too_slow = |_| Problem::unavailable(format!("the request was not received and answered within {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, answer).await.map_err(too_slow).into_response()
}
