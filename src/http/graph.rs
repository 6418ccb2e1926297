//! The topology's graph, with every instance's counters.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::gather::assignment;
use super::{Problem, Server, blocking};
use crate::query::{Counters, vertices};
use crate::runtime::Seat;

pub const PEER_ROUTE: &str = "/v1/internal/counters";
const PEER_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn graph(State(server): State<Arc<Server>>) -> Result<Json<Value>, Problem> {
    let instance = &server.instance()?;
    let seats = assignment(instance).map(|assignment| assignment.seats.clone()).unwrap_or_default();
    let peers: Vec<&Seat> = seats.iter().filter(|seat| seat.instance != instance.id()).collect();
    let (mut counters, mut unreachable) = (vec![counters_here(&server).await?], Vec::new());
    for (seat, answer) in peers.iter().zip(join_all(peers.iter().map(|seat| counters_at(&server, seat))).await) {
        match answer {
            Ok(theirs) => counters.push(theirs),
            Err(_) => unreachable.push(&seat.instance),
        }
    }
    Ok(Json(json!({"relations": vertices(&instance.plan), "counters": counters, "unreachable": unreachable})))
}

pub async fn for_peer(State(server): State<Arc<Server>>) -> Result<Json<Counters>, Problem> {
    counters_here(&server).await.map(Json)
}

async fn counters_here(server: &Server) -> Result<Counters, Problem> {
    let instance = server.instance()?;
    Ok(blocking(move || Counters::of(&instance)).await?)
}

async fn counters_at(server: &Server, seat: &Seat) -> reqwest::Result<Counters> {
    let request = server.call_peer(server.peers.get(format!("{}{PEER_ROUTE}", seat.address)));
    request.timeout(PEER_TIMEOUT).send().await?.error_for_status()?.json().await
}
