//! Values in PostgreSQL's text and binary forms.

mod arguments;
mod datetime;
mod numeric;
mod rows;
mod text_rows;
mod types;

pub use arguments::argument_text;
pub use rows::write_rows;
pub use text_rows::TextRows;
pub use types::{Formats, PgType, Scalar, type_modifier};
