//! Functions of text and bytes.

use datafusion_expr::{Operator, binary_expr};

use crate::plan::Effect::{Failures, Values};
use crate::sql::binding::kernel::{self, kernel};
use crate::sql::binding::library;
use crate::sql::binding::overloads::{Overload, overload};
use crate::sql::binding::parameters::{BigInt, Bytes, Int, Nullable, Text, TextArray};
use crate::sql::binding::sql_type::SqlType;
use crate::sql::binding::typed::{Result, Typed, apply, mismatch, types};
use crate::values::text;

/// Of one text.
const FROM_LIBRARY: [&str; 11] = [
    "character_length",
    "octet_length",
    "bit_length",
    "lower",
    "upper",
    "btrim",
    "ltrim",
    "rtrim",
    "reverse",
    "ascii",
    "md5",
];
const OF_TWO_FROM_LIBRARY: [&str; 7] =
    ["btrim", "ltrim", "rtrim", "starts_with", "ends_with", "contains", "levenshtein"];
const HASHES: [&str; 4] = ["sha224", "sha256", "sha384", "sha512"];

pub fn overloads() -> Vec<Overload> {
    let mut all = Vec::from(FROM_LIBRARY.map(|name| Overload::of_library(name, &[SqlType::Text])));
    all.extend(OF_TWO_FROM_LIBRARY.map(|name| Overload::of_library(name, &[SqlType::Text, SqlType::Text])));
    all.extend(HASHES.map(|name| Overload::of_library(name, &[SqlType::Bytes])));
    all.extend(HASHES.map(|name| Overload::of_library(name, &[SqlType::Text]).last_resort()));
    all.extend([
        Overload::of_library("chr", &[SqlType::BigInt]),
        Overload::of_library("md5", &[SqlType::Bytes]),
        overload!("initcap", (text: Text) -> Text, text::initcap(text).as_str()).changed(Failures),
        overload!("strpos", (text: Text, wanted: Text) -> Int, position(text, wanted)),
        overload!("left", (text: Text, count: BigInt) -> Text, text::left(text, count)),
        overload!("right", (text: Text, count: BigInt) -> Text, text::right(text, count)),
        overload!("substr", (text: Text, start: BigInt) -> Text, text::substring(text, start, None)?),
        overload!("substr", (text: Text, start: BigInt, count: BigInt) -> Text, text::substring(text, start, Some(count))?),
        overload!("substring", (text: Text, start: BigInt) -> Text, text::substring(text, start, None)?),
        overload!("substring", (text: Text, start: BigInt, count: BigInt) -> Text, text::substring(text, start, Some(count))?),
        overload!("overlay", (text: Text, new: Text, start: BigInt) -> Text, text::overlay(text, new, start, None)?.as_str()),
        overload!("overlay", (text: Text, new: Text, start: BigInt, count: BigInt) -> Text,
            text::overlay(text, new, start, Some(count))?.as_str()),
        overload!("split_part", (text: Text, delimiter: Text, index: BigInt) -> Text, text::split_part(text, delimiter, index)?),
        overload!("lpad", (text: Text, length: BigInt) -> Text, text::pad(text, length, " ", true)?.as_str()).changed(Failures),
        overload!("lpad", (text: Text, length: BigInt, fill: Text) -> Text, text::pad(text, length, fill, true)?.as_str()).changed(Failures),
        overload!("rpad", (text: Text, length: BigInt) -> Text, text::pad(text, length, " ", false)?.as_str()).changed(Failures),
        overload!("rpad", (text: Text, length: BigInt, fill: Text) -> Text, text::pad(text, length, fill, false)?.as_str()).changed(Failures),
        overload!("translate", (text: Text, from: Text, to: Text) -> Text, text::translate(text, from, to)?.as_str()),
        overload!("replace", (text: Text, from: Text, to: Text) -> Text, text::replace(text, from, to)?.as_str()),
        overload!("repeat", (text: Text, count: BigInt) -> Text, text::repeat(text, count)?.as_str()),
        overload!("string_to_array", (text: Text, delimiter: Nullable<Text>) -> TextArray, text::split(text, delimiter, None)),
        overload!("string_to_array", (text: Text, delimiter: Nullable<Text>, null: Nullable<Text>) -> TextArray,
            text::split(text, delimiter, null)),
    ]);
    all.extend(of_bytes());
    all
}

