//! `viewstream reset`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::connection::Connection;
use super::{Exit, load};
use crate::broker::Broker;
use crate::kafka::Kafka;
use crate::sql::Streams;

#[derive(Args)]
pub struct Reset {
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
    /// Delete them, instead of listing them
    #[arg(long)]
    yes: bool,
}

impl Reset {
    pub fn execute(self) -> Result<(), Exit> {
        let plan = load(&self.file, Streams::AsDeclared)?.plan;
        let (kafka, prefix) = (Kafka::new(self.connection.config(&plan.application)?)?, &plan.topics.prefix);
        let all = kafka.topic_names()?;
        // The topics of an application named `shop-vs-eu` start with the prefix of `shop` too.
        let others: Vec<&str> = all
            .iter()
            .filter_map(|topic| topic.strip_suffix("control"))
            .filter(|other| other.ends_with("-vs-") && other.len() > prefix.len())
            .collect();
        let is_internal = |topic: &&str| {
            let is_ours =
                |rest: &str| matches!(rest, "control" | "checkpoints" | "repartition") || rest.ends_with("-changelog");
            topic.strip_prefix(prefix).is_some_and(is_ours) && !others.iter().any(|other| topic.starts_with(other))
        };
        let mut topics: Vec<&str> = all.iter().map(String::as_str).filter(is_internal).collect();
        topics.sort_unstable();
        if self.yes {
            let running = kafka.group_members()?.len();
            if running > 0 {
                return Err(Exit::Failure(format!(
                    "{} still has running instances ({running}); stop them first",
                    plan.application
                )));
            }
            kafka.delete_group()?;
            if !topics.is_empty() {
                kafka.delete_topics(&topics)?;
            }
        }
        let (mut out, verb) = (io::stdout(), if self.yes { "deleted" } else { "--yes would delete" });
        topics.iter().try_for_each(|topic| writeln!(out, "{verb} topic {topic}"))?;
        writeln!(out, "{verb} the offsets of group {}", plan.application)?;
        Ok(writeln!(out, "The views' own topics and the dead letters are kept; a new run publishes to them again.")?)
    }
}
