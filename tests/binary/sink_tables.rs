//! The tables that sinks create, take over and refuse, and the values that they write.

use serde_json::{Value, json};

use crate::counterparts::Certificates;
use crate::harness::{App, Instance, eventually, viewstream};
use crate::postgres::{PASSWORD, Postgres};

const PEOPLE: &str = "
application: APP
tasks: 2
sources:
  people: {topic: APP-people, kind: table, key: id, columns: {id: int, name: text, score: 'decimal(6,2)'}}
views:
  kept:
    sql: SELECT id, name, score FROM people
    sink: {connection: shop, table: public.People}
";

fn put(app: &App, rows: impl IntoIterator<Item = (u32, Value)>) {
    let record = |(id, row): (u32, Value)| (Some(id.to_string()), (!row.is_null()).then(|| row.to_string()));
    app.send("people", rows.into_iter().map(record));
}

fn people(topology: &str) -> (App, Postgres) {
    let app = App::new(topology);
    app.create_topic("people", 2);
    (app, Postgres::new())
}

/// Waits until the first sink is in a state, and gives its status.
pub fn await_sink(instance: &Instance, state: &str, reason: &str) -> Value {
    eventually(&format!("the sink to be {state}: {reason}"), || {
        let sink = instance.get("/v1/status").1["sinks"][0].take();
        (sink["state"] == state && sink["reason"].as_str().unwrap_or_default().contains(reason)).then_some(sink)
    })
}

#[test]
fn every_type_and_any_name_arrives_unchanged_by_copy_and_by_upsert() {
    let topology = r#"
application: APP
sources:
  people:
    topic: APP-people
    kind: table
    key: id
    columns: {id: bigint, t: text, b: bytes, d: double, n: 'decimal(38,9)', ok: boolean, day: date, clock: time, at: timestamp,
              span: interval, doc: json, tags: 'array<text>', place: 'struct<x int>'}
views:
  kept:
    sql: SELECT id, t AS "Say ""it""; --", b, d, n, ok, day, clock, at, span, doc, tags, place FROM people
    sink: {connection: shop, table: '"Robert''); DROP TABLE x"'}
"#;
    let (app, postgres) = people(topology);
    let text = "a\tb\n\\N \\. 'é' \"😀\"\r";
    let row = json!({"t": text, "b": "AP8=", "d": 0.30000000000000004, "n": "12345678901234567890123456789.123456789", "ok": true,
        "day": "0001-01-01", "clock": "23:59:59.999999", "at": "9999-12-31T23:59:59.999999Z", "span": "1 mon -2 days 00:00:03",
        "doc": {"k": [text]}, "tags": [text, null, "NULL", ""], "place": {"x": 1}});
    put(&app, [(1, row.clone()), (2, json!({}))]);
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    let table = r#""Robert'); DROP TABLE x""#;
    postgres.await_answer(&format!("SELECT count(*) FROM {table}"), "2");
    put(&app, [(3, row), (4, json!({}))]);
    let expected = |id: u32| {
        json!({"id": id, "Say \"it\"; --": text, "b": "\\x00ff", "d": 0.30000000000000004, "n": 1.2345678901234568e28, "ok": true,
        "day": "0001-01-01", "clock": "23:59:59.999999", "at": "9999-12-31T23:59:59.999999+00:00", "span": "1 mon -2 days +00:00:03",
        "doc": {"k": [text]}, "tags": [text, null, "NULL", ""], "place": {"x": 1}})
    };
    postgres.await_rows(&format!("{table} WHERE id IN (1, 3)"), &[expected(1), expected(3)]);
    let exact = "n = 12345678901234567890123456789.123456789";
    postgres
        .await_answer(&format!("SELECT count(*) FILTER (WHERE {exact}), count(*), count(tags) FROM {table}"), "2|4|2");
    let key = format!(
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = $${table}$$::regclass AND contype = 'p'"
    );
    assert_eq!(postgres.sql(&key), "PRIMARY KEY (id)");
    assert_eq!(instance.get("/v1/views/kept").1["sink"]["state"], "following");
}

