//! Binds one expression, from its columns up.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use datafusion_common::{Column, DFSchema, ScalarValue};
use datafusion_expr::expr::{AggregateFunction, FieldMetadata, ScalarFunction, WindowFunction};
use datafusion_expr::{Expr, ExprSchemable, SortExpr, Subquery, lit};
use datafusion_sql::sqlparser::tokenizer::{Location, Span};

use super::unbound::Unbound;
use crate::sql::binding::casts::stored_type;
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, mismatch};
use crate::sql::binding::unify::{Scales, literal_beside, unified};
use crate::sql::functions::{aggregates, registry};
use crate::sql::syntax::markers;
use crate::sql::values::text::parse_array;
use crate::sql::{Problem, limits, sqlstate};

/// A field's metadata says, under this key, what its Arrow type does not.
const MEANING: &str = "meaning";
const LOCAL: &str = "local";
/// Text, or an array of it, that holds only NULLs whose type a later expression can still decide.
const UNTYPED: &str = "untyped";
const KINDS: [(NumberKind, &str); 4] = [
    (NumberKind::Int, "int"),
    (NumberKind::BigInt, "bigint"),
    (NumberKind::Numeric, "numeric"),
    (NumberKind::Double, "double"),
];

const COMPARISONS: [&str; 12] = [
    "=",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
    "IS DISTINCT FROM",
    "IS NOT DISTINCT FROM",
    "IN",
    "NOT IN",
    "BETWEEN",
    "NOT BETWEEN",
];

/// Binds a subquery, and with it the value that `IN` looks for there.
pub type SubqueryBinder = fn(&Subquery, Option<Typed>, &[&DFSchema]) -> Result<(Subquery, Option<Expr>)>;

pub struct Scope<'a> {
    pub schema: &'a DFSchema,
    /// Of the enclosing queries, the innermost last.
    pub outer: &'a [&'a DFSchema],
    pub bind_subquery: SubqueryBinder,
}

pub fn of_field(expr: Expr, field: &Field) -> Typed {
    let meaning = field.metadata().get(MEANING).map_or("", String::as_str);
    match SqlType::holding(field.data_type()).unwrap_or(SqlType::Unknown) {
        SqlType::Timestamp if meaning == LOCAL => Typed::new(expr, SqlType::LocalTimestamp),
        SqlType::Text if meaning == UNTYPED => Typed::new(expr, SqlType::Unknown),
        SqlType::Array(_) if meaning == UNTYPED => Typed::new(expr, SqlType::array_of(SqlType::Unknown)),
        ty => {
            let kind = KINDS.iter().find(|(_, name)| *name == meaning).map(|(kind, _)| *kind);
            let kind = ty.number_kind().map(|own| kind.unwrap_or(own));
            Typed::new(expr, ty).with_kind(kind)
        }
    }
}

/// Whether the query computed this field, and may have rounded a `numeric` to hold it there.
pub fn is_rounded(field: &Field) -> bool {
    field.metadata().contains_key(MEANING) && *field.data_type() == stored_type(&SqlType::Numeric).arrow()
}

/// For the field that holds a stored value, so that a later expression sees it as this one did.
pub fn meaning_of(value: &Typed, was_untyped: bool) -> FieldMetadata {
    let kind = KINDS.iter().find(|(kind, _)| Some(*kind) == value.kind).map_or("", |(_, name)| name);
    let meaning = match value.ty {
        _ if was_untyped => UNTYPED,
        SqlType::LocalTimestamp => LOCAL,
        _ => kind,
    };
    FieldMetadata::new(BTreeMap::from([(MEANING.to_owned(), meaning.to_owned())]))
}

