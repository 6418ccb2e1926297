//! Keeps PostgreSQL tables equal to views.
//!
//! A sink is a follower of its view, on the instance that runs one of the tasks. It writes whole steps, each time in one
//! transaction with the cursor that they lead to. So the table only ever has states that the view had, and whoever takes
//! the sink over resumes from what the database says. It has no part in any commit of Kafka's.

mod batch;
mod columns;
mod connection;
mod dead_letters;
mod error;
mod feed;
mod halving;
mod position;
mod progress;
mod session;
mod statements;
mod supervisor;
mod table;
mod writer;

#[cfg(test)]
pub use self::columns::Definition;
pub use self::connection::Connections;
pub use self::supervisor::supervise;