#[test]
fn a_table_that_is_someone_elses_or_does_not_fit_is_left_alone() {
    let (app, postgres) = people(PEOPLE);
    postgres.sql("CREATE TABLE people (id bigint, score numeric(6,1), due date NOT NULL); INSERT INTO people VALUES (9, 1, now())");
    put(&app, [(1, json!({"name": "a", "score": 1.25}))]);
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    await_sink(&instance, "refused", "has rows that this sink has not written");
    assert_eq!(instance.metric("viewstream_sink_failing"), 1.0);
    assert_eq!(postgres.sql("SELECT id, to_regclass('viewstream_sinks') FROM people"), "9|");

    postgres.sql("DELETE FROM people");
    let misfits = "it lacks the column `name`, of type text; `score` is numeric(6,1), and the view's is numeric(6,2); `due` needs a value";
    await_sink(&instance, "refused", misfits);
    postgres
        .sql("ALTER TABLE people ADD name varchar(9), ALTER score TYPE numeric, ALTER due SET DEFAULT '2020-01-01'");
    await_sink(&instance, "refused", "it needs PRIMARY KEY (id)");
    postgres.sql("ALTER TABLE people ADD PRIMARY KEY (id)");
    postgres.await_answer("SELECT * FROM people", "1|1.25|2020-01-01|a");

    let rival = App::new(PEOPLE);
    rival.create_topic("people", 1);
    await_sink(
        &rival.start("a", &["--connection", &postgres.connection()]),
        "refused",
        &format!("application `{}`", app.name),
    );
    instance.stop();
    postgres.sql("DROP TABLE people; CREATE TABLE people (id int PRIMARY KEY, name text, score numeric); INSERT INTO people VALUES (7)");
    await_sink(
        &app.start("a", &["--connection", &postgres.connection()]),
        "refused",
        "has rows that this sink has not written",
    );
    assert_eq!(postgres.sql("SELECT id FROM people"), "7");
}

#[test]
fn a_row_that_the_table_will_not_take_is_a_dead_letter() {
    let (app, postgres) = people(PEOPLE);
    postgres.sql("CREATE TABLE people (id int PRIMARY KEY, name varchar(5) UNIQUE, score numeric CHECK (score >= 0))");
    let named = |name: &str| json!({"name": name});
    put(&app, [(77, named("too long"))]);
    put(&app, (0..300).filter(|&id| id != 77).map(|id| (id, named(&id.to_string()))));
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    postgres.await_answer("SELECT count(*) FROM people", "299");

    put(&app, [(1, named("a\0b")), (2, json!({"score": -1})), (3, Value::Null), (77, named("short"))]);
    postgres.await_answer("SELECT string_agg(id::text, ',' ORDER BY id) FROM people WHERE id < 5 OR id = 77", "0,4,77");
    let letters = instance.get("/v1/dead-letters?view=kept").1["dead_letters"].take();
    let mut reasons = Vec::from_iter(
        letters.as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap().rsplit(' ').next().unwrap()),
    );
    reasons.sort_unstable();
    assert_eq!(reasons, ["(22021)", "(23514)", "characters"]);
    assert_eq!(instance.rows("kept").len(), 299);
}

#[test]
fn what_refers_to_a_row_outlasts_its_failed_update_and_an_undeletable_key_stops_no_load() {
    let (app, postgres) = people(PEOPLE);
    postgres.sql(
        "CREATE TABLE people (id int PRIMARY KEY, name text UNIQUE, score numeric);
         CREATE TABLE orders (buyer int REFERENCES people ON DELETE CASCADE, seller int REFERENCES people)",
    );
    let named = |id: u32, name: &str| (id, json!({"name": name}));
    put(&app, [named(1, "a"), named(2, "b"), named(3, "c")]);
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    let names = "SELECT string_agg(name, '' ORDER BY id), (SELECT count(*) FROM orders) FROM people";
    postgres.await_answer(names, "abc|0");
    postgres.sql("INSERT INTO orders VALUES (1, 3)");
    put(&app, [named(1, "b"), (3, Value::Null)]);
    eventually("both dead letters", || (instance.metric("viewstream_dead_letters_total") == 2.0).then_some(()));
    assert_eq!(postgres.sql(names), "abc|1");
    let letters = instance.get("/v1/dead-letters?view=kept").1.to_string();
    assert!(letters.contains("keeps any earlier row of its key"), "{letters}");

    postgres.sql("INSERT INTO people VALUES (8, 'x'), (9, 'y'); UPDATE viewstream_sinks SET position = ''");
    put(&app, [named(4, "d")]);
    postgres.await_answer(names, "abcd|1");
}

