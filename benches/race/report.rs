//! The table of results, and the goals that were missed.

use super::heat::Cost;
use crate::statistics::median;

#[derive(Default)]
pub struct Report {
    missed: Vec<String>,
}

pub fn medians(costs: &[Cost]) -> Cost {
    let of = |figure: fn(&Cost) -> f64| median(costs.iter().map(figure));
    Cost {
        cpu_seconds: of(|cost| cost.cpu_seconds),
        wall_seconds: of(|cost| cost.wall_seconds),
        broker_cpu_seconds: of(|cost| cost.broker_cpu_seconds),
        peak_mib: of(|cost| cost.peak_mib),
    }
}

pub fn print_heading() {
    println!("| Workload | Commit | Engine | Records per CPU-second | Wall time | Broker's CPU | Peak memory |");
    println!("|---|---|---|---|---|---|---|");
}

pub fn print_row(workload: &str, commit_ms: u64, engine: &str, records: u64, cost: Cost) {
    let Cost { cpu_seconds, wall_seconds, broker_cpu_seconds, peak_mib } = cost;
    println!(
        "| {workload} | {commit_ms} ms | {engine} | {:.0} | {wall_seconds:.1} s | {broker_cpu_seconds:.1} s | {peak_mib:.0} MiB |",
        records as f64 / cpu_seconds
    );
}

impl Report {
    pub fn at_least(&mut self, what: &str, measured: f64, goal: f64) {
        self.note(format!("{what}: {measured:.2}; the goal is {goal} or more"), measured >= goal);
    }

    pub fn at_most(&mut self, what: &str, measured: f64, goal: f64) {
        self.note(format!("{what}: {measured:.2}; the goal is {goal:.2} or less"), measured <= goal);
    }

    fn note(&mut self, line: String, is_met: bool) {
        println!("{line}");
        self.missed.extend((!is_met).then_some(line));
    }

    pub fn finish(self) {
        assert!(self.missed.is_empty(), "these goals were missed:\n{}", self.missed.join("\n"));
    }
}
