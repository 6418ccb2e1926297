//! JSON operators and functions. Each `json_` function is also spelled `jsonb_`, and takes text as a document.

use super::{arrays, to_json};
use crate::row::{Column, Type, packed};
use crate::sql::binding::casts::OnFailure;
use crate::sql::binding::kernel::{self, Kernel, kernel};
use crate::sql::binding::overloads::{Overload, overload, resolve};
use crate::sql::binding::parameters::{BigInt, Boolean, Int, Json, Packed, Parsed, Text, TextArray};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, apply, mismatch};
use crate::values::json::{self, Json as Document, Path};

/// Those that only JSON has.
pub const OPERATORS: [&str; 8] = ["->", "->>", "#>", "#>>", "#-", "?", "?|", "?&"];

const FUNCTIONS: [[&str; 2]; 22] = [
    ["json_typeof", "jsonb_typeof"],
    ["json_array_length", "jsonb_array_length"],
    ["json_extract_path", "jsonb_extract_path"],
    ["json_extract_path_text", "jsonb_extract_path_text"],
    ["json_strip_nulls", "jsonb_strip_nulls"],
    ["jsonb_set", "jsonb_set"],
    ["json_value", "json_value"],
    ["json_query", "json_query"],
    ["json_exists", "json_exists"],
    ["jsonb_path_exists", "jsonb_path_exists"],
    ["jsonb_path_query", "jsonb_path_query"],
    ["jsonb_path_query_first", "jsonb_path_query_first"],
    ["jsonb_path_query_array", "jsonb_path_query_array"],
    ["json_array_elements", "jsonb_array_elements"],
    ["json_array_elements_text", "jsonb_array_elements_text"],
    ["json_object_keys", "jsonb_object_keys"],
    ["json_each", "jsonb_each"],
    ["json_each_text", "jsonb_each_text"],
    ["json_build_array", "jsonb_build_array"],
    ["json_build_object", "jsonb_build_object"],
    ["to_json", "to_jsonb"],
    ["row_to_json", "array_to_json"],
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.into_iter().flatten()
}

/// Whether a call is one of these.
pub fn takes(name: &str, arguments: &[Typed]) -> bool {
    let is_json = |value: &Typed| value.ty == SqlType::Json;
    let is_json_or_literal = |value: &Typed| matches!(value.ty, SqlType::Json | SqlType::Unknown);
    match name {
        "@>" | "<@" => arguments.iter().any(is_json),
        "||" => arguments.iter().any(is_json) && arguments.iter().all(is_json_or_literal),
        "-" | "[]" => arguments.len() == 2 && is_json(&arguments[0]),
        _ => name == "IS JSON" || OPERATORS.contains(&name) || names().any(|known| known == name),
    }
}

pub fn bind(written: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
    let name = FUNCTIONS.iter().find(|names| names.contains(&written)).map_or(written, |names| names[0]);
    match (name, &arguments[..]) {
        ("to_json" | "row_to_json", [value]) => return to_json::of_value(value.clone()),
        ("json_build_array", _) => return to_json::array(arguments),
        ("json_build_object", _) => return to_json::object(arguments),
        ("IS JSON", [value, kind]) => return is_json(value.clone().cast(&SqlType::Text)?, kind.clone()),
        (_, [document, ..]) if matches!(document.ty, SqlType::Json | SqlType::Text | SqlType::Unknown) => {
            arguments[0] = document.clone().cast(&SqlType::Json)?;
        }
        _ => return Err(mismatch(written, &arguments)),
    }
    match (name, &arguments[..]) {
        ("[]" | "json_extract_path" | "json_extract_path_text", [document, steps @ ..]) => {
            let steps = steps.iter().map(|step| step.clone().cast(&SqlType::Text)).collect::<Result<_>>()?;
            let operator = if name.ends_with("text") { "#>>" } else { "#>" };
            bind(operator, vec![document.clone(), arrays::make_array(steps)?])
        }
        ("jsonb_path_query", [document, path]) => {
            let kernel = kernel!((json: Json, path: Parsed<Path>) -> Packed, texts(path.find(json)?.into_iter().map(Some)).as_slice());
            let arguments = vec![document.clone(), path.clone().cast(&SqlType::Text)?];
            apply("jsonb_path_query", SqlType::array_of(SqlType::Json), kernel).to(arguments)
        }
        (_, [_]) if let Some((name, element, kernel)) = rows_of(name) => {
            apply(name, Type::Array(Box::new(element)).into(), kernel).to(arguments)
        }
        _ => {
            let overloads = Vec::from_iter(overloads().into_iter().filter(|overload| overload.name == name));
            resolve(written, &overloads, arguments, OnFailure::Fail)
        }
    }
}

