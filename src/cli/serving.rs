//! The part of `viewstream run` that serves clients and other instances: its flags, and its start.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use reqwest::Url;
use tokio::runtime::Runtime;

use super::exit::Exit;
use super::signals;
use super::token::parse_token;
use crate::plan::Plan;
use crate::read::service::{Peers, ReadService};
use crate::read::sql::QueryPool;
use crate::server::access::Tokens;
use crate::server::http::{Access, BLOCKING_THREADS, Server, accept};
use crate::server::tls::{Tls, watch_authorities};
use crate::server::{FileError, postgres};
use crate::sink::{Connections, supervise};
use crate::sql::STACK_BYTES;

const HTTP_THREADS: usize = 2;
/// One gathers a batch while the other writes the last.
const SINK_THREADS: usize = 2;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct ServingFlags {
    /// The address for the HTTP API, probes and metrics
    #[arg(long, env = "VIEWSTREAM_LISTEN", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The address for the PostgreSQL protocol [default: none]
    #[arg(long, value_name = "ADDRESS", env = "VIEWSTREAM_PG_LISTEN")]
    pg_listen: Option<String>,
    /// What the running ad hoc queries may hold together [default: a quarter of --memory]
    #[arg(long, value_name = "SIZE", env = "VIEWSTREAM_QUERY_MEMORY")]
    query_memory: Option<ByteSize>,
    /// How long an ad hoc query may take
    #[arg(long, value_name = "DURATION", env = "VIEWSTREAM_QUERY_TIMEOUT", default_value = "60s", value_parser = humantime::parse_duration)]
    query_timeout: Duration,
    /// The HOST:PORT at which other instances reach this one [default: --listen]
    #[arg(long, env = "VIEWSTREAM_ADVERTISE", value_parser = parse_advertised)]
    advertise: Option<Advertised>,
    /// The token that may do everything. With it, clients need a token, and instances send it to each other
    #[arg(long, env = "VIEWSTREAM_TOKEN", hide_env_values = true, value_parser = parse_token)]
    token: Option<String>,
    /// More tokens, each limited to some views and journals, in YAML. It is read again when it changes
    #[arg(long, value_name = "FILE", env = "VIEWSTREAM_ACCESS", requires = "token")]
    access: Option<PathBuf>,
    /// Listen beyond loopback with no token
    #[arg(long, env = "VIEWSTREAM_NO_AUTH")]
    no_auth: bool,
    /// Use --access beyond loopback with no TLS, because something else encrypts the traffic
    #[arg(long, env = "VIEWSTREAM_NO_TLS", conflicts_with = "tls_cert")]
    no_tls: bool,
    /// With no token: more host names to answer to, separated by commas; `*.example.com` and `*` are patterns
    #[arg(long, value_name = "NAMES", env = "VIEWSTREAM_ALLOWED_HOSTS", value_delimiter = ',', value_parser = parse_host)]
    allowed_hosts: Vec<String>,
    /// Serve with TLS: the certificate and then its chain, in PEM. The TLS files are read again when they change
    #[arg(long, value_name = "FILE", env = "VIEWSTREAM_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", env = "VIEWSTREAM_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authorities that sign other instances' certificates, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", env = "VIEWSTREAM_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// A database for sinks, such as shop=postgres://user:password@host/shop. Repeat it, or give a line for each
    #[arg(
        long = "connection",
        value_name = "NAME=URL",
        env = "VIEWSTREAM_CONNECTION",
        hide_env_values = true,
        value_delimiter = '\n'
    )]
    connections: Vec<String>,
}

#[derive(Clone)]
struct Advertised {
    host: String,
    /// With the port, if one was given.
    address: String,
}

fn parse_advertised(given: &str) -> Result<Advertised, &'static str> {
    let address = given.strip_prefix("http://").unwrap_or(given).trim_end_matches('/');
    if address.contains("://") {
        return Err("give HOST:PORT; it is --tls-cert that makes it https");
    }
    let url = Url::parse(&format!("http://{address}")).ok().filter(|_| !address.contains(['/', '?', '#', '@']));
    let host = url.as_ref().and_then(Url::host_str).ok_or("it is not HOST:PORT")?;
    Ok(Advertised { host: host.to_owned(), address: address.trim().to_owned() })
}

fn parse_host(given: &str) -> Result<String, &'static str> {
    let name = given.trim();
    let is_plain = !name.strip_prefix('*').unwrap_or(name).contains([':', '/', '*', ' ']);
    if is_plain {
        Ok(name.to_owned())
    } else {
        Err("give a name alone, with no scheme or port; IP addresses are always allowed")
    }
}

fn bad_file(error: FileError) -> Exit {
    Exit::Usage(error.to_string())
}

fn runtime_builder() -> tokio::runtime::Builder {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.max_blocking_threads(BLOCKING_THREADS).thread_stack_size(STACK_BYTES).enable_all();
    builder
}

/// Their threads are their own, so that reads do not wait while rows are encoded.
fn start_sinks(reads: Arc<ReadService>, connections: Connections) -> Result<Runtime, Exit> {
    let runtime = runtime_builder().thread_name("sinks").worker_threads(SINK_THREADS).build()?;
    runtime.spawn(supervise(reads, connections));
    Ok(runtime)
}

/// The servers, while they run.
pub struct Serving {
    pub reads: Arc<ReadService>,
    pub http: Arc<Server>,
    /// The URL at which other instances reach this one.
    pub advertised: String,
    runtimes: Vec<Runtime>,
}

