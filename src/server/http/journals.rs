//! A journal's events, and appends to it.

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::StringRejection;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};

use super::Server;
use super::bodies::{Appended, Entity, EventPage, json_body, respond};
use super::parameters::{Parameters, path_parts};
use super::problem::Problem;
use crate::read::{AppendRequest, EntityRead, Events, Grant, LogRead, event_texts};
use crate::task::Outcome;

/// Writes as many as there is room for, and drops the rest from `events`.
fn write_fitting(server: &Server, events: &mut Events, max_bytes: usize) -> Vec<String> {
    let mut texts = event_texts(events, max_bytes);
    server.responses.fit(&mut texts);
    events.truncate(texts.len());
    texts
}

pub async fn entity(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let (journal, key) = path_parts(&uri)?;
    let read = EntityRead { journal, key, from: parameters.from, limit: parameters.limit };
    let max_bytes = server.reads.page_bytes().await?;
    let mut events = server.reads.read(&read, &parameters.consistency).await?;
    let texts = write_fitting(&server, &mut events, max_bytes);
    Ok(respond(events.behind_ms, &events.as_of, Entity { version: events.version, events: texts }.into_json()))
}

pub async fn log(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let read = LogRead::new(path_parts(&uri)?.0, parameters.cursor.as_deref(), parameters.limit)?;
    let max_bytes = server.reads.page_bytes().await?;
    let mut events = server.reads.read(&read, &parameters.consistency).await?;
    let texts = write_fitting(&server, &mut events, max_bytes);
    Ok(respond(
        events.behind_ms,
        &events.as_of,
        EventPage { events: texts, next: read.cursor_after(&events) }.into_json(),
    ))
}

pub async fn append(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
    headers: HeaderMap,
    body: Result<String, StringRejection>,
) -> Result<Response, Problem> {
    let (journal, key) = path_parts(&uri)?;
    let request = AppendRequest { journal, key, body: json_body(&headers, body)? };
    let (outcome, topic) = server.reads.append(&request, &grant).await?;
    let conflict = |detail: String, version: i64| Problem(StatusCode::CONFLICT, detail).with_version(Some(version));
    Ok(match outcome {
        Outcome::Stored { version, partition, offset } => {
            let position = format!("{topic}:{partition}:{offset}");
            (StatusCode::CREATED, Json(Appended { version, position })).into_response()
        }
        Outcome::Conflict { version } => conflict(format!("the entity is at version {version}"), version),
        Outcome::IdTaken { version } => {
            conflict("an id is that of an event in another append, or with other values".to_owned(), version)
        }
        Outcome::Unfit { reason } => return Err(Problem(StatusCode::UNPROCESSABLE_ENTITY, reason)),
        Outcome::NotReady => {
            return Err(Problem::unavailable(
                "the journal is being replaced, or it or a table that its views need is still being read",
            ));
        }
    })
}
