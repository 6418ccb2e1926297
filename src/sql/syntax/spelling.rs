//! Rewrites spellings in terms of simpler ones.

use std::ops::ControlFlow;

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    ArrayElemTypeDef, BinaryOperator, CaseWhen, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, VisitMut, visit_expressions_mut,
};

use super::build::{arguments, arguments_of, binary, call, function_name, negated_if, number, text};
use super::grammar::symmetric_bound;
use crate::sql::functions::registry::BY_FIELDS;

const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

pub fn normalize(tree: &mut impl VisitMut) {
    _ = visit_expressions_mut(tree, |expr| {
        if let Some(rewritten) = with_plain_arguments(expr).or_else(|| replacement(expr)) {
            *expr = rewritten;
        }
        ControlFlow::<()>::Continue(())
    });
}

fn named_struct<'a>(fields: impl Iterator<Item = (&'a Ident, &'a Expr)>) -> Expr {
    call("named_struct", fields.flat_map(|(name, value)| [text(&name.value), value.clone()]))
}

/// Of `(a, b)` or `ROW(a, b)`.
pub fn fields_of(row: &Expr) -> Option<Vec<&Expr>> {
    if let Expr::Tuple(fields) = row { Some(fields.iter().collect()) } else { arguments_of(row, "row") }
}

/// Joined in pairs, so that a long list does not make a deep tree.
pub fn joined(mut conditions: Vec<Expr>, op: &BinaryOperator) -> Option<Expr> {
    while conditions.len() > 1 {
        let join = |pair: &[Expr]| pair.iter().cloned().reduce(|left, right| binary(left, op.clone(), right));
        conditions = conditions.chunks(2).filter_map(join).collect();
    }
    conditions.pop()
}

fn pairs_of(left: &Expr, right: &Expr) -> Option<Vec<(Expr, Expr)>> {
    let (left, right) = fields_of(left).zip(fields_of(right)).filter(|(left, right)| left.len() == right.len())?;
    Some(left.into_iter().cloned().zip(right.into_iter().cloned()).collect())
}

/// Rows are compared field by field. As structs, two NULLs would be equal.
fn compare_rows(left: &Expr, op: &BinaryOperator, right: &Expr) -> Option<Expr> {
    use BinaryOperator as B;
    let pairs = pairs_of(left, right)?;
    let equalities: Vec<Expr> = pairs.iter().map(|(left, right)| binary(left.clone(), B::Eq, right.clone())).collect();
    if matches!(op, B::Eq | B::NotEq) {
        return Some(negated_if(*op == B::NotEq, joined(equalities, &B::And)?));
    }
    if !matches!(op, B::Lt | B::LtEq | B::Gt | B::GtEq) {
        return None;
    }
    // The first pair that is not equal decides, or else the last.
    let mut conditions = Vec::new();
    for (is_equal, (left, right)) in equalities.into_iter().zip(pairs) {
        conditions
            .push(CaseWhen { condition: Expr::IsNotTrue(Box::new(is_equal)), result: binary(left, op.clone(), right) });
    }
    let last = conditions.pop()?.result;
    if conditions.is_empty() {
        return Some(last);
    }
    let [case_token, end_token] = [(); 2].map(|()| AttachedToken::empty());
    Some(Expr::Case { case_token, end_token, operand: None, conditions, else_result: Some(Box::new(last)) })
}

fn test_fields(row: &Expr, test: fn(Box<Expr>) -> Expr) -> Option<Expr> {
    joined(fields_of(row)?.into_iter().map(|field| test(Box::new(field.clone()))).collect(), &BinaryOperator::And)
}

