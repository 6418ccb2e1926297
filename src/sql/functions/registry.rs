//! Binds a call by its name. Operators and other syntax come here as calls too, named by their symbols or in capitals.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use datafusion_expr::{Expr, Operator};

pub use super::conditions::{compare, condition};
use super::{
    arithmetic, arrays, conditions, json, numbers, patterns, rounding, series, texts, time_formats, times,
    written_casts,
};
use crate::plan::Effect;
use crate::sql::binding::call::NVL;
use crate::sql::binding::casts::OnFailure;
use crate::sql::binding::overloads::{Overload, resolve};
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, mismatch, signature, types};
use crate::sql::binding::unify::{Scales, coalesce, first_not_null};
use crate::sql::{Problem, limits};

/// It marks a test of rows that has been written out field by field. The last release took them for structs.
pub const BY_FIELDS: &str = "(by fields)";

const ALIASES: [(&str, &str); 17] = [
    ("regexp_split_to_table", "regexp_split_to_array"),
    ("string_to_table", "string_to_array"),
    ("length", "character_length"),
    ("char_length", "character_length"),
    ("trim", "btrim"),
    ("position", "strpos"),
    ("instr", "strpos"),
    ("pow", "power"),
    ("ceiling", "ceil"),
    ("ifnull", NVL),
    ("datepart", "date_part"),
    ("datetrunc", "date_trunc"),
    ("date_format", "to_char"),
    ("array_concat", "array_cat"),
    ("array_contains", "array_has"),
    ("array_join", "array_to_string"),
    ("row", "struct"),
];

/// The functions that have a rule of their own, and no fixed parameters.
const WITH_RULES: [&str; 27] = [
    "abs",
    "mod",
    "round",
    "trunc",
    "floor",
    "ceil",
    "coalesce",
    NVL,
    "nullif",
    "greatest",
    "least",
    "num_nulls",
    "num_nonnulls",
    "concat",
    "concat_ws",
    "format",
    "date_part",
    "date",
    "make_array",
    "cardinality",
    "array_to_string",
    "struct",
    "named_struct",
    "map",
    "map_keys",
    "map_values",
    "map_entries",
];

const MAX_PATTERNS: usize = 16;

const ARITHMETIC: [(&str, Operator); 5] = [
    ("+", Operator::Plus),
    ("-", Operator::Minus),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Modulo),
];
const BITWISE: [(&str, Operator); 3] =
    [("&", Operator::BitwiseAnd), ("|", Operator::BitwiseOr), ("#", Operator::BitwiseXor)];
const COMPARISONS: [(&str, Operator); 8] = [
    ("=", Operator::Eq),
    ("<>", Operator::NotEq),
    ("<", Operator::Lt),
    ("<=", Operator::LtEq),
    (">", Operator::Gt),
    (">=", Operator::GtEq),
    ("IS DISTINCT FROM", Operator::IsDistinctFrom),
    ("IS NOT DISTINCT FROM", Operator::IsNotDistinctFrom),
];

static OVERLOADS: LazyLock<BTreeMap<&str, Vec<Overload>>> = LazyLock::new(|| {
    let mut by_name: BTreeMap<&str, Vec<Overload>> = BTreeMap::new();
    let groups = [
        numbers::overloads(),
        texts::overloads(),
        patterns::overloads(),
        times::overloads(),
        time_formats::overloads(),
    ];
    for overload in groups.into_iter().flatten() {
        by_name.entry(overload.name).or_default().push(overload);
    }
    by_name
});

/// Of the functions that a query can call.
pub fn names() -> impl Iterator<Item = &'static str> {
    let all = OVERLOADS
        .keys()
        .copied()
        .chain(arrays::names())
        .chain(json::names())
        .chain(WITH_RULES)
        .chain(ALIASES.map(|(alias, _)| alias));
    all.filter(|name| name.starts_with(char::is_lowercase) && !["overlaps", "slice", "array_element"].contains(name))
}

