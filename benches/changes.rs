//! What changes of a topology cost: a move to more tasks, and many deployments.

use std::time::{Duration, Instant};

use crate::events::{self, PARTITIONS};
use crate::harness::{App, Instance};
use crate::usage::Process;

const DEPLOYMENTS: usize = 20;
const LEAST_SHARE: f64 = 0.8;

fn await_all(instance: &Instance) {
    assert_eq!(instance.get("/v1/status?fresh=true&timeout=10m").0, 200);
}

/// The pause is the longest time in which a key's count stands still, while its records keep coming.
pub fn more_tasks(keys: u64) {
    let app = App::new(events::TOPOLOGY);
    app.create_topic("events", PARTITIONS);
    events::load(&app, 0..keys, keys);
    let instance = app.start("a", &[]);
    await_all(&instance);
    instance.stop();
    app.set_topology(&format!("tasks: {}{}", 2 * PARTITIONS, events::TOPOLOGY));
    let instance = app.start("a", &[]);
    let row = format!("/v1/views/totals/rows/{}", events::account(0));
    let mut seen = instance.get(&row).1["events"].as_u64();
    let mut changed_at = Instant::now();
    let mut pause = Duration::ZERO;
    let mut slowest_read = Duration::ZERO;
    let mut reads = 0;
    let mut sent = 0;
    while !instance.log().contains("has moved")
        || seen < Some(sent / 2 + 1)
        || changed_at.elapsed() > Duration::from_millis(500)
    {
        events::load(&app, 0..1, 1);
        sent += 1;
        let began = Instant::now();
        let answer = instance.request(&row);
        assert_eq!(answer.status(), 200, "a read has failed");
        slowest_read = slowest_read.max(began.elapsed());
        reads += 1;
        let count = answer.json::<serde_json::Value>().unwrap()["events"].as_u64();
        if std::mem::replace(&mut seen, count) != count {
            pause = pause.max(changed_at.elapsed());
            changed_at = Instant::now();
        }
    }
    let peak = Process(instance.id()).peak_mib();
    await_all(&instance);
    let total = instance.post("/v1/sql", &serde_json::json!({"sql": "SELECT sum(events) AS n FROM totals"})).1;
    assert_eq!(total["rows"][0]["n"], keys + sent);
    println!(
        "input paused for {pause:.1?}; the slowest of {reads} reads took {slowest_read:.1?}; {peak:.0} MiB at most"
    );
}

/// Records per CPU-second, for a backlog that comes once all is settled.
fn ingest_rate(app: &App, records: u64) -> f64 {
    events::load(app, 0..records, 1000);
    let instance = app.start("a", &[]);
    await_all(&instance);
    let rate = records as f64 / Process(instance.id()).cpu_seconds();
    instance.stop();
    rate
}

/// Each deployment adds a view. The same views, started afresh, are the measure.
pub fn deployments(records: u64) {
    let view = |number: usize| {
        format!(
            "  v{number}: SELECT region, count(*) AS n FROM events WHERE amount % {DEPLOYMENTS} = {number} GROUP BY region\n"
        )
    };
    let with_views = |count: usize| events::TOPOLOGY.to_owned() + &(0..count).map(view).collect::<String>();
    let apps = [0, DEPLOYMENTS].map(|first| {
        let app = App::new(events::TOPOLOGY);
        app.create_topic("events", PARTITIONS);
        events::load(&app, 0..1000, 1000);
        for count in first..=DEPLOYMENTS {
            app.set_topology(&with_views(count));
            let instance = app.start("a", &[]);
            await_all(&instance);
            instance.stop();
        }
        app
    });
    let runs = [(); 3].map(|()| apps.each_ref().map(|app| ingest_rate(app, records)));
    let [grown, fresh] = [0, 1].map(|app| crate::statistics::median(runs.map(|rates| rates[app])));
    println!("records per CPU-second: {grown:.0} after {DEPLOYMENTS} deployments, {fresh:.0} from a fresh start");
    assert!(grown >= LEAST_SHARE * fresh, "the goal is {LEAST_SHARE} of a fresh start's");
}
