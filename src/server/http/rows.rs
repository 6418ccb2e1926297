//! Rows by key, and listings.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;

use super::Server;
use super::bodies::{RowPage, respond, with_origin};
use super::parameters::{Parameters, path_parts};
use super::problem::Problem;
use crate::read::{Read, page_texts, row_texts, shortened};

pub async fn one(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let (view, key) = path_parts(&uri)?;
    let read = Read { view, key: Some(key), filter: parameters.filter.clone(), limit: 1, ..Read::default() };
    let page = server.reads.rows(read, &parameters.consistency).await?;
    let absent = || {
        let condition = if parameters.filter.is_some() { " that meets `where`" } else { "" };
        Problem(StatusCode::NOT_FOUND, format!("there is no row with this key{condition}"))
    };
    Ok(match row_texts(&page.rows).next() {
        Some(row) => respond(page.behind_ms, &page.as_of, row),
        None => with_origin(page.behind_ms, &page.as_of, absent()),
    })
}

pub async fn list(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let listing = Read {
        view: path_parts(&uri)?.0,
        filter: parameters.filter.clone(),
        cursor: parameters.cursor.clone(),
        limit: parameters.limit,
        ..Read::default()
    };
    let max_bytes = server.reads.page_bytes().await?;
    let page = server.reads.rows(listing, &parameters.consistency).await?;
    let mut rows = page_texts(&page, max_bytes);
    server.responses.fit(&mut rows);
    let has_more = page.has_more || rows.len() < page.cursors.len();
    let next = page.cursors[..rows.len()].last().filter(|_| has_more).map(|cursor| shortened(cursor));
    Ok(respond(page.behind_ms, &page.as_of, RowPage { rows, next }.into_json()))
}