fn of_bytes() -> [Overload; 11] {
    [
        overload!("character_length", (bytes: Bytes) -> Int, bytes.len() as i32).changed(Values),
        overload!("octet_length", (bytes: Bytes) -> Int, bytes.len() as i32),
        overload!("bit_length", (bytes: Bytes) -> Int, 8 * bytes.len() as i32),
        overload!("substr", (bytes: Bytes, start: BigInt) -> Bytes, part(bytes, start, i64::MAX)?),
        overload!("substr", (bytes: Bytes, start: BigInt, count: BigInt) -> Bytes, part(bytes, start, count)?),
        overload!("substring", (bytes: Bytes, start: BigInt, count: BigInt) -> Bytes, part(bytes, start, count)?),
        overload!("encode", (bytes: Bytes, format: Text) -> Text, text::encode(bytes, format)?.as_str()),
        overload!("encode", (text: Text, format: Text) -> Text, text::encode(text.as_bytes(), format)?.as_str())
            .last_resort(),
        overload!("decode", (text: Text, format: Text) -> Bytes, text::decode(text, format)?.as_slice())
            .changed(Failures),
        overload!("convert_to", (text: Text, encoding: Text) -> Bytes, check_encoding(encoding).map(|()| text.as_bytes())?),
        overload!("convert_from", (bytes: Bytes, encoding: Text) -> Text, {
            check_encoding(encoding)?;
            str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8")?
        }),
    ]
}

fn position(text: &str, wanted: &str) -> i32 {
    text.find(wanted).map_or(0, |at| text[..at].chars().count() as i32 + 1)
}

fn part(bytes: &[u8], start: i64, count: i64) -> kernel::Result<&[u8]> {
    if count < 0 {
        return Err("a substring's length cannot be negative".to_owned());
    }
    let index = |position: i64| position.saturating_sub(1).clamp(0, bytes.len() as i64) as usize;
    Ok(&bytes[index(start)..index(start.saturating_add(count))])
}

fn check_encoding(encoding: &str) -> kernel::Result<()> {
    let is_utf8 = ["utf8", "utf-8"].iter().any(|name| name.eq_ignore_ascii_case(encoding));
    if is_utf8 { Ok(()) } else { Err("the only encoding is 'UTF8'".to_owned()) }
}

/// `||` of two values that are not arrays.
pub fn concatenate(left: Typed, right: Typed) -> Result<Typed> {
    let operands = [left, right];
    let is_all = |wanted: SqlType| types(&operands).all(|ty| *ty == wanted || *ty == SqlType::Unknown);
    let ty = if !is_all(SqlType::Text) && is_all(SqlType::Bytes) { SqlType::Bytes } else { SqlType::Text };
    if !types(&operands).any(|own| *own == ty || *own == SqlType::Unknown) {
        return Err(mismatch("||", &operands));
    }
    let [left, right] = operands;
    Typed::computed(binary_expr(left.cast(&ty)?.expr, Operator::StringConcat, right.cast(&ty)?.expr), ty)
}

/// `concat` and `concat_ws`.
pub fn concat(name: &str, values: Vec<Typed>) -> Result<Typed> {
    library::call(name, values.into_iter().map(Typed::output_text).collect::<Result<_>>()?)
}

pub fn format(mut arguments: Vec<Typed>) -> Result<Typed> {
    if !arguments.first().is_some_and(|template| matches!(template.ty, SqlType::Text | SqlType::Unknown)) {
        return Err(mismatch("format", &arguments));
    }
    let template = arguments.remove(0).cast(&SqlType::Text)?;
    let texts = library::call("make_array", arguments.into_iter().map(Typed::output_text).collect::<Result<_>>()?)?;
    let kernel = kernel!((template: Text, texts: TextArray) -> Text, text::format(template, &texts)?.as_str());
    apply("format", SqlType::Text, kernel).to(vec![template, texts.stored()?])
}
