//! A client's socket, with a buffer each way. Nothing is written until [`Wire::flush`].

use std::mem;
use std::pin::pin;

use bytes::BytesMut;
use pgwire::messages::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::limits::{MAX_MESSAGE_BYTES, MAX_STARTUP_MESSAGE_BYTES, WRITE_TIMEOUT};
use super::messages::{put, put_error};
use crate::read::sql::SqlError;

/// So much output is sent without waiting for the client to ask.
pub const FLUSH_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 8 << 10;
/// A buffer that grew past this is not kept.
const LARGE_BYTES: usize = 4 * FLUSH_BYTES;

#[derive(Debug)]
pub enum Failure {
    /// The statement has failed, and the connection goes on.
    Error(SqlError),
    /// The client is told, and the connection ends.
    Fatal(SqlError),
    /// There is nobody to tell.
    Closed,
}

impl Failure {
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        Self::Error(SqlError::new(code, message))
    }

    pub fn fatal(code: &'static str, message: impl Into<String>) -> Self {
        Self::Fatal(SqlError::new(code, message))
    }
}

impl From<SqlError> for Failure {
    fn from(error: SqlError) -> Self {
        Self::Error(error)
    }
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Wire {
    stream: Box<dyn Stream>,
    input: BytesMut,
    pub output: BytesMut,
    /// Sending on it cancels the work in hand.
    pub canceller: watch::Sender<()>,
    cancels: watch::Receiver<()>,
}

impl Wire {
    pub fn new(stream: impl Stream + 'static) -> Self {
        let (canceller, cancels) = watch::channel(());
        Self { stream: Box::new(stream), input: BytesMut::new(), output: BytesMut::new(), canceller, cancels }
    }

    /// One of the first messages, which have no byte for their kind. It has at least eight bytes.
    pub async fn receive_untyped(&mut self) -> Result<BytesMut, Failure> {
        self.receive_frame(0, 8, MAX_STARTUP_MESSAGE_BYTES).await
    }

    /// A whole message: its kind, a length of at most `limit`, and its body.
    pub async fn receive(&mut self, limit: usize) -> Result<BytesMut, Failure> {
        self.receive_frame(1, 4, limit).await
    }

    async fn receive_frame(&mut self, length_at: usize, least: usize, limit: usize) -> Result<BytesMut, Failure> {
        loop {
            if let Some(&field) = self.input.get(length_at..).and_then(|rest| rest.first_chunk::<4>()) {
                let length = u32::from_be_bytes(field) as usize;
                if !(least..=limit).contains(&length) {
                    let message = format!("a message has {length} bytes, and must have from {least} to {limit}");
                    return Err(Failure::fatal("08P01", message));
                }
                if self.input.len() >= length_at + length {
                    let frame = self.input.split_to(length_at + length);
                    if length > LARGE_BYTES {
                        self.input = BytesMut::from(&self.input[..]);
                    }
                    return Ok(frame);
                }
            }
            read_more(&mut self.stream, &mut self.input).await?;
            // A cancel that came while there was no work is not for the next statement.
            self.cancels.mark_unchanged();
        }
    }

    pub fn put(&mut self, message: &impl Message) {
        put(message, &mut self.output);
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= FLUSH_BYTES
    }

    pub async fn flush(&mut self) -> Result<(), Failure> {
        let mut sent = 0;
        while sent < self.output.len() {
            let Ok(Ok(count @ 1..)) = timeout(WRITE_TIMEOUT, self.stream.write(&self.output[sent..])).await else {
                return Err(Failure::Closed);
            };
            sent += count;
        }
        self.output.clear();
        if sent > LARGE_BYTES {
            self.output = BytesMut::new();
        }
        match timeout(WRITE_TIMEOUT, self.stream.flush()).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Failure::Closed),
        }
    }

    pub fn check_cancel(&mut self) -> Result<(), Failure> {
        if self.cancels.has_changed().unwrap_or(false) {
            self.cancels.mark_unchanged();
            return Err(cancelled());
        }
        Ok(())
    }

    /// Waits for `work`, and drops it if the client cancels or goes away.
    pub async fn during<T>(&mut self, work: impl Future<Output = Result<T, SqlError>>) -> Result<T, Failure> {
        self.check_cancel()?;
        let mut work = pin!(work);
        loop {
            // Only a read shows that the client has gone.
            let has_room = self.input.len() < MAX_MESSAGE_BYTES;
            tokio::select! {
                biased;
                outcome = &mut work => return outcome.map_err(Failure::Error),
                _ = self.cancels.changed() => return Err(cancelled()),
                read = read_more(&mut self.stream, &mut self.input), if has_room => read?,
            }
        }
    }

    /// Agrees to an SSLRequest.
    pub async fn start_tls(&mut self, acceptor: TlsAcceptor) -> Result<(), Failure> {
        // Anyone on the way could have added these bytes, and they would pass for encrypted ones.
        if !self.input.is_empty() {
            return Err(Failure::fatal("08P01", "received unencrypted data after SSL request"));
        }
        self.output.extend_from_slice(b"S");
        self.flush().await?;
        let plain = mem::replace(&mut self.stream, Box::new(tokio::io::empty()));
        self.stream = Box::new(acceptor.accept(plain).await.map_err(|_| Failure::Closed)?);
        Ok(())
    }

    /// Tells the client why the connection ends, if it is there.
    pub async fn close(&mut self, failure: Failure) {
        let (Failure::Error(error) | Failure::Fatal(error)) = failure else { return };
        put_error("FATAL", &error, &mut self.output);
        if self.flush().await.is_ok() {
            self.shut_down().await;
        }
    }

    pub async fn shut_down(&mut self) {
        _ = timeout(WRITE_TIMEOUT, self.stream.shutdown()).await;
    }
}

fn cancelled() -> Failure {
    Failure::error("57014", "canceling statement due to user request")
}

async fn read_more(stream: &mut (impl AsyncRead + Unpin), input: &mut BytesMut) -> Result<(), Failure> {
    input.reserve(READ_BYTES);
    match stream.read_buf(input).await {
        Ok(1..) => Ok(()),
        _ => Err(Failure::Closed),
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use tokio::io::duplex;

    use super::*;

    #[tokio::test]
    async fn a_long_message_is_refused_before_its_body_comes() {
        let (mut client, server) = duplex(64);
        let mut wire = Wire::new(server);
        client.write_all(b"S\0\0\0\x04Q\0\0\0\x65").await.unwrap();
        assert_eq!(&wire.receive(100).await.unwrap()[..], b"S\0\0\0\x04");
        assert!(matches!(wire.receive(100).await, Err(Failure::Fatal(_))));
    }

    #[tokio::test]
    async fn a_cancel_ends_only_the_work_in_hand() {
        let (mut client, server) = duplex(64);
        let mut wire = Wire::new(server);
        wire.canceller.send_replace(());
        client.write_all(b"S\0\0\0\x04").await.unwrap();
        wire.receive(100).await.unwrap();
        assert!(wire.during(ready(Ok(()))).await.is_ok());

        let canceller = wire.canceller.clone();
        let work = async {
            canceller.send_replace(());
            pending::<Result<(), SqlError>>().await
        };
        assert!(matches!(wire.during(work).await, Err(Failure::Error(SqlError { code: "57014", .. }))));

        drop(client);
        assert!(matches!(wire.during(pending::<Result<(), SqlError>>()).await, Err(Failure::Closed)));
    }
}
