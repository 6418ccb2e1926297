//! The PostgreSQL protocol, version 3.0, for reads. `docs/postgres.md` says what a client sees.
//!
//! `listener` takes a connection, `startup` signs it in, and `protocol` answers its messages.

mod command;
mod connection;
mod execution;
mod limits;
mod listener;
mod messages;
mod portal;
mod protocol;
mod registry;
mod scram;
mod script;
mod setting_rules;
mod settings;
mod shared;
mod startup;
mod transactions;
pub mod values;
mod wire;

pub use listener::accept;
pub use shared::Server;
