//! viewstream keeps SQL views over Kafka topics up to date, exactly once.
//!
//! The product is the binary, so this library offers only its entry point. Each module imports only
//! those declared above it; `CONTRIBUTING.md` has the map.

mod values;

mod row;

mod topology;

mod broker;

mod format;

mod state;

mod plan;

mod sql;

mod operator;

mod exchange;

mod task;

mod runtime;

mod read;

mod kafka;

mod server;

mod sink;

mod cli;

#[cfg(test)]
#[path = "../tests/engine/mod.rs"]
mod tests;

pub use cli::main;
