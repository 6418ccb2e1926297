//! Reads, against real Kafka.

use std::collections::BTreeMap;

use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::{Value, json};

use crate::harness::{App, eventually, viewstream};

const TOPOLOGY: &str = "
application: APP
sources:
  visits: {topic: APP-visits, columns: {page: text, day: date, ms: int}}
views:
  daily: SELECT page, day, count(*) AS visits FROM visits GROUP BY page, day
  speeds: {sql: 'SELECT page, 1000 / ms AS speed FROM visits', topic: APP-speeds}
";

fn visits() -> App {
    let app = App::new(TOPOLOGY);
    app.create_topic("visits", 3);
    let pages = [json!("/a"), json!("/a/b"), json!("Zoë"), json!(""), json!(null)];
    let values = pages
        .iter()
        .flat_map(|page| (1..=3).map(move |day| json!({"page": page, "day": format!("2026-01-0{day}"), "ms": 10})));
    app.send("visits", values.enumerate().map(|(index, value)| (Some(index.to_string()), Some(value.to_string()))));
    app
}

#[test]
fn rows_by_key_and_listings() {
    let app = visits();
    let instance = app.start("state", &[]);
    let all = instance.rows("daily");
    assert_eq!(
        all.iter().step_by(3).map(|row| row["page"].clone()).collect::<Value>(),
        json!(["", "/a", "/a/b", "Zoë", null])
    );
    for (path, index) in [("%2Fa%2Fb/2026-01-02", 7), ("Zo%C3%AB/2026-01-01", 9), ("/2026-01-03", 2)] {
        assert_eq!(instance.get(&format!("/v1/views/DAILY/rows/{path}")), (200, all[index].clone()));
    }
    for (filter, range) in [
        ("page = '/a' AND day > '2026-01-01'", 4..6),
        ("PAGE LIKE '/a%25'", 3..9),
        ("page IS NULL AND day <= DATE '2026-01-02'", 12..14),
        ("'/a' < page AND page < 'a' AND visits BETWEEN 1 AND 1.5", 6..12),
        ("page > 'z' AND page < 'a'", 0..0),
    ] {
        let mut rows = Vec::new();
        let mut cursor = Some(String::new());
        while let Some(after) = cursor {
            let (status, page) = instance.get(&format!("/v1/views/daily/rows?limit=2&cursor={after}&where={filter}"));
            assert_eq!(status, 200, "{page}");
            rows.extend(page["rows"].as_array().unwrap().clone());
            cursor = page["next"].as_str().map(str::to_owned);
        }
        assert_eq!(rows, all[range], "{filter}");
    }
    for (path, status, detail) in [
        ("daily/rows/none/2026-01-01", 404, "no row"),
        ("dialy/rows", 404, "did you mean `daily`?"),
        ("daily/rows/a", 400, "is (page, day)"),
        ("daily/rows/a/b", 400, "cannot read `b` as date"),
        ("speeds/rows", 400, "is a stream"),
        ("daily/rows?limit=10001", 400, "`limit`"),
        ("daily/rows?cursor=x", 400, "`cursor`"),
        ("daily/rows?frsh=true", 400, "did you mean `fresh`?"),
        ("daily/rows?where=pag = 1", 400, "did you mean `page`?"),
        ("daily/rows?where=repeat(page, 9) = ''", 400, "is not a comparison"),
        ("daily/rows?where=true; DROP TABLE daily", 400, "invalid SQL"),
    ] {
        let (found, problem) = instance.get(&format!("/v1/views/{path}"));
        assert!(found == status && problem["detail"].as_str().unwrap().contains(detail), "{path}: {problem}");
    }
    let view = &instance.get("/v1/views").1["views"][0];
    assert_eq!(
        (&view["kind"], &view["key"], &view["status"]),
        (&json!("table"), &json!(["page", "day"]), &json!("running"))
    );
    let query = viewstream()
        .args(["query", "daily", "/a/b", "2026-01-02", "--output", "jsonl", "--url", &instance.url])
        .output()
        .unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&query.stdout).unwrap(), all[7]);
}

