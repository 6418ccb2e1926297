//! What it costs ingest to be watched: for views' rows to be counted, and for a view's history to be recorded.

use std::io::{BufRead, BufReader};

use crate::events::{self, PARTITIONS};
use crate::harness::{App, eventually};
use crate::statistics::median;
use crate::usage::Process;

const KEYS: u64 = 10_000;
const RUNS: usize = 5;
const MOST_FOR_COUNTING: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Watcher {
    None,
    /// `/metrics`, each second.
    Scraper,
    /// One that has left, so that only the recording counts.
    Follower,
}

#[derive(Debug)]
struct CpuSeconds {
    all: f64,
    /// Counting is done by the threads that answer requests. Their time is far less noisy than the whole.
    serving: f64,
}

fn cpu_seconds(inputs: &App, records: u64, watcher: Watcher) -> CpuSeconds {
    let app = App::new(&events::TOPOLOGY.replace("APP-events", &inputs.topic("events")));
    let instance = app.start("a", &["--threads", "1"]);
    if watcher == Watcher::Follower {
        let events = eventually("a subscription", || {
            instance.request("/v1/views/totals/changes?snapshot=false").error_for_status().ok()
        });
        assert_eq!(BufReader::new(events).lines().next().unwrap().unwrap(), "event: ready");
    }
    while instance.get("/v1/status?fresh=true&timeout=1s").0 != 200 {
        if watcher == Watcher::Scraper {
            instance.metric("viewstream_view_cpu_seconds_total");
        }
    }
    let seconds = CpuSeconds { all: instance.cpu_seconds(), serving: Process(instance.id()).cpu_seconds_of("tokio") };
    assert_eq!(instance.metric("viewstream_records_in_total"), records as f64);
    instance.stop();
    seconds
}

pub fn run(records: u64) {
    let inputs = App::new("");
    inputs.create_topic("events", PARTITIONS);
    events::load(&inputs, 0..records, KEYS);
    let watchers = [Watcher::None, Watcher::Scraper, Watcher::Follower];
    let runs = Vec::from_iter((0..RUNS).map(|_| watchers.map(|watcher| cpu_seconds(&inputs, records, watcher))));
    println!("CPU-seconds of {watchers:?}: {runs:.2?}");
    // The machine's speed drifts, so each is compared with the unwatched run beside it.
    let counting = median(runs.iter().map(|[plain, scraped, _]| (scraped.serving - plain.serving) / scraped.all));
    let recording = median(runs.iter().map(|[plain, _, followed]| followed.all / plain.all - 1.0));
    println!("counting adds {:.1}%, and recording {:.1}%", 100.0 * counting, 100.0 * recording);
    assert!(counting < MOST_FOR_COUNTING, "the goal is {MOST_FOR_COUNTING}");
}