fn is_json(text: Typed, kind: Typed) -> Result<Typed> {
    let kernel = kernel!((text: Text, kind: Text) -> Boolean, Document::parse(text).is_ok_and(|document| match kind {
        "OBJECT" => matches!(document, Document::Object(_)),
        "ARRAY" => matches!(document, Document::Array(_)),
        "SCALAR" => document.is_scalar(),
        _ => true,
    }));
    apply("is_json", SqlType::Boolean, kernel).to(vec![text, kind.cast(&SqlType::Text)?])
}

fn overloads() -> Vec<Overload> {
    vec![
        overload!("->", (json: Json, key: Text) -> Json, json::member(json, key)),
        overload!("->", (json: Json, index: BigInt) -> Json, element_or_scalar(json, index)),
        overload!("->>", (json: Json, key: Text) -> Text, json::member(json, key).and_then(json::as_text).as_deref()),
        overload!("->>", (json: Json, index: BigInt) -> Text, element_or_scalar(json, index).and_then(json::as_text).as_deref()),
        overload!("#>", (json: Json, path: TextArray) -> Json, json::walk(json, &path)),
        overload!("#>>", (json: Json, path: TextArray) -> Text, json::walk(json, &path).and_then(json::as_text).as_deref()),
        overload!("@>", (json: Json, part: Json) -> Boolean, parse(json)?.contains(&parse(part)?)),
        overload!("<@", (part: Json, json: Json) -> Boolean, parse(json)?.contains(&parse(part)?)),
        overload!("?", (json: Json, key: Text) -> Boolean, parse(json)?.has_key(key)),
        overload!("?|", (json: Json, keys: TextArray) -> Boolean, which_keys(json, &keys)?.contains(&true)),
        overload!("?&", (json: Json, keys: TextArray) -> Boolean, !which_keys(json, &keys)?.contains(&false)),
        overload!("||", (left: Json, right: Json) -> Json, &*parse(left)?.concatenated(parse(right)?).to_string()),
        overload!("-", (json: Json, key: Text) -> Json, &*parse(json)?.without_keys(&[Some(key)])?.to_string()),
        overload!("-", (json: Json, keys: TextArray) -> Json, &*parse(json)?.without_keys(&keys)?.to_string()),
        overload!("-", (json: Json, index: BigInt) -> Json, &*parse(json)?.without_element(index)?.to_string()),
        overload!("#-", (json: Json, path: TextArray) -> Json, &*parse(json)?.with_path_set(&path, None, false)?.to_string()),
        overload!("jsonb_set", (json: Json, path: TextArray, value: Json) -> Json,
            &*parse(json)?.with_path_set(&path, Some(parse(value)?), true)?.to_string()),
        overload!("jsonb_set", (json: Json, path: TextArray, value: Json, creates: Boolean) -> Json,
            &*parse(json)?.with_path_set(&path, Some(parse(value)?), creates)?.to_string()),
        overload!("json_strip_nulls", (json: Json) -> Json, &*parse(json)?.without_nulls().to_string()),
        overload!("json_typeof", (json: Json) -> Text, json::type_name(json)),
        overload!("json_array_length", (json: Json) -> Int, elements(json)?.len() as i32),
        overload!("json_value", (json: Json, path: Parsed<Path>) -> Text,
            only_part(json, &path).filter(|part| !part.starts_with(['{', '['])).and_then(json::as_text).as_deref()),
        overload!("json_query", (json: Json, path: Parsed<Path>) -> Json, only_part(json, &path)),
        overload!("json_exists", (json: Json, path: Parsed<Path>) -> Boolean, path.find(json).is_ok_and(|parts| !parts.is_empty())),
        overload!("jsonb_path_exists", (json: Json, path: Parsed<Path>) -> Boolean, !path.find(json)?.is_empty()),
        overload!("jsonb_path_query_first", (json: Json, path: Parsed<Path>) -> Json, path.find(json)?.first().copied()),
        overload!("jsonb_path_query_array", (json: Json, path: Parsed<Path>) -> Json, &*format!("[{}]", path.find(json)?.join(", "))),
    ]
}

