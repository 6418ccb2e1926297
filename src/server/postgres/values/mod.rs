//! Values in PostgreSQL's text and binary forms.

mod arguments;
mod datetime;
mod numeric;
mod rows;
mod types;

pub use arguments::argument_text;
pub use rows::write_rows;
pub use types::{Formats, PgType, type_modifier};
