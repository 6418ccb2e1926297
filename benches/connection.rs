//! A bare HTTP connection, as load generators use: the clients share the cores with what they measure.

use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

use crate::harness::Instance;

pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub struct Connection {
    stream: TcpStream,
    answer: Vec<u8>,
}

impl Connection {
    pub async fn to(instance: &Instance) -> Self {
        let stream = TcpStream::connect(&instance.url["http://".len()..]).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, answer: Vec::with_capacity(1024) }
    }

    /// How long it takes to get an answer, which must be a JSON object with this status.
    pub async fn time(&mut self, request: &str, status: &str) -> Duration {
        let began = Instant::now();
        self.stream.write_all(request.as_bytes()).await.unwrap();
        self.answer.clear();
        while !self.answer.ends_with(b"}") {
            assert_ne!(self.stream.read_buf(&mut self.answer).await.unwrap(), 0);
        }
        let is_expected = self.answer["HTTP/1.1 ".len()..].starts_with(status.as_bytes());
        assert!(is_expected, "{}", String::from_utf8_lossy(&self.answer));
        began.elapsed()
    }
}
