//! What the application has, and how it is doing.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};

use super::Server;
use super::parameters::{Parameters, path_name};
use super::problem::Problem;
use crate::read::service::{CostRequest, Lane};
use crate::read::{Grant, Graph, Status, Usage, ViewDetails, Views};

pub async fn views(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
) -> Result<Json<Views>, Problem> {
    Ok(Json(server.reads.views(&grant).await?))
}

pub async fn view(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<ViewDetails>, Problem> {
    Ok(Json(server.reads.view(&path_name(&uri)?, &grant).await?))
}

pub async fn status(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
    parameters: Parameters,
) -> Result<Json<Status>, Problem> {
    Ok(Json(server.reads.status(&parameters.consistency, &grant).await?))
}

pub async fn graph(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
) -> Result<Json<Graph>, Problem> {
    Ok(Json(server.reads.graph(&grant).await?))
}

pub async fn usage(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
) -> Result<Json<Usage>, Problem> {
    Ok(Json(server.reads.usage(&grant).await?))
}

pub async fn health(State(server): State<Arc<Server>>) -> Result<&'static str, Problem> {
    let instance = server.reads.any_instance();
    if instance.is_some_and(|instance| instance.monitoring.health.is_hung(instance.clock.uptime())) {
        return Err(Problem::unavailable("a thread has hung; restart the instance"));
    }
    Ok("ok\n")
}

pub async fn readiness(State(server): State<Arc<Server>>) -> Result<&'static str, Problem> {
    // A rollout stops the instances that it waits for only once it is ready.
    if server.waiting().is_some() {
        return Ok("waiting\n");
    }
    if !server.reads.is_ready() {
        server.reads.instance()?;
        return Err(Problem::unavailable("the instance is joining, restoring or stopping"));
    }
    Ok("ready\n")
}

pub async fn metrics(State(server): State<Arc<Server>>) -> Result<impl IntoResponse, Problem> {
    let instance = server.reads.next_instance().await?;
    CostRequest::default().refresh(&instance).await?;
    let text = Lane::Metrics.run(move || instance.monitoring.render_metrics()).await?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
