//! Reads of committed state and appends to journals, whatever protocol they come by.
//!
//! A [`Query`] answers for one instance's tasks. The [`service`] shares it out among the instances.
//! Rows come as Arrow batches, and a protocol's server gives them its own form.

mod append;
mod as_of;
mod batch;
mod budget;
mod cursor;
pub mod follow;
mod freshness;
mod grant;
mod index_range;
mod inspect;
mod journal;
mod json;
mod key_range;
mod offer_search;
mod offers;
mod scan;
pub mod service;
pub mod sql;
mod stores;

pub use append::{AppendBody, AppendRequest, MAX_APPEND_BYTES};
pub use as_of::AsOf;
pub use budget::Budget;
pub use cursor::{CursorSearch, shortened};
pub use freshness::{Goal, Wait};
pub use grant::{Grant, Names};
pub use inspect::catalog::Views;
pub use inspect::cost::TaskCosts;
pub use inspect::dead_letters::{DeadLetterSearch, DeadLetters};
pub use inspect::details::ViewDetails;
pub use inspect::graph::{Counters, Graph};
pub use inspect::status::{Status, TaskStatus};
pub use inspect::usage::{DiskUsage, Usage};
pub use journal::{EntityRead, Events, LogRead};
pub use json::{Event, Row, event_texts, page_texts, read_all, row_texts};
pub use offer_search::OfferSearch;
#[cfg(test)]
pub use offers::choose;
pub use scan::{Read, Selection};
pub use stores::Scope;

use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::format::ValueReader;
use crate::plan::{Plan, Relation, RelationId};
use crate::row::Column;
use crate::runtime::Instance;
use crate::sql::RowFilter;
use crate::state::StateError;
use crate::task::Failure;
use crate::topology::{TimestampUnit, did_you_mean};

/// How long a read can take, which decides what it may have to wait behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// One key's.
    Point,
    Page,
    /// It has a condition to plan, and may read much more than it gives.
    Search,
}

/// A read that instances can share out among themselves.
pub trait Query: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    type Answer: Send + 'static;

    /// Checks it, and gives its relation and the tasks that can hold a part of the answer.
    fn locate(&self, instance: &Instance) -> Result<(RelationId, Range<u32>), QueryError>;
    fn cost(&self) -> Cost;
    /// For a read whose work is not bounded by its answer.
    fn budget(&mut self) -> Option<&mut Budget> {
        None
    }
    /// Whether answering takes less time than handing it to a thread that may block.
    fn is_at_hand(&self, _: &Instance, _: &Scope) -> bool {
        false
    }
    fn answer_here(&self, instance: &Instance, scope: &Scope) -> Result<Self::Answer, QueryError>;
    fn merge(&self, parts: Vec<Self::Answer>) -> Result<Self::Answer, QueryError>;
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// The client's grant does not allow it.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    TooLarge(String),
    /// What a follower has missed is not known.
    #[error("{0}")]
    Gone(String),
    /// Worth trying again.
    #[error("{0}")]
    Unavailable(String),
    /// Worth trying again after the task's next commit, which has been asked for.
    #[error("task {0} has not confirmed that it has the latest appends; Kafka may be out of reach")]
    Unconfirmed(u32),
    /// Worth trying again once the task has shown a round.
    #[error("task {0} cannot show the round that this read needs yet; /v1/status says what the round waits for")]
    Unshown(u32),
    #[error("`{0}` is backfilling; /v1/views shows its progress")]
    Backfilling(String),
    /// Worth beginning again after the next commit, which has been asked for.
    #[error("the view's history has not begun yet")]
    Unrecorded,
    /// Worth beginning again.
    #[error("the round that the instances agreed on is no longer kept")]
    Superseded,
    #[error("the scan took too long; narrow `where` with the key's columns")]
    OutOfTime,
    /// The client's own timeout.
    #[error("{0}")]
    TimedOut(&'static str),
    /// Of an append.
    #[error("{0}; the events may or may not be stored, so send them again with the same ids")]
    UnknownOutcome(String),
    #[error("the request failed; see the log")]
    Failed,
}

impl QueryError {
    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self::Unavailable(reason.into())
    }

    fn gone(reason: &str) -> Self {
        Self::Gone(format!("the subscription cannot resume at this id, since {reason}; subscribe again without it"))
    }

    /// Whether the same read may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unavailable(_) | Self::Unconfirmed(_) | Self::Unshown(_) | Self::Backfilling(_) | Self::Superseded
        )
    }
}

impl From<StateError> for QueryError {
    fn from(error: StateError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Failure> for QueryError {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.to_string())
    }
}

fn find_view<'a>(plan: &'a Plan, name: &str) -> Result<(RelationId, &'a Relation), QueryError> {
    let Some(index) = plan.find_served(name) else {
        let names = plan.served().map(|(_, relation)| &relation.name);
        return Err(QueryError::NotFound(format!("there is no view `{name}`; {}", did_you_mean(name, names))));
    };
    Ok((index, &plan.relations[index]))
}

fn compile_filter(text: Option<&String>, relation: &Relation) -> Result<Option<RowFilter>, QueryError> {
    let filter = text.map(|text| RowFilter::compile(text, &relation.columns)).transpose();
    filter.map_err(|reason| QueryError::Invalid(format!("`where` is not valid: {reason}")))
}

/// A key from its parts in text form.
fn pack_key(
    relation: &Relation,
    key: &[usize],
    parts: &[String],
    unit_of: impl Fn(&Column) -> TimestampUnit,
) -> Result<Vec<u8>, QueryError> {
    let columns: Vec<&Column> = key.iter().map(|&column| &relation.columns[column]).collect();
    if key.len() != parts.len() {
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let name = &relation.name;
        let names = names.join(", ");
        return Err(QueryError::Invalid(format!(
            "the key of `{name}` is ({names}), and {} parts were given",
            parts.len()
        )));
    }
    let mut packed = Vec::new();
    for (column, part) in columns.into_iter().zip(parts) {
        let read = ValueReader::new(&column.ty, unit_of(column)).read_text(part, &mut packed);
        read.map_err(|reason| QueryError::Invalid(format!("`{}`: {reason}", column.name)))?;
    }
    Ok(packed)
}
