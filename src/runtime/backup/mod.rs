//! Backups: a copy of the internal topics up to one commit of each task, and of the journals' topics.
//!
//! Both directions go through Kafka alone, so they need no instance and no disk.

mod copier;
mod cut;
mod index;
mod journals;
mod restore;
mod save;
mod segments;
mod services;
mod sources;

pub use restore::Restoration;
pub use save::save;
pub use services::{Archive, Services};
