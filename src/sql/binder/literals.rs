//! Literals and parameters.

use datafusion_common::ScalarValue;
use datafusion_expr::{ScalarUDF, lit};
use sqlparser::ast::{Value, ValueWithSpan};

use super::term::Term;
use crate::row::Type;
use crate::sql::binding::casts::stored_type;
use crate::sql::binding::placeholder::Placeholder;
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::binding::unify::{Scales, literal_beside};
use crate::sql::functions::registry;
use crate::sql::{Problem, sqlstate};
use crate::values::text::parse_array;

pub fn resolve(literal: &ValueWithSpan, sign: &str) -> Result<Term> {
    let unknown =
        || Problem::unsupported(&format!("the literal `{:.60}`", literal.to_string()), "write it as quoted text");
    Ok(match &literal.value {
        Value::Number(digits, _) => number(&format!("{sign}{}", digits.replace('_', ""))),
        Value::Null => Term::Literal(ScalarValue::Null),
        Value::Boolean(value) => Term::Literal((*value).into()),
        Value::HexStringLiteral(digits) => {
            let even = format!("{}{digits}", "0".repeat(digits.len() % 2));
            Term::Literal(ScalarValue::Binary(Some(hex::decode(even).map_err(|_| unknown().at(literal.span))?)))
        }
        Value::Placeholder(name) if let Ok(number @ 1..) = name[1..].parse::<usize>() => Term::Parameter(number - 1),
        other => Term::text(&other.clone().into_string().ok_or_else(|| unknown().at(literal.span))?),
    })
}

/// A number with a point is a decimal of just the digits that it has.
fn number(text: &str) -> Term {
    let cast_to = |ty: &str| Term::call("CAST", [Term::text(text), Term::text(ty)]);
    if let Ok(integer) = text.parse::<i64>() {
        return Term::Literal(integer.into());
    }
    if text.parse::<u64>().is_ok() {
        return Term::Literal(ScalarValue::Decimal128(text.parse().ok(), 20, 0));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let Ok(digits) = [whole, fraction].concat().parse::<i128>() else { return cast_to("numeric") };
    let precision = digits.unsigned_abs().to_string().len().max(fraction.len());
    if precision > Type::MAX_PRECISION.into() {
        return cast_to("numeric");
    }
    Term::Literal(ScalarValue::Decimal128(Some(digits), precision as u8, fraction.len() as i8))
}

pub fn typed(value: &ScalarValue) -> Typed {
    match value {
        ScalarValue::Int64(Some(number)) => Typed::integer(*number),
        ScalarValue::Utf8(_) => Typed::new(lit(value.clone()), SqlType::Unknown),
        _ => Typed::new(lit(value.clone()), SqlType::holding(&value.data_type()).unwrap_or(SqlType::Unknown)),
    }
}

pub fn parameter(placeholder: &Placeholder) -> Result<Typed> {
    let ty = placeholder.ty();
    let Some(argument) = &placeholder.argument else {
        return Ok(Typed::new(ScalarUDF::from(placeholder.clone()).call(Vec::new()), ty));
    };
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
