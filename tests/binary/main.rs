//! The real binary, from outside.
#![expect(clippy::disallowed_methods, reason = "real processes take real time")]

mod access;
mod backups;
mod campaign;
mod changing;
mod commands;
mod consistency;
mod costs;
mod counterparts;
mod faults;
mod following;
mod handovers;
mod harness;
mod http;
mod input;
mod journal;
mod managed;
mod manual;
mod postgres;
mod registry;
mod relay;
mod requests;
mod schema;
mod secured;
mod service;
mod sink_faults;
mod sink_tables;
mod sql;
mod stopping;
mod three_brokers;
mod time;
mod tls;
mod trouble;
mod tutorial;
