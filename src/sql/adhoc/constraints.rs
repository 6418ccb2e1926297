//! What a condition says of one column, in a form that can narrow a scan.

use arrow::datatypes::DataType;
use datafusion_expr::{BinaryExpr, Expr, Operator};

use super::columns::{Columns, Origin};
use super::node::Test;
use crate::plan::ColumnId;
use crate::sql::binding::call::{Body, Call, SORTABLE};
use crate::sql::binding::typed::Result;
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
            let (from, to) = (columns.ty(id), cast.field.data_type());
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

/// What every row meets for which `condition` is true. The tests' values are still expressions.
pub enum Implied<'a> {
    OneOf(Vec<&'a Expr>),
    ElementOf(&'a Expr),
    Compared(Operator, &'a Expr),
    Like(&'a Expr),
    Other(Test),
}

impl Implied<'_> {
    pub fn is_equality(&self) -> bool {
        matches!(self, Self::OneOf(_) | Self::ElementOf(_) | Self::Other(Test::InSubquery(_) | Test::IsNull))
    }

    pub fn compile(self, columns: &Columns) -> Result<Test> {
        let scalar = |expr: &Expr| columns.compile(expr, &[]);
        Ok(match self {
            Self::OneOf(values) => Test::OneOf(values.into_iter().map(scalar).collect::<Result<_>>()?),
            Self::ElementOf(array) => Test::ElementOf(scalar(array)?),
            Self::Compared(op @ (Operator::Gt | Operator::GtEq), value) => {
                Test::Above { value: scalar(value)?, is_inclusive: op == Operator::GtEq }
            }
            Self::Compared(op, value) => Test::Below { value: scalar(value)?, is_inclusive: op == Operator::LtEq },
            Self::Like(pattern) => Test::Like(scalar(pattern)?),
            Self::Other(test) => test,
        })
    }
}

pub fn implied<'a>(columns: &Columns, condition: &'a Expr) -> Vec<(ColumnId, Implied<'a>)> {
    let is_value = |expr: &Expr| columns.read_by(expr).is_empty();
    let of = |expr: &Expr, implied: Implied<'a>| Vec::from_iter(packed_column(columns, expr).map(|id| (id, implied)));
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            match (implied(columns, left).pop(), implied(columns, right).pop()) {
                (Some((id, Implied::OneOf(first))), Some((other, Implied::OneOf(second)))) if id == other => {
                    vec![(id, Implied::OneOf([first, second].concat()))]
                }
                _ => Vec::new(),
            }
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (column, op, value) = if is_value(left) { (right, op.swap(), left) } else { (left, Some(*op), right) };
            match op.filter(|_| is_value(value)) {
                Some(Operator::Eq) => of(column, Implied::OneOf(vec![value])),
                Some(op @ (Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)) => {
                    of(column, Implied::Compared(op, value))
                }
                _ => Vec::new(),
            }
        }
        Expr::Between(between) if !between.negated => {
            let bounds = [(Operator::GtEq, &*between.low), (Operator::LtEq, &*between.high)];
            let known = bounds.into_iter().filter(|(_, value)| is_value(value));
            known.flat_map(|(op, value)| of(&between.expr, Implied::Compared(op, value))).collect()
        }
        Expr::InList(test) if !test.negated && test.list.iter().all(is_value) => {
            of(&test.expr, Implied::OneOf(test.list.iter().collect()))
        }
        Expr::Like(like) if !like.negated && !like.case_insensitive && is_value(&like.pattern) => {
            of(&like.expr, Implied::Like(&like.pattern))
        }
        Expr::IsNull(operand) => of(operand, Implied::Other(Test::IsNull)),
        Expr::IsNotNull(operand) => of(operand, Implied::Other(Test::IsNotNull)),
        _ if let Some((call, [value, Expr::Literal(op, _), array])) = Call::of(condition) => {
            let is_membership = call.name == "ANY" && op.try_as_str() == Some(Some("="));
            if is_membership && is_value(array) { of(value, Implied::ElementOf(array)) } else { Vec::new() }
        }
        _ => match column_id(condition).map(|id| columns.origin(id)) {
            Some(Origin::Subquery { subquery, captures, sought: Some(sought) }) if captures.is_empty() => {
                of(sought, Implied::Other(Test::InSubquery(subquery.clone())))
            }
            _ => Vec::new(),
        },
    }
}
