//! viewstream against itself: more input, more state than memory, more threads and more instances.

use std::time::{Duration, Instant};

use super::heat::{Cost, Heat};
use super::report::{Report, medians, print_row};
use super::workloads::{self, Workload};
use super::{Settings, heat};
use crate::harness::Instance;
use crate::statistics::median;

const READ_PAUSE: Duration = Duration::from_millis(100);
const SMALL_MEMORY_MIB: u64 = 64;
/// With two records to a key, this makes over 640 MiB of keys and values.
const LARGE_STATE_RECORDS: u64 = 50_000_000;
const HEAVY_RECORDS: u64 = 3_000_000;

fn cost(settings: &Settings, workload: &Workload, records: u64, memory_mib: u64) -> Cost {
    let input = workload.input.preload(records);
    let run = |_| {
        let mut heat = Heat::new(workload, &input, 100);
        heat.memory_mib = memory_mib;
        heat.run_viewstream()
    };
    let cost = medians(&Vec::from_iter((0..settings.runs).map(run)));
    let engine = format!("{records} records, {memory_mib} MiB");
    print_row(workload.name, 100, &engine, records, cost);
    cost
}

pub fn growth(settings: &Settings, report: &mut Report) {
    let workload = workloads::named("hot-keys");
    let records = settings.scaled(workload.records);
    let [small, large] = [records / 5, 2 * records].map(|records| cost(settings, &workload, records, heat::MEMORY_MIB));
    report.at_most("time per record, with ten times the input", large.cpu_seconds / small.cpu_seconds / 10.0, 1.2);
}

/// Its rows go to other tasks, so that the threads must wait for each other's rounds.
pub fn threads(settings: &Settings, report: &mut Report) {
    let heavy = "SELECT region, max(md5(repeat(account || id::text, 200))) AS digest FROM events GROUP BY region";
    let workload = workloads::of_events(heavy);
    let records = settings.scaled(HEAVY_RECORDS);
    let input = workload.input.preload(records);
    let run = |threads| {
        let mut heat = Heat::new(&workload, &input, 100);
        heat.threads = threads;
        heat.run_viewstream()
    };
    let (one, two): (Vec<_>, Vec<_>) = (0..settings.runs).map(|_| (run(1), run(2))).unzip();
    let [one, two] = [one, two].map(|costs| medians(&costs));
    print_row("digests", 100, "one thread", records, one);
    print_row("digests", 100, "two threads", records, two);
    report.at_least("two threads, times one in wall time", one.wall_seconds / two.wall_seconds, 1.6);
}

pub fn large_state(settings: &Settings, report: &mut Report) {
    let once = Settings { runs: 1, ..*settings };
    let records = settings.scaled(LARGE_STATE_RECORDS);
    let peak_mib = cost(&once, &workloads::named("many-keys"), records, SMALL_MEMORY_MIB).peak_mib;
    report.at_most("peak MiB, with state ten times --memory", peak_mib, (SMALL_MEMORY_MIB + 128) as f64);
}

/// Wall seconds, CPU-seconds, and the longest that the shown total stood still. Start-up and rebalances count.
fn work_off(workload: &Workload, input: &str, records: u64, count: usize) -> [f64; 3] {
    let heat = Heat::new(workload, input, 100);
    let began = Instant::now();
    let instances = Vec::from_iter((0..count).map(|number| heat.start_viewstream(&number.to_string())));
    let total = serde_json::json!({"sql": "SELECT sum(events) AS events FROM output"});
    let mut shown = 0;
    let mut advanced_at = began;
    let mut longest_pause = Duration::ZERO;
    while shown < records {
        std::thread::sleep(READ_PAUSE);
        let events = instances[0].post("/v1/sql", &total).1["rows"][0]["events"].as_u64();
        if let Some(events) = events.filter(|&events| events > shown) {
            shown = events;
            longest_pause = longest_pause.max(advanced_at.elapsed());
            advanced_at = Instant::now();
        }
    }
    assert_eq!(shown, records);
    [began.elapsed().as_secs_f64(), instances.iter().map(Instance::cpu_seconds).sum(), longest_pause.as_secs_f64()]
}

pub fn instances(settings: &Settings, report: &mut Report) {
    let workload = workloads::named("regrouped");
    let records = settings.scaled(workload.records);
    let input = workload.input.preload(records);
    let counts = [1, 3, 4];
    let runs =
        Vec::from_iter((0..settings.runs).map(|_| counts.map(|count| work_off(&workload, &input, records, count))));
    for (place, count) in counts.into_iter().enumerate() {
        let [wall, cpu, pause] = [0, 1, 2].map(|figure| median(runs.iter().map(|run| run[place][figure])));
        let rate = records as f64 / cpu;
        println!(
            "{count} instances: {wall:.1} s, {rate:.0} records per CPU-second, reads still for {pause:.1} s at most"
        );
    }
    let [one, four] = [0, 2].map(|place| median(runs.iter().map(|run| run[place][1])));
    report.at_most("CPU time of four instances, times one's", four / one, 1.25);
}