#[test]
fn a_fault_of_the_whole_table_is_blamed_on_no_row() {
    let (app, postgres) = people(PEOPLE);
    put(&app, [(1, json!({"name": "first"}))]);
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    postgres.await_answer("SELECT name FROM people", "first");
    let freeze = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'frozen'; END$$;
        CREATE TRIGGER frozen BEFORE INSERT ON people EXECUTE FUNCTION refuse()";
    let require = "ALTER TABLE people ADD x int NOT NULL DEFAULT 0; ALTER TABLE people ALTER x DROP DEFAULT";
    for (fault, state, reason, cure) in [
        (freeze, "retrying", "frozen", "DROP TRIGGER frozen ON people"),
        (require, "refused", "`x` needs a value", "ALTER TABLE people DROP x"),
    ] {
        postgres.sql(fault);
        put(&app, [(1, json!({"name": state}))]);
        await_sink(&instance, state, reason);
        assert_eq!(postgres.sql("SELECT count(*) FROM people"), "1");
        postgres.sql(cure);
        postgres.await_answer("SELECT name FROM people", state);
    }
    assert_eq!(instance.metric("viewstream_dead_letters_total"), 0.0);
}

#[test]
fn keys_that_the_table_would_confuse_and_tables_that_it_cannot_watch_are_refused() {
    let views = "
  names: {sql: 'SELECT name, count(*) AS n FROM people GROUP BY name', sink: {connection: shop, table: names}}
  twin: {sql: SELECT id FROM people, sink: {connection: shop, table: people}}
  parted: {sql: SELECT id FROM people, sink: {connection: shop, table: parted}}
";
    let (app, postgres) = people(&format!("{}{views}", PEOPLE.trim_end()));
    postgres.sql("CREATE TABLE names (name uuid PRIMARY KEY, n bigint); CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id)");
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    put(&app, [(1, json!({"name": id})), (2, json!({"name": id})), (3, json!({"name": id.to_uppercase()}))]);
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    eventually("two refusals and a dead letter", || {
        let status = instance.get("/v1/status").1["sinks"].to_string();
        let are_refused = status.contains("is kept equal to `") && status.contains("is partitioned");
        (are_refused && instance.metric("viewstream_dead_letters_total") == 1.0).then_some(())
    });
    put(&app, [(3, Value::Null)]);
    instance.rows("names");
    put(&app, [(4, json!({"name": id.replace('a', "b")}))]);
    postgres.await_answer("SELECT string_agg(n::text, ' ' ORDER BY name) FROM names", "2 1");
}

#[test]
fn it_follows_revisions_other_keys_and_more_tasks() {
    let (app, postgres) = people(PEOPLE);
    put(&app, (0..50).map(|id| (id, json!({"name": (id % 2).to_string(), "score": id}))));
    let run = |topology: String, query: &str, answer: &str| {
        app.set_topology(&topology);
        let instance = app.start("a", &["--connection", &postgres.connection()]);
        postgres.await_answer(query, answer);
        eventually("the change to end", || {
            instance.get("/v1/status").1["topology"]["next_step"].is_null().then_some(())
        });
        instance
    };
    let revised = |revision: u32, sql: &str| {
        PEOPLE.replace("SELECT id, name, score FROM people", &format!("{sql}\n    revision: {revision}"))
    };
    run(PEOPLE.to_owned(), "SELECT count(*) FROM people", "50").stop();
    let version = postgres.sql("SELECT xmin FROM people WHERE id = 0");
    run(revised(2, "SELECT id, name, score FROM people WHERE id < 10"), "SELECT count(*) FROM people", "10").stop();
    assert_eq!(postgres.sql("SELECT xmin FROM people WHERE id = 0"), version, "a row that was right has been written");
    run(revised(3, "SELECT id, id * 2 AS twice FROM people"), "SELECT * FROM people WHERE id = 40", "40|80").stop();
    let by_name = revised(4, "SELECT name, count(*) AS n FROM people GROUP BY name");
    run(by_name.clone(), "SELECT * FROM people ORDER BY 1", "0|25\n1|25").stop();
    let instance = run(by_name.replace("tasks: 2", "tasks: 4"), "SELECT count(*) FROM people", "2");
    eventually("four tasks", || instance.get("/v1/status").1["tasks"][3].as_object().map(drop));
    put(&app, (0..50).step_by(2).map(|id| (id, Value::Null)));
    postgres.await_answer("SELECT * FROM people", "1|25");
}

