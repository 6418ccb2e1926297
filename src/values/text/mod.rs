//! Text as PostgreSQL has it: its casts from text, and its functions of strings and bytes.

mod array;
mod bytes;
mod case;
mod common;
mod format;
mod scalar;
mod strings;
#[cfg(test)]
mod tests;

pub use array::{array_text, parse_array};
pub use bytes::{bytes_text, decode, encode, parse_bytes};
pub use case::{initcap, lower, upper};
pub use format::format;
pub use scalar::{parse_boolean, parse_integer};
pub use strings::{left, overlay, pad, repeat, replace, right, split, split_part, substring, translate};

pub(super) use common::{R, check_size, offset, quoted};
