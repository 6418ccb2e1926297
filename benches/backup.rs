//! A backup and a restore, beside an instance that restores the same keys from its changelog.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::events::{self, PARTITIONS};
use crate::harness::{App, brokers, eventually, viewstream};
use crate::usage::Process;

const MEMORY_MIB: f64 = 512.0;
const MOST_TIMES: f64 = 3.0;

pub fn run(keys: u64) {
    let app = App::new(&events::TOPOLOGY.replace("    topic: APP-totals\n", ""));
    app.create_topic("events", PARTITIONS);
    events::load(&app, 0..keys, keys);
    let last_key = format!("/v1/views/totals/rows/{}?fresh=true&timeout=10m", events::account(keys - 1));
    let start = |state: &str| {
        let instance = app.start(state, &["--memory", &format!("{MEMORY_MIB}MiB")]);
        assert_eq!(instance.get(&last_key).1["events"], 1);
        instance
    };
    start("first").stop();
    let began = Instant::now();
    let instance = start("second");
    let from_changelog = began.elapsed().as_secs_f64();
    println!("a restore from the changelog: {from_changelog:.1} s");

    let folder = app.folder.path().join("backup").display().to_string();
    let backup = measure(&app, ["backup", "--to", &folder]);
    instance.stop();
    let mut reset = viewstream();
    reset.arg("reset").arg(app.file()).args(["--yes", "--brokers", &brokers()]);
    eventually("the reset", || reset.output().unwrap().status.success().then_some(()));
    let restore = measure(&app, ["restore", "--from", &folder]);
    let restored = start("third");
    let count = restored.post("/v1/sql", &serde_json::json!({"sql": "SELECT sum(events) AS n FROM totals"})).1;
    assert_eq!((&count["rows"][0]["n"], restored.metric("viewstream_records_in_total")), (&keys.into(), 0.0));
    let meets_goal = |(seconds, peak): (f64, f64)| seconds <= MOST_TIMES * from_changelog && peak < MEMORY_MIB;
    assert!(meets_goal(backup) && meets_goal(restore), "the goals are {MOST_TIMES} times that restore, and --memory");
}

/// Gives the command's seconds, and its peak memory.
fn measure(app: &App, [name, flag, folder]: [&str; 3]) -> (f64, f64) {
    let began = Instant::now();
    let mut command = viewstream();
    let mut child = command
        .arg(name)
        .arg(app.file())
        .args([flag, folder, "--brokers", &brokers()])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0.0;
    while let Some(so_far) = Process(child.id()).peak_mib_if_alive() {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(child.wait().unwrap().success());
    let seconds = began.elapsed().as_secs_f64();
    println!("{name}: {seconds:.1} s, {peak:.0} MiB at most");
    (seconds, peak)
}
