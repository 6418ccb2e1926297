//! The aggregates' names and types.

use crate::plan::Function;
use crate::row::Type;
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, mismatch};

/// How many more decimal places an average has than its argument.
const AVERAGE_PLACES: u8 = 4;

/// Each is one of the engine's functions.
const AGGREGATES: [(&str, Function); 19] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("avg", Function::Avg),
    ("mean", Function::Avg),
    ("min", Function::Min),
    ("max", Function::Max),
    ("stddev", Function::Stddev { sample: true }),
    ("stddev_samp", Function::Stddev { sample: true }),
    ("stddev_pop", Function::Stddev { sample: false }),
    ("var", Function::Variance { sample: true }),
    ("variance", Function::Variance { sample: true }),
    ("var_samp", Function::Variance { sample: true }),
    ("var_pop", Function::Variance { sample: false }),
    ("bool_and", Function::BoolAnd),
    ("every", Function::BoolAnd),
    ("bool_or", Function::BoolOr),
    ("array_agg", Function::ArrayAgg),
    ("first_value", Function::First),
    ("last_value", Function::Last),
];

/// They take WITHIN GROUP.
pub const ORDERED_SETS: [&str; 3] = ["percentile_cont", "percentile_disc", "mode"];

/// The binder makes these of others.
const COMPOSED: [&str; 26] = [
    "any_value",
    "arg_min",
    "arg_max",
    "min_by",
    "max_by",
    "string_agg",
    "json_agg",
    "jsonb_agg",
    "json_object_agg",
    "jsonb_object_agg",
    "median",
    "approx_percentile",
    "approx_count_distinct",
    "approx_distinct",
    "corr",
    "covar_pop",
    "covar_samp",
    "regr_avgx",
    "regr_avgy",
    "regr_count",
    "regr_intercept",
    "regr_r2",
    "regr_slope",
    "regr_sxx",
    "regr_sxy",
    "regr_syy",
];

/// They are no aggregates, and need OVER.
pub const WINDOW_FUNCTIONS: [&str; 9] =
    ["row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead", "nth_value"];

pub fn names() -> impl Iterator<Item = &'static str> {
    AGGREGATES.iter().map(|(name, _)| *name).chain(ORDERED_SETS).chain(COMPOSED)
}

pub fn is_known(name: &str) -> bool {
    names().any(|known| known == name)
}

pub fn find(name: &str) -> Option<Function> {
    AGGREGATES.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
}

/// The type of a call, and the kind of number that PostgreSQL's is.
pub fn result(name: &str, function: Function, argument: Option<&Typed>) -> Result<(SqlType, Option<NumberKind>)> {
    let Some(argument) = argument else { return Ok((SqlType::BigInt, Some(NumberKind::BigInt))) };
    if !function.is_summed() && function != Function::ArrayAgg {
        return Ok((argument.ty.clone(), argument.kind));
    }
    let held = argument.ty.column_type().and_then(|ty| result_type(function, ty)).map(SqlType::from);
    let held = held.ok_or_else(|| mismatch(name, std::slice::from_ref(argument)))?;
    let kind = match (function, argument.kind) {
        (Function::Count | Function::ArrayAgg | Function::Covariance { .. }, _)
        | (Function::Sum, Some(NumberKind::Int)) => held.number_kind(),
        (_, kind) => kind.map(|kind| kind.max(NumberKind::Numeric)),
    };
    Ok((held, kind))
}

fn result_type(function: Function, argument: Type) -> Option<Type> {
    Some(match (function, argument) {
        (Function::Count, _) | (Function::Sum, Type::Int | Type::BigInt) => Type::BigInt,
        (Function::Sum, Type::Decimal { scale, .. }) => Type::Decimal { precision: Type::MAX_PRECISION, scale },
        (Function::Avg, Type::Decimal { precision, scale }) => {
            let widen = |digits: u8| (digits + AVERAGE_PLACES).min(Type::MAX_PRECISION);
            Type::Decimal { precision: widen(precision), scale: widen(scale) }
        }
        (Function::Sum | Function::Avg | Function::Variance { .. } | Function::Stddev { .. }, ty) if ty.is_number() => {
            Type::Double
        }
        (Function::Covariance { .. }, _) => Type::Double,
        (Function::BoolAnd | Function::BoolOr, Type::Boolean) => Type::Boolean,
        (Function::ArrayAgg, ty) => Type::Array(Box::new(ty)),
        _ => return None,
    })
}
