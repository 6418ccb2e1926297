//! Record bytes to packed rows, and back.
//!
//! Reading is lenient about spelling and strict about meaning: a value that a column cannot hold
//! exactly is an error, never a guess. Whatever is written reads back as the same value.

mod event;
mod json_read;
mod json_scan;
mod json_write;
mod key;
mod record;
pub mod text;

pub use event::{EventChecker, EventHeaders};
pub use json_read::{ObjectReader, ValueReader};
pub use json_write::{RowWriter, write_json};
pub use key::{KeyReader, KeyWriter};
pub use record::{RecordDecoder, Skipped, record_columns, slot};

/// Why bytes from outside are not a row.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl Malformed {
    fn within(self, place: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}
