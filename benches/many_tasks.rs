//! 64 tasks with 10 views in one process: its peak memory under load, and its CPU once idle.

use std::time::Duration;

use crate::events;
use crate::harness::App;

const MEMORY_MIB: f64 = 512.0;
const IDLE: Duration = Duration::from_secs(40);
const VIEWS: [&str; 10] = [
    "account, count(*) AS n, sum(amount) AS total FROM events GROUP BY account",
    "account, max(amount) AS most FROM events WHERE amount > 5000 GROUP BY account",
    "account, last_value(region) AS region FROM events WHERE amount < 1000 GROUP BY account",
    "region, count(*) AS n FROM events GROUP BY region",
    "region, avg(amount) AS mean, stddev(amount) AS spread FROM events GROUP BY region",
    "region, count(DISTINCT amount) AS amounts FROM events GROUP BY region",
    "amount, count(*) AS n FROM events GROUP BY amount",
    "DISTINCT region, amount % 100 AS cents FROM events",
    "n, count(*) AS accounts FROM v0 GROUP BY n",
    "count(*) AS n FROM events",
];

pub fn run(keys: u64) {
    let views: String = VIEWS.iter().enumerate().map(|(at, sql)| format!("  v{at}: SELECT {sql}\n")).collect();
    let app = App::new(&format!("{}views:\n{views}", events::TOPOLOGY.split_once("views:").unwrap().0));
    app.create_topic("events", 64);
    events::load(&app, 0..keys, keys);
    let instance = app.start("state", &["--memory", &format!("{MEMORY_MIB}MiB")]);
    assert_eq!(instance.get("/v1/views/v8/rows/1?fresh=true&timeout=1h").1["accounts"], keys);
    assert_eq!(instance.get("/v1/status?fresh=true").0, 200);

    // The first period lets RocksDB finish the compactions that the load has caused.
    let [_, idle] = [(); 2].map(|()| 100.0 * instance.load_over(IDLE));
    let peak = instance.peak_mib();
    println!(
        "64 tasks, 10 views, {keys} keys: {peak:.0} MiB at most, of --memory {MEMORY_MIB} MiB; {idle:.1}% of a core when idle"
    );
    assert!(peak < MEMORY_MIB && idle < 5.0, "the goals are --memory and 5%");
}
