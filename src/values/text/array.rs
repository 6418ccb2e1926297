//! Arrays of one dimension to and from text, such as `{a,"b c",NULL}`.

use super::common::{R, is_space, quoted};

pub fn parse_array(text: &str) -> R<Vec<Option<String>>> {
    let inside = text.trim_matches(is_space).strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let invalid = || format!("{} is not an array of one dimension, such as '{{a,\"b c\",NULL}}'", quoted(text));
    inside.and_then(elements).ok_or_else(invalid)
}

fn elements(inside: &str) -> Option<Vec<Option<String>>> {
    let mut elements = Vec::new();
    let mut rest = inside.trim_start_matches(is_space);
    if rest.is_empty() {
        return Some(elements);
    }
    loop {
        let (element, after) = rest.strip_prefix('"').map_or_else(|| bare_element(rest), quoted_element)?;
        elements.push(element);
        if after.is_empty() {
            return Some(elements);
        }
        rest = after.strip_prefix(',')?.trim_start_matches(is_space);
    }
}

/// Gives the element and what follows it.
fn quoted_element(text: &str) -> Option<(Option<String>, &str)> {
    let mut element = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((Some(element), chars.as_str().trim_start_matches(is_space))),
            '\\' => element.push(chars.next()?),
            c => element.push(c),
        }
    }
}

fn bare_element(text: &str) -> Option<(Option<String>, &str)> {
    let mut element = String::new();
    let mut chars = text.chars();
    // Spaces at the end are dropped, unless escaped.
    let mut escaped_length = 0;
    while !chars.as_str().starts_with(',')
        && let Some(c) = chars.next()
    {
        match c {
            '"' | '{' | '}' => return None,
            '\\' => {
                element.push(chars.next()?);
                escaped_length = element.len();
            }
            _ => element.push(c),
        }
    }
    element.truncate(element.trim_end_matches(is_space).len().max(escaped_length));
    if element.is_empty() {
        return None;
    }
    let is_null = escaped_length == 0 && element.eq_ignore_ascii_case("null");
    Some(((!is_null).then_some(element), chars.as_str()))
}

pub fn array_text<'a>(elements: impl Iterator<Item = Option<&'a str>>) -> String {
    let mut text = String::from('{');
    for (index, element) in elements.enumerate() {
        if index > 0 {
            text.push(',');
        }
        match element {
            Some(element) if needs_quotes(element) => push_quoted(&mut text, element),
            _ => text.push_str(element.unwrap_or("NULL")),
        }
    }
    text + "}"
}

fn needs_quotes(element: &str) -> bool {
    let is_special = |c| is_space(c) || matches!(c, '"' | '\\' | '{' | '}' | ',');
    element.is_empty() || element.eq_ignore_ascii_case("null") || element.contains(is_special)
}

fn push_quoted(text: &mut String, element: &str) {
    text.push('"');
    for c in element.chars() {
        if matches!(c, '"' | '\\') {
            text.push('\\');
        }
        text.push(c);
    }
    text.push('"');
}