/// Whether a function gives a row for each element of the array that it is bound to.
pub fn gives_rows(name: &str) -> bool {
    let endings = ["_to_table", "_array_elements", "_array_elements_text", "_object_keys", "_each", "_each_text"];
    matches!(name, "generate_series" | "jsonb_path_query") || endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether a call gives text that shows how many places its arguments have. `last` is its last argument, if that is quoted.
pub fn shows_scales(name: &str, last: Option<&str>) -> bool {
    let is_text_type =
        |type_name: &str| ["TEXT", "VARCHAR", "STRING", "VARYING"].iter().any(|text| type_name.contains(text));
    matches!(name, "||" | "concat" | "concat_ws" | "format" | "scale")
        || matches!(
            name,
            "to_json"
                | "to_jsonb"
                | "json_build_array"
                | "jsonb_build_array"
                | "json_build_object"
                | "jsonb_build_object"
        )
        || name.ends_with("CAST") && last.is_some_and(is_text_type)
}

pub fn bind(written: &str, arguments: Vec<Typed>, scales: Scales) -> Result<Typed> {
    if written == "date_format"
        && arguments.last().and_then(Typed::constant_text).is_some_and(|pattern| !pattern.contains('%'))
    {
        let hint = "write `to_char(at, 'YYYY-MM-DD HH24:MI:SS')`; Java's patterns mean something else there";
        return Err(Problem::new("`date_format` takes only patterns such as `%Y-%m-%d`", hint));
    }
    let name = ALIASES.iter().find(|(alias, _)| *alias == written).map_or(written, |(_, usual)| usual);
    let value = by_usual_name(name, arguments, scales).map_err(|mut problem| {
        problem.message = problem.message.replacen(&format!("`{name}`"), &format!("`{written}`"), 1);
        problem
    })?;
    if let Some(ty) = value.ty.column_type() {
        limits::check_type(&ty)?;
    }
    Ok(value)
}

fn by_usual_name(name: &str, mut arguments: Vec<Typed>, scales: Scales) -> Result<Typed> {
    match name {
        _ if json::takes(name, &arguments) => json::bind(name, arguments),
        "generate_series"
            if arguments
                .iter()
                .any(|value| value.ty.is_timestamp() || matches!(value.ty, SqlType::Date | SqlType::Interval)) =>
        {
            series::of_times(arguments)
        }
        _ if let Some(name) = WITH_RULES.into_iter().find(|known| *known == name) => by_rule(name, arguments, scales),
        _ if name.starts_with(char::is_lowercase) => function(name, arguments),
        "CASE" => conditions::case(None, arguments, scales),
        "CASE OF" => conditions::case(Some(arguments.remove(0)), arguments, scales),
        _ => operator(name, arguments),
    }
}

fn by_rule(name: &'static str, arguments: Vec<Typed>, scales: Scales) -> Result<Typed> {
    match (name, &arguments[..]) {
        ("abs", [value]) if value.ty.is_number() => arithmetic::abs(value.clone()),
        ("abs", [value]) if value.ty == SqlType::Unknown => arithmetic::abs(value.clone().cast(&SqlType::Double)?),
        ("mod", [left, right]) if arithmetic::takes(left, right) => operator("%", arguments),
        ("round" | "trunc" | "floor" | "ceil", _) => rounding::bind(name, arguments),
        ("coalesce", _) => coalesce(arguments, scales),
        (NVL, _) => first_not_null(name, arguments, scales),
        ("nullif", [_, _]) | ("greatest" | "least", _) => conditions::choose(name, arguments, scales),
        ("num_nulls", _) => conditions::count_nulls(name, arguments, Expr::IsNull),
        ("num_nonnulls", _) => conditions::count_nulls(name, arguments, Expr::IsNotNull),
        ("concat" | "concat_ws", _) => texts::concat(name, arguments),
        ("format", _) => texts::format(arguments),
        ("date_part", [unit, value]) => times::field(name, unit.clone(), value.clone()),
        ("date", [value]) => value.clone().cast(&SqlType::Date),
        ("make_array", _) => arrays::make_array(arguments),
        ("array_to_string", _) => arrays::join(arguments),
        ("cardinality", [value]) if value.ty == SqlType::Unknown => {
            by_rule(name, vec![value.clone().cast(&SqlType::array_of(SqlType::Text))?], scales)
        }
        ("cardinality", _) => Ok(arrays::of_stored(name, arguments)?.with_kind(Some(NumberKind::Int))),
        ("map", [keys, _]) if keys.ty.element().is_some_and(|key| !matches!(key, SqlType::Text | SqlType::Unknown)) => {
            Err(Problem::new("a map's keys must be text", "quote them, or cast them to `text`"))
        }
        ("struct" | "named_struct" | "map" | "map_keys" | "map_values" | "map_entries", _) => {
            arrays::of_stored(name, arguments)
        }
        _ => Err(mismatch(name, &arguments)),
    }
}

fn function(name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    if name == "array_cat" && arguments.len() > 2 {
        let first = arguments.remove(0);
        return arguments.into_iter().try_fold(first, |joined, next| arrays::bind(name, vec![joined, next]));
    }
    if name == "character_length" && matches!(&arguments[..], [value] if value.ty != SqlType::Bytes) {
        arguments = vec![arguments.remove(0).cast(&SqlType::Text)?];
    }
    if name.starts_with("to_") && name != "to_char" && (3..=MAX_PATTERNS + 1).contains(&arguments.len()) {
        return with_first_fitting_pattern(name, arguments);
    }
    if arrays::names().any(|known| known == name) {
        let value = arrays::bind(name, arguments)?;
        // It gave one array where PostgreSQL gives rows.
        return if name == "generate_series" { value.corrected(name.to_owned(), Effect::Type) } else { Ok(value) };
    }
    with_fixed_parameters(name, patterns::with_defaults(name, arguments), OnFailure::Fail)
}

fn with_fixed_parameters(name: &str, arguments: Vec<Typed>, on_failure: OnFailure) -> Result<Typed> {
    let changed =
        has_changed_constant(name, &arguments).then(|| signature(name, types(&arguments).map(as_text_if_unknown)));
    let value = resolve(name, OVERLOADS.get(name).map_or(&[], Vec::as_slice), arguments, on_failure)?;
    match changed {
        Some(function) => value.corrected(function, Effect::Values),
        None => Ok(value),
    }
}

fn as_text_if_unknown(ty: &SqlType) -> &SqlType {
    if *ty == SqlType::Unknown { &SqlType::Text } else { ty }
}

/// `to_timestamp(text, pattern, pattern, ...)` and its like.
fn with_first_fitting_pattern(name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    let patterns = arguments.split_off(1);
    let last = patterns.len() - 1;
    let mut tries = Vec::new();
    for (place, pattern) in patterns.into_iter().enumerate() {
        let on_failure = if place == last { OnFailure::Fail } else { OnFailure::GiveNull };
        tries.push(with_fixed_parameters(name, vec![arguments[0].clone(), pattern], on_failure)?);
    }
    coalesce(tries, Scales::Padded)
}

/// Whether a call's pattern, format or zone is one for which the last release gave another result.
fn has_changed_constant(name: &str, arguments: &[Typed]) -> bool {
    match (name, arguments) {
        _ if patterns::RELEASED.contains(&name) => !patterns::is_unchanged(name, arguments),
        ("encode", [_, format]) => format.constant_text() != Some("hex"),
        // From the end, a delimiter that overlaps itself split otherwise.
        ("split_part", [_, delimiter, index]) => {
            index.constant_integer().is_none_or(|index| index < 0)
                && delimiter.constant_text().is_none_or(|text| text.len() > 1)
        }
        ("timezone", [_, day]) if day.ty == SqlType::Date => true,
        // Abbreviations such as CET had summer time.
        ("date_trunc", [_, _, zone]) | ("timezone", [zone, _]) => zone
            .constant_text()
            .is_some_and(|zone| ["CET", "EET", "MET", "WET"].iter().any(|name| name.eq_ignore_ascii_case(zone))),
        (_, [value, format]) if name.starts_with("to_") && !value.ty.is_number() => {
            !format.constant_text().is_some_and(|pattern| time_formats::is_unchanged(name, pattern))
        }
        _ => false,
    }
}

fn overloaded(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    with_fixed_parameters(name, arguments, OnFailure::Fail)
}

fn operator(name: &str, operands: Vec<Typed>) -> Result<Typed> {
    let text = |place: usize| operands.get(place).and_then(Typed::constant_text).unwrap_or_default();
    match (name, &operands[..]) {
        ("BETWEEN" | "NOT BETWEEN", _) => conditions::between(operands, name != "BETWEEN"),
        ("IN" | "NOT IN", _) => conditions::in_list(operands, name != "IN"),
        ("LIKE" | "ILIKE", _) => patterns::like(operands, name == "ILIKE"),
        ("SIMILAR TO", _) => patterns::similar(operands),
        ("~", [_, _]) => patterns::matches("~", operands),
        ("~*", _) => patterns::matches("~*", operands),
        ("@>" | "<@" | "&&" | "ANY" | "ALL", _) => arrays::bind(name, operands),
        ("[:]", _) => arrays::bind("slice", operands),
        ("INTERVAL", _) => times::interval_literal(text(0), text(1), text(2)),
        ("CAST", [value, _]) => written_casts::bind(value.clone(), text(1), OnFailure::Fail),
        ("TRY_CAST", [value, _]) => written_casts::bind(value.clone(), text(1), OnFailure::GiveNull),
        ("OVERLAPS", [start, end, other_start, other_end]) => {
            let end_of = |start: &Typed, end: &Typed| match end.ty {
                SqlType::Interval => overloaded("+", vec![start.clone(), end.clone()]),
                _ => Ok(end.clone()),
            };
            overloaded(
                "overlaps",
                vec![start.clone(), end_of(start, end)?, other_start.clone(), end_of(other_start, other_end)?],
            )
        }
        _ => match <[Typed; 2]>::try_from(operands) {
            Ok([left, right]) => binary(name, left, right),
            Err(mut operands) if operands.len() == 1 => unary(name, operands.remove(0)),
            Err(operands) => Err(mismatch(name, &operands)),
        },
    }
}

fn is_null(value: &Typed) -> bool {
    value.ty == SqlType::Unknown && value.is_untyped()
}

fn unary(name: &str, value: Typed) -> Result<Typed> {
    match name {
        "-" if value.ty.is_number() => arithmetic::negate(value),
        "+" if value.ty.is_number() => Ok(value),
        "-" | "+" if is_null(&value) => Ok(value),
        "+" if value.ty == SqlType::Unknown => value.cast(&SqlType::Double),
        // In standard SQL an exponent makes a literal approximate. In PostgreSQL it is a numeric all the same.
        "EXPONENT" => Ok(value.cast(&SqlType::Double)?.with_kind(Some(NumberKind::Numeric))),
        BY_FIELDS => value.corrected("a comparison of rows".to_owned(), Effect::Values),

        "NOT" => conditions::test(name, Expr::Not, value),
        "IS TRUE" => conditions::test(name, Expr::IsTrue, value),
        "IS NOT TRUE" => conditions::test(name, Expr::IsNotTrue, value),
        "IS FALSE" => conditions::test(name, Expr::IsFalse, value),
        "IS NOT FALSE" => conditions::test(name, Expr::IsNotFalse, value),
        "IS UNKNOWN" => conditions::test(name, Expr::IsNull, value),
        "IS NOT UNKNOWN" => conditions::test(name, Expr::IsNotNull, value),
        "IS NULL" => conditions::null_test(Expr::IsNull, value),
        "IS NOT NULL" => conditions::null_test(Expr::IsNotNull, value),
        _ => overloaded(name, vec![value]),
    }
}

fn binary(name: &str, left: Typed, right: Typed) -> Result<Typed> {
    let find = |operators: &[(&'static str, Operator)]| operators.iter().copied().find(|(known, _)| *known == name);
    match name {
        "AND" => conditions::logic(name, Operator::And, left, right),
        "OR" => conditions::logic(name, Operator::Or, left, right),

        "[]" => arrays::subscript(left, right),
        "MAP" => by_rule("map", vec![left, right], Scales::Padded),
        "EXTRACT" => times::field("extract", left, right),
        "||" if left.ty.element().or(right.ty.element()).is_some() => arrays::concatenate(left, right),
        "||" => texts::concatenate(left, right),
        _ if let Some((_, operator)) = find(&COMPARISONS) => compare(name, operator, left, right),
        _ if let Some((name, operator)) = find(&BITWISE) => arithmetic::bitwise(name, operator, left, right),
        _ if is_null(&left) && is_null(&right) && find(&ARITHMETIC).is_some() => {
            binary(name, left.cast(&SqlType::BigInt)?, right)
        }
        _ if let Some((name, operator)) = find(&ARITHMETIC).filter(|_| arithmetic::takes(&left, &right)) => {
            arithmetic::binary(name, operator, left, right)
        }
        _ => with_literal_as_the_other(name, &left, &right).map_or_else(|| overloaded(name, vec![left, right]), Ok),
    }
}

/// As in PostgreSQL, a literal is first tried in the type of the other operand.
fn with_literal_as_the_other(name: &str, left: &Typed, right: &Typed) -> Option<Typed> {
    let ty = match (&left.ty, &right.ty) {
        (SqlType::Unknown, ty) | (ty, SqlType::Unknown) if name == "-" || *ty == SqlType::Interval && name == "+" => ty,
        _ => return None,
    };
    overloaded(name, vec![left.clone().cast(ty).ok()?, right.clone().cast(ty).ok()?]).ok()
}
