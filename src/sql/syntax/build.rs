//! Makes and takes apart pieces of a syntax tree.

use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    ObjectName, UnaryOperator, Value,
};
use sqlparser::tokenizer::Span;

/// In lower case, unless it is one that [`call`] has made. Those tell operators by their capitals.
pub fn function_name(name: &ObjectName) -> String {
    match &name.0[..] {
        [part] if let Some(name) = part.as_ident() => {
            if name.span == Span::empty() && name.quote_style.is_some() {
                name.value.clone()
            } else {
                name.value.to_lowercase()
            }
        }
        _ => name.to_string().to_lowercase(),
    }
}

/// A call's arguments, unless some are named or are `*`.
pub fn plain_arguments(arguments: &[FunctionArg]) -> Option<Vec<&Expr>> {
    let plain = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

/// The arguments, if `expr` calls this function.
pub fn arguments_of<'a>(expr: &'a Expr, function: &str) -> Option<Vec<&'a Expr>> {
    match expr {
        Expr::Nested(inner) => arguments_of(inner, function),
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
            if name.to_string().trim_matches('"').eq_ignore_ascii_case(function) =>
        {
            plain_arguments(&list.args)
        }
        _ => None,
    }
}

pub fn arguments(values: impl IntoIterator<Item = Expr>) -> Vec<FunctionArg> {
    values.into_iter().map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value))).collect()
}

pub fn call(name: &str, values: impl IntoIterator<Item = Expr>) -> Expr {
    let list = FunctionArgumentList { duplicate_treatment: None, args: arguments(values), clauses: Vec::new() };
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::with_quote('"', name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.to_owned()))
}

pub fn number(value: i32) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub fn null() -> Expr {
    Expr::value(Value::Null)
}

pub fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

pub fn negated_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) } } else { expr }
}
