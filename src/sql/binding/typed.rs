//! An expression with its type. One that reads no column is computed as soon as it is made.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::Schema;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, DataFusionError, ScalarValue};
use datafusion_expr::{Expr, ScalarUDF, lit};

use super::call::{Body, CAST, Call, as_metadata, correction, corrections_in};
use super::executable;
use super::kernel::{Kernel, Operand};
use super::sql_type::{NumberKind, SqlType};
use super::whole_double::WholeDouble;
use crate::plan::{Effect, evaluate, failure_reason};
use crate::row::content_bytes;
use crate::sql::{Problem, limits, sqlstate};

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub ty: SqlType,
    /// Of a number, or of an array's elements.
    pub kind: Option<NumberKind>,
    /// For a `Numeric` that came from a root, a power, a logarithm or a double. It has any magnitude, so a column holds it as a double.
    pub is_approximate: bool,
    /// For an integer whose kind is `Double`, if more is known of it than its type.
    pub whole_double: Option<Box<WholeDouble>>,
}

impl Typed {
    pub fn new(expr: Expr, ty: SqlType) -> Self {
        let kind = ty.element().unwrap_or(&ty).number_kind();
        Self { expr, ty, kind, is_approximate: false, whole_double: None }
    }

    pub fn null(ty: SqlType) -> Result<Self> {
        Ok(Self::new(lit(ScalarValue::try_new_null(&ty.arrow())?), ty))
    }

    pub fn text(text: &str) -> Self {
        Self::new(lit(text), SqlType::Text)
    }

    /// A literal is held as a `bigint`, so that arithmetic with it has room.
    pub fn integer(value: i64) -> Self {
        let kind = if i32::try_from(value).is_ok() { NumberKind::Int } else { NumberKind::BigInt };
        Self::new(lit(value), SqlType::BigInt).with_kind(Some(kind))
    }

    pub fn with_kind(self, kind: Option<NumberKind>) -> Self {
        Self { kind, ..self }
    }

    /// For an integer.
    pub fn as_whole_double(&self) -> WholeDouble {
        match &self.whole_double {
            Some(known) => WholeDouble::clone(known),
            None => WholeDouble::of(self.expr.clone(), &self.ty, self.constant_integer()),
        }
    }

    pub fn with_whole_double(self, double: WholeDouble) -> Self {
        Self { kind: Some(NumberKind::Double), whole_double: Some(Box::new(double)), ..self }
    }

    pub fn constant(&self) -> Option<&ScalarValue> {
        if let Expr::Literal(value, _) = &self.expr { Some(value) } else { None }
    }

    pub fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    pub fn constant_integer(&self) -> Option<i64> {
        match *self.constant()? {
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => value,
            _ => None,
        }
    }

