//! Every operator and function, by the kind of value that it works on.

pub mod aggregates;
mod arithmetic;
pub mod arrays;
pub mod composed;
mod conditions;
mod json;
mod numbers;
mod patterns;
pub mod registry;
mod rounding;
pub mod series;
mod texts;
mod time_formats;
mod times;
pub mod to_json;
mod written_casts;
