//! SQL as text and as a syntax tree, before DataFusion plans it.

pub mod as_of;
pub mod build;
pub mod calls;
pub mod ctes;
pub mod dialects;
pub mod expansion;
pub mod forms;
pub mod grammar;
pub mod markers;
pub mod names;
pub mod nesting;
pub mod parse;
pub mod search;
pub mod spelling;
pub mod supported;
pub mod using;
