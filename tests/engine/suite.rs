//! Views to check against SQLite, and a topology that has them.
//!
//! In `views/`, a paragraph is a name with any settings, a query, and SQLite's spelling of it where that
//! differs. The query `-` is for SQLite alone. One that has `{r}` is made twice: over `s`, and over `t`.

use std::sync::{Arc, LazyLock};

use serde_json::json;

use super::plan;
use crate::plan::{Plan, Relation};

pub static AGGREGATES: LazyLock<Suite> = LazyLock::new(|| Suite::parse(include_str!("views/aggregates.sql")));
pub static TIME: LazyLock<Suite> = LazyLock::new(|| Suite::parse(include_str!("views/time.sql")));
pub static ANALYTICS: LazyLock<Suite> = LazyLock::new(|| Suite::parse(include_str!("views/analytics.sql")));
pub static OWN_TOPIC: LazyLock<Suite> = LazyLock::new(|| Suite::parse(include_str!("views/own_topic.sql")));
pub static JOINS: LazyLock<Suite> = LazyLock::new(|| Suite::parse(include_str!("views/joins.sql")));

/// Every suite has it.
pub const COUNTER: &str = "everything";
const COUNTER_SQL: &str = "SELECT count(*) AS n, sum(d) AS total, min(w) AS low, max(d) AS high FROM s";
const CALLS: &str = "count(*) AS n, sum(v) AS total, min(w) AS low, count(DISTINCT v) AS kinds";

#[derive(Clone)]
pub struct View {
    pub name: String,
    pub settings: String,
    pub sql: String,
    pub batch_sql: String,
}

#[derive(Clone)]
pub struct Suite {
    pub views: Vec<View>,
    pub plan: Arc<Plan>,
}

impl View {
    pub fn plain(name: &str, sql: &str) -> Self {
        Self { name: name.into(), settings: String::new(), sql: sql.into(), batch_sql: sql.into() }
    }
}

impl Suite {
    fn parse(text: &str) -> Self {
        let mut views = Vec::new();
        for paragraph in text.split("\n\n") {
            let inputs = if paragraph.contains("{r}") { &["s", "t"][..] } else { &[""] };
            for text in inputs.iter().map(|input| paragraph.replace("{r}", input).replace("{all}", CALLS)) {
                let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("--")).collect();
                let [head, sql, ..] = lines[..] else { continue };
                let (name, settings) = head.split_once(' ').unwrap_or((head, ""));
                let batch_sql = lines[lines.len() - 1].into();
                views.push(View { settings: settings.into(), batch_sql, ..View::plain(name, sql) });
            }
        }
        Self::new(views)
    }

    /// Gives a topic to every view whose topic should replay to its rows.
    pub fn new(mut views: Vec<View>) -> Self {
        views.push(View::plain(COUNTER, COUNTER_SQL));
        let unpublished = plan(&topology(&views, |_| false));
        let has_topic = |view: &View| {
            let table = &unpublished.relations[unpublished.find(&view.name).unwrap()].table;
            table.as_ref().is_none_or(|table| table.key.is_some() && !table.may_collide)
                && !view.settings.contains("retention")
        };
        Self { plan: plan(&topology(&views, has_topic)), views }
    }

    pub fn relation(&self, view: &View) -> Option<&Relation> {
        self.plan.find(&view.name).map(|index| &self.plan.relations[index])
    }
}

fn topology(views: &[View], has_topic: impl Fn(&View) -> bool) -> String {
    let timed = "timestamp_unit: millis, key: id, time: at, idle_after: never, columns: {id: int, g: text, w: text, v: int, d: double, at: timestamp}";
    let sources = [
        ("s", format!("{{{timed}}}")),
        ("t", format!("{{kind: table, {timed}}}")),
        ("r", format!("{{topic: t, {timed}}}")),
        ("aging", format!("{{topic: t, kind: table, ttl: 400ms, {timed}}}")),
        ("fixed", format!("{{kind: table, {timed}}}")),
        ("again", "{kind: table, topic: totals_t, key: g, columns: {g: text, n: bigint, total: bigint}}".to_owned()),
    ];
    let is_read =
        |name: &str| views.iter().flat_map(|view| view.sql.split([' ', ',', '(', ')'])).any(|word| word == name);
    let mut text = "application: app\nsources:\n".to_owned();
    for (name, source) in sources.iter().filter(|(name, _)| *name == "t" || is_read(name)) {
        text += &format!("  {name}: {source}\n");
    }
    text += "views:\n";
    for view @ View { name, settings, sql, .. } in views.iter().filter(|view| view.sql != "-") {
        let topic = if has_topic(view) { format!("topic: {name}, ") } else { String::new() };
        text += &format!("  {name}: {{sql: {}, {topic}{settings}}}\n", json!(sql));
    }
    text
}
