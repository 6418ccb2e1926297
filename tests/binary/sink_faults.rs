//! A sink, and a follower of steps, while instances and PostgreSQL are killed, frozen and restored.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::access::write_access;
use crate::following::{events_of, resume};
use crate::harness::{App, Instance, eventually};
use crate::postgres::{PASSWORD, Postgres};
use crate::sink_tables::await_sink;

/// The balances always add up to zero.
const BANK: &str = "
application: APP
tasks: 4
sources:
  transfers: {topic: APP-transfers, columns: {payer: int, payee: int, amount: int}}
views:
  balances:
    sql: |
      SELECT account, sum(amount) AS balance, count(*) AS entries
      FROM (SELECT payer AS account, -amount AS amount FROM transfers UNION ALL SELECT payee, amount FROM transfers) AS legs
      GROUP BY account
    sink: {connection: shop, table: balances}
";

fn bank() -> App {
    let app = App::new(BANK);
    app.create_topic("transfers", 4);
    app
}

fn transfer(app: &App, count: u32) {
    let one =
        || json!({"payer": fastrand::u32(..300), "payee": fastrand::u32(..300), "amount": fastrand::u32(1..1000)});
    app.send("transfers", (0..count).map(|_| (Some(fastrand::u32(..).to_string()), Some(one().to_string()))));
}

/// Sets the flag even if the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Gives the number of transfers.
fn while_transfers_flow(app: &App, work: impl FnOnce()) -> u32 {
    let is_done = AtomicBool::new(false);
    let count = AtomicU32::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                transfer(app, 40);
                count.fetch_add(40, Ordering::Relaxed);
            }
        });
        let _ends_the_transfers = SetOnDrop(&is_done);
        work();
    });
    count.into_inner()
}

/// Waits for several later states of the table, and checks each.
fn await_progress(postgres: &Postgres, entries: &mut u64) {
    let mut states = 0;
    eventually("the table to go on", || {
        let answer =
            postgres.try_sql("SELECT coalesce(sum(balance), 0), coalesce(sum(entries), 0) FROM balances").ok()?;
        let (total, count) = answer.split_once('|').unwrap();
        let count: u64 = count.parse().unwrap();
        assert!(total == "0" && count >= *entries, "{answer} after {entries} entries");
        states += u32::from(count > std::mem::replace(entries, count));
        (states >= 5).then_some(())
    });
}

fn place_of_sink(instances: &[Instance]) -> usize {
    let has_sink =
        |instance: &Instance| instance.request("/metrics").text().unwrap().contains("viewstream_sink_failing{");
    eventually("the sink", || instances.iter().position(has_sink))
}