pub fn literal(value: &ScalarValue) -> Result<Typed> {
    Ok(match value {
        ScalarValue::Int64(Some(number)) => Typed::integer(*number),
        ScalarValue::Utf8(_) => Typed::new(lit(value.clone()), SqlType::Unknown),
        ScalarValue::UInt64(Some(number)) => Typed::text(&number.to_string()).cast(&SqlType::decimal(20, 0))?,
        ScalarValue::Decimal256(Some(digits), _, scale) => {
            Typed::text(&format!("{digits}e-{scale}")).cast(&SqlType::Numeric)?
        }
        _ => Typed::new(lit(value.clone()), SqlType::holding(&value.data_type()).unwrap_or(SqlType::Unknown)),
    })
}

fn parameter(written: &Expr, placeholder: &Placeholder) -> Result<Typed> {
    let ty = placeholder.ty();
    let Some(argument) = &placeholder.argument else { return Ok(Typed::new(written.clone(), ty)) };
    if ty.element() != Some(&SqlType::Numeric) {
        return argument_as(argument.as_deref(), &ty);
    }
    // Its elements' digits decide its type, as those of `ARRAY[1.5, 2.25]` do.
    let elements = argument.as_deref().map(parse_array).transpose();
    let elements =
        elements.map_err(|reason| Problem::new(reason, "").with_code(sqlstate::BAD_TEXT))?.unwrap_or_default();
    if elements.iter().all(Option::is_none) {
        return argument_as(argument.as_deref(), &SqlType::array_of(stored_type(&SqlType::Numeric)));
    }
    let element = |text: &Option<String>| {
        text.as_deref().map_or_else(|| Typed::null(SqlType::Unknown), |text| argument_as(Some(text), &SqlType::Numeric))
    };
    registry::bind("make_array", elements.iter().map(element).collect::<Result<_>>()?, Scales::Padded)
}

fn argument_as(text: Option<&str>, ty: &SqlType) -> Result<Typed> {
    let Some(text) = text else { return Typed::null(SqlType::Unknown)?.cast(ty) };
    let literal = Typed::new(lit(text), SqlType::Unknown);
    if *ty == SqlType::Numeric { literal_beside(literal, &SqlType::decimal(1, 0)) } else { literal.cast(ty) }
}

/// Where the first of its columns is in the SQL. The planner keeps no other place.
fn place_of(expr: &Expr) -> Option<Span> {
    let span =
        expr.column_refs().into_iter().filter_map(|column| column.spans().first()).min_by_key(|span| span.start)?;
    Some(Span::new(Location::new(span.start.line, span.start.column), Location::new(span.end.line, span.end.column)))
}

/// Whether it is written as a literal, and is not only computed from some.
fn is_literal(written: &Expr) -> bool {
    match written {
        Expr::ScalarFunction(call) if let [only] = &call.args[..] => {
            matches!(call.name(), "+" | "EXPONENT") && is_literal(only)
        }
        _ => matches!(written, Expr::Literal(..)),
    }
}

/// For `lag` and `lead`: the value, how many rows away it is, and what stands for it where there is no such row.
fn neighbour_arguments(name: &str, given: Vec<Typed>) -> Result<Vec<Typed>> {
    if !(1..=3).contains(&given.len()) {
        return Err(mismatch(name, &given));
    }
    let distance = given.get(1).cloned().unwrap_or_else(|| Typed::integer(1)).cast(&SqlType::BigInt)?;
    let fallback = given.get(2).cloned().map_or_else(|| Typed::null(SqlType::Unknown), Ok)?;
    let mut values = unified(name, vec![given[0].clone(), fallback], Scales::Padded)?;
    Ok(vec![values.remove(0).stored()?, distance, values.remove(0).stored()?])
}

