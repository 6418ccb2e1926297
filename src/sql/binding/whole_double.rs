//! Numbers that are doubles in PostgreSQL, and integers in a view's column: the whole fields of `date_part`.
//!
//! Integer arithmetic gives the same values, except that a double is rounded beyond 2^53 and has a negative zero. So each
//! such number is also kept as a double, which is used wherever that could show.

use arrow::datatypes::DataType;
use datafusion_expr::{Expr, Operator, binary_expr, cast};

use super::sql_type::SqlType;

/// A double holds every integer up to this.
const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// From here on, a double's text has an exponent.
const PLAIN_TEXT: f64 = 1e15;

#[derive(Clone, Debug)]
pub struct WholeDouble {
    pub expr: Expr,
    /// Its magnitude is at most this.
    limit: f64,
    /// Whether it, or anything that it is computed from, can be negative.
    is_signed: bool,
    can_be_negative_zero: bool,
}

impl WholeDouble {
    /// `integer` is from 0 to `limit`.
    pub fn up_to(integer: Expr, limit: f64) -> Self {
        let expr = cast(integer, DataType::Float64);
        Self { expr, limit, is_signed: false, can_be_negative_zero: false }
    }

    /// `constant` is the integer's value, if it has only one.
    pub fn of(integer: Expr, ty: &SqlType, constant: Option<i64>) -> Self {
        let least = if *ty == SqlType::Int { i32::MIN.into() } else { i64::MIN };
        let extreme = constant.unwrap_or(least);
        Self { is_signed: extreme < 0, ..Self::up_to(integer, extreme.unsigned_abs() as f64) }
    }

    /// `None` for an operator that PostgreSQL lacks for doubles, or whose result is not whole.
    pub fn combined(self, operator: Operator, other: Self) -> Option<Self> {
        let is_signed = self.is_signed || other.is_signed;
        let (limit, can_be_negative_zero) = match operator {
            Operator::Plus => (self.limit + other.limit, self.can_be_negative_zero && other.can_be_negative_zero),
            Operator::Minus => (self.limit + other.limit, self.can_be_negative_zero),
            Operator::Multiply => (self.limit * other.limit, is_signed),
            _ => return None,
        };
        let is_signed = is_signed || operator == Operator::Minus;
        Some(Self { expr: binary_expr(self.expr, operator, other.expr), limit, is_signed, can_be_negative_zero })
    }

    pub fn negated(self) -> Self {
        Self { expr: Expr::Negative(Box::new(self.expr)), is_signed: true, can_be_negative_zero: true, ..self }
    }

    pub fn can_be_rounded(&self) -> bool {
        self.limit > EXACT
    }

    /// Whether it can differ from the integer at all.
    pub fn can_differ(&self) -> bool {
        self.can_be_rounded() || self.can_be_negative_zero
    }

    pub fn has_text_of_integer(&self) -> bool {
        self.limit < PLAIN_TEXT && !self.can_be_negative_zero
    }
}
