//! The flags that say how to reach Kafka, and the schema registry.

use std::path::{Path, PathBuf};

use clap::Args;

use super::Exit;
use crate::format::{Registry, Schemas};
use crate::kafka::KafkaConfig;

#[derive(Args)]
pub struct Connection {
    /// Kafka's bootstrap servers, separated by commas
    #[arg(long, env = "VIEWSTREAM_BROKERS", default_value = "localhost:9092")]
    pub brokers: String,
    /// A librdkafka property; may be repeated
    #[arg(short = 'X', value_name = "KEY=VALUE", env = "VIEWSTREAM_X", hide_env_values = true, value_delimiter = '\n')]
    properties: Vec<String>,
    /// A file of librdkafka properties, one KEY=VALUE a line
    #[arg(long, value_name = "FILE", env = "VIEWSTREAM_KAFKA_CONFIG")]
    kafka_config: Option<PathBuf>,
}

impl Connection {
    /// No error quotes a line, since it may hold a password.
    pub fn config(&self, application: &str) -> Result<KafkaConfig, Exit> {
        let mut lines = Vec::new();
        if let Some(path) = &self.kafka_config {
            let text = read(path)?;
            let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
            let settings = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
            lines.extend(
                settings.map(|(number, line): (u32, _)| (format!("{}:{number}", path.display()), line.to_owned())),
            );
        }
        lines.extend(self.properties.iter().map(|line| ("an -X".to_owned(), line.clone())));
        let properties = lines.iter().map(|(place, line)| {
            let (key, value) = line.split_once('=').ok_or_else(|| Exit::Usage(format!("{place} is not KEY=VALUE")))?;
            Ok((key.trim().to_owned(), value.trim().to_owned()))
        });
        let properties = properties.collect::<Result<_, Exit>>()?;
        let config = KafkaConfig {
            brokers: self.brokers.clone(),
            group: application.to_owned(),
            properties,
            replication_factor: None,
            fetch_budget: 0,
        };
        config.check().map(|()| config).map_err(Exit::Usage)
    }
}

fn read(path: &Path) -> Result<String, Exit> {
    std::fs::read_to_string(path).map_err(|error| Exit::Usage(format!("cannot read {}: {error}", path.display())))
}

#[derive(Args)]
pub struct RegistryFlags {
    /// The schema registry, for Avro and Protobuf
    #[arg(long, value_name = "URL", env = "VIEWSTREAM_SCHEMA_REGISTRY", hide_env_values = true)]
    schema_registry: Option<String>,
    /// For the registry's basic authentication; the URL may hold them instead
    #[arg(long, value_name = "USER:PASSWORD", env = "VIEWSTREAM_SCHEMA_REGISTRY_AUTH", hide_env_values = true)]
    schema_registry_auth: Option<String>,
    /// A PEM file of certificates to trust for the registry, beside the system's
    #[arg(long, value_name = "FILE", env = "VIEWSTREAM_SCHEMA_REGISTRY_CA")]
    schema_registry_ca: Option<PathBuf>,
}

impl RegistryFlags {
    pub fn schemas(&self) -> Result<Schemas, Exit> {
        let Some(url) = self.schema_registry.as_deref().filter(|url| !url.is_empty()) else {
            return Ok(Schemas::default());
        };
        let credentials = self.schema_registry_auth.as_deref().map(|both| {
            let pair = both.trim_end_matches(['\r', '\n']).split_once(':');
            pair.ok_or_else(|| Exit::Usage("--schema-registry-auth is not USER:PASSWORD".to_owned()))
        });
        let authority = self.schema_registry_ca.as_deref().map(read).transpose()?.unwrap_or_default();
        Ok(Schemas::new(Some(Registry::new(url, credentials.transpose()?, authority.as_bytes()).map_err(Exit::Usage)?)))
    }
}
