//! `LIKE`, `SIMILAR TO` and regular expressions.

use datafusion_expr::{Expr, Like};

use crate::plan::Effect::{Failures, Values};
use crate::sql::binding::kernel::kernel;
use crate::sql::binding::overloads::{Overload, overload};
use crate::sql::binding::parameters::{BigInt, Boolean, Int, Regex, Text, TextArray};
use crate::sql::binding::sql_type::{NumberKind, SqlType};
use crate::sql::binding::typed::{Result, Typed, apply, mismatch, types};
use crate::values::pattern::{self, Pattern};
use crate::values::text;

/// What a call gives for the arguments that it leaves out, by their places.
const DEFAULTS: [(&str, usize, &[&str]); 6] = [
    ("regexp_like", 2, &[""]),
    ("regexp_match", 2, &[""]),
    ("regexp_split_to_array", 2, &[""]),
    ("regexp_count", 2, &["1", ""]),
    ("regexp_substr", 2, &["1", "1", "", "0"]),
    ("regexp_instr", 2, &["1", "1", "0", "", "0"]),
];

/// The last release had these, and for some constants gave what they give now.
pub const RELEASED: [&str; 4] = ["regexp_like", "regexp_match", "regexp_count", "regexp_replace"];

pub fn with_defaults(name: &str, mut arguments: Vec<Typed>) -> Vec<Typed> {
    if let Some((_, required, defaults)) = DEFAULTS.iter().find(|(known, ..)| *known == name)
        && let Some(missing) = arguments.len().checked_sub(*required).and_then(|given| defaults.get(given..))
    {
        arguments.extend(missing.iter().map(|text| text.parse().map_or_else(|_| Typed::text(text), Typed::integer)));
    }
    arguments
}

pub fn overloads() -> Vec<Overload> {
    let all = [
        overload!("regexp_like", (text: Text, source: Regex, flags: Text) -> Boolean, Pattern::get(source, flags)?.is_match(text)?),
        overload!("regexp_match", (text: Text, source: Regex, flags: Text) -> TextArray, Pattern::get(source, flags)?.groups(text)?),
        overload!("substring", (text: Text, source: Regex) -> Text, Pattern::get(source, "")?.substring(text)?),
        overload!("substring", (text: Text, written: Text, escape: Text) -> Text,
            Pattern::get(&pattern::from_similar(written, escape)?, "")?.substring(text)?),
        overload!("regexp_split_to_array", (text: Text, source: Regex, flags: Text) -> TextArray,
            Vec::from_iter(Pattern::get(source, flags)?.split(text)?.into_iter().map(Some))),
        overload!("regexp_count", (text: Text, source: Regex, start: BigInt, flags: Text) -> BigInt,
            i64::from(Pattern::get(source, flags)?.count(text, start)?))
        .of_kind(NumberKind::Int),
        overload!("regexp_substr", (text: Text, source: Regex, start: BigInt, nth: BigInt, flags: Text, group: BigInt) -> Text,
            Pattern::get(source, flags)?.nth(text, start, nth, group)?),
        overload!("regexp_instr",
            (text: Text, source: Regex, start: BigInt, nth: BigInt, end: BigInt, flags: Text, group: BigInt) -> Int,
            Pattern::get(source, flags)?.position(text, start, nth, end, group)?),
        overload!("regexp_replace", (text: Text, source: Regex, new: Text) -> Text,
            Pattern::get(source, "")?.replace(text, new, 1, None)?.as_str()),
        overload!("regexp_replace", (text: Text, source: Regex, new: Text, flags: Text) -> Text,
            Pattern::get(source, flags)?.replace(text, new, 1, None)?.as_str()),
        overload!("regexp_replace", (text: Text, source: Regex, new: Text, start: BigInt) -> Text,
            Pattern::get(source, "")?.replace(text, new, start, None)?.as_str()),
        overload!("regexp_replace", (text: Text, source: Regex, new: Text, start: BigInt, nth: BigInt) -> Text,
            Pattern::get(source, "")?.replace(text, new, start, Some(nth))?.as_str()),
        overload!("regexp_replace", (text: Text, source: Regex, new: Text, start: BigInt, nth: BigInt, flags: Text) -> Text,
            Pattern::get(source, flags)?.replace(text, new, start, Some(nth))?.as_str()),
    ];
    all.map(|overload| if RELEASED.contains(&overload.name) { overload } else { overload.changed(Values) }).into()
}

