//! The codes by which PostgreSQL's clients tell one kind of error from another.

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;

pub const UNSUPPORTED: &str = "0A000";
pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const TOO_MANY_ROWS: &str = "21000";
pub const BAD_DATA: &str = "22000";
pub const OUT_OF_RANGE: &str = "22003";
pub const BAD_TIME_TEXT: &str = "22007";
pub const DIVISION_BY_ZERO: &str = "22012";
pub const BAD_FRAME_DISTANCE: &str = "22013";
pub const BAD_PLACE: &str = "22016";
pub const BAD_PARAMETER: &str = "22023";
pub const NEGATIVE_LIMIT: &str = "2201W";
pub const NEGATIVE_OFFSET: &str = "2201X";
pub const BAD_TEXT: &str = "22P02";
pub const READ_ONLY: &str = "25006";
pub const SERIALIZATION_FAILURE: &str = "40001";
pub const INVALID_QUERY: &str = "42000";
pub const FORBIDDEN: &str = "42501";
pub const SYNTAX: &str = "42601";
pub const AMBIGUOUS_COLUMN: &str = "42702";
pub const UNKNOWN_COLUMN: &str = "42703";
pub const DUPLICATE_ALIAS: &str = "42712";
pub const UNGROUPED: &str = "42803";
pub const WRONG_OBJECT_TYPE: &str = "42809";
pub const UNKNOWN_FUNCTION: &str = "42883";
pub const UNKNOWN_TABLE: &str = "42P01";
pub const UNKNOWN_PARAMETER: &str = "42P02";
pub const BAD_COLUMN_REFERENCE: &str = "42P10";
pub const MISPLACED_WINDOW: &str = "42P20";
pub const OUT_OF_MEMORY: &str = "53200";
pub const TOO_COMPLEX: &str = "54001";
pub const CANCELLED: &str = "57014";
pub const UNAVAILABLE: &str = "57P03";
pub const INTERNAL: &str = "XX000";

/// Why one of our functions has failed on a row.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct RowFailure {
    pub code: &'static str,
    pub reason: String,
}

/// For an error of evaluating an expression.
pub fn of_failure(error: &DataFusionError) -> &'static str {
    match error.find_root() {
        DataFusionError::External(error) => error.downcast_ref::<RowFailure>().map_or(BAD_DATA, |failure| failure.code),
        DataFusionError::ArrowError(error, _) if matches!(**error, ArrowError::DivideByZero) => DIVISION_BY_ZERO,
        DataFusionError::ArrowError(error, _) if matches!(**error, ArrowError::ArithmeticOverflow(_)) => OUT_OF_RANGE,
        _ => BAD_DATA,
    }
}
