//! A cluster of three Kafka nodes that can be killed, and a way to it that can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use tempfile::TempDir;

use crate::harness::{client_config, eventually};

pub struct ThreeBrokers {
    nodes: Vec<Node>,
    /// While set, all that is sent through [`Self::relayed`] is lost.
    pub is_cut: Arc<AtomicBool>,
    folder: TempDir,
}

struct Node {
    direct: String,
    controller: String,
    behind_relay: String,
    relay: String,
    process: Option<Child>,
}

/// Below the range that outgoing connections draw on, so that it is still free when a node restarts.
pub fn free_address() -> String {
    let candidates = std::iter::repeat_with(|| format!("127.0.0.1:{}", fastrand::u16(10_000..20_000)));
    candidates.into_iter().find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

fn relay(target: String, is_cut: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&target) else { continue };
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                let is_cut = is_cut.clone();
                std::thread::spawn(move || {
                    _ = to.set_nodelay(true);
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        if is_cut.load(Ordering::Relaxed) {
                            // Silence first, and only then a reset, as when a route comes back.
                            eventually("the cut to heal", || (!is_cut.load(Ordering::Relaxed)).then_some(()));
                            break;
                        } else if to.write_all(&buffer[..length]).is_err() {
                            break;
                        }
                    }
                    _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
                });
            }
        }
    });
    address
}

impl ThreeBrokers {
    pub fn start() -> Self {
        let is_cut = Arc::new(AtomicBool::new(false));
        let node = |_| {
            let behind_relay = free_address();
            let relay = relay(behind_relay.clone(), is_cut.clone());
            Node { direct: free_address(), controller: free_address(), behind_relay, relay, process: None }
        };
        let mut cluster = Self { nodes: (0..3).map(node).collect(), is_cut, folder: TempDir::new().unwrap() };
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
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka"));
        self.nodes[id].process =
            Some(command.arg("node").arg(folder).args(settings.split(' ')).stderr(log).spawn().unwrap());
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
