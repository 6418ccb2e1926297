//! The databases that `--connection` names. No error quotes a URL, since that holds a password.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use native_tls::{Certificate, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_util::task::AbortOnDropHandle;

use super::error::{Result, SinkError};
use crate::plan::Plan;
use crate::topology::is_plain_name;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How soon a server that has vanished is noticed.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(10);
const KEEPALIVE_PAUSE: Duration = Duration::from_secs(5);
const KEEPALIVE_RETRIES: u32 = 3;
const UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(120);
const URL_FORM: &str =
    "write NAME=postgres://USER:PASSWORD@HOST:PORT/DATABASE, with `@`, `?` and `%` in the password as %40, %3F and %25";

pub struct Connections(BTreeMap<String, Database>);

pub struct Database {
    config: Config,
    verification: Verification,
    /// `None` for the system's.
    authorities: Option<PathBuf>,
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verification {
    None,
    Issuer,
    IssuerAndName,
}

/// The connection closes when it is dropped.
pub struct Connection {
    pub client: Client,
    _driver: AbortOnDropHandle<()>,
}

impl Connections {
    /// Each is `NAME=URL`. All that the plan's sinks name must be among them.
    pub fn parse(given: &[String], plan: &Plan) -> std::result::Result<Self, String> {
        let mut databases = BTreeMap::new();
        for text in given.iter().map(|text| text.trim()).filter(|text| !text.is_empty()) {
            let named = text.split_once('=').filter(|(name, _)| is_plain_name(name.trim()));
            let (name, url) = named.ok_or_else(|| format!("a --connection has no name; {URL_FORM}"))?;
            let name = name.trim().to_lowercase();
            let database = Database::parse(url.trim()).map_err(|reason| format!("--connection {name}: {reason}"))?;
            if databases.insert(name.clone(), database).is_some() {
                return Err(format!("--connection {name} is given twice"));
            }
        }
        let this = Self(databases);
        match plan.sinks().find(|(_, sink)| this.get(&sink.connection).is_none()) {
            Some((view, sink)) => Err(format!(
                "the sink of `{}` needs --connection {}=postgres://...",
                plan.relations[view].name, sink.connection
            )),
            None => Ok(this),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Database> {
        self.0.get(&name.to_lowercase())
    }
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_near = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_near) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

impl Database {
    fn parse(url: &str) -> std::result::Result<Self, String> {
        // The library knows neither the modes that verify, nor `sslrootcert`.
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let mut mode = None;
        let mut authorities = None;
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value.to_ascii_lowercase()),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => {
                    authorities = Some(percent_decode_str(path).decode_utf8_lossy().into_owned().into())
                }
                _ => others.push(pair),
            }
        }
        let config = format!("{address}?{}", others.join("&")).parse::<Config>().ok();
        // With a second `@`, or a `?` before the first, a part of the password could be taken for the host, and shown in errors.
        let is_plain = address.starts_with("postgres")
            && address.contains("://")
            && address.matches('@').count() < 2
            && !query.contains('@');
        let mut config = config
            .filter(|config| is_plain && !config.get_hosts().is_empty())
            .ok_or_else(|| format!("the URL cannot be read, or has a parameter that is not known; {URL_FORM}"))?;
        let (ssl_mode, verification) = match mode.as_deref() {
            None if is_on_this_machine(&config) && authorities.is_none() => (SslMode::Prefer, Verification::None),
            None | Some("verify-full") => (SslMode::Require, Verification::IssuerAndName),
            Some("verify-ca") => (SslMode::Require, Verification::Issuer),
            Some("require") if authorities.is_some() => (SslMode::Require, Verification::Issuer),
            Some("require") => (SslMode::Require, Verification::None),
            Some("prefer") => (SslMode::Prefer, Verification::None),
            Some("disable") => (SslMode::Disable, Verification::None),
            Some(_) => return Err("sslmode must be verify-full, verify-ca, require, prefer or disable".to_owned()),
        };
        config
            .ssl_mode(ssl_mode)
            .keepalives_idle(KEEPALIVE_IDLE)
            .keepalives_interval(KEEPALIVE_PAUSE)
            .keepalives_retries(KEEPALIVE_RETRIES)
            .tcp_user_timeout(UNACKNOWLEDGED_TIMEOUT);
        if config.get_application_name().is_none() {
            config.application_name("viewstream");
        }
        Ok(Self { config, verification, authorities })
    }

    /// It reads the authorities each time, so they can be replaced.
    fn tls(&self) -> std::result::Result<MakeTlsConnector, Box<dyn std::error::Error>> {
        let mut builder = TlsConnector::builder();
        builder.danger_accept_invalid_certs(self.verification == Verification::None);
        builder.danger_accept_invalid_hostnames(self.verification != Verification::IssuerAndName);
        if let Some(path) = &self.authorities {
            builder.disable_built_in_roots(true);
            for authority in Certificate::stack_from_pem(&std::fs::read(path)?)? {
                builder.add_root_certificate(authority);
            }
        }
        Ok(MakeTlsConnector::new(builder.build()?))
    }

    pub async fn connect(&self) -> Result<Connection> {
        let tls = self.tls().map_err(|error| SinkError::Trouble(format!("sslrootcert cannot be used: {error}")))?;
        let silent = |_| SinkError::Trouble(format!("PostgreSQL has not answered within {CONNECT_TIMEOUT:?}"));
        let (client, driver) =
            tokio::time::timeout(CONNECT_TIMEOUT, self.config.connect(tls)).await.map_err(silent)??;
        // The client's next request fails if this does.
        let driver = tokio::spawn(async move { _ = driver.await });
        Ok(Connection { client, _driver: AbortOnDropHandle::new(driver) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn security(url: &str) -> (SslMode, Verification) {
        let database = Database::parse(url).unwrap();
        (database.config.get_ssl_mode(), database.verification)
    }

    #[test]
    fn only_a_server_on_this_machine_goes_unverified_unasked() {
        assert_eq!(security("postgres://u:p@127.0.0.1/db"), (SslMode::Prefer, Verification::None));
        assert_eq!(security("postgresql://u:p@db.example/db"), (SslMode::Require, Verification::IssuerAndName));
        assert_eq!(security("postgres://localhost,db.example/db"), (SslMode::Require, Verification::IssuerAndName));
        assert_eq!(
            security("postgres://db.example?sslmode=require&sslrootcert=ca.pem"),
            (SslMode::Require, Verification::Issuer)
        );
        assert_eq!(security("postgres://db.example/db?sslmode=Disable"), (SslMode::Disable, Verification::None));
    }

    #[test]
    fn a_refusal_quotes_nothing_of_the_url() {
        for url in
            ["postgres://u:a@sesame@h/db", "postgres://u:a?sesame=1@h/db", "postgres://u:sesame@h:x/db", "sesame"]
        {
            assert!(Database::parse(url).is_err_and(|reason| !reason.contains("sesame")), "{url}");
        }
    }
}
