//! Writes every operator, cast and special form as a call, so that the registry binds them all.

use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, Interval, TrimWhereField, UnaryOperator, Value,
    VisitMut, VisitorMut,
};

use super::build::{arguments_of, call, null, number, text};

pub fn rewrite(tree: &mut impl VisitMut) {
    _ = tree.visit(&mut CallWriter);
}

/// The name of the call that an operator becomes, and whether its result is then negated.
pub fn name_of(operator: &BinaryOperator) -> Option<(&'static str, bool)> {
    use BinaryOperator as B;
    let name = match operator {
        B::Plus => "+",
        B::Minus => "-",
        B::Multiply => "*",
        B::Divide => "/",
        B::Modulo => "%",
        B::BitwiseXor => "^",
        B::StringConcat => "||",
        B::Eq => "=",
        B::NotEq => "<>",
        B::Lt => "<",
        B::LtEq => "<=",
        B::Gt => ">",
        B::GtEq => ">=",
        B::Spaceship => "IS NOT DISTINCT FROM",
        B::And => "AND",
        B::Or => "OR",
        B::BitwiseAnd => "&",
        B::BitwiseOr => "|",
        B::PGBitwiseXor => "#",
        B::PGBitwiseShiftLeft => "<<",
        B::PGBitwiseShiftRight => ">>",
        B::PGRegexMatch | B::PGRegexNotMatch => "~",
        B::PGRegexIMatch | B::PGRegexNotIMatch => "~*",
        B::PGLikeMatch | B::PGNotLikeMatch => "LIKE",
        B::PGILikeMatch | B::PGNotILikeMatch => "ILIKE",
        B::PGStartsWith => "starts_with",
        B::AtArrow => "@>",
        B::ArrowAt => "<@",
        B::PGOverlap => "&&",
        B::Overlaps => "OVERLAPS",
        B::Arrow => "->",
        B::LongArrow => "->>",
        B::HashArrow => "#>",
        B::HashLongArrow => "#>>",
        B::HashMinus => "#-",
        B::Question => "?",
        B::QuestionPipe => "?|",
        B::QuestionAnd => "?&",
        _ => return None,
    };
    Some((name, matches!(operator, B::PGRegexNotMatch | B::PGRegexNotIMatch | B::PGNotLikeMatch | B::PGNotILikeMatch)))
}

fn not_if(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { call("NOT", [expr]) } else { expr }
}

/// A number or a quoted text, with its sign.
pub fn literal_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(literal) if let Value::Number(digits, _) = &literal.value => Some(digits.clone()),
        Expr::Value(literal) => literal.value.clone().into_string(),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", literal_text(expr)?)),
        _ => None,
    }
}

fn is_number(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(literal) if matches!(literal.value, Value::Number(..)))
}

fn interval(Interval { value, leading_field, last_field, .. }: Interval) -> Expr {
    let unit = |field: Option<DateTimeField>| text(&field.map(|field| field.to_string()).unwrap_or_default());
    call("INTERVAL", [text(&literal_text(&value).unwrap_or_default()), unit(leading_field), unit(last_field)])
}

fn pattern_match(name: &str, is_negated: bool, operands: [Option<Box<Expr>>; 3]) -> Expr {
    not_if(is_negated, call(name, operands.into_iter().flatten().map(|operand| *operand)))
}

