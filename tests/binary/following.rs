//! Subscriptions, over real connections.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::harness::{App, Instance, eventually, viewstream};

const TOPOLOGY: &str = "
application: APP
sources:
  notes: {topic: APP-notes, key: id, columns: {id: int, text: text}}
views:
  counts: SELECT id, count(*) AS notes FROM notes GROUP BY id
  texts: SELECT id, text FROM notes
";
const COUNTS: &str = "/v1/views/counts/changes";
const TEXTS: &str = "/v1/views/texts/changes";

#[derive(Debug)]
pub struct Event {
    pub kind: String,
    pub data: Value,
    pub id: String,
}

pub fn events_of(response: Response) -> impl Iterator<Item = Event> {
    assert_eq!(response.headers()["content-type"], "text/event-stream", "{}", response.status());
    let mut lines = BufReader::new(response).lines().map_while(Result::ok);
    std::iter::from_fn(move || {
        let mut fields = BTreeMap::new();
        loop {
            match lines.next()?.split_once(": ") {
                Some((name, value)) => _ = fields.insert(name.to_owned(), value.to_owned()),
                None if fields.contains_key("event") => break,
                None => fields.clear(),
            }
        }
        let data = serde_json::from_str(&fields["data"]).unwrap();
        Some(Event { kind: fields.remove("event")?, data, id: fields.remove("id").unwrap_or_default() })
    })
}

/// The first answer that is not 503.
pub fn resume(instance: &Instance, path: &str, id: &str) -> Response {
    let send = || instance.call(Method::GET, path).header("last-event-id", id).send().unwrap();
    eventually(path, || Some(send()).filter(|response| response.status() != 503))
}

fn subscribe(instance: &Instance, path: &str) -> impl Iterator<Item = (String, Value)> + use<> {
    events_of(resume(instance, path, "")).map(|event| (event.kind, event.data))
}

fn send(app: &App, ids: impl Iterator<Item = u32>, text: &str) {
    app.send("notes", ids.map(|id| (Some(id.to_string()), Some(json!({"text": text}).to_string()))));
}