impl Serving {
    /// The servers' tasks share the stores, which must be closed before RocksDB's statics are torn down.
    pub fn stop(self) {
        for runtime in self.runtimes {
            runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        }
    }
}

impl ServingFlags {
    /// Starts the servers, the sinks, and the watch for signals.
    pub fn start(&self, plan: &Arc<Plan>, memory: usize) -> Result<Serving, Exit> {
        let connections = Connections::parse(&self.connections, plan).map_err(Exit::Usage)?;
        let listener = self.bind("--listen", &self.listen)?;
        let address = listener.local_addr()?;
        self.check_encryption(address)?;
        let tokens = self.tokens(plan)?;
        let tls = self.tls()?;
        let query_memory = self.query_memory.map_or(memory / 4, |size| size.as_u64() as usize);
        let (queries, query_runtime) = QueryPool::start(query_memory, self.query_timeout)?;
        let reads = Arc::new(ReadService::new(self.peers()?, queries));
        let pg_runtime = self.start_postgres(postgres::Server::new(reads.clone(), tokens.clone(), tls.clone()))?;
        let http = Server::new(reads.clone(), Access { tokens, hosts: self.hosts() }, memory);

        let runtime = runtime_builder().worker_threads(HTTP_THREADS).build()?;
        runtime.block_on(async {
            tokio::spawn(accept(tokio::net::TcpListener::from_std(listener)?, http.clone().router(), tls));
            signals::watch(&reads)
        })?;

        let scheme = if self.has_tls() { "https" } else { "http" };
        tracing::info!("{} is serving at {scheme}://{address}", plan.application);
        self.warn_about(address);
        let advertised = match &self.advertise {
            Some(advertised) => format!("{scheme}://{}", advertised.address),
            None => format!("{scheme}://{address}"),
        };
        let runtimes = [start_sinks(reads.clone(), connections)?, runtime]
            .into_iter()
            .chain(pg_runtime)
            .chain([query_runtime])
            .collect();
        Ok(Serving { reads, http, advertised, runtimes })
    }

    /// Its threads are its own, since brief queries read the disk on them.
    fn start_postgres(&self, server: Arc<postgres::Server>) -> Result<Option<Runtime>, Exit> {
        let Some(given) = &self.pg_listen else { return Ok(None) };
        let listener = self.bind("--pg-listen", given)?;
        tracing::info!("PostgreSQL protocol at {}", listener.local_addr()?);
        let runtime = runtime_builder().thread_name("postgres").build()?;
        let _within = runtime.enter();
        runtime.spawn(postgres::accept(tokio::net::TcpListener::from_std(listener)?, server));
        Ok(Some(runtime))
    }

    fn has_tls(&self) -> bool {
        self.tls_cert.is_some()
    }

    fn tokens(&self, plan: &Arc<Plan>) -> Result<Arc<Tokens>, Exit> {
        let tokens = Tokens::new(self.token.as_deref());
        if let Some(path) = &self.access {
            tokens.watch(path, plan.clone()).map_err(bad_file)?;
        }
        Ok(tokens)
    }

    fn tls(&self) -> Result<Option<Arc<Tls>>, Exit> {
        let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        Tls::watch(certificate, key).map(Some).map_err(bad_file)
    }

    fn peers(&self) -> Result<Arc<Peers>, Exit> {
        let peers = Arc::new(Peers::new(self.token.clone(), self.has_tls())?);
        if let Some(path) = &self.tls_ca {
            watch_authorities(path, peers.clone()).map_err(bad_file)?;
        }
        Ok(peers)
    }

    /// The names under which it is asked for.
    fn hosts(&self) -> Vec<String> {
        let listening = self.listen.rsplit_once(':').map(|(host, _)| host);
        let advertised = self.advertise.as_ref().map(|advertised| advertised.host.as_str());
        listening.into_iter().chain(advertised).map(str::to_owned).chain(self.allowed_hosts.clone()).collect()
    }

    /// The listener does not block, as tokio requires.
    fn bind(&self, flag: &str, given: &str) -> Result<TcpListener, Exit> {
        let addresses = given.to_socket_addrs().map_err(|error| Exit::Usage(format!("{flag} {given}: {error}")))?;
        let addresses: Vec<SocketAddr> = addresses.collect();
        if addresses.iter().any(|address| !address.ip().is_loopback()) && self.token.is_none() && !self.no_auth {
            return Err(Exit::Usage("listening beyond loopback needs --token, or --no-auth".to_owned()));
        }
        let listener = TcpListener::bind(addresses.as_slice())
            .map_err(|error| Exit::Failure(format!("cannot listen on {given}: {error}")))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    fn is_in_the_clear(&self, address: SocketAddr) -> bool {
        !address.ip().is_loopback() && !self.has_tls() && !self.no_tls
    }

    /// Limits mean nothing if anyone on the network can read `--token` from the instances' requests to each other.
    fn check_encryption(&self, address: SocketAddr) -> Result<(), Exit> {
        if self.access.is_some() && self.is_in_the_clear(address) {
            let reason = "with --access, listening beyond loopback needs --tls-cert and --tls-key; \
                give --no-tls if something else encrypts the traffic";
            return Err(Exit::Usage(reason.to_owned()));
        }
        Ok(())
    }

    fn warn_about(&self, address: SocketAddr) {
        if self.token.is_some() && self.is_in_the_clear(address) {
            tracing::warn!("tokens and rows reach {address} in the clear; give --tls-cert and --tls-key");
        }
        if address.ip().is_unspecified() && self.advertise.is_none() {
            tracing::warn!("instances on other hosts cannot reach {address}; give --advertise if there are any");
        }
    }
}
