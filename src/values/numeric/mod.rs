//! PostgreSQL 15's `numeric`, without NaN and the infinities, and the text of numbers. A function gives PostgreSQL's
//! digits and scale, or an error.

mod arithmetic;
mod double;
mod encoding;
mod number;
mod powers;
mod rounding;
mod series;
mod template;
#[cfg(test)]
mod tests;
mod text;

pub use double::{double_text, double_width_bucket, parse_double};
pub use number::Numeric;
pub use rounding::{Rounding, round_decimal};
pub use template::NumberTemplate;
