//! What a follower asks for.

use serde::{Deserialize, Serialize};

use super::cursor::FollowCursor;
use crate::plan::{Plan, RelationId};
use crate::read::{QueryError, compile_filter, find_view};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Follow {
    pub view: String,
    pub filter: Option<String>,
    pub start: Start,
    /// Whether the view's history is to be recorded, so that the follower can resume.
    pub is_resumable: bool,
    /// Whether it would rather ask again than begin at a state from before the history.
    pub needs_history: bool,
    /// Clients must not be able to take a sink's place among the subscriptions.
    pub is_for_sink: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Start {
    /// With a table's rows.
    #[default]
    Snapshot,
    /// With the next change.
    Now,
    After(FollowCursor),
}

impl Follow {
    /// Checks it, and gives its relation.
    pub fn locate(&self, plan: &Plan) -> Result<RelationId, QueryError> {
        let (index, relation) = find_view(plan, &self.view)?;
        if plan.is_source(index) && relation.table.is_none() {
            let name = &relation.name;
            return Err(QueryError::Invalid(format!("`{name}` is a source; follow a view of `SELECT * FROM {name}`")));
        }
        compile_filter(self.filter.as_ref(), relation)?;
        Ok(index)
    }

    /// Where it is before its first message.
    pub fn first_cursor(&self, tasks: u32) -> Result<FollowCursor, QueryError> {
        let fresh = FollowCursor::new(&self.view, self.filter.as_deref(), tasks);
        match &self.start {
            Start::After(cursor) => cursor.check_fits(&fresh).map(|()| cursor.clone()),
            Start::Snapshot | Start::Now => Ok(fresh),
        }
    }
}
