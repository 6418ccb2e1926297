//! Shares a read out among the instances that hold its tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::parameters::{Parameters, RETRY_PAUSE, timed_out};
use super::{Problem, Server, blocking};
use crate::query::{Query, QueryError, Scope};
use crate::runtime::{Assignment, Instance, Seat};

pub const PEER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a read waits for the commit that renews its task's lease.
const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(2);

/// The route at which other instances take their share.
pub trait Routed {
    const ROUTE: &str;
}

#[derive(Serialize, Deserialize)]
pub struct Share<Q> {
    #[serde(flatten)]
    pub query: Q,
    #[serde(flatten)]
    pub scope: Scope,
}

pub fn respond(behind_ms: Option<i64>, body: String) -> Response {
    let mut response = ([(header::CONTENT_TYPE, "application/json")], body).into_response();
    behind_ms.inspect(|&behind| _ = response.headers_mut().insert("viewstream-behind-ms", behind.into()));
    response
}

pub fn assignment(instance: &Instance) -> Result<Arc<Assignment>, Problem> {
    instance.assignment.lock().clone().ok_or_else(|| Problem::unavailable("the instance is still joining its group"))
}

pub fn owner(assignment: &Assignment, task: u32) -> Result<&Seat, Problem> {
    assignment.owner(task).ok_or_else(|| Problem::unavailable(format!("task {task} has no owner")))
}

pub fn by_owner<'a>(assignment: &'a Assignment, scope: &Scope) -> Result<Vec<(&'a Seat, Scope)>, Problem> {
    let mut shares = BTreeMap::new();
    for &(task, sequence) in &scope.tasks {
        let seat = owner(assignment, task)?;
        let (_, share) = shares.entry(&seat.instance).or_insert_with(|| (seat, Scope { tasks: Vec::new(), ..*scope }));
        share.tasks.push((task, sequence));
    }
    Ok(shares.into_values().collect())
}

pub async fn answer<Q: Query + Routed>(
    server: &Server,
    query: &Q,
    parameters: &Parameters,
) -> Result<Q::Answer, Problem> {
    let instance = &server.instance()?;
    let (relation, tasks) = query.locate(instance)?;
    let scope = parameters.scope(instance, relation, tasks).await?;
    // The instance may have been succeeded while it waited.
    patiently(parameters, || async { gather(server, &server.instance()?, query, &scope).await }).await
}

/// A caller that waits for input is willing to wait for a restore too.
pub async fn patiently<T, F: Future<Output = Result<T, Problem>>>(
    parameters: &Parameters,
    attempt: impl Fn() -> F,
) -> Result<T, Problem> {
    loop {
        match attempt().await {
            Err(Problem(StatusCode::SERVICE_UNAVAILABLE, _)) if parameters.waits() => {}
            outcome => return outcome,
        }
        if Instant::now() > parameters.deadline {
            return Err(timed_out());
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

/// Tries again after each commit, while a task's lease has lapsed.
pub async fn confirmed<T, F: Future<Output = Result<T, QueryError>>>(
    instance: &Instance,
    attempt: impl Fn() -> F,
) -> Result<T, Problem> {
    let (mut commits, deadline) = (instance.checkpoints.subscribe(), Instant::now() + CONFIRMATION_PATIENCE);
    loop {
        let outcome = attempt().await;
        let is_unconfirmed = matches!(outcome, Err(QueryError::Unconfirmed(_))) && Instant::now() < deadline;
        if !is_unconfirmed {
            return Ok(outcome?);
        }
        _ = tokio::time::timeout(RETRY_PAUSE, commits.changed()).await;
    }
}

async fn gather<Q: Query + Routed>(
    server: &Server,
    instance: &Arc<Instance>,
    query: &Q,
    scope: &Scope,
) -> Result<Q::Answer, Problem> {
    let assignment = &*assignment(instance)?;
    let mut reads = Vec::new();
    for (owner, share) in by_owner(assignment, scope)? {
        reads.push(async move {
            match answer_at(server, instance, owner, query, share.clone()).await {
                Err(problem @ Problem(StatusCode::SERVICE_UNAVAILABLE, _)) if scope.allow_stale => {
                    let mut parts = Vec::new();
                    for (task, _) in share.tasks {
                        parts.push(
                            from_standbys(server, instance, assignment, query, task)
                                .await
                                .ok_or_else(|| problem.clone())?,
                        );
                    }
                    Ok(query.merge(parts))
                }
                outcome => outcome,
            }
        });
    }
    Ok(query.merge(try_join_all(reads).await?))
}

async fn from_standbys<Q: Query + Routed>(
    server: &Server,
    instance: &Arc<Instance>,
    assignment: &Assignment,
    query: &Q,
    task: u32,
) -> Option<Q::Answer> {
    for standby in assignment.standbys(task) {
        let scope = Scope { allow_stale: true, tasks: vec![(task, 0)] };
        if let Ok(answer) = answer_at(server, instance, standby, query, scope).await {
            return Some(answer);
        }
    }
    None
}

async fn answer_at<Q: Query + Routed>(
    server: &Server,
    instance: &Arc<Instance>,
    seat: &Seat,
    query: &Q,
    scope: Scope,
) -> Result<Q::Answer, Problem> {
    let share = Share { query: query.clone(), scope };
    if seat.instance == instance.id() {
        return answer_here(instance, share).await;
    }
    ask_peer(server, seat, Q::ROUTE, &share).await
}

pub async fn ask_peer<T: DeserializeOwned>(
    server: &Server,
    seat: &Seat,
    route: &str,
    body: &impl Serialize,
) -> Result<T, Problem> {
    let response = server.post_to_peer(seat, route, body, Some(PEER_TIMEOUT)).await?;
    response.json().await.map_err(|error| Problem::from_peer(seat, error))
}

async fn answer_here<Q: Query>(instance: &Arc<Instance>, share: Share<Q>) -> Result<Q::Answer, Problem> {
    let share = Arc::new(share);
    let attempt = || {
        let (instance, share) = (instance.clone(), share.clone());
        async {
            let is_at_hand = share.query.is_at_hand(&instance, &share.scope);
            let answer = move || share.query.answer_here(&instance, &share.scope);
            if is_at_hand { answer() } else { blocking(answer).await? }
        }
    };
    confirmed(instance, attempt).await
}

/// Another instance's share of a read. It is never passed on again.
pub async fn for_peer<Q: Query>(
    State(server): State<Arc<Server>>,
    Json(mut share): Json<Share<Q>>,
) -> Result<Json<Q::Answer>, Problem> {
    let instance = &server.instance()?;
    share.scope.tasks.truncate(instance.tasks() as usize);
    answer_here(instance, share).await.map(Json)
}
