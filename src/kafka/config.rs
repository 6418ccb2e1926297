//! Client settings.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

/// Exactly-once rests on these, so users cannot set them.
const RESERVED: [&str; 14] = [
    "group.id",
    "group.instance.id",
    "group.protocol",
    "partition.assignment.strategy",
    "transactional.id",
    "enable.idempotence",
    "acks",
    "request.required.acks",
    "isolation.level",
    "enable.auto.commit",
    "auto.offset.reset",
    "enable.partition.eof",
    "allow.auto.create.topics",
    "delivery.report.only.error",
];

#[derive(Clone)]
pub struct KafkaConfig {
    pub brokers: String,
    pub group: String,
    /// The user's librdkafka properties. They hold secrets, so this type has no `Debug`.
    pub properties: Vec<(String, String)>,
    pub replication_factor: Option<i32>,
    pub fetch_budget: usize,
}

impl KafkaConfig {
    /// Errors name the property, and never its value.
    pub fn check(&self) -> Result<(), String> {
        for (key, value) in &self.properties {
            if RESERVED.contains(&key.as_str()) {
                return Err(format!("the Kafka property `{key}` is set by viewstream, and cannot be changed"));
            }
            if ["sasl.jaas.", "ssl.truststore."].iter().any(|java| key.starts_with(java)) {
                return Err(format!(
                    "`{key}` is for Java's clients; use `sasl.username`, `sasl.password` and `ssl.ca.location`"
                ));
            }
            match ClientConfig::new().set(key, value).create_native_config() {
                Ok(_) => {}
                Err(KafkaError::ClientConfig(_, reason, ..)) if reason.contains("not supported in this build") => {
                    return Err(format!("`{key}` needs a library that this build lacks, such as libcurl for OIDC"));
                }
                Err(_) => return Err(format!("`{key}` is not a librdkafka property, or its value is not valid")),
            }
        }
        Ok(())
    }

    /// `settings` are defaults: the user's properties come after them.
    pub(super) fn client(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("client.id", "viewstream")
            .set("allow.auto.create.topics", "false");
        config
            .set("retry.backoff.ms", "10")
            // Half of this passes between a new client's bootstrap connection and its first real one.
            .set("reconnect.backoff.ms", "20")
            .set("reconnect.backoff.max.ms", "1000")
            .set("socket.keepalive.enable", "true");
        config.extend(settings.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
        config.extend(self.properties.iter().cloned());
        config.set_log_level(RDKafkaLogLevel::Warning);
        config
    }
}
