//! Says exactly what a follower has been given. Its text is an event's `id`.
//!
//! ```text
//! id:   digest of the view and the filter, then `.task` for each task
//! task: at | at-to-count-key         in hexadecimal; `at` is `x` until the table's rows have all been given
//! ```

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use crate::broker::murmur2;
use crate::read::QueryError;

/// An id with a longer key could outgrow a header.
const MAX_KEY_BYTES: usize = 512;
const UNLISTED: &str = "x";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FollowCursor {
    digest: u32,
    tasks: Vec<TaskCursor>,
}

/// A position of 0 is in no history.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskCursor {
    /// The position whose state it has had whole.
    pub at: Option<i64>,
    pub partial: Option<Partial>,
}

/// The edits that it has been given on the way to a later position, which come in key order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partial {
    pub to: i64,
    /// The last edit's key, and how many edits of that key it has had.
    pub key: Vec<u8>,
    pub count: u64,
}

impl FollowCursor {
    pub(super) fn new(view: &str, filter: Option<&str>, tasks: u32) -> Self {
        let request = format!("{} {}", view.to_lowercase(), filter.unwrap_or_default());
        Self { digest: murmur2(request.as_bytes()), tasks: vec![TaskCursor::default(); tasks as usize] }
    }

    pub(super) fn check_fits(&self, fresh: &Self) -> Result<(), QueryError> {
        if self.digest != fresh.digest {
            return Err(QueryError::gone("the id is of another view, or another `where`"));
        }
        if self.tasks.len() != fresh.tasks.len() {
            return Err(QueryError::gone("the number of tasks has changed"));
        }
        Ok(())
    }

    pub(super) fn of_task(&self, task: u32) -> TaskCursor {
        self.tasks.get(task as usize).cloned().unwrap_or_default()
    }

    /// Call for each copy of each edit.
    pub fn note_edit(&mut self, task: u32, to: i64, key: &[u8]) {
        let Some(cursor) = self.tasks.get_mut(task as usize) else { return };
        if let Some(ended) = cursor.partial.take_if(|partial| partial.to != to) {
            cursor.at = Some(ended.to);
        }
        let partial = cursor.partial.get_or_insert(Partial { to, key: Vec::new(), count: 0 });
        if partial.key != key {
            key.clone_into(&mut partial.key);
            partial.count = 0;
        }
        partial.count += 1;
    }

    pub fn note_position(&mut self, task: u32, position: i64) {
        if let Some(cursor) = self.tasks.get_mut(task as usize) {
            *cursor = TaskCursor { at: Some(position), partial: None };
        }
    }

    /// By task.
    pub fn positions(&self) -> impl Iterator<Item = Option<i64>> {
        self.tasks.iter().map(|cursor| cursor.at)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (digest, tasks) = text.trim().split_once('.')?;
        let tasks = tasks.split('.').map(TaskCursor::parse).collect::<Option<_>>()?;
        Some(Self { digest: u32::from_str_radix(digest, 16).ok()?, tasks })
    }
}

impl TaskCursor {
    fn parse(text: &str) -> Option<Self> {
        let position = |text: &str| i64::from_str_radix(text, 16).ok();
        let (at, partial) = match *text.split('-').collect::<Vec<_>>() {
            [at] => (at, None),
            [at, to, count, key] => {
                let count = u64::from_str_radix(count, 16).ok().filter(|&count| i64::try_from(count).is_ok())?;
                (at, Some(Partial { to: position(to)?, key: hex::decode(key).ok()?, count }))
            }
            _ => return None,
        };
        Some(Self { at: if at == UNLISTED { None } else { Some(position(at)?) }, partial })
    }
}

impl fmt::Display for FollowCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.digest)?;
        for TaskCursor { at, partial } in &self.tasks {
            f.write_char('.')?;
            match at {
                Some(at) => write!(f, "{at:x}")?,
                None => f.write_str(UNLISTED)?,
            }
            match partial {
                Some(Partial { key, .. }) if key.len() > MAX_KEY_BYTES => f.write_str("-0-0-")?,
                Some(Partial { to, key, count }) => write!(f, "-{to:x}-{count:x}-{}", hex::encode(key))?,
                None => {}
            }
        }
        Ok(())
    }
}

impl From<FollowCursor> for String {
    fn from(cursor: FollowCursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for FollowCursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("it is not the id of an event")
    }
}
