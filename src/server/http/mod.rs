//! The HTTP API. Any instance answers any request, and only from committed state.

mod access;
mod bodies;
mod changes;
mod connections;
mod console;
mod dead_letters;
mod handshake;
mod internal;
mod journals;
mod limits;
mod need;
mod openapi;
mod parameters;
mod problem;
mod router;
mod routes;
mod rows;
mod sql;
mod state;
mod status;

pub use self::access::Access;
pub use self::connections::accept;
pub use self::sql::SqlRequest;
pub use self::state::Server;
pub use crate::read::service::BLOCKING_THREADS;