#[test]
fn the_table_has_only_the_views_states_through_kills_on_both_sides() {
    let app = bank();
    let mut postgres = Postgres::new();
    let connection = postgres.connection();
    let start = |state: &str| app.start(state, &["--connection", &connection, "--threads", "2"]);
    let mut instances = vec![start("a"), start("b")];
    let mut entries = 0;
    let count = while_transfers_flow(&app, || {
        instances[0].await_tasks_at(2);
        await_progress(&postgres, &mut entries);
        postgres.sql(
            "CREATE TABLE loads (); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO loads DEFAULT VALUES; RETURN NULL; END';
            CREATE TRIGGER noting AFTER UPDATE OF table_oid ON viewstream_sinks EXECUTE FUNCTION note()",
        );
        instances.remove(place_of_sink(&instances));
        instances.push(start("c"));
        await_progress(&postgres, &mut entries);

        postgres.crash();
        await_sink(&instances[0], "retrying", "");
        eventually("the lag", || {
            (instances[1].get("/v1/status").1["sinks"][0]["lag_ms"].as_u64() > Some(1000)).then_some(())
        });
        assert!(!instances[0].rows("balances").is_empty());
        postgres.start(&[]);
        await_progress(&postgres, &mut entries);

        // The owner is frozen within a transaction, which a lock holds up.
        instances[0].await_tasks_at(2);
        let frozen = &instances[place_of_sink(&instances)];
        let mut blocker = postgres.client("psql");
        let mut blocker = blocker
            .args(["-c", "BEGIN; LOCK balances IN SHARE MODE; SELECT pg_sleep(600)"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        postgres.await_answer(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'viewstream' AND wait_event_type = 'Lock'",
            "1",
        );
        frozen.signal(Signal::SIGSTOP);
        postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
        blocker.wait().unwrap();
        await_progress(&postgres, &mut entries);
        frozen.signal(Signal::SIGCONT);
        frozen.await_tasks_at(2);
        await_progress(&postgres, &mut entries);
    });
    postgres.await_answer("SELECT sum(entries) FROM balances", &(2 * count).to_string());
    postgres.await_rows("balances", &instances[0].rows("balances"));
    assert_eq!(postgres.sql("SELECT count(*) FROM loads"), "0", "it has loaded the table again instead of resuming");
    eventually("no lag", || (await_sink(&instances[0], "following", "")["lag_ms"] == 0).then_some(()));
    assert!(instances.iter().all(|instance| !instance.log().contains(PASSWORD)));
    assert!(
        app.committed("vs-control")
            .iter()
            .all(|it| !String::from_utf8_lossy(rdkafka::Message::payload(it).unwrap_or_default()).contains(PASSWORD))
    );
}

#[test]
fn a_database_that_has_gone_back_in_time_or_lost_rows_is_caught_up() {
    let app = bank();
    let mut postgres = Postgres::new();
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    let go_on = |postgres: &Postgres| {
        transfer(&app, 100);
        postgres.await_rows("balances", &instance.rows("balances"));
    };
    go_on(&postgres);
    let dump = postgres.folder.path().join("dump");
    assert!(postgres.client("pg_dump").args(["-Fc", "-f"]).arg(&dump).status().unwrap().success());
    postgres.crash();
    let [data, saved] = ["data", "saved"].map(|name| postgres.folder.path().join(name));
    assert!(Command::new("cp").arg("-a").args([&data, &saved]).status().unwrap().success());
    postgres.start(&[]);
    go_on(&postgres);

    postgres.crash();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(saved, data).unwrap();
    postgres.start(&[]);
    postgres.await_rows("balances", &instance.rows("balances"));
    assert!(
        postgres.client("pg_restore").args(["--clean", "--single-transaction"]).arg(&dump).status().unwrap().success()
    );
    postgres.await_rows("balances", &instance.rows("balances"));
    for loss in ["TRUNCATE balances", "DROP TABLE balances"] {
        postgres.sql(loss);
        postgres.await_rows("balances", &instance.rows("balances"));
    }
    go_on(&postgres);
}

#[test]
fn a_database_that_cannot_keep_up_still_gets_commits() {
    let postgres = Postgres::new();
    postgres.sql(
        "CREATE TABLE kept (id integer PRIMARY KEY, body text);
         CREATE SEQUENCE inserts;
         CREATE TABLE allowed AS SELECT 1 AS inserts;
         CREATE FUNCTION await_turn() RETURNS trigger LANGUAGE plpgsql AS $$
         DECLARE turn bigint := nextval('inserts');
         BEGIN
           WHILE turn > (SELECT inserts FROM allowed) LOOP PERFORM pg_sleep(0.05); END LOOP;
           RETURN NULL;
         END $$;
         CREATE TRIGGER slowly AFTER INSERT ON kept EXECUTE FUNCTION await_turn()",
    );
    let app = App::new(
        "
application: APP
sources:
  notes: {kind: table, topic: APP-notes, key: id, columns: {id: int}}
views:
  kept: {sql: 'SELECT id, repeat(id::text, 100000) AS body FROM notes', sink: {connection: shop, table: kept}}
",
    );
    app.create_topic("notes", 1);
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    await_sink(&instance, "following", "");
    // Each of these steps fills three batches. The first ends while the database is held up in its second.
    for first in [100, 112, 124] {
        app.send("notes", (first..first + 12).map(|id| (Some(id.to_string()), Some("{}".to_owned()))));
        assert_eq!(instance.get("/v1/status?fresh=true").0, 200);
    }
    postgres.sql("UPDATE allowed SET inserts = 4");
    postgres.await_answer("SELECT count(*) > 0 FROM kept", "t");
}

#[test]
fn a_sink_reports_that_it_cannot_follow_its_view() {
    let postgres = Postgres::new();
    let app = bank();
    let access = write_access(&app, "tokens: {shop: {token: reader, read: [balances]}, other: {token: stranger}}");
    // Each refuses the other's requests.
    let start = |name: &'static str| {
        let flags = ["--connection", &postgres.connection(), "--token", name, "--access", &access];
        let mut instance = app.start(name, &flags);
        instance.token = Some(name);
        instance
    };
    let mut instances = ["one-sesame", "other-sesame"].map(start);
    let sink_at = |instance: &Instance| instance.get("/v1/status").1["sinks"][0].take();
    let await_report = |instances: &[Instance]| {
        eventually("the report", || instances.iter().map(sink_at).find(|it| it["state"] == "retrying"))
    };
    let sink = await_report(&instances);
    assert!(sink["reason"].as_str().unwrap().contains("token"), "{sink}");

    instances.iter_mut().for_each(|instance| instance.token = Some("reader"));
    assert_eq!(await_report(&instances)["reason"], "only the log, and a request with --token, say why");
    instances[0].token = Some("stranger");
    assert_eq!(instances[0].get("/v1/status").1["sinks"], serde_json::json!([]));
}

#[test]
fn a_followers_copy_is_consistent_at_every_step_across_instances() {
    let app = App::new(&BANK.replace("    sink: {connection: shop, table: balances}\n", ""));
    app.create_topic("transfers", 4);
    let [near, _far] = ["a", "b"].map(|state| app.start(state, &["--threads", "2"]));
    near.await_tasks_at(2);
    let mut copy = BTreeMap::new();
    let mut id = String::new();
    let mut steps = 0;
    while_transfers_flow(&app, || {
        // It leaves in the middle of steps too.
        while steps < 40 {
            let events = events_of(resume(&near, "/v1/views/balances/changes?steps=true", &id));
            for event in events.take(fastrand::usize(1..1000)).take_while(|event| event.kind != "closed") {
                if let Some(account) = event.data["account"].as_u64() {
                    let known = copy.insert(account, event.data["balance"].as_i64().unwrap());
                    assert_eq!(known.is_some(), event.kind == "update");
                } else {
                    assert_eq!(copy.values().sum::<i64>(), 0, "at {event:?}");
                    steps += 1;
                }
                id = event.id;
            }
        }
    });
}
