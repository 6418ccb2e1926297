//! `viewstream query --follow`: prints each change once, through breaks of the connection.

use std::io::{self, Write};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::{Method, Response};
use serde::Deserialize;
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout};

use super::client::{Client, refusal};
use super::exit::Exit;
use super::output::Output;

/// An instance sends something every two seconds.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// For how long it tries to resume.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct Problem {
    status: u16,
    detail: String,
}

pub struct Follower<'a> {
    client: &'a Client,
    path: [&'a str; 3],
    filter: &'a str,
    output: Output,
    last_id: String,
    has_printed_ready: bool,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, view: &'a str, filter: Option<&'a str>, output: Output) -> Self {
        let filter = filter.unwrap_or_default();
        Self {
            client,
            path: ["views", view, "changes"],
            filter,
            output,
            last_id: String::new(),
            has_printed_ready: false,
        }
    }

    pub async fn print_changes(mut self, fresh: bool) -> Result<(), Exit> {
        let parameters = [("where", self.filter), ("fresh", if fresh { "true" } else { "false" })];
        let mut response = self.client.send(Method::GET, &self.path, |request| request.query(&parameters)).await?;
        loop {
            let reason = self.print_events(response).await?;
            writeln!(io::stderr(), "resuming, since {reason}")?;
            response = self.resume(&reason).await?;
        }
    }

    async fn resume(&self, reason: &str) -> Result<Response, Exit> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            tokio::time::sleep(RETRY_PAUSE).await;
            let request = self.client.request(Method::GET, &self.path);
            let request = request.query(&[("where", self.filter), ("cursor", &self.last_id)]);
            match timeout(SILENCE_TIMEOUT, request.send()).await {
                Ok(Ok(response)) if response.status().is_success() => return Ok(response),
                Ok(Ok(response)) if response.status().is_client_error() => return Err(refusal(response).await),
                _ => {}
            }
        }
        Err(Exit::Failure(format!("the subscription has ended, and could not resume within {PATIENCE:?}: {reason}")))
    }

    /// Gives the reason why they have ended, if resuming may help.
    async fn print_events(&mut self, response: Response) -> Result<String, Exit> {
        let pieces = stream::unfold(response, |mut response| async {
            let piece = timeout(SILENCE_TIMEOUT, response.chunk()).await.ok()?.transpose()?;
            Some((piece, response))
        });
        let mut events = std::pin::pin!(SseByteStream::new(pieces));
        while let Some(Ok(event)) = events.next().await {
            let data = event.data.unwrap_or_default();
            match event.event.as_deref() {
                Some("closed") => {
                    let Ok(Problem { status, detail }) = serde_json::from_str(&data) else { return Ok(data) };
                    let has_ended = Exit::Failure(format!("the subscription has ended: {detail}"));
                    return if status < 500 { Err(has_ended) } else { Ok(detail) };
                }
                Some("ready") => self.print_ready()?,
                Some(kind) => self.print_change(kind, &data)?,
                None => {}
            }
            if let Some(id) = event.id {
                self.last_id = id;
            }
        }
        Ok("the connection broke".to_owned())
    }

    fn print_ready(&mut self) -> io::Result<()> {
        match self.output {
            _ if std::mem::replace(&mut self.has_printed_ready, true) => Ok(()),
            Output::Table => writeln!(io::stdout(), "ready"),
            Output::Jsonl => writeln!(io::stdout(), "{{\"change\":\"ready\"}}"),
        }
    }

    fn print_change(&self, kind: &str, row: &str) -> io::Result<()> {
        match self.output {
            Output::Table => writeln!(io::stdout(), "{kind} {row}"),
            Output::Jsonl => writeln!(io::stdout(), "{{\"change\":\"{kind}\",\"row\":{row}}}"),
        }
    }
}
