//! viewstream beside Kafka Streams and Flink: one after another, on one broker and the same topics.

mod answer;
pub mod baseline;
pub mod floor;
mod formats;
mod heat;
mod inputs;
mod live;
mod network;
mod report;
mod scale;
mod topics;
mod workloads;

use self::heat::{Cost, Heat};
use self::report::{Report, medians, print_heading, print_row};
use self::workloads::Workload;
use crate::harness::brokers;
use crate::statistics::geometric_mean;

type Part = fn(&Settings, &mut Report);

#[derive(Clone, Copy)]
pub struct Settings {
    percent: u64,
    runs: usize,
    /// If not each of a workload's intervals.
    commit_ms: Option<u64>,
    has_peers: bool,
}

impl Settings {
    fn scaled(&self, records: u64) -> u64 {
        records * self.percent / 100
    }

    fn wants_interval(&self, commit_ms: u64) -> bool {
        self.commit_ms.is_none_or(|wanted| wanted == commit_ms)
    }
}

/// `options` are `size=PERCENT`, `runs=N`, `commit=MS`, `alone`, and the parts to run, if not all.
pub fn run(options: &[String]) {
    let number = |name| options.iter().find_map(|option| option.strip_prefix(name)).map(|value| value.parse().unwrap());
    let percent = number("size=").unwrap_or(100);
    let runs = number("runs=").unwrap_or(3) as usize;
    let has_peers = !options.iter().any(|option| option == "alone");
    let settings = Settings { percent, runs, commit_ms: number("commit="), has_peers };
    let parts: Vec<&str> =
        options.iter().map(String::as_str).filter(|part| !part.contains('=') && *part != "alone").collect();
    let extras: [(_, Part); _] = [
        ("latency", live::latency),
        ("reads", live::reads),
        ("network", network::run),
        ("formats", formats::run),
        ("growth", scale::growth),
        ("threads", scale::threads),
        ("instances", scale::instances),
        ("large-state", scale::large_state),
    ];
    let known = workloads::all().into_iter().map(|workload| workload.name).chain(extras.map(|(name, _)| name));
    let known: Vec<&str> = known.chain(["streams", "flink"]).collect();
    assert!(parts.iter().all(|part| known.contains(part)), "the parts are {}", known.join(", "));
    let is_raced = |commit_ms| [10, 100, 1000].contains(&commit_ms);
    assert!(settings.commit_ms.is_none_or(is_raced), "the commit intervals are 10, 100 and 1000");
    let is_wanted = |name: &str| parts.is_empty() || parts.contains(&name);

    let mut report = Report::default();
    print_heading();
    for (peer, goal) in [("streams", 4.0), ("flink", 4.5)] {
        let workloads = workloads::all().into_iter().filter(|workload| workload.peer.0 == peer);
        let wanted = workloads.filter(|workload| is_wanted(peer) || is_wanted(workload.name));
        let leads: Vec<f64> = wanted.filter_map(|workload| race(&settings, &workload, &mut report)).collect();
        if is_wanted(peer) && !leads.is_empty() {
            report.at_least(&format!("geometric mean against {peer}"), geometric_mean(&leads), goal);
        }
    }
    extras.iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, part)| part(&settings, &mut report));
    report.finish();
}

/// One engine's runs.
#[derive(Default)]
struct Costs {
    processing: Vec<Cost>,
    restoring: Vec<Cost>,
}

/// Gives how many times the peer's records per CPU-second viewstream does, at the first commit interval.
fn race(settings: &Settings, workload: &Workload, report: &mut Report) -> Option<f64> {
    let name = workload.name;
    let records = settings.scaled(workload.records);
    let mut lead = None;
    let input = workload.input.preload(records);
    for &commit_ms in workload.commit_ms.iter().filter(|&&commit_ms| settings.wants_interval(commit_ms)) {
        let is_first = commit_ms == workload.commit_ms[0];
        let mut ours = Costs::default();
        let mut theirs = Costs::default();
        let mut floors = Vec::new();
        let restores = is_first && name == "many-keys";
        let has_floor = is_first && name == "hot-keys";
        for _ in 0..settings.runs {
            floors.extend(has_floor.then(|| floor::cost(&brokers(), &input, records, floor::SMALL_FETCH_BYTES)));
            let heat = Heat::new(workload, &input, commit_ms);
            ours.processing.push(heat.run_viewstream());
            ours.restoring.extend(restores.then(|| heat.restore_viewstream()));
            if settings.has_peers {
                let answer = heat.answer();
                drop(heat);
                let heat = Heat::of_peer(workload, &input, commit_ms);
                theirs.processing.push(heat.run_peer(records));
                theirs.restoring.extend(restores.then(|| heat.restore_peer()));
                assert!(answer.rows > 0, "{name} has no output");
                assert_eq!(answer, heat.answer(), "viewstream and its peer disagree on {name}");
            }
        }
        let row = |name: &str, engine: &str, costs: &[Cost]| {
            let cost = (!costs.is_empty()).then(|| medians(costs))?;
            print_row(name, commit_ms, engine, records, cost);
            Some(cost)
        };
        let floor = row(name, "floor", &floors);
        let peer = workload.peer.0;
        let own = row(name, "viewstream", &ours.processing)?;
        let other = row(name, peer, &theirs.processing);
        let restored = row("restore", "viewstream", &ours.restoring).zip(row("restore", peer, &theirs.restoring));
        if let Some(floor) = floor {
            report.at_least("share of the floor", floor.cpu_seconds / own.cpu_seconds, 0.5);
        }
        if let Some((own, other)) = restored {
            report.at_least("restore, times as fast", other.wall_seconds / own.wall_seconds, 5.0);
        }
        if let Some(other) = other.filter(|_| is_first) {
            let lead = *lead.insert(other.cpu_seconds / own.cpu_seconds);
            if let Some(goal) = workload.goal {
                report.at_least(&format!("{name}, times its peer"), lead, goal);
            }
            if peer == "flink" {
                report.at_most(
                    &format!("{name}, times its peer's wall time"),
                    own.wall_seconds / other.wall_seconds,
                    1.0,
                );
            }
            if has_floor {
                report.at_most("share of its peer's memory", own.peak_mib / other.peak_mib, 0.25);
            }
        }
    }
    lead
}
