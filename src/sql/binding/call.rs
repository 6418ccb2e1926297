//! One of our functions, bound to its arguments' types, as a node of DataFusion's expressions.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DataFusionError, Result, ScalarValue};
use datafusion_expr::expr::FieldMetadata;
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature, Volatility};
use datafusion_physical_expr::PhysicalExpr;

use super::kernel::{Invocation, Kernel, Operand};
use super::sql_type::SqlType;
use crate::plan::{Correction, Effect};
use crate::row::content_bytes;
use crate::sql::limits;
use crate::sql::sqlstate::{self, RowFailure};
use crate::values::DIVISION_BY_ZERO;

pub const CAST: &str = "cast";
/// It gives what values are compared by, where that is not the values themselves.
pub const SORTABLE: &str = "sortable";
pub const COALESCE: &str = "coalesce";
pub const NVL: &str = "nvl";
/// It gives a subquery's value, or fails for the reason below.
pub const SINGLE_ROW: &str = "single_row";
pub const SEVERAL_ROWS: &str = "a subquery that is used as a value has more than one row";

/// The correction of an interval such as `INTERVAL '1.5' HOUR`, whose unit cuts its fraction off.
pub const CUT_FRACTION: &str = "an interval with a unit and a fraction";
/// Under this key, such a literal's metadata has its microseconds with the fraction, if it has no months.
pub const UNCUT_MICROS: &str = "uncut";

/// Every correction so far is the first of its function.
const CORRECTED_VERSION: u32 = 2;
const EFFECTS: [(Effect, &str); 3] =
    [(Effect::Failures, "failures"), (Effect::Values, "values"), (Effect::Type, "type")];

pub static ANY_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| {
    Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable)
});

#[derive(Clone, Debug)]
pub enum Body {
    Kernel(Kernel),
    /// It maps an array's elements, which it takes as its one column.
    EachElement(Arc<dyn PhysicalExpr>),
    /// It carries a correction, or stands for a written cast, and is gone before anything runs.
    Identity,
    /// It becomes a `CASE`, which evaluates only what it needs.
    Coalesce,
}

/// The name, the types and the correction tell the body, so they alone are compared.
#[derive(Clone, Debug)]
pub struct Call {
    pub name: &'static str,
    pub operands: Vec<SqlType>,
    pub result: SqlType,
    pub is_lenient: bool,
    pub correction: Option<Correction>,
    pub body: Body,
}

impl Call {
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(function) = expr else { return None };
        Some((function.func.inner().downcast_ref::<Self>()?, &function.args))
    }

    fn identity(&self) -> impl Eq + Hash {
        (self.name, &self.operands, &self.result, self.is_lenient, &self.correction)
    }

    fn failure(&self, reason: String) -> DataFusionError {
        let is_time =
            matches!(self.result, SqlType::Date | SqlType::Time | SqlType::Interval) || self.result.is_timestamp();
        let code = match (self.name, &self.operands[..]) {
            _ if reason == DIVISION_BY_ZERO => sqlstate::DIVISION_BY_ZERO,
            (CAST, [SqlType::Text]) if is_time => sqlstate::BAD_TIME_TEXT,
            (CAST, [SqlType::Text]) => sqlstate::BAD_TEXT,
            (CAST | "smallint" | "+" | "-" | "*", _) if self.result.is_number() => sqlstate::OUT_OF_RANGE,
            _ => sqlstate::BAD_DATA,
        };
        DataFusionError::External(Box::new(RowFailure { code, reason }))
    }

    pub fn run(&self, operands: &[Operand], rows: usize) -> Result<ArrayRef> {
        match &self.body {
            Body::Kernel(kernel) => {
                let invocation = Invocation { operands, rows, result: &self.result, is_lenient: self.is_lenient };
                kernel(&invocation).map_err(|reason| self.failure(reason))
            }
            Body::EachElement(mapping) => map_elements(operands[0].array.as_list(), mapping),
            Body::Identity | Body::Coalesce => Ok(operands[0].array.clone()),
        }
    }
}

fn map_elements(arrays: &ListArray, mapping: &Arc<dyn PhysicalExpr>) -> Result<ArrayRef> {
    let offsets = arrays.value_offsets();
    let count = (offsets[arrays.len()] - offsets[0]) as usize;
    let elements = RecordBatch::try_from_iter([("element", arrays.values().slice(offsets[0] as usize, count))])?;
    let mapped = mapping.evaluate(&elements)?.into_array_of_size(count)?;
    let field = Arc::new(Field::new_list_field(mapped.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(arrays.offsets().lengths());
    Ok(Arc::new(ListArray::try_new(field, offsets, mapped, arrays.nulls().cloned())?))
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut operands = Vec::new();
        for argument in call.args {
            operands.push(match argument {
                ColumnarValue::Array(array) => Operand::new(array, false),
                ColumnarValue::Scalar(constant) => Operand::new(constant.to_array()?, true),
            });
        }
        if operands.iter().all(|operand| operand.is_constant) {
            return ScalarValue::try_from_array(&self.run(&operands, 1)?, 0).map(ColumnarValue::Scalar);
        }
        let values = self.run(&operands, call.number_rows)?;
        if !limits::add_value_bytes(|| content_bytes(&values, 0..values.len())) {
            let reason = "an expression needs too much memory for one row".to_owned();
            return Err(DataFusionError::External(Box::new(RowFailure { code: sqlstate::OUT_OF_MEMORY, reason })));
        }
        Ok(ColumnarValue::Array(values))
    }
}

/// `function` has its arguments' types in it.
pub fn correction(function: String, effect: Effect) -> Correction {
    Correction { function, version: CORRECTED_VERSION, effect }
}

/// A constant that has been computed keeps the corrections of what it was computed with.
pub fn as_metadata(corrections: &[Correction]) -> Option<FieldMetadata> {
    let entries = corrections.iter().filter(|correction| correction.effect != Effect::Failures).map(|correction| {
        let effect = EFFECTS.iter().find(|(effect, _)| *effect == correction.effect).map_or("", |(_, name)| name);
        (correction.function.clone(), effect.to_owned())
    });
    Some(FieldMetadata::new(entries.collect())).filter(|metadata| !metadata.is_empty())
}

pub fn corrections_in(expr: &Expr) -> Vec<Correction> {
    let mut found = Vec::new();
    _ = expr.apply(|part| {
        if let Some((call, _)) = Call::of(part) {
            found.extend(call.correction.clone());
        } else if let Expr::Literal(_, Some(metadata)) = part {
            for (function, name) in metadata.inner() {
                let effect = EFFECTS.iter().find(|(_, known)| known == name);
                found.extend(effect.map(|(effect, _)| correction(function.clone(), *effect)));
            }
        }
        Ok(TreeNodeRecursion::Continue)
    });
    // Of one function's corrections, the one with the widest effect stays.
    found.sort_by(|left, right| left.function.cmp(&right.function).then(right.effect.cmp(&left.effect)));
    found.dedup_by(|next, kept| next.function == kept.function);
    found
}
