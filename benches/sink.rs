//! A sink's first load beside a plain `COPY`, and its changes beside hand-written batched upserts, on one PostgreSQL.

use std::fmt::Write;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::SinkExt;
use serde_json::json;
use tokio_postgres::{Client, NoTls};

use crate::harness::{App, eventually};
use crate::postgres::Postgres;

const RUNS: u64 = 3;
const LEAST_SHARE: f64 = 0.5;
const UPSERT_ROWS: u64 = 10_000;
const TOPOLOGY: &str = "
application: APP
tasks: 4
sources:
  orders:
    topic: APP-orders
    kind: table
    key: id
    columns: {id: bigint, customer: text, total: 'decimal(12,2)', version: bigint, placed: timestamp}
views:
  kept: {sql: SELECT * FROM orders, sink: {connection: shop, table: kept}}
";
const COLUMNS: &str = "id bigint PRIMARY KEY, customer text, total numeric(12,2), version bigint, placed timestamptz";
const UPSERT: &str = "
    INSERT INTO by_hand SELECT id, customer, total::numeric, $4, placed::timestamptz
    FROM unnest($1::bigint[], $2::text[], $3::text[], $5::text[]) AS given (id, customer, total, placed)
    ON CONFLICT (id) DO UPDATE
    SET customer = excluded.customer, total = excluded.total, version = excluded.version, placed = excluded.placed";

/// The customer, the total and the time.
fn order(id: u64, version: u64) -> [String; 3] {
    let placed = format!("2026-03-{:02}T{:02}:{:02}:00Z", 1 + id % 28, id % 24, id % 60);
    [format!("customer-{}", id % 50_000), format!("{}.{:02}", id % 9000 + version, id % 100), placed]
}

fn send(app: &App, rows: u64, version: u64) {
    let record = |id: u64| {
        let [customer, total, placed] = order(id, version);
        let value = json!({"customer": customer, "total": total, "version": version, "placed": placed});
        (Some(id.to_string()), Some(value.to_string()))
    };
    app.send("orders", (0..rows).map(record));
}

/// Its text is ready before the time starts.
async fn copy_by_hand(client: &Client, rows: u64) -> Duration {
    let mut text = String::new();
    for id in 0..rows {
        let [customer, total, placed] = order(id, 0);
        writeln!(text, "{id}\t{customer}\t{total}\t0\t{placed}").unwrap();
    }
    client
        .batch_execute(&format!("DROP TABLE IF EXISTS by_hand; CREATE TABLE by_hand ({COLUMNS}); CHECKPOINT"))
        .await
        .unwrap();
    let began = Instant::now();
    let mut copy = pin!(client.copy_in::<_, Bytes>("COPY by_hand FROM STDIN").await.unwrap());
    for piece in text.as_bytes().chunks(1 << 16) {
        copy.send(Bytes::copy_from_slice(piece)).await.unwrap();
    }
    assert_eq!(copy.finish().await.unwrap(), rows);
    began.elapsed()
}

/// A prepared statement and a transaction for each batch, in key order. Only the statements are timed.
async fn upsert_by_hand(client: &Client, rows: u64, version: u64) -> Duration {
    client.batch_execute("CHECKPOINT").await.unwrap();
    let statement = client.prepare(UPSERT).await.unwrap();
    let mut time = Duration::ZERO;
    for first in (0..rows).step_by(UPSERT_ROWS as usize) {
        let ids = Vec::from_iter((first..rows.min(first + UPSERT_ROWS)).map(|id| id as i64));
        let orders = Vec::from_iter(ids.iter().map(|&id| order(id as u64, version)));
        let [customers, totals, times] =
            [0, 1, 2].map(|column| Vec::from_iter(orders.iter().map(|order| &order[column])));
        let began = Instant::now();
        client.execute(&statement, &[&ids, &customers, &totals, &(version as i64), &times]).await.unwrap();
        time += began.elapsed();
    }
    time
}

fn report(what: &str, rows: u64, mut times: Vec<[Duration; 2]>) -> f64 {
    times.sort_by(|one, other| one[1].div_duration_f64(one[0]).total_cmp(&other[1].div_duration_f64(other[0])));
    let [sink, by_hand] = times[times.len() / 2].map(|time| rows as f64 / time.as_secs_f64());
    println!("{what}: {sink:.0} rows/s, against {by_hand:.0} by hand: {:.2} ({times:.1?})", sink / by_hand);
    sink / by_hand
}

pub fn run(rows: u64) {
    let postgres = Postgres::new();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (client, connection) = runtime.block_on(tokio_postgres::connect(&postgres.url(), NoTls)).unwrap();
    runtime.spawn(connection);
    let execute = |sql: &str| runtime.block_on(client.batch_execute(sql)).unwrap();
    let answer = |sql: &str| runtime.block_on(client.query_one(sql, &[])).ok().map(|row| row.get::<_, i64>(0) as u64);
    let app = App::new(TOPOLOGY);
    app.create_topic("orders", 4);
    send(&app, rows, 0);
    // The sink is refused until this table is empty, by when the view has all its rows.
    let obstruct = format!("DROP TABLE IF EXISTS kept; CREATE TABLE kept ({COLUMNS}); INSERT INTO kept VALUES (-1)");
    execute(&obstruct);
    let instance = app.start("a", &["--connection", &postgres.connection()]);
    instance.get("/v1/status?fresh=true&timeout=10m");
    let state = || instance.get("/v1/status").1["sinks"][0]["state"].take();

    let mut loads = Vec::new();
    for _ in 0..RUNS {
        execute(&obstruct);
        eventually("the refusal", || (state() == "refused").then_some(()));
        let by_hand = runtime.block_on(copy_by_hand(&client, rows));
        execute("CHECKPOINT");
        let writer = "SELECT coalesce(max(hashtext(writer)), 0)::bigint FROM viewstream_sinks";
        let earlier = answer(writer);
        execute("TRUNCATE kept");
        eventually("the sink to take the table over", || answer(writer).filter(|&now| Some(now) != earlier));
        let began = Instant::now();
        eventually("the load", || (state() == "following").then_some(()));
        loads.push([began.elapsed(), by_hand]);
        assert_eq!(answer("SELECT count(*) FROM kept"), Some(rows));
    }

    let mut changes = Vec::new();
    for version in 1..=RUNS {
        let by_hand = runtime.block_on(upsert_by_hand(&client, rows, version));
        // The view takes all the changes while the sink waits, so that only the sink is timed.
        execute("CHECKPOINT");
        execute("BEGIN; LOCK kept IN SHARE MODE");
        send(&app, rows, version);
        instance.get("/v1/status?fresh=true&timeout=10m");
        execute("COMMIT");
        let began = Instant::now();
        let last = format!("SELECT count(*) FROM kept WHERE id >= {} AND version = {version}", rows - 100);
        eventually("the changes", || (answer(&last) == Some(100)).then_some(()));
        changes.push([began.elapsed(), by_hand]);
        assert_eq!(answer("SELECT count(*) FROM (TABLE kept EXCEPT TABLE by_hand) AS differing"), Some(0));
    }
    let shares = [report("the first load", rows, loads), report("changes", rows, changes)];
    println!("{:.0} MiB at most", instance.peak_mib());
    assert!(shares.iter().all(|&share| share >= LEAST_SHARE), "the goal is {LEAST_SHARE}");
}
