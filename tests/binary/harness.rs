//! The real binary, and an outside client of the real Kafka that `scripts/test` starts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::Value;
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn viewstream() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_viewstream"));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

pub fn brokers() -> String {
    std::env::var("VIEWSTREAM_TEST_BROKERS")
        .expect("this needs Kafka: use scripts/test, or set VIEWSTREAM_TEST_BROKERS")
}

pub fn client_config(brokers: &str, settings: &[(&str, &str)]) -> ClientConfig {
    let mut config: ClientConfig = settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    config.set("bootstrap.servers", brokers);
    config
}

pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check() {
            Some(value) => return value,
            None => assert!(Instant::now() < deadline, "gave up waiting for {what}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Each try has a client of its own: one that asks too early can wait out its whole timeout.
pub fn await_leader(config: &ClientConfig, topic: &str, partition: i32) {
    eventually("the topic", || {
        config.create::<BaseConsumer>().unwrap().fetch_watermarks(topic, partition, Duration::from_secs(5)).ok()
    });
}

/// Text that does not compress.
pub fn noise(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

/// A topology in a folder, with `APP` replaced by a name of its own.
pub struct App {
    pub name: String,
    pub folder: TempDir,
    /// By default, those that `scripts/test` starts.
    pub brokers: Option<String>,
}

impl App {
    pub fn new(topology: &str) -> Self {
        let app = Self { name: format!("t{:08x}", fastrand::u32(..)), folder: TempDir::new().unwrap(), brokers: None };
        app.set_topology(topology);
        app
    }

    pub fn client(&self, settings: &[(&str, &str)]) -> ClientConfig {
        client_config(&self.brokers.clone().unwrap_or_else(brokers), settings)
    }

    pub fn set_topology(&self, topology: &str) {
        fs::write(self.file(), topology.replace("APP", &self.name)).unwrap();
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("topology.yaml")
    }

    pub fn topic(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    pub fn create_topic(&self, suffix: &str, partitions: i32) -> String {
        self.create_topic_with(suffix, partitions, &[])
    }

    pub fn create_topic_with(&self, suffix: &str, partitions: i32, config: &[(&str, &str)]) -> String {
        let topic = self.topic(suffix);
        let admin = self.client(&[]).create::<AdminClient<DefaultClientContext>>().unwrap();
        let new =
            [NewTopic { config: config.to_vec(), ..NewTopic::new(&topic, partitions, TopicReplication::Fixed(-1)) }];
        futures_executor::block_on(admin.create_topics(&new, &AdminOptions::new())).unwrap().remove(0).unwrap();
        await_leader(&self.client(&[]), &topic, partitions - 1);
        topic
    }

    /// Deletes all of a topic's records.
    pub fn trim(&self, suffix: &str, partitions: i32) {
        let mut ends = TopicPartitionList::new();
        ends.add_partition_range(&self.topic(suffix), 0, partitions - 1);
        ends.set_all_offsets(Offset::End).unwrap();
        let admin = self.client(&[]).create::<AdminClient<DefaultClientContext>>().unwrap();
        futures_executor::block_on(admin.delete_records(&ends, &AdminOptions::new())).unwrap();
    }

    /// Partitions by key, as Java does.
    pub fn send(&self, suffix: &str, records: impl IntoIterator<Item = (Option<String>, Option<String>)>) {
        let settings = [
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("compression.codec", "lz4"),
            ("linger.ms", "50"),
            ("batch.size", "131072"),
            ("message.max.bytes", "20000000"),
        ];
        let topic = self.topic(suffix);
        let producer = self.client(&settings).create::<ThreadedProducer<DefaultProducerContext>>().unwrap();
        for (key, value) in records {
            let record = || BaseRecord { key: key.as_ref(), payload: value.as_ref(), ..BaseRecord::to(&topic) };
            eventually("room in the producer's queue", || producer.send(record()).ok());
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// All that a `read_committed` consumer sees.
    pub fn committed(&self, suffix: &str) -> Vec<OwnedMessage> {
        let settings = [
            ("group.id", "reader"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "20"),
        ];
        let topic = self.topic(suffix);
        let consumer = self.client(&settings).create::<BaseConsumer>().unwrap();
        let mut unfinished = consumer.fetch_metadata(Some(&topic), PATIENCE).unwrap().topics()[0].partitions().len();
        let mut partitions = TopicPartitionList::new();
        let mut records = Vec::new();
        (0..unfinished as i32)
            .for_each(|partition| partitions.add_partition_offset(&topic, partition, Offset::Beginning).unwrap());
        consumer.assign(&partitions).unwrap();
        while unfinished > 0 {
            match consumer.poll(PATIENCE).unwrap() {
                Err(KafkaError::PartitionEOF(_)) => unfinished -= 1,
                record => records.push(record.unwrap().detach()),
            }
        }
        records
    }

    /// A table's topic, replayed: its rows in key order.
    pub fn replayed(&self, suffix: &str) -> Vec<Value> {
        let mut rows = BTreeMap::new();
        for record in self.committed(suffix) {
            let row: Option<Value> = record.payload().map(|json| serde_json::from_slice(json).unwrap());
            let before = rows.insert(record.key().unwrap().to_vec(), row.clone());
            assert_ne!(before.flatten(), row, "a record changes nothing");
        }
        rows.into_values().flatten().collect()
    }

    pub fn start(&self, state: &str, flags: &[&str]) -> Instance {
        self.start_with(viewstream(), state, flags)
    }

    pub fn start_with(&self, mut command: Command, state: &str, flags: &[&str]) -> Instance {
        let log = self.folder.path().join(format!("{:x}.log", fastrand::u32(..)));
        command
            .arg("run")
            .arg(self.file())
            .args(["--listen", "127.0.0.1:0", "--state-dir"])
            .arg(self.folder.path().join(state));
        let child = command
            .env("VIEWSTREAM_BROKERS", self.brokers.clone().unwrap_or_else(brokers))
            .args(flags)
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let mut instance = Instance { child: Some(child), log, url: String::new(), token: None, client: None };
        instance.url = eventually("the address", || {
            Some(instance.log().split_once("serving at ")?.1.split_once('\n')?.0.to_owned())
        });
        instance
    }
}

pub struct Instance {
    child: Option<Child>,
    log: PathBuf,
    pub url: String,
    pub token: Option<&'static str>,
    /// For an instance whose certificate the system does not trust.
    pub client: Option<Client>,
}

impl Instance {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.as_mut().unwrap().try_wait().unwrap().is_none()
    }

    pub fn stop(self) {
        self.signal(Signal::SIGTERM);
        let (code, log) = self.exit();
        assert_eq!(code, Some(0), "{log}");
    }

    /// Waits for its exit code and log.
    pub fn exit(mut self) -> (Option<i32>, String) {
        let status = eventually("the exit", || self.child.as_mut().unwrap().try_wait().unwrap());
        (status.code(), format!("{}{status}", self.log()))
    }

    pub fn request(&self, path: &str) -> reqwest::blocking::Response {
        self.call(Method::GET, path).send().unwrap()
    }

    pub fn call(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        // Making a client takes a while, as it loads the system's certificates.
        static CLIENT: LazyLock<Client> = LazyLock::new(|| {
            Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(5 * PATIENCE).build().unwrap()
        });
        let client = self.client.as_ref().unwrap_or(&*CLIENT);
        let request = client.request(method, format!("{}{path}", self.url));
        self.token.iter().fold(request, |request, token| request.bearer_auth(token))
    }

    /// The first answer that is not 503.
    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        let send = || self.call(Method::POST, path).json(body).send().unwrap();
        let response = eventually(path, || Some(send()).filter(|response| response.status() != 503));
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    pub fn await_members(&self, count: usize) {
        eventually("the group to change", || {
            (self.get("/v1/status").1["members"].as_array()?.len() == count).then_some(())
        });
    }

    /// Waits until so many instances each have a task.
    pub fn await_tasks_at(&self, count: usize) {
        eventually("the tasks to be shared", || {
            let (_, status) = self.get("/v1/status");
            let owners = status["members"].as_array()?.iter().filter(|member| member["active"][0].is_number()).count();
            (owners == count).then_some(())
        });
    }

    /// The first answer that is not 503.
    pub fn get(&self, path: &str) -> (u16, Value) {
        let response = eventually(path, || Some(self.request(path)).filter(|response| response.status() != 503));
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    /// The reason, if its status says that it is stalled.
    pub fn stall(&self) -> Option<String> {
        let status: Value = self.request("/v1/status").json().unwrap();
        (status["state"] == "stalled").then(|| status["reason"].as_str().unwrap().to_owned())
    }

    /// Every row, once the view has caught up.
    pub fn rows(&self, view: &str) -> Vec<Value> {
        let mut rows = Vec::new();
        let mut cursor = Some(String::new());
        while let Some(after) = cursor {
            let (status, page) =
                self.get(&format!("/v1/views/{view}/rows?fresh=true&timeout=100s&limit=2500&cursor={after}"));
            assert_eq!(status, 200, "{page}\n{}", self.get("/v1/status").1);
            rows.extend(page["rows"].as_array().unwrap().iter().cloned());
            cursor = page["next"].as_str().map(str::to_owned);
        }
        rows
    }

    /// The sum of the series that start with `name`.
    pub fn metric(&self, name: &str) -> f64 {
        let text = self.request("/metrics").text().unwrap();
        let series: Vec<&str> = text.lines().filter(|line| line.starts_with(name)).collect();
        assert!(!series.is_empty(), "there is no {name}");
        series.iter().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

/// Dropping an instance is `kill -9`.
impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill().and_then(|()| child.wait());
        }
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.url, self.log());
        }
    }
}
