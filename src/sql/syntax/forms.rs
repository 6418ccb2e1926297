//! Forms of expression that parse, and that we refuse or warn of.

use std::ops::ControlFlow;

use sqlparser::ast::{
    AccessExpr, BinaryOperator, CeilFloorKind, DataType, DateTimeField, Expr, Spanned, Subscript, Visit,
    visit_expressions,
};

use super::build::arguments_of;
use super::calls::{literal_text, name_of};
use super::grammar::symmetric_bound;
use crate::sql::Problem;

const SEE_MANUAL: &str = "see docs/expressions.md for what an expression can use";

/// For one node, whatever is beneath it.
pub fn refusal(expr: &Expr) -> Option<Problem> {
    use BinaryOperator as B;
    let (what, hint) = match expr {
        Expr::BinaryOp { op, .. } if name_of(op).is_none() => (format!("the operator `{op}`"), SEE_MANUAL),
        Expr::AnyOp { compare_op: op, .. } | Expr::AllOp { compare_op: op, .. }
            if !matches!(op, B::Eq | B::NotEq | B::Lt | B::LtEq | B::Gt | B::GtEq) =>
        {
            (format!("`{op}` with ANY or ALL"), "join the comparisons with OR or AND")
        }
        Expr::Like { any: true, .. } | Expr::ILike { any: true, .. } => {
            ("`LIKE ANY`".to_owned(), "join the patterns with OR")
        }
        Expr::Cast { format: Some(_), .. } => ("`CAST` with FORMAT".to_owned(), "use `to_char` or `to_timestamp`"),
        Expr::Interval(written) if literal_text(&written.value).is_none() => {
            ("an INTERVAL of an expression".to_owned(), "multiply, as in `n * INTERVAL '1 minute'`")
        }
        Expr::Interval(written) if written.leading_precision.or(written.fractional_seconds_precision).is_some() => {
            ("an INTERVAL with a precision".to_owned(), "leave the precision out")
        }
        Expr::Ceil { field, .. } | Expr::Floor { field, .. }
            if *field != CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) =>
        {
            ("`floor` or `ceil` to a unit or to places".to_owned(), "use `date_trunc`, `round` or `trunc`")
        }
        Expr::CompoundFieldAccess { access_chain, .. } if access_chain.iter().any(has_stride) => {
            ("a slice with a stride".to_owned(), "use `array_slice`")
        }
        Expr::RLike { .. } => ("`RLIKE` or `REGEXP`".to_owned(), "write `~`"),
        Expr::Collate { collation, .. } if collation.to_string() == "\"C\"" => return None,
        Expr::Collate { .. } => {
            ("`COLLATE`".to_owned(), "text is ordered by its bytes; compare `lower(x)` to ignore case")
        }
        Expr::Prefixed { .. } if symmetric_bound(expr).is_some() => return None,
        Expr::Struct { fields, .. } if fields.is_empty() => return None,
        Expr::Struct { .. }
        | Expr::Prefixed { .. }
        | Expr::JsonAccess { .. }
        | Expr::IsJson { unique_keys: Some(_), .. }
        | Expr::IsNormalized { .. }
        | Expr::InUnnest { .. }
        | Expr::Convert { .. }
        | Expr::MatchAgainst { .. }
        | Expr::OuterJoin(_)
        | Expr::Prior(_)
        | Expr::Lambda(_)
        | Expr::MemberOf(_) => (format!("`{:.60}`", expr.to_string()), SEE_MANUAL),
        _ => return None,
    };
    Some(Problem::unsupported(&what, hint).at(expr.span()))
}

fn has_stride(access: &AccessExpr) -> bool {
    matches!(access, AccessExpr::Subscript(Subscript::Slice { stride: Some(_), .. }))
}

/// What is right, and is rarely what was meant.
pub fn warnings(tree: &impl Visit) -> Vec<Problem> {
    let mut warnings = Vec::new();
    _ = visit_expressions(tree, |expr| {
        if let Expr::Cast { expr: operand, data_type: DataType::Date, .. } = expr
            && let Some([_, at, zone]) = arguments_of(operand, "date_trunc").as_deref()
        {
            let message =
                "this casts an instant to its date in UTC, which east of Greenwich is the day before the local one";
            warnings.push(Problem::new(
                message,
                format!("for the local date, write CAST({at} AT TIME ZONE {zone} AS date)"),
            ));
        }
        ControlFlow::<()>::Continue(())
    });
    warnings
}
