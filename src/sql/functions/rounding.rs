//! `round`, `trunc`, `floor` and `ceil`. A decimal's halves go away from zero, and a double's to the even neighbour.

use crate::plan::Effect;
use crate::row::Type;
use crate::sql::binding::kernel::{Kernel, kernel};
use crate::sql::binding::library;
use crate::sql::binding::parameters::{BigInt, Decimal, Double, Numeric};
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, apply, mismatch, signature};
use crate::values::numeric::{Rounding, round_decimal};

/// With more places than this, a decimal would have too few whole digits.
const MAX_FIXED_PLACES: i64 = 20;

/// A kernel in which the constant `$how` is the rounding that the function's name means.
macro_rules! by_name {
    ($name:expr, $how:ident => $kernel:expr) => {
        match $name {
            "round" => by_name!(@with $how = Rounding::HalfAway, $kernel),
            "trunc" => by_name!(@with $how = Rounding::TowardZero, $kernel),
            "floor" => by_name!(@with $how = Rounding::Floor, $kernel),
            _ => by_name!(@with $how = Rounding::Ceiling, $kernel),
        }
    };
    (@with $how:ident = $rounding:expr, $kernel:expr) => {{
        const $how: Rounding = $rounding;
        let kernel: Kernel = $kernel;
        kernel
    }};
}

pub fn bind(name: &'static str, arguments: Vec<Typed>) -> Result<Typed> {
    let is_number = |value: &Typed| value.ty.is_number() || value.ty == SqlType::Unknown;
    let is_count = |value: &Typed| value.ty.is_integer() || value.ty == SqlType::Unknown;
    match &arguments[..] {
        [value] if is_number(value) => to_whole(name, value.clone()),
        [value, places] if is_number(value) && is_count(places) && matches!(name, "round" | "trunc") => {
            to_places(name, value.clone(), places.clone().cast(&SqlType::BigInt)?)
        }
        _ => Err(mismatch(name, &arguments)),
    }
}

fn to_whole(name: &'static str, value: Typed) -> Result<Typed> {
    let is_numeric = value.kind == Some(NumberKind::Numeric);
    let kind = Some(if is_numeric { NumberKind::Numeric } else { NumberKind::Double });
    match value.ty {
        SqlType::Decimal { .. } | SqlType::Numeric => return to_places(name, value, Typed::integer(0)),
        // PostgreSQL rounds an integer as a double, which holds any `int`.
        SqlType::Int | SqlType::BigInt if name == "round" && value.kind != Some(NumberKind::BigInt) => {
            return Ok(value.with_kind(kind));
        }
        // Such as a sum of `bigint`s, which a double may not hold.
        SqlType::Int | SqlType::BigInt if is_numeric => {
            return value.corrected(signature(name, [&SqlType::Numeric]), Effect::Type);
        }
        _ => {}
    }
    let (kernel, effect): (Kernel, _) = match name {
        "round" if is_numeric => (kernel!((value: Double) -> Double, value.round()), None),
        "round" if value.ty.is_integer() => (kernel!((value: Double) -> Double, value), Some(Effect::Type)),
        "round" => (kernel!((value: Double) -> Double, value.round_ties_even()), Some(Effect::Values)),
        "trunc" => (kernel!((value: Double) -> Double, value.trunc()), None),
        "floor" => (kernel!((value: Double) -> Double, value.floor()), None),
        _ => (kernel!((value: Double) -> Double, value.ceil()), None),
    };
    Ok(apply(name, SqlType::Double, kernel).changed(effect).to(vec![value.cast(&SqlType::Double)?])?.with_kind(kind))
}

fn to_places(name: &'static str, value: Typed, places: Typed) -> Result<Typed> {
    if value.ty == SqlType::Double {
        return double_to_places(name, value, places);
    }
    let fixed_places = places.constant_integer().filter(|places| *places <= MAX_FIXED_PLACES);
    let fixed_scale = fixed_places.map(|places| places.max(0) as u8);
    if let Some((digits, scale)) = value.ty.digits().zip(fixed_scale) {
        return decimal_to_places(name, value, digits, places, scale);
    }
    let kernel = by_name!(name, HOW => kernel!((value: Numeric, places: BigInt) -> Numeric, value.round(places, HOW)?));
    let arguments = vec![value.cast(&SqlType::Numeric)?, places];
    let rounded = apply(name, SqlType::Numeric, kernel).changed(Effect::Type).to(arguments)?;
    match fixed_scale {
        Some(scale) if !rounded.is_approximate => rounded.cast(&SqlType::decimal(Type::MAX_PRECISION, scale)),
        _ => Ok(rounded),
    }
}

/// `digits` are the value's whole digits and its scale.
fn decimal_to_places(name: &'static str, value: Typed, digits: (u8, u8), places: Typed, scale: u8) -> Result<Typed> {
    let (whole_digits, own_scale) = digits;
    let own_type = value.ty.clone();
    let written = signature(name, [&own_type, &SqlType::Int]);
    let least_whole_digits = if name == "round" { (whole_digits + own_scale).saturating_sub(scale) } else { 0 };
    let result = SqlType::decimal(least_whole_digits.max(whole_digits + 1), scale);
    let kernel = by_name!(name, HOW => {
        kernel!((value: Decimal, places: BigInt) -> Decimal, round_decimal(value.0, value.1, places, HOW)?)
    });
    let mut rounded =
        apply(name, result, kernel).to(vec![value.cast(&SqlType::decimal(whole_digits, own_scale))?, places])?;
    if name == "round" && own_type.is_integer() && scale == 0 {
        rounded = rounded.cast(&own_type)?.with_kind(Some(NumberKind::Numeric));
    }
    // The last release never gave more places than it was given, and its `trunc` kept them all.
    let is_retyped = scale > own_scale || name == "trunc" && (scale != own_scale || own_type.is_integer());
    if is_retyped { rounded.corrected(written, Effect::Type) } else { Ok(rounded) }
}

fn double_to_places(name: &'static str, value: Typed, places: Typed) -> Result<Typed> {
    // PostgreSQL has no such function of a double.
    if value.kind != Some(NumberKind::Numeric) {
        return library::call(name, vec![value, places]);
    }
    let kernel = by_name!(name, HOW => {
        kernel!((value: Double, places: BigInt) -> Numeric, Numeric::from_double_exactly(value)?.round(places, HOW)?)
    });
    let rounded = apply(name, SqlType::Numeric, kernel).changed(Effect::Values).to(vec![value, places])?;
    Ok(Typed { is_approximate: true, ..rounded })
}
