//! The topology file: its model, and diagnostics that point into it.
//!
//! Reading never stops at the first mistake. What could be read is returned beside the diagnostics,
//! so that the SQL can be checked in the same pass.

mod column_type;
mod diagnostic;
mod fields;
mod indexes;
mod model;
mod read;
mod read_source;
mod read_tests;
mod schema;
mod test_case;
mod yaml;

pub use diagnostic::{Diagnostics, Span, did_you_mean};
pub use indexes::{IndexError, IndexNames, resolve_indexes};
pub use model::{
    BinaryEncoding, Debezium, DecimalEncoding, Envelope, Format, KeyFormat, Length, META_COLUMNS, OnError,
    SinkSettings, Source, SourceKind, Start, TimestampUnit, Topology, VERSION_COLUMN, View,
};
pub use read::{MAX_FILE_BYTES, is_plain_name, read};
pub use schema::json_schema;
pub use test_case::{Action, Expectation, Published, Send, TestCase};
pub use yaml::{Node, Scalar, parse as parse_yaml};
