//! One engine's run of one workload, and what it cost.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;

use super::answer::Answer;
use super::topics::{self, Topics};
use super::workloads::Workload;
use crate::harness::{App, Instance, PATIENCE, brokers, viewstream};
use crate::usage::Process;

pub const MEMORY_MIB: u64 = 512;
/// The share of the input that a peer first runs over, uncounted, for its JIT compiler.
const WARM_UP_SHARE: u64 = 5;
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub broker_cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Counts from when it is made.
struct Meter {
    began: Instant,
    broker: (Process, f64),
    engine_cpu_seconds: f64,
}

impl Meter {
    fn new(engine_cpu_seconds: f64) -> Self {
        let broker = std::env::var("VIEWSTREAM_BROKER_PID").expect("scripts/bench gives the broker's process id");
        let broker = Process(broker.parse().unwrap());
        Self { began: Instant::now(), broker: (broker, broker.cpu_seconds()), engine_cpu_seconds }
    }

    fn read(&self, engine: Process) -> Cost {
        Cost {
            cpu_seconds: engine.cpu_seconds() - self.engine_cpu_seconds,
            wall_seconds: self.began.elapsed().as_secs_f64(),
            broker_cpu_seconds: self.broker.0.cpu_seconds() - self.broker.1,
            peak_mib: engine.peak_mib(),
        }
    }
}

/// A process that prints `started` and `finished`, and exits when its input is closed.
pub struct Peer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    /// Returns once it has started.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut peer = Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        peer.await_line("started");
        peer
    }

    fn await_line(&mut self, expected: &str) {
        assert!(self.lines.any(|line| line.unwrap() == expected), "the peer ended before it had {expected}");
    }

    pub fn finish(mut self) -> Cost {
        let process = Process(self.child.id());
        let meter = Meter::new(process.cpu_seconds());
        self.await_line("finished");
        meter.read(process)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success() || std::thread::panicking(), "the peer failed");
    }
}

/// Its topics go when it does.
pub struct Heat<'a> {
    workload: &'a Workload,
    pub app: App,
    input: String,
    commit_ms: u64,
    pub threads: u64,
    pub memory_mib: u64,
    /// Another build of viewstream than this one.
    pub binary: Option<String>,
    pub registry: Option<String>,
    topics: Topics,
}

impl<'a> Heat<'a> {
    pub fn new(workload: &'a Workload, input: &str, commit_ms: u64) -> Self {
        Self::with_output(workload, input, commit_ms, !workload.is_stream)
    }

    /// Flink writes final windows with no keys, which a compacted topic would refuse.
    pub fn of_peer(workload: &'a Workload, input: &str, commit_ms: u64) -> Self {
        Self::with_output(workload, input, commit_ms, false)
    }

    fn with_output(workload: &'a Workload, input: &str, commit_ms: u64, is_compacted: bool) -> Self {
        let app = App::new(&workload.topology.replace("INPUT", input));
        let topics = Topics::new();
        if is_compacted {
            topics.create_compacted(&app.topic("output"));
        } else {
            topics.create(&app.topic("output"));
        }
        Self {
            workload,
            app,
            input: input.to_owned(),
            commit_ms,
            threads: 1,
            memory_mib: MEMORY_MIB,
            binary: None,
            registry: None,
            topics,
        }
    }

    pub fn answer(&self) -> Answer {
        Answer::read(&self.app.topic("output"), self.workload)
    }

    pub fn start_viewstream(&self, state: &str) -> Instance {
        let [interval, threads, memory] =
            [format!("{}ms", self.commit_ms), self.threads.to_string(), format!("{}MiB", self.memory_mib)];
        let mut command = self.binary.as_ref().map_or_else(viewstream, Command::new);
        command.envs(self.registry.as_ref().map(|url| ("VIEWSTREAM_SCHEMA_REGISTRY", url)));
        self.app.start_with(
            command,
            state,
            &["--commit-interval", &interval, "--threads", &threads, "--memory", &memory],
        )
    }

    /// The whole process is counted, with its start-up.
    pub fn run_viewstream(&self) -> Cost {
        let sources = self.workload.input.sources().iter().map(|source| format!("INPUT-{source}"));
        let sources = sources.filter(|source| self.workload.topology.contains(source));
        let sources: Vec<String> = sources.map(|source| source.replace("INPUT", &self.input)).collect();
        let ends = self.topics.ends(&sources);
        let group = topics::consumer(&self.app.name);
        let meter = Meter::new(0.0);
        let mut instance = self.start_viewstream("state");
        let committed = || {
            let offsets = group.committed_offsets(topics::partitions(&sources), PATIENCE).ok()?;
            Some(offsets.elements().iter().filter_map(|partition| partition.offset().to_raw()).sum::<i64>())
        };
        while committed() != Some(ends) {
            assert!(instance.is_alive());
            std::thread::sleep(POLL);
        }
        // What tasks have sent each other is worked off once nothing more is written.
        let written = self.topics.named(&self.app.topic(""));
        let quiet = Duration::from_millis(2 * self.commit_ms + 2000);
        let written: Vec<String> = written.into_iter().filter(|topic| is_written_by_tasks(topic)).collect();
        let mut last = (self.topics.ends(&written), Instant::now(), meter.read(Process(instance.id())));
        while last.1.elapsed() < quiet {
            std::thread::sleep(POLL);
            let ends = self.topics.ends(&written);
            if ends != last.0 {
                last = (ends, Instant::now(), meter.read(Process(instance.id())));
            }
        }
        let cost = Cost { cpu_seconds: instance.cpu_seconds(), peak_mib: instance.peak_mib(), ..last.2 };
        instance.stop();
        cost
    }

    /// After a run: from an empty state directory until a read is answered.
    pub fn restore_viewstream(&self) -> Cost {
        let meter = Meter::new(0.0);
        let instance = self.start_viewstream("restored");
        assert_eq!(instance.get("/v1/views/output/rows?limit=1&fresh=true&timeout=100s").0, 200);
        meter.read(Process(instance.id()))
    }

    pub fn start_peer(&self, workload: &str, warm_up: Option<&str>) -> Peer {
        let arguments = [
            ("brokers", self.app.brokers.clone().unwrap_or_else(brokers)),
            ("workload", workload.to_owned()),
            ("input", self.input.clone()),
            ("output", self.app.topic("output")),
            ("application", self.app.name.clone()),
            ("state", self.app.folder.path().join(workload).display().to_string()),
            ("commit-ms", self.commit_ms.to_string()),
            ("threads", self.threads.to_string()),
            ("memory-mib", self.memory_mib.to_string()),
        ];
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/peer"));
        command.arg(self.workload.peer.0).args(arguments.map(|(key, value)| format!("{key}={value}")));
        Peer::start(command.args(warm_up.map(|input| format!("warm-up={input}"))))
    }

    pub fn run_peer(&self, records: u64) -> Cost {
        self.topics.create(&self.app.topic("output-warm-up"));
        let warm_up = self.workload.input.preload(records / WARM_UP_SHARE);
        self.start_peer(self.workload.peer.1, Some(&warm_up)).finish()
    }

    pub fn restore_peer(&self) -> Cost {
        self.start_peer("restore", Some(&self.input)).finish()
    }
}

fn is_written_by_tasks(topic: &str) -> bool {
    ["-output", "-repartition", "-changelog"].iter().any(|kind| topic.ends_with(kind))
}

impl Drop for Heat<'_> {
    fn drop(&mut self) {
        self.topics.delete(&self.app.name);
    }
}
