//! `viewstream usage`.

use std::io::{self, Write};

use bytesize::ByteSize;
use clap::Args;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::client::ClientFlags;
use super::exit::Exit;
use super::output::{Output, Printer};

#[derive(Args)]
pub struct Usage {
    #[arg(long, value_enum, default_value = "table")]
    output: Output,
    #[command(flatten)]
    server: ClientFlags,
}

#[derive(Deserialize)]
struct Answer {
    topics: Vec<Map<String, Value>>,
    folders: Vec<Map<String, Value>>,
    unreachable: Vec<String>,
}

impl Usage {
    pub fn execute(self) -> Result<(), Exit> {
        let client = self.server.client()?;
        let asking =
            async { Ok::<Answer, Exit>(client.send(Method::GET, &["usage"], |request| request).await?.json().await?) };
        let answer = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(asking)?;
        for rows in [answer.topics, answer.folders].into_iter().filter(|rows| !rows.is_empty()) {
            let mut printer = Printer::new(self.output, None);
            for mut row in rows {
                if self.output == Output::Table
                    && let Some(bytes) = row.remove("disk_bytes").and_then(|bytes| bytes.as_u64())
                {
                    row.insert("disk".to_owned(), json!(ByteSize(bytes).to_string()));
                }
                printer.row(&Value::Object(row).to_string())?;
            }
            printer.finish()?;
        }
        for instance in answer.unreachable {
            writeln!(io::stderr(), "warning: the instance {instance} did not answer, so its disk is not counted")?;
        }
        Ok(())
    }
}
