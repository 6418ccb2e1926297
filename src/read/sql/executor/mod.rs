//! A query's operators. Each is a stream of batches, which does its work only when it is asked for the next.

mod accumulator;
mod aggregate;
mod context;
mod distinct;
mod domains;
mod join;
mod keys;
mod lateral;
mod open;
mod row_set;
mod scalar;
mod scan;
mod sort;
mod streaming;
mod window;

pub use self::context::{BRIEF_ROWS, Batches, Context, Execution, QueryInputs};
pub use self::keys::packed_values;
pub use self::open::open;
pub use self::row_set::RowSet;
pub use self::scalar::evaluate_text;
