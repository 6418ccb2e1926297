//! Functions that never run. They stand in an expression for what the lowering makes an operator of.

use arrow::datatypes::DataType;
use datafusion_common::not_impl_err;
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use crate::sql::binding::call::ANY_ARGUMENTS;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};

pub const NOW: &str = "now";
/// In a join's condition: with the time, or with nothing for `PROCTIME()`.
pub const AS_OF: &str = "for system_time as of";

#[derive(Debug, PartialEq, Eq, Hash)]
struct Marker {
    name: &'static str,
    result: SqlType,
}

fn marker(name: &'static str, result: SqlType, arguments: Vec<Expr>) -> Typed {
    Typed::new(ScalarUDF::from(Marker { name, result: result.clone() }).call(arguments), result)
}

pub fn now() -> Typed {
    marker(NOW, SqlType::Timestamp, Vec::new())
}

pub fn as_of(time: Vec<Typed>) -> Result<Typed> {
    Ok(marker(AS_OF, SqlType::Boolean, time.into_iter().map(|time| Ok(time.stored()?.expr)).collect::<Result<_>>()?))
}

/// The arguments, if `expr` is this marker.
pub fn arguments<'a>(expr: &'a Expr, name: &str) -> Option<&'a [Expr]> {
    if let Expr::ScalarFunction(call) = expr
        && call.name() == name
    {
        Some(&call.args)
    } else {
        None
    }
}

pub fn reads_clock(expr: &Expr) -> bool {
    expr.exists(|part| Ok(arguments(part, NOW).is_some())).unwrap_or_default()
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.result.arrow())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        not_impl_err!("`{}` cannot be used here", self.name)
    }
}