#[test]
fn waiting_dead_letters_status_and_metrics() {
    let app = App::new(TOPOLOGY);
    let topic = app.create_topic("visits", 1);
    let instance = app.start("state", &[]);
    let after = format!("/v1/views/daily/rows?after={topic}:0:2");
    assert_eq!(instance.get(&format!("{after}&timeout=200ms")).0, 504);
    app.send(
        "visits",
        ["{\"ms\": 0}", "{oops", "{\"ms\": 4}"].map(|value| (Some("k".to_owned()), Some(value.to_owned()))),
    );
    assert_eq!(instance.get(&after).1["rows"], json!([{"page": null, "day": null, "visits": 2}]));

    let letters =
        eventually("the dead letters", || Some(app.committed("dead-letters")).filter(|letters| letters.len() == 2));
    let letter = letters.iter().find(|letter| letter.payload() == Some(b"{\"ms\": 0}")).unwrap();
    let headers: Vec<String> = letter
        .headers()
        .unwrap()
        .iter()
        .map(|header| format!("{}={}", header.key, str::from_utf8(header.value.unwrap()).unwrap()))
        .collect();
    assert_eq!(
        headers,
        [
            "source=visits",
            &format!("topic={topic}"),
            "partition=0",
            "offset=0",
            "view=speeds",
            "reason=1000 / ms: division by zero"
        ]
    );
    assert_eq!(letter.key(), Some(&b"k"[..]));

    let (_, status) = instance.get("/v1/status?fresh=true");
    assert_eq!((&status["lag"], &status["tasks"][0]["state"]), (&json!(0), &json!("running")));
    assert_eq!([instance.get("/healthz").0, instance.get("/readyz").0], [200, 200]);
    let counts = [
        "records_in_total",
        "records_out_total",
        "dead_letters_total",
        "source_lag_records",
        "restore_remaining_records",
    ];
    assert_eq!(counts.map(|name| instance.metric(&format!("viewstream_{name}"))), [3.0, 1.0, 2.0, 0.0, 0.0]);
    for name in
        ["commit_duration_seconds_count", "end_to_end_latency_seconds_count", "store_size_bytes", "memory_bytes"]
    {
        assert!(instance.metric(&format!("viewstream_{name}")) > 0.0, "{name}");
    }
    assert!(instance.metric("process_resident_memory_bytes") > 0.0);
}

#[test]
fn any_instance_answers_with_the_token_and_a_standby_stands_in() {
    let app = visits();
    let [mut first, mut second] = ["a", "b"].map(|state| app.start(state, &["--token", "s3cret\n", "--standbys", "1"]));
    assert_eq!([first.get("/v1/views").0, first.get("/v1/internal/tasks").0, first.get("/healthz").0], [401, 401, 200]);
    first.token = Some("s3cret");
    second.token = Some("s3cret");
    eventually("both to have tasks", || (first.get("/v1/status").1["members"].as_array()?.len() == 2).then_some(()));
    let all = first.rows("daily");
    assert_eq!((all.len(), &second.rows("daily")), (15, &all));
    assert!(!first.log().contains("s3cret"));
    eventually("the standbys", || {
        let tasks = second.get("/v1/status").1["tasks"].clone();
        (tasks
            .as_array()?
            .iter()
            .filter(|task| task["state"] == "standby" && task["restore"]["remaining"] == 0)
            .count()
            == 3)
            .then_some(())
    });
    // Standbys learn of a consistent state only from the commit after it, which an idle owner makes a little later.
    eventually("the last state to be announced", || {
        let records = app.committed("vs-checkpoints");
        let checkpoints = records.iter().filter(|record| record.key() == Some(&[0]));
        let last = BTreeMap::from_iter(checkpoints.map(|record| (record.partition(), record.payload().unwrap())));
        let is_announced =
            |checkpoint: Value| checkpoint["stage"].is_null() && checkpoint["shown"]["is_current"] == true;
        last.values().all(|json| is_announced(serde_json::from_slice(json).unwrap())).then_some(())
    });
    drop(first);
    let stale = eventually("a standby's answer", || {
        Some(second.request("/v1/views/daily/rows?stale=true")).filter(|answer| answer.status() == 200)
    });
    assert!(stale.headers().contains_key("viewstream-behind-ms"));
    assert_eq!(second.rows("daily"), all);
}
