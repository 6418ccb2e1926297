//! `viewstream validate`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::connection::Connection;
use super::exit::Exit;
use super::load::load;
use crate::kafka::Kafka;
use crate::plan::{DeployAction, Plan};
use crate::runtime::{Accepted, Preview, preview};
use crate::sql::Streams;

#[derive(Args)]
// With no variable either, so that a check of the file alone never needs a broker.
#[command(mut_arg("brokers", |brokers| {
    let help = "Also show what deploying it to this Kafka would keep, backfill, rebuild or refuse";
    brokers.env(None).help(help)
}))]
pub struct Validate {
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
    /// Show what `run` would do with this flag
    #[arg(long, requires = "brokers")]
    accept_data_loss: bool,
    /// Show what `run` would do with this flag
    #[arg(long, requires = "brokers")]
    accept_old_results: bool,
}

impl Validate {
    pub fn execute(self) -> Result<(), Exit> {
        let loaded = load(&self.file, Streams::AsDeclared)?;
        let mut out = io::stdout();
        let topology = &loaded.topology;
        let plan = &*loaded.plan;
        let sources = topology.sources.len();
        let views = topology.views.len();
        let tests = topology.tests.len();
        writeln!(out, "{} is valid (sources: {sources}, views: {views}, tests: {tests})", self.file.display())?;
        if self.connection.brokers.as_ref().is_none_or(String::is_empty) {
            return Ok(());
        }
        let kafka = Kafka::new(self.connection.config(&plan.application)?)?;
        let accepted = Accepted { data_loss: self.accept_data_loss, old_results: self.accept_old_results };
        let Some(previews) = preview(plan, &kafka, accepted)? else {
            writeln!(out, "{} has no state yet: every view will be built from its sources", plan.application)?;
            return Ok(());
        };
        let width = previews.iter().map(|preview| preview.name.len()).max().unwrap_or(0);
        for preview in &previews {
            let (verb, notes) = describe(preview, plan);
            let line = format!("{verb:8}  {:width$}  {}", preview.name, notes.join("; "));
            writeln!(out, "{}", line.trim_end())?;
        }
        if previews.iter().any(|preview| matches!(preview.action, DeployAction::Refuse(_))) {
            return Err(Exit::Usage("a deployment would be refused".to_owned()));
        }
        Ok(())
    }
}

fn describe(preview: &Preview, plan: &Plan) -> (&'static str, Vec<String>) {
    let Preview { name, action, missing_history, loss, notes: others, prunes, has_outgoing, is_muted } = preview;
    let (verb, mut notes) = match action {
        DeployAction::Keep => ("keep", Vec::new()),
        DeployAction::Backfill => ("backfill", Vec::new()),
        DeployAction::Resume => ("resume", vec!["it goes on where it left off".to_owned()]),
        DeployAction::Rebuild(reason) => ("rebuild", vec![reason.clone()]),
        DeployAction::Refuse(reason) => ("refuse", vec![reason.clone()]),
        DeployAction::Remove => ("remove", vec![format!("its state is kept until `reset --view {name}`")]),
        DeployAction::Move(tasks) => ("move", vec![format!("input pauses while the state moves to {tasks} tasks")]),
    };
    if *has_outgoing {
        notes.push("the old one goes on until the revision is built".to_owned());
    }
    if let Some((view, output)) = plan.outputs().find(|(view, _)| view.name == *name) {
        if *is_muted {
            let rows = if view.table.is_some() { "the rows that differ" } else { "later rows" };
            notes.push(format!("{} then gets only {rows}", output.name));
        } else if *prunes {
            notes.push(format!("keys that it does not have are deleted from {}", output.name));
        } else if view.table.is_none() && matches!(action, DeployAction::Rebuild(_)) {
            notes.push(format!("every row goes to {} again", output.name));
            let readers = plan.sources.iter().filter(|source| source.topic == *output.name);
            notes.extend(readers.map(|source| format!("`{}` will read them as new", source.name)));
        }
    }
    if let Some(loss) = loss {
        notes.push(loss.clone());
    }
    notes.extend(others.clone());
    notes.extend(missing_history.iter().map(|topic| format!("{topic} no longer starts at its beginning")));
    (verb, notes)
}