#[test]
fn rows_and_then_changes_come_from_every_instance_until_one_leaves() {
    let app = App::new(TOPOLOGY);
    app.create_topic("notes", 4);
    let [near, far] = ["a", "b"].map(|state| app.start(state, &[]));
    let is_shared = |status: Value| {
        status["members"].as_array().unwrap().iter().filter(|member| member["active"][1].is_number()).count() == 2
    };
    eventually("two tasks each", || is_shared(near.get("/v1/status").1).then_some(()));
    send(&app, 0..1000, "first");
    let mut table = subscribe(&near, "/v1/views/counts/changes?fresh=true");
    let mut copy = BTreeMap::new();
    for (kind, row) in table.by_ref().take_while(|(kind, _)| kind != "ready") {
        assert!(kind == "insert" && copy.insert(row["id"].as_u64(), row).is_none());
    }
    assert_eq!(copy.len(), 1000);

    let mut command = viewstream();
    command.args(["query", "texts", "--follow", "--output", "jsonl", "--where", "id = 1005", "--url", &near.url]);
    let mut follower = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), r#"{"change":"ready"}"#);
    send(&app, 990..1010, "two\nlines");
    assert_eq!(lines.next().unwrap(), r#"{"change":"insert","row":{"id":1005,"text":"two\nlines"}}"#);
    for (kind, row) in table.by_ref().take(20) {
        assert_eq!(copy.insert(row["id"].as_u64(), row).is_some(), kind == "update");
    }
    assert_eq!(copy.into_values().collect::<Vec<_>>(), near.rows("counts"));

    far.stop();
    assert_eq!(table.map(|(kind, _)| kind).collect::<Vec<_>>(), ["closed"]);
    send(&app, 1005..1006, "after the break");
    assert_eq!(lines.next().unwrap(), r#"{"change":"insert","row":{"id":1005,"text":"after the break"}}"#);
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(near.get("/v1/views/notes/changes").0, 400);
    assert_eq!(near.get("/v1/views/counts/changes?where=nothing = 1").0, 400);
    eventually("the subscriptions to end", || (near.metric("viewstream_followers") == 0.0).then_some(()));
}

#[test]
fn a_client_that_does_not_read_is_dropped_with_no_gap_and_holds_nothing_up() {
    let app = App::new(TOPOLOGY);
    app.create_topic("notes", 1);
    let instance = app.start("state", &["--memory", "32MiB"]);
    let stalled = events_of(resume(&instance, TEXTS, ""));
    send(&app, 0..4000, &"x".repeat(10_000));
    assert_eq!(instance.rows("counts").len(), 4000);

    let mut told: Vec<Event> = stalled.skip(1).collect();
    // The kernel ends a connection that stalls for long, so on a slow machine the reason may not come.
    if let Some(closed) = told.pop_if(|event| event.kind == "closed") {
        assert_eq!(closed.data["detail"], "the client fell too far behind");
    }
    assert!(told.len() < 4000);
    let rest = events_of(resume(&instance, TEXTS, &told.last().unwrap().id)).take_while(|event| event.kind != "ready");
    assert_eq!(
        Vec::from_iter(told.into_iter().chain(rest).map(|event| event.data["id"].clone())),
        Vec::from_iter(0..4000)
    );
}

#[test]
fn a_follower_resumes_at_another_instance_after_all_state_is_lost() {
    let app = App::new(TOPOLOGY);
    app.create_topic("notes", 4);
    send(&app, 0..3000, "first");
    let first = app.start("a", &[]);
    let mut copy = BTreeMap::new();
    let mut apply = |event: Event| {
        assert_eq!(copy.insert(event.data["id"].as_u64(), event.data).is_some(), event.kind == "update");
        event.id
    };
    let listing = events_of(resume(&first, &format!("{COUNTS}?fresh=true"), ""));
    let in_listing = listing.take(1100).map(&mut apply).last().unwrap();
    let of_stream = events_of(resume(&first, TEXTS, "")).next().unwrap().id;
    send(&app, 2000..3500, "second");
    first.rows("counts");
    drop(first);

    let [near, far] = ["b", "c"].map(|state| app.start(state, &[]));
    near.await_tasks_at(2);
    send(&app, 0..10, "third");
    let rows = near.rows("counts");
    let mut events = events_of(resume(&far, COUNTS, &in_listing)).peekable();
    let count = std::iter::from_fn(|| events.next_if(|event| event.kind != "ready")).map(&mut apply).count();
    assert!(count <= 1900 + 1510, "{count}");
    assert_eq!(Vec::from_iter(copy.into_values()), rows);
    let ready = events.next().unwrap().id;
    assert_eq!(subscribe(&near, &format!("{COUNTS}?cursor={ready}")).next().unwrap().0, "ready");
    let missed = events_of(resume(&near, TEXTS, &of_stream)).take_while(|event| event.kind != "ready");
    let mut ids = Vec::from_iter(missed.map(|event| event.data["id"].as_u64().unwrap()));
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter((0..10).chain(2000..3500)));

    let too_old = format!("{}.1.1.1.1", ready.split_once('.').unwrap().0);
    let statuses =
        [(COUNTS, &*too_old), (TEXTS, &ready), (COUNTS, "nonsense")].map(|(path, id)| resume(&near, path, id).status());
    assert_eq!(statuses, [410, 410, 400]);
    assert_eq!(subscribe(&near, &format!("{COUNTS}?snapshot=false")).next().unwrap().0, "ready");
}

#[test]
fn a_thousand_followers_share_a_few_threads() {
    const FOLLOWERS: usize = 1000;
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let app = App::new(TOPOLOGY);
    app.create_topic("notes", 2);
    let instance = app.start("state", &["--threads", "1"]);
    let mut followers = Vec::from_iter((0..FOLLOWERS).map(|_| subscribe(&instance, COUNTS)));
    send(&app, 7..8, "for all");
    for follower in &mut followers {
        assert_eq!(follower.nth(1), Some(("insert".to_owned(), json!({"id": 7, "notes": 1}))));
    }
    assert_eq!(instance.metric("viewstream_followers"), FOLLOWERS as f64);
    assert!(instance.metric("process_threads") < 100.0);
}
