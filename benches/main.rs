//! The benchmarks. Each runs the release binary against real Kafka, checks its answers, prints its
//! figures and fails if it misses its goal. `scripts/bench NAME [SIZE]` runs one.
#![expect(unsafe_code, clippy::disallowed_methods, reason = "batch reads, and wall time")]

mod backup;
mod bursts;
mod changed_row;
mod changes;
mod connection;
mod dead_letters;
mod events;
mod expiry;
mod failover;
#[path = "../tests/binary/harness.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod harness;
mod journal;
mod limits;
mod many_tasks;
#[path = "../tests/binary/postgres.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod postgres;
mod race;
#[path = "../tests/binary/service.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod service;
mod sink;
mod statistics;
mod usage;
mod watching;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let size = |usual: u64| arguments.get(1).map_or(usual, |size| size.parse().expect("a size is a number"));
    match arguments.first().map_or("race", String::as_str) {
        "race" => race::run(arguments.get(1..).unwrap_or_default()),
        "baseline" => race::baseline::run(&arguments[1..]),
        "floor" => race::floor::run(&arguments[1], arguments[2].parse().unwrap(), arguments[3].parse().unwrap()),
        "failover" => failover::run(size(5_000_000)),
        "many-tasks" => many_tasks::run(size(2_000_000)),
        "expiry" => expiry::run(size(1_000_000)),
        "closing" => bursts::closing(size(5_000_000)),
        "fan-out" => bursts::fan_out(size(5_000_000)),
        "dead-letters" => dead_letters::run(size(1_000_000)),
        "changed-row" => changed_row::run(size(30_000)),
        "backup" => backup::run(size(5_000_000)),
        "more-tasks" => changes::more_tasks(size(5_000_000)),
        "deployments" => changes::deployments(size(2_000_000)),
        "sink" => sink::run(size(1_000_000)),
        "watching" => watching::run(size(5_000_000)),
        "limits" => limits::run(),
        "entity" => journal::entity_reads(size(20_000_000)),
        "appends" => journal::appends(std::time::Duration::from_secs(size(240))),
        other => panic!("there is no benchmark `{other}`; see benches/main.rs"),
    }
}
