//! A view's changes as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::future::{BoxFuture, pending};
use futures_util::{FutureExt, StreamExt, stream};

use super::access::bearer_token;
use super::parameters::{Parameters, path_parts};
use super::problem::Problem;
use super::state::Server;
use crate::read::service::{Notices, Reserve, Share};
use crate::read::{Follow, NoticeKind, QueryError};

/// Well under a peer's read timeout, so that a quiet subscription stays open.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// Between looks at whether a subscriber's token may still read the view.
const GRANT_PAUSE: Duration = Duration::from_millis(500);

pub async fn follow(
    State(server): State<Arc<Server>>,
    uri: Uri,
    headers: HeaderMap,
    parameters: Parameters,
) -> Result<Response, Problem> {
    let follow = Follow { view: path_parts(&uri)?.0, filter: parameters.filter.clone(), ..Follow::default() };
    let revoked = until_revoked(server.clone(), bearer_token(&headers).to_owned(), follow.view.clone()).boxed();
    let notices = server.reads.follow(follow, &parameters.consistency, reserve(&server)).await?;
    Ok(respond(notices, revoked))
}

pub async fn for_peer(
    State(server): State<Arc<Server>>,
    Json(share): Json<Share<Follow>>,
) -> Result<Response, Problem> {
    let notices = server.reads.follow_for_peer(share, reserve(&server)).await?;
    Ok(respond(notices, pending().boxed()))
}

/// Gives the answer that a new request would get, once that is a refusal.
async fn until_revoked(server: Arc<Server>, token: String, view: String) -> Problem {
    loop {
        let allowed = server.access.grant_of(&token).and_then(|grant| grant.check_read(&view).map_err(Problem::from));
        if let Err(problem) = allowed {
            return problem;
        }
        tokio::time::sleep(GRANT_PAUSE).await;
    }
}

fn reserve(server: &Server) -> Reserve {
    let responses = server.responses.clone();
    Arc::new(move |bytes: usize| responses.take(bytes).map_err(|Problem(_, detail)| QueryError::Unavailable(detail)))
}

fn respond(notices: Notices, revoked: BoxFuture<'static, Problem>) -> Response {
    let events = stream::unfold(Some((notices, revoked)), |state| async move {
        let (mut notices, mut revoked): (Notices, BoxFuture<'static, Problem>) = state?;
        let next = tokio::select! {
            biased;
            problem = &mut revoked => Some(Err(problem)),
            notice = notices.next() => notice.map(|notice| notice.map_err(Problem::unavailable)),
        };
        let (kind, json, state) = match next? {
            Ok((kind, json)) => (kind, json, Some((notices, revoked))),
            Err(problem) => (NoticeKind::Closed, problem.document(None), None),
        };
        Some((Ok::<_, Infallible>(Event::default().event(kind.name()).data(json)), state))
    });
    // The header asks nginx not to hold events back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new().interval(HEARTBEAT))).into_response()
}
