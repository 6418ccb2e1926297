//! What one instance's part of a subscription says, and how that goes to a peer.

use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

use super::edits::Edits;
use crate::read::QueryError;
use crate::row::packed;

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// On a task's way to the position `to`.
    Edits {
        task: u32,
        to: i64,
        #[serde(skip)]
        edits: Edits,
    },
    /// The client has all of a task's state.
    Reached(TaskState),
    FrameEnd,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TaskState {
    pub task: u32,
    /// In the view's history, or 0.
    pub position: i64,
    /// The epoch and the round in it, and [`Pin::balance`](crate::task::Pin::balance). All are 0 for a view whose tasks
    /// need not agree.
    pub round: (u32, u64),
    pub balance: u64,
    /// The rows whose time is no later than this have expired.
    pub expired_until: Option<i64>,
}

#[derive(Serialize, Deserialize)]
enum Header<M> {
    Message(M),
    Gone(String),
    Failed(String),
}

/// Two blobs: a header in JSON, and any edits. `None` only shows that the connection is alive.
pub fn encode_message(message: Option<&Result<Message, QueryError>>) -> Vec<u8> {
    let header = message.map(|message| match message {
        Ok(message) => Header::Message(message),
        Err(QueryError::Gone(reason)) => Header::Gone(reason.clone()),
        Err(error) => Header::Failed(error.to_string()),
    });
    let mut out = Vec::new();
    packed::put_blob(&mut out, &serde_json::to_vec(&header).expect("a header is plain data"));
    let edits = if let Some(Ok(Message::Edits { edits, .. })) = message { edits.0.as_slice() } else { &[] };
    packed::put_blob(&mut out, edits);
    out
}

fn decode(header: &[u8], body: &[u8], address: &str) -> Result<Option<Message>, QueryError> {
    let header = serde_json::from_slice(header).unwrap_or_else(|error| Some(Header::Failed(error.to_string())));
    match header {
        None => Ok(None),
        Some(Header::Message(Message::Edits { task, to, .. })) => {
            Ok(Some(Message::Edits { task, to, edits: Edits(body.to_vec()) }))
        }
        Some(Header::Message(message)) => Ok(Some(message)),
        Some(Header::Gone(reason)) => Err(QueryError::Gone(reason)),
        Some(Header::Failed(reason)) => Err(QueryError::unavailable(format!("at {address}, {reason}"))),
    }
}

/// The messages in the answer of the instance at `address`. The last is always an error.
pub fn decode_messages(
    response: reqwest::Response,
    address: String,
) -> impl Stream<Item = Result<Message, QueryError>> {
    async_stream::try_stream! {
        let mut pieces = response.bytes_stream();
        let mut buffer = Vec::new();
        while let Some(Ok(piece)) = pieces.next().await {
            buffer.extend_from_slice(&piece);
            let mut taken = 0;
            loop {
                let mut rest = &buffer[taken..];
                let Ok(header) = packed::take_blob(&mut rest) else { break };
                let Ok(body) = packed::take_blob(&mut rest) else { break };
                taken = buffer.len() - rest.len();
                if let Some(message) = decode(header, body, &address)? {
                    yield message;
                }
            }
            buffer.drain(..taken);
        }
        Err(QueryError::unavailable(format!("the instance at {address} has stopped, or the connection broke")))?;
    }
}
