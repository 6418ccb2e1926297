//! The end of a view: its stored rows, its indexes, its topic and its followers.

pub mod entry_changes;
pub mod index;
pub mod materialize;
pub mod muted;
pub mod notify;
pub mod publish_stream;
pub mod publish_table;
pub mod row_changes;
pub mod stored;
mod unpublished;
