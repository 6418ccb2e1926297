//! What an instance says of each view, and its dead letters a page at a time.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{App, Instance, eventually};

const TOPOLOGY: &str = "
application: APP
tasks: 2
sources:
  visits: {topic: APP-visits, columns: {page: int, weight: int}}
views:
  counts: {sql: 'SELECT page, count(*) AS n FROM visits GROUP BY page', indexes: [[n]]}
  total: SELECT count(*) AS n FROM visits
  shares: SELECT 10 / weight AS share FROM visits
";

fn visit(app: &App, pages: impl Iterator<Item = u32>, weight: Value) {
    app.send(
        "visits",
        pages.map(|page| (Some(page.to_string()), Some(json!({"page": page, "weight": weight}).to_string()))),
    );
}

#[test]
fn a_view_has_its_rows_bytes_time_and_skew_from_all_instances() {
    let app = App::new(TOPOLOGY);
    app.create_topic("visits", 2);
    let [near, far] = ["a", "b"].map(|state| app.start(state, &[]));
    near.await_tasks_at(2);
    visit(&app, (0..2000).map(|visit| visit % 500), json!(1));
    near.rows("counts");
    let is_counted = |view: &Value| view["rows"] == 500 && view["freshness_ms"] == 0;
    let counts = eventually("the rows to be counted", || Some(near.get("/v1/views/Counts").1).filter(is_counted));
    assert_eq!(
        [&counts["sql"], &counts["inputs"]],
        [&json!("SELECT page, count(*) AS n FROM visits GROUP BY page"), &json!(["visits"])]
    );
    assert!(counts["plan"].as_str().unwrap().contains("aggregate") && counts["indexes"][0]["columns"] == json!(["n"]));
    assert!((5000..50_000).contains(&counts["bytes"].as_u64().unwrap()), "{counts}");
    assert!(counts["cpu_seconds"].as_f64() > Some(0.0) && counts["skew"].as_f64() < Some(1.3), "{counts}");
    assert_ne!(counts["tasks"][0]["instance"], counts["tasks"][1]["instance"]);

    let costs =
        eventually("the total", || Some(far.get("/v1/graph").1["costs"].take()).filter(|it| it["total"]["rows"] == 1));
    assert_eq!([&costs["total"]["skew"], &costs["shares"]["rows"]], [&json!(2.0), &Value::Null]);
    let rows = [&near, &far].map(|instance| instance.metric("viewstream_view_rows{name=\"counts\""));
    assert_eq!(rows[0] + rows[1], 500.0);
    assert_eq!(
        [near.get("/v1/views/visits").1["role"].take(), near.get("/v1/views/none").0.into()],
        [json!("source"), json!(404)]
    );

    // Its task's input now waits.
    far.signal(Signal::SIGSTOP);
    visit(&app, 0..50, json!(1));
    eventually("the view to be stale", || {
        (near.metric("viewstream_view_freshness_seconds{name=\"counts\"") > 1.0).then_some(())
    });
}

fn offsets(instance: &Instance, query: &str) -> Vec<u64> {
    let mut offsets = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(next) = cursor {
        let (_, page) = instance.get(&format!("/v1/dead-letters?limit=7&cursor={next}&{query}"));
        offsets
            .extend(page["dead_letters"].as_array().unwrap().iter().map(|letter| letter["offset"].as_u64().unwrap()));
        cursor = page["next"].as_str().map(str::to_owned);
    }
    offsets.sort_unstable();
    offsets
}

#[test]
fn every_dead_letter_is_on_one_page_and_can_be_found_by_its_view() {
    let app = App::new(TOPOLOGY);
    app.create_topic("visits", 1);
    app.create_topic("dead-letters", 3);
    visit(&app, 0..10, json!(0));
    visit(&app, 10..100, json!("unreadable"));
    let instance = app.start("a", &[]);
    instance.get("/v1/status?fresh=true");
    assert_eq!(offsets(&instance, "source=VISITS"), Vec::from_iter(0..100));
    assert_eq!(offsets(&instance, "view=shares"), Vec::from_iter(0..10));
    assert!(offsets(&instance, "view=counts").is_empty());
    assert_eq!(instance.get("/v1/dead-letters?cursor=soon").0, 400);
}
