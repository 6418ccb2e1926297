//! What clients may use. `docs/postgres.md` lists these.

use std::time::Duration;

pub const MAX_CONNECTIONS: usize = 512;
/// Of those that have not signed in. One more displaces the oldest, so silent ones keep nobody out.
pub const MAX_STARTING_CONNECTIONS: usize = 512;
pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);
pub const MAX_STARTUP_MESSAGE_BYTES: usize = 10_000;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// Tokens take up to a hundred times the room of their text.
pub const MAX_SQL_BYTES: usize = 1 << 20;

pub const MAX_STATEMENTS: usize = 2048;
pub const MAX_PORTALS: usize = 100;
/// For a connection's statements, and as much again for its portals.
pub const MAX_HELD_BYTES: usize = 16 << 20;
pub const MAX_SAVEPOINTS: usize = 1000;
pub const MAX_SETTINGS_BYTES: usize = 16 << 10;

/// For a connection that keeps a snapshot, which stops the store from dropping old rows.
pub const SNAPSHOT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// For a client that takes none of its answer.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
