//! What a query can ask about its own connection.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub user: String,
    pub database: String,
    pub process_id: i32,
    /// As `SHOW` gives them, by their names in lower case.
    pub settings: BTreeMap<String, String>,
}
