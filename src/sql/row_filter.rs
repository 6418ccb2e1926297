//! The `where` of a listing: columns compared with literals.

use std::ops::ControlFlow;

use arrow::datatypes::Schema;
use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value, visit_expressions};

use super::binder::bind_expression;
use super::binding::physical;
use super::logical::Variable;
use super::syntax::expansion::planned_size;
use super::syntax::{parse, simplify};
use super::{Problem, limits};
use crate::plan::Expression;
use crate::row::{Column, Type, find_name};

const MAX_BYTES: usize = 16 << 10;
/// More than fits in that many bytes, unless operands are repeated.
const MAX_PLANNED_SIZE: usize = 10_000;
/// For all patterns together. Matching takes time in proportion to a pattern's length times the text's.
const MAX_PATTERN_BYTES: usize = 1024;

pub struct RowFilter {
    pub predicate: Expression,
    /// Conditions that every matching row meets, as (column, comparison, literal). They can narrow a scan.
    pub implied: Vec<(usize, Comparison, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    AtLeast,
    AtMost,
    StartsWith,
    IsNull,
}

impl RowFilter {
    pub fn compile(text: &str, columns: &[Column]) -> Result<Self, String> {
        let explain = |problems: Vec<Problem>| {
            problems.iter().map(|p| format!("{} ({})", p.message, p.hint)).collect::<Vec<_>>().join("; ")
        };
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes"));
        }
        let mut expr = parse::expression(text).map_err(explain)?;
        if let ControlFlow::Break(part) = visit_expressions(&expr, only_comparisons) {
            return Err(format!("`{part:.60}` is not a comparison of columns with literals; compute it in the view"));
        }
        if planned_size(&expr) > MAX_PLANNED_SIZE {
            return Err(format!(
                "it comes to more than {MAX_PLANNED_SIZE} parts, as BETWEEN and IN repeat their operands"
            ));
        }
        check_patterns(&expr)?;
        let mut implied = Vec::new();
        gather(&expr, columns, &mut implied);

        limits::reset_constant_bytes();
        simplify(&mut expr);
        let plan = || -> Result<Expression, Problem> {
            let logical = bind_expression(&expr, columns)?;
            if logical.ty != Type::Boolean.into() {
                return Err(Problem::new("it is not a condition", "compare a column with a value"));
            }
            let fields =
                columns.iter().enumerate().map(|(place, column)| column.field().with_name(Variable(place).name()));
            physical::compile(logical.expr, "where", Schema::new(Vec::from_iter(fields)), &Type::Boolean)
        };
        Ok(Self { predicate: plan().map_err(|problem| explain(vec![problem]))?, implied })
    }
}

/// No functions and no arithmetic, so that a request cannot ask for unbounded work per row.
fn only_comparisons(expr: &Expr) -> ControlFlow<String> {
    use BinaryOperator as B;
    match expr {
        Expr::BinaryOp { op: B::And | B::Or | B::Eq | B::NotEq | B::Lt | B::LtEq | B::Gt | B::GtEq, .. }
        | Expr::UnaryOp { op: UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus, .. }
        | Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::CompoundFieldAccess { .. }
        | Expr::Value(_)
        | Expr::TypedString(_)
        | Expr::Cast { .. }
        | Expr::Nested(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::InList { .. }
        | Expr::Between { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. } => ControlFlow::Continue(()),
        other => ControlFlow::Break(other.to_string()),
    }
}

fn check_patterns(expr: &Expr) -> Result<(), String> {
    let mut bytes = 0;
    let checked = visit_expressions(expr, |part| {
        let (Expr::Like { pattern, .. } | Expr::ILike { pattern, .. }) = part else { return ControlFlow::Continue(()) };
        // A pattern that is in a column is checked row by row, in `bounded`.
        bytes += matching_bytes(&pattern.to_string(), matches!(part, Expr::Like { .. }));
        if bytes > MAX_PATTERN_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if checked.is_break() {
        return Err(format!("its patterns with wildcards inside have over {MAX_PATTERN_BYTES} bytes"));
    }
    Ok(())
}

/// A plain search for a prefix, a suffix or a part takes no longer for being long.
fn matching_bytes(quoted: &str, minds_case: bool) -> usize {
    let has_wildcard_inside = quoted.trim_matches('\'').trim_matches('%').contains(['%', '_', '\\']);
    if minds_case && !has_wildcard_inside { 0 } else { quoted.len() }
}

/// Finds the comparisons of a column with a literal that `expr` implies.
fn gather(expr: &Expr, columns: &[Column], implied: &mut Vec<(usize, Comparison, String)>) {
    let column = |expr: &Expr| match expr {
        Expr::Identifier(name) => find_name(columns.iter().map(|column| column.name.as_str()), &name.value),
        _ => None,
    };
    let compare = |left: &Expr, comparison, right: &Expr| {
        let column = column(left)?;
        Some((column, comparison, literal(right, &columns[column].ty)?))
    };
    match expr {
        Expr::Nested(inner) => gather(inner, columns, implied),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            gather(left, columns, implied);
            gather(right, columns, implied);
        }
        Expr::BinaryOp { left, op, right } => {
            let (forward, backward) = match op {
                BinaryOperator::Eq => (Comparison::Equal, Comparison::Equal),
                BinaryOperator::Gt | BinaryOperator::GtEq => (Comparison::AtLeast, Comparison::AtMost),
                BinaryOperator::Lt | BinaryOperator::LtEq => (Comparison::AtMost, Comparison::AtLeast),
                _ => return,
            };
            implied.extend(compare(left, forward, right).or_else(|| compare(right, backward, left)));
        }
        Expr::Between { expr, negated: false, low, high } => {
            implied.extend(compare(expr, Comparison::AtLeast, low));
            implied.extend(compare(expr, Comparison::AtMost, high));
        }
        Expr::Like { negated: false, any: false, expr, pattern, escape_char: None } => {
            if let Some((column, comparison, mut pattern)) = compare(expr, Comparison::StartsWith, pattern) {
                pattern.truncate(pattern.find(['%', '_', '\\']).unwrap_or(pattern.len()));
                implied.push((column, comparison, pattern));
            }
        }
        Expr::IsNull(inner) => {
            if let Some(column) = column(inner) {
                implied.push((column, Comparison::IsNull, String::new()));
            }
        }
        _ => {}
    }
}

/// A literal's text, if SQL compares it as a value of type `ty`.
fn literal(expr: &Expr, ty: &Type) -> Option<String> {
    let is_calendar = matches!(ty, Type::Date | Type::Time | Type::Timestamp);
    match expr {
        Expr::Value(literal) => match &literal.value {
            Value::Number(digits, _) if ty.is_number() && !digits.contains(['e', 'E']) => Some(digits.clone()),
            Value::SingleQuotedString(text) if *ty == Type::Text || is_calendar && text.contains(['-', ':']) => {
                Some(text.clone())
            }
            Value::Boolean(value) if *ty == Type::Boolean => Some(value.to_string()),
            _ => None,
        },
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if ty.is_number() => Some(format!("-{}", literal(expr, ty)?)),
        Expr::TypedString(typed)
            if is_calendar && typed.data_type.to_string().eq_ignore_ascii_case(&ty.to_string()) =>
        {
            literal(&Expr::Value(typed.value.clone()), ty)
        }
        _ => None,
    }
}
