//! Casts to PostgreSQL's own types, and its long spellings of operators and collations.

use std::mem;

use sqlparser::ast::{
    ArrayElemTypeDef, BinaryOperator, CastKind, CharacterLength, DataType, Expr, FunctionArguments, ObjectName, Value,
};
use sqlparser::parser::Parser;

use super::names;
use super::types::CATALOG_OIDS;
use crate::sql::syntax::build::{call, null, number, plain_arguments};
use crate::sql::syntax::grammar::Grammar;

/// The types whose values are oids, and are shown as names. Each has two functions in `functions.sql`.
const OBJECT_TYPES: [&str; 4] = ["regclass", "regtype", "regnamespace", "regproc"];

/// Those that order text by its bytes, as we do.
const COLLATIONS: [&str; 4] = ["default", "c", "posix", "ucs_basic"];

/// Rewrites one node, before its operands are rewritten.
pub fn rewrite(expr: &mut Expr) {
    while let Expr::Collate { expr: operand, collation } = expr
        && is_one_of(collation, &COLLATIONS).is_some()
    {
        *expr = mem::replace(&mut **operand, null());
    }
    if let Expr::BinaryOp { op, .. } = expr
        && let Some(plain) = plain_operator(op)
    {
        *op = plain;
    }
    if let Expr::Cast { expr: operand, data_type, .. } = expr {
        simplify(data_type);
        if is_text(data_type)
            && let Some((ty, value)) = object(operand)
        {
            *expr = call(&format!("::{ty}::text"), [value.clone()]);
        }
    }
    if !matches!(expr, Expr::Nested(_))
        && let Some((ty, value)) = object(expr)
    {
        *expr = catalog_oid(ty, value).unwrap_or_else(|| call(&format!("::{ty}"), [value.clone()]));
    }
}

pub fn is_text(ty: &DataType) -> bool {
    matches!(ty, DataType::Text | DataType::Varchar(None) | DataType::CharacterVarying(None))
}

pub fn to_text(value: Expr) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(value), data_type: DataType::Text, format: None }
}

/// The type and the operand of `x::regclass`, `to_regclass(x)` and their like.
pub fn object(expr: &Expr) -> Option<(&'static str, &Expr)> {
    match expr {
        Expr::Nested(inner) => object(inner),
        Expr::Cast { expr, data_type: DataType::Regclass, .. } => Some(("regclass", &**expr)),
        Expr::Cast { expr, data_type: DataType::Custom(name, _), .. } => {
            Some((is_one_of(name, &OBJECT_TYPES)?, &**expr))
        }
        Expr::Function(function) => {
            let (prefix, ty) = names::without_schema(&function.name)?.value.split_at_checked(3)?;
            let ty = OBJECT_TYPES.into_iter().find(|known| ty.eq_ignore_ascii_case(known))?;
            let FunctionArguments::List(list) = &function.args else { return None };
            match plain_arguments(&list.args)?[..] {
                [value] if prefix.eq_ignore_ascii_case("to_") => Some((ty, value)),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Tools have `'pg_class'::regclass` in their joins, which this spares a subquery.
fn catalog_oid(ty: &str, value: &Expr) -> Option<Expr> {
    let Expr::Value(literal) = value else { return None };
    let Value::SingleQuotedString(name) = &literal.value else { return None };
    let name = name.strip_prefix("pg_catalog.").unwrap_or(name);
    let (_, oid) = CATALOG_OIDS.into_iter().find(|(known, _)| ty == "regclass" && *known == name)?;
    Some(number(oid))
}

fn is_one_of(name: &ObjectName, known: &[&'static str]) -> Option<&'static str> {
    let name = names::without_schema(name)?;
    known.iter().copied().find(|known| name.value.eq_ignore_ascii_case(known))
}

/// Of `OPERATOR(pg_catalog.~)` and its like.
fn plain_operator(written: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator as B;
    let B::PGCustomBinaryOperator(path) = written else { return None };
    let symbol = match &path[..] {
        [symbol] => symbol,
        [schema, symbol] if schema.eq_ignore_ascii_case("pg_catalog") => symbol,
        _ => return None,
    };
    let comparisons = [B::Eq, B::NotEq, B::Lt, B::LtEq, B::Gt, B::GtEq];
    let arithmetic = [B::Plus, B::Minus, B::Multiply, B::Divide, B::Modulo, B::StringConcat];
    let regexes = [B::PGRegexMatch, B::PGRegexIMatch, B::PGRegexNotMatch, B::PGRegexNotIMatch];
    let likes = [B::PGLikeMatch, B::PGILikeMatch, B::PGNotLikeMatch, B::PGNotILikeMatch];
    let mut all = comparisons.into_iter().chain(arithmetic).chain(regexes).chain(likes);
    all.find(|operator| operator.to_string().as_str() == symbol.as_str())
}

fn simplify(ty: &mut DataType) {
    match ty {
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => simplify(element),
        // It is cut to its length. Its padding would count in our comparisons, so it gets none.
        DataType::Char(length) | DataType::Character(length) => {
            let length = length.take().unwrap_or(CharacterLength::IntegerLength { length: 1, unit: None });
            *ty = DataType::Varchar(Some(length));
        }
        DataType::Custom(name, modifiers) => {
            if let Some(known) = known_type(name, modifiers) {
                *ty = known;
            }
        }
        _ => {}
    }
}

/// The parser knows no type that is quoted or has a schema.
fn known_type(name: &ObjectName, modifiers: &[String]) -> Option<DataType> {
    let name = names::without_schema(name)?.value.to_lowercase();
    let ours = match name.as_str() {
        "oid" | "xid" => "bigint",
        "name" => "text",
        "char" => "varchar(1)",
        "bpchar" => "varchar",
        "int2vector" => "int[]",
        "oidvector" => "bigint[]",
        other if other.chars().all(|character| character.is_ascii_alphanumeric()) => other,
        _ => return None,
    };
    let written = if modifiers.is_empty() { ours.to_owned() } else { format!("{ours}({})", modifiers.join(",")) };
    Parser::new(&Grammar).try_with_sql(&written).and_then(|mut parser| parser.parse_data_type()).ok()
}