    /// For one of DataFusion's own nodes, whose operands have the types that it needs.
    pub fn computed(expr: Expr, ty: SqlType) -> Result<Self> {
        let mut is_constant = true;
        let mut operand_bytes = 0;
        expr.apply_children(|child| {
            match child {
                Expr::Literal(value, _) => operand_bytes += value.size(),
                _ => is_constant = false,
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !is_constant || matches!(expr, Expr::Literal(..) | Expr::Column(_)) {
            return Ok(Self::new(expr, ty));
        }
        let metadata = as_metadata(&corrections_in(&expr));
        let values = value_of(expr)?;
        limits::add_constant_bytes(content_bytes(&values, 0..1).saturating_sub(operand_bytes))?;
        Ok(Self::new(Expr::Literal(ScalarValue::try_from_array(&values, 0)?, metadata), ty))
    }

    /// For one that reads no column.
    pub fn evaluated(&self) -> Result<ScalarValue> {
        Ok(ScalarValue::try_from_array(&value_of(self.expr.clone())?, 0)?)
    }

    /// Says that the last release gave another result. `function` has its arguments' types in it.
    pub fn corrected(self, function: String, effect: Effect) -> Result<Self> {
        let kind = self.kind;
        let is_approximate = self.is_approximate;
        let mut call = Application::new("corrected", self.ty.clone(), Body::Identity);
        call.0.correction = Some(correction(function, effect));
        Ok(Self { kind, is_approximate, ..call.to(vec![self])? })
    }
}

fn value_of(constant: Expr) -> Result<ArrayRef> {
    let physical = executable::create(constant, &DFSchema::empty()).map_err(fails_always)?;
    evaluate(&physical, &Arc::new(Schema::empty()), &[], 1).map_err(fails_always)
}

fn fails_always(error: DataFusionError) -> Problem {
    Problem::new(failure_reason(&error), "it would fail for every row").with_code(sqlstate::of_failure(&error))
}

/// A function with the types of its arguments, as in `left(text, int)`.
pub fn signature<'a>(name: &str, types: impl IntoIterator<Item = &'a SqlType>) -> String {
    let types: Vec<String> = types.into_iter().map(SqlType::to_string).collect();
    format!("{name}({})", types.join(", "))
}

pub fn types(values: &[Typed]) -> impl Iterator<Item = &SqlType> + Clone {
    values.iter().map(|value| &value.ty)
}

pub fn mismatch(name: &str, arguments: &[Typed]) -> Problem {
    let types: Vec<String> = types(arguments).take(8).map(SqlType::to_string).collect();
    let listed = match types.split_last() {
        None => "no arguments".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, earlier)) => format!("{} and {last}", earlier.join(", ")),
    };
    Problem::new(format!("`{name}` cannot take {listed}"), "`CAST(x AS type)` converts a value")
        .with_code(sqlstate::UNKNOWN_FUNCTION)
}

/// A call that is being made.
pub struct Application(Call, Option<Effect>);

pub fn apply(name: &'static str, result: SqlType, kernel: Kernel) -> Application {
    Application::new(name, result, Body::Kernel(kernel))
}

impl Application {
    pub fn new(name: &'static str, result: SqlType, body: Body) -> Self {
        Self(Call { name, operands: Vec::new(), result, is_lenient: false, correction: None, body }, None)
    }

    /// How the last release's result differed, if it did.
    pub fn changed(self, effect: impl Into<Option<Effect>>) -> Self {
        Self(self.0, effect.into())
    }

    pub fn lenient(self, is_lenient: bool) -> Self {
        Self(Call { is_lenient, ..self.0 }, self.1)
    }

    /// The arguments must have the types that the body reads.
    pub fn to(self, arguments: Vec<Typed>) -> Result<Typed> {
        let call = self.unfolded(arguments)?;
        Ok(Typed { expr: Typed::computed(call.expr, call.ty.clone())?.expr, ..call })
    }

    /// It stays a call even if its arguments are constants.
    pub fn unfolded(self, arguments: Vec<Typed>) -> Result<Typed> {
        let Self(mut call, effect) = self;
        call.operands = types(&arguments).cloned().collect();
        if let Some(effect) = effect {
            // Where a failure is NULL, it is a value.
            let effect = if call.is_lenient { effect.max(Effect::Values) } else { effect };
            let function = match call.name {
                CAST => format!("cast({} as {})", call.operands[0], call.result),
                name => signature(name, &call.operands),
            };
            call.correction = Some(correction(function, effect));
        }
        check_constants(&call, &arguments)?;
        let result = call.result.clone();
        let is_approximate = result == SqlType::Numeric && arguments.iter().any(|argument| argument.is_approximate);
        let expr = ScalarUDF::from(call).call(arguments.into_iter().map(|argument| argument.expr).collect());
        Ok(Typed { is_approximate, ..Typed::new(expr, result) })
    }
}

/// A kernel checks its constants, such as a unit or a pattern, even when it has no rows.
fn check_constants(call: &Call, arguments: &[Typed]) -> Result<()> {
    let mut operands = Vec::new();
    for argument in arguments {
        operands.push(match argument.constant() {
            Some(constant) => Operand::new(constant.to_array()?, true),
            None => Operand::new(new_empty_array(&argument.ty.arrow()), false),
        });
    }
    call.run(&operands, 0).map(drop).map_err(fails_always)
}
