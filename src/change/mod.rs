//! Changes to a relation: typed rows with signed weights.
//!
//! A row has two shapes. Expressions see Arrow columns; formats, state and the exchange see
//! [`packed`] bytes.

mod batch;
mod list;
mod pack;
pub mod packed;
mod time;
mod types;
mod unpack;

pub use batch::{BATCH_ROWS, Batch, Origin, PackedRows};
pub use list::{ChangeList, Chunk};
pub use pack::{ColumnPacker, RowPacker};
pub use packed::Corrupt;
pub use time::Time;
pub use types::{Column, Type, UTC, find_name, in_our_words};
