//! A scalar expression, evaluated by DataFusion over whole columns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, SchemaRef};
use arrow::error::ArrowError;
use datafusion_common::{DataFusionError, exec_err};
use datafusion_physical_expr::PhysicalExpr;

use crate::row::{in_our_words, with_normal_doubles};
use crate::values::DIVISION_BY_ZERO;

#[derive(Clone, Debug)]
pub struct Expression {
    pub physical: Arc<dyn PhysicalExpr>,
    pub input: SchemaRef,
    /// The Arrow form of a [`Type`](crate::row::Type).
    pub result: DataType,
    pub text: String,
    pub corrections: Vec<Correction>,
}

/// A function whose result is not what it was in its first version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Correction {
    /// With its arguments' types, as in `to_char(timestamp, text)`.
    pub function: String,
    pub version: u32,
    pub effect: Effect,
}

/// What a correction has changed. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    /// Which rows fail, or a digit past those that a type promises. It matters only to taking a row back.
    Failures,
    Values,
    Type,
}

impl Expression {
    /// Fails, with the reason, if any row does.
    pub fn evaluate(&self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef, String> {
        let values = evaluate(&self.physical, &self.input, columns, rows);
        let values = values.and_then(|values| conformed(values, &self.result));
        values.map_err(|error| format!("{}: {:.300}", self.text, failure_reason(&error)))
    }
}

/// An expression's values, as a column of this type holds them.
pub fn conformed(mut values: ArrayRef, result: &DataType) -> Result<ArrayRef, DataFusionError> {
    if values.data_type() != result {
        values = cast_with_options(&values, result, &CastOptions { safe: false, ..CastOptions::default() })?;
    }
    if let DataType::Decimal128(precision, scale) = *result
        && values.as_primitive::<Decimal128Type>().validate_decimal_precision(precision).is_err()
    {
        return exec_err!("the value overflows decimal({precision},{scale})");
    }
    Ok(with_normal_doubles(values))
}

pub fn evaluate(
    physical: &Arc<dyn PhysicalExpr>,
    input: &SchemaRef,
    columns: &[ArrayRef],
    rows: usize,
) -> Result<ArrayRef, DataFusionError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(input.clone(), columns.to_vec(), &options)?;
    // Some library functions panic on extreme arguments. That too must cost only the row.
    let outcome = catch_unwind(AssertUnwindSafe(|| physical.evaluate(&batch)?.into_array_of_size(rows)));
    outcome.unwrap_or_else(|_| exec_err!("the function cannot take these arguments"))
}

pub fn failure_reason(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::ArrowError(error, _) => match &**error {
            ArrowError::DivideByZero => DIVISION_BY_ZERO.to_owned(),
            ArrowError::ArithmeticOverflow(_) => "the result overflows its type".to_owned(),
            ArrowError::ComputeError(message) => in_our_words(message),
            other => in_our_words(&other.to_string()),
        },
        other => in_our_words(&other.message()),
    }
}
