//! Arithmetic and bit operations on numbers.

use datafusion_expr::binary::BinaryTypeCoercer;
use datafusion_expr::{Expr, Operator, binary_expr};

use crate::plan::Effect;
use crate::row::Type;
use crate::sql::binding::kernel::{Kernel, kernel};
use crate::sql::binding::library;
use crate::sql::binding::parameters::Numeric;
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, apply, mismatch, signature};
use crate::sql::binding::unify::{common_type, literal_beside};

/// A product with more places than this leaves too few whole digits in a decimal.
const MAX_PRODUCT_SCALE: u8 = 22;

/// One operand is a number, and the other a number or a literal.
pub fn takes(left: &Typed, right: &Typed) -> bool {
    let fits = |value: &Typed| value.ty.is_number() || value.ty == SqlType::Unknown;
    fits(left) && fits(right) && (left.ty.is_number() || right.ty.is_number())
}

fn with_typed_literal(value: Typed, other: &Typed) -> Result<Typed> {
    if value.ty == SqlType::Unknown { Ok(literal_beside(value, &other.ty)?.with_kind(other.kind)) } else { Ok(value) }
}

pub fn binary(name: &'static str, operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    let left = with_typed_literal(left, &right)?;
    let right = with_typed_literal(right, &left)?;
    let written = signature(name, [&left.ty, &right.ty]);
    let kind = left.kind.max(right.kind);
    let held = common_type(&left.ty, &right.ty).ok_or_else(|| mismatch(name, &[left.clone(), right.clone()]))?;
    let is_whole = held.is_integer() && (operator != Operator::Divide || kind <= Some(NumberKind::BigInt));
    if is_whole
        && kind == Some(NumberKind::Double)
        && let Some(double) = left.as_whole_double().combined(operator, right.as_whole_double())
    {
        let integer = if double.can_be_rounded() && held == SqlType::BigInt {
            Typed::new(double.expr.clone(), SqlType::Double).cast(&held)?
        } else {
            in_arrow(operator, left.cast(&held)?, right.cast(&held)?)?
        };
        return Ok(integer.with_whole_double(double));
    }
    if is_whole || held == SqlType::Double {
        return Ok(in_arrow(operator, left.cast(&held)?, right.cast(&held)?)?.with_kind(kind));
    }
    if kind == Some(NumberKind::Double) {
        let value = in_arrow(operator, left.cast(&SqlType::Double)?, right.cast(&SqlType::Double)?)?;
        return value.corrected(written, Effect::Type);
    }
    if let Some((left_digits, right_digits)) = left.ty.digits().zip(right.ty.digits())
        && fits_decimal(operator, left_digits, right_digits)
    {
        let left = left.cast(&SqlType::decimal(left_digits.0, left_digits.1))?;
        let right = right.cast(&SqlType::decimal(right_digits.0, right_digits.1))?;
        return in_arrow(operator, left, right);
    }
    let kernel: Kernel = match operator {
        Operator::Plus => kernel!((left: Numeric, right: Numeric) -> Numeric, left.add(&right)?),
        Operator::Minus => kernel!((left: Numeric, right: Numeric) -> Numeric, left.subtract(&right)?),
        Operator::Multiply => kernel!((left: Numeric, right: Numeric) -> Numeric, left.multiply(&right)?),
        Operator::Divide => kernel!((left: Numeric, right: Numeric) -> Numeric, left.divide(&right)?),
        _ => kernel!((left: Numeric, right: Numeric) -> Numeric, left.remainder(&right)?),
    };
    let operands = vec![left.cast(&SqlType::Numeric)?, right.cast(&SqlType::Numeric)?];
    apply(name, SqlType::Numeric, kernel).changed(Effect::Type).to(operands)
}

/// Whether the result has one scale for all rows, and that leaves it room. Each operand is its whole digits and its scale.
fn fits_decimal(operator: Operator, left: (u8, u8), right: (u8, u8)) -> bool {
    let scale = left.1 + right.1;
    match operator {
        Operator::Divide => false,
        Operator::Multiply => scale <= MAX_PRODUCT_SCALE || left.0 + right.0 + scale < Type::MAX_PRECISION,
        _ => true,
    }
}

fn in_arrow(operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    let result = BinaryTypeCoercer::new(&left.ty.arrow(), &operator, &right.ty.arrow()).get_result_type()?;
    let ty = SqlType::holding(&result).unwrap_or(left.ty);
    Typed::computed(binary_expr(left.expr, operator, right.expr), ty)
}

pub fn bitwise(name: &'static str, operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    let is_whole = |value: &Typed| value.ty.is_integer() || value.ty == SqlType::Unknown;
    if !takes(&left, &right) || !is_whole(&left) || !is_whole(&right) {
        return Err(mismatch(name, &[left, right]));
    }
    // The last release read `a | b & c` as `a | (b & c)`.
    let is_regrouped = matches!(&left.expr, Expr::BinaryExpr(inner) if inner.op == Operator::BitwiseOr);
    let value = binary(name, operator, left, right)?;
    if is_regrouped && operator == Operator::BitwiseAnd {
        value.corrected("| before &".to_owned(), Effect::Values)
    } else {
        Ok(value)
    }
}

pub fn negate(value: Typed) -> Result<Typed> {
    let kind = value.kind;
    let is_whole_double = value.ty.is_integer() && kind == Some(NumberKind::Double);
    let whole_double = is_whole_double.then(|| Box::new(value.as_whole_double().negated()));
    let negated = match value.ty {
        SqlType::Numeric => {
            apply("-", SqlType::Numeric, kernel!((value: Numeric) -> Numeric, value.negated())).to(vec![value])
        }
        // Only a subtraction is checked for overflow.
        SqlType::Int | SqlType::BigInt => in_arrow(Operator::Minus, Typed::integer(0).cast(&value.ty)?, value),
        _ => Typed::computed(Expr::Negative(Box::new(value.expr)), value.ty),
    };
    Ok(Typed { kind, whole_double, ..negated? })
}

pub fn abs(value: Typed) -> Result<Typed> {
    let kind = value.kind;
    let magnitude = match value.ty {
        SqlType::Numeric => {
            apply("abs", SqlType::Numeric, kernel!((value: Numeric) -> Numeric, value.abs())).to(vec![value])
        }
        _ => library::call("abs", vec![value]),
    };
    Ok(magnitude?.with_kind(kind))
}
