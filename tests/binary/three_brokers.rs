//! A cluster of three Kafka nodes that can be killed, and a way to it that can be cut.

use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{client_config, eventually};
use crate::relay::{Link, relay};
use crate::service::free_address;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka");
const GROUPS_TOPIC: &str = "__consumer_offsets";

pub struct ThreeBrokers {
    nodes: Vec<Node>,
    /// What [`Self::relayed`] goes over.
    pub link: Arc<Link>,
    folder: TempDir,
}

struct Node {
    direct: String,
    controller: String,
    behind_relay: String,
    relay: String,
    process: Option<Child>,
}

impl ThreeBrokers {
    pub fn start() -> Self {
        let link = Arc::<Link>::default();
        let node = |_| {
            let behind_relay = free_address();
            let relay = relay(behind_relay.clone(), link.clone());
            Node { direct: free_address(), controller: free_address(), behind_relay, relay, process: None }
        };
        let mut cluster = Self { nodes: (0..3).map(node).collect(), link, folder: TempDir::new().unwrap() };
        (0..3).for_each(|node| cluster.restart(node));
        cluster.await_replicas();
        cluster
    }

    fn joined(&self, address: impl Fn((usize, &Node)) -> String) -> String {
        self.nodes.iter().enumerate().map(address).collect::<Vec<_>>().join(",")
    }

    pub fn direct(&self) -> String {
        self.joined(|(_, node)| node.direct.clone())
    }

    pub fn relayed(&self) -> String {
        self.joined(|(_, node)| node.relay.clone())
    }

    pub fn kill(&mut self, node: usize) {
        if let Some(mut process) = self.nodes[node].process.take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }

    pub fn restart(&mut self, id: usize) {
        let Node { direct, controller, behind_relay, relay, .. } = &self.nodes[id];
        let voters = self.joined(|(id, node)| format!("{id}@{}", node.controller));
        let settings = format!(
            "node.id={id} controller.quorum.voters={voters} \
             listeners=PLAINTEXT://{direct},CONTROLLER://{controller},RELAYED://{behind_relay} \
             advertised.listeners=PLAINTEXT://{direct},RELAYED://{relay} \
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT \
             default.replication.factor=3 min.insync.replicas=2 \
             offsets.topic.num.partitions=3 transaction.state.log.num.partitions=3 \
             broker.heartbeat.interval.ms=500 broker.session.timeout.ms=4000 leader.imbalance.check.interval.seconds=5"
        );
        let folder = self.folder.path().join(id.to_string());
        let log = std::fs::File::create(folder.with_extension("log")).unwrap();
        let mut command = Command::new(SCRIPT);
        self.nodes[id].process =
            Some(command.arg("node").arg(folder).args(settings.split(' ')).stderr(log).spawn().unwrap());
    }

    /// Has another node coordinate a group, while all of them stay up.
    pub fn move_coordinator(&self, group: &str) {
        let java_hash = group.bytes().fold(0i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let index = (java_hash % 3).abs();
        let client: BaseConsumer = client_config(&self.direct(), &[]).create().unwrap();
        let leader = || {
            let metadata = client.fetch_metadata(Some(GROUPS_TOPIC), Duration::from_secs(2)).ok()?;
            let own = metadata.topics()[0].partitions().iter().find(|partition| partition.id() == index)?;
            Some(own.leader()).filter(|&leader| leader >= 0)
        };
        let former = eventually("a coordinator", leader);
        let others = [(former + 1) % 3, (former + 2) % 3];
        let plan =
            json!({"version": 1, "partitions": [{"topic": GROUPS_TOPIC, "partition": index, "replicas": others}]});
        let file = self.folder.path().join("reassignment.json");
        std::fs::write(&file, plan.to_string()).unwrap();
        let output = Command::new(SCRIPT)
            .args(["tool", "org.apache.kafka.tools.reassign.ReassignPartitionsCommand", "--execute"])
            .args(["--bootstrap-server", &self.direct(), "--reassignment-json-file"])
            .arg(file)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        eventually("the coordinator to move", || leader().filter(|&leader| leader != former));
    }

    /// Until every partition has three replicas in sync, so that another node may be killed.
    pub fn await_replicas(&self) {
        let client: BaseConsumer = client_config(&self.direct(), &[]).create().unwrap();
        eventually("three replicas in sync", || {
            let metadata = client.fetch_metadata(None, Duration::from_secs(2)).ok()?;
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            (metadata.brokers().len() == 3 && partitions.all(|partition| partition.isr().len() == 3)).then_some(())
        });
    }
}

impl Drop for ThreeBrokers {
    fn drop(&mut self) {
        (0..3).for_each(|node| self.kill(node));
    }
}