fn replacement(expr: &Expr) -> Option<Expr> {
    Some(match expr {
        Expr::BinaryOp { left, op, right } => {
            let is_plain = matches!((&**left, &**right), (Expr::Tuple(_), Expr::Tuple(_)))
                && matches!(op, BinaryOperator::Eq | BinaryOperator::NotEq);
            let compared = compare_rows(left, op, right)?;
            if is_plain { compared } else { call(BY_FIELDS, [compared]) }
        }
        // Each element is cast by itself, and not first to the type of the others.
        Expr::Cast { kind, expr, data_type: DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)), .. }
            if let Expr::Array(array) = &**expr
                && !array.elem.is_empty()
                && !array.elem.iter().any(|value| matches!(value, Expr::Array(_))) =>
        {
            let cast = |value: &Expr| Expr::Cast {
                kind: kind.clone(),
                expr: Box::new(value.clone()),
                data_type: (**element).clone(),
                format: None,
            };
            call("make_array", array.elem.iter().map(cast))
        }
        Expr::IsNull(row) => call(BY_FIELDS, [test_fields(row, Expr::IsNull)?]),
        Expr::IsNotNull(row) => call(BY_FIELDS, [test_fields(row, Expr::IsNotNull)?]),
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
            let pairs = pairs_of(left, right)?.into_iter();
            let differences = pairs.map(|(left, right)| Expr::IsDistinctFrom(Box::new(left), Box::new(right)));
            negated_if(matches!(expr, Expr::IsNotDistinctFrom(..)), joined(differences.collect(), &BinaryOperator::Or)?)
        }
        Expr::InList { expr, list, negated } => {
            let rows = list.iter().map(|row| compare_rows(expr, &BinaryOperator::Eq, row)).collect::<Option<_>>()?;
            negated_if(*negated, joined(rows, &BinaryOperator::Or)?)
        }
        Expr::Between { expr, negated, low, high } => {
            let low = Box::new(symmetric_bound(low)?.clone());
            let between = |low, high| Expr::Between { expr: expr.clone(), negated: false, low, high };
            negated_if(
                *negated,
                binary(between(low.clone(), high.clone()), BinaryOperator::Or, between(high.clone(), low)),
            )
        }
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. }
            if let Expr::Array(array) = &**right
                && !array.elem.is_empty() =>
        {
            Expr::InList { expr: left.clone(), list: array.elem.clone(), negated: false }
        }
        Expr::Collate { expr, .. } => Expr::clone(expr),
        Expr::Dictionary(fields) => named_struct(fields.iter().map(|field| (&field.key, &*field.value))),
        Expr::Struct { values, fields } if fields.is_empty() && !values.is_empty() => {
            let named = values
                .iter()
                .map(|value| if let Expr::Named { expr, name } = value { Some((name, &**expr)) } else { None });
            named_struct(named.collect::<Option<Vec<_>>>()?.into_iter())
        }
        _ => return None,
    })
}

/// `make_interval`'s arguments by place, with 0 for those that are left out.
fn interval_parts(given: &[FunctionArg]) -> Option<Vec<FunctionArg>> {
    let mut parts = INTERVAL_PARTS.map(|_| number(0));
    for (place, argument) in given.iter().enumerate() {
        let (place, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (place, value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                (INTERVAL_PARTS.iter().position(|part| part.eq_ignore_ascii_case(&name.value))?, value)
            }
            _ => return None,
        };
        *parts.get_mut(place)? = value.clone();
    }
    Some(arguments(parts))
}

/// Changes a call in place. Gives what must take its place, if anything.
fn with_plain_arguments(expr: &mut Expr) -> Option<Expr> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expr else { return None };
    match (function_name(name).as_str(), list.args.as_slice(), list.clauses.as_slice()) {
        ("count", [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)], _) if list.duplicate_treatment.is_none() => {
            list.args = arguments([number(1)]);
        }
        ("make_interval", given, _) if let Some(parts) = interval_parts(given) => list.args = parts,
        ("json_value", _, [FunctionArgumentClause::JsonReturningClause(returning)]) => {
            let data_type = returning.data_type.clone();
            list.clauses.clear();
            return Some(Expr::Cast { kind: CastKind::TryCast, expr: Box::new(expr.clone()), data_type, format: None });
        }
        _ => {}
    }
    None
}
