//! `$1` and its like, as calls of no arguments. One with no type takes the first that it is cast to.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use datafusion_common::{Result, internal_err};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature};

use super::call::ANY_ARGUMENTS;
use super::sql_type::SqlType;
use crate::row::Type;

#[derive(Clone, Debug)]
pub struct Placeholder {
    name: String,
    /// From 0.
    pub index: usize,
    ty: Arc<OnceLock<SqlType>>,
    /// In a plan that is made for one execution: its text, or `None` for NULL.
    pub argument: Option<Option<String>>,
}

impl Placeholder {
    pub fn new(index: usize, ty: Option<SqlType>, argument: Option<Option<String>>) -> Self {
        Self {
            name: format!("${}", index + 1),
            index,
            ty: Arc::new(ty.map(OnceLock::from).unwrap_or_default()),
            argument,
        }
    }

    pub fn of(expr: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref()
    }

    pub fn ty(&self) -> SqlType {
        self.ty.get().cloned().unwrap_or(SqlType::Unknown)
    }

    /// A number that meets a decimal keeps all its places.
    pub fn infer(&self, ty: &SqlType) {
        match ty {
            SqlType::Unknown => {}
            SqlType::Decimal { .. } => _ = self.ty.set(SqlType::Numeric),
            _ => _ = self.ty.set(ty.clone()),
        }
    }
}

impl PartialEq for Placeholder {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Placeholder {}

impl Hash for Placeholder {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

impl ScalarUDFImpl for Placeholder {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    /// A `Numeric` parameter always has its argument, so this is only for its description.
    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        let any_number = SqlType::decimal(Type::MAX_PRECISION, 0);
        Ok(match self.ty() {
            SqlType::Numeric => any_number.arrow(),
            SqlType::Array(element) if *element == SqlType::Numeric => SqlType::array_of(any_number).arrow(),
            ty => ty.arrow(),
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("`{}` has no value", self.name)
    }
}
