//! `viewstream validate`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::connection::Connection;
use super::{Exit, load};
use crate::kafka::Kafka;
use crate::plan::{Fate, Plan};
use crate::runtime::{Verdict, preview};
use crate::sql::Streams;

#[derive(Args)]
// With no variable either, so that a check of the file alone never needs a broker.
#[command(mut_arg("brokers", |brokers| {
    let help = "Also show what deploying it to this Kafka would keep, backfill, rebuild or refuse";
    brokers.default_value("").hide_default_value(true).env(None).help(help)
}))]
pub struct Validate {
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

impl Validate {
    pub fn execute(self) -> Result<(), Exit> {
        let (loaded, mut out) = (load(&self.file, Streams::AsDeclared)?, io::stdout());
        let (topology, plan) = (&loaded.topology, &*loaded.plan);
        let (sources, views, tests) = (topology.sources.len(), topology.views.len(), topology.tests.len());
        writeln!(out, "{} is valid (sources: {sources}, views: {views}, tests: {tests})", self.file.display())?;
        if self.connection.brokers.is_empty() {
            return Ok(());
        }
        let Some(verdicts) = preview(plan, &Kafka::new(self.connection.config(&plan.application)?)?)? else {
            return Ok(writeln!(
                out,
                "{} has no state yet: every view will be built from its sources",
                plan.application
            )?);
        };
        let width = verdicts.iter().map(|verdict| verdict.name.len()).max().unwrap_or(0);
        for verdict in &verdicts {
            let (verb, notes) = describe(verdict, plan);
            writeln!(out, "{}", format!("{verb:8}  {:width$}  {}", verdict.name, notes.join("; ")).trim_end())?;
        }
        if verdicts.iter().any(|verdict| matches!(verdict.fate, Fate::Refuse(_))) {
            return Err(Exit::Usage("a deployment would be refused".to_owned()));
        }
        Ok(())
    }
}

fn describe(Verdict { name, fate, missing_history }: &Verdict, plan: &Plan) -> (&'static str, Vec<String>) {
    let (verb, mut notes) = match fate {
        Fate::Keep => ("keep", Vec::new()),
        Fate::Backfill => ("backfill", Vec::new()),
        Fate::Rebuild(reason) => ("rebuild", vec![reason.clone()]),
        Fate::Refuse(reason) => ("refuse", vec![reason.clone()]),
        Fate::Remove => ("remove", vec![format!("its state is kept until `reset --view {name}`")]),
    };
    if let (Fate::Rebuild(_), Some(view)) = (fate, plan.find(name).map(|index| &plan.relations[index]))
        && let Some(output) = view.output.as_ref().filter(|_| view.table.is_none())
    {
        notes.push(format!("every row goes to {} again", output.name));
    }
    notes.extend(missing_history.iter().map(|topic| format!("{topic} no longer starts at its beginning")));
    (verb, notes)
}
