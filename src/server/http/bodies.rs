//! The bodies of answers with rows or events. The comments are also their descriptions in the OpenAPI document.
//!
//! Rows and events come written, since `serde` has no way to write a decimal as an exact number.

use axum::extract::rejection::StringRejection;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::problem::Problem;
use crate::read::{AsOf, Event, MAX_APPEND_BYTES, Row};

pub const AS_OF_HEADER: &str = "viewstream-as-of";

#[derive(JsonSchema)]
pub struct RowPage {
    #[schemars(with = "Vec<Row<'static>>")]
    pub rows: Vec<String>,
    /// The next page's `cursor`.
    pub next: Option<String>,
}

#[derive(JsonSchema)]
pub struct Entity {
    /// Its last version; 0 if it has no events.
    pub version: i64,
    #[schemars(with = "Vec<Event<'static>>")]
    pub events: Vec<String>,
}

#[derive(JsonSchema)]
pub struct EventPage {
    #[schemars(with = "Vec<Event<'static>>")]
    pub events: Vec<String>,
    /// The `cursor` to go on from.
    pub next: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Appended {
    /// The last event's version.
    pub version: i64,
    /// The last event's `topic:partition:offset`, which `after` takes.
    pub position: String,
}

impl RowPage {
    pub fn into_json(self) -> String {
        let next = Value::from(self.next);
        around_items(r#"{"rows":["#, self.rows, &format!(r#"],"next":{next}}}"#))
    }
}

impl Entity {
    pub fn into_json(self) -> String {
        around_items(&format!(r#"{{"version":{},"events":["#, self.version), self.events, "]}")
    }
}

impl EventPage {
    pub fn into_json(self) -> String {
        let next = Value::from(self.next);
        around_items(r#"{"events":["#, self.events, &format!(r#"],"next":{next}}}"#))
    }
}

/// An array's items with their commas, between the rest of the body.
fn around_items(before: &str, items: Vec<String>, after: &str) -> String {
    let item_bytes: usize = items.iter().map(|item| item.len() + 1).sum();
    let mut json = String::with_capacity(before.len() + item_bytes + after.len());
    json.push_str(before);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            json.push(',');
        }
        json.push_str(&item);
    }
    json.push_str(after);
    json
}

pub fn respond(behind_ms: Option<i64>, as_of: &AsOf, json: String) -> Response {
    let content_type = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    with_origin(behind_ms, as_of, (content_type, json))
}

/// Adds the headers that say what state an answer came from.
pub fn with_origin(behind_ms: Option<i64>, as_of: &AsOf, answer: impl IntoResponse) -> Response {
    let mut response = ([(AS_OF_HEADER, as_of.to_string())], answer).into_response();
    if let Some(behind_ms) = behind_ms {
        response.headers_mut().insert("viewstream-behind-ms", behind_ms.into());
    }
    response
}

pub fn json_body(headers: &HeaderMap, body: Result<String, StringRejection>) -> Result<String, Problem> {
    // A web page can post any other type to a local port without asking.
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|given| given.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Problem(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send `Content-Type: application/json`".to_owned()));
    }
    body.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Problem(status, format!("the body may have up to {MAX_APPEND_BYTES} bytes"))
        }
        status => Problem(status, rejection.body_text()),
    })
}
