//! Client settings. A user's property wins over our default, under any of its names, or is refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::error::Context;
use super::iam;
use super::iam::Iam;

/// The `log_level` of warnings.
const SYSLOG_WARNING: usize = 4;

/// Exactly-once rests on these. Users can give only the values that they have anyway.
const RESERVED: [(&str, &[&str]); 13] = [
    ("group.id", &[]),
    ("group.instance.id", &[]),
    ("group.protocol", &["classic"]),
    ("partition.assignment.strategy", &["range"]),
    ("transactional.id", &[]),
    ("enable.idempotence", &["true"]),
    ("request.required.acks", &["all", "-1"]),
    ("isolation.level", &["read_committed"]),
    ("enable.auto.commit", &["false"]),
    ("auto.offset.reset", &["error"]),
    ("enable.partition.eof", &["true"]),
    ("allow.auto.create.topics", &["false"]),
    ("delivery.report.only.error", &["false"]),
];

/// librdkafka's other names for properties, each with the one that is used here.
const ALIASES: [(&str, &str); 12] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("retries", "message.send.max.retries"),
    ("compression.type", "compression.codec"),
    ("acks", "request.required.acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("auto.commit.enable", "enable.auto.commit"),
];

/// A user's librdkafka properties. They hold secrets, so this type has no `Debug`, and no error quotes a value.
#[derive(Clone, Default)]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    /// Replaces any earlier value of the property.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        if ["sasl.jaas.", "ssl.truststore."].iter().any(|java| key.starts_with(java)) {
            return Err(format!(
                "`{key}` is for Java's clients; use `sasl.username`, `sasl.password` and `ssl.ca.location`"
            ));
        }
        let name = usual_name(key);
        if let Some((_, allowed)) = RESERVED.iter().find(|(reserved, _)| *reserved == name) {
            if allowed.contains(&value.to_lowercase().as_str()) {
                return Ok(());
            }
            return Err(format!("the Kafka property `{key}` is set by viewstream, and cannot be changed"));
        }
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => {}
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
                return Err(format!("`{key}` is not a librdkafka property"));
            }
            Err(_) => {
                return Err(format!("`{key}` has a value that is not valid, or needs a library that this build lacks"));
            }
        }
        self.0.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn take_brokers(&mut self) -> Option<String> {
        self.0.remove("bootstrap.servers")
    }

    /// The later values win.
    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

/// A topic's property can be written with `topic.` before it.
fn usual_name(key: &str) -> &str {
    let is_prefix_part_of_name = ["topic.metadata.", "topic.blacklist"].iter().any(|own| key.starts_with(own));
    let key = if is_prefix_part_of_name { key } else { key.strip_prefix("topic.").unwrap_or(key) };
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

#[derive(Clone)]
pub struct KafkaConfig {
    pub brokers: String,
    pub group: String,
    pub replication_factor: Option<i32>,
    pub fetch_budget: usize,
    properties: Properties,
    iam: Option<Arc<Iam>>,
}

impl KafkaConfig {
    pub fn new(brokers: String, group: String, mut properties: Properties) -> Result<Self, String> {
        let mut iam = None;
        if properties.0.get("sasl.mechanism").is_some_and(|name| name.eq_ignore_ascii_case(iam::MECHANISM)) {
            iam = Some(Arc::new(Iam::new(&brokers)?));
            properties.0.insert("sasl.mechanism".to_owned(), "OAUTHBEARER".to_owned());
            properties.0.entry("security.protocol".to_owned()).or_insert_with(|| "sasl_ssl".to_owned());
        }
        Ok(Self { brokers, group, replication_factor: None, fetch_budget: 0, properties, iam })
    }

    /// The value that the user has given a property.
    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.properties.0.get(name)?.parse::<f64>().ok().map(|number| number as usize)
    }

    pub(super) fn context(&self) -> Context {
        Context::new(self.iam.clone())
    }

    /// `settings` are defaults, by their usual names: the user's properties come after them.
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
            .set("reconnect.backoff.max.ms", self.number("reconnect.backoff.ms").unwrap_or(0).max(1000).to_string())
            .set("socket.keepalive.enable", "true");
        config.extend(settings.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
        config.extend(self.properties.0.clone());
        let wants_details = self.properties.0.contains_key("debug") || self.number("log_level") > Some(SYSLOG_WARNING);
        config.set_log_level(if wants_details { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Warning });
        config
    }

    /// A consumer sends no records, and librdkafka would not let it fetch less than `message.max.bytes`.
    pub(super) fn consumer(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.client(settings);
        let least = self.number("fetch.max.bytes").unwrap_or(usize::MAX);
        config.set("message.max.bytes", least.clamp(1000, 100_000).to_string());
        // librdkafka refuses a poll interval that is shorter than the session.
        let session_ms = config.get("session.timeout.ms").and_then(|value| value.parse().ok()).unwrap_or(0);
        if config.get("max.poll.interval.ms").is_none() {
            config.set("max.poll.interval.ms", usize::max(session_ms, 60_000).to_string());
        }
        config
    }
}