#[test]
fn single_rows_null_keys_and_expired_windows_are_kept_equal_too() {
    let topology = "
application: APP
sources:
  people: {topic: APP-people, kind: table, key: id, columns: {id: int, name: text}}
  visits: {topic: APP-visits, time: at, columns: {page: int, at: timestamp}}
views:
  total: {sql: 'SELECT count(*) AS n FROM people', sink: {connection: shop, table: total}}
  names: {sql: 'SELECT name, count(*) AS n FROM people GROUP BY name', sink: {connection: SHOP, table: names}}
  hourly:
    sql: SELECT page, window_start, count(*) AS n FROM TUMBLE(visits, at, INTERVAL '1 hour') GROUP BY page, window_start
    grace: 1m
    retention: 2h
    sink: {connection: shop, table: hourly}
";
    let (app, postgres) = people(topology);
    app.create_topic("visits", 1);
    postgres.sql("CREATE TABLE names (name text UNIQUE NULLS NOT DISTINCT, n bigint)");
    let visit = |hour: u32| {
        app.send("visits", [(None, Some(json!({"page": 1, "at": format!("2026-01-01T{hour:02}:30:00Z")}).to_string()))])
    };
    let _instance = app.start("a", &["--connection", &postgres.connection()]);
    let all = "SELECT (SELECT string_agg(n::text, ' ') FROM total), (SELECT string_agg(concat(name, n), ' ' ORDER BY name) FROM names),
        (SELECT string_agg(to_char(window_start, 'HH24'), ' ' ORDER BY window_start) FROM hourly)";
    put(&app, [(1, json!({})), (2, json!({"name": "a"}))]);
    [1, 2].into_iter().for_each(visit);
    postgres.await_answer(all, "2|a1 1|01 02");
    put(&app, [(3, json!({}))]);
    postgres.await_answer(all, "3|a1 2|01 02");
    put(&app, [(1, Value::Null), (3, Value::Null)]);
    visit(4);
    postgres.await_answer(all, "1|a1|02 04");
}

#[test]
fn run_refuses_a_missing_or_unreadable_connection_without_showing_it() {
    let app = App::new(PEOPLE);
    let url = format!("postgres://shop:{PASSWORD}@127.0.0.1");
    let cases = [
        (format!("other={url}/db"), "needs --connection shop="),
        (format!("{url}/db?a=b"), "has no name"),
        (format!("shop={url}:port/db"), "cannot be read"),
        (format!("shop={url}/db?sslmode=maybe"), "sslmode must be"),
    ];
    for (connection, reason) in cases {
        let output = viewstream()
            .arg("run")
            .arg(app.file())
            .args(["--brokers", "127.0.0.1:1", "--connection", &connection])
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains(reason) && !said.contains(PASSWORD), "{said}");
    }
}

#[test]
fn a_servers_certificate_is_checked() {
    let app = App::new(PEOPLE);
    app.create_topic("people", 1);
    let certificates = Certificates::new();
    let mut postgres = Postgres::unstarted();
    for (file, name) in [("server.pem", "server.crt"), ("server.key", "server.key")] {
        let copy = postgres.folder.path().join("data").join(name);
        std::fs::copy(certificates.path(file), &copy).unwrap();
        postgres.give_to_server(&copy);
    }
    postgres.start(&["ssl=on"]);
    let trusting = |file: &str| format!("{}?sslrootcert={}", postgres.connection(), certificates.path(file));
    let doubting = app.start("a", &["--connection", &trusting("stranger.pem")]);
    await_sink(&doubting, "retrying", "certificate verify failed");
    doubting.stop();
    let wrong = app.start("a", &["--connection", &trusting("server.pem").replace(PASSWORD, "wrong-sesame")]);
    let status = await_sink(&wrong, "retrying", "password authentication failed");
    assert!(!(wrong.log() + &status.to_string()).contains("sesame"));
    wrong.stop();
    let instance = app.start("a", &["--connection", &trusting("server.pem")]);
    await_sink(&instance, "following", "");
    postgres.await_answer(
        "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'viewstream'",
        "t",
    );
}
