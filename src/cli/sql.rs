//! `viewstream sql`.

use std::collections::HashMap;
use std::io::{self, Stdout};
use std::time::Duration;

use clap::{Args, ValueEnum};
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::client::ClientFlags;
use super::exit::Exit;
use super::output::{Output, Printer};
use crate::read::service::detail_of;
use crate::server::http::SqlRequest;

#[derive(Args)]
pub struct Sql {
    /// One SELECT over the views
    query: String,
    /// The values of $1, $2 and so on
    #[arg(allow_negative_numbers = true)]
    parameters: Vec<String>,
    /// First wait until the views reflect all that their sources hold
    #[arg(long)]
    fresh: bool,
    /// Give up after this long [default: the instance's --query-timeout]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[arg(long, value_enum, default_value = "table")]
    output: Format,
    #[command(flatten)]
    server: ClientFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Jsonl,
    Csv,
}

#[derive(Deserialize)]
struct Head {
    columns: Vec<Column>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    ty: String,
}

impl Sql {
    pub fn execute(self) -> Result<(), Exit> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.print())
    }

    async fn print(&self) -> Result<(), Exit> {
        let timeout = self.timeout.map(|timeout| humantime::format_duration(timeout).to_string());
        let parameters = self.parameters.iter().map(to_raw_value).collect::<Result<_, _>>()?;
        let body = SqlRequest {
            sql: self.query.clone(),
            parameters,
            fresh: Some(self.fresh),
            timeout,
            ..SqlRequest::default()
        };
        let response = self.server.client()?.send(Method::POST, &["sql"], |request| request.json(&body)).await?;
        let mut lines = Lines { response, received: Vec::new(), start: 0 };
        // The first line ends where the rows begin.
        let Head { columns } = serde_json::from_str(&format!("{}]}}", lines.next().await?))?;
        let mut out = match self.output {
            Format::Table => Destination::Printer(Box::new(Printer::new(Output::Table, None))),
            Format::Jsonl => Destination::Printer(Box::new(Printer::new(Output::Jsonl, None))),
            Format::Csv => Destination::csv(columns)?,
        };
        loop {
            let line = lines.next().await?;
            match line.strip_prefix("],\"error\":") {
                Some(problem) => return Err(Exit::Failure(detail_of(problem).unwrap_or(line))),
                None if line == "]}" => return out.finish(),
                None => out.row(line.trim_end_matches(','))?,
            }
        }
    }
}

struct Lines {
    response: Response,
    received: Vec<u8>,
    /// Of the next line.
    start: usize,
}

impl Lines {
    async fn next(&mut self) -> Result<String, Exit> {
        let mut searched = self.start;
        loop {
            if let Some(length) = self.received[searched..].iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8_lossy(&self.received[self.start..searched + length]).into_owned();
                self.start = searched + length + 1;
                return Ok(line);
            }
            self.received.drain(..std::mem::take(&mut self.start));
            searched = self.received.len();
            let chunk = self.response.chunk().await.ok().flatten();
            self.received.extend(chunk.ok_or_else(|| Exit::Failure("the result was cut off".to_owned()))?);
        }
    }
}

enum Destination {
    Printer(Box<Printer>),
    Csv(Box<csv::Writer<Stdout>>, Vec<Column>),
}

/// A spreadsheet would run text that starts with one of these as a formula. After `'`, it stays text.
fn as_text(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.to_owned() }
}

fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

impl Destination {
    fn csv(columns: Vec<Column>) -> Result<Self, Exit> {
        let mut writer = csv::Writer::from_writer(io::stdout());
        writer.write_record(columns.iter().map(|column| as_text(&column.name))).map_err(io_error)?;
        Ok(Self::Csv(Box::new(writer), columns))
    }

    fn row(&mut self, json: &str) -> Result<(), Exit> {
        let (writer, columns) = match self {
            Self::Printer(printer) => return printer.row(json),
            Self::Csv(writer, columns) => (writer, columns),
        };
        let row: HashMap<String, &RawValue> = serde_json::from_str(json)?;
        let field = |column: &Column| match row.get(&column.name).map_or("null", |value| value.get()) {
            "null" => String::new(),
            json => match serde_json::from_str::<String>(json) {
                Ok(text) if column.ty == "text" => as_text(&text),
                Ok(text) => text,
                Err(_) => json.to_owned(),
            },
        };
        Ok(writer.write_record(columns.iter().map(field)).map_err(io_error)?)
    }

    fn finish(self) -> Result<(), Exit> {
        match self {
            Self::Printer(printer) => printer.finish(),
            Self::Csv(mut writer, _) => Ok(writer.flush()?),
        }
    }
}
