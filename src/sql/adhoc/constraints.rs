//! What a condition says of one column, in a form that can narrow a scan.

use std::slice::from_ref;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_expr::{BinaryExpr, Case, Expr, Operator};

use super::columns::{Columns, Origin};
use super::node::{Subquery, Test};
use crate::plan::ColumnId;
use crate::sql::binding::call::{Body, Call, SORTABLE};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed};
use crate::sql::graph::column_id;

/// How many places a number of this type has, if it is packed as an integer.
fn places(ty: &DataType) -> Option<i8> {
    match ty {
        DataType::Int32 | DataType::Int64 => Some(0),
        DataType::Decimal128(_, scale) => Some(*scale),
        _ => None,
    }
}

/// The column whose packed values are those of the expression, if there is one. It is never of a nested type.
pub fn packed_column(columns: &Columns, expr: &Expr) -> Option<ColumnId> {
    match expr {
        Expr::Cast(cast) => {
            let id = packed_column(columns, &cast.expr)?;
            let from = columns.ty(id);
            let to = cast.field.data_type();
            (from == to || places(from).is_some_and(|from| places(to) == Some(from))).then_some(id)
        }
        _ if let Some((call, [only])) = Call::of(expr) => {
            let is_same = matches!(call.body, Body::Identity)
                || (call.name == SORTABLE && call.operands == [call.result.clone()]);
            packed_column(columns, only).filter(|_| is_same)
        }
        _ => columns.as_row_column(expr).filter(|&id| !columns.ty(id).is_nested()),
    }
}

/// The two sides of `a = b`.
pub fn equality(expr: &Expr) -> Option<[&Expr; 2]> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some([left, right]),
        _ => None,
    }
}

/// Whether a condition holds in just the rows in which one column has one packed value.
pub fn equates_column(columns: &Columns, condition: &Expr) -> bool {
    let is_column_and_value =
        |column: &Expr, value: &Expr| packed_column(columns, column).is_some() && columns.read_by(value).is_empty();
    equality(condition)
        .is_some_and(|[left, right]| is_column_and_value(left, right) || is_column_and_value(right, left))
}

/// What a column's value is in every row for which a condition is true. None of the expressions reads a row.
#[derive(Clone)]
pub enum Implied {
    OneOf(Vec<Expr>),
    ElementOf(Expr),
    InSubquery(Arc<Subquery>),
    Above(Expr, bool),
    /// Like the last, it says whether the value itself is included.
    Below(Expr, bool),
    Like(Expr),
    IsNull,
    IsNotNull,
}

impl Implied {
    pub fn is_equality(&self) -> bool {
        matches!(self, Self::OneOf(_) | Self::ElementOf(_) | Self::InSubquery(_) | Self::IsNull)
    }

    pub fn rules_out_null(&self) -> bool {
        !matches!(self, Self::IsNull)
    }

    pub fn compile(self, columns: &Columns) -> Result<Test> {
        let scalar = |expr: Expr| columns.compile(&expr, &[]);
        Ok(match self {
            Self::OneOf(values) => Test::OneOf(columns.compile_all(&values, &[])?),
            Self::ElementOf(array) => Test::ElementOf(scalar(array)?),
            Self::InSubquery(subquery) => Test::InSubquery(subquery),
            Self::Above(value, is_inclusive) => Test::Above { value: scalar(value)?, is_inclusive },
            Self::Below(value, is_inclusive) => Test::Below { value: scalar(value)?, is_inclusive },
            Self::Like(pattern) => Test::Like(scalar(pattern)?),
            Self::IsNull => Test::IsNull,
            Self::IsNotNull => Test::IsNotNull,
        })
    }

    fn compared(op: Operator, value: Expr) -> Option<Self> {
        Some(match op {
            Operator::Eq => Self::OneOf(vec![value]),
            Operator::Gt | Operator::GtEq => Self::Above(value, op == Operator::GtEq),
            Operator::Lt | Operator::LtEq => Self::Below(value, op == Operator::LtEq),
            _ => return None,
        })
    }

    /// What holds wherever one of the two does.
    fn or(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::OneOf(first), Self::OneOf(second)) => Self::OneOf([&first[..], second].concat()),
            (Self::Above(value, _), Self::OneOf(values)) | (Self::OneOf(values), Self::Above(value, _))
                if values == from_ref(value) =>
            {
                Self::Above(value.clone(), true)
            }
            (Self::Below(value, _), Self::OneOf(values)) | (Self::OneOf(values), Self::Below(value, _))
                if values == from_ref(value) =>
            {
                Self::Below(value.clone(), true)
            }
            _ => return None,
        })
    }
}

