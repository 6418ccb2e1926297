//! Functions that cut, join and rewrite strings. Positions and lengths are in characters, and the first is 1.

use super::common::{R, check_size, count, offset};

pub fn substring(text: &str, start: i64, length: Option<i64>) -> R<&str> {
    let first = start.max(1);
    let rest = skip(text, first - 1);
    match length {
        None => Ok(rest),
        Some(..0) => Err("the length of a substring cannot be negative".into()),
        Some(length) => Ok(take(rest, start.saturating_add(length).saturating_sub(first))),
    }
}

pub fn overlay(text: &str, new: &str, start: i64, length: Option<i64>) -> R<String> {
    if start < 1 {
        return Err("the position for overlay must be 1 or more".into());
    }
    let length = length.unwrap_or_else(|| characters(new));
    let parts = [take(text, start - 1), new, skip(text, (start - 1).saturating_add(length))];
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.concat())
}

pub fn split_part<'t>(text: &'t str, delimiter: &str, index: i64) -> R<&'t str> {
    if index == 0 {
        return Err("the position for split_part cannot be 0: the first is 1, and the last is -1".into());
    }
    if delimiter.is_empty() {
        return Ok(if matches!(index, 1 | -1) { text } else { "" });
    }
    // Not `rsplit`, which cuts elsewhere when delimiters overlap.
    let before = if index > 0 { index - 1 } else { text.split(delimiter).count() as i64 + index };
    let part = usize::try_from(before).ok().and_then(|before| text.split(delimiter).nth(before));
    Ok(part.unwrap_or_default())
}

/// `string_to_array`. With no delimiter, each character is an element.
pub fn split<'t>(text: &'t str, delimiter: Option<&str>, null: Option<&str>) -> Vec<Option<&'t str>> {
    let element = |part: &'t str| (Some(part) != null).then_some(part);
    match delimiter {
        _ if text.is_empty() => Vec::new(),
        None => text.split_inclusive(|_| true).map(element).collect(),
        Some("") => vec![element(text)],
        Some(delimiter) => text.split(delimiter).map(element).collect(),
    }
}

pub fn pad(text: &str, length: i64, fill: &str, is_left: bool) -> R<String> {
    let text = take(text, length);
    let missing = length.max(0) - characters(text);
    let fill_length = characters(fill).max(1);
    let copies = count(missing / fill_length);
    let remainder = take(fill, missing % fill_length);
    check_size(fill.len().saturating_mul(copies).saturating_add(text.len() + remainder.len()))?;
    let padding = fill.repeat(copies);
    Ok(if is_left { [&padding, remainder, text].concat() } else { [text, &padding, remainder].concat() })
}

pub fn left(text: &str, length: i64) -> &str {
    take(text, if length < 0 { characters(text) + length } else { length })
}

pub fn right(text: &str, length: i64) -> &str {
    skip(text, if length < 0 { length.saturating_neg() } else { characters(text) - length })
}

pub fn translate(text: &str, from: &str, to: &str) -> R<String> {
    let targets = to.chars().map(Some).chain(std::iter::repeat(None));
    let mut pairs: Vec<_> = from.chars().zip(targets).collect();
    // The sort is stable, so a character listed twice keeps its first target.
    pairs.sort_by_key(|pair| pair.0);
    pairs.dedup_by_key(|pair| pair.0);
    let target = |c| pairs.binary_search_by_key(&c, |pair| pair.0).map_or(Some(c), |index| pairs[index].1);
    let translated = text.chars().filter_map(target);
    if check_size(text.len().saturating_mul(4)).is_err() {
        check_size(translated.clone().map(char::len_utf8).sum())?;
    }
    Ok(translated.collect())
}

pub fn replace(text: &str, from: &str, to: &str) -> R<String> {
    if from.is_empty() {
        return Ok(text.into());
    }
    let size = |matches: usize| matches.saturating_mul(to.len()).saturating_add(text.len() - matches * from.len());
    if check_size(size(text.len() / from.len()).max(text.len())).is_err() {
        check_size(size(text.matches(from).count()))?;
    }
    Ok(text.replace(from, to))
}

pub fn repeat(text: &str, copies: i64) -> R<String> {
    check_size(text.len().saturating_mul(count(copies)))?;
    Ok(text.repeat(count(copies)))
}

fn characters(text: &str) -> i64 {
    text.chars().count() as i64
}

fn take(text: &str, characters: i64) -> &str {
    offset(text, characters).map_or(text, |end| &text[..end])
}

fn skip(text: &str, characters: i64) -> &str {
    offset(text, characters).map_or("", |start| &text[start..])
}