fn as_call(expr: Expr) -> Expr {
    match expr {
        Expr::Value(literal) if matches!(&literal.value, Value::Number(digits, _) if digits.contains(['e', 'E'])) => {
            call("EXPONENT", [text(&literal.to_string())])
        }
        Expr::BinaryOp { left, op: BinaryOperator::Overlaps, right } => {
            let periods = [&left, &right].map(|period| arguments_of(period, "struct").unwrap_or_default());
            call("OVERLAPS", periods.concat().into_iter().cloned())
        }
        Expr::BinaryOp { left, op, right } => {
            let (name, is_negated) = name_of(&op).unwrap_or(("?", false));
            not_if(is_negated, call(name, [*left, *right]))
        }
        // The least `bigint` has no opposite.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: ref operand } if is_number(operand) => expr,
        Expr::UnaryOp { op, expr } => call(&op.to_string(), [*expr]),
        Expr::IsNull(operand) => call("IS NULL", [*operand]),
        Expr::IsNotNull(operand) => call("IS NOT NULL", [*operand]),
        Expr::IsTrue(operand) => call("IS TRUE", [*operand]),
        Expr::IsNotTrue(operand) => call("IS NOT TRUE", [*operand]),
        Expr::IsFalse(operand) => call("IS FALSE", [*operand]),
        Expr::IsNotFalse(operand) => call("IS NOT FALSE", [*operand]),
        Expr::IsUnknown(operand) => call("IS UNKNOWN", [*operand]),
        Expr::IsNotUnknown(operand) => call("IS NOT UNKNOWN", [*operand]),
        Expr::IsJson { expr, kind, negated, .. } => {
            not_if(negated, call("IS JSON", [*expr, text(&kind.map(|kind| kind.to_string()).unwrap_or_default())]))
        }
        Expr::IsDistinctFrom(left, right) => call("IS DISTINCT FROM", [*left, *right]),
        Expr::IsNotDistinctFrom(left, right) => call("IS NOT DISTINCT FROM", [*left, *right]),
        Expr::InList { expr, list, negated } => {
            call(if negated { "NOT IN" } else { "IN" }, [*expr].into_iter().chain(list))
        }
        Expr::Between { expr, negated, low, high } => {
            call(if negated { "NOT BETWEEN" } else { "BETWEEN" }, [*expr, *low, *high])
        }
        Expr::AnyOp { left, compare_op, right, .. } => call("ANY", [*left, text(&compare_op.to_string()), *right]),
        Expr::AllOp { left, compare_op, right } => call("ALL", [*left, text(&compare_op.to_string()), *right]),
        Expr::Like { negated, expr, pattern, escape_char, .. } => {
            pattern_match("LIKE", negated, [Some(expr), Some(pattern), escape_char])
        }
        Expr::ILike { negated, expr, pattern, escape_char, .. } => {
            pattern_match("ILIKE", negated, [Some(expr), Some(pattern), escape_char])
        }
        Expr::SimilarTo { negated, expr, pattern, escape_char } => {
            let escape = escape_char.unwrap_or_else(|| Box::new(text("\\")));
            pattern_match("SIMILAR TO", negated, [Some(expr), Some(pattern), Some(escape)])
        }
        Expr::Case { operand, conditions, else_result, .. } => {
            let name = if operand.is_some() { "CASE OF" } else { "CASE" };
            let branches = conditions.into_iter().flat_map(|branch| [branch.condition, branch.result]);
            let otherwise = else_result.map_or_else(null, |result| *result);
            call(name, operand.into_iter().map(|operand| *operand).chain(branches).chain([otherwise]))
        }
        Expr::Cast { kind, expr, data_type, .. } => {
            let name = if matches!(kind, CastKind::TryCast | CastKind::SafeCast) { "TRY_CAST" } else { "CAST" };
            call(name, [*expr, text(&data_type.to_string())])
        }
        Expr::TypedString(typed) => call("CAST", [Expr::Value(typed.value), text(&typed.data_type.to_string())]),
        Expr::Interval(written) => interval(written),
        other => special_function(other),
    }
}

/// Functions and constructors that have a syntax of their own.
fn special_function(expr: Expr) -> Expr {
    let present = |parts: Vec<Option<Box<Expr>>>| parts.into_iter().flatten().map(|part| *part);
    match expr {
        Expr::AtTimeZone { timestamp, time_zone } => call("timezone", [*time_zone, *timestamp]),
        Expr::Extract { field, expr, .. } => call("EXTRACT", [text(field.to_string().trim_matches('\'')), *expr]),
        Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => call("ceil", [*expr]),
        Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => call("floor", [*expr]),
        Expr::Position { expr, r#in } => call("position", [*r#in, *expr]),
        Expr::Substring { expr, substring_from, substring_for, shorthand, .. } => {
            let start = substring_from.unwrap_or_else(|| Box::new(number(1)));
            call(if shorthand { "substr" } else { "substring" }, present(vec![Some(expr), Some(start), substring_for]))
        }
        Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
            call("overlay", present(vec![Some(expr), Some(overlay_what), Some(overlay_from), overlay_for]))
        }
        Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                Some(TrimWhereField::Both) | None => "btrim",
            };
            call(name, present(vec![Some(expr), trim_what]).chain(trim_characters.unwrap_or_default()))
        }
        Expr::Array(array) => call("make_array", array.elem),
        Expr::Tuple(values) | Expr::Struct { values, .. } => call("struct", values),
        Expr::Map(map) => {
            let (keys, values): (Vec<_>, Vec<_>) =
                map.entries.into_iter().map(|entry| (*entry.key, *entry.value)).unzip();
            call("MAP", [call("make_array", keys), call("make_array", values)])
        }
        other => other,
    }
}

struct CallWriter;

impl VisitorMut for CallWriter {
    type Break = ();

    /// An interval's value is text, even where it is written as a number.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Interval(written) = expr
            && let Some(value) = literal_text(&written.value)
        {
            *written.value = text(&value);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        *expr = as_call(std::mem::replace(expr, null()));
        ControlFlow::Continue(())
    }
}
