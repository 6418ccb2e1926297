//! The commands: the only place where the parts are wired together.

mod archive;
mod backup;
mod client;
mod connection;
mod exit;
mod follower;
mod infer;
mod load;
mod output;
mod query;
mod replay;
mod reset;
mod run;
mod serving;
mod signals;
mod sql;
mod test;
mod token;
mod usage;
mod validate;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};

use self::exit::Exit;
use self::load::load;
use crate::plan::{explain_mermaid, explain_text};
use crate::sql::{STACK_BYTES, Streams};
use crate::topology::json_schema;

/// Streaming materialized views over Kafka.
#[derive(Parser)]
#[command(name = "viewstream", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a topology against Kafka. More copies share the work
    Run(Box<run::Run>),
    /// Run a topology over JSON Lines files, with no broker, and print its views
    Replay(replay::Replay),
    /// Run the tests in topology files, or in folders of them
    Test {
        #[arg(required = true)]
        paths: Vec<PathBuf>,
    },
    /// Check a topology, and report all its errors
    Validate(validate::Validate),
    /// Show a topology's operators, keys, stores and topics, and the ACLs that it needs
    Explain {
        file: PathBuf,
        #[arg(long, visible_alias = "format", value_enum, default_value = "text")]
        output: Diagram,
    },
    /// Read a view from a running instance
    Query(query::Query),
    /// Run an ad hoc query over the views of a running instance
    Sql(sql::Sql),
    /// Show the topics and the disk that each view and leftover of a running application takes
    Usage(usage::Usage),
    /// Print a source definition for a topic, from its records or its schema
    Infer(infer::Infer),
    /// Save an application's state at one consistent point, while it runs
    Backup(backup::Backup),
    /// Create an application's internal topics from a backup
    Restore(backup::Restore),
    /// Delete an application's internal topics and offsets, so that it starts over
    Reset(reset::Reset),
    /// Print the JSON Schema of topologies, for an editor
    Schema,
    /// Print a script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
enum Diagram {
    Text,
    Mermaid,
}

fn execute(command: Command) -> Result<(), Exit> {
    if !matches!(command, Command::Run(_)) {
        output::start_logging("error", false);
    }
    match command {
        Command::Run(run) => run.execute(),
        Command::Replay(replay) => replay.execute(),
        Command::Test { paths } => test::execute(&paths),
        Command::Query(query) => query.execute(),
        Command::Sql(sql) => sql.execute(),
        Command::Usage(usage) => usage.execute(),
        Command::Infer(infer) => infer.execute(),
        Command::Backup(backup) => backup.execute(),
        Command::Restore(restore) => restore.execute(),
        Command::Reset(reset) => reset.execute(),
        Command::Validate(validate) => validate.execute(),
        Command::Schema => Ok(writeln!(io::stdout(), "{:#}", json_schema())?),
        Command::Completions { shell } => {
            // The generator panics if a write fails, as one to a closed pipe does.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "viewstream", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::Explain { file, output } => {
            let plan = load(&file, Streams::AsDeclared)?.plan;
            let diagram = match output {
                Diagram::Text => explain_text(&plan),
                Diagram::Mermaid => explain_mermaid(&plan),
            };
            Ok(writeln!(io::stdout(), "{diagram}")?)
        }
    }
}

/// Runs the command line.
pub fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let thread = std::thread::Builder::new().name("main".to_owned()).stack_size(STACK_BYTES).spawn(|| execute(command));
    let panicked = |_| Err(Exit::Failure("this is a bug in viewstream".to_owned()));
    let outcome = thread.map_err(Exit::from).and_then(|thread| thread.join().unwrap_or_else(panicked));
    let (code, message) = match outcome {
        Ok(()) | Err(Exit::OutputClosed) => return ExitCode::SUCCESS,
        Err(Exit::Failure(message)) => (1, message),
        Err(Exit::Usage(message)) => (2, message),
    };
    if !message.is_empty() {
        _ = writeln!(io::stderr(), "error: {message}");
    }
    ExitCode::from(code)
}
