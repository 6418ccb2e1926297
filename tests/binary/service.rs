//! A server that one of `scripts/` runs.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::harness::eventually;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Below the range that outgoing connections draw on, so that it is still free when a node restarts.
pub fn free_address() -> String {
    let candidates = std::iter::repeat_with(|| format!("127.0.0.1:{}", fastrand::u16(10_000..20_000)));
    candidates.into_iter().find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

/// One of `scripts/`, until it is dropped.
pub struct Service(Child);

impl Service {
    pub fn start(script: &str, arguments: &[String], address: &str) -> Self {
        let mut service =
            Self(Command::new(Path::new(ROOT).join(script)).args(arguments).stdout(Stdio::null()).spawn().unwrap());
        eventually(script, || {
            assert_eq!(service.0.try_wait().unwrap(), None, "{script} has ended");
            TcpStream::connect(address).ok()
        });
        service
    }

    /// A cluster of one node, whose files are in `folder`. `listeners` come after a PLAINTEXT one at `address`.
    pub fn kafka(folder: &Path, address: &str, listeners: &str, settings: &[String]) -> Self {
        let controller = free_address();
        let mut arguments = vec![
            "node".to_owned(),
            folder.display().to_string(),
            format!("controller.quorum.voters=1@{controller}"),
            format!("listeners=PLAINTEXT://{address},{listeners},CONTROLLER://{controller}"),
        ];
        let alone = "node.id=1 offsets.topic.num.partitions=1 offsets.topic.replication.factor=1 \
            transaction.state.log.num.partitions=1 transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1";
        arguments.extend(alone.split(' ').map(str::to_owned).chain(settings.iter().cloned()));
        Self::start("scripts/kafka", &arguments, address)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