/// For a function that gives rows: its name, their type, and a kernel that gives an array of them.
fn rows_of(name: &str) -> Option<(&'static str, Type, Kernel)> {
    let pair = |value: Type| Type::Struct(vec![Column::new("key", Type::Text), Column::new("value", value)]);
    let functions: [(&'static str, Type, Kernel); 5] = [
        (
            "json_array_elements",
            Type::Json,
            kernel!((json: Json) -> Packed, &*texts(elements(json)?.into_iter().map(Some))),
        ),
        (
            "json_array_elements_text",
            Type::Text,
            kernel!((json: Json) -> Packed, &*texts(elements(json)?.into_iter().map(json::as_text))),
        ),
        (
            "json_object_keys",
            Type::Text,
            kernel!((json: Json) -> Packed, &*texts(members(json)?.into_iter().map(|(key, _)| Some(key)))),
        ),
        ("json_each", pair(Type::Json), kernel!((json: Json) -> Packed, &*pairs(json, |value| Some(value.into()))?)),
        ("json_each_text", pair(Type::Text), kernel!((json: Json) -> Packed, &*pairs(json, json::as_text)?)),
    ];
    functions.into_iter().find(|(known, ..)| *known == name)
}

/// PostgreSQL holds a scalar as an array of it, and an index finds it there.
fn element_or_scalar(document: &str, index: i64) -> Option<&str> {
    let is_scalar = !document.starts_with(['{', '[']);
    if is_scalar && (-1..=0).contains(&index) { Some(document) } else { json::element(document, index) }
}

fn parse(document: &str) -> kernel::Result<Document> {
    Document::parse(document)
}

fn which_keys(document: &str, keys: &[Option<&str>]) -> kernel::Result<Vec<bool>> {
    let document = Document::parse(document)?;
    Ok(keys.iter().flatten().map(|key| document.has_key(key)).collect())
}

fn only_part<'a>(document: &'a str, path: &Path) -> Option<&'a str> {
    path.find(document).ok().filter(|parts| parts.len() == 1)?.pop()
}

fn elements(document: &str) -> kernel::Result<Vec<&str>> {
    json::elements(document).ok_or_else(|| format!("the JSON is of type {}, and not array", json::type_name(document)))
}

fn members(document: &str) -> kernel::Result<Vec<(String, &str)>> {
    json::members(document).ok_or_else(|| format!("the JSON is of type {}, and not object", json::type_name(document)))
}

/// A packed array, or struct, of these.
fn texts(values: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> Vec<u8> {
    let mut out = Vec::new();
    packed::put_nested(&mut out, |out| {
        for value in values {
            match value {
                Some(text) => packed::put_bytes(out, text.as_ref().as_bytes()),
                None => packed::put_null(out),
            }
        }
    });
    out
}

fn pairs(document: &str, shown: fn(&str) -> Option<std::borrow::Cow<str>>) -> kernel::Result<Vec<u8>> {
    let pairs = members(document)?.into_iter().flat_map(|(key, value)| texts([Some(key.into()), shown(value)]));
    let mut out = Vec::new();
    packed::put_nested(&mut out, |out| out.extend(pairs));
    Ok(out)
}
