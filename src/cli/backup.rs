//! `viewstream backup` and `viewstream restore`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::archive::Folder;
use super::connection::Connection;
use super::exit::Exit;
use super::load::load;
use crate::kafka::Kafka;
use crate::runtime::{Restoration, Services, SystemClock, save};
use crate::sql::Streams;

/// What the reader of a backup fetches ahead.
const FETCH_BYTES: usize = 64 << 20;

#[derive(Args)]
pub struct Backup {
    file: PathBuf,
    /// A directory, or s3://BUCKET/PREFIX, that has no backup yet
    #[arg(long, value_name = "DIR")]
    to: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct Restore {
    file: PathBuf,
    /// A directory, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "DIR")]
    from: String,
    #[command(flatten)]
    connection: Connection,
    /// For the topics that it creates [default: the broker's]
    #[arg(long, env = "VIEWSTREAM_REPLICATION_FACTOR", value_parser = clap::value_parser!(i32).range(1..100))]
    replication_factor: Option<i32>,
    /// Check the backup and the topics, say what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead even if the sources no longer fit the saved offsets
    #[arg(long)]
    accept_data_loss: bool,
}

/// A reader ends it when records arrive.
fn pause() {
    std::thread::park_timeout(Duration::from_millis(20));
}

fn time_text(millis: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(millis).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

impl Backup {
    pub fn execute(self) -> Result<(), Exit> {
        let plan = load(&self.file, Streams::AsDeclared)?.plan;
        let archive = Folder::open(&self.to)?;
        let mut config = self.connection.config(&plan.application)?;
        config.fetch_budget = FETCH_BYTES;
        let services =
            Services { broker: &Kafka::new(config)?, archive: &archive, clock: &SystemClock::default(), pause: &pause };
        let taken_at = time_text(save(&plan, services)?);
        Ok(writeln!(io::stdout(), "saved {} as of {taken_at} to {}", plan.application, self.to)?)
    }
}

impl Restore {
    pub fn execute(self) -> Result<(), Exit> {
        let plan = load(&self.file, Streams::AsDeclared)?.plan;
        let archive = Folder::open(&self.from)?;
        let mut config = self.connection.config(&plan.application)?;
        config.replication_factor = self.replication_factor;
        let services =
            Services { broker: &Kafka::new(config)?, archive: &archive, clock: &SystemClock::default(), pause: &pause };
        let restoration = Restoration::check(&plan, services)?;
        if !restoration.misfits.is_empty() {
            let misfits = Vec::from_iter(restoration.misfits.iter().map(String::as_str)).join("; ");
            if !self.accept_data_loss {
                return Err(Exit::Failure(format!(
                    "the sources no longer fit the backup: {misfits}. To go ahead regardless, add --accept-data-loss"
                )));
            }
            writeln!(
                io::stderr(),
                "warning: {misfits}. `run` needs --accept-data-loss too, until it has gone past that"
            )?;
        }
        let mut out = io::stdout();
        for topic in &restoration.recreated {
            writeln!(out, "the journal's topic {topic} will be written from the backup")?;
        }
        for repeat in &restoration.repeats {
            writeln!(out, "{repeat}")?;
        }
        let taken_at = time_text(restoration.taken_at_ms());
        let verb = if self.dry_run {
            "would restore"
        } else {
            restoration.write()?;
            "restored"
        };
        Ok(writeln!(out, "{verb} {} as of {taken_at}", plan.application)?)
    }
}
