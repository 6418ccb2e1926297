//! Changes to a relation: typed rows with signed weights.
//!
//! A row has two shapes. Expressions see Arrow columns; formats, state and the exchange see
//! [`packed`] bytes.

mod batch;
mod interval;
mod list;
mod pack;
pub mod packed;
mod size;
mod types;
mod unpack;
mod watermark;

pub use batch::{BATCH_BYTES, BATCH_ROWS, Batch, Origin, PackedRows, Weight, copies_of};
pub use interval::{arrow_interval, interval_of, put_interval, unpack_interval};
pub use list::{ChangeList, Chunk, RowChange, put_copies, take_copies};
pub use pack::{ColumnPacker, RowPacker};
pub use packed::Corrupt;
pub use size::{MAX_VALUE_BYTES, content_bytes};
pub use types::{Column, Type, UTC, find_name, in_our_words, with_normal_doubles};
pub use watermark::Watermark;
