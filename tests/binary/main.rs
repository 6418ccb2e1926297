//! The real binary, from outside.
#![expect(clippy::disallowed_methods, reason = "real processes take real time")]

mod campaign;
mod commands;
mod faults;
mod harness;
mod http;
mod stopping;
mod three_brokers;
mod time;
