//! Record bytes to packed rows, and back.
//!
//! Reading is lenient about spelling and strict about meaning: a value that a column cannot hold
//! exactly is an error, never a guess. Whatever is written reads back as the same value.

mod avro;
mod calendar;
mod connect;
mod datum;
mod error;
mod flat;
pub mod infer;
mod json;
mod noise;
mod protobuf;
mod record;
mod registry;
mod shape;
pub mod text;
mod widen;

pub use avro::write::{AvroWriter, is_name};
pub use error::{Malformed, Skipped};
pub use json::object::ObjectReader;
pub use json::read::{Conventions, ValueReader};
pub use json::write::{RowWriter, write_json};
pub use record::declared::Sample;
pub use record::decoder::{RecordDecoder, record_columns, slot};
pub use record::event::{EventChecker, EventHeaders};
pub use record::key::{KeyReader, KeyWriter};
pub use record::value::ValueWriter;
pub use registry::client::{Registry, RegistryError};
pub use registry::id::Part;
#[cfg(test)]
pub use registry::id::SchemaId;
#[cfg(test)]
pub use registry::schemas::WriterSchema;
pub use registry::schemas::{LocalSchemas, Lookup, MissingSchema, RecordSchema, Schemas};
