//! A view's changes as server-sent events.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt, stream};
use tokio::time::Instant;

use super::access::bearer_token;
use super::limits::ResponseBudget;
use super::parameters::{Parameters, path_parts};
use super::problem::Problem;
use super::state::Server;
use crate::format::RowWriter;
use crate::read::QueryError;
use crate::read::follow::{Follow, FollowCursor, Start, encode_message};
use crate::read::service::{Following, Share, Update};

const LAST_EVENT_ID: &str = "last-event-id";
/// A client that is sent no events gets a new id this often, so that its last one does not expire.
const ID_PAUSE: Duration = Duration::from_secs(60);
/// For an `EventSource` to wait before it connects again.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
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
    let last_id = headers.get(LAST_EVENT_ID).map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    let last_id = last_id.filter(|id| !id.is_empty());
    // An `EventSource` comes back with the address that it began with, so the header is the newer.
    let start = match last_id.as_ref().or(parameters.cursor.as_ref()) {
        Some(id) => Start::After(FollowCursor::parse(id).ok_or_else(not_an_id)?),
        None if parameters.wants_snapshot => Start::Snapshot,
        None => Start::Now,
    };
    let view = path_parts(&uri)?.0;
    let revoked = until_revoked(server.clone(), bearer_token(&headers).to_owned(), view.clone());
    let is_resumable = parameters.is_resumable;
    let follow = Follow { view, filter: parameters.filter.clone(), start, is_resumable, ..Follow::default() };
    let is_event_source = headers.get(header::ACCEPT).is_some_and(|accepted| accepted == "text/event-stream");
    match server.reads.follow(follow, &parameters.consistency).await {
        Ok(following) => Ok(respond(events(following, parameters.wants_steps, server.responses.clone()), revoked)),
        // After any status but 200, it would never try again.
        Err(error) if error.is_transient() && is_event_source && last_id.is_some() => {
            Ok(respond(stream::iter([Err(error.into())]), revoked))
        }
        Err(error) => Err(error.into()),
    }
}

fn not_an_id() -> Problem {
    Problem::invalid("`Last-Event-ID` and `cursor` take the id of an event")
}

pub async fn for_peer(
    State(server): State<Arc<Server>>,
    Json(share): Json<Share<Follow>>,
) -> Result<Response, Problem> {
    let mut messages = server.reads.follow_for_peer(share).await?;
    let pieces = async_stream::stream! {
        loop {
            let message = match tokio::time::timeout(HEARTBEAT, messages.next()).await {
                Ok(None) => break,
                Ok(message) => message,
                Err(_) => None,
            };
            let piece = encode_message(message.as_ref());
            drop(message);
            let Ok(_held_until_it_is_sent) = server.responses.take(piece.len()) else { break };
            yield Ok::<_, Infallible>(piece);
        }
    };
    Ok(Body::from_stream(pieces).into_response())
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

/// It ends only with an error.
fn events(
    mut following: Following,
    wants_steps: bool,
    responses: ResponseBudget,
) -> impl Stream<Item = Result<Event, Problem>> {
    let writer = RowWriter::new(&following.plan.relations[following.relation].columns);
    async_stream::try_stream! {
        let mut is_ready = false;
        let mut has_edits = false;
        let mut id_sent_at = Instant::now();
        loop {
            match following.next().await? {
                Update::Edits { task, to, edits } => {
                    let _held_until_they_are_sent = responses.take(edits.bytes())?;
                    for edit in edits.read().map_err(|_| QueryError::Failed)? {
                        let row = writer.text(edit.row).map_err(|_| QueryError::Failed)?;
                        for _ in 0..edit.copies {
                            following.cursor.note_edit(task, to, edit.key);
                            yield Event::default().event(edit.kind.name()).data(&row).id(following.cursor.to_string());
                        }
                    }
                    has_edits = true;
                }
                Update::Step { .. } => {
                    let event = match (is_ready, wants_steps && has_edits) {
                        (false, _) => Some(Event::default().event("ready").data("{}")),
                        (true, true) => Some(Event::default().event("step").data("{}")),
                        (true, false) => (id_sent_at.elapsed() > ID_PAUSE && !has_edits).then(Event::default),
                    };
                    if has_edits || event.is_some() {
                        id_sent_at = Instant::now();
                    }
                    is_ready = true;
                    has_edits = false;
                    if let Some(event) = event {
                        yield event.id(following.cursor.to_string());
                    }
                }
            }
        }
    }
}

fn respond(
    events: impl Stream<Item = Result<Event, Problem>> + Send + 'static,
    revoked: impl Future<Output = Problem> + Send + 'static,
) -> Response {
    let events = async_stream::stream! {
        let mut events = pin!(events);
        let mut revoked = pin!(revoked);
        let problem = loop {
            let next = tokio::select! {
                biased;
                problem = &mut revoked => Err(problem),
                event = events.next() => event.unwrap_or_else(|| Err(QueryError::Failed.into())),
            };
            match next {
                Ok(event) => yield Ok::<_, Infallible>(event),
                Err(problem) => break problem,
            }
        };
        yield Ok(Event::default().event("closed").data(problem.document(None)).retry(RETRY_PAUSE));
    };
    // The header asks nginx not to hold events back.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new().interval(HEARTBEAT))).into_response()
}
