//! Parts of a document's text, which are found without reading their insides.

use std::borrow::Cow;

use serde_json::value::RawValue;

/// `None` unless it is an array.
pub fn elements(document: &str) -> Option<Vec<&str>> {
    let elements: Vec<&RawValue> = document.starts_with('[').then(|| serde_json::from_str(document).ok())??;
    Some(elements.into_iter().map(RawValue::get).collect())
}

/// `None` unless it is an object.
pub fn members(document: &str) -> Option<Vec<(String, &str)>> {
    let members: indexmap::IndexMap<String, &RawValue> =
        document.starts_with('{').then(|| serde_json::from_str(document).ok())??;
    Some(members.into_iter().map(|(key, value)| (key, value.get())).collect())
}

pub fn member<'a>(document: &'a str, wanted: &str) -> Option<&'a str> {
    members(document)?.into_iter().find(|(key, _)| key == wanted).map(|(_, value)| value)
}

/// A negative index counts from the end.
pub(super) fn place_of(index: i64, length: usize) -> Option<usize> {
    let place = if index < 0 { index + length as i64 } else { index };
    usize::try_from(place).ok().filter(|&place| place < length)
}

pub fn element(document: &str, index: i64) -> Option<&str> {
    let elements = elements(document)?;
    Some(elements[place_of(index, elements.len())?])
}

/// `#>`.
pub fn walk<'a>(document: &'a str, steps: &[Option<&str>]) -> Option<&'a str> {
    steps.iter().try_fold(document, |part, step| {
        if part.starts_with('[') { element(part, (*step)?.parse().ok()?) } else { member(part, (*step)?) }
    })
}

/// As `->>` gives it: a string without its quotes, and nothing for `null`.
pub fn as_text(document: &str) -> Option<Cow<'_, str>> {
    match document {
        "null" => None,
        _ if document.starts_with('"') => serde_json::from_str::<String>(document).ok().map(Cow::Owned),
        _ => Some(Cow::Borrowed(document)),
    }
}

pub fn type_name(document: &str) -> &'static str {
    match document.bytes().next() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}
