//! The routes by which other instances ask for this one's share.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::limits::MAX_BODY_BYTES;
use super::problem::Problem;
use super::{Server, changes};
use crate::read::follow::Follow;
use crate::read::service::{
    COSTS_ROUTE, COUNTERS_ROUTE, CostRequest, DISK_ROUTE, PeerQuery, Routed, SINKS_ROUTE, Share, TASKS_ROUTE,
};
use crate::read::sql::{HOLD_ROUTE, HoldRequest, Holdings, PAGE_ROUTE, PageRequest};
use crate::read::{
    AppendRequest, Counters, CursorSearch, DiskUsage, EntityRead, LogRead, OfferSearch, Read, TaskCosts, TaskStatus,
};
use crate::runtime::SinkStatus;
use crate::task::Outcome;

pub fn router() -> Router<Arc<Server>> {
    Router::new()
        // A cursor holds a whole key.
        .route(Read::ROUTE, post(read::<Read>).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route(CursorSearch::ROUTE, post(read::<CursorSearch>))
        .route(OfferSearch::ROUTE, post(read::<OfferSearch>))
        .route(EntityRead::ROUTE, post(read::<EntityRead>))
        .route(LogRead::ROUTE, post(read::<LogRead>))
        .route(AppendRequest::ROUTE, post(append).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route(Follow::ROUTE, post(changes::for_peer))
        .route(HOLD_ROUTE, post(hold))
        .route(PAGE_ROUTE, post(page).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
        .route(TASKS_ROUTE, get(tasks))
        .route(COUNTERS_ROUTE, get(counters))
        .route(COSTS_ROUTE, post(costs))
        .route(SINKS_ROUTE, get(sinks))
        .route(DISK_ROUTE, get(disk))
}

async fn read<Q: PeerQuery>(
    State(server): State<Arc<Server>>,
    Json(share): Json<Share<Q>>,
) -> Result<Json<Q::Body>, Problem> {
    Ok(Json(server.reads.read_for_peer(share).await?))
}

async fn hold(State(server): State<Arc<Server>>, Json(request): Json<HoldRequest>) -> Result<Json<Holdings>, Problem> {
    Ok(Json(server.reads.hold_for_peer(request).await?))
}

async fn page(State(server): State<Arc<Server>>, Json(request): Json<PageRequest>) -> Result<Vec<u8>, Problem> {
    Ok(server.reads.page_for_peer(request).await?)
}

async fn append(
    State(server): State<Arc<Server>>,
    Json(request): Json<AppendRequest>,
) -> Result<Json<Outcome>, Problem> {
    Ok(Json(server.reads.append_for_peer(&request).await?))
}

async fn tasks(State(server): State<Arc<Server>>) -> Result<Json<Vec<TaskStatus>>, Problem> {
    Ok(Json(TaskStatus::all_of(&*server.reads.instance()?)))
}

async fn counters(State(server): State<Arc<Server>>) -> Result<Json<Counters>, Problem> {
    Ok(Json(server.reads.own_counters().await?))
}

async fn costs(
    State(server): State<Arc<Server>>,
    Json(request): Json<CostRequest>,
) -> Result<Json<TaskCosts>, Problem> {
    Ok(Json(server.reads.own_costs(&request).await?))
}

async fn sinks(State(server): State<Arc<Server>>) -> Result<Json<Vec<SinkStatus>>, Problem> {
    Ok(Json(server.reads.own_sinks()?))
}

async fn disk(State(server): State<Arc<Server>>) -> Result<Json<DiskUsage>, Problem> {
    Ok(Json(server.reads.own_disk().await?))
}
