//! Comparisons of two times, however they are written, as "one less the other is at least so much".

use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, Operator};

use crate::row::Type;
use crate::sql::binding::call::{CAST, CUT_FRACTION, Call, SORTABLE, UNCUT_MICROS};

const DAY_MICROS: i128 = 86_400_000_000;
/// No length is taken past this, in microseconds, so sums of a few cannot overflow.
const CENTURY: i128 = 100 * 366 * DAY_MICROS;

/// `later - earlier >= at_least`, in microseconds.
pub struct Difference {
    pub later: Expr,
    pub earlier: Expr,
    pub at_least: i64,
}

/// Timestamps to add, timestamps to subtract, and a constant.
#[derive(Default)]
struct Sum<'a> {
    added: Vec<&'a Expr>,
    subtracted: Vec<&'a Expr>,
    micros: i128,
}

impl<'a> Sum<'a> {
    /// Fails on an interval that has no fixed length, such as a month.
    fn add(&mut self, expr: &'a Expr, is_negated: bool, schema: &DFSchema) -> Option<()> {
        let ty = expr.get_type(schema).ok()?;
        match Call::of(expr).map(|(call, operands)| (call.name, operands)) {
            // No expression is left to carry the correction, so the length is the one that was written.
            None if let Expr::Literal(_, Some(metadata)) = expr
                && metadata.inner().contains_key(CUT_FRACTION) =>
            {
                self.add_constant(metadata.inner().get(UNCUT_MICROS)?.parse().ok()?, is_negated);
            }
            None if let Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(length)), _) = expr
                && length.months == 0 =>
            {
                let micros = i128::from(length.days) * DAY_MICROS + i128::from(length.nanoseconds / 1000);
                self.add_constant(micros, is_negated);
            }
            None if let Expr::Cast(cast) = expr
                && cast.expr.get_type(schema).ok()? == ty =>
            {
                self.add(&cast.expr, is_negated, schema)?;
            }
            Some((CAST, [value])) if value.get_type(schema).ok()? == ty => self.add(value, is_negated, schema)?,
            Some((SORTABLE, [length])) => self.add(length, is_negated, schema)?,
            Some(("-", [length])) => self.add(length, !is_negated, schema)?,
            Some((sign @ ("+" | "-"), [left, right])) => {
                let mut operands = Self::default();
                let is_right_negated = is_negated != (sign == "-");
                let is_linear = operands.add(left, is_negated, schema).is_some()
                    && operands.add(right, is_right_negated, schema).is_some();
                if is_linear {
                    self.added.extend(operands.added);
                    self.subtracted.extend(operands.subtracted);
                    self.micros += operands.micros;
                } else if ty == Type::Timestamp.arrow() {
                    self.add_timestamp(expr, is_negated);
                } else {
                    return None;
                }
            }
            _ if ty == Type::Timestamp.arrow() => self.add_timestamp(expr, is_negated),
            _ => return None,
        }
        Some(())
    }

    fn add_timestamp(&mut self, expr: &'a Expr, is_negated: bool) {
        if is_negated {
            self.subtracted.push(expr);
        } else {
            self.added.push(expr);
        }
    }

    fn add_constant(&mut self, micros: i128, is_negated: bool) {
        self.micros += if is_negated { -micros } else { micros };
    }

    fn constant(&self) -> Option<i64> {
        (self.micros.abs() <= CENTURY).then_some(self.micros as i64)
    }
}

/// An interval of fixed length, in microseconds.
pub fn fixed_length(expr: &Expr) -> Option<i64> {
    let mut sum = Sum::default();
    sum.add(expr, false, &DFSchema::empty())?;
    if sum.added.is_empty() && sum.subtracted.is_empty() { sum.constant() } else { None }
}

/// All that a condition says, if that is one or two differences.
pub fn differences(condition: &Expr, schema: &DFSchema) -> Option<Vec<Difference>> {
    let exceeds = |greater, lesser, is_strict: bool| {
        let mut sum = Sum::default();
        sum.add(greater, false, schema)?;
        sum.add(lesser, true, schema)?;
        let ([later], [earlier]) = (&sum.added[..], &sum.subtracted[..]) else { return None };
        let at_least = i64::from(is_strict) - sum.constant()?;
        Some(Difference { later: Expr::clone(later), earlier: Expr::clone(earlier), at_least })
    };
    Some(match condition {
        Expr::Between(between) if !between.negated => {
            vec![exceeds(&between.expr, &between.low, false)?, exceeds(&between.high, &between.expr, false)?]
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => vec![match op {
            Operator::Gt | Operator::GtEq => exceeds(left, right, *op == Operator::Gt)?,
            Operator::Lt | Operator::LtEq => exceeds(right, left, *op == Operator::Lt)?,
            _ => return None,
        }],
        _ => return None,
    })
}