impl Scope<'_> {
    pub fn bind(&self, expr: &Expr) -> Result<Typed> {
        self.bind_with(expr, Scales::Padded)
    }

    pub fn bind_stored(&self, expr: &Expr) -> Result<Expr> {
        Ok(self.bind(expr)?.stored()?.expr)
    }

    pub fn bind_order(&self, order: &[SortExpr]) -> Result<Vec<SortExpr>> {
        order.iter().map(|key| Ok(key.with_expr(self.bind_stored(&key.expr)?))).collect()
    }

    fn bind_with(&self, expr: &Expr, scales: Scales) -> Result<Typed> {
        limits::check_deadline()?;
        match expr {
            Expr::Column(column) => Ok(of_field(expr.clone(), self.schema.qualified_field_from_column(column)?.1)),
            Expr::OuterReferenceColumn(planned, column) => Ok(self.outer_column(planned, column)),
            Expr::Literal(value, _) => literal(value),
            Expr::Alias(alias) => self.bind_with(&alias.expr, scales),
            Expr::ScalarFunction(call) if call.func.inner().downcast_ref::<Unbound>().is_some() => {
                self.call(expr, call, scales)
            }
            _ if let Some(placeholder) = Placeholder::of(expr) => parameter(expr, placeholder),
            // A marker, which the lowering looks for.
            Expr::ScalarFunction(call) => {
                let arguments = call.args.iter().map(|argument| self.bind_stored(argument)).collect::<Result<_>>()?;
                self.typed_by_planner(call.func.call(arguments))
            }
            Expr::AggregateFunction(call) => self.aggregate(call),
            Expr::WindowFunction(call) => self.window_function(call),
            Expr::ScalarSubquery(subquery) => {
                let (bound, _) = (self.bind_subquery)(subquery, None, &self.schemas())?;
                let field = bound.subquery.schema().fields().first().cloned();
                let field = field.ok_or_else(|| Problem::new("the subquery has no column", "select one"))?;
                Ok(of_field(Expr::ScalarSubquery(bound), &field))
            }
            Expr::Exists(exists) => {
                let mut exists = exists.clone();
                (exists.subquery, _) = (self.bind_subquery)(&exists.subquery, None, &self.schemas())?;
                Ok(Typed::new(Expr::Exists(exists), SqlType::Boolean))
            }
            Expr::InSubquery(test) => {
                let mut test = test.clone();
                let (subquery, value) =
                    (self.bind_subquery)(&test.subquery, Some(self.bind(&test.expr)?), &self.schemas())?;
                test.subquery = subquery;
                *test.expr = value.unwrap_or_default();
                Ok(Typed::new(Expr::InSubquery(test), SqlType::Boolean))
            }
            _ => Err(Problem::unsupported("this kind of expression", "see docs/expressions.md").at(place_of(expr))),
        }
    }

    fn schemas(&self) -> Vec<&DFSchema> {
        [self.outer, &[self.schema]].concat()
    }

    fn outer_column(&self, planned: &FieldRef, column: &Column) -> Typed {
        let found = self.outer.iter().rev().find_map(|schema| Some(schema.qualified_field_from_column(column).ok()?.1));
        let field = Arc::clone(found.unwrap_or(planned));
        of_field(Expr::OuterReferenceColumn(field.clone(), column.clone()), &field)
    }

    fn typed_by_planner(&self, expr: Expr) -> Result<Typed> {
        let ty = SqlType::holding(&expr.get_type(self.schema)?).unwrap_or(SqlType::Unknown);
        Ok(Typed::new(expr, ty))
    }

    fn call(&self, written: &Expr, call: &ScalarFunction, scales: Scales) -> Result<Typed> {
        let inner_scales = if registry::shows_scales(call.name(), &call.args) { Scales::Kept } else { scales };
        let mut arguments: Vec<Typed> =
            call.args.iter().map(|argument| self.bind_with(argument, inner_scales)).collect::<Result<_>>()?;
        // A quotient must equal the column that a subquery made of it.
        if COMPARISONS.contains(&call.name()) && arguments.iter().any(|argument| self.is_rounded(&argument.expr)) {
            arguments = arguments.into_iter().map(Typed::rounded_as_stored).collect::<Result<_>>()?;
        }
        let is_cast = matches!(call.name(), "CAST" | "TRY_CAST");
        // A cast can go through other types, which must not become the parameter's.
        if is_cast && let Some(placeholder) = Placeholder::of(&arguments[0].expr).filter(|_| arguments[0].is_untyped())
        {
            let of_null = vec![Typed::null(SqlType::Unknown)?, arguments[1].clone()];
            placeholder.infer(&registry::bind(call.name(), of_null, scales)?.ty);
        }
        let cast_operand = arguments.first().filter(|_| is_cast).map(|operand| operand.expr.clone());
        // A function is found in the SQL by its name.
        let is_function = call.name().starts_with(char::is_lowercase);
        let value = registry::bind(call.name(), arguments, scales)
            .map_err(|problem| if is_function { problem } else { problem.at(place_of(written)) })?;
        let is_cast_gone = cast_operand.is_some_and(|operand| operand == value.expr) && value.constant().is_none();
        if is_cast_gone { value.under_cast() } else { Ok(value) }
    }

    fn is_rounded(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Column(column) => {
                self.schema.qualified_field_from_column(column).is_ok_and(|(_, field)| is_rounded(field))
            }
            Expr::OuterReferenceColumn(field, _) => is_rounded(field),
            _ => false,
        }
    }

    fn window_function(&self, written: &WindowFunction) -> Result<Typed> {
        let mut call = written.clone();
        let name = written.fun.name();
        let params = &mut call.params;
        params.partition_by = params.partition_by.iter().map(|key| self.bind_stored(key)).collect::<Result<_>>()?;
        params.order_by = self.bind_order(&params.order_by)?;
        if let Some(filter) = &mut params.filter {
            **filter = registry::condition("FILTER", self.bind(filter)?)?.expr;
        }
        let (arguments, ty, kind) = if aggregates::find(name).is_some() {
            let arguments = params.args.iter().map(|argument| self.aggregate_argument(name, argument));
            let arguments = arguments.collect::<Result<Vec<_>>>()?;
            let (ty, kind) = aggregates::result(name, &arguments)?;
            (arguments, ty, kind)
        } else if markers::NEIGHBOURS.contains(&name) {
            let arguments = params.args.iter().map(|argument| self.bind(argument)).collect::<Result<_>>()?;
            let arguments = neighbour_arguments(name, arguments)?;
            let (ty, kind) = (arguments[0].ty.clone(), arguments[0].kind);
            (arguments, ty, kind)
        } else {
            (Vec::new(), SqlType::BigInt, Some(NumberKind::BigInt))
        };
        params.args = arguments.into_iter().map(|argument| argument.expr).collect();
        Ok(Typed::new(Expr::WindowFunction(Box::new(call)), ty).with_kind(kind))
    }

    fn aggregate_argument(&self, name: &str, written: &Expr) -> Result<Typed> {
        let value = self.bind(written)?;
        let is_null = value.ty == SqlType::Unknown && value.is_untyped();
        let value = value.stored()?;
        if is_null && aggregates::result(name, std::slice::from_ref(&value)).is_err() {
            let message = format!("`{name}` cannot take a NULL that has no type");
            return Err(Problem::new(message, "give it one, as in `CAST(NULL AS bigint)`"));
        }
        // Only `count` of a written literal is stored as `count(*)`.
        let is_computed_constant = value.constant().is_some() && !is_literal(written);
        if name == "count" && is_computed_constant { value.under_cast() } else { Ok(value) }
    }

    fn aggregate(&self, written: &AggregateFunction) -> Result<Typed> {
        let mut call = written.clone();
        let arguments =
            written.params.args.iter().map(|argument| self.aggregate_argument(written.func.name(), argument));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let (ty, kind) = aggregates::result(call.func.name(), &arguments)?;
        call.params.args = arguments.into_iter().map(|argument| argument.expr).collect();
        call.params.order_by = self.bind_order(&call.params.order_by)?;
        if let Some(filter) = &mut call.params.filter {
            **filter = registry::condition("FILTER", self.bind(filter)?)?.expr;
        }
        Ok(Typed::new(Expr::AggregateFunction(call), ty).with_kind(kind))
    }
}
