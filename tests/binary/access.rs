//! Tokens that are limited to some views and journals.

use std::fs;
use std::io::{BufRead, BufReader};

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{App, Instance, eventually, viewstream};

/// All that the limited tokens may not know of has `hidden` in its name.
const TOPOLOGY: &str = "
application: APP
on_error: fail
sources:
  hidden_notes: {topic: APP-hidden-notes, key: id, columns: {id: int}}
  ledger: {kind: journal, append: true, topic: APP-ledger, partitions: 4, key: id, columns: {id: text, n: int}}
  hidden_pay: {kind: journal, append: true, topic: APP-hidden-pay, partitions: 4, key: id, columns: {id: text}}
views:
  counts: SELECT id, count(*) AS notes FROM hidden_notes GROUP BY id
  hidden_totals: SELECT id, sum(n) AS total FROM ledger GROUP BY id
  hidden_ratios: {sql: 'SELECT id, 10 / n AS ratio FROM ledger', topic: APP-hidden-ratios}
";
const ACCESS: &str = "tokens:
  shop: {token: reader-sesame, read: [Counts, planned]}
  till: {token: writer-sesame, append: [ledger, planned]}
  audit: {token: auditor-sesame, read: ['*'], dead_letters: true}
";
const ROOT: &str = "root-sesame";
const READER: &str = "reader-sesame";
const WRITER: &str = "writer-sesame";
const AUDITOR: &str = "auditor-sesame";

fn app() -> App {
    let app = App::new(TOPOLOGY);
    app.create_topic("hidden-notes", 4);
    app.send("hidden-notes", (0..20).map(|id| (Some(id.to_string()), Some("{}".to_owned()))));
    app
}

pub fn write_access(app: &App, text: &str) -> String {
    let path = app.folder.path().join("access.yaml");
    fs::write(&path, text).unwrap();
    path.display().to_string()
}

fn get(instance: &mut Instance, token: &'static str, path: &str) -> (u16, Value) {
    instance.token = Some(token);
    instance.get(&format!("/v1/{path}"))
}

fn append(instance: &mut Instance, token: &'static str, journal: &str, entity: &str, n: i32) -> (u16, Value) {
    instance.token = Some(token);
    let body = json!({"events": [{"id": n.to_string(), "value": {"n": n}}]});
    instance.post(&format!("/v1/journals/{journal}/streams/{entity}"), &body)
}

fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_token_sees_only_the_dead_letters_of_what_it_may_read() {
    let app = App::new(
        "
application: APP
sources:
  notes: {topic: APP-notes, columns: {n: int}}
  wages: {topic: APP-wages, columns: {n: int}}
views:
  note_ratios: SELECT sum(10 / n) AS ratio FROM notes
  wage_ratios: SELECT sum(10 / n) AS ratio FROM wages
  hidden_ratios: SELECT sum(20 / n) AS ratio FROM notes
  all_ratios: SELECT sum(10 / n) AS ratio FROM (SELECT n FROM notes UNION ALL SELECT n FROM wages) AS both_topics
",
    );
    for topic in ["notes", "wages"] {
        app.create_topic(topic, 1);
        app.send(topic, ["{", r#"{"n": 0}"#].map(|value| (None, Some(value.to_owned()))));
    }
    let readable = "[notes, note_ratios, wage_ratios, all_ratios]";
    let tokens = format!("tokens: {{shop: {{token: {READER}, read: {readable}, dead_letters: true}}}}");
    let mut instance = app.start("a", &["--token", ROOT, "--access", &write_access(&app, &tokens)]);
    assert_eq!(get(&mut instance, ROOT, "status?fresh=true").0, 200);
    let [all, shown] = [ROOT, READER].map(|token| get(&mut instance, token, "dead-letters").1["dead_letters"].take());
    assert_eq!(all.as_array().unwrap().len(), 7);
    assert_eq!(each(&shown, "source"), json!(["notes", "notes"]));
    assert_eq!(Vec::from_iter(shown.as_array().unwrap().iter().flat_map(|it| it["view"].as_str())), ["note_ratios"]);
}

#[test]
fn a_token_is_not_told_of_the_history_of_a_source_that_it_may_not_read() {
    let app = app();
    let first = app.start("a", &[]);
    first.rows("counts");
    first.stop();
    app.trim("hidden-notes", 4);
    app.set_topology(&format!("{TOPOLOGY}  planned: SELECT count(*) AS n FROM hidden_notes"));
    let mut instance = app.start("a", &["--token", ROOT, "--access", &write_access(&app, ACCESS)]);
    assert_eq!(get(&mut instance, ROOT, "views/planned/rows?fresh=true").0, 200);
    for path in ["views", "views/planned"] {
        let is_told = |token| get(&mut instance, token, path).1.to_string().contains("hidden-notes");
        assert_eq!([ROOT, READER].map(is_told), [true, false], "{path}");
    }
}

#[test]
fn the_limits_hold_on_every_route_and_through_a_peer() {
    let app = app();
    let access = write_access(&app, &format!("\u{feff}{}", ACCESS.replace('\n', "\r\n")));
    let [mut near, _far] = ["a", "b"].map(|state| app.start(state, &["--token", ROOT, "--access", &access]));
    near.token = Some(ROOT);
    near.await_tasks_at(2);

    // Some of these rows and entities are at the other instance.
    near.token = Some(READER);
    assert_eq!(near.rows("COUNTS").len(), 20);
    for entity in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        assert_eq!(append(&mut near, WRITER, "ledger", entity, 1).0, 201);
        assert_eq!(append(&mut near, READER, "ledger", entity, 2).0, 403);
        assert_eq!(get(&mut near, READER, &format!("views/hidden_totals/rows/{entity}")).0, 403);
    }
    let totals = get(&mut near, AUDITOR, "views/hidden_totals/rows?fresh=true").1;
    assert_eq!(each(&totals["rows"], "total"), json!([1, 1, 1, 1, 1, 1, 1, 1]));

    assert_eq!(get(&mut near, AUDITOR, "views/ledger").1["kind"], "journal");
    let (status, details) = get(&mut near, READER, "views/counts");
    assert!(status == 200 && details["plan"].is_null() && details["sql"].is_null() && details["inputs"] == json!([]));
    assert_eq!(Vec::from_iter(get(&mut near, READER, "graph").1["costs"].as_object().unwrap().keys()), ["counts"]);

    let refusal = get(&mut near, READER, "views/hidden_totalz/rows");
    assert_eq!(refusal.0, 403);
    for (token, path) in [
        (READER, "views/hidden_totals/rows"),
        (READER, "views/%68idden_totals/rows/a"),
        (READER, "views/hidden_totals/changes"),
        (READER, "views/hidden_totals"),
        (READER, "journals/ledger/events"),
        (WRITER, "journals/ledger/streams/a"),
        (WRITER, "views/counts/rows"),
    ] {
        assert_eq!(get(&mut near, token, path), refusal, "{path}");
    }
    for (token, path, status) in [
        ("sesame", "views/counts/rows", 401),
        (READER, "dead-letters", 403),
        (AUDITOR, "dead-letters", 200),
        (AUDITOR, "journals/ledger/events", 200),
        (READER, "usage", 403),
        (AUDITOR, "usage", 200),
        (AUDITOR, "internal/tasks", 403),
        (ROOT, "internal/tasks", 200),
    ] {
        assert_eq!(get(&mut near, token, path).0, status, "{path}");
    }
    assert_eq!(append(&mut near, WRITER, "hidden_pay", "a", 1).0, 403);
    assert_eq!(append(&mut near, AUDITOR, "ledger", "a", 3).0, 403);
    near.token = Some(READER);
    assert_eq!(near.post("/v1/internal/read", &json!({"view": "counts"})).0, 403);

    for (token, is_told) in [(READER, false), (ROOT, true)] {
        for (path, status) in [
            ("views", 200),
            ("graph", 200),
            ("status", 200),
            ("views/planned/rows", 404),
            ("journals/counts/events", 404),
        ] {
            let (found, answer) = get(&mut near, token, path);
            assert_eq!((found, answer.to_string().contains("hidden")), (status, is_told), "{path}: {answer}");
        }
    }
    for (token, is_told) in [(WRITER, false), (ROOT, true)] {
        for (journal, status) in [("planned", 404), ("ledger", 422)] {
            let (found, answer) = append(&mut near, token, journal, "a", 0);
            assert_eq!((found, answer.to_string().contains("hidden")), (status, is_told), "{journal}: {answer}");
        }
    }
    assert_eq!(each(&get(&mut near, READER, "views").1["views"], "name"), json!(["counts"]));
    assert_eq!(each(&get(&mut near, READER, "graph").1["relations"], "name"), json!(["counts"]));
    assert_eq!(each(&get(&mut near, WRITER, "views").1["journals"], "name"), json!(["ledger"]));
    assert_eq!(get(&mut near, READER, "views/counts/rows/99").1["detail"], "there is no row with this key");

    let log = near.log();
    assert!(log.contains("line 2: a name is that of no view or source") && !log.contains("sesame"));
}

#[test]
fn a_changed_file_takes_effect_and_a_bad_one_does_not() {
    let app = app();
    let access = write_access(&app, ACCESS);
    let mut instance = app.start("state", &["--token", ROOT, "--access", &access]);
    instance.token = Some(READER);
    assert_eq!(instance.rows("counts").len(), 20);
    let subscription = eventually("the subscription", || {
        instance.call(Method::GET, "/v1/views/counts/changes").send().unwrap().error_for_status().ok()
    });

    write_access(&app, "tokens:\n  shop: {token:other-sesame}\n");
    eventually("the warning", || instance.log().contains("line 2: unknown key").then_some(()));
    assert_eq!(get(&mut instance, READER, "views/counts/rows").0, 200);

    write_access(&app, &ACCESS.replace("Counts", "hidden_totals").replace(AUDITOR, "new-sesame"));
    eventually("the refusal", || (get(&mut instance, READER, "views/counts/rows").0 == 403).then_some(()));
    assert_eq!([AUDITOR, "new-sesame"].map(|token| get(&mut instance, token, "views/counts/rows").0), [401, 200]);
    // A heartbeat has two lines, so one that stays open runs out of these.
    let lines: Vec<String> = BufReader::new(subscription).lines().map(Result::unwrap).take(200).collect();
    let closed = lines.iter().position(|line| line == "event: closed").unwrap();
    assert!(lines[closed + 1].contains(r#""status":403"#), "{lines:?}");

    let log = instance.log();
    assert!(log.matches("stays in use").count() == 1 && !log.contains("sesame"), "{log}");
}

#[test]
fn a_bad_file_stops_the_start_without_showing_secrets() {
    let app = App::new(TOPOLOGY);
    let run = |flags: &[&str]| {
        let output = viewstream().arg("run").arg(app.file()).args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    for (text, message) in [
        ("", "`tokens` is missing"),
        ("tokens: [sesame]", "line 1: `tokens` must be a mapping"),
        ("tokens:\n  a: {token: sesame, reads: [counts]}", "line 2: unknown key in an entry; did you mean `read`?"),
        ("tokens:\n  a: {read: [counts]}", "line 2: this entry has no `token`"),
        ("tokens:\n  a: {token: ''}", "line 2: `token` must be one line"),
        ("tokens:\n  a: {token: '${sesame}'}", "line 2: variables are not expanded"),
        ("tokens:\n  a: {token: sesame, dead_letters: sesame}", "line 2: `dead_letters` must be true or false"),
        ("tokens:\n  a: {token: sesame, read: [*]}", "line 2: it must be one valid YAML document"),
        ("tokens:\n  sesame: {token: a}\n  sesame: {token: b}", "line 3: it must be one valid YAML document"),
        (
            "tokens:\n  a: {token: sesame}\n  b: {token: sesame}",
            "line 3: this entry has the secret of the one on line 2",
        ),
        ("tokens:\n  a: {token: root-sesame}", "line 2: this entry has the secret of --token"),
    ] {
        let access = write_access(&app, text);
        let errors = run(&["--token", ROOT, "--access", &access]);
        assert!(errors.contains(&format!("--access {access}: {message}")) && !errors.contains("sesame"), "{errors}");
    }
    assert!(run(&["--access", &write_access(&app, ACCESS)]).contains("--token"));
}
