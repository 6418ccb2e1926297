//! `viewstream reset`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::connection::Connection;
use super::exit::Exit;
use super::load::load;
use crate::broker::Broker;
use crate::kafka::Kafka;
use crate::plan::Plan;
use crate::runtime::{Manifest, ManifestLog, losses_of_reset};
use crate::sql::Streams;
use crate::task::Failure;
use crate::topology::did_you_mean;

#[derive(Args)]
pub struct Reset {
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
    /// Only this view's or source's state. If it is still declared, the next start builds it again
    #[arg(long, value_name = "NAME")]
    view: Option<String>,
    /// Delete them, instead of listing them
    #[arg(long)]
    yes: bool,
    /// Go ahead even if the sources no longer have all that the state was computed from
    #[arg(long)]
    accept_data_loss: bool,
}

impl Reset {
    pub fn execute(self) -> Result<(), Exit> {
        let plan = load(&self.file, Streams::AsDeclared)?.plan;
        let kafka = Kafka::new(self.connection.config(&plan.application)?)?;
        let running = if self.yes { kafka.group_members()?.len() } else { 0 };
        if running > 0 {
            let application = &plan.application;
            return Err(Exit::Failure(format!(
                "{application} still has running instances ({running}); stop them first"
            )));
        }
        match &self.view {
            Some(name) => self.reset_view(name, &plan, &kafka),
            None => self.reset_all(&plan, &kafka),
        }
    }

    fn verb(&self) -> &'static str {
        if self.yes { "deleted" } else { "--yes would delete" }
    }

    /// Refuses a reset that would lose history, unless that is accepted. A dry run only says so.
    fn check_history(&self, manifest: Option<&Manifest>, plan: &Plan, kafka: &Kafka) -> Result<(), Exit> {
        let losses = losses_of_reset(manifest, plan, self.view.as_deref(), kafka)?;
        if losses.is_empty() {
            return Ok(());
        }
        let losses: Vec<String> = losses.iter().map(|(name, lost)| format!("`{name}` would lose {lost}")).collect();
        let losses = losses.join("; ");
        if self.accept_data_loss {
            return Ok(writeln!(io::stderr(), "warning: {losses}")?);
        }
        let refusal = format!("{losses}. To go ahead regardless, add --accept-data-loss");
        if self.yes { Err(Exit::Failure(refusal)) } else { Ok(writeln!(io::stderr(), "warning: {refusal}")?) }
    }

    fn reset_view(&self, name: &str, plan: &Plan, kafka: &Kafka) -> Result<(), Exit> {
        let no_state = || Exit::Failure(format!("{} has no state", plan.application));
        let mut log = ManifestLog::find(plan, kafka)?.ok_or_else(no_state)?;
        let mut manifest = log.manifest()?.ok_or_else(no_state)?;
        if manifest.lineage.outgoing.is_some() || manifest.lineage.next_tasks.is_some() {
            return Err(Exit::Failure(
                "a revision or a move to more tasks is under way; let it end, or go back to the old file first"
                    .to_owned(),
            ));
        }
        let retired = manifest.retired.values().flat_map(|topic| &topic.serves);
        let known = BTreeSet::from_iter(manifest.lineage.builds.keys().chain(retired));
        if !known.contains(&name.to_lowercase()) {
            return Err(Exit::Usage(format!("there is no state of `{name}`; {}", did_you_mean(name, known))));
        }
        self.check_history(Some(&manifest), plan, kafka)?;
        let topics = manifest.forget(name);
        let existing = kafka.list_topics()?;
        let topics = Vec::from_iter(topics.iter().filter(|topic| existing.contains(topic)).map(String::as_str));
        if self.yes {
            // The manifest first: one that names a deleted topic would stop every start.
            if log.propose(&manifest)? != manifest {
                return Err(Exit::Failure("the topology has just been changed; try again".to_owned()));
            }
            if !topics.is_empty() {
                kafka.delete_topics(&topics)?;
            }
        }
        let mut out = io::stdout();
        let verb = self.verb();
        for topic in &topics {
            writeln!(out, "{verb} topic {topic}")?;
        }
        if manifest.definition.is_none() {
            writeln!(
                out,
                "{verb} the progress of `{name}`; the next start builds it again, and the views that read it"
            )?;
        }
        Ok(())
    }

    fn reset_all(&self, plan: &Plan, kafka: &Kafka) -> Result<(), Exit> {
        let all = kafka.list_topics()?;
        let topics = internal_topics(&all, &plan.topics.prefix);
        if !topics.is_empty() {
            let manifest = readable_manifest(plan, kafka)?;
            self.check_history(manifest.as_ref(), plan, kafka)?;
        }
        if self.yes {
            kafka.delete_group()?;
            if !topics.is_empty() {
                kafka.delete_topics(&topics)?;
            }
        }
        let mut out = io::stdout();
        let verb = self.verb();
        for topic in &topics {
            writeln!(out, "{verb} topic {topic}")?;
        }
        writeln!(out, "{verb} the offsets of group {}", plan.application)?;
        Ok(writeln!(out, "The views' own topics and the dead letters are kept; a new run publishes to them again.")?)
    }
}

/// The application's own among `all`, sorted.
fn internal_topics<'a>(all: &'a [String], prefix: &str) -> Vec<&'a str> {
    // The topics of an application named `shop-vs-eu` start with the prefix of `shop` too.
    let other_prefixes: Vec<&str> = all
        .iter()
        .filter_map(|topic| topic.strip_suffix("control"))
        .filter(|other| other.ends_with("-vs-") && other.len() > prefix.len())
        .collect();
    let mut topics = Vec::new();
    for topic in all {
        let Some(rest) = topic.strip_prefix(prefix) else { continue };
        let kind = rest.split_once(".t").map_or(rest, |(kind, _)| kind);
        let is_internal =
            matches!(kind, "control" | "checkpoints" | "repartition" | "history") || rest.ends_with("-changelog");
        if is_internal && !other_prefixes.iter().any(|other| topic.starts_with(other)) {
            topics.push(topic.as_str());
        }
    }
    topics.sort_unstable();
    topics
}

/// `None` for an unreadable manifest too, since a reset is the way out of that.
fn readable_manifest(plan: &Plan, kafka: &Kafka) -> Result<Option<Manifest>, Failure> {
    let manifest = match ManifestLog::find(plan, kafka) {
        Ok(Some(log)) => log.manifest(),
        Ok(None) => Ok(None),
        Err(failure) => Err(failure),
    };
    match manifest {
        Err(Failure::Fatal(_)) => Ok(None),
        outcome => outcome,
    }
}
