//! A task's part in rounds. `docs/rounds.md` has the protocol.

pub mod deferred;
pub mod ending;
pub mod input;
pub mod observe;
pub mod pin;
pub mod propagation;
pub mod read_times;
pub mod show;
pub mod state;
pub mod stopping;
pub mod targets;
