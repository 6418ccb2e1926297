//! The real binary, from outside.
#![expect(clippy::disallowed_methods, reason = "real processes take real time")]

mod campaign;
mod commands;
mod faults;
mod following;
mod harness;
mod http;
mod journal;
mod stopping;
mod three_brokers;
mod time;
