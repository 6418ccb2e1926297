//! The real binary, from outside.
#![expect(clippy::disallowed_methods, reason = "real processes take real time")]

mod campaign;
mod changing;
mod commands;
mod counterparts;
mod faults;
mod following;
mod harness;
mod http;
mod input;
mod journal;
mod manual;
mod registry;
mod schema;
mod secured;
mod stopping;
mod three_brokers;
mod time;
