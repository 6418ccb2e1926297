//! JSON documents, with the values and the text of PostgreSQL's `jsonb`.
//!
//! A document is held as that text: keys are unique and in order, and numbers have no exponent.

mod document;
mod edits;
mod lookups;
mod path;

pub use document::{Json, Key};
pub use lookups::{as_text, element, elements, member, members, type_name, walk};
pub use path::Path;
