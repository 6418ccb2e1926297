//! The functions whose values come from the session.

use std::collections::BTreeMap;

use sqlparser::ast::Expr;

use super::casts::to_text;
use crate::sql::Session;
use crate::sql::syntax::build::{call, number, text};

/// What tools ask for, in case the session lacks it. One that came over HTTP has no settings.
const DEFAULT_SETTINGS: [(&str, &str); 8] = [
    ("default_table_access_method", "heap"),
    ("default_transaction_isolation", "read committed"),
    ("max_identifier_length", "63"),
    ("max_index_keys", "32"),
    ("search_path", "\"$user\", public"),
    ("server_version", concat!("15.0 (viewstream ", env!("CARGO_PKG_VERSION"), ")")),
    ("server_version_num", "150000"),
    ("timezone", "UTC"),
];

/// The value of a function that takes no arguments, if it is one of these.
pub fn value(function: &str, session: &Session) -> Option<Expr> {
    Some(match function {
        "current_user" | "session_user" => to_text(text(&session.user)),
        "current_database" | "current_catalog" => to_text(text(&session.database)),
        "pg_backend_pid" => number(session.process_id),
        "(setting names)" => call("make_array", settings(session).into_keys().map(text)),
        "(setting values)" => call("make_array", settings(session).into_values().map(text)),
        _ => return None,
    })
}

fn settings(session: &Session) -> BTreeMap<&str, &str> {
    let mut settings = BTreeMap::from(DEFAULT_SETTINGS);
    for (name, value) in &session.settings {
        settings.insert(name.as_str(), value.as_str());
    }
    settings
}
