//! A read's path and query parameters.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::{FromRequestParts, Query};
use axum::http::Uri;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;

use super::problem::Problem;
use crate::read::service::Consistency;
use crate::read::{AsOf, Goal};
use crate::topology::did_you_mean;

pub const DEFAULT_LIMIT: usize = 1000;
pub const MAX_LIMIT: usize = 10_000;
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// A path is `/v1/{collection}/{name}/{route}/{key...}`, and splitting gives an empty part first.
const PARTS_BEFORE_NAME: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Where,
    Limit,
    DeadLetterLimit,
    Source,
    View,
    Cursor,
    EventCursor,
    Snapshot,
    Steps,
    Resumable,
    From,
    Stale,
    Fresh,
    After,
    AtLeast,
    Timeout,
}

impl Parameter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Where => "where",
            Self::Limit | Self::DeadLetterLimit => "limit",
            Self::Cursor | Self::EventCursor => "cursor",
            Self::Snapshot => "snapshot",
            Self::Steps => "steps",
            Self::Resumable => "resumable",
            Self::Source => "source",
            Self::View => "view",
            Self::From => "from",
            Self::Stale => "stale",
            Self::Fresh => "fresh",
            Self::After => "after",
            Self::AtLeast => "at_least",
            Self::Timeout => "timeout",
        }
    }
}

fn decode(part: &str) -> Result<Cow<'_, str>, Problem> {
    percent_decode_str(part).decode_utf8().map_err(|_| Problem::invalid("the path is not UTF-8"))
}

pub fn path_name(uri: &Uri) -> Result<Cow<'_, str>, Problem> {
    decode(uri.path().split('/').nth(PARTS_BEFORE_NAME).unwrap_or_default())
}

/// The name in a path, and the key's parts. The path is split before it is decoded, so a part can hold a slash.
pub fn path_parts(uri: &Uri) -> Result<(String, Vec<String>), Problem> {
    const NAME_AND_ROUTE: usize = 2;
    let mut parts = Vec::new();
    for part in uri.path().split('/').skip(PARTS_BEFORE_NAME) {
        parts.push(decode(part)?.into_owned());
    }
    let key = parts.split_off(NAME_AND_ROUTE);
    let name = parts.swap_remove(0);
    Ok((name, key))
}

pub fn pairs_of(uri: &Uri) -> Result<Vec<(String, String)>, Problem> {
    Query::try_from_uri(uri).map(|Query(pairs)| pairs).map_err(|error| Problem::invalid(error.body_text()))
}

/// Refuses a parameter that the route would ignore: one that it does not take, or that comes again with another value.
pub fn check_names(uri: &Uri, taken: &[Parameter]) -> Result<(), Problem> {
    let names = Vec::from_iter(taken.iter().map(|parameter| parameter.name()));
    let mut values = BTreeMap::new();
    for (name, value) in pairs_of(uri)? {
        if !names.contains(&name.as_str()) {
            let hint = if names.is_empty() { "this route takes none".to_owned() } else { did_you_mean(&name, &names) };
            return Err(Problem::invalid(format!("unknown parameter `{name:.60}`; {hint}")));
        }
        if name == Parameter::After.name() || value.is_empty() {
            continue;
        }
        let earlier = values.insert(name.clone(), value.clone());
        if earlier.is_some_and(|earlier| earlier != value) {
            return Err(Problem::invalid(format!("`{name}` is given twice")));
        }
    }
    Ok(())
}

/// Its route has checked the names.
pub struct Parameters {
    pub filter: Option<String>,
    pub limit: usize,
    pub cursor: Option<String>,
    pub from: i64,
    pub wants_snapshot: bool,
    pub wants_steps: bool,
    pub is_resumable: bool,
    pub consistency: Consistency,
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut filter = None;
        let mut limit = DEFAULT_LIMIT;
        let mut cursor = None;
        let mut from = 1;
        let mut waiting = Waiting::default();
        let mut allows_stale = false;
        let mut wants_snapshot = true;
        let mut wants_steps = false;
        let mut is_resumable = true;
        for (name, value) in pairs_of(&request.uri)?.into_iter().filter(|(_, value)| !value.is_empty()) {
            match name.as_str() {
                "from" => {
                    from = value.parse().ok().filter(|from| *from >= 0).ok_or_else(|| must_be(&name, "a version"))?
                }
                "where" => filter = Some(value),
                "cursor" => cursor = Some(value),
                "stale" => allows_stale = flag(&name, &value)?,
                "snapshot" => wants_snapshot = flag(&name, &value)?,
                "steps" => wants_steps = flag(&name, &value)?,
                "resumable" => is_resumable = flag(&name, &value)?,
                "limit" => {
                    let given = value.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
                    limit = given.ok_or_else(|| must_be(&name, &format!("from 1 to {MAX_LIMIT}")))?;
                }
                _ => waiting.set(&name, &value)?,
            }
        }
        let Waiting { goal, at_least, timeout } = waiting;
        let consistency = Consistency::new(goal, at_least, allows_stale, timeout);
        Ok(Self { filter, limit, cursor, from, wants_snapshot, wants_steps, is_resumable, consistency })
    }
}

/// What a read waits for, and for how long.
#[derive(Default)]
pub struct Waiting {
    pub goal: Goal,
    pub at_least: Option<AsOf>,
    pub timeout: Option<Duration>,
}

impl Waiting {
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Problem> {
        match name {
            "fresh" => self.goal.fresh = flag(name, value)?,
            "timeout" => {
                let given = humantime::parse_duration(value).ok().filter(|timeout| *timeout <= MAX_TIMEOUT);
                self.timeout = Some(given.ok_or_else(|| must_be(name, "a duration such as 30s, up to 1h"))?);
            }
            "at_least" => {
                let given = AsOf::parse(value);
                self.at_least = Some(given.ok_or_else(|| must_be(name, "the `viewstream-as-of` header of an answer"))?);
            }
            "after" => {
                let positions: Option<Vec<_>> = value.split(',').map(position).collect();
                self.goal.after.extend(positions.ok_or_else(|| must_be(name, "topic:partition:offset"))?);
            }
            _ => return Err(Problem::invalid(format!("unknown parameter `{name:.60}`"))),
        }
        Ok(())
    }
}

fn must_be(name: &str, what: &str) -> Problem {
    Problem::invalid(format!("`{name}` must be {what}"))
}

fn flag(name: &str, value: &str) -> Result<bool, Problem> {
    value.to_ascii_lowercase().parse().map_err(|_| must_be(name, "true or false"))
}

fn position(text: &str) -> Option<(String, i32, i64)> {
    let [topic, partition, offset] = *text.split(':').collect::<Vec<_>>() else { return None };
    let partition = partition.parse().ok().filter(|partition| *partition >= 0)?;
    let offset = offset.parse().ok()?;
    Some((topic.to_owned(), partition, offset))
}
