//! The [`Broker`](crate::broker::Broker) over librdkafka. This is the only place that names it, and
//! the only unsafe code: the Rust wrapper lacks some calls, and hides waits in others.
#![expect(unsafe_code, reason = "calls into librdkafka")]

mod admin;
mod alteration;
mod clients;
mod config;
mod creation;
#[cfg(target_os = "linux")]
mod decompression;
mod delivery;
mod error;
mod fair_fetch;
mod fetch_size;
mod iam;
mod member;
mod message;
mod producer;
mod raw;
mod reader;
mod waiting;

pub use admin::Kafka;
pub use config::{KafkaConfig, Properties};
