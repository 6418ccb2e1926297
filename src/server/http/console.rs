//! The console's files, which are built into the binary. They hold no data, so they need no token.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::problem::Problem;

/// Nothing from elsewhere, nothing inline, and no way for a script to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

macro_rules! embed {
    ($($media_type:literal: [$($name:literal),+],)+) => {
        &[$($(($name, $media_type, include_str!(concat!("console/", $name)))),+),+]
    };
}

/// Each one's path, media type and text. `scripts/console-libraries` builds those in `vendor`.
const FILES: &[(&str, &str, &str)] = embed! {
    "image/svg+xml": ["icon.svg"],
    "text/plain; charset=utf-8": ["vendor/licenses.txt"],
    "text/css; charset=utf-8": [
        "styles/base.css", "styles/frame.css", "styles/pages.css", "styles/parts.css", "styles/topology.css",
        "vendor/uplot.css"
    ],
    "text/javascript; charset=utf-8": [
        "address.js", "api/changes.js", "api/client.js", "api/query.js", "api/raw_json.js", "api/token.js",
        "cluster.js", "dead_letters.js", "health/history.js", "health/rates.js", "health/snapshot.js",
        "health/trends.js", "health/trouble.js", "main.js", "parts/controls.js", "parts/dom.js", "parts/format.js",
        "parts/labels.js", "parts/pager.js", "parts/plot.js", "parts/restart.js", "parts/row_table.js",
        "parts/table.js", "relations/changes.js", "relations/events.js", "relations/filters.js", "relations/list.js",
        "relations/listing.js", "relations/marks.js", "relations/overview.js", "relations/page.js", "relations/rows.js",
        "relations/subscribers.js", "sql/chart.js", "sql/completion.js", "sql/editor.js", "sql/names.js", "sql/page.js",
        "sql/result.js", "topology/graph.js", "topology/layout.js", "topology/page.js", "vendor/codemirror.js",
        "vendor/uplot.js"
    ],
};

pub async fn page() -> Response {
    respond("text/html; charset=utf-8", include_str!("console/index.html"))
}

pub async fn file(wanted: Result<Path<String>, PathRejection>) -> Result<Response, Problem> {
    let found = wanted.ok().and_then(|Path(wanted)| FILES.iter().find(|(name, ..)| *name == wanted));
    let (_, media_type, text) =
        found.ok_or_else(|| Problem(StatusCode::NOT_FOUND, "the console has no such file".to_owned()))?;
    Ok(respond(media_type, text))
}

fn respond(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // After an upgrade, old files must not be mixed with new ones.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