/// Whether the last release gave the same result for every text. The arguments include their defaults.
pub fn is_unchanged(name: &str, arguments: &[Typed]) -> bool {
    let texts = Vec::from_iter(arguments.iter().map(Typed::constant_text));
    match (name, &texts[..]) {
        ("regexp_like", &[_, Some(source), Some("")]) => pattern::is_plain(source),
        ("regexp_match", &[_, Some(source), Some("")]) => has_same_matches(source),
        ("regexp_count", &[_, Some(source), _, Some("")]) => {
            arguments[2].constant_integer() == Some(1) && has_same_matches(source)
        }
        ("regexp_replace", &[_, Some(source), Some(new)] | &[_, Some(source), Some(new), Some("" | "g")]) => {
            has_same_matches(source) && !new.contains(['\\', '$'])
        }
        _ => false,
    }
}

/// The `regex` crate prefers the first branch to the longest, and differs on empty matches and on absent groups.
/// None of that arises in a run of characters and classes, of which only the last may repeat.
fn has_same_matches(source: &str) -> bool {
    let run = source.trim_start_matches('^').trim_end_matches('$');
    let run = run.strip_suffix('+').unwrap_or(run);
    let has_operator = run.contains(['|', '(', ')', '*', '+', '?', '{', '}', '$']);
    pattern::is_plain(source) && !run.is_empty() && !has_operator
}

fn as_texts(name: &str, operands: Vec<Typed>) -> Result<Vec<Typed>> {
    if !types(&operands).all(|ty| matches!(ty, SqlType::Text | SqlType::Unknown)) {
        return Err(mismatch(name, &operands));
    }
    operands.into_iter().map(|operand| operand.cast(&SqlType::Text)).collect()
}

/// `~` and `~*`.
pub fn matches(name: &'static str, operands: Vec<Typed>) -> Result<Typed> {
    let operands = as_texts(name, operands)?;
    let is_unchanged = name == "~" && operands[1].constant_text().is_some_and(pattern::is_plain);
    let call = match name {
        "~" => apply(
            name,
            SqlType::Boolean,
            kernel!((text: Text, source: Regex) -> Boolean, Pattern::get(source, "")?.is_match(text)?),
        ),
        _ => apply(
            name,
            SqlType::Boolean,
            kernel!((text: Text, source: Regex) -> Boolean, Pattern::get(source, "i")?.is_match(text)?),
        ),
    };
    call.changed((!is_unchanged).then_some(Values)).to(operands)
}

/// The operands are the text, the pattern and the escape.
pub fn similar(operands: Vec<Typed>) -> Result<Typed> {
    let mut operands = as_texts("SIMILAR TO", operands)?;
    let translate = kernel!((written: Text, escape: Text) -> Text, pattern::from_similar(written, escape)?.as_str());
    let source = apply("similar_to_escape", SqlType::Text, translate).changed(Values).to(operands.split_off(1))?;
    matches("~", vec![operands.remove(0), source])
}

/// The operands are the text, the pattern and perhaps the escape.
pub fn like(operands: Vec<Typed>, ignores_case: bool) -> Result<Typed> {
    let mut operands = as_texts(if ignores_case { "ILIKE" } else { "LIKE" }, operands)?;
    let text = operands.remove(0);
    let written = if operands.len() == 1 {
        operands.remove(0)
    } else {
        let translate =
            kernel!((written: Text, escape: Text) -> Text, pattern::with_backslash_escape(written, escape)?.as_str());
        apply("like_escape", SqlType::Text, translate).to(operands)?
    };
    // The library folds case, so that `σ` matches `ς`. That gives the same for all ASCII but `i` and `s`, and is quicker.
    let can_fold = written.constant_text().is_some_and(|text| text.is_ascii() && !text.contains(['i', 'I', 's', 'S']));
    let mut operands = [text, written];
    if ignores_case && !can_fold {
        for operand in &mut operands {
            let lower = kernel!((text: Text) -> Text, text::lower(text).as_str());
            let lowered = apply("lower", SqlType::Text, lower).to(vec![operand.clone()])?;
            *operand = lowered.corrected("ILIKE".to_owned(), Failures)?;
        }
    }
    let [text, written] = operands;
    let like = Like::new(false, Box::new(text.expr), Box::new(written.expr), None, ignores_case && can_fold);
    Typed::computed(Expr::Like(like), SqlType::Boolean)
}
