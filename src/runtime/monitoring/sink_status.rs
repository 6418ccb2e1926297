//! How a sink is doing. The comments on fields are also their descriptions in the OpenAPI document.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::Sink;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SinkStatus {
    pub view: String,
    /// The name that `--connection` gives the database.
    pub connection: String,
    pub table: String,
    pub state: SinkState,
    /// Why it is retrying, or has refused the table.
    pub reason: Option<String>,
    /// For how long the view has had a change that the table lacks. Null while no instance runs the sink.
    pub lag_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SinkState {
    Connecting,
    Loading,
    Following,
    Retrying,
    Refused,
}

impl SinkStatus {
    pub fn connecting(view: &str, sink: &Sink) -> Self {
        Self {
            view: view.to_owned(),
            connection: sink.connection.clone(),
            table: sink.table.to_string(),
            state: SinkState::Connecting,
            reason: None,
            lag_ms: None,
        }
    }
}

impl SinkState {
    /// Whether it is held up by something that its `reason` names.
    pub fn is_failing(self) -> bool {
        matches!(self, Self::Retrying | Self::Refused)
    }
}
