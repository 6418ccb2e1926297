//! A call as DataFusion's planner sees it: a name, with nothing to run.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{Column, DFSchema, DataFusionError, Result, ScalarValue, TableReference, internal_err};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion_expr::{
    ColumnarValue, Expr, GetFieldAccess, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};

use crate::sql::binding::call::ANY_ARGUMENTS;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::Typed;
use crate::sql::binding::unify::Scales;
use crate::sql::functions::registry;
use crate::sql::limits;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Unbound(String);

pub fn function(name: &str) -> ScalarUDF {
    Unbound(name.to_owned()).into()
}

impl Unbound {
    /// The planner needs types to plan `UNNEST` and fields. They are found again later, when errors can be reported.
    fn likely_type(&self, arguments: &ReturnFieldArgs) -> Option<DataType> {
        let mut operands = Vec::new();
        for (field, constant) in arguments.arg_fields.iter().zip(arguments.scalar_arguments) {
            operands.push(match constant {
                Some(text @ ScalarValue::Utf8(_)) => Typed::new(lit((*text).clone()), SqlType::Unknown),
                _ => Typed::new(Expr::Column(Column::new_unqualified("operand")), SqlType::holding(field.data_type())?),
            });
        }
        let value = registry::bind(&self.0, operands, Scales::Padded).ok()?;
        Some(if value.ty == SqlType::Numeric { value.stored().ok()?.ty } else { value.ty }.arrow())
    }
}

impl ScalarUDFImpl for Unbound {
    fn name(&self) -> &str {
        &self.0
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the return field says")
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        limits::check_deadline().map_err(|problem| DataFusionError::Plan(problem.message))?;
        Ok(Arc::new(Field::new(&self.0, self.likely_type(&arguments).unwrap_or(DataType::Null), true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("`{}` has not been bound", self.0)
    }
}

/// Makes calls of `a.b`, `a[i]` and `a[i:j]`. Only the planner can tell a field from a table's column.
#[derive(Debug)]
pub struct FieldAccess;

impl ExprPlanner for FieldAccess {
    fn plan_field_access(&self, access: RawFieldAccessExpr, _: &DFSchema) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(PlannerResult::Planned(match access.field_access {
            GetFieldAccess::NamedStructField { name } => function("[]").call(vec![access.expr, lit(name)]),
            GetFieldAccess::ListIndex { key } => function("[]").call(vec![access.expr, *key]),
            GetFieldAccess::ListRange { start, stop, .. } => function("[:]").call(vec![access.expr, *start, *stop]),
        }))
    }

    fn plan_compound_identifier(
        &self,
        column: &Field,
        table: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let root = Expr::Column(Column::from((table, column)));
        Ok(PlannerResult::Planned(path.iter().fold(root, |value, name| function("[]").call(vec![value, lit(name)]))))
    }
}