/// For `column op value`, in either order.
fn of_comparison(columns: &Columns, left: &Expr, op: Operator, right: &Expr) -> Option<(ColumnId, Implied)> {
    let is_value = |expr: &Expr| columns.read_by(expr).is_empty();
    let (column, op, value) = if is_value(left) { (right, op.swap()?, left) } else { (left, op, right) };
    let value = is_value(value).then(|| value.clone())?;
    if let Some(id) = packed_column(columns, column) {
        return Some((id, Implied::compared(op, value)?));
    }
    // A date that is compared with an instant. That instant's own day is always read.
    let Expr::Cast(cast) = column else { return None };
    let id = packed_column(columns, &cast.expr).filter(|&id| *columns.ty(id) == DataType::Date32)?;
    let day = Typed::new(value, SqlType::Timestamp)
        .cast(&SqlType::Date)
        .ok()
        .filter(|_| *cast.field.data_type() == SqlType::Timestamp.arrow())?;
    Some((id, Implied::compared(or_equal(op), day.expr)?))
}

fn or_equal(op: Operator) -> Operator {
    match op {
        Operator::Gt => Operator::GtEq,
        Operator::Lt => Operator::LtEq,
        other => other,
    }
}

/// `(a, b) > (x, y)` has become a `CASE` whose first branch compares `a` with `x`, unless they are equal.
fn of_row_comparison(columns: &Columns, case: &Case) -> Option<(ColumnId, Implied)> {
    let (when, then) = case.when_then_expr.first().filter(|_| case.expr.is_none())?;
    let (Expr::IsNotTrue(test), Expr::BinaryExpr(BinaryExpr { left, op, right })) = (&**when, &**then) else {
        return None;
    };
    let is_order = matches!(op, Operator::Gt | Operator::GtEq | Operator::Lt | Operator::LtEq);
    (is_order && equality(test)? == [&**left, &**right]).then(|| of_comparison(columns, left, or_equal(*op), right))?
}

pub fn implied(columns: &Columns, condition: &Expr) -> Vec<(ColumnId, Implied)> {
    let is_value = |expr: &Expr| columns.read_by(expr).is_empty();
    let of = |expr: &Expr, implied: Implied| Vec::from_iter(packed_column(columns, expr).map(|id| (id, implied)));
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            [implied(columns, left), implied(columns, right)].concat()
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            let others = implied(columns, right);
            let with_other = |(id, test): (ColumnId, Implied)| {
                others.iter().filter(|(other, _)| *other == id).find_map(|(_, other)| Some((id, test.or(other)?)))
            };
            implied(columns, left).into_iter().filter_map(with_other).collect()
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => Vec::from_iter(of_comparison(columns, left, *op, right)),
        Expr::Between(between) if !between.negated => {
            let bounds = [(Operator::GtEq, &between.low), (Operator::LtEq, &between.high)];
            bounds.into_iter().filter_map(|(op, bound)| of_comparison(columns, &between.expr, op, bound)).collect()
        }
        Expr::Case(case) => Vec::from_iter(of_row_comparison(columns, case)),
        Expr::InList(test) if !test.negated && test.list.iter().all(is_value) => {
            of(&test.expr, Implied::OneOf(test.list.clone()))
        }
        Expr::Like(like) if !like.negated && !like.case_insensitive && is_value(&like.pattern) => {
            of(&like.expr, Implied::Like(Expr::clone(&like.pattern)))
        }
        Expr::IsNull(operand) => of(operand, Implied::IsNull),
        Expr::IsNotNull(operand) => of(operand, Implied::IsNotNull),
        _ => match (Call::of(condition), column_id(condition).map(|id| columns.origin(id))) {
            (Some((Call { body: Body::Identity, .. }, [inner])), _) => implied(columns, inner),
            (Some((Call { name: "ANY", .. }, [value, Expr::Literal(op, _), array])), _)
                if op.try_as_str() == Some(Some("=")) && is_value(array) =>
            {
                of(value, Implied::ElementOf(array.clone()))
            }
            (_, Some(Origin::Subquery { subquery, captures, sought: Some(sought) })) if captures.is_empty() => {
                of(sought, Implied::InSubquery(subquery.clone()))
            }
            _ => Vec::new(),
        },
    }
}
