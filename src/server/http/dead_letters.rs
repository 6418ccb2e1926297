//! The most recent dead letters.

use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::{Extension, Json};

use super::Server;
use super::parameters::pairs_of;
use super::problem::Problem;
use crate::read::{DeadLetterSearch, DeadLetters, Grant};

pub const DEFAULT_LIMIT: usize = 50;
pub const MAX_LIMIT: usize = 500;

pub async fn list(
    State(server): State<Arc<Server>>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<DeadLetters>, Problem> {
    let mut search = DeadLetterSearch { limit: DEFAULT_LIMIT, source: None, view: None, cursor: None, grant };
    for (name, value) in pairs_of(&uri)?.into_iter().filter(|(_, value)| !value.is_empty()) {
        match name.as_str() {
            "source" => search.source = Some(value),
            "view" => search.view = Some(value),
            "cursor" => search.cursor = Some(value),
            _ => search.limit = limit(&value)?,
        }
    }
    Ok(Json(server.reads.dead_letters(search).await?))
}

fn limit(given: &str) -> Result<usize, Problem> {
    let limit = given.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or_else(|| Problem::invalid(format!("`limit` must be from 1 to {MAX_LIMIT}")))
}
