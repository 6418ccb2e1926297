//! `viewstream run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};

use super::connection::{Connection, RegistryFlags};
use super::exit::Exit;
use super::load::load;
use super::serving::{Serving, ServingFlags};
use super::{output, signals};
use crate::broker::Broker;
use crate::format::Schemas;
use crate::kafka::{Kafka, KafkaConfig};
use crate::plan::Plan;
use crate::read::service::ReadService;
use crate::runtime::{
    Accepted, Agreement, Clock, DeployRequest, Deployment, Instance, Prepared, Settings, SystemClock, prepare_or_wait,
    run_on_threads,
};
use crate::server::http::Server;
use crate::sql::Streams;
use crate::state::StateDirectory;
use crate::task::Failure;

const MIN_MEMORY: ByteSize = ByteSize::mib(32);
const INSTANCE_ID_DIGITS: usize = 12;
/// New topics take a moment to appear, which is not worth a warning.
const QUIET_RETRY_PERIOD: Duration = Duration::from_secs(2);
const MIN_RETRY_PAUSE: Duration = Duration::from_millis(50);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Between looks at whether the instances of another version have stopped.
const WAITING_PAUSE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Run {
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    registry: RegistryFlags,
    /// Where to keep local state; each instance needs its own
    #[arg(long, env = "VIEWSTREAM_STATE_DIR", default_value = "viewstream-state")]
    state_dir: PathBuf,
    #[command(flatten)]
    serving: ServingFlags,
    /// Worker threads [default: one for each core]
    #[arg(long, env = "VIEWSTREAM_THREADS")]
    threads: Option<NonZeroUsize>,
    /// One budget for caches, buffers and queues
    #[arg(long, env = "VIEWSTREAM_MEMORY", default_value = "512MiB")]
    memory: ByteSize,
    /// How long to process between commits
    #[arg(long, env = "VIEWSTREAM_COMMIT_INTERVAL", default_value = "100ms", value_parser = humantime::parse_duration)]
    commit_interval: Duration,
    /// Warm copies of each task to keep on other instances
    #[arg(long, env = "VIEWSTREAM_STANDBYS", default_value_t = 0)]
    standbys: u8,
    /// For the topics that viewstream creates [default: the broker's]
    #[arg(long, env = "VIEWSTREAM_REPLICATION_FACTOR", value_parser = clap::value_parser!(i32).range(1..100))]
    replication_factor: Option<i32>,
    /// How long to keep trying Kafka, and the registry, at the start
    #[arg(long, env = "VIEWSTREAM_CONNECT_TIMEOUT", default_value = "30s", value_parser = humantime::parse_duration)]
    connect_timeout: Duration,
    /// Go on when a source has lost records: ones not yet read, or ones that a changed view would need again
    #[arg(long, env = "VIEWSTREAM_ACCEPT_DATA_LOSS")]
    accept_data_loss: bool,
    /// Let a view keep what a function gave before it was corrected, if a rebuild would lose history
    #[arg(long, env = "VIEWSTREAM_ACCEPT_OLD_RESULTS")]
    accept_old_results: bool,
    #[arg(long, env = "VIEWSTREAM_LOG_FORMAT", value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Run {
    pub fn execute(self) -> Result<(), Exit> {
        let plan = load(&self.file, Streams::AsDeclared)?.plan;
        let config = self.connection.config(&plan.application)?;
        let schemas = self.registry.schemas()?;
        if schemas.registry.is_none() {
            register_schemas(&plan, &schemas).map_err(|failure| Exit::Usage(failure.to_string()))?;
        }
        if self.memory < MIN_MEMORY {
            return Err(Exit::Usage(format!("--memory must be at least {MIN_MEMORY}")));
        }

        output::start_logging("info", self.log_format == LogFormat::Json);
        // Connections and RocksDB's files share this limit, which is often only 1,024 to begin with.
        _ = rlimit::increase_nofile_limit(u64::MAX);
        let serving = self.serving.start(&plan, self.memory.as_u64() as usize)?;

        let connected = self.connect(&plan, config, schemas, &serving);
        let outcome = connected.and_then(|instance| self.work(instance, &serving.reads, &serving.http));
        serving.stop();
        match &outcome {
            Ok(()) => tracing::info!("stopped"),
            Err(reason) => tracing::error!("{reason}"),
        }
        outcome.map_err(|_| Exit::Failure(String::new()))
    }

    fn connect(
        &self,
        plan: &Arc<Plan>,
        mut config: KafkaConfig,
        schemas: Schemas,
        serving: &Serving,
    ) -> Result<Arc<Instance>, Failure> {
        let random_id = uuid::Uuid::new_v4().simple().to_string();
        let directory = StateDirectory::lock(&self.state_dir, &plan.application, &random_id[..INSTANCE_ID_DIGITS])?;
        let settings = Settings {
            threads: self.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get),
            memory: self.memory.as_u64() as usize,
            commit_interval: self.commit_interval,
            step_bytes: None,
            schemas: Arc::new(schemas),
            standbys: self.standbys.into(),
            accept_data_loss: self.accept_data_loss,
            address: serving.advertised.clone(),
        };
        config.replication_factor = self.replication_factor;
        config.fetch_budget = settings.fetch_budget();
        let kafka = Arc::new(Kafka::new(config)?);
        let deployment = self.deploy(plan, &*kafka, &directory.instance, None, &settings.schemas, &serving.http)?;
        Instance::new(deployment, settings, directory, kafka, Arc::new(SystemClock::default()))
    }

    /// Runs the instance until it stops, through every change of the application's topology.
    fn work(&self, mut instance: Arc<Instance>, reads: &ReadService, server: &Server) -> Result<(), Failure> {
        loop {
            reads.set_instance(instance.clone());
            run_on_threads(&instance).map_err(Failure::Fatal)?;
            let succession = instance.lifecycle.succession().filter(|_| !signals::is_signalled());
            let Some(agreement) = succession else { return Ok(()) };
            reads.end_instance(instance.clone());
            let Instance { requested_plan: own, broker, settings, .. } = &*instance;
            let deployment = self.deploy(own, &**broker, instance.id(), Some(agreement), &settings.schemas, server)?;
            instance = instance.successor(deployment)?;
        }
    }

    /// `succession` is given if the instance is changing its topology. It has run then, so it waits out any trouble.
    fn deploy(
        &self,
        plan: &Arc<Plan>,
        broker: &dyn Broker,
        instance: &str,
        succession: Option<Agreement>,
        schemas: &Schemas,
        server: &Server,
    ) -> Result<Deployment, Failure> {
        let agreement = succession.unwrap_or(Agreement::Unknown);
        let accepted = Accepted { data_loss: self.accept_data_loss, old_results: self.accept_old_results };
        let request = DeployRequest { instance, agreement, accepted };
        let mut timeout = if succession.is_some() { Duration::MAX } else { self.connect_timeout };
        let mut is_waiting = false;
        let clock = SystemClock::default();
        loop {
            let waited = clock.uptime();
            match prepare_or_wait(plan, broker, request, &|plan| register_schemas(plan, schemas)) {
                Ok(Prepared::Ready(deployment)) => {
                    server.set_waiting(None);
                    return Ok(*deployment);
                }
                Ok(Prepared::Waiting(reason)) => {
                    if !is_waiting {
                        tracing::warn!("{reason}");
                    }
                    is_waiting = true;
                    server.set_waiting(Some(reason));
                    // Kafka has been reached, and a rollout takes as long as it takes.
                    timeout = Duration::MAX;
                    std::thread::sleep(WAITING_PAUSE);
                    continue;
                }
                Err(Failure::Retry(_)) if clock.uptime() < timeout.min(QUIET_RETRY_PERIOD) => {}
                Err(Failure::Retry(reason)) if clock.uptime() < timeout => tracing::warn!("{reason}; trying again"),
                Err(Failure::Denied(reason)) if succession.is_some() => tracing::warn!("{reason}; trying again"),
                Err(failure) => return Err(failure),
            }
            let pause = waited / 4 + MIN_RETRY_PAUSE;
            std::thread::sleep(pause.min(MAX_RETRY_PAUSE));
        }
    }
}

fn register_schemas(plan: &Plan, schemas: &Schemas) -> Result<(), Failure> {
    let readers = plan.sources.iter().filter(|source| source.needs_registry()).map(|source| source.name.clone());
    let Some(registry) = &schemas.registry else {
        let user = readers.chain(plan.written_schemas().into_iter().map(|(subject, _)| subject)).next();
        return match user {
            Some(name) => Err(Failure::Fatal(format!("`{name}` needs a schema registry; give --schema-registry"))),
            None => Ok(()),
        };
    };
    for (subject, writer) in plan.written_schemas() {
        if writer.id.get().is_none() {
            let id = registry.register(&subject, &writer.schema)?;
            _ = writer.id.set(id);
        }
    }
    Ok(())
}
