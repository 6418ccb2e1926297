//! This build beside another one of viewstream, such as the last release.

use super::heat::{Cost, Heat};
use super::live::latency_of;
use super::report::{Report, medians, print_heading, print_row};
use super::workloads::{self, Workload};

const COMMIT_MS: u64 = 100;
const WORKLOADS: [&str; 5] = ["hot-keys", "regrouped", "tumbling", "enriched", "foreign-key"];
const WARM_UP_SECONDS: u64 = 3;
const LEAST_CPU_SHARE: f64 = 0.85;
const LEAST_WALL_SHARE: f64 = 0.8;

/// After the other binary's path come `size=PERCENT`, `runs=N`, `threads=N`, and the workloads, if not the usual five.
/// `hops` in their place compares latencies.
pub fn run(options: &[String]) {
    let (binary, options) = options.split_first().expect("give the other binary's absolute path");
    let number = |name| options.iter().find_map(|option| option.strip_prefix(name)).map(|value| value.parse().unwrap());
    let mut names = Vec::from_iter(options.iter().map(String::as_str).filter(|option| !option.contains('=')));
    if names.is_empty() {
        names.extend(WORKLOADS);
    }
    let threads = number("threads=").unwrap_or(1);
    if names == ["hops"] {
        return hops(binary, threads);
    }
    let mut report = Report::default();
    print_heading();
    for workload in names.into_iter().map(workloads::named) {
        let records = workload.records * number("size=").unwrap_or(100) / 100;
        let input = workload.input.preload(records);
        let mut theirs = Vec::new();
        let mut ours = Vec::new();
        for _ in 0..number("runs=").unwrap_or(3) {
            theirs.push(cost(&workload, &input, threads, Some(binary)));
            ours.push(cost(&workload, &input, threads, None));
        }
        for (engine, costs) in [("baseline", &theirs), ("this build", &ours)] {
            print_row(workload.name, COMMIT_MS, engine, records, medians(costs));
            println!("CPU-seconds: {:.2?}", Vec::from_iter(costs.iter().map(|cost| cost.cpu_seconds)));
        }
        let [theirs, ours] = [theirs, ours].map(|costs| medians(&costs));
        report.at_least("share of the rate per CPU-second", theirs.cpu_seconds / ours.cpu_seconds, LEAST_CPU_SHARE);
        report.at_least("share of the rate in wall time", theirs.wall_seconds / ours.wall_seconds, LEAST_WALL_SHARE);
    }
    report.finish();
}

fn cost(workload: &Workload, input: &str, threads: u64, binary: Option<&str>) -> Cost {
    let mut heat = Heat::new(workload, input, COMMIT_MS);
    heat.threads = threads;
    heat.binary = binary.map(str::to_owned);
    heat.run_viewstream()
}

/// Each change of the key sends the rows to other tasks.
fn hops(binary: &str, threads: u64) {
    let regrouped = |key: &str, events: &str, from: &str| {
        format!("SELECT {key} AS account, {events} AS events FROM {from} GROUP BY {key}")
    };
    let first = regrouped("'a' || account", "count(*)", "events");
    let second = regrouped("'b' || account", "sum(events)", &format!("({first}) AS first"));
    let views = [
        (0, regrouped("account", "count(*)", "events")),
        (1, regrouped("lower(account)", "count(*)", "events")),
        (3, regrouped("substr(account, 3)", "sum(events)", &format!("({second}) AS second"))),
    ];
    for (hops, sql) in views {
        let workload = workloads::of_events(&sql);
        for (engine, binary) in [("baseline", Some(binary)), ("this build", None)] {
            let [median, p99] = latency_of(&workload, COMMIT_MS, WARM_UP_SECONDS, |heat| {
                heat.threads = threads;
                heat.binary = binary.map(str::to_owned);
                heat.start_viewstream("state")
            });
            println!("{hops} hops, {engine}: a median of {median:.0} ms, p99 {p99:.0} ms");
        }
    }
}
