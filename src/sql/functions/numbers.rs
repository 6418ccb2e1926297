//! Mathematical functions.

use crate::plan::Effect::{Type as Retyped, Values};
use crate::sql::binding::casts::narrow;
use crate::sql::binding::kernel::Result;
use crate::sql::binding::overloads::{Overload, overload};
use crate::sql::binding::parameters::{BigInt, Double, Int, Numeric, Parsed, Text};
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::values::numeric::{NumberTemplate, double_width_bucket};

const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;
/// Of one double.
const FROM_LIBRARY: [&str; 19] = [
    "sqrt", "cbrt", "exp", "ln", "log2", "log10", "sin", "cos", "tan", "cot", "asin", "acos", "atan", "sinh", "cosh",
    "tanh", "radians", "signum", "isnan",
];

pub fn overloads() -> Vec<Overload> {
    let mut all = Vec::from(FROM_LIBRARY.map(|name| Overload::of_library(name, &[SqlType::Double])));
    all.extend([
        Overload::of_library("pi", &[]),
        Overload::of_library("atan2", &[SqlType::Double, SqlType::Double]),
        Overload::of_library("nanvl", &[SqlType::Double, SqlType::Double]),
        Overload::of_library("power", &[SqlType::Double, SqlType::Double]),
        Overload::of_library("log", &[SqlType::Double, SqlType::Double]).last_resort(),
        Overload::of_library("factorial", &[SqlType::BigInt]).of_kind(NumberKind::Numeric),
        overload!("^", (base: Double, exponent: Double) -> Double, base.powf(exponent)).changed(Retyped),
        overload!("log", (value: Double) -> Double, value.log10()).changed(Values),
        overload!("degrees", (value: Double) -> Double, value / RADIANS_PER_DEGREE).changed(Values),
        overload!("asinh", (value: Double) -> Double, if value.abs() > HUGE { log_of_twice(value.abs()).copysign(value) } else { value.asinh() }),
        overload!("acosh", (value: Double) -> Double, if value > HUGE { log_of_twice(value) } else { value.acosh() }),
        // The library's formula loses digits near -1, but not near 1.
        overload!("atanh", (value: Double) -> Double, value.abs().atanh().copysign(value)),
        overload!("sign", (value: Double) -> Double, if value == 0.0 || value.is_nan() { 0.0 } else { value.signum() }),
        overload!("sign", (value: Numeric) -> Numeric, value.sign()),
        overload!("div", (left: Numeric, right: Numeric) -> Numeric, left.divide_whole(&right)?),
        overload!("scale", (value: Numeric) -> Int, value.scale()),
        overload!("trim_scale", (value: Numeric) -> Numeric, value.trim_scale()),
        overload!("gcd", (left: Numeric, right: Numeric) -> Numeric, left.gcd(&right)?).changed(Retyped),
        overload!("lcm", (left: Numeric, right: Numeric) -> Numeric, left.lcm(&right)?).changed(Retyped),
        overload!("width_bucket", (value: Double, low: Double, high: Double, count: Int) -> Int,
            double_width_bucket(value, low, high, count)?),
        overload!("width_bucket", (value: Numeric, low: Numeric, high: Numeric, count: Int) -> Int,
            Numeric::width_bucket(&value, &low, &high, count)?),
        overload!("to_char", (value: BigInt, template: Parsed<NumberTemplate>) -> Text,
            template.write(&Numeric::from_decimal(value.into(), 0))?.as_str()),
        overload!("to_char", (value: Numeric, template: Parsed<NumberTemplate>) -> Text, template.write(&value)?.as_str()),
        overload!("to_char", (value: Double, template: Parsed<NumberTemplate>) -> Text, template.write_double(value)?.as_str()),
    ]);
    all.extend(of_integers());
    all.extend(approximate().map(|overload| overload.approximate().changed(Values)));
    all
}

fn of_integers() -> [Overload; 12] {
    [
        Overload::of_library("gcd", &[SqlType::Int, SqlType::Int]).of_kind(NumberKind::Int),
        Overload::of_library("gcd", &[SqlType::BigInt, SqlType::BigInt]),
        Overload::of_library("lcm", &[SqlType::Int, SqlType::Int]).of_kind(NumberKind::Int),
        Overload::of_library("lcm", &[SqlType::BigInt, SqlType::BigInt]),
        overload!("<<", (value: Int, bits: BigInt) -> Int, value.wrapping_shl(shift(bits)?)).changed(Values),
        overload!("<<", (value: BigInt, bits: BigInt) -> BigInt, value.wrapping_shl(shift(bits)?)),
        overload!(">>", (value: Int, bits: BigInt) -> Int, value.wrapping_shr(shift(bits)?)).changed(Values),
        overload!(">>", (value: BigInt, bits: BigInt) -> BigInt, value.wrapping_shr(shift(bits)?)),
        overload!("~", (value: Int) -> Int, !value),
        overload!("~", (value: BigInt) -> BigInt, !value),
        overload!("to_hex", (value: Int) -> Text, format!("{value:x}").as_str()).changed(Values),
        overload!("to_hex", (value: BigInt) -> Text, format!("{value:x}").as_str()),
    ]
}

/// As in PostgreSQL, only its low bits count.
fn shift(bits: i64) -> Result<u32> {
    narrow::<i32>(bits.into(), "int").map(i32::cast_unsigned)
}

fn approximate() -> [Overload; 8] {
    [
        overload!("sqrt", (value: Numeric) -> Numeric, value.sqrt()?),
        overload!("exp", (value: Numeric) -> Numeric, value.exp()?),
        overload!("ln", (value: Numeric) -> Numeric, value.ln()?),
        overload!("log", (value: Numeric) -> Numeric, Numeric::log(&Numeric::from_decimal(10, 0), &value)?),
        overload!("log10", (value: Numeric) -> Numeric, Numeric::log(&Numeric::from_decimal(10, 0), &value)?),
        overload!("log", (base: Numeric, value: Numeric) -> Numeric, Numeric::log(&base, &value)?),
        overload!("power", (base: Numeric, exponent: Numeric) -> Numeric, base.power(&exponent)?),
        overload!("^", (base: Numeric, exponent: Numeric) -> Numeric, base.power(&exponent)?),
    ]
}

/// Past this, the library's `asinh` and `acosh` overflow on their way. Both are then the logarithm of twice the value.
const HUGE: f64 = f64::MAX / 4.0;

fn log_of_twice(value: f64) -> f64 {
    value.ln() + std::f64::consts::LN_2
}
