//! The columns of a query. Each has a number, by which expressions name it wherever they are moved.

use std::collections::BTreeSet;

use arrow::datatypes::{Field, Schema};
use datafusion_common::DFSchema;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Expr, ExprSchemable};

use crate::row::Type;
use crate::sql::binding::casts::stored_type;
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable(pub usize);

pub type VariableSet = BTreeSet<Variable>;

impl Variable {
    pub fn expr(self) -> Expr {
        Expr::Column(datafusion_common::Column::new_unqualified(self.name()))
    }

    pub fn name(self) -> String {
        format!("v{}", self.0)
    }

    /// The variable that an expression is, if it is no more.
    pub fn of(expr: &Expr) -> Option<Self> {
        Self::named(&expr.try_as_col()?.name)
    }

    fn named(name: &str) -> Option<Self> {
        name.strip_prefix('v')?.parse().ok().map(Self)
    }
}

pub fn variables_in(expr: &Expr) -> VariableSet {
    expr.column_refs().into_iter().filter_map(|column| Variable::named(&column.name)).collect()
}

/// With each variable replaced by what `value_of` gives for it, if anything.
pub fn substituted(expr: Expr, value_of: &dyn Fn(Variable) -> Option<Expr>) -> Expr {
    let replace = |part: Expr| {
        Ok(match Variable::of(&part).and_then(value_of) {
            Some(value) => Transformed::yes(value),
            None => Transformed::no(part),
        })
    };
    expr.transform_up(replace).expect("replacing cannot fail").data
}

#[derive(Clone)]
struct Details {
    /// As a column holds it.
    ty: SqlType,
    kind: Option<NumberKind>,
    /// It is text, or an array of it, with only NULLs whose type a later expression can still decide.
    is_untyped: bool,
    /// The query has computed it, and may have rounded a `numeric` to hold it.
    is_rounded: bool,
    /// For one that is computed from a `numeric`: that value.
    unrounded: Option<Expr>,
    /// It is bytes that encode a `numeric`.
    is_encoded: bool,
    alias: Option<String>,
    /// By which the query last named its table.
    table: Option<String>,
}

impl Details {
    fn of(ty: SqlType) -> Self {
        Self {
            kind: ty.element().unwrap_or(&ty).number_kind(),
            ty,
            is_untyped: false,
            is_rounded: false,
            unrounded: None,
            is_encoded: false,
            alias: None,
            table: None,
        }
    }
}

#[derive(Default)]
pub struct Variables(Vec<Details>);

impl Variables {
    fn push(&mut self, details: Details) -> Variable {
        self.0.push(details);
        Variable(self.0.len() - 1)
    }

    pub fn add(&mut self, ty: SqlType) -> Variable {
        self.push(Details::of(ty))
    }

    pub fn add_named(&mut self, ty: SqlType, alias: &str) -> Variable {
        let variable = self.add(ty);
        self.set_alias(variable, Some(alias.to_owned()));
        variable
    }

    /// A variable for an expression, if a column can hold that as it is.
    pub fn add_for(&mut self, expr: &Expr) -> Option<Variable> {
        if let Some(variable) = Variable::of(expr) {
            return Some(self.like(variable));
        }
        let field = |variable: Variable| Field::new(variable.name(), self.ty(variable).arrow(), true);
        let schema = DFSchema::try_from(Schema::new(Vec::from_iter(variables_in(expr).into_iter().map(field)))).ok()?;
        let found = expr.get_type(&schema).ok()?;
        Some(self.add(Type::holding(&found).filter(|ty| ty.arrow() == found)?.into()))
    }

    /// A variable for a value, and the expression that gives the value as a column holds it.
    pub fn holding(&mut self, value: Typed) -> Result<(Variable, Expr)> {
        let is_untyped = value.is_untyped();
        let is_exact = value.ty == SqlType::Numeric && !value.is_approximate && !self.has_rounded(&value.expr);
        let unrounded = is_exact.then(|| value.expr.clone());
        let Typed { expr, ty, kind, .. } = value.stored()?;
        let is_rounded = match Variable::of(&expr) {
            Some(source) => self.is_rounded(source),
            None => ty == stored_type(&SqlType::Numeric),
        };
        let plain = Details::of(ty);
        let kind = plain.kind.map(|own| kind.unwrap_or(own));
        Ok((self.push(Details { kind, is_untyped, is_rounded, unrounded, ..plain }), expr))
    }

    /// Makes a variable hold all of the `numeric` that it would round, if it is such. Gives its new expression.
    pub fn hold_exactly(&mut self, variable: Variable) -> Result<Option<Expr>> {
        let details = &mut self.0[variable.0];
        let Some(numeric) = details.unrounded.take() else { return Ok(None) };
        *details = Details { is_encoded: true, alias: details.alias.take(), ..Details::of(SqlType::Bytes) };
        Ok(Some(Typed::new(numeric, SqlType::Numeric).encoded()?.expr))
    }

    pub fn has_encoded(&self) -> bool {
        self.0.iter().any(|details| details.is_encoded)
    }

    /// Another of the same type, with no alias.
    pub fn like(&mut self, model: Variable) -> Variable {
        self.push(Details { alias: None, unrounded: None, ..self.0[model.0].clone() })
    }

    pub fn value(&self, variable: Variable) -> Typed {
        let details = &self.0[variable.0];
        if details.is_encoded {
            return Typed::new(variable.expr(), SqlType::Bytes).decoded().expect("a call with no constant cannot fail");
        }
        let ty = match &details.ty {
            SqlType::Text if details.is_untyped => SqlType::Unknown,
            SqlType::Array(_) if details.is_untyped => SqlType::array_of(SqlType::Unknown),
            ty => ty.clone(),
        };
        Typed::new(variable.expr(), ty).with_kind(details.kind)
    }

    pub fn ty(&self, variable: Variable) -> &SqlType {
        &self.0[variable.0].ty
    }

    /// The type of the column that holds it.
    pub fn column_type(&self, variable: Variable) -> Type {
        self.ty(variable).column_type().unwrap_or(Type::Text)
    }

    pub fn has_rounded(&self, expr: &Expr) -> bool {
        variables_in(expr).into_iter().any(|variable| self.is_rounded(variable))
    }

    pub fn mark_rounded(&mut self, variable: Variable) {
        self.0[variable.0].is_rounded = true;
    }

    pub fn is_rounded(&self, variable: Variable) -> bool {
        self.0[variable.0].is_rounded
    }

    /// The name that the query gives it.
    pub fn alias(&self, variable: Variable) -> Option<&str> {
        self.0[variable.0].alias.as_deref()
    }

    pub fn table(&self, variable: Variable) -> Option<&str> {
        self.0[variable.0].table.as_deref()
    }

    pub fn set_table(&mut self, variable: Variable, table: &str) {
        self.0[variable.0].table = Some(table.to_owned());
    }

    pub fn set_alias(&mut self, variable: Variable, alias: Option<String>) {
        self.0[variable.0].alias = alias;
    }
}
