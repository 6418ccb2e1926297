//! The standard's JSON paths, as far as they only name parts: `$.items[0].price`, `$.tags[*]`.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::document::R;
use super::lookups::{element, elements, member, members};

static STEP: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"\.\s*(?<word>[\p{L}_][\w$]*)|\.\s*(?<quoted>"(?:[^"\\]|\\.)*")|\[\s*'(?<bracketed>[^']*)'\s*\]"#;
    let other = r"\[\s*(?<index>\d{1,9}|last|\*)\s*\]|\.\s*\*";
    Regex::new(&format!(r"^\s*(?:{name}|{other})")).expect("it is a pattern")
});

pub struct Path {
    /// Otherwise an array stands for its elements, any other value for an array of it, and what is missing is no error.
    is_strict: bool,
    steps: Vec<PathElement>,
}

enum PathElement {
    Member(String),
    EachMember,
    /// -1 for the last.
    Element(i64),
    EachElement,
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> R<Self> {
        let invalid = || format!("'{text:.60}' is not a JSON path of names and indexes, such as '$.items[0].price'");
        let (mode, mut rest) = text.trim().split_once('$').ok_or_else(invalid)?;
        let is_strict = match mode.trim() {
            "strict" => true,
            "lax" | "" => false,
            _ => return Err(invalid()),
        };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let found = STEP.captures(rest).ok_or_else(invalid)?;
            let part = |name: &str| found.name(name).map(|part| part.as_str());
            steps.push(match (part("word").or(part("bracketed")), part("quoted"), part("index")) {
                (Some(name), ..) => PathElement::Member(name.to_owned()),
                (_, Some(quoted), _) => PathElement::Member(serde_json::from_str(quoted).map_err(|_| invalid())?),
                (.., Some("*")) => PathElement::EachElement,
                (.., Some(index)) => PathElement::Element(index.parse().unwrap_or(-1)),
                _ => PathElement::EachMember,
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self { is_strict, steps })
    }
}

impl Path {
    /// The parts that it names.
    pub fn find<'a>(&self, document: &'a str) -> R<Vec<&'a str>> {
        let mut parts = vec![document];
        for step in &self.steps {
            let mut next = Vec::new();
            for part in parts {
                if self.is_strict {
                    next.extend(step.apply(part).ok_or("the JSON has nothing at the strict path")?);
                } else {
                    next.extend(step.apply_laxly(part));
                }
            }
            parts = next;
        }
        Ok(parts)
    }
}

impl PathElement {
    fn apply<'a>(&self, part: &'a str) -> Option<Vec<&'a str>> {
        match self {
            Self::Member(name) => member(part, name).map(|value| vec![value]),
            Self::EachMember => Some(members(part)?.into_iter().map(|(_, value)| value).collect()),
            Self::Element(index) => element(part, *index).map(|value| vec![value]),
            Self::EachElement => elements(part),
        }
    }

    fn apply_laxly<'a>(&self, part: &'a str) -> Vec<&'a str> {
        match self {
            Self::Member(_) | Self::EachMember => {
                let objects = elements(part).unwrap_or_else(|| vec![part]);
                objects.into_iter().filter_map(|object| self.apply(object)).flatten().collect()
            }
            Self::Element(-1 | 0) | Self::EachElement if !part.starts_with('[') => vec![part],
            Self::Element(_) | Self::EachElement => self.apply(part).unwrap_or_default(),
        }
    }
}
