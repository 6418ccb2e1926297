//! A whole document: reading it, writing it and comparing it.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use serde_json::value::RawValue;

use crate::values::numeric::Numeric;

pub(super) type R<T> = Result<T, String>;

const MAX_DEPTH: usize = 100;
/// An exponent makes many digits of few bytes.
const MAX_ADDED_DIGITS: usize = 1 << 20;

#[derive(Clone)]
pub enum Json {
    Null,
    String(String),
    Number(Numeric),
    Boolean(bool),
    Array(Vec<Json>),
    Object(BTreeMap<Key, Json>),
}

/// Shorter keys come first.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(pub String);

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.len(), &self.0).cmp(&(other.0.len(), &other.0))
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn read<'a, T: serde::Deserialize<'a>>(text: &'a str) -> R<T> {
    serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
}

impl Json {
    pub fn parse(text: &str) -> R<Self> {
        Self::parse_value(read::<&RawValue>(text)?.get(), 0, &mut 0)
    }

    fn parse_value(text: &str, depth: usize, added_digits: &mut usize) -> R<Self> {
        if depth > MAX_DEPTH {
            return Err(format!("the JSON is nested more than {MAX_DEPTH} deep"));
        }
        let mut inner = |value: &RawValue| Self::parse_value(value.get(), depth + 1, added_digits);
        Ok(match text.as_bytes()[0] {
            b'n' => Self::Null,
            b't' | b'f' => Self::Boolean(text == "true"),
            b'"' => Self::String(read(text)?),
            b'[' => Self::Array(read::<Vec<&RawValue>>(text)?.into_iter().map(inner).collect::<R<_>>()?),
            b'{' => {
                let members = read::<BTreeMap<String, &RawValue>>(text)?.into_iter();
                Self::Object(members.map(|(key, value)| Ok((Key(key), inner(value)?))).collect::<R<_>>()?)
            }
            _ => {
                let number = text.parse()?;
                let exponent = text.split_once(['e', 'E']).and_then(|(_, exponent)| exponent.parse::<isize>().ok());
                *added_digits += exponent.map_or(0, isize::unsigned_abs);
                if *added_digits > MAX_ADDED_DIGITS {
                    return Err("the JSON's numbers have too many digits".to_owned());
                }
                Self::Number(number)
            }
        })
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// Bytes that are equal, and that sort, as the documents do.
    pub fn sort_key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        match self {
            // PostgreSQL puts it before all else.
            Self::Array(elements) if elements.is_empty() => key.push(0),
            _ => self.put_sort_key(&mut key),
        }
        key
    }

    fn put_sort_key(&self, out: &mut Vec<u8>) {
        let put_text = |text: &str, out: &mut Vec<u8>| {
            // UTF-8 has no byte 0xFF, so this leaves 0 free for the end.
            out.extend(text.bytes().map(|byte| byte + 1).chain([0]));
        };
        match self {
            Self::Null => out.push(1),
            Self::String(text) => {
                out.push(2);
                put_text(text, out);
            }
            Self::Number(number) => {
                out.push(3);
                number.put_sort_key(out);
            }
            Self::Boolean(value) => out.extend([4, u8::from(*value)]),
            Self::Array(elements) => {
                out.push(5);
                out.extend((elements.len() as u32).to_be_bytes());
                elements.iter().for_each(|element| element.put_sort_key(out));
            }
            Self::Object(members) => {
                out.push(6);
                out.extend((members.len() as u32).to_be_bytes());
                for (key, value) in members {
                    put_text(&key.0, out);
                    value.put_sort_key(out);
                }
            }
        }
    }

    /// `@>`.
    pub fn contains(&self, part: &Self) -> bool {
        match self {
            Self::Array(elements) if part.is_scalar() => elements.iter().any(|element| element.has_within(part)),
            _ => self.has_within(part),
        }
    }

    fn has_within(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::Object(own), Self::Object(wanted)) => {
                wanted.iter().all(|(key, part)| own.get(key).is_some_and(|value| value.has_within(part)))
            }
            (Self::Array(own), Self::Array(wanted)) => {
                let (scalars, nested): (Vec<&Self>, Vec<&Self>) = own.iter().partition(|value| value.is_scalar());
                let scalars = std::collections::HashSet::<Vec<u8>>::from_iter(scalars.into_iter().map(Self::sort_key));
                wanted.iter().all(|part| {
                    if part.is_scalar() {
                        scalars.contains(&part.sort_key())
                    } else {
                        nested.iter().any(|value| value.has_within(part))
                    }
                })
            }
            _ => self.is_scalar() && part.is_scalar() && self.sort_key() == part.sort_key(),
        }
    }

    /// `?`.
    pub fn has_key(&self, wanted: &str) -> bool {
        let is_it = |value: &Self| matches!(value, Self::String(text) if text == wanted);
        match self {
            Self::Object(members) => members.contains_key(&Key(wanted.to_owned())),
            Self::Array(elements) => elements.iter().any(is_it),
            scalar => is_it(scalar),
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::to_string(text).map_err(|_| fmt::Error);
        let comma = |place: usize| if place == 0 { "" } else { ", " };
        match self {
            Self::Null => f.write_str("null"),
            Self::String(text) => f.write_str(&quoted(text)?),
            Self::Number(number) => number.fmt(f),
            Self::Boolean(value) => value.fmt(f),
            Self::Array(elements) => {
                f.write_str("[")?;
                for (place, element) in elements.iter().enumerate() {
                    write!(f, "{}{element}", comma(place))?;
                }
                f.write_str("]")
            }
            Self::Object(members) => {
                f.write_str("{")?;
                for (place, (key, value)) in members.iter().enumerate() {
                    write!(f, "{}{}: {value}", comma(place), quoted(&key.0)?)?;
                }
                f.write_str("}")
            }
        }
    }
}
