//! Rows by key, and listings.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;

use super::gather::{Routed, answer, respond};
use super::parameters::{Parameters, path_parts};
use super::{Problem, Server};
use crate::query::Read;

impl Routed for Read {
    const ROUTE: &str = "/v1/internal/read";
}

pub async fn one(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let (view, key) = path_parts(&uri)?;
    let mut page = answer(&server, &Read { view, key: Some(key), limit: 1, ..Read::default() }, &parameters).await?;
    let (_, row) =
        page.rows.pop().ok_or_else(|| Problem(StatusCode::NOT_FOUND, "there is no row with this key".to_owned()))?;
    Ok(respond(page.behind_ms, row))
}

pub async fn list(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let Parameters { filter, cursor, limit, .. } = &parameters;
    let listing =
        Read { view: path_parts(&uri)?.0, key: None, filter: filter.clone(), cursor: cursor.clone(), limit: *limit };
    let page = answer(&server, &listing, &parameters).await?;
    let rows: Vec<&str> = page.rows.iter().map(|(_, row)| row.as_str()).collect();
    let next = serde_json::json!(page.rows.last().filter(|_| page.has_more).map(|(cursor, _)| cursor));
    Ok(respond(page.behind_ms, format!("{{\"rows\":[{}],\"next\":{next}}}", rows.join(","))))
}
