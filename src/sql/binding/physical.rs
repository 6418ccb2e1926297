//! A bound expression as the plan holds it.

use arrow::array::new_empty_array;
use arrow::datatypes::Schema;
use datafusion_common::DFSchema;
use datafusion_expr::Expr;

use crate::plan::Expression;
use crate::row::Type;
use crate::sql::Problem;
use crate::sql::binding::call::corrections_in;
use crate::sql::binding::executable;

pub fn compile(expr: Expr, text: &str, input: Schema, result: &Type) -> Result<Expression, Problem> {
    let schema = DFSchema::try_from(input)?;
    let expression = Expression {
        corrections: corrections_in(&expr),
        physical: executable::create(expr, &schema)?,
        input: schema.inner().clone(),
        result: result.arrow(),
        text: text.to_owned(),
    };
    // What fails on no rows would fail on every row, so it is the topology that is wrong.
    let no_rows: Vec<_> = schema.fields().iter().map(|field| new_empty_array(field.data_type())).collect();
    expression.evaluate(&no_rows, 0).map_err(|reason| Problem::new(reason, "it would fail for every row"))?;
    Ok(expression)
}
